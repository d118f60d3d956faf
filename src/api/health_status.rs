use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{CommonStatus, Time};

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct HealthProbePolicyStatus {
    #[serde(flatten)]
    pub common: CommonStatus,
    pub nodes: Option<HealthCounts>,
    /// The 20 oldest failures.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failing: Vec<ProbeTrouble>,
    /// The 5 oldest probes that cannot tell.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub inconclusive: Vec<ProbeTrouble>,
}

/// Each selected node is counted once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub struct HealthCounts {
    pub healthy: u32,
    /// A probe fails.
    pub unhealthy: u32,
    /// None fails, and one has no result.
    pub unknown: u32,
    /// Being removed, or not passing yet within the startup grace.
    pub muted: u32,
}

impl HealthCounts {
    pub fn total(self) -> u32 {
        self.healthy + self.unhealthy + self.unknown + self.muted
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct ProbeTrouble {
    pub node: String,
    pub probe: String,
    pub since: Time,
    pub message: String,
    /// What is being done about it, or why nothing is.
    pub remediation: Option<String>,
}
