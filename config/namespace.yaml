apiVersion: v1
kind: Namespace
metadata:
  name: tidegate
  labels: {pod-security.kubernetes.io/enforce: restricted}
