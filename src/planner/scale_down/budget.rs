//! How many nodes may leave at once: by each policy's `spec.budgets`, and by the PodDisruptionBudgets.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use rustc_hash::FxHashMap;

use super::pod_budgets::PodBudgets;
use crate::{
    api::{AutoscalingPolicy, Budget, NodeCount, Phase, RemovalReason},
    model::{Node, Pod, Role},
    planner::{context::PassContext, groups::GroupView, stage::PassStage},
};

const DEFAULT_BUDGET: Budget = Budget { nodes: NodeCount::Percent(10), reasons: Vec::new(), window: None };
/// A removal is slow once one of its phases has waited this long for the node's pods or for room.
const SLOW_FOR_PODS: Duration = Duration::from_secs(30);
/// A removal is also slow once one of its phases has lasted this long for any reason.
const SLOW: Duration = Duration::from_secs(600);

/// Whether the node's removal is slow. Any team can cause that, with a long grace period, a disruption budget or a Job.
fn is_slow(node: &Node, PassContext { inputs, cluster, clock, .. }: &PassContext<'_>) -> bool {
    let has_pods = || cluster.pods_on(&node.name).iter().any(|pod| pod.handling.role == Role::Workload);
    node.removal_record.as_ref().is_some_and(|it| {
        let waits_for_pods = it.phase == Phase::Tainted || (it.phase == Phase::Draining && has_pods());
        // If the wait for the scheduler after an outage made a removal slow, more and more empty nodes would be tainted
        // beside it. All would then be ended at once.
        let awaits_scheduler = it.phase == Phase::Tainted && it.reason.can_wait();
        let since = if awaits_scheduler { inputs.once_scheduler_is_back(it.since) } else { it.since };
        clock.has_passed(since + if waits_for_pods { SLOW_FOR_PODS } else { SLOW })
    })
}

/// Whether the nodes to be removed have any pod to move.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Load {
    Empty,
    Occupied,
}

impl Load {
    pub(super) fn of<'p>(pods: impl IntoIterator<Item = &'p Arc<Pod>>) -> Self {
        if pods.into_iter().any(|pod| pod.is_workload()) { Self::Occupied } else { Self::Empty }
    }
}

/// What the running removals have left of all budgets. The removals that a pass starts spend from this remainder.
pub(crate) struct Budgets<'a> {
    /// The use of each policy's limits, by policy name.
    nodes: BTreeMap<&'a str, NodeBudget<'a>>,
    pub(super) pods: PodBudgets<'a>,
}

impl<'a> Budgets<'a> {
    pub(crate) fn new(context: &PassContext<'a>) -> Self {
        let (inputs, mut pods) = (context.inputs, PodBudgets::new(context.cluster, context.now()));
        let leaving = inputs.cluster.nodes().filter(|(node, _)| inputs.removal_reason(node).is_some());
        leaving.flat_map(|(_, node_entry)| &node_entry.pods).for_each(|pod| pods.spend(pod));
        let nodes =
            inputs.policies.iter().map(|(name, policy)| (name.as_str(), NodeBudget::new(policy, context)));
        Self { nodes: nodes.collect(), pods }
    }

    /// Adds the nodes of the DryRun groups to the totals that percentage budgets are based on.
    pub(crate) fn add_dry_runs(&mut self) {
        self.nodes.values_mut().for_each(NodeBudget::add_dry_runs);
    }

    /// How many more of the policy's nodes may start to leave for this reason.
    pub(super) fn left(&self, policy: &str, reason: RemovalReason, load: Load) -> u32 {
        self.nodes.get(policy).map_or(0, |budget| budget.left(reason, load))
    }

    /// Counts one node as leaving for each of these reasons, and returns true, if all of them may leave.
    pub(super) fn take(&mut self, policy: &str, reasons: &[RemovalReason], load: Load) -> bool {
        self.nodes.get_mut(policy).is_some_and(|budget| budget.take(reasons, load))
    }

    pub(super) fn forbids(&self, policy: &str, reason: RemovalReason) -> bool {
        self.nodes.get(policy).is_some_and(|budget| budget.forbids(reason))
    }
}

/// How many more of a policy's nodes may start to leave.
struct NodeBudget<'a> {
    /// The entries of the policy's `budgets` that are in force.
    budgets: Vec<&'a Budget>,
    registered: u32,
    /// The number of nodes in DryRun groups. They must not enlarge a percentage budget until the Active groups have
    /// been planned.
    in_dry_run: u32,
    leaving: FxHashMap<RemovalReason, u32>,
    /// How many of the leaving nodes are slow. These do not hold up an empty node, whose removal disrupts nothing.
    slow: FxHashMap<RemovalReason, u32>,
}

impl<'a> NodeBudget<'a> {
    fn new(policy: &'a AutoscalingPolicy, context: &PassContext<'_>) -> Self {
        let PassContext { inputs, groups, clock, .. } = context;
        let (mut leaving, mut slow) = (FxHashMap::default(), FxHashMap::default());
        // A group that no read has shown has no view, but its removals go on once it is read.
        let templates = inputs.unread().map(|state| &state.template);
        let unread: Vec<_> = templates
            .filter(|template| Some(&template.spec.policy_name) == policy.metadata.name.as_ref())
            .filter_map(|template| template.metadata.name.as_ref())
            .collect();
        let of_unread = inputs.cluster.nodes().take_while(|_| !unread.is_empty()).map(|(node, _)| node);
        let of_unread = of_unread
            .filter(|node| node.removal_record.as_ref().is_some_and(|it| unread.contains(&&it.template)));
        for node in groups.of_policy(policy).flat_map(GroupView::nodes).map(|(node, _)| node).chain(of_unread)
        {
            if let Some(reason) = inputs.removal_reason(node).filter(|it| *it != RemovalReason::Interrupted) {
                *leaving.entry(reason).or_default() += 1;
                *slow.entry(reason).or_default() += u32::from(is_slow(node, context));
            }
        }
        let count =
            |stage: PassStage| groups.of_policy_in(policy, stage).flat_map(GroupView::nodes).count() as u32;
        let is_in_force =
            |budget: &&Budget| budget.window.as_ref().is_none_or(|window| clock.is_within(window));
        let budgets = policy.spec.budgets.iter().filter(is_in_force).collect();
        Self {
            budgets,
            registered: count(PassStage::Active),
            in_dry_run: count(PassStage::DryRun),
            leaving,
            slow,
        }
    }

    fn add_dry_runs(&mut self) {
        self.registered += std::mem::take(&mut self.in_dry_run);
    }

    /// Counts these nodes as leaving, if the budgets allow all of them. While no other node is leaving, a budget of one
    /// node is enough for any number, because an atomic group might otherwise never be removed.
    fn take(&mut self, reasons: &[RemovalReason], load: Load) -> bool {
        let least = if self.in_the_way(load, |_| true) == 0 { 1 } else { reasons.len() as u32 };
        let allowed = reasons.iter().all(|reason| self.left(*reason, load) >= least);
        reasons.iter().filter(|_| allowed).for_each(|reason| *self.leaving.entry(*reason).or_default() += 1);
        allowed
    }

    /// Whether an entry in force allows no node at all to leave for this reason.
    fn forbids(&self, reason: RemovalReason) -> bool {
        self.budgets.iter().any(|budget| budget.covers(reason) && budget.nodes.of(self.registered) == 0)
    }

    /// How many leaving nodes, with a reason that `covers` accepts, count against a further removal.
    fn in_the_way(&self, load: Load, covers: impl Fn(RemovalReason) -> bool) -> u32 {
        let sum = |counts: &FxHashMap<RemovalReason, u32>| -> u32 {
            counts.iter().filter(|(reason, _)| covers(**reason)).map(|(_, nodes)| nodes).sum()
        };
        sum(&self.leaving) - if load == Load::Empty { sum(&self.slow) } else { 0 }
    }

    /// How many more nodes may leave for this reason, under the strictest entry.
    fn left(&self, reason: RemovalReason, load: Load) -> u32 {
        let left_by = |budget: &Budget| {
            budget
                .nodes
                .of(self.registered)
                .saturating_sub(self.in_the_way(load, |reason| budget.covers(reason)))
        };
        let applying = self.budgets.iter().copied().filter(|budget| budget.covers(reason));
        applying.map(left_by).min().unwrap_or_else(|| left_by(&DEFAULT_BUDGET))
    }
}
