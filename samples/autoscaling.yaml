# The waits are seconds long, so that the demo is quick. Leave them out in production.
apiVersion: tidegate.dev/v1
kind: AutoscalingPolicy
metadata:
  name: default
spec:
  limits:
    nodes: 20
  scaleDown:
    unneededFor: 3s
    delayAfterScaleUp: 3s
  budgets:
    - nodes: 100%
---
apiVersion: tidegate.dev/v1
kind: NodeGroupTemplate
metadata:
  name: general
spec:
  provider:
    simulated: {bootTime: 2s}
  maxSize: 10
  hourlyPrice: 0.19
  expectedNode:
    allocatable: {cpu: "4", memory: 16Gi}
---
apiVersion: tidegate.dev/v1
kind: NodeGroupTemplate
metadata:
  name: gpu
spec:
  provider:
    simulated: {bootTime: 2s}
  maxSize: 2
  hourlyPrice: 1.2
  expectedNode:
    allocatable: {cpu: "8", memory: 32Gi, nvidia.com/gpu: "1"}
    taints: [{key: nvidia.com/gpu, effect: NoSchedule}]
