//! One group as the decisions of a pass read it.

use std::{ops::Deref, sync::Arc};

use super::{
    GroupIndex,
    arrivals::Arrival,
    config::GroupConfig,
    expected::ExpectedNode,
    growth::{GrowthBlocker, launch_backoff},
    inventory::{Inventory, Machine, MachineState, why_unusable},
    orders,
    outdated::OutdatedNodes,
    prices::GroupPrices,
    trial::TrialState,
    usage::Usage,
};
use crate::{
    api::{RemovalReason, Time},
    model::{Backoff, Fault, Ledger, Node, Pod, Resource, Shape, ShapeId},
    planner::{Access, Action, Notice},
};

/// Groups of equal kind count as the same machine type in a swap, such as one instance type in several zones.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct MachineKind {
    priority: i32,
    price_bits: u64,
    cpu: Option<i64>,
}

/// A group after its survey. What the pass adds to the group is in the draft.
pub(crate) struct GroupView<'a> {
    pub index: GroupIndex,
    pub(super) config: GroupConfig<'a>,
    pub min_size: u32,
    pub expected: ExpectedNode,
    pub prices: GroupPrices,
    pub machines: Inventory<'a>,
    /// The machines on their way, each with the pods that it was ordered for.
    pub arrivals: Vec<Arrival<'a>>,
    pub outdated: OutdatedNodes<'a>,
    pub trial: TrialState,
    /// The cloud is taking one of the group's spot machines back, so it may soon take a new one too.
    pub(super) is_being_reclaimed: bool,
    /// The ledger as the survey left it.
    pub ledger: Ledger,
    pub problems: Vec<String>,
    /// What the group uses of its policy's limits.
    pub usage: Usage,
    /// Why removals are stopped because the provider may not terminate the machine that is named.
    pub(super) removals_stopped: Option<String>,
    /// A call that cleans up after a failed launch. It comes before any new order.
    pub action: Option<Action>,
    pub notices: Vec<Notice>,
    /// The group is new, and more templates or the first prices may be about to come.
    pub(super) is_settling: bool,
}

impl<'a> Deref for GroupView<'a> {
    type Target = GroupConfig<'a>;

    fn deref(&self) -> &GroupConfig<'a> {
        &self.config
    }
}

impl<'a> GroupView<'a> {
    pub(crate) fn kind(&self) -> MachineKind {
        let cpu = self.expected.allocatable.get(&Resource::Cpu).map(|(amount, _)| *amount);
        MachineKind { priority: self.priority(), price_bits: self.prices.levelled.to_bits(), cpu }
    }

    /// The group's size, including an order that the last read may not show.
    pub(crate) fn size(&self) -> u32 {
        self.config.size_with(&self.ledger)
    }

    /// What this node of the group costs for an hour.
    pub(crate) fn price_of(&self, node: &Node) -> f64 {
        self.prices.of_node(node)
    }

    /// What decisions take this node to cost: the least that it can, without the small moves of spot prices.
    pub(crate) fn steady_price_of(&self, node: &Node) -> f64 {
        self.prices.least_of(node).unwrap_or(self.prices.steady)
    }

    /// What a swap takes a new node to cost: the most that it can, so that the saving is sure and no swap undoes another.
    pub(crate) fn highest_price(&self) -> f64 {
        self.prices.most.unwrap_or(self.prices.steady)
    }

    /// What the group's machines cost for an hour, with those on order and without those that are leaving.
    pub(crate) fn hourly_cost(&self) -> f64 {
        self.prices.total(self.size())
    }

    /// The part of [`Self::hourly_cost`] that is being paid already.
    pub(crate) fn launched_hourly_cost(&self) -> f64 {
        self.prices.total(self.cloud.launched())
    }

    /// The size that the group grows to even when no pod is waiting.
    pub(crate) fn floor(&self) -> u32 {
        self.max_size.filter(|_| self.is_atomic() && self.size() > 0).unwrap_or(self.min_size)
    }

    pub(crate) fn nodes(&self) -> impl Iterator<Item = (&'a Arc<Node>, &Machine<'a>)> {
        self.machines.nodes()
    }

    /// Why a roll is to replace the node, if it is.
    pub(crate) fn roll_reason(&self, node: &Node) -> Option<RemovalReason> {
        self.outdated.get(&node.name)?.reason
    }

    /// Whether a new node of the group is likely to be reclaimed or broken.
    fn is_poor_choice(&self) -> bool {
        self.is_being_reclaimed || matches!(self.trial, TrialState::Failed(_))
    }

    pub(crate) fn is_usable(&self, node: &Node) -> bool {
        why_unusable(node, &self.config).is_none()
    }

    /// Whether the group's newest node rejects the shape, whatever a new node is expected to be like. The scheduler
    /// reveals such a mismatch only for pending pods, so other pods need this check.
    pub(crate) fn newest_node_rejects(&self, shape: &Shape) -> bool {
        let ready = self.machines.nodes_in(MachineState::Ready);
        ready
            .max_by_key(|node| node.created)
            .filter(|node| self.ledger.definition.made(node.created))
            .is_some_and(|node| !shape.accepts(node))
    }

    /// Why no node can be added for a pod, at the group's present size.
    pub(crate) fn growth_blocker(&self, now: Time) -> Option<GrowthBlocker> {
        let blocker = self.resize_blocker(self.size(), now);
        let is_unknown = self.expected.node.is_none() && self.max_size > Some(self.min_size);
        match blocker {
            None if is_unknown => Some(GrowthBlocker::UnknownNodeSize),
            blocker => blocker,
        }
    }

    /// Why the group cannot add any node, not even to reach its minimum size.
    pub(crate) fn resize_blocker(&self, size: u32, now: Time) -> Option<GrowthBlocker> {
        let contested = self.ledger.reversal.as_ref().filter(|reversal| reversal.repeated);
        let backoff = self.launch_backoff(now);
        Some(match (&self.cloud.fault, self.max_size, contested, backoff) {
            (Some(Fault::Paused), ..) => GrowthBlocker::Paused,
            (Some(Fault::Invalid(problem)), ..) => GrowthBlocker::Invalid(problem.clone()),
            (Some(Fault::Unreadable(_)), ..) => GrowthBlocker::Unreadable,
            (_, None, ..) => GrowthBlocker::NoMaxSize,
            (_, _, Some(reversal), _) => {
                GrowthBlocker::Contested(reversal.clone(), self.cloud.before_unsetting_size.clone())
            }
            _ if self.access == Access::Stale => GrowthBlocker::Unreadable,
            (.., Some(backoff)) => GrowthBlocker::LaunchBackoff(backoff.clone()),
            (_, Some(max), ..) if size >= max => GrowthBlocker::AtMaxSize(max),
            _ if self.is_emptying() => GrowthBlocker::Emptying,
            _ => return None,
        })
    }

    pub(crate) fn launch_backoff(&self, now: Time) -> Option<&Backoff> {
        launch_backoff(&self.ledger, now)
    }

    pub(crate) fn shape_backoff(&self, shape: &ShapeId, now: Time) -> Option<&Backoff> {
        self.ledger.shape_backoffs.get(shape).filter(|backoff| backoff.is_active(now))
    }

    /// Whether the group's ledger holds a backoff, running or lapsed, for a failed launch or for a node that its pods
    /// did not use. A poor choice counts as failed too.
    pub(crate) fn has_failed(&self) -> bool {
        self.is_poor_choice()
            || self.ledger.launch_backoff.is_some()
            || !self.ledger.shape_backoffs.is_empty()
    }

    pub(crate) fn has_failed_for(&self, pod: &Pod, shape: &ShapeId) -> bool {
        self.is_poor_choice()
            || self.ledger.launch_backoff.as_ref().is_some_and(|backoff| backoff.at >= pod.created)
            || self.ledger.shape_backoffs.contains_key(shape)
    }

    /// Whether this pass can order the nodes that it plans. No order is sent while an earlier one is unconfirmed.
    pub(crate) fn can_order(&self) -> bool {
        self.may_change()
            && !self.is_settling
            && self.action.is_none()
            && self.ledger.orders.iter().all(|order| order.confirmed)
    }

    /// How many nodes of the open orders are replacements in a swap.
    pub(crate) fn replacements_on_order(&self) -> u32 {
        orders::replacements(&self.ledger)
    }

    /// Whether the group is atomic and must be empty before it can grow again.
    fn is_emptying(&self) -> bool {
        self.ledger.incomplete
            || (self.is_atomic() && self.nodes().any(|(node, _)| node.removal_record.is_some()))
    }

    /// Why none of the group's machines may be terminated.
    pub(crate) fn shrink_blocker(&self) -> Option<&str> {
        match &self.cloud.fault {
            Some(Fault::Paused) => Some("the group is paused"),
            Some(Fault::Invalid(problem)) => Some(problem),
            Some(Fault::Unreadable(_)) | None => {
                self.removals_stopped.as_deref().or(self.cloud.shrink_blocker.as_deref())
            }
        }
    }

    pub(crate) fn swaps_paused_until(&self, now: Time) -> Option<Time> {
        self.ledger.swap_pause.as_ref().filter(|pause| pause.is_active(now)).map(|pause| pause.until)
    }

    /// Until when the node's pods are not moved to save money, if the node came from an unplanned scale-up.
    pub(crate) fn unplanned_until(&self, node: &Node) -> Option<Time> {
        self.ledger
            .unplanned_pause
            .as_ref()
            .filter(|_| self.ledger.unplanned_nodes.contains(&node.uid))
            .map(|it| it.until)
    }
}
