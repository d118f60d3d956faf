//! The spec of an AutoscalingPolicy.

use std::{borrow::Cow, collections::BTreeMap};

use garde::Validate;
use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;

use super::{
    AutoscalingPolicyStatus, CapacityBuffers, Drain, Duration, Headroom, Managed, Mode, Quantity, Refresh,
    RemovalReason, RetryPolicy, ScaleDown, Window,
    headroom::distinct_names,
    names,
    validation::{
        LABEL_KEY, NO_SUCH_RESOURCE, OBJECT_NAME, is_resource_name, label_key, object_name, positive,
        positive_rule, qualified_keys, require, resource_keys_schema, rule,
    },
};

/// The rules for adding, removing and replacing nodes. The rules apply to the
/// node groups of every NodeGroupTemplate whose policyName names this policy.
/// An empty spec is valid.
#[derive(CustomResource, Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
#[kube(
    group = "tidegate.dev",
    version = "v1",
    kind = "AutoscalingPolicy",
    category = "tidegate",
    shortname = "asp",
    doc = "Says when Tidegate adds and removes the nodes of the templates that name it.",
    status = "AutoscalingPolicyStatus",
    printcolumn = r#"{"name": "Mode", "type": "string", "jsonPath": ".spec.mode"}"#,
    printcolumn = r#"{"name": "Nodes", "type": "integer", "jsonPath": ".status.nodes.ready"}"#,
    printcolumn = r#"{"name": "Pending", "type": "integer", "jsonPath": ".status.pendingPods"}"#,
    printcolumn = r#"{"name": "Unplaced", "type": "integer", "jsonPath": ".status.unplacedPods"}"#,
    printcolumn = r#"{"name": "Paused", "type": "string", "jsonPath": ".status.paused"}"#,
    printcolumn = r#"{"name": "Cost", "type": "number", "jsonPath": ".status.hourlyCost"}"#,
    printcolumn = r#"{"name": "Saving", "type": "number", "jsonPath": ".status.realizedHourlySavings"}"#,
    printcolumn = r#"{"name": "Unrequested", "type": "number", "jsonPath": ".status.unrequestedHourlyCost", "priority": 1}"#
)]
#[serde(rename_all = "camelCase", default)]
#[garde(allow_unvalidated)]
pub struct AutoscalingPolicySpec {
    /// Whether the policy acts or only reports. Active, the default, adds and
    /// removes nodes. DryRun reports each decision in the policy's status and
    /// events, starts nothing, and calls off the removals whose machines are not
    /// yet being terminated.
    pub mode: Mode,
    /// Whether the policy acts while Cluster Autoscaler is running. The default is
    /// false. Set true only if Tidegate and Cluster Autoscaler manage different
    /// node groups.
    pub run_beside_cluster_autoscaler: bool,
    /// Additional places in which Tidegate looks for a running Cluster Autoscaler.
    /// Tidegate always looks in kube-system, under Cluster Autoscaler's default
    /// names. While Cluster Autoscaler is running, the policy changes nothing
    /// unless runBesideClusterAutoscaler is true.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[garde(length(max = 8), dive)]
    pub cluster_autoscalers: Vec<ClusterAutoscaler>,
    #[garde(dive)]
    pub limits: Limits,
    #[garde(dive)]
    pub scale_up: ScaleUp,
    #[garde(dive)]
    pub scale_down: ScaleDown,
    #[garde(dive)]
    pub refresh: Refresh,
    /// Limits on how many of the policy's nodes Tidegate may be removing at once.
    /// Where several entries apply to a removal, the strictest entry wins. Where no
    /// entry applies, the limit is 10% of the policy's nodes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[garde(length(max = 32), dive)]
    pub budgets: Vec<Budget>,
    #[garde(dive)]
    pub drain: Drain,
    pub steering: Steering,
    /// Spare capacity that Tidegate keeps free, so that future pods need not wait
    /// for a new node. Tidegate runs no placeholder pods for headroom. By default
    /// no spare capacity is kept.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[garde(length(max = 32), custom(distinct_names), dive)]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub headroom: Vec<Headroom>,
    /// Allows teams to ask for spare capacity in the policy's node groups by
    /// creating CapacityBuffer objects, and sets limits for each namespace. If this
    /// field is left out, the policy ignores CapacityBuffers.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[garde(dive)]
    pub capacity_buffers: Option<CapacityBuffers>,
    /// The keys of the taints that other programs put on a node when the cloud is
    /// about to reclaim the machine. Tidegate adds capacity for such a node's pods,
    /// and leaves their eviction to the program that set the taint. The keys of all
    /// Active policies apply to every node. The default lists
    /// aws-node-termination-handler's taints for spot interruptions, scheduled
    /// maintenance and Auto Scaling terminations, and GKE's taint for an impending
    /// termination.
    #[garde(length(max = 32), inner(custom(label_key)))]
    #[schemars(inner(pattern(LABEL_KEY)))]
    pub interruption_taints: Vec<String>,
    #[garde(dive)]
    pub retry: RetryPolicy,
}

impl Default for AutoscalingPolicySpec {
    fn default() -> Self {
        Self {
            mode: Mode::default(),
            run_beside_cluster_autoscaler: false,
            cluster_autoscalers: Vec::new(),
            limits: Limits::default(),
            scale_up: ScaleUp::default(),
            scale_down: ScaleDown::default(),
            refresh: Refresh::default(),
            budgets: Vec::new(),
            drain: Drain::default(),
            steering: Steering::default(),
            headroom: Vec::new(),
            capacity_buffers: None,
            interruption_taints: names::INTERRUPTION_TAINTS.map(String::from).into(),
            retry: RetryPolicy::default(),
        }
    }
}

impl Managed for AutoscalingPolicy {
    fn mode(&self) -> Mode {
        self.spec.mode
    }

    fn retry(&self) -> RetryPolicy {
        self.spec.retry
    }

    fn validate(&self) -> Result<(), garde::Report> {
        self.spec.validate()
    }

    fn validate_new(&self) -> Result<(), String> {
        let of_buffers = self.spec.capacity_buffers.iter().map(|it| &it.resources_per_namespace);
        let maps = of_buffers.map(|it| ("capacityBuffers.resourcesPerNamespace", it));
        let mut maps = maps.chain([("limits.resources", &self.spec.limits.resources)]);
        maps.try_for_each(|(field, limits)| match limits.keys().find(|name| !is_resource_name(name)) {
            Some(name) => Err(format!("spec.{field}.{name}: {NO_SUCH_RESOURCE}")),
            None => Ok(()),
        })
    }
}

/// The Lease and the status ConfigMap of one Cluster Autoscaler installation.
/// Tidegate takes Cluster Autoscaler to be running while either object is being
/// renewed.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
#[serde(rename_all = "camelCase", default)]
pub struct ClusterAutoscaler {
    /// The namespace of Cluster Autoscaler's Lease and status ConfigMap, as set by
    /// Cluster Autoscaler's --namespace flag. The default is kube-system.
    #[garde(custom(object_name))]
    #[schemars(pattern(OBJECT_NAME))]
    pub namespace: String,
    /// The name of Cluster Autoscaler's Lease, as set by Cluster Autoscaler's
    /// --leader-elect-resource-name flag. The default is cluster-autoscaler.
    #[garde(custom(object_name))]
    #[schemars(pattern(OBJECT_NAME))]
    pub lease_name: String,
    /// The name of Cluster Autoscaler's status ConfigMap, as set by Cluster
    /// Autoscaler's --status-config-map-name flag. The default is
    /// cluster-autoscaler-status. Add any other name to the chart's
    /// clusterAutoscalerStatusNames, so that Tidegate may list and watch the
    /// ConfigMap.
    #[garde(custom(object_name))]
    #[schemars(pattern(OBJECT_NAME))]
    pub status_config_map_name: String,
}

impl Default for ClusterAutoscaler {
    fn default() -> Self {
        Self {
            namespace: "kube-system".into(),
            lease_name: names::CLUSTER_AUTOSCALER_LEASE.into(),
            status_config_map_name: names::CLUSTER_AUTOSCALER_STATUS.into(),
        }
    }
}

/// Upper limits on the total size of the policy's node groups. Machines that
/// have been requested but are not nodes yet count toward the limits. By
/// default there are no limits.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
#[serde(default)]
#[garde(allow_unvalidated)]
pub struct Limits {
    /// The maximum number of nodes in all of the policy's node groups together. By
    /// default there is no limit.
    pub nodes: Option<u32>,
    /// The maximum total of each allocatable resource in all of the policy's node
    /// groups together, such as {cpu: "800", nvidia.com/gpu: "16"}. A resource that
    /// is not listed has no limit.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[garde(custom(qualified_keys))]
    #[schemars(transform = resource_keys_schema)]
    pub resources: BTreeMap<String, Quantity>,
}

/// When Tidegate adds nodes for pending pods, and how Tidegate chooses the node
/// groups to grow.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
#[serde(rename_all = "camelCase", default)]
#[garde(allow_unvalidated)]
pub struct ScaleUp {
    /// How Tidegate chooses among the node groups of highest priority that can run
    /// a pending pod. Cheapest, the default, minimizes the price of the new nodes.
    /// LeastWaste minimizes their idle CPU and memory. FewestNodes minimizes their
    /// number.
    pub strategy: Strategy,
    /// Whether Tidegate keeps similar node groups, such as one group for each zone,
    /// at similar sizes by growing the smallest first. Groups are similar if their
    /// nodes have nearly equal sizes and prices, and matching taints and labels.
    /// The default is true.
    pub balance_similar_groups: bool,
    /// The keys of node labels that may differ between node groups that
    /// balanceSimilarGroups treats as similar. The labels for zone, region and the
    /// clouds' node pool names may always differ.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[garde(length(max = 64))]
    pub balance_ignore_labels: Vec<String>,
    /// How long Tidegate waits for more pending pods before planning a scale-up.
    /// Each new pending pod restarts the wait, up to a total of 20 times this
    /// duration. The default is 100ms and the maximum is 1m. The shortest value
    /// among all policies applies.
    #[garde(custom(at_most_a_minute))]
    #[schemars(extend("x-kubernetes-validations" = rule("duration(self) <= duration('1m')", TOO_LONG_A_WINDOW)))]
    pub batch_window: Duration,
    /// How old a pending pod must be before Tidegate adds a node for the pod, such
    /// as 30s. The default is 0s.
    pub new_pod_delay: Duration,
    /// How long a new machine may take, from its launch, to become a Ready node
    /// without startup taints. A machine that takes longer counts as a failed
    /// launch. The default is 15m.
    #[garde(custom(positive))]
    #[schemars(extend("x-kubernetes-validations" = positive_rule()))]
    pub max_provision_time: Duration,
    /// The pod priority below which a pod is expendable. Tidegate adds no node for
    /// an expendable pod, and may remove the pod's node even if the pod fits
    /// nowhere else. The default is -10.
    pub expendable_below_priority: i32,
}

const TOO_LONG_A_WINDOW: &str = "must be at most 1m; to make pods wait longer, set newPodDelay";

fn at_most_a_minute(window: &Duration, _: &()) -> garde::Result {
    require(*window <= Duration::minutes(1), TOO_LONG_A_WINDOW)
}

impl Default for ScaleUp {
    fn default() -> Self {
        Self {
            strategy: Strategy::default(),
            balance_similar_groups: true,
            balance_ignore_labels: Vec::new(),
            batch_window: Duration::millis(100),
            new_pod_delay: Duration::ZERO,
            max_provision_time: Duration::minutes(15),
            expendable_below_priority: -10,
        }
    }
}

/// Whether Tidegate tells the scheduler which node was planned for a pod.
/// Steering is only a preference, so the scheduler may still choose another
/// node.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Steering {
    /// Whether a pod that replaces a drained pod gets a preferred node affinity for
    /// the node that Tidegate planned for it. This setting needs Tidegate's
    /// webhook. The default is true.
    pub moved_pods: bool,
    /// Whether Tidegate sets status.nominatedNodeName on a pending pod once the
    /// node that was added for the pod has registered. The scheduler then tries
    /// that node first, and reserves the pod's capacity there. The default is true.
    pub waiting_pods: bool,
}

impl Default for Steering {
    fn default() -> Self {
        Self { moved_pods: true, waiting_pods: true }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum Strategy {
    #[default]
    Cheapest,
    LeastWaste,
    FewestNodes,
}

/// One limit on how many nodes Tidegate may be removing at once.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
#[garde(allow_unvalidated)]
pub struct Budget {
    /// How many nodes Tidegate may be removing at once. Write a number such as 3,
    /// or a percentage such as 20%, which is taken of the policy's registered nodes
    /// and rounded up. With 0, no removal that the entry covers can start.
    pub nodes: NodeCount,
    /// The kinds of removal that this budget counts and limits. The default is all
    /// kinds.
    ///
    /// Empty and Underutilized are scale-downs. Unhealthy removes a broken node.
    /// Replaced swaps a node for cheaper or higher-priority nodes. Drifted replaces
    /// a node that differs from what its group now launches. Expired replaces a
    /// node at refresh.maxNodeAge. Requested removes a node at a user's request, or
    /// after an early warning from the cloud.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[garde(custom(|it: &Vec<_>, _| require(!it.contains(&RemovalReason::Interrupted), INTERRUPTED_HAS_NO_BUDGET)))]
    #[schemars(extend("items" = {"type": "string", "enum": ["Empty", "Underutilized", "Unhealthy", "Replaced", "Drifted", "Expired", "Requested"]}))]
    pub reasons: Vec<RemovalReason>,
    /// The recurring period in which this budget applies, such as office hours. By
    /// default the budget always applies.
    #[garde(dive)]
    pub window: Option<Window>,
}

const INTERRUPTED_HAS_NO_BUDGET: &str = "no budget limits what the cloud takes away: leave out Interrupted";

impl Budget {
    pub fn covers(&self, reason: RemovalReason) -> bool {
        self.reasons.is_empty() || self.reasons.contains(&reason)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(try_from = "Value", into = "Value")]
pub enum NodeCount {
    Exactly(u32),
    Percent(u32),
}

impl NodeCount {
    pub fn of(self, total: u32) -> u32 {
        match self {
            Self::Exactly(count) => count,
            Self::Percent(percent) => total.saturating_mul(percent).div_ceil(100),
        }
    }
}

impl TryFrom<Value> for NodeCount {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let count = match text.strip_suffix('%') {
            Some(percent) => percent.parse().ok().filter(|n| *n <= 100).map(Self::Percent),
            None => text.parse().ok().map(Self::Exactly),
        };
        count.ok_or_else(|| {
            format!("{value} is not a number of nodes: write one such as 3, or a share up to 100%")
        })
    }
}

impl From<NodeCount> for Value {
    fn from(count: NodeCount) -> Self {
        match count {
            NodeCount::Exactly(count) => count.into(),
            NodeCount::Percent(percent) => format!("{percent}%").into(),
        }
    }
}

impl JsonSchema for NodeCount {
    fn schema_name() -> Cow<'static, str> {
        "NodeCount".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "x-kubernetes-int-or-string": true,
            "minimum": 0,
            "maximum": u32::MAX,
            "pattern": "^([0-9]{1,9}|(100|[0-9]{1,2})%)$",
        })
    }
}
