//! The part of a Node's status that the probes need. It is kept apart from the node, since no plan depends on it.

use std::net::IpAddr;

use super::Symbol;
use crate::api::{AgentReport, ConditionStatus, Time};

/// A condition whose message starts with this text was written by a probe.
const SIGNATURE: &str = "HealthProbePolicy ";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeStatus {
    /// The node's first InternalIP.
    pub address: Option<IpAddr>,
    pub conditions: Vec<NodeCondition>,
    pub agent: Option<AgentReport>,
    /// The kernel's identifier of the present boot, or empty if the kubelet does not report one.
    pub boot: String,
}

impl NodeStatus {
    pub fn condition(&self, kind: &str) -> Option<&NodeCondition> {
        self.conditions.iter().find(|condition| condition.kind.as_str() == kind)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct NodeCondition {
    pub kind: Symbol,
    pub status: ConditionStatus,
    pub since: Option<Time>,
    /// `None` for a condition that another program wrote.
    pub attribution: Option<Box<Attribution>>,
}

/// The message of a condition that a probe writes: which probe decided the condition, and what it found.
#[derive(Clone, Debug, PartialEq)]
pub struct Attribution {
    pub policy: String,
    pub probe: String,
    pub(crate) detail: Detail,
}

/// What a probe found. The message is the only place where a stored condition keeps this.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Detail {
    AgentMissing,
    Other(String),
}

impl Detail {
    pub(crate) fn text(&self) -> &str {
        match self {
            Self::AgentMissing => Attribution::AGENT_MISSING,
            Self::Other(text) => text,
        }
    }
}

impl Attribution {
    /// Conditions from earlier releases are recognised by this text, so it must not change.
    pub(crate) const AGENT_MISSING: &str =
        "no agent reports from this node: run the DaemonSet of `tidegate agent` there";

    pub(crate) fn new(policy: &str, probe: &str, detail: &str) -> Self {
        let detail = match detail {
            Self::AGENT_MISSING => Detail::AgentMissing,
            other => Detail::Other(other.into()),
        };
        Self { policy: policy.into(), probe: probe.into(), detail }
    }

    /// `None` for a message that another program wrote.
    pub fn read(message: &str) -> Option<Self> {
        let (policy, rest) = message.strip_prefix(SIGNATURE)?.split_once(", probe ")?;
        let (probe, detail) = rest.split_once(": ")?;
        Some(Self::new(policy, probe, detail))
    }

    pub fn message(&self) -> String {
        format!("{SIGNATURE}{}, probe {}: {}", self.policy, self.probe, self.detail.text())
    }

    pub(crate) fn is_agent_missing(&self) -> bool {
        self.detail == Detail::AgentMissing
    }
}
