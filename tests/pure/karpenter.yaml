# What a cluster with Karpenter has, cut down to what bears on an import.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: general
spec:
  weight: 10
  limits:
    cpu: 1000
    memory: 1000Gi
    nodes: "50"
  disruption:
    consolidationPolicy: WhenEmptyOrUnderutilized
    consolidateAfter: 1m
    budgets:
      - nodes: 20%
      - nodes: "0"
        reasons: [Underutilized, Drifted]
        schedule: 0 9 * * mon-fri
        duration: 8h
  template:
    metadata:
      labels: {team: shop}
      annotations: {example.com/owner: shop}
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: standard}
      expireAfter: 168h
      terminationGracePeriod: 48h
      startupTaints:
        - {key: example.com/starting, effect: NoExecute}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [spot, on-demand]}
        - {key: karpenter.k8s.aws/instance-category, operator: In, values: [c, m], minValues: 2}
---
apiVersion: karpenter.sh/v1beta1
kind: NodePool
metadata:
  name: gpu
spec:
  limits:
    nvidia.com/gpu: 16
  disruption:
    consolidationPolicy: WhenEmpty
    consolidateAfter: 30m
    expireAfter: Never
  template:
    spec:
      nodeClassRef: {name: standard}
      kubelet: {maxPods: 20}
      taints:
        - {key: nvidia.com/gpu, value: "true", effect: NoSchedule}
      requirements:
        - {key: karpenter.k8s.aws/instance-gpu-count, operator: Gt, values: ["0"]}
---
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  name: standard
spec:
  role: nodes
  userData: join --token hunter2
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata:
  name: general-x7k2p
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: karpenter, namespace: kube-system}
spec:
  template:
    spec:
      containers:
        - name: controller
          image: example.com/mirror/controller:1.14.1
          env:
            - {name: KARPENTER_SERVICE, value: karpenter}
            - {name: LOG_LEVEL, value: info}
            - {name: AWS_REGION, value: eu-west-1}
            - {name: CLUSTER_NAME, value: prod}
            - {name: INTERRUPTION_QUEUE, value: prod-notices}
            - {name: FEATURE_GATES, value: "SpotToSpotConsolidation=false,NodeRepair=true"}
            - {name: BATCH_MAX_DURATION, value: 10s}
            - {name: AWS_SECRET_ACCESS_KEY, value: hunter2}
            - {name: RESERVED_ENIS, valueFrom: {configMapKeyRef: {name: settings, key: enis}}}
