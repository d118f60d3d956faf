//! The per-node settings. A policy has all of them, and a group's tags or its template may override each.

use garde::Validate;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{
    Duration, RefreshOverrides, RemovalReason,
    validation::{positive, positive_rule},
};

/// When a node may be removed.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
#[serde(rename_all = "camelCase", default)]
#[garde(allow_unvalidated)]
pub struct ScaleDown {
    /// Whether idle and unready nodes are removed at all.
    pub enabled: bool,
    /// A node may go when its pods request at most this share of its CPU and of its memory, or of its GPUs if it has any.
    #[garde(range(max = 100))]
    pub utilization_threshold_percent: u32,
    /// Leaves the requests of DaemonSet pods out of a node's utilization, by subtracting them from both what is requested and what is allocatable.
    pub ignore_daemon_set_utilization: bool,
    /// How long a ready node must stay removable before it is removed.
    pub unneeded_for: Duration,
    /// How long an unready node must stay removable before it is removed.
    pub unready_for: Duration,
    /// How long a group keeps its nodes after it has grown. Other groups are not held up.
    pub delay_after_scale_up: Duration,
    /// Swaps nodes for cheaper ones. This needs the cloud's prices or stated ones, not estimates, and never moves pods to a group of lower priority.
    pub replace_with_cheaper: bool,
    /// For replaceWithCheaper: the smallest percentage of the old nodes' price that a swap must save.
    #[garde(range(max = 100))]
    pub min_savings_percent: u32,
    /// Moves pods to a group of higher priority once that group can take them, however well their present nodes are used.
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

/// How a node is emptied.
#[skip_serializing_none]
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
#[serde(rename_all = "camelCase", default)]
#[garde(allow_unvalidated)]
pub struct Drain {
    /// How long evictions may be refused before the removal is called off. No eviction is ever forced.
    #[garde(custom(positive))]
    #[schemars(extend("x-kubernetes-validations" = positive_rule()))]
    pub timeout: Duration,
    /// Caps the time that a pod gets to stop. By default each pod gets what it asks for.
    #[garde(inner(custom(positive)))]
    #[schemars(extend("x-kubernetes-validations" = positive_rule()))]
    pub max_pod_grace_period: Option<Duration>,
    pub block_on: BlockOn,
    /// Starts the successor of a Deployment's last ready pod first, and evicts the old pod once the new one is ready.
    pub surge: bool,
    /// How long to wait for a target to leave its load balancer and drain. The default, 6m, grows to cover the target group's deregistration delay. Any other value is a fixed limit, and 0s turns the wait off.
    pub load_balancer_timeout: Duration,
    /// A fixed wait between labelling the node exclude-from-external-load-balancers and the first eviction, for load balancers that no TargetGroupBinding manages.
    pub load_balancer_delay: Duration,
    /// The longest wait for an emptied node's volumes to be detached before its machine is terminated. 0s turns the wait off.
    pub volume_detach_timeout: Duration,
}

impl Drain {
    /// Whether the load balancer timeout has its default, and so grows with the deregistration delay. The API server
    /// writes defaults into stored policies, so only the value tells the default from a limit that the user chose.
    pub(crate) fn follows_target_groups(&self) -> bool {
        self.load_balancer_timeout == Self::default().load_balancer_timeout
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

/// The kinds of pod that keep their node from being removed, unless they are annotated as safe to evict.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct BlockOn {
    /// Blocks on pods with a hostPath volume, an emptyDir on disk, or a persistent volume that is local to their node.
    pub local_storage: bool,
    /// Blocks on pods in kube-system that have no disruption budget, until they are an hour old.
    pub system_pods: bool,
    /// Blocks on pods whose owner is not a ReplicaSet, ReplicationController, Job or StatefulSet.
    pub custom_controllers: bool,
    /// Blocks on the pods of a Job until they finish, unless its podFailurePolicy ignores disruptions. Also blocks on the pods of a gang (spec.schedulingGroup).
    pub jobs: bool,
    /// Blocks on a workload's only ready pod if its successor cannot start first, as with a StatefulSet, unless a disruption budget allows its eviction.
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

/// Overrides the policy's scaleUp settings of the same names.
#[skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
#[serde(rename_all = "camelCase")]
pub struct ScaleUpOverrides {
    #[garde(inner(custom(positive)))]
    #[schemars(extend("x-kubernetes-validations" = positive_rule()))]
    pub max_provision_time: Option<Duration>,
}

/// Overrides the policy's scaleDown settings of the same names.
#[skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
#[serde(rename_all = "camelCase")]
#[garde(allow_unvalidated)]
pub struct ScaleDownOverrides {
    pub enabled: Option<bool>,
    #[garde(range(max = 100))]
    pub utilization_threshold_percent: Option<u32>,
    pub ignore_daemon_set_utilization: Option<bool>,
    pub unneeded_for: Option<Duration>,
    pub unready_for: Option<Duration>,
    pub delay_after_scale_up: Option<Duration>,
    pub replace_with_cheaper: Option<bool>,
    #[garde(range(max = 100))]
    pub min_savings_percent: Option<u32>,
    pub return_to_preferred: Option<bool>,
}

/// Overrides the policy's drain settings of the same names.
#[skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
#[serde(rename_all = "camelCase")]
#[garde(allow_unvalidated)]
pub struct DrainOverrides {
    #[garde(inner(custom(positive)))]
    #[schemars(extend("x-kubernetes-validations" = positive_rule()))]
    pub timeout: Option<Duration>,
    #[garde(inner(custom(positive)))]
    #[schemars(extend("x-kubernetes-validations" = positive_rule()))]
    pub max_pod_grace_period: Option<Duration>,
    pub block_on: Option<BlockOnOverrides>,
    pub surge: Option<bool>,
    pub load_balancer_timeout: Option<Duration>,
    pub load_balancer_delay: Option<Duration>,
    pub volume_detach_timeout: Option<Duration>,
}

#[skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BlockOnOverrides {
    pub local_storage: Option<bool>,
    pub system_pods: Option<bool>,
    pub custom_controllers: Option<bool>,
    pub jobs: Option<bool>,
    pub last_replica: Option<bool>,
}
