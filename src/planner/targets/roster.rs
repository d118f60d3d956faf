//! What the cluster wants of one target group.

use std::{collections::BTreeMap, fmt::Write, sync::Arc};

use super::Departing;
use crate::{
    api::{TargetType, Time},
    model::{Gate, Node, Pod, Target, digest},
};

/// Each survey starts from the last one's roster, which so carries the timers. They may restart from zero.
#[derive(Clone, Debug, Default)]
pub struct Roster {
    pub kind: TargetType,
    /// While there is one, the backends are those last known, and nothing may be changed.
    pub gap: Option<Gap>,
    pub backends: BTreeMap<Target, Backend>,
    /// The Service's pods that are endpoints, or have no node yet.
    pub pods: Vec<Arc<Pod>>,
    /// The closed gates that are this binding's to open.
    pub gates: Vec<(Arc<Pod>, Gate)>,
    pub departing: Vec<Departing>,
    /// Nodes that would be targets, if their providerID named an instance.
    pub nameless: Vec<Arc<Node>>,
    /// How many backends on unready nodes are kept, because the fault is likely elsewhere.
    pub kept_through_outage: usize,
    /// When time alone will change it.
    pub expires: Option<Time>,
}

/// Something that is missing, and may yet be applied.
#[derive(Clone, Debug, PartialEq)]
pub struct Gap {
    pub reason: &'static str,
    pub message: String,
}

#[derive(Clone, Debug)]
pub struct Backend {
    pub standing: Standing,
    /// For an ip target.
    pub pod: Option<Arc<Pod>>,
    pub node: Option<Arc<Node>>,
    /// Since when the target has stood for this pod.
    pub since: Time,
    /// The target has been less than healthy since then, so no earlier pod's health is left on it.
    pub has_own_health: bool,
    pub(super) doubted_since: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Serving,
    /// Our removal of its node wants it out.
    Leaving,
    /// It is kept if it is registered, and not added.
    Doubted,
    /// Its node has been unready for too long.
    Out,
}

impl Backend {
    pub(super) fn pod_uid(&self) -> Option<&Arc<str>> {
        self.pod.as_ref().map(|pod| &pod.uid)
    }
}

impl Roster {
    /// Changes whenever the group has to be looked at.
    pub fn checkpoint(&self) -> String {
        let mut text = String::new();
        for (target, backend) in &self.backends {
            _ = write!(text, "{target} {:?} {:?};", backend.standing, backend.pod_uid());
        }
        digest(text)
    }

    /// Whether a pod or a removal waits for the load balancer.
    pub fn is_awaited(&self) -> bool {
        let is_gated = |pod: &Arc<Pod>| self.gates.iter().any(|(gated, _)| gated.uid == pod.uid);
        let serving = self.backends.values().filter(|backend| backend.standing == Standing::Serving);
        let mut pods = serving.filter_map(|backend| backend.pod.as_ref());
        self.departing.iter().any(Departing::is_unsettled)
            || pods.any(|pod| pod.serving.closed_gates().next().is_some() && is_gated(pod))
    }
}
