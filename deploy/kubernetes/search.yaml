apiVersion: apps/v1
kind: Deployment
metadata:
  name: mngs-search
spec:
  replicas: 1
  selector:
    matchLabels: {app: mngs-search}
  template:
    metadata:
      labels: {app: mngs-search}
    spec:
      automountServiceAccountToken: false
      containers:
        - name: search
          image: mngs
          args: [mngs, serve, --index, photos, --host, 0.0.0.0, --port, "8000"]
          envFrom: [{configMapRef: {name: mngs-addresses}}]
          env:
            - {name: MNGS_CATALOG, value: /etc/mngs/data_catalog.yaml}
            # Add the name of your Ingress.
            - {name: MNGS_ALLOWED_HOSTS, value: "mngs-search,mngs-search.mngs.svc.cluster.local"}
            - name: MNGS_TOKEN
              valueFrom: {secretKeyRef: {name: mngs-logins, key: MNGS_TOKEN}}
            # Not the workers' login, which can delete the index. Give it ../search-policy.json.
            - name: AWS_ACCESS_KEY_ID
              valueFrom: {secretKeyRef: {name: mngs-logins, key: SEARCH_ACCESS_KEY_ID}}
            - name: AWS_SECRET_ACCESS_KEY
              valueFrom: {secretKeyRef: {name: mngs-logins, key: SEARCH_SECRET_ACCESS_KEY}}
          ports: [{name: http, containerPort: 8000}]
          readinessProbe: {httpGet: {path: /healthz, port: http}}
          resources: {requests: {cpu: "1", memory: 2Gi}}
          securityContext: {runAsNonRoot: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: catalog, mountPath: /etc/mngs, readOnly: true}]
      volumes:
        - {name: catalog, configMap: {name: mngs-catalog}}
---
apiVersion: v1
kind: Service
metadata:
  name: mngs-search
spec:
  type: ClusterIP
  selector: {app: mngs-search}
  ports: [{name: http, port: 8000, targetPort: http}]
