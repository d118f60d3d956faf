//! Spends the PodDisruptionBudgets.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use rustc_hash::FxHashMap;

use super::{blocker::Blocker, eviction::EvictionRules};
use crate::{
    api::Time,
    model::{Cluster, Identity, Interned, Pod, Role, UnreadyPods},
};

/// How many nodes of one swap may wait on the same PodDisruptionBudget, beyond the disruptions that it allows. Their
/// replacements cost money while they wait.
const MAX_QUEUED: u32 = 3;
/// A pod that is not ready and is younger than this may still be starting.
const POD_STARTUP: Duration = Duration::from_secs(600);

/// The disruptions that PodDisruptionBudgets allow, shared among all the nodes that a pass would remove.
pub(super) struct PodBudgets<'a> {
    cluster: &'a Cluster,
    now: Time,
    covering: FxHashMap<Interned<Identity>, Vec<&'a str>>,
    spent: FxHashMap<&'a str, u32>,
}

impl<'a> PodBudgets<'a> {
    pub(super) fn new(cluster: &'a Cluster, now: Time) -> Self {
        Self { cluster, now, covering: FxHashMap::default(), spent: FxHashMap::default() }
    }

    /// Why the pod's budgets forbid its eviction. One allowed disruption is enough for a node, however many of the
    /// budget's pods it has, because they are evicted one at a time.
    pub(crate) fn blocker(&mut self, pod: &Pod, rules: &EvictionRules) -> Option<Blocker> {
        match *self.budgets_of(pod) {
            [] => None,
            [name] => {
                let is_spent = self.spent.get(name).copied().unwrap_or(0) >= self.allowed(name, pod, rules);
                is_spent.then(|| Blocker::BudgetSpent(name.into()))
            }
            _ => Some(Blocker::SeveralBudgets),
        }
    }

    /// Like [`Self::blocker`], but leaves out what other nodes have spent, since those only have to take their turn.
    pub(super) fn standing_blocker(&mut self, pod: &Pod, rules: &EvictionRules) -> Option<Blocker> {
        let blocker = self.blocker(pod, rules);
        blocker.filter(|it| !matches!(it, Blocker::BudgetSpent(name) if self.allowed(name, pod, rules) > 0))
    }

    /// The disruptions that the budget allows, with the one that a surge of this pod would make.
    fn allowed(&self, name: &str, pod: &Pod, rules: &EvictionRules) -> u32 {
        match self.cluster.budgets[name].allowed {
            0 => rules.surges_for_budget(pod, self.cluster).into(),
            allowed => allowed,
        }
    }

    pub(crate) fn spend(&mut self, pod: &Pod) {
        for name in self.budgets_of(pod).to_vec() {
            *self.spent.entry(name).or_default() += 1;
        }
    }

    /// Whether one swap may take the nodes with these pods, without too many of the nodes waiting on the same
    /// PodDisruptionBudget.
    pub(crate) fn may_queue<'p>(&mut self, nodes: impl Iterator<Item = &'p [Arc<Pod>]>) -> bool {
        let mut queues = FxHashMap::<_, u32>::default();
        for pods in nodes {
            let names: BTreeSet<_> = pods.iter().flat_map(|pod| self.budgets_of(pod).to_vec()).collect();
            names.into_iter().for_each(|name| *queues.entry(name).or_default() += 1);
        }
        queues
            .iter()
            .all(|(name, nodes)| nodes.saturating_sub(MAX_QUEUED) <= self.cluster.budgets[*name].allowed)
    }

    fn budgets_of(&mut self, pod: &Pod) -> &[&'a str] {
        let budgets = &self.cluster.budgets;
        let is_never_evicted = pod.handling.role == Role::Mirror || pod.is_terminating();
        if is_never_evicted || budgets.is_empty() {
            return &[];
        }
        let names = || self.cluster.budgets_of(pod).map(|(name, _)| name.as_str()).collect();
        let covering = self.covering.entry(pod.identity.clone()).or_insert_with(names);
        // Evicting a pod that is starting would only delay the recovery that its budget waits for.
        let needs_no_disruption = |name: &str| {
            let budget = &budgets[name];
            budget.exempts(pod)
                && (budget.unready_pods == UnreadyPods::Exempt || self.now >= pod.created + POD_STARTUP)
        };
        if matches!(covering[..], [name] if needs_no_disruption(name)) { &[] } else { covering }
    }
}
