image:
  # The repository of the Tidegate image. No image is published, so build the Dockerfile and name your own.
  repository: localhost/tidegate
  # The image's tag. The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # The names of the Secrets that are needed to pull the image.
  pullSecrets: []

crds:
  # Whether the chart installs the CRDs. `helm upgrade` upgrades them, and `helm uninstall` leaves them in
  # place.
  enabled: true

# The number of operator pods. One pod is elected leader, and every pod serves the webhook.
replicas: 2
# The priority class of the operator's pods.
priorityClassName: system-cluster-critical
resourceQuota:
  # Whether the chart creates a ResourceQuota for the pods' critical priority class. The quota limits nothing.
  # GKE refuses pods of a critical priority class in a namespace without such a quota.
  enabled: true
# The cluster's name, for TargetGroupBindings that add security group rules. If a target has several security
# groups, Tidegate uses the group with the tag kubernetes.io/cluster/NAME. The name also marks this cluster's
# rules, so clusters that share a security group need different names.
clusterName: ""
# The format of the operator's and the agent's logs: text or json.
logFormat: text
# Environment variables for the operator, as in a container's spec, such as AWS_REGION.
env: []
# Sources of environment variables for the operator, such as a Secret with Alibaba Cloud credentials.
envFrom: []
serviceAccount:
  # Annotations for the operator's ServiceAccount, such as eks.amazonaws.com/role-arn.
  annotations: {}
# The resource requests and limits of the operator's container.
resources:
  requests: {cpu: 100m, memory: 128Mi}
# Additional annotations for the operator's pods.
podAnnotations: {}
# Additional labels for the operator's pods.
podLabels: {}
# The node selector of the operator's pods. Choose nodes that are not spot instances.
nodeSelector: {}
# The tolerations of the operator's pods.
tolerations: []
# The affinity of the operator's pods. By default the pods prefer to run on different nodes.
affinity: {}

access:
  # The rules that say which namespaces may bind which target groups. A TargetGroupBinding does nothing until
  # a rule allows it. If this list is empty, the chart does not create the ConfigMap tidegate-access, and you
  # can write that ConfigMap yourself.
  rules: []
  # - namespaces: [shop]
  #   targetGroups: [shop-*]  # The names or ARNs of the target groups.
  #   roles: []               # The IAM roles that the bindings may assume.
  #   networking: false       # Whether the bindings may add security group rules.

# The names of Cluster Autoscaler's status ConfigMaps that Tidegate may watch, besides
# cluster-autoscaler-status. List each statusConfigMapName that an AutoscalingPolicy sets in
# clusterAutoscalers.
clusterAutoscalerStatusNames: []

clusterAPI:
  # Whether the operator gets the permissions to scale Cluster API node groups.
  enabled: true
  # The Secrets that NodeGroupTemplates name in kubeconfigSecretName. The operator gets permission to read
  # them.
  kubeconfigSecretNames: []
externalGRPC:
  # The Secrets that NodeGroupTemplates name in tlsSecretName. The operator gets permission to read them.
  tlsSecretNames: []
webhook:
  # Whether the operator serves its mutating webhook, and gets the permissions to register the webhook. The
  # webhook gives the pods behind a TargetGroupBinding a readiness gate and a preStop sleep. It also gives a
  # pod that replaces a drained pod a preference for the node that Tidegate planned.
  enabled: true
clusterAutoscalerCompat:
  # Whether the operator also publishes Cluster Autoscaler's metrics and status ConfigMap, under Cluster
  # Autoscaler's names. The operator gets permission to write that ConfigMap in kube-system.
  enabled: false
simulated:
  # Whether the operator runs the simulated provider's machines, which exist only as Node objects. The
  # operator gets permission to create Nodes and delete pods. Do not enable this in a cluster with real
  # workloads.
  enabled: false

# The agent is a DaemonSet that runs health probes on each node: of the kubelet, the container runtime and the
# kernel log, and your own scripts.
agent:
  # Whether the chart installs the agent.
  enabled: false
  # The agent's own namespace, which allows privileged pods.
  namespace: tidegate-agent
  # The path of the container runtime's socket on the node, which only ContainerRuntime probes need. If the
  # path is "" and kernelLog is false, the agent does not run as root.
  runtimeSocket: /run/containerd/containerd.sock
  # Whether the agent can read the kernel log, which kernelLog probes need. Opening /dev/kmsg requires a
  # privileged container, so true makes the agent privileged.
  kernelLog: false
  # The name of a ConfigMap in the agent's namespace that holds the programs for script probes. Each key is a
  # script's file name.
  scripts: ""
  # Another image for the agent, with its tag. The default is the operator's image, which has no shell. Shell
  # scripts need a Tidegate image that is built on a base with a shell.
  image: ""
  # Additional volumes for the agent, as in a pod's spec, such as the node's files that scripts read.
  volumes: []
  # Where the agent's container mounts the additional volumes, as in a container's spec.
  volumeMounts: []
  # Additional environment variables for scripts, as in a container's spec.
  env: []
  # Whether scripts see the node's processes.
  hostPID: false
  # Whether the agent reads Alibaba Cloud's spot interruption notice from the machine's metadata, so that
  # Tidegate can drain the node in time.
  alibabaSpotNotice: false

serviceMonitor:
  # Whether the chart creates a ServiceMonitor for the operator's metrics. This needs the Prometheus
  # Operator's CRDs.
  enabled: false
  # Labels for the ServiceMonitor, such as the labels that your Prometheus selects on.
  labels: {}
alerts:
  # Whether the chart creates a PrometheusRule with Tidegate's alerts. This needs the Prometheus Operator's
  # CRDs.
  enabled: false
  # Labels for the PrometheusRule, such as the labels that your Prometheus selects on.
  labels: {}
dashboard:
  # Whether the chart creates a ConfigMap with a Grafana dashboard, for Grafana's sidecar to load.
  enabled: false
  # The labels by which Grafana's sidecar finds the ConfigMap.
  labels: {grafana_dashboard: "1"}
