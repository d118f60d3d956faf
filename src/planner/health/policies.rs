//! The policies, and which of their probes apply to a node.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use kube::ResourceExt;
use serde_json::json;

use super::{AgentWork, Assignment, Key, NodeHealth, Readings, Survey, survey::survey};
use crate::{
    api::{HealthProbePolicy, Mode, Probe, Time, names},
    model::{Cluster, Node, NodeStatus, Selector, Symbol, digest},
    planner::Plan,
};

/// The policies, ready to be applied to many nodes.
#[derive(Default)]
pub struct PolicySet {
    pub(super) all: Vec<Policy>,
    /// The policies that exist and cannot be read. What they have written on nodes stays.
    pub(super) unreadable: BTreeSet<String>,
    /// When this process became the leader.
    pub(super) leading_since: Time,
    /// When each probe's remedy was last held back, by `policy/probe`.
    pub(super) halts: BTreeMap<Symbol, Time>,
}

pub(super) struct Policy {
    pub name: String,
    pub resource: Arc<HealthProbePolicy>,
    selector: Selector,
    /// Each probe's `policy/probe`.
    pub ids: Vec<Symbol>,
}

/// One probe of one policy.
#[derive(Clone, Copy)]
pub(super) struct PolicyProbe<'a> {
    pub policy: &'a Policy,
    pub probe: &'a Probe,
    pub id: &'a Symbol,
}

impl PolicySet {
    pub fn new(
        policies: impl IntoIterator<Item = Arc<HealthProbePolicy>>,
        unreadable: BTreeSet<String>,
        leading_since: Time,
    ) -> Self {
        let prepare = |resource: Arc<HealthProbePolicy>| {
            let name = resource.name_any();
            Policy {
                selector: Selector::from(&resource.spec.node_selector),
                ids: resource
                    .spec
                    .probes
                    .iter()
                    .map(|probe| format!("{name}/{}", probe.name).into())
                    .collect(),
                name,
                resource,
            }
        };
        Self {
            all: policies.into_iter().map(prepare).collect(),
            unreadable,
            leading_since,
            halts: BTreeMap::new(),
        }
    }

    /// Carries on from the last survey, whose halts have held until `now`.
    pub fn after(mut self, last: &Survey, now: Time) -> Self {
        self.halts = last.halts.clone();
        self.halts.extend(last.halted.keys().map(|id| (id.clone(), now)));
        self
    }

    /// Looks at every node. Also returns what the operator is to probe.
    pub fn survey(
        &self,
        cluster: &Cluster,
        plan: &Plan,
        readings: &impl Readings,
        now: Time,
    ) -> (Survey, Vec<(Key, Assignment)>) {
        survey(self, cluster, plan, readings, now)
    }

    /// `is_ending` says that the node's provider is ending its machine.
    pub fn node_health<'a>(
        &'a self,
        node: &'a Node,
        node_status: &'a NodeStatus,
        is_ending: bool,
        readings: &impl Readings,
        now: Time,
    ) -> NodeHealth<'a> {
        NodeHealth::new(self, node, node_status, is_ending, readings, now)
    }

    /// What the agent on this node is to probe.
    pub fn for_agent(&self, node: &Node, has_host_network: bool) -> AgentWork {
        let probes = self.probes_for(node).filter(|source| source.probe.is_for_agent());
        let mut work = AgentWork::default();
        probes.for_each(|source| work.add(source, node, has_host_network));
        work
    }

    pub(super) fn policies_for(&self, node: &Node) -> impl Iterator<Item = &Policy> {
        self.all.iter().filter(|policy| policy.selector.matches(&node.labels) && !is_virtual(node))
    }

    pub(super) fn probes_for(&self, node: &Node) -> impl Iterator<Item = PolicyProbe<'_>> {
        self.policies_for(node).flat_map(|policy| {
            let probes = policy.resource.spec.probes.iter().zip(&policy.ids);
            probes.map(move |(probe, id)| PolicyProbe { policy, probe, id })
        })
    }
}

impl PolicyProbe<'_> {
    pub(super) fn key(&self, node: &Node) -> Key {
        Key { node: node.name.clone(), created: node.created, probe: self.id.clone() }
    }

    /// Changes when the probe checks something else, and not with its timing, its condition or its remediation.
    pub(super) fn check_digest(&self) -> String {
        let Probe { component, port, http_get, tcp_socket, kernel_log, script, .. } = self.probe;
        digest(json!([component, port, http_get, tcp_socket, kernel_log, script]).to_string())
    }

    pub(super) fn is_active(&self) -> bool {
        self.policy.resource.spec.mode == Mode::Active
    }

    pub(super) fn is(&self, policy: &str, probe: &str) -> bool {
        self.policy.name == policy && self.probe.name == probe
    }
}

fn is_virtual(node: &Node) -> bool {
    let says = |key, value| node.labels.named(key).is_some_and(|it| it.as_str() == value);
    says(names::COMPUTE_TYPE, "fargate")
        || says("type", "virtual-kubelet")
        || node.has_taint("virtual-kubelet.io/provider")
}
