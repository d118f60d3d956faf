//! The resources that users apply, and the formats that Tidegate stores in the cluster.

mod access;
mod binding;
mod binding_status;
mod buffers;
mod clouds;
mod departure;
mod devices;
mod duration;
mod headroom;
mod health;
mod health_records;
mod health_status;
mod history;
mod interruption;
mod kernel_log;
mod kernel_rules;
pub mod names;
mod networking;
mod node;
mod parse;
pub(crate) mod patterns;
mod pause;
mod policy;
mod policy_status;
mod probe;
mod provider;
mod quantity;
mod refresh;
mod removal_record;
mod retry;
mod selector;
mod settings;
mod status;
mod surge_record;
mod template;
mod template_status;
mod validation;
mod window;

pub use access::Access;
pub(crate) use binding::{DeletionPolicy, Protocol, TargetGroupBindingSpec};
pub use binding::{IpFamily, TargetGroupBinding, TargetType};
pub(crate) use binding_status::{TargetCounts, TargetGroupBindingStatus, WaitingPod};
pub(crate) use buffers::CapacityBuffers;
pub(crate) use clouds::{AlibabaProvider, AwsProvider, Discovery, GrpcProvider, InterruptionQueue};
pub use departure::{Acknowledgement, Departure, Release};
pub(crate) use devices::{DeviceAttribute, MAX_SLICE_DEVICES, NodeDevices};
pub use duration::Duration;
pub(crate) use headroom::{Headroom, Toleration, TolerationOperator};
pub use health::HealthProbePolicy;
pub(crate) use health_records::MAX_MESSAGE_BYTES;
pub use health_records::{AgentReport, Diagnosis, KernelFault, ProbeState, Reading};
pub use health_status::HealthCounts;
pub(crate) use health_status::{HealthProbePolicyStatus, ProbeTrouble};
pub use history::{GroupTotals, History, HistoryAction, HistoryEntry, HistoryPage};
pub use interruption::{Interruption, InterruptionCause, LifecycleHook, Urgency};
pub use kernel_log::{KernelLog, KernelRule};
pub(crate) use kernel_log::{MAX_KERNEL_RULES, compile_kernel_pattern};
pub use kernel_rules::BuiltInRules;
pub use networking::Peer;
pub(crate) use networking::{IngressPort, Networking, Port, Transport};
pub use node::TaintEffect;
pub(crate) use node::{NodeDescription, NodeTaint};
pub use parse::{parse, parse_strictly};
pub use pause::Pause;
pub use policy::{AutoscalingPolicy, AutoscalingPolicySpec, Budget, ScaleUp, Strategy};
pub(crate) use policy::{ClusterAutoscaler, Limits, NodeCount};
pub use policy_status::HeadroomStatus;
pub(crate) use policy_status::{AutoscalingPolicyStatus, MachineCounts, PlannedRemoval, ReasonToStay};
pub(crate) use probe::{Component, ConditionMatch, Probe};
pub use probe::{Prober, Remedy, Scheme, Script};
#[cfg(feature = "cluster-api")]
pub(crate) use provider::ClusterApiProvider;
pub use provider::{ClusterApiKind, ProviderKind};
pub(crate) use provider::{ProviderSpec, SimulatedProvider};
pub use quantity::Quantity;
pub(crate) use refresh::{OutdatedNodes, Refresh, RefreshOverrides};
pub use refresh::{RollStage, RollStatus};
pub use removal_record::{Phase, PlannedSuccessor, PlannedSuccessors, RemovalReason, RemovalRecord, Repair};
pub use retry::RetryPolicy;
pub(crate) use retry::{LaunchRetry, RetryStatus};
pub(crate) use selector::{LabelOperator, LabelSelector};
pub(crate) use settings::{BlockOn, DrainOverrides, Overrides, ScaleDownOverrides, ScaleUpOverrides};
pub use settings::{Drain, ScaleDown};
pub(crate) use status::Condition;
pub use status::{CommonStatus, ConditionStatus, Mode};
pub use surge_record::SurgeRecord;
pub(crate) use template::NodeGroupTemplateSpec;
pub use template::{GroupOverrides, NodeGroupTemplate};
pub(crate) use template_status::{
    ExpectedNodeStatus, LaunchBackoffStatus, NodeGroupTemplateStatus, Source, Sourced,
};
pub use template_status::{GroupStatus, PriceSource};
pub(crate) use validation::{is_label_key, is_label_value, is_object_name};
pub use window::{Cron, Window};

/// A wall-clock time. Pure code receives the time as a value and never reads the clock.
pub type Time = chrono::DateTime<chrono::Utc>;

/// A time as Kubernetes writes it, such as `2030-01-01T00:00:00Z`.
pub fn to_the_second(time: Time) -> String {
    time.to_rfc3339_opts(chrono::SecondsFormat::Secs, true)
}

/// What every Tidegate resource has in common.
pub trait Managed:
    kube::Resource<DynamicType = ()> + serde::de::DeserializeOwned + Send + Sync + 'static
{
    fn mode(&self) -> Mode;

    fn retry(&self) -> RetryPolicy;

    /// Applies the rules that the CRD has the API server apply.
    fn validate(&self) -> Result<(), garde::Report>;

    /// Applies the CRD's rules that only new resources must meet. A stored resource that breaks them keeps working.
    fn validate_new(&self) -> Result<(), String> {
        Ok(())
    }
}
