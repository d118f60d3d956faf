use rustc_hash::FxHashMap;

use crate::{
    api::{AutoscalingPolicy, Budget, NodeCount, RemovalReason},
    planner::{Inputs, clock::Clock, pool::Pool},
};

const DEFAULT_BUDGET: Budget = Budget { nodes: NodeCount::Percent(10), reasons: Vec::new(), window: None };

/// How many more of a policy's nodes may start to leave.
pub struct Allowance<'a> {
    /// The entries that are in force.
    budgets: Vec<&'a Budget>,
    registered: u32,
    leaving: FxHashMap<RemovalReason, u32>,
}

impl<'a> Allowance<'a> {
    pub fn new(
        policy: &'a AutoscalingPolicy,
        pools: &[Pool<'a>],
        inputs: &Inputs<'_>,
        clock: &mut Clock<'_>,
    ) -> Self {
        let nodes = || pools.iter().filter(|pool| std::ptr::eq(pool.policy, policy)).flat_map(Pool::nodes);
        let mut leaving = FxHashMap::default();
        nodes()
            .filter_map(|(node, _)| inputs.removal_reason(node))
            .filter(|reason| *reason != RemovalReason::Interrupted)
            .for_each(|it| *leaving.entry(it).or_default() += 1);
        let is_in_force =
            |budget: &&Budget| budget.window.as_ref().is_none_or(|window| clock.is_within(window));
        let budgets = policy.spec.budgets.iter().filter(is_in_force).collect();
        Self { budgets, registered: nodes().count() as u32, leaving }
    }

    /// Counts these nodes as leaving, if all of them may. Otherwise an atomic group might never go, so any number may
    /// while no other node is leaving, unless a budget forbids even one.
    pub fn take(&mut self, reasons: &[RemovalReason]) -> bool {
        let least = if self.leaving.is_empty() { 1 } else { reasons.len() as u32 };
        let allowed = reasons.iter().all(|reason| self.left(*reason) >= least);
        reasons.iter().filter(|_| allowed).for_each(|reason| *self.leaving.entry(*reason).or_default() += 1);
        allowed
    }

    /// Whether an entry in force allows no node at all.
    pub fn forbids(&self, reason: RemovalReason) -> bool {
        self.budgets.iter().any(|budget| budget.covers(reason) && budget.nodes.of(self.registered) == 0)
    }

    /// The least room of any entry for this reason.
    pub fn left(&self, reason: RemovalReason) -> u32 {
        let room = |budget: &Budget| {
            let leaving = self.leaving.iter().filter(|(reason, _)| budget.covers(**reason));
            budget.nodes.of(self.registered).saturating_sub(leaving.map(|(_, nodes)| nodes).sum())
        };
        let applying = self.budgets.iter().copied().filter(|budget| budget.covers(reason));
        applying.map(room).min().unwrap_or_else(|| room(&DEFAULT_BUDGET))
    }
}
