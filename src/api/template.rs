//! The spec of a NodeGroupTemplate.

use std::collections::BTreeMap;

use garde::Validate;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{
    DrainOverrides, LaunchRetry, Managed, Mode, NodeDescription, NodeGroupTemplateStatus, Overrides,
    ProviderSpec, RefreshOverrides, RetryPolicy, ScaleDownOverrides, ScaleUpOverrides,
    provider::exactly_one,
    validation::{OBJECT_NAME, object_name, require, rule},
};

/// Which groups of machines Tidegate may resize, and what their nodes are like.
#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
#[kube(
    group = "tidegate.dev",
    version = "v1",
    kind = "NodeGroupTemplate",
    category = "tidegate",
    shortname = "ngt",
    doc = "Names or discovers groups of machines for Tidegate to resize. Deleting it removes no node.",
    status = "NodeGroupTemplateStatus",
    printcolumn = r#"{"name": "Policy", "type": "string", "jsonPath": ".spec.policyName"}"#,
    printcolumn = r#"{"name": "Size", "type": "integer", "jsonPath": ".status.size"}"#,
    printcolumn = r#"{"name": "Nodes", "type": "integer", "jsonPath": ".status.nodes.ready"}"#,
    printcolumn = r#"{"name": "Hourly cost", "type": "number", "jsonPath": ".status.hourlyCost"}"#,
    printcolumn = r#"{"name": "Growth", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"CanGrow\")].reason"}"#
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = rule(
    "!has(self.minSize) || !has(self.maxSize) || self.minSize <= self.maxSize",
    MIN_EXCEEDS_MAX,
)))]
#[garde(allow_unvalidated)]
pub struct NodeGroupTemplateSpec {
    /// Active or DryRun. DryRun reports what would happen to the template's groups, and changes nothing else.
    #[serde(default)]
    pub mode: Mode,
    /// The name of the AutoscalingPolicy that governs the template's groups.
    #[serde(default = "default_policy_name")]
    #[garde(custom(object_name))]
    #[schemars(pattern(OBJECT_NAME))]
    pub policy_name: String,
    /// Where the machines come from. Set exactly one provider.
    #[garde(dive, custom(exactly_one))]
    pub provider: ProviderSpec,
    /// The minimum size of each group. It defaults to the provider's minimum, and is kept within the provider's bounds.
    #[garde(range(max = 100_000), custom(at_most(self.max_size)))]
    pub min_size: Option<u32>,
    /// The maximum size of each group. It defaults to the provider's maximum, and is kept within the provider's bounds.
    #[garde(range(max = 100_000))]
    pub max_size: Option<u32>,
    /// The priority of the template's groups in a scale-up. A pod gets a node from a group of lower priority only if no group of higher priority can take it.
    #[serde(default)]
    pub priority: i32,
    /// Scales each group all at once, between zero and its maximum size.
    #[serde(default)]
    pub atomic: bool,
    /// The hourly price of one node. It beats the cloud's price. Without either, the price is estimated from the node's size.
    #[garde(range(min = 0.0, max = 1e9))]
    pub hourly_price: Option<f64>,
    /// The price and the priority of single groups, by the group's name. They beat the group's tags, which beat the template's own hourlyPrice and priority.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[garde(dive, custom(|it: &BTreeMap<_, _>, _| require(it.len() <= 500, "must have at most 500 entries")))]
    #[schemars(extend("maxProperties" = 500))]
    pub groups: BTreeMap<String, GroupOverrides>,
    /// What a new node will be like. This predicts the node and does not configure it. A real node that differs is reported.
    #[garde(dive)]
    pub expected_node: Option<NodeDescription>,
    #[garde(dive)]
    pub scale_up: Option<ScaleUpOverrides>,
    #[garde(dive)]
    pub scale_down: Option<ScaleDownOverrides>,
    #[garde(dive)]
    pub refresh: Option<RefreshOverrides>,
    #[garde(dive)]
    pub drain: Option<DrainOverrides>,
    #[serde(default)]
    #[garde(dive)]
    pub launch_retry: LaunchRetry,
    #[serde(default)]
    #[garde(dive)]
    pub retry: RetryPolicy,
}

/// What one group has in place of its template's values.
#[skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
#[serde(rename_all = "camelCase")]
#[garde(allow_unvalidated)]
pub struct GroupOverrides {
    /// The hourly price of one node of this group.
    #[garde(range(min = 0.0, max = 1e9))]
    pub hourly_price: Option<f64>,
    /// The priority of this group in a scale-up.
    pub priority: Option<i32>,
}

const MIN_EXCEEDS_MAX: &str = "minSize must not exceed maxSize";

fn at_most(max: Option<u32>) -> impl FnOnce(&Option<u32>, &()) -> garde::Result {
    move |min, _| require(min.zip(max).is_none_or(|(min, max)| min <= max), MIN_EXCEEDS_MAX)
}

fn default_policy_name() -> String {
    "default".into()
}

impl NodeGroupTemplateSpec {
    pub fn overrides(&self) -> Overrides {
        Overrides {
            scale_up: self.scale_up.unwrap_or_default(),
            scale_down: self.scale_down.unwrap_or_default(),
            refresh: self.refresh.unwrap_or_default(),
            drain: self.drain.unwrap_or_default(),
        }
    }
}

impl NodeGroupTemplate {
    /// The annotation that resumes removals in a group whose provider terminated the wrong machine. Its value is the
    /// time of that call to the provider.
    pub(crate) const RESUME_REMOVALS: &str = "tidegate.dev/resume-removals";
    /// The annotation that lets a roll try again after it has stopped. Its value is the time of that failure.
    pub(crate) const RESUME_ROLL: &str = "tidegate.dev/resume-roll";

    pub(crate) fn resumed_roll(&self) -> Option<&String> {
        self.metadata.annotations.as_ref()?.get(Self::RESUME_ROLL)
    }

    pub(crate) fn resumed_removals(&self) -> Option<&String> {
        self.metadata.annotations.as_ref()?.get(Self::RESUME_REMOVALS)
    }
}

impl Managed for NodeGroupTemplate {
    fn mode(&self) -> Mode {
        self.spec.mode
    }

    fn retry(&self) -> RetryPolicy {
        self.spec.retry
    }

    fn validate(&self) -> Result<(), garde::Report> {
        self.spec.validate()
    }
}
