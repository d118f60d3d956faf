//! The resources that users apply, and the formats that Tidegate stores in the cluster.

mod duration;
pub mod names;
mod node;
mod parse;
mod policy;
mod policy_status;
mod provider;
mod quantity;
mod retirement;
mod retry;
mod settings;
mod status;
mod template;
mod template_status;
mod validation;

pub use duration::Duration;
pub use node::{NodeDescription, NodeTaint, TaintEffect};
pub use parse::{parse, parse_strictly};
pub use policy::{AutoscalingPolicy, AutoscalingPolicySpec, Budget, Limits, NodeCount, ScaleUp, Strategy};
pub use policy_status::{AutoscalingPolicyStatus, MachineCounts, PlannedRemoval};
pub use provider::{ClusterApiKind, ClusterApiProvider, ProviderKind, ProviderSpec, SimulatedProvider};
pub use quantity::Quantity;
pub use retirement::{Phase, RemovalReason, Retirement};
pub use retry::{LaunchRetry, RetryPolicy, RetryStatus};
pub use settings::{
    BlockOn, BlockOnOverrides, Drain, DrainOverrides, Overrides, ScaleDown, ScaleDownOverrides,
    ScaleUpOverrides,
};
pub use status::{CommonStatus, Condition, ConditionStatus, Mode};
pub use template::{NodeGroupTemplate, NodeGroupTemplateSpec};
pub use template_status::{
    ExpectedNodeStatus, GroupStatus, LaunchBackoffStatus, NodeGroupTemplateStatus, Source, Sourced,
};
pub use validation::{is_label_key, is_label_value};

/// A moment on the wall clock. Pure code is handed one and never reads the clock.
pub type Time = chrono::DateTime<chrono::Utc>;

/// A time as Kubernetes writes it, such as `2030-01-01T00:00:00Z`.
pub fn to_the_second(time: Time) -> String {
    time.to_rfc3339_opts(chrono::SecondsFormat::Secs, true)
}

/// What every Tidegate resource has in common.
pub trait Managed:
    kube::Resource<DynamicType = ()> + serde::de::DeserializeOwned + Send + Sync + 'static
{
    fn retry(&self) -> RetryPolicy;

    /// Applies the rules that the CRD has the API server apply.
    fn validate(&self) -> Result<(), garde::Report>;
}
