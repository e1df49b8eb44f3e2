apiVersion: v1
kind: Namespace
metadata:
  name: mngs
---
# Only this namespace and the Dask operator reach these pods; people use `kubectl port-forward`.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: mngs-private
spec:
  podSelector: {}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: dask-operator}
