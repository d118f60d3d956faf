//! What the probes leave on a Node.

use std::{collections::BTreeMap, ops::Not};

use serde::{Deserialize, Serialize};

use super::{ConditionStatus, Remedy, Time};

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub enum ProbeState {
    Passing,
    /// The fault may be the prober's.
    Unknown,
    Failing,
}

/// True means a problem.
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

/// How a probe stands, once enough attempts agree.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Reading {
    pub state: ProbeState,
    pub since: Time,
    pub message: String,
}

/// The message of the one condition that the agent writes.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct AgentReport {
    /// Unless it is renewed by then, the agent is gone.
    pub until: Time,
    /// By `policy/probe`.
    pub readings: BTreeMap<String, Reading>,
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
    /// When a leader last found it right. Each one probes for itself before it replaces the node.
    pub confirmed: Time,
    /// The probe has failed almost from the node's start.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub born_broken: bool,
}
