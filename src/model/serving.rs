//! What load balancers need to know of a pod.

use std::net::IpAddr;

use super::{Interned, Symbol};
use crate::api::{Acknowledgement, ConditionStatus, Time, names};

/// This stays small for the many pods that have nothing to do with a load balancer.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Serving {
    pub containers_ready: bool,
    pub is_ready: bool,
    /// The pod has a `Ready` condition that is not true.
    pub is_unready: bool,
    /// The pod's phase is `Pending`, as while its image cannot be pulled.
    pub is_pending: bool,
    pub addresses: Box<[IpAddr]>,
    pub(super) listening: Option<Interned<Listening>>,
    pub(super) signals: Option<Box<Signals>>,
}

#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Listening {
    pub named_ports: Vec<(Symbol, u16)>,
    pub pre_stop_seconds: u32,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Signals {
    pub gates: Vec<Gate>,
    pub mark: Option<Time>,
    pub acknowledgements: Vec<Acknowledgement>,
}

/// A readiness gate that waits for a target's health.
#[derive(Clone, Debug, PartialEq)]
pub struct Gate {
    /// The type of the gate's pod condition.
    pub kind: Symbol,
    /// `None` until the condition is written.
    pub status: Option<ConditionStatus>,
    pub reason: Symbol,
}

impl Gate {
    /// The name of the binding that a gate of this type waits for.
    pub(crate) fn binding_of(kind: &str) -> Option<&str> {
        kind.strip_prefix(names::GATE_PREFIX).or_else(|| kind.strip_prefix(names::AWS_GATE_PREFIX))
    }

    pub fn binding(&self) -> &str {
        Self::binding_of(&self.kind).unwrap_or_default()
    }

    pub(crate) fn has_aws_name(&self) -> bool {
        self.kind.starts_with(names::AWS_GATE_PREFIX)
    }
}

impl Serving {
    pub fn gates(&self) -> &[Gate] {
        self.signals.as_ref().map_or(&[], |signals| &signals.gates)
    }

    pub fn closed_gates(&self) -> impl Iterator<Item = &Gate> {
        self.gates().iter().filter(|gate| gate.status != Some(ConditionStatus::True))
    }

    /// The removal's mark as written on the pod, whether or not its node is still being removed.
    pub fn mark(&self) -> Option<Time> {
        self.signals.as_ref()?.mark
    }

    pub fn acknowledgements(&self) -> &[Acknowledgement] {
        self.signals.as_ref().map_or(&[], |signals| &signals.acknowledgements)
    }

    pub(crate) fn named_port(&self, name: &str) -> Option<u16> {
        let ports = &self.listening.as_ref()?.named_ports;
        ports.iter().find(|(known, _)| known.as_str() == name).map(|(_, port)| *port)
    }

    /// How long the pod's shortest preStop hook puts off SIGTERM. A hook that is not a sleep counts as endless.
    pub fn pre_stop_seconds(&self) -> u32 {
        self.listening.as_ref().map_or(0, |listening| listening.pre_stop_seconds)
    }
}
