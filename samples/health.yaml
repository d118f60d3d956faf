# Simulated nodes run no kube-proxy, so this only watches their Ready condition.
apiVersion: tidegate.dev/v1
kind: HealthProbePolicy
metadata:
  name: default
spec:
  probes:
    - name: dead-node
      nodeCondition: {type: Ready, statuses: ["False", "Unknown"]}
      remediation: {action: Replace, after: 10m}
