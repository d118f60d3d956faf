//! What a prober is to try, and how often.

use std::{
    collections::BTreeMap,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    time::Duration,
};

use super::policies::PolicyProbe;
use crate::{
    api::{Component, ConditionMatch, ConditionStatus, KernelLog, Probe, ProbeState, Scheme, Script, Time},
    model::{Attribution, Node, NodeStatus, Symbol},
};

const KUBE_PROXY_PORT: u16 = 10256;
const KUBELET_PORT: u16 = 10248;
/// Where clouds serve instance credentials, beyond the link-local ranges.
const METADATA: [IpAddr; 2] = [
    IpAddr::V4(Ipv4Addr::new(100, 100, 100, 200)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254)),
];

/// One probe on one node.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    pub node: Symbol,
    /// Tells the node from an earlier one of the same name.
    pub created: Time,
    /// `policy/probe`.
    pub probe: Symbol,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Assignment {
    pub check: Check,
    pub period: Duration,
    pub timeout: Duration,
    pub failure_threshold: u32,
    pub success_threshold: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Check {
    /// `fallback` is requested where `path` answers 404.
    Http {
        scheme: Scheme,
        address: SocketAddr,
        path: Symbol,
        fallback: Option<&'static str>,
    },
    Tcp(SocketAddr),
    Runtime,
    Script(Box<Script>),
    /// The result needs no call, only the thresholds.
    Known(Sample),
}

/// A `kernelLog` probe. It has no attempts, since the agent follows the log.
#[derive(Clone, Debug, PartialEq)]
pub struct KernelCheck {
    pub log: KernelLog,
    /// A match makes the probe fail. Otherwise it is only an event.
    pub has_condition: bool,
    /// False for a policy in DryRun.
    pub raises_events: bool,
}

/// Everything that the agent on one node is to do.
#[derive(Default)]
pub struct AgentWork {
    pub assignments: Vec<(Key, Assignment)>,
    /// By `policy/probe`.
    pub kernel_checks: BTreeMap<String, KernelCheck>,
    /// The scripts that have no condition, by `policy/probe`, each with the reason of the event for its failure.
    /// A policy in DryRun raises none.
    pub failure_events: BTreeMap<String, Option<String>>,
    /// The digest of what each probe checks, by `policy/probe`.
    pub check_digests: BTreeMap<String, String>,
    /// The shortest period of any of these probes.
    pub period: Option<Duration>,
}

/// The result of one attempt.
#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    pub state: ProbeState,
    pub message: String,
}

impl Sample {
    pub fn new(state: ProbeState, message: impl Into<String>) -> Self {
        Self { state, message: message.into() }
    }
}

impl Check {
    fn impossible(why: impl Into<String>) -> Self {
        Self::Known(Sample::new(ProbeState::Unknown, why))
    }
}

fn assign(source: PolicyProbe<'_>, node: &Node, check: Check) -> (Key, Assignment) {
    let Probe { period, timeout, failure_threshold, success_threshold, .. } = *source.probe;
    let (period, timeout) = (period.get(), timeout.get());
    (source.key(node), Assignment { check, period, timeout, failure_threshold, success_threshold })
}

/// The operator's part of a probe. For a probe that the agent runs, that is only to notice a missing agent.
pub(super) fn for_operator(
    source: PolicyProbe<'_>,
    node: &Node,
    node_status: &NodeStatus,
    has_agent: bool,
) -> Option<(Key, Assignment)> {
    let check = match &source.probe.node_condition {
        Some(wanted) => Check::Known(compare(wanted, node_status)),
        None if source.probe.is_for_agent() && has_agent => return None,
        None if source.probe.is_for_agent() => Check::impossible(Attribution::AGENT_MISSING),
        None => call(source.probe, remote_address(node_status)),
    };
    Some(assign(source, node, check))
}

impl AgentWork {
    pub(super) fn add(&mut self, source: PolicyProbe<'_>, node: &Node, has_host_network: bool) {
        let (probe, id) = (source.probe, source.id.to_string());
        let has_condition = probe.condition().is_some();
        self.check_digests.insert(id.clone(), source.check_digest());
        self.period = self.period.into_iter().chain([probe.period.get()]).min();
        if let Some(log) = probe.kernel_log.clone() {
            self.kernel_checks
                .insert(id, KernelCheck { log, has_condition, raises_events: source.is_active() });
            return;
        }
        if !has_condition {
            self.failure_events.insert(id, source.is_active().then(|| probe.failing_reason(None).into()));
        }
        // Outside the host's network, loopback is not the node's, and every refused connection would be a false alarm.
        let address = match has_host_network {
            true => Ok(Ipv4Addr::LOCALHOST.into()),
            false => Err("the agent does not have the node's InternalIP: set hostNetwork in its pod".into()),
        };
        self.assignments.push(assign(source, node, call(probe, address)));
    }
}

/// A kubelet states its own address, so an address that no node can have is not called.
fn remote_address(node_status: &NodeStatus) -> Result<IpAddr, String> {
    let address = node_status.address.ok_or("the node lists no InternalIP")?.to_canonical();
    let is_special = match address {
        IpAddr::V4(address) => address.is_link_local() || address.is_broadcast(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    };
    match is_special || address.is_unspecified() || address.is_multicast() || METADATA.contains(&address) {
        true => Err(format!("its InternalIP {address} cannot be a node's own")),
        false => Ok(address),
    }
}

fn call(probe: &Probe, address: Result<IpAddr, String>) -> Check {
    if let Some(script) = &probe.script {
        return Check::Script(Box::new(script.clone()));
    }
    let address = match address {
        _ if probe.component == Some(Component::ContainerRuntime) => return Check::Runtime,
        Ok(address) => address,
        Err(why) => return Check::impossible(why),
    };
    let http = |port, path: &str, fallback| Check::Http {
        scheme: probe.http_get.as_ref().and_then(|get| get.scheme).unwrap_or(Scheme::Http),
        address: (address, port).into(),
        path: path.into(),
        fallback,
    };
    match (&probe.http_get, &probe.tcp_socket) {
        (Some(get), _) => http(get.port, &get.path, None),
        (_, Some(socket)) => Check::Tcp((address, socket.port).into()),
        _ if probe.component == Some(Component::Kubelet) => {
            http(probe.port.unwrap_or(KUBELET_PORT), "/healthz", None)
        }
        // /healthz fails on purpose while the node is being removed. Before 1.28 it did not, and there was no /livez.
        _ => http(probe.port.unwrap_or(KUBE_PROXY_PORT), "/livez", Some("/healthz")),
    }
}

fn compare(wanted: &ConditionMatch, node_status: &NodeStatus) -> Sample {
    let kind = &wanted.r#type;
    let Some(condition) = node_status.condition(kind) else {
        return Sample::new(ProbeState::Passing, format!("nobody reports {kind}"));
    };
    let state = match condition.status {
        // Nothing acts on a probe's Unknown, not even through another probe that watches its condition.
        ConditionStatus::Unknown if condition.attribution.is_some() => ProbeState::Unknown,
        status if wanted.statuses.contains(&status) => ProbeState::Failing,
        _ => ProbeState::Passing,
    };
    Sample::new(state, format!("{kind} is {:?}", condition.status))
}
