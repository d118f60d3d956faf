use crate::{
    api::{AutoscalingPolicy, Budget, NodeCount, RemovalReason},
    planner::{Inputs, pool::Pool},
};

const DEFAULT_BUDGET: Budget = Budget { nodes: NodeCount::Percent(10), reasons: Vec::new() };

/// How many more of a policy's nodes may start to leave.
pub struct Allowance<'a> {
    budgets: &'a [Budget],
    registered: u32,
    leaving: Vec<RemovalReason>,
}

impl<'a> Allowance<'a> {
    pub fn new(policy: &'a AutoscalingPolicy, pools: &[Pool<'a>], inputs: &Inputs<'_>) -> Self {
        let nodes = || pools.iter().filter(|pool| std::ptr::eq(pool.policy, policy)).flat_map(Pool::nodes);
        Self {
            budgets: &policy.spec.budgets,
            registered: nodes().count() as u32,
            leaving: nodes().filter_map(|(node, _)| inputs.removal_reason(node)).collect(),
        }
    }

    /// Counts one more node as leaving, if every entry for its reason has room.
    pub fn take(&mut self, reason: RemovalReason) -> bool {
        let has_room = |budget: &Budget| {
            let leaving = self.leaving.iter().filter(|reason| budget.covers(**reason)).count();
            leaving < budget.nodes.of(self.registered) as usize
        };
        let mut applying = self.budgets.iter().filter(|budget| budget.covers(reason)).peekable();
        let allowed =
            if applying.peek().is_some() { applying.all(has_room) } else { has_room(&DEFAULT_BUDGET) };
        self.leaving.extend(allowed.then_some(reason));
        allowed
    }
}
