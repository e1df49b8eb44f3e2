# Install and upgrade with kubernetes/apply.sh.
# It needs the Dask operator, a Prefect server and S3. Their logins go in .env: see make-secrets.sh.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: mngs

resources:
  - kubernetes/namespace.yaml
  - kubernetes/dask-cluster.yaml
  - kubernetes/schedule.yaml
  - kubernetes/search.yaml

images:
  - {name: mngs, newName: registry.example.com/mngs, newTag: 0.1.0}

configMapGenerator:
  - name: mngs-addresses
    literals:
      - PREFECT_API_URL=http://prefect-server.prefect:4200/api
      - AWS_REGION=us-east-1
      - DASK_DISTRIBUTED__DASHBOARD__LINK=http://127.0.0.1:8787/status
  - name: mngs-tls
    literals:
      - DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=True
      - DASK_DISTRIBUTED__COMM__TLS__CA_FILE=/etc/dask-tls/dask.crt
      - DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__CERT=/etc/dask-tls/dask.crt
      - DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__KEY=/etc/dask-tls/dask.key
      - DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT=/etc/dask-tls/dask.crt
      - DASK_DISTRIBUTED__COMM__TLS__WORKER__KEY=/etc/dask-tls/dask.key
      - DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT=/etc/dask-tls/dask.crt
      - DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY=/etc/dask-tls/dask.key
  - name: mngs-catalog
    files: [data_catalog.yaml]

secretGenerator:
  - name: mngs-logins
    envs: [.env]
  - name: mngs-dask
    files: [secrets/dask.crt, secrets/dask.key]

# Kustomize would not carry a hashed name into the DaskCluster.
generatorOptions: {disableNameSuffixHash: true}
