apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: mngs
spec:
  scheduler:
    spec:
      automountServiceAccountToken: false
      containers:
        - name: scheduler
          image: mngs
          args: [dask, scheduler, --protocol, tls, --port, "8786", --dashboard-address, ":8787"]
          envFrom: [{configMapRef: {name: mngs-tls}}]
          ports:
            - {name: tcp-comm, containerPort: 8786, protocol: TCP}
            - {name: http-dashboard, containerPort: 8787, protocol: TCP}
          readinessProbe: {httpGet: {path: /health, port: http-dashboard}}
          resources: {requests: {cpu: 500m, memory: 1Gi}}
          securityContext: {runAsNonRoot: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: tls, mountPath: /etc/dask-tls, readOnly: true}]
      volumes: [{name: tls, secret: {secretName: mngs-dask}}]
    service:
      type: ClusterIP
      selector: {dask.org/cluster-name: mngs, dask.org/component: scheduler}
      ports:
        - {name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}
        - {name: http-dashboard, port: 8787, targetPort: http-dashboard, protocol: TCP}
  worker:
    replicas: 4
    spec:
      automountServiceAccountToken: false
      containers:
        - name: worker
          image: mngs
          # One thread works while the other waits for S3.
          args: [dask, worker, --name, $(DASK_WORKER_NAME), --nthreads, "2", --memory-limit, 2GB, --no-dashboard]
          envFrom: [{configMapRef: {name: mngs-tls}}, {configMapRef: {name: mngs-addresses}}]
          env:
            # The operator would otherwise set a tcp:// address.
            - {name: DASK_SCHEDULER_ADDRESS, value: "tls://mngs-scheduler:8786"}
            - {name: MALLOC_TRIM_THRESHOLD_, value: "134217728"}
            - {name: MALLOC_MMAP_THRESHOLD_, value: "33554432"}
            - name: AWS_ACCESS_KEY_ID
              valueFrom: {secretKeyRef: {name: mngs-logins, key: AWS_ACCESS_KEY_ID}}
            - name: AWS_SECRET_ACCESS_KEY
              valueFrom: {secretKeyRef: {name: mngs-logins, key: AWS_SECRET_ACCESS_KEY}}
          resources: {requests: {cpu: "1", memory: 2Gi}, limits: {memory: 3Gi}}
          securityContext: {runAsNonRoot: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: tls, mountPath: /etc/dask-tls, readOnly: true}]
      volumes: [{name: tls, secret: {secretName: mngs-dask}}]
