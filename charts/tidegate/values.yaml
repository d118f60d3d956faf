image:
  # No image is published: build the Dockerfile, and name yours.
  repository: localhost/tidegate
  # The chart's appVersion by default.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The CRDs are upgraded with the chart, and outlive it.
crds:
  enabled: true

replicas: 2
priorityClassName: system-cluster-critical
# GKE refuses pods of the critical priority classes in a namespace that has no ResourceQuota for them.
resourceQuota:
  enabled: true
# The NAME in the tag kubernetes.io/cluster/NAME, which picks among security groups. It also marks this cluster's rules in them.
clusterName: ""
# text or json.
logFormat: text
# Such as AWS_REGION, or Alibaba Cloud's credentials from a Secret.
env: []
envFrom: []
serviceAccount:
  # Such as eks.amazonaws.com/role-arn.
  annotations: {}
resources:
  requests: {cpu: 100m, memory: 128Mi}
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
# By default the replicas prefer different nodes.
affinity: {}

# Which namespaces may bind which target groups. Without a rule, no TargetGroupBinding does anything.
# With none here, the chart leaves the ConfigMap tidegate-access to you.
access:
  rules: []
  # - namespaces: [shop]
  #   targetGroups: [shop-*]  # names or ARNs
  #   roles: []               # that the bindings may assume
  #   networking: false       # whether they may add security group rules

# Status ConfigMaps of Cluster Autoscaler, besides cluster-autoscaler-status, that a policy's clusterAutoscalers names.
clusterAutoscalerStatusNames: []

# Each of the next five grants permissions that nothing else needs.
clusterAPI:
  enabled: true
  # The Secrets that templates name in kubeconfigSecretName.
  kubeconfigSecretNames: []
externalGRPC:
  # The Secrets that templates name in tlsSecretName.
  tlsSecretNames: []
# Gives the pods behind a TargetGroupBinding their readiness gate and a preStop sleep, and steers moved pods.
webhook:
  enabled: true
# Cluster Autoscaler's metrics and status ConfigMap, under their own names.
clusterAutoscalerCompat:
  enabled: false
# Plays machines that exist only as Node objects. Not for a cluster with real workloads.
simulated:
  enabled: false

# The per-node prober, for the kubelet and the container runtime. It has a privileged namespace of its own.
agent:
  enabled: false
  namespace: tidegate-agent
  # Only ContainerRuntime probes need it. With "" and without kernelLog, the agent is not root.
  runtimeSocket: /run/containerd/containerd.sock
  # For kernelLog probes. It makes the agent a privileged container, which /dev/kmsg needs.
  kernelLog: false
  # For script probes: a ConfigMap in the agent's namespace, whose keys are the scripts.
  scripts: ""
  # The usual image has no shell, so scripts need one that is built on a fuller base.
  image: ""
  # What scripts need of the node, as in a pod's spec.
  volumes: []
  volumeMounts: []
  # On Alibaba Cloud: reads the spot notice from each machine's metadata, so that its node is drained in time.
  alibabaSpotNotice: false

# These two need the Prometheus Operator's CRDs.
serviceMonitor:
  enabled: false
  labels: {}
alerts:
  enabled: false
  labels: {}
# A ConfigMap for Grafana's sidecar.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}
