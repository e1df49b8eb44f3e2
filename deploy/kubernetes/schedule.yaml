apiVersion: apps/v1
kind: Deployment
metadata:
  name: mngs-schedule
spec:
  replicas: 1
  # A runner that stops pauses the schedules, so the old one must go before the new one starts.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: mngs-schedule}
  template:
    metadata:
      labels: {app: mngs-schedule}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      containers:
        - name: schedule
          image: mngs
          args: [mngs, schedule, --now, --scheduler, "tls://mngs-scheduler:8786"]
          envFrom: [{configMapRef: {name: mngs-tls}}, {configMapRef: {name: mngs-addresses}}]
          env:
            - {name: MNGS_CATALOG, value: /etc/mngs/data_catalog.yaml}
            - name: PREFECT_API_AUTH_STRING
              valueFrom: {secretKeyRef: {name: mngs-logins, key: PREFECT_API_AUTH_STRING}}
            - name: MNGS_WEBHOOK
              valueFrom: {secretKeyRef: {name: mngs-logins, key: MNGS_WEBHOOK, optional: true}}
            - name: AWS_ACCESS_KEY_ID
              valueFrom: {secretKeyRef: {name: mngs-logins, key: AWS_ACCESS_KEY_ID}}
            - name: AWS_SECRET_ACCESS_KEY
              valueFrom: {secretKeyRef: {name: mngs-logins, key: AWS_SECRET_ACCESS_KEY}}
          resources: {requests: {cpu: "1", memory: 4Gi}}
          securityContext: {runAsNonRoot: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: catalog, mountPath: /etc/mngs, readOnly: true}
            - {name: tls, mountPath: /etc/dask-tls, readOnly: true}
      volumes:
        - {name: catalog, configMap: {name: mngs-catalog}}
        - {name: tls, secret: {secretName: mngs-dask}}
