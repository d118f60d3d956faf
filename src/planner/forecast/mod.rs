//! Where the cluster would settle: passes on a copy of it, each of which takes effect at once, until one changes nothing.
//!
//! Whatever only delays a change is left out: waits, budgets above zero, the windows of budgets, and rolls.

mod effects;
mod savings;
mod volumes;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use rustc_hash::FxHashSet;

use self::effects::Effects;
pub use self::savings::Saving;
use super::{
    GroupState, Inputs, Pass, PlannerMemory, Preview, TemplateState, Unplaced,
    clock::Clock,
    pass::Searched,
    report::{self, GroupCost, round_price},
};
use crate::{
    api::{self, AutoscalingPolicy, Budget, NodeCount, NodeGroupTemplate, Time},
    model::{Cluster, Slack},
};

const MAX_PASSES: usize = 1000;
/// After the first pass, the clock is put forward by this much, so that no node or pod counts as new.
const LATER: Duration = Duration::from_secs(3600);
/// What a disruption budget that allows any disruption is taken to allow.
const ANY_DISRUPTIONS: u32 = u32::MAX / 2;

#[derive(Clone)]
pub struct Forecast {
    cluster: Cluster,
    policies: BTreeMap<String, Arc<AutoscalingPolicy>>,
    templates: Vec<(Arc<NodeGroupTemplate>, Option<Vec<GroupState>>)>,
    /// The disruption budgets that allow nothing only until their waiting pods run.
    recovering_budgets: BTreeSet<String>,
    start: Time,
    now: Time,
    /// How many nodes have been added, which gives each a name.
    added_nodes: usize,
    /// The UIDs of the pods that have moved.
    moved_pods: FxHashSet<Arc<str>>,
}

#[derive(Clone, Debug, Default)]
pub struct Settled {
    pub groups: Vec<GroupCost>,
    pub unplaced_pods: u32,
    pub moved_pods: usize,
    /// False if the cluster was still changing after the most passes that are tried.
    pub is_still: bool,
}

impl Settled {
    pub fn hourly_cost(&self) -> f64 {
        round_price(self.groups.iter().map(|group| group.hourly_cost).sum())
    }
}

impl Forecast {
    pub fn new(inputs: &Inputs<'_>) -> Self {
        let mut cluster = inputs.cluster.clone();
        cluster.ignores_missing_pods = true;
        let stopping = inputs.cluster.pods().filter(|pod| pod.is_terminating());
        for pod in stopping {
            cluster.remove_pod(&pod.uid);
            cluster.devices.release_claims_of(&pod.uid);
        }
        let allowing = cluster.budgets.values_mut().filter(|budget| budget.allowed > 0);
        allowing.for_each(|budget| budget.allowed = ANY_DISRUPTIONS);
        let policies =
            inputs.policies.iter().map(|(name, it)| (name.clone(), without_delays(it, inputs.now)));
        Self {
            recovering_budgets: budgets_of_waiting_pods(&cluster),
            cluster,
            policies: policies.collect(),
            templates: inputs
                .templates
                .iter()
                .map(|it| (without_rolls(&it.template), it.groups.clone()))
                .collect(),
            start: inputs.now,
            now: inputs.now,
            added_nodes: 0,
            moved_pods: FxHashSet::default(),
        }
    }

    /// Each pass looks for swaps among only some nodes. So the cluster has settled once passes have looked at all of
    /// them, with no change in between.
    pub fn settle(&mut self) -> Settled {
        let (mut memory, mut settled) = (PlannerMemory::long_idle(), Settled::default());
        let mut has_changed = false;
        for _ in 0..MAX_PASSES {
            let (is_first, examined) = (self.now == self.start, self.examined_nodes(&memory));
            let effects = self.with_pass(&mut memory, |searched| {
                let Pass { context, draft, waiting, .. } = &searched.pass;
                settled.groups = report::costs(&context.groups, draft);
                settled.unplaced_pods = waiting.unplaced_pods();
                Effects::of(context, draft, &searched.decisions)
            });
            let is_change = is_first || !effects.is_empty();
            effects.apply(self);
            self.recover_budgets();
            self.now = self.start + LATER;
            if is_change {
                has_changed = true;
            } else if self.examined_nodes(&memory) == examined {
                if !std::mem::take(&mut has_changed) {
                    settled.is_still = true;
                    break;
                }
                memory = PlannerMemory::long_idle();
            }
        }
        Settled { moved_pods: self.moved_pods.len(), ..settled }
    }

    /// The pods that have no room in the cluster as it is now, and why.
    pub(crate) fn unplaced(&self) -> Vec<Unplaced> {
        Preview::of(&self.inputs()).unplaced
    }

    fn recover_budgets(&mut self) {
        let waiting = budgets_of_waiting_pods(&self.cluster);
        for key in self.recovering_budgets.extract_if(.., |key| !waiting.contains(key)) {
            self.cluster.budgets.entry(key).and_modify(|budget| budget.allowed = ANY_DISRUPTIONS);
        }
    }

    fn examined_nodes(&self, memory: &PlannerMemory) -> usize {
        let examined = &memory.parts.scale_down.examined;
        self.cluster.nodes().filter(|(node, _)| examined.contains(&node.name, self.now)).count()
    }

    fn with_pass<T>(&self, memory: &mut PlannerMemory, read: impl FnOnce(Searched<'_>) -> T) -> T {
        read(Pass::scale_up(&self.inputs(), memory).0.search())
    }

    fn inputs(&self) -> Inputs<'_> {
        let templates =
            self.templates.iter().cloned().map(|(template, groups)| TemplateState { template, groups });
        Inputs::for_preview(&self.cluster, self.policies.clone(), templates.collect(), self.now)
    }

    fn groups_mut(&mut self) -> impl Iterator<Item = &mut GroupState> {
        self.templates.iter_mut().flat_map(|(_, groups)| groups.iter_mut().flatten())
    }
}

/// The budgets that cover a pod without a node, and that may allow a disruption once their pods are healthy.
fn budgets_of_waiting_pods(cluster: &Cluster) -> BTreeSet<String> {
    let budgets = cluster.unbound_pods().flat_map(|pod| cluster.budgets_of(pod));
    budgets.filter(|(_, budget)| budget.slack == Slack::Possible).map(|(key, _)| key.clone()).collect()
}

/// The policy with only those budgets that never allow a removal, and with the headroom that is wanted now.
fn without_delays(policy: &AutoscalingPolicy, now: Time) -> Arc<AutoscalingPolicy> {
    let (mut policy, clock) = (policy.clone(), Clock::new(now));
    let spec = &mut policy.spec;
    spec.budgets.retain(|budget| budget.window.is_none() && budget.nodes.of(1) == 0);
    spec.budgets.push(Budget { nodes: NodeCount::Percent(100), reasons: Vec::new(), window: None });
    spec.headroom.retain_mut(|entry| entry.window.take().is_none_or(|window| clock.is_within(&window)));
    Arc::new(policy)
}

fn without_rolls(template: &NodeGroupTemplate) -> Arc<NodeGroupTemplate> {
    let mut template = template.clone();
    let refresh = template.spec.refresh.get_or_insert_default();
    (refresh.on_drift, refresh.max_node_age) = (Some(false), Some(api::Duration::ZERO));
    Arc::new(template)
}
