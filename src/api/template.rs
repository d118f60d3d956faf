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

/// The node groups that Tidegate may resize, and what their nodes are like. A
/// node group is a set of like machines that a provider manages, such as an EC2
/// Auto Scaling group or a Cluster API MachineDeployment.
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
    /// Whether Tidegate resizes the template's node groups or only reports. Active,
    /// the default, resizes the groups, unless the AutoscalingPolicy is in DryRun.
    /// DryRun reports what would happen to the groups, and changes nothing else.
    #[serde(default)]
    pub mode: Mode,
    /// The name of the AutoscalingPolicy that decides when the template's node
    /// groups grow and shrink. If this field is left out, the policy named
    /// "default" applies.
    #[serde(default = "default_policy_name")]
    #[garde(custom(object_name))]
    #[schemars(pattern(OBJECT_NAME))]
    pub policy_name: String,
    /// The provider that runs the machines, and the node groups to manage there.
    /// Set exactly one of aws, alibabaCloud, clusterAPI, externalGRPC and
    /// simulated.
    #[garde(dive, custom(exactly_one))]
    pub provider: ProviderSpec,
    /// The minimum number of machines in each of the template's node groups.
    /// Tidegate grows a smaller group to this size. The default is the provider's
    /// minimum, and a value outside the provider's bounds is clamped to them.
    #[garde(range(max = 100_000), custom(at_most(self.max_size)))]
    pub min_size: Option<u32>,
    /// The maximum number of machines in each of the template's node groups. A
    /// group that is already larger only stops growing. The default is the
    /// provider's maximum, and a value outside the provider's bounds is clamped to
    /// them.
    #[garde(range(max = 100_000))]
    pub max_size: Option<u32>,
    /// The priority of the template's node groups in a scale-up, where a higher
    /// number is preferred. A pod gets a node from a group of lower priority only
    /// if no group of higher priority can run the pod. The default is 0.
    #[serde(default)]
    pub priority: i32,
    /// Whether each of the template's node groups scales all at once, between zero
    /// and its maximum size. An atomic group shrinks only when all of its nodes can
    /// be removed. The default is false.
    #[serde(default)]
    pub atomic: bool,
    /// The hourly price of one node, such as 0.19, in the currency of the cloud's
    /// prices. This price overrides the cloud's, and is itself overridden by
    /// spec.groups or a group's tidegate.dev/hourly-price tag. If no price is
    /// known, Tidegate estimates one from the node's size.
    #[garde(range(min = 0.0, max = 1e9))]
    pub hourly_price: Option<f64>,
    /// Prices and priorities for individual node groups, keyed by the group's name
    /// as shown in status.groups. A value here overrides the group's tags, which in
    /// turn override spec.hourlyPrice and spec.priority.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[garde(dive, custom(|it: &BTreeMap<_, _>, _| require(it.len() <= 500, "must have at most 500 entries")))]
    #[schemars(extend("maxProperties" = 500))]
    pub groups: BTreeMap<String, GroupOverrides>,
    /// What a new node will be like, so that Tidegate can tell which pods will fit
    /// before the node exists. This field does not configure the node, and Tidegate
    /// reports a real node that differs. Whatever is left out comes from the
    /// provider or from the group's real nodes.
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

/// The price and the priority of one node group, which override the template's.
#[skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
#[serde(rename_all = "camelCase")]
#[garde(allow_unvalidated)]
pub struct GroupOverrides {
    /// The hourly price of one node of this group, such as 0.12. By default the
    /// price comes from the group's tidegate.dev/hourly-price tag, then from
    /// spec.hourlyPrice, then from the provider or an estimate.
    #[garde(range(min = 0.0, max = 1e9))]
    pub hourly_price: Option<f64>,
    /// The priority of this node group in a scale-up, where a higher number is
    /// preferred. By default the priority comes from the group's
    /// tidegate.dev/priority tag, or else from spec.priority.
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
