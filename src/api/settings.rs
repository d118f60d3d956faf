//! The per-node settings. A policy has all of them, and a group's tags or its template may override each.

use garde::Validate;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{
    Duration, RefreshOverrides, RemovalReason,
    validation::{positive, positive_rule},
};

/// When Tidegate removes nodes that are not needed, or swaps nodes for cheaper
/// ones. A NodeGroupTemplate can override each of these settings.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
#[serde(rename_all = "camelCase", default)]
#[garde(allow_unvalidated)]
pub struct ScaleDown {
    /// Whether Tidegate removes empty, underutilized and unready nodes. The default
    /// is true. This setting does not affect the replacements that refresh or a
    /// HealthProbePolicy asks for.
    pub enabled: bool,
    /// The utilization, from 0 to 100, at or below which Tidegate may remove a
    /// node. Utilization is the percentage of the node's allocatable CPU or memory
    /// that pods request, whichever is higher. On a node with GPUs, only the GPUs
    /// count. The default is 50.
    #[garde(range(max = 100))]
    pub utilization_threshold_percent: u32,
    /// Whether a node's utilization leaves out DaemonSet pods. If true, their
    /// requests are subtracted from both the requested and the allocatable amounts.
    /// The default is false.
    pub ignore_daemon_set_utilization: bool,
    /// How long a Ready node must stay unneeded before Tidegate removes the node. A
    /// node is unneeded while its utilization is at or below
    /// utilizationThresholdPercent and its pods can move to other nodes. The
    /// default is 10m.
    pub unneeded_for: Duration,
    /// How long a node that is not Ready must stay eligible for removal before
    /// Tidegate removes the node. The default is 20m.
    pub unready_for: Duration,
    /// How long Tidegate waits after a node group has grown before scaling that
    /// group down. Other groups can still shrink meanwhile. The default is 10m.
    pub delay_after_scale_up: Duration,
    /// Whether Tidegate swaps underutilized nodes for cheaper new nodes. The old
    /// and the new nodes need prices that you have stated or that the cloud
    /// reports, not estimates. A swap never moves pods to a node group of lower
    /// priority. The default is false.
    pub replace_with_cheaper: bool,
    /// The smallest saving for which replaceWithCheaper swaps nodes, as a
    /// percentage of the old nodes' price. The default is 15.
    #[garde(range(max = 100))]
    pub min_savings_percent: u32,
    /// Whether Tidegate moves pods to a node group of higher priority once that
    /// group can run them, as when spot capacity returns. The pods move whatever
    /// the price, and however well their present nodes are utilized. The default is
    /// false.
    pub return_to_preferred: bool,
}

impl ScaleDown {
    /// How long a node must stay removable for this reason.
    pub fn wait_for(&self, reason: RemovalReason) -> Duration {
        if reason == RemovalReason::Unhealthy { self.unready_for } else { self.unneeded_for }
    }
}

impl Default for ScaleDown {
    fn default() -> Self {
        Self {
            enabled: true,
            utilization_threshold_percent: 50,
            ignore_daemon_set_utilization: false,
            unneeded_for: Duration::minutes(10),
            unready_for: Duration::minutes(20),
            delay_after_scale_up: Duration::minutes(10),
            replace_with_cheaper: false,
            min_savings_percent: 15,
            return_to_preferred: false,
        }
    }
}

/// How Tidegate moves the pods off a node before removing the node. A
/// NodeGroupTemplate can override each of these settings.
#[skip_serializing_none]
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
#[serde(rename_all = "camelCase", default)]
#[garde(allow_unvalidated)]
pub struct Drain {
    /// How long a node's evictions may keep being refused, as by a
    /// PodDisruptionBudget, before Tidegate calls the removal off. This time also
    /// limits the waits for capacity, for Jobs to finish and for the provider to
    /// accept the termination. Tidegate never forces an eviction. The default is
    /// 1h.
    #[garde(custom(positive))]
    #[schemars(extend("x-kubernetes-validations" = positive_rule()))]
    pub timeout: Duration,
    /// The longest termination grace period that a pod gets during a drain, such as
    /// 10m. By default each pod gets its own terminationGracePeriodSeconds.
    #[garde(inner(custom(positive)))]
    #[schemars(extend("x-kubernetes-validations" = positive_rule()))]
    pub max_pod_grace_period: Option<Duration>,
    pub block_on: BlockOn,
    /// Whether Tidegate starts a successor before evicting a Deployment's last
    /// ready pod. The old pod is then evicted only once the new pod is ready. The
    /// default is true.
    pub surge: bool,
    /// How long a drain waits for a node or a pod to finish deregistering from a
    /// load balancer's target group. The default, 6m, is extended where needed to
    /// the target group's deregistration delay plus one minute. Any other value is
    /// a fixed limit, and 0s turns the wait off.
    pub load_balancer_timeout: Duration,
    /// How long a drain waits before its first eviction, after labelling the node
    /// node.kubernetes.io/exclude-from-external-load-balancers. Set this delay for
    /// load balancers that no TargetGroupBinding manages. The default is 0s.
    pub load_balancer_delay: Duration,
    /// How long Tidegate waits for a drained node's volumes to detach before
    /// terminating the machine. The default is 2m, and 0s turns the wait off.
    pub volume_detach_timeout: Duration,
}

impl Drain {
    /// Whether the load balancer timeout has its default, and so grows with the deregistration delay. The API server
    /// writes defaults into stored policies, so only the value tells the default from a limit that the user chose.
    fn follows_target_groups(&self) -> bool {
        self.load_balancer_timeout == Self::default().load_balancer_timeout
    }

    /// Whether a removal that can wait spares a pod that is still registered when the timeout passes. A user who
    /// shortens the timeout has chosen speed over that.
    pub(crate) fn protects_registered_pods(&self) -> bool {
        self.load_balancer_timeout.get() >= Self::default().load_balancer_timeout.get()
    }

    /// How long a target may take to drain from a target group with this deregistration delay. An unknown delay is
    /// taken to be the longest possible.
    pub(crate) fn draining_timeout(&self, delay: Option<Duration>) -> std::time::Duration {
        const LONGEST_DELAY: Duration = Duration::minutes(60);
        const MARGIN: Duration = Duration::minutes(1);
        let timeout = self.load_balancer_timeout.get();
        let needed = delay.unwrap_or(LONGEST_DELAY).min(LONGEST_DELAY).get() + MARGIN.get();
        if self.follows_target_groups() { timeout.max(needed) } else { timeout }
    }
}

impl Default for Drain {
    fn default() -> Self {
        Self {
            timeout: Duration::minutes(60),
            max_pod_grace_period: None,
            block_on: BlockOn::default(),
            surge: true,
            load_balancer_timeout: Duration::minutes(6),
            load_balancer_delay: Duration::ZERO,
            volume_detach_timeout: Duration::minutes(2),
        }
    }
}

/// The kinds of pod that prevent the removal of their node. A pod with the
/// annotation cluster-autoscaler.kubernetes.io/safe-to-evict: "true" is exempt
/// from these settings.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct BlockOn {
    /// Whether a pod with local storage prevents the removal of its node. Local
    /// storage is a hostPath volume, an emptyDir on disk, or a persistent volume
    /// that is tied to the node. The default is true.
    pub local_storage: bool,
    /// Whether a pod in kube-system that has no PodDisruptionBudget prevents the
    /// removal of its node until the pod is an hour old. The default is true.
    pub system_pods: bool,
    /// Whether a pod with a custom controller prevents the removal of its node. A
    /// custom controller is any owner other than a ReplicaSet,
    /// ReplicationController, Job, StatefulSet or DaemonSet. The default is true.
    pub custom_controllers: bool,
    /// Whether a Job's pod prevents the removal of its node until the pod finishes.
    /// A Job whose podFailurePolicy ignores disruptions is exempt. This setting
    /// also covers gang-scheduled pods, such as pods with spec.schedulingGroup. The
    /// default is true.
    pub jobs: bool,
    /// Whether a workload's only ready pod prevents the removal of its node when a
    /// successor cannot start first, as in a StatefulSet. A pod whose
    /// PodDisruptionBudget allows the eviction is exempt. The default is true.
    pub last_replica: bool,
}

impl Default for BlockOn {
    fn default() -> Self {
        Self {
            local_storage: true,
            system_pods: true,
            custom_controllers: true,
            jobs: true,
            last_replica: true,
        }
    }
}

/// The settings that a template, or a group's tags, override in the policy.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Overrides {
    pub scale_up: ScaleUpOverrides,
    pub scale_down: ScaleDownOverrides,
    pub refresh: RefreshOverrides,
    pub drain: DrainOverrides,
}

/// Overrides the AutoscalingPolicy's scaleUp settings for this template's node
/// groups. A setting that is left out comes from the group's tags or
/// annotations, or else from the policy.
#[skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
#[serde(rename_all = "camelCase")]
pub struct ScaleUpOverrides {
    /// How long a new machine may take, from its launch, to become a Ready node
    /// without startup taints. A machine that takes longer counts as a failed
    /// launch. Write a duration such as 15m. By default the value comes from the
    /// group's tags or annotations, or else from the AutoscalingPolicy.
    #[garde(inner(custom(positive)))]
    #[schemars(extend("x-kubernetes-validations" = positive_rule()))]
    pub max_provision_time: Option<Duration>,
}

/// Overrides the AutoscalingPolicy's scaleDown settings for this template's
/// node groups. A setting that is left out comes from the group's tags or
/// annotations, or else from the policy.
#[skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
#[serde(rename_all = "camelCase")]
#[garde(allow_unvalidated)]
pub struct ScaleDownOverrides {
    /// Whether Tidegate removes empty, underutilized and unready nodes. This
    /// setting does not affect the replacements that refresh or a HealthProbePolicy
    /// asks for. By default the AutoscalingPolicy's value applies.
    pub enabled: Option<bool>,
    /// The utilization, from 0 to 100, at or below which Tidegate may remove a
    /// node. Utilization is the percentage of the node's allocatable CPU or memory
    /// that pods request, whichever is higher. On a node with GPUs, only the GPUs
    /// count. By default the value comes from the group's tags or annotations, or
    /// else from the AutoscalingPolicy.
    #[garde(range(max = 100))]
    pub utilization_threshold_percent: Option<u32>,
    /// Whether a node's utilization leaves out DaemonSet pods. If true, their
    /// requests are subtracted from both the requested and the allocatable amounts.
    /// By default the value comes from the group's tags or annotations, or else
    /// from the AutoscalingPolicy.
    pub ignore_daemon_set_utilization: Option<bool>,
    /// How long a Ready node must stay unneeded before Tidegate removes the node. A
    /// node is unneeded while its utilization is at or below
    /// utilizationThresholdPercent and its pods can move to other nodes. Write a
    /// duration such as 10m. By default the value comes from the group's tags or
    /// annotations, or else from the AutoscalingPolicy.
    pub unneeded_for: Option<Duration>,
    /// How long a node that is not Ready must stay eligible for removal before
    /// Tidegate removes the node. Write a duration such as 20m. By default the
    /// value comes from the group's tags or annotations, or else from the
    /// AutoscalingPolicy.
    pub unready_for: Option<Duration>,
    /// How long Tidegate waits after a node group has grown before scaling that
    /// group down. Other groups can still shrink meanwhile. Write a duration such
    /// as 10m. By default the AutoscalingPolicy's value applies.
    pub delay_after_scale_up: Option<Duration>,
    /// Whether Tidegate swaps underutilized nodes for cheaper new nodes. The old
    /// and the new nodes need prices that you have stated or that the cloud
    /// reports, not estimates. A swap never moves pods to a node group of lower
    /// priority. By default the AutoscalingPolicy's value applies.
    pub replace_with_cheaper: Option<bool>,
    /// The smallest saving for which replaceWithCheaper swaps nodes, as a
    /// percentage of the old nodes' price. By default the AutoscalingPolicy's value
    /// applies.
    #[garde(range(max = 100))]
    pub min_savings_percent: Option<u32>,
    /// Whether Tidegate moves pods to a node group of higher priority once that
    /// group can run them, as when spot capacity returns. The pods move whatever
    /// the price, and however well their present nodes are utilized. By default the
    /// AutoscalingPolicy's value applies.
    pub return_to_preferred: Option<bool>,
}

/// Overrides the AutoscalingPolicy's drain settings for this template's node
/// groups. A setting that is left out comes from the policy.
#[skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
#[serde(rename_all = "camelCase")]
#[garde(allow_unvalidated)]
pub struct DrainOverrides {
    /// How long a node's evictions may keep being refused, as by a
    /// PodDisruptionBudget, before Tidegate calls the removal off. This time also
    /// limits the waits for capacity, for Jobs to finish and for the provider to
    /// accept the termination. Tidegate never forces an eviction. Write a duration
    /// such as 1h. By default the AutoscalingPolicy's value applies.
    #[garde(inner(custom(positive)))]
    #[schemars(extend("x-kubernetes-validations" = positive_rule()))]
    pub timeout: Option<Duration>,
    /// The longest termination grace period that a pod gets during a drain, such as
    /// 10m. By default the AutoscalingPolicy's value applies.
    #[garde(inner(custom(positive)))]
    #[schemars(extend("x-kubernetes-validations" = positive_rule()))]
    pub max_pod_grace_period: Option<Duration>,
    /// The kinds of pod that prevent the removal of their node. A pod with the
    /// annotation cluster-autoscaler.kubernetes.io/safe-to-evict: "true" is exempt
    /// from these settings. A setting that is left out comes from the
    /// AutoscalingPolicy.
    pub block_on: Option<BlockOnOverrides>,
    /// Whether Tidegate starts a successor before evicting a Deployment's last
    /// ready pod. The old pod is then evicted only once the new pod is ready. By
    /// default the AutoscalingPolicy's value applies.
    pub surge: Option<bool>,
    /// How long a drain waits for a node or a pod to finish deregistering from a
    /// load balancer's target group. The value 6m is extended where needed to the
    /// target group's deregistration delay plus one minute. Any other value is a
    /// fixed limit, and 0s turns the wait off. By default the AutoscalingPolicy's
    /// value applies.
    pub load_balancer_timeout: Option<Duration>,
    /// How long a drain waits before its first eviction, after labelling the node
    /// node.kubernetes.io/exclude-from-external-load-balancers. Set this delay for
    /// load balancers that no TargetGroupBinding manages. Write a duration such as
    /// 30s. By default the AutoscalingPolicy's value applies.
    pub load_balancer_delay: Option<Duration>,
    /// How long Tidegate waits for a drained node's volumes to detach before
    /// terminating the machine, such as 2m. The value 0s turns the wait off. By
    /// default the AutoscalingPolicy's value applies.
    pub volume_detach_timeout: Option<Duration>,
}

#[skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BlockOnOverrides {
    /// Whether a pod with local storage prevents the removal of its node. Local
    /// storage is a hostPath volume, an emptyDir on disk, or a persistent volume
    /// that is tied to the node. By default the AutoscalingPolicy's value applies.
    pub local_storage: Option<bool>,
    /// Whether a pod in kube-system that has no PodDisruptionBudget prevents the
    /// removal of its node until the pod is an hour old. By default the
    /// AutoscalingPolicy's value applies.
    pub system_pods: Option<bool>,
    /// Whether a pod with a custom controller prevents the removal of its node. A
    /// custom controller is any owner other than a ReplicaSet,
    /// ReplicationController, Job, StatefulSet or DaemonSet. By default the
    /// AutoscalingPolicy's value applies.
    pub custom_controllers: Option<bool>,
    /// Whether a Job's pod prevents the removal of its node until the pod finishes.
    /// A Job whose podFailurePolicy ignores disruptions is exempt. This setting
    /// also covers gang-scheduled pods, such as pods with spec.schedulingGroup. By
    /// default the AutoscalingPolicy's value applies.
    pub jobs: Option<bool>,
    /// Whether a workload's only ready pod prevents the removal of its node when a
    /// successor cannot start first, as in a StatefulSet. A pod whose
    /// PodDisruptionBudget allows the eviction is exempt. By default the
    /// AutoscalingPolicy's value applies.
    pub last_replica: Option<bool>,
}
