//! The status of a HealthProbePolicy.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{CommonStatus, Time};

/// The results of the policy's probes, as Tidegate last observed them.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct HealthProbePolicyStatus {
    #[serde(flatten)]
    pub common: CommonStatus,
    /// The number of selected nodes in each state of health. Each node is counted
    /// once.
    pub nodes: Option<HealthCounts>,
    /// The probes that are failing now, with one entry for each node and probe.
    /// Only the 20 oldest failures are listed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failing: Vec<ProbeTrouble>,
    /// The probes whose result is Unknown, with one entry for each node and probe.
    /// Only the 5 oldest results are listed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub inconclusive: Vec<ProbeTrouble>,
}

/// The number of selected nodes in each state. Each node is counted once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub struct HealthCounts {
    /// The number of nodes on which every probe passes. Probes that only raise
    /// events do not count.
    pub healthy: u32,
    /// The number of nodes on which at least one probe fails.
    pub unhealthy: u32,
    /// The number of nodes on which no probe fails, but at least one probe has no
    /// result.
    pub unknown: u32,
    /// The number of nodes whose probe results are ignored. Such a node is being
    /// removed, or does not pass yet and is still within a probe's startupGrace.
    pub muted: u32,
}

impl HealthCounts {
    pub(crate) fn total(self) -> u32 {
        self.healthy + self.unhealthy + self.unknown + self.muted
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct ProbeTrouble {
    /// The name of the node on which the probe does not pass.
    pub node: String,
    /// The name of the probe, from spec.probes.
    pub probe: String,
    /// When the probe began to have its present result on the node.
    pub since: Time,
    /// Why the probe fails or has no result.
    pub message: String,
    /// What Tidegate is doing about the node, such as "being replaced", or why the
    /// probe's remediation has not been applied.
    pub remediation: Option<String>,
}
