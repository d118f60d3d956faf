//! What the probes need of a node. It is kept apart from the node, since no plan changes with it.

use std::net::IpAddr;

use super::Symbol;
use crate::api::{AgentReport, ConditionStatus, Time};

/// How the message of a condition of ours starts, which is what makes it ours.
const SIGNATURE: &str = "HealthProbePolicy ";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Vitals {
    /// Its first InternalIP.
    pub address: Option<IpAddr>,
    pub conditions: Vec<NodeCondition>,
    pub agent: Option<AgentReport>,
}

impl Vitals {
    pub fn condition(&self, kind: &str) -> Option<&NodeCondition> {
        self.conditions.iter().find(|condition| condition.kind.as_str() == kind)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct NodeCondition {
    pub kind: Symbol,
    pub status: ConditionStatus,
    pub since: Option<Time>,
    /// If it is ours.
    pub finding: Option<Box<Attribution>>,
}

/// The message of a condition of ours: which probe decided it, and what that found.
#[derive(Clone, Debug, PartialEq)]
pub struct Attribution {
    pub policy: String,
    pub probe: String,
    pub detail: String,
}

impl Attribution {
    pub fn read(message: &str) -> Option<Self> {
        let (policy, rest) = message.strip_prefix(SIGNATURE)?.split_once(", probe ")?;
        let (probe, detail) = rest.split_once(": ")?;
        Some(Self { policy: policy.into(), probe: probe.into(), detail: detail.into() })
    }

    pub fn message(&self) -> String {
        format!("{SIGNATURE}{}, probe {}: {}", self.policy, self.probe, self.detail)
    }
}
