//! (node, policies, readings, now) -> what to probe, which conditions to write, and which nodes to mark.

mod assignment;
mod chart;
mod conditions;
mod diagnosis;
mod survey;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use kube::ResourceExt;

pub use self::{
    assignment::{Assignment, Check, Key, Sample},
    chart::{Chart, Readings},
    conditions::ConditionChange,
    survey::{Flaw, Halt, HealthReport, Survey},
};
use crate::{
    api::{HealthProbePolicy, Mode, Probe, Time, names},
    model::{Node, Selector, Symbol},
};

/// The policies, ready to be applied to many nodes.
#[derive(Default)]
pub struct Regimen {
    policies: Vec<Policy>,
    /// The policies that exist and cannot be read. What they wrote stays.
    unreadable: BTreeSet<String>,
    /// When this leader began.
    began: Time,
    /// When each probe's remedy was last held back, by `policy/probe`.
    halts: BTreeMap<Symbol, Time>,
}

struct Policy {
    name: String,
    resource: Arc<HealthProbePolicy>,
    selector: Selector,
    /// Each probe's `policy/probe`.
    ids: Vec<Symbol>,
}

/// One probe of one policy.
#[derive(Clone, Copy)]
struct Test<'a> {
    policy: &'a Policy,
    probe: &'a Probe,
    id: &'a Symbol,
}

impl Regimen {
    pub fn new(
        policies: impl IntoIterator<Item = Arc<HealthProbePolicy>>,
        unreadable: BTreeSet<String>,
        began: Time,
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
            policies: policies.into_iter().map(prepare).collect(),
            unreadable,
            began,
            halts: BTreeMap::new(),
        }
    }

    /// Carries on from the last survey, whose halts have held until `now`.
    pub fn after(mut self, last: &Survey, now: Time) -> Self {
        self.halts = last.halts.clone();
        self.halts.extend(last.halted.keys().map(|id| (id.clone(), now)));
        self
    }

    fn policies_for(&self, node: &Node) -> impl Iterator<Item = &Policy> {
        self.policies.iter().filter(|policy| policy.selector.matches(&node.labels) && !is_virtual(node))
    }

    fn tests_for(&self, node: &Node) -> impl Iterator<Item = Test<'_>> {
        self.policies_for(node).flat_map(|policy| {
            let probes = policy.resource.spec.probes.iter().zip(&policy.ids);
            probes.map(move |(probe, id)| Test { policy, probe, id })
        })
    }
}

impl Test<'_> {
    fn is_active(&self) -> bool {
        self.policy.resource.spec.mode == Mode::Active
    }

    fn is(&self, policy: &str, probe: &str) -> bool {
        self.policy.name == policy && self.probe.name == probe
    }
}

fn is_virtual(node: &Node) -> bool {
    let says = |key, value| node.labels.named(key).is_some_and(|it| it.as_str() == value);
    says(names::COMPUTE_TYPE, "fargate")
        || says("type", "virtual-kubelet")
        || node.has_taint("virtual-kubelet.io/provider")
}
