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
            .for_each(|it| *leaving.entry(it).or_default() += 1);
        let is_in_force =
            |budget: &&Budget| budget.window.as_ref().is_none_or(|window| clock.is_within(window));
        let budgets = policy.spec.budgets.iter().filter(is_in_force).collect();
        Self { budgets, registered: nodes().count() as u32, leaving }
    }

    /// Counts one more node as leaving, if that is allowed.
    pub fn take(&mut self, reason: RemovalReason) -> bool {
        let allowed = self.allows(reason);
        *self.leaving.entry(reason).or_default() += u32::from(allowed);
        allowed
    }

    /// Whether every entry for this reason has room.
    pub fn allows(&self, reason: RemovalReason) -> bool {
        let has_room = |budget: &Budget| {
            let leaving = self.leaving.iter().filter(|(reason, _)| budget.covers(**reason));
            leaving.map(|(_, nodes)| nodes).sum::<u32>() < budget.nodes.of(self.registered)
        };
        let mut applying = self.budgets.iter().copied().filter(|budget| budget.covers(reason)).peekable();
        if applying.peek().is_some() { applying.all(has_room) } else { has_room(&DEFAULT_BUDGET) }
    }
}
