//! Labels, annotations and taints that Tidegate shares with other programs.

/// The field manager of every write, and the controller named in events.
pub(crate) const MANAGER: &str = "tidegate";

/// On a node: the record of its removal, as a JSON [`RemovalRecord`](super::RemovalRecord).
pub const RETIREMENT: &str = "tidegate.dev/retirement";
/// On a node: a user asks for its removal, and gives a reason.
pub const RETIRE: &str = "tidegate.dev/retire";
/// On a node: its cloud's notice, as a JSON [`Interruption`](super::Interruption).
pub const INTERRUPTION: &str = "tidegate.dev/interruption";
/// On an AutoscalingPolicy: `removals` or `all`.
pub const PAUSED: &str = "tidegate.dev/paused";
/// Tags of a cloud's group: the hourly price of one node, and the group's priority.
pub const HOURLY_PRICE_TAG: &str = "tidegate.dev/hourly-price";
pub const PRIORITY_TAG: &str = "tidegate.dev/priority";
/// What the keys of Tidegate's own annotations and taints start with.
pub(crate) const OWN_PREFIX: &str = "tidegate.dev/";
/// The label of the operator's own pods, with its value.
pub(crate) const OPERATOR_LABEL: (&str, &str) = ("app.kubernetes.io/name", "tidegate");
/// The taint that keeps new pods off a node from the start of its removal.
pub const RETIRING_TAINT: &str = "tidegate.dev/retiring";
/// On a node: Tidegate added the soft taint, [`DELETION_CANDIDATE_TAINT`], and so may remove it.
pub(crate) const UNNEEDED: &str = "tidegate.dev/unneeded";

/// The taint of a node that fails a probe, and the annotation with its JSON [`Diagnosis`](super::Diagnosis).
pub const UNHEALTHY: &str = "tidegate.dev/unhealthy";
/// The node condition whose message is a JSON [`AgentReport`](super::AgentReport).
pub(crate) const AGENT_CONDITION: &str = "TidegateAgent";

/// On a pod: the mark, which holds the time when its node's removal asked the pod to leave its load balancers.
pub const LEAVING: &str = "tidegate.dev/leaving";
/// On a pod whose successor starts first: a JSON [`SurgeRecord`](super::SurgeRecord).
pub const SURGE: &str = "tidegate.dev/surge";
/// On a pod: the node that Tidegate has nominated it for. This tells our nominations from the scheduler's.
pub const NOMINATED: &str = "tidegate.dev/nominated";
/// A label. `disabled` keeps a pod from being steered.
pub const STEERING: &str = "tidegate.dev/steering";
/// On a node or a pod: a binding's JSON [`Acknowledgement`](super::Acknowledgement).
pub const ACKNOWLEDGEMENT_PREFIX: &str = "targets.tidegate.dev/";
pub(crate) const FINALIZER: &str = "tidegate.dev/targets";
/// The type of a readiness gate is this prefix, or [`AWS_GATE_PREFIX`], followed by a binding's name.
pub(crate) const GATE_PREFIX: &str = "target-health.tidegate.dev/";
pub(crate) const AWS_GATE_PREFIX: &str = "target-health.elbv2.k8s.aws/";
/// A label for the webhook. `disabled` opts a namespace or a pod out, and `enabled` opts a namespace in.
pub(crate) const INJECT: &str = "tidegate.dev/pod-readiness-gate-inject";
pub(crate) const AWS_INJECT: &str = "elbv2.k8s.aws/pod-readiness-gate-inject";
/// On a pod: its grace period in seconds, before the webhook extended that by the preStop sleep.
pub(crate) const ORIGINAL_GRACE_PERIOD: &str = "tidegate.dev/original-grace-period";
pub const EXCLUDE_FROM_BALANCERS: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
pub(crate) const EKS_CAPACITY_TYPE: &str = "eks.amazonaws.com/capacityType";
pub(crate) const COMPUTE_TYPE: &str = "eks.amazonaws.com/compute-type";

pub const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
pub(crate) const SAFE_TO_EVICT_VOLUMES: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";
pub(crate) const ENABLE_DAEMON_EVICTION: &str = "cluster-autoscaler.kubernetes.io/enable-ds-eviction";
pub(crate) const DAEMON_POD: &str = "cluster-autoscaler.kubernetes.io/daemonset-pod";
pub(crate) const POD_SCALE_UP_DELAY: &str = "cluster-autoscaler.kubernetes.io/pod-scale-up-delay";
pub const SCALE_DOWN_DISABLED: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
pub const DELAY_DELETION_PREFIX: &str = "delay-deletion.cluster-autoscaler.kubernetes.io/";
pub const TO_BE_DELETED_TAINT: &str = "ToBeDeletedByClusterAutoscaler";
pub(crate) const DELETION_CANDIDATE_TAINT: &str = "DeletionCandidateOfClusterAutoscaler";
pub(crate) const STARTUP_TAINT_PREFIXES: [&str; 2] =
    ["startup-taint.cluster-autoscaler.kubernetes.io/", "ignore-taint.cluster-autoscaler.kubernetes.io/"];
pub(crate) const STATUS_TAINT_PREFIX: &str = "status-taint.cluster-autoscaler.kubernetes.io/";
pub(crate) const CONSUMES_PROVISIONING_REQUEST: [&str; 2] = [
    "autoscaling.x-k8s.io/consume-provisioning-request",
    "cluster-autoscaler.kubernetes.io/consume-provisioning-request",
];
/// A node with one of these labels is not usable until it lists its accelerators.
pub(crate) const GPU_LABELS: [&str; 4] = [
    "k8s.amazonaws.com/accelerator",
    "cloud.google.com/gke-accelerator",
    "kubernetes.azure.com/accelerator",
    "cluster-api/accelerator",
];

/// Cluster Autoscaler's default names for its Lease and its status ConfigMap.
pub(crate) const CLUSTER_AUTOSCALER_LEASE: &str = "cluster-autoscaler";
pub(crate) const CLUSTER_AUTOSCALER_STATUS: &str = "cluster-autoscaler-status";
/// On Cluster Autoscaler's status ConfigMap: when it was last written.
pub(crate) const STATUS_LAST_UPDATED: &str = "cluster-autoscaler.kubernetes.io/last-updated";

/// On a pod: the name of its gang, for the coscheduling plugin and for Kueue.
pub(crate) const POD_GROUP_LABELS: [&str; 2] =
    ["scheduling.x-k8s.io/pod-group", "kueue.x-k8s.io/pod-group-name"];
/// On a Deployment's pod: the label by which its ReplicaSet selects it, and its Deployment does not.
pub const POD_TEMPLATE_HASH: &str = "pod-template-hash";
/// On a pod: among equally ready pods, a ReplicaSet deletes the one with the lowest value first.
pub(crate) const POD_DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";
/// On a StatefulSet's pod: the revision of the template that it was made from.
pub(crate) const REVISION_HASH: &str = "controller-revision-hash";

pub const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
pub(crate) const DISRUPTED_TAINT: &str = "karpenter.sh/disrupted";

/// The taints by which aws-node-termination-handler and Google Cloud announce that a node is about to go. A rebalance
/// recommendation is not among them, because it may stand for days.
pub(crate) const INTERRUPTION_TAINTS: [&str; 4] = [
    SPOT_TAINT,
    "aws-node-termination-handler/scheduled-maintenance",
    "aws-node-termination-handler/asg-lifecycle-termination",
    IMPENDING_TERMINATION_TAINT,
];
pub(crate) const OUTDATED_REVISION_TAINT: &str = "node.cluster.x-k8s.io/outdated-revision";
pub(crate) const SPOT_TAINT: &str = "aws-node-termination-handler/spot-itn";
pub(crate) const TERMINATION_HANDLER_PREFIX: &str = "aws-node-termination-handler/";
pub(crate) const IMPENDING_TERMINATION_TAINT: &str = "cloud.google.com/impending-node-termination";

/// A label on simulated nodes, with the name of their group.
pub(crate) const SIMULATED_GROUP: &str = "simulated.tidegate.dev/group";
pub(crate) const HOSTNAME: &str = "kubernetes.io/hostname";
pub const ZONE: &str = "topology.kubernetes.io/zone";
/// The labels for a zone and a region, each paired with its deprecated name.
pub(crate) const ZONE_LABELS: [(&str, &str); 2] = [
    (ZONE, "failure-domain.beta.kubernetes.io/zone"),
    ("topology.kubernetes.io/region", "failure-domain.beta.kubernetes.io/region"),
];
/// On a PersistentVolumeClaim: binding to its volume is complete.
pub(crate) const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";
pub(crate) const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";
pub(crate) const OS: &str = "kubernetes.io/os";
pub(crate) const ARCH: &str = "kubernetes.io/arch";
pub(crate) const MIRROR_POD: &str = "kubernetes.io/config.mirror";
pub(crate) const UNSCHEDULABLE_TAINT: &str = "node.kubernetes.io/unschedulable";
pub(crate) const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";

/// A DeviceClass serves the extended resource that has this prefix and the class's name.
pub(crate) const DEVICE_CLASS_PREFIX: &str = "deviceclass.resource.kubernetes.io/";
/// On a ResourceClaim that was made from a template: the name of the entry in its pod's `spec.resourceClaims`.
pub(crate) const POD_CLAIM_NAME: &str = "resource.kubernetes.io/pod-claim-name";
/// The default `provisioningStrategy` of a CapacityBuffer.
pub(crate) const ACTIVE_CAPACITY: &str = "buffer.x-k8s.io/active-capacity";
