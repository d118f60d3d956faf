//! A load balancer's side of a binding, and what a binding has to remember of it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    net::IpAddr,
    time::Duration,
};

use serde::{Deserialize, Serialize};

use crate::api::{IpFamily, TargetType, Transport};

#[derive(Clone, Debug, PartialEq)]
pub struct TargetGroup {
    pub arn: String,
    /// `None` for a group of functions or of load balancers.
    pub kind: Option<TargetType>,
    pub family: IpFamily,
    pub protocol: String,
    pub vpc: String,
    /// How long the group's health checks take to notice that a target has stopped answering.
    pub detection_time: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
pub struct Target {
    /// An address or an instance.
    pub id: String,
    pub port: u16,
}

impl Target {
    /// An IPv6 address has many spellings, so it is stored in its canonical one.
    pub fn new(id: &str, port: u16) -> Self {
        Self { id: id.parse::<IpAddr>().map_or_else(|_| id.into(), |address| address.to_string()), port }
    }

    pub fn address(&self) -> Option<IpAddr> {
        self.id.parse().ok()
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { id, port } = self;
        if id.contains(':') { write!(f, "[{id}]:{port}") } else { write!(f, "{id}:{port}") }
    }
}

/// The targets that a group has, including the draining ones.
pub type Healths = BTreeMap<Target, TargetHealth>;

#[derive(Clone, Debug, PartialEq)]
pub struct TargetHealth {
    pub state: TargetState,
    /// The reason and the description are the load balancer's.
    pub reason: String,
    pub description: String,
    /// The zone that the target was registered with. Deregistering it needs the same zone.
    pub zone: Option<String>,
}

/// Ordered from the least useful to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TargetState {
    /// The target fails its checks, or is unused or unchecked.
    Unhealthy,
    Draining,
    Initial,
    Healthy,
}

impl TargetHealth {
    /// The health of a target right after a successful call to register or deregister it.
    pub fn after_call(state: TargetState, zone: Option<String>) -> Self {
        let (reason, description) = match state {
            TargetState::Draining => {
                ("Target.DeregistrationInProgress", "Target deregistration is in progress")
            }
            _ => ("Elb.RegistrationInProgress", "Target registration is in progress"),
        };
        Self { state, reason: reason.into(), description: description.into(), zone }
    }

    pub fn is_registered(&self) -> bool {
        self.state != TargetState::Draining
    }
}

/// One ingress rule of a security group.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SecurityGroupRule {
    pub security_group: String,
    pub protocol: Transport,
    /// The first and the last port of the range.
    pub ports: (u16, u16),
    /// A range of addresses, or a security group.
    pub source: String,
}

impl fmt::Display for SecurityGroupRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { security_group, protocol, ports: (first, last), source } = self;
        write!(f, "{security_group} {protocol:?} {first}-{last} from {source}")
    }
}

/// The stored record of what a binding owns, and so may remove. Each entry is stored before the call that creates it.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct OwnedResources {
    /// The ARN of the group that the targets are in.
    pub group: String,
    /// The group's type and protocol are recorded for the webhook, since only the leader reads the group.
    #[serde(rename = "targetType", skip_serializing_if = "Option::is_none")]
    pub target_type: Option<TargetType>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub protocol: Option<String>,
    /// The binding's own targets. They are recorded only in a multi-cluster group.
    pub targets: BTreeSet<Target>,
    #[serde(rename = "openings")]
    pub rules: BTreeSet<SecurityGroupRule>,
    /// The UID of the binding, once it has served the group.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub binding: Option<String>,
    /// Of the bindings that have served a group, the one that took it last has the highest epoch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub epoch: Option<u64>,
    /// The UID of the pod, or the name of the node, that each target was registered for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub origins: Vec<(Target, String)>,
}

impl OwnedResources {
    pub(crate) const RECORD_KIND: &str = "holdings";

    /// Drops what means nothing without the binding.
    pub(crate) fn release(&mut self) {
        (self.binding, self.epoch, self.origins) = (None, None, Vec::new());
    }

    pub fn is_empty(&self) -> bool {
        self.binding.is_none() && self.targets.is_empty() && self.rules.is_empty()
    }
}
