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

/// When nodes are added and removed, for every NodeGroupTemplate that names this policy.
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
    /// Active or DryRun. DryRun reports every decision in this resource's status and events, and changes nothing else.
    pub mode: Mode,
    /// Lets this policy act even while Cluster Autoscaler is running. This is safe only if the two manage different groups.
    pub run_beside_cluster_autoscaler: bool,
    /// Where to look for Cluster Autoscaler, in addition to kube-system under its default names. While Cluster Autoscaler is running, this policy changes nothing, unless runBesideClusterAutoscaler is set.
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
    /// Limits on how many nodes may be leaving at once. The strictest entry in force wins. Where no entry applies, the limit is 10%.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[garde(length(max = 32), dive)]
    pub budgets: Vec<Budget>,
    #[garde(dive)]
    pub drain: Drain,
    pub steering: Steering,
    /// Spare room to keep for pods that have yet to come.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[garde(length(max = 32), custom(distinct_names), dive)]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub headroom: Vec<Headroom>,
    /// Lets teams keep spare room on the policy's groups with CapacityBuffers, within these limits. Without this field, the policy serves none.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[garde(dive)]
    pub capacity_buffers: Option<CapacityBuffers>,
    /// The keys of the taints which announce that the cloud is taking a node away. The keys of all Active policies apply to every node.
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

/// The objects that one Cluster Autoscaler renews while it runs.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
#[serde(rename_all = "camelCase", default)]
pub struct ClusterAutoscaler {
    /// The value of Cluster Autoscaler's flag --namespace.
    #[garde(custom(object_name))]
    #[schemars(pattern(OBJECT_NAME))]
    pub namespace: String,
    /// The value of Cluster Autoscaler's flag --leader-elect-resource-name.
    #[garde(custom(object_name))]
    #[schemars(pattern(OBJECT_NAME))]
    pub lease_name: String,
    /// The value of Cluster Autoscaler's flag --status-config-map-name. Tidegate's role must let it list and watch ConfigMaps of this name.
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

/// Caps on all of the policy's groups together, counting nodes on order. There are none by default.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
#[serde(default)]
#[garde(allow_unvalidated)]
pub struct Limits {
    /// The most nodes that the policy's groups may have together.
    pub nodes: Option<u32>,
    /// The most that the policy's groups may have together of each allocatable resource, such as cpu, memory or nvidia.com/gpu.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[garde(custom(qualified_keys))]
    #[schemars(transform = resource_keys_schema)]
    pub resources: BTreeMap<String, Quantity>,
}

/// How nodes are chosen for pending pods.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
#[serde(rename_all = "camelCase", default)]
#[garde(allow_unvalidated)]
pub struct ScaleUp {
    /// How to choose among the groups of highest priority that can take a pod.
    pub strategy: Strategy,
    /// Keeps groups with similar nodes, such as one group per zone, at similar sizes.
    pub balance_similar_groups: bool,
    /// Labels in which groups may differ and still count as similar. Zone, region and the clouds' node pool labels are always ignored.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[garde(length(max = 64))]
    pub balance_ignore_labels: Vec<String>,
    /// Planning starts once no new pending pod has arrived for this long, or at the latest after 20 times this long.
    #[garde(custom(at_most_a_minute))]
    #[schemars(extend("x-kubernetes-validations" = rule("duration(self) <= duration('1m')", TOO_LONG_A_WINDOW)))]
    pub batch_window: Duration,
    /// How old a pod must be before a node is ordered for it.
    pub new_pod_delay: Duration,
    /// How long a machine has, from its launch, to become a usable node.
    #[garde(custom(positive))]
    #[schemars(extend("x-kubernetes-validations" = positive_rule()))]
    pub max_provision_time: Duration,
    /// Pods with a priority below this value cause no scale-up, and need no room elsewhere when their node is removed.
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

/// Which pods are pointed to the nodes that were planned for them. The scheduler may still choose another node.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Steering {
    /// Gives the successor of a pod that a drain moves a preferred node affinity for its planned node. This needs the webhook.
    pub moved_pods: bool,
    /// Sets status.nominatedNodeName on a pod that waits for a new node, once that node has registered. The scheduler then keeps the pod's room from other pods.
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

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
#[garde(allow_unvalidated)]
pub struct Budget {
    /// How many nodes may be leaving at once: a number, or a percentage of the policy's registered nodes, rounded up.
    pub nodes: NodeCount,
    /// The reasons for removal that this entry limits. The default is all reasons.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[garde(custom(|it: &Vec<_>, _| require(!it.contains(&RemovalReason::Interrupted), INTERRUPTED_HAS_NO_BUDGET)))]
    #[schemars(extend("items" = {"type": "string", "enum": ["Empty", "Underutilized", "Unhealthy", "Replaced", "Drifted", "Expired", "Requested"]}))]
    pub reasons: Vec<RemovalReason>,
    /// When this entry is in force. The default is always.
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
