//! The results of probes, as they are stored on a Node.

use std::{collections::BTreeMap, ops::Not};

use serde::{Deserialize, Serialize};

use super::{ConditionStatus, Interruption, Remedy, Time};

/// A reading's message is copied into conditions and statuses, so its length is capped.
pub(crate) const MAX_MESSAGE_BYTES: usize = 200;

/// The state of a probe, ordered from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub enum ProbeState {
    Passing,
    /// The probe cannot tell, because the fault may lie with the prober.
    Unknown,
    Failing,
}

/// As in node-problem-detector, a condition that is True reports a problem.
impl From<ProbeState> for ConditionStatus {
    fn from(state: ProbeState) -> Self {
        match state {
            ProbeState::Passing => Self::False,
            ProbeState::Unknown => Self::Unknown,
            ProbeState::Failing => Self::True,
        }
    }
}

impl From<ConditionStatus> for ProbeState {
    fn from(status: ConditionStatus) -> Self {
        match status {
            ConditionStatus::False => Self::Passing,
            ConditionStatus::Unknown => Self::Unknown,
            ConditionStatus::True => Self::Failing,
        }
    }
}

/// A probe's result, once enough attempts in a row agree.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Reading {
    pub state: ProbeState,
    pub since: Time,
    pub message: String,
    /// The reason of the kernel log rule that matched.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// That a `kernelLog` probe has matched. It outlasts the agent, whose successor may find the record overwritten.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct KernelFault {
    /// The kernel's identifier of the boot.
    pub boot: String,
    /// A digest of the pattern that matched first.
    pub rule: String,
    /// The start of the record that it matched.
    pub text: String,
    /// When the agent read that record.
    pub since: Time,
    /// The sequence number of the latest record that matched.
    pub sequence: u64,
    /// The time of that latest record.
    pub last: Time,
    /// When the quiet time ran out. A longer `clearAfter` does not bring the fault back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cleared: Option<Time>,
}

/// The message of the one condition that the agent writes.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct AgentReport {
    /// The agent counts as gone unless it renews the report by this time.
    pub until: Time,
    /// The result of each probe, by `policy/probe`.
    pub readings: BTreeMap<String, Reading>,
    /// The cloud's notice, where the agent reads it from the machine's metadata.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub interruption: Option<Interruption>,
    /// By `policy/probe`.
    #[serde(rename = "kernelFaults", default, skip_serializing_if = "BTreeMap::is_empty")]
    pub kernel_faults: BTreeMap<String, KernelFault>,
    /// The digest of the check that each failing probe ran, by `policy/probe`. The policy may have changed since.
    #[serde(rename = "failingChecks", default, skip_serializing_if = "BTreeMap::is_empty")]
    pub failing_checks: BTreeMap<String, String>,
}

/// Why a node has the unhealthy taint, and whether the capacity pass is to replace it.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Diagnosis {
    pub policy: String,
    pub probe: String,
    pub action: Remedy,
    /// When this action was decided.
    pub since: Time,
    /// When a leader last confirmed the diagnosis. Each new leader probes the node itself before replacing it.
    pub confirmed: Time,
    /// The probe has been failing almost since the node started.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub born_broken: bool,
}
