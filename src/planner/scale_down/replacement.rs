//! Finds a replacement for some nodes: other nodes that can take their pods, and that are cheap or preferred enough to
//! justify a swap.

use std::{collections::BTreeSet, ops::RangeInclusive, sync::Arc};

use super::candidate::GroupNode;
use crate::{
    api::Strategy,
    model::{Cluster, Pod},
    planner::{
        context::PassContext,
        draft::Draft,
        groups::{GroupIndex, GroupView, Groups},
        scale_up::{Need, Placement, PlacementRequest, SearchOptions, needs_room},
        stage::PassStage,
    },
};

/// A swap chooses nodes by price alone, and is not urgent, so it can try a group that has failed. Its search tries many
/// small mixes, so each gets few steps.
const SEARCH: SearchOptions =
    SearchOptions { strategy: Some(Strategy::Cheapest), tries_failed_groups_last: false, step_divisor: 50 };

/// The least saving for which a spot node is swapped. It is more than the spot market moves back and forth.
const MIN_SPOT_SAVINGS_PERCENT: u32 = 10;

struct Constraints {
    /// The priorities of the groups that may grow. No pod is placed on a group with a priority below this range.
    priorities: RangeInclusive<i32>,
    /// The most that the new nodes may cost per hour. `None` if any price will do.
    ceiling: Option<f64>,
}

/// Where the pods of a swap go, and the nodes that are added for them.
pub(super) struct Replacement {
    pub placement: Placement,
    /// How many nodes each group adds.
    pub added: Vec<(GroupIndex, u32)>,
}

impl Replacement {
    /// Counts the added nodes as replacements, so that their order records them as such.
    pub(super) fn record(&self, draft: &mut Draft<'_>) {
        self.added.iter().for_each(|(group, nodes)| draft.count_as_replacements(*group, *nodes));
    }
}

/// Nodes that are proposed for a swap. They must all have the same policy and mode.
pub(super) struct Proposal<'o> {
    pub members: &'o [GroupNode<'o>],
    /// Headroom placeholders that must find room together with the nodes' pods.
    pub headroom: &'o [Arc<Pod>],
    /// The hourly price of the swap's old nodes that have already started to evict pods.
    pub released: f64,
    /// The hourly price of the new nodes that the swap has already ordered.
    pub spent: f64,
}

impl<'o> Proposal<'o> {
    /// A proposal for a swap that has not started.
    pub(super) fn new(members: &'o [GroupNode<'o>]) -> Self {
        Self { members, headroom: &[], released: 0.0, spent: 0.0 }
    }

    /// Takes the nodes out of the simulation and places their pods. If no replacement is found, nothing is changed.
    pub(crate) fn try_replacement(
        &self,
        context: &PassContext<'_>,
        draft: &mut Draft<'_>,
    ) -> Option<Replacement> {
        let pods = self.pods(context.cluster, draft);
        self.constraints(&context.groups)
            .iter()
            .find_map(|constraints| self.try_within(constraints, &pods, context, draft))
    }

    /// Whether the nodes' pods could be placed at any price. This changes nothing.
    pub(crate) fn is_possible(&self, context: &PassContext<'_>, draft: &mut Draft<'_>) -> bool {
        let Some(floor) = self.floor() else { return false };
        let (constraints, savepoint) =
            (Constraints { priorities: floor..=i32::MAX, ceiling: None }, draft.save());
        let replacement = self.try_within(&constraints, &self.pods(context.cluster, draft), context, draft);
        draft.restore(savepoint);
        replacement.is_some()
    }

    fn pods(&self, cluster: &Cluster, draft: &Draft<'_>) -> Vec<Arc<Pod>> {
        let mut pods = self.headroom.to_vec();
        for member in self.members {
            let cutoff = member.group.expendable_below();
            let placed =
                draft.simulation.host(member.host).placed().iter().filter(|pod| pod.is_placeholder());
            let moving = member.pods.iter().filter(|pod| needs_room(pod, cutoff));
            pods.extend(moving.chain(placed).map(|pod| cluster.successor(pod)));
        }
        pods
    }

    fn shares_currency_with(&self, group: &GroupView<'_>) -> bool {
        self.members.iter().all(|member| member.group.prices.shares_currency_with(&group.prices))
    }

    fn floor(&self) -> Option<i32> {
        self.members.iter().map(|member| member.group.priority()).max()
    }

    /// The constraints to try, in order. First comes a move to a higher priority at any price. Then a saving is sought
    /// at each priority, down to that of the old nodes.
    fn constraints(&self, groups: &Groups<'_>) -> Vec<Constraints> {
        let own = || self.members.iter().map(|member| member.group);
        let Some(floor) = self.floor() else { return Vec::new() };
        let tops: BTreeSet<_> =
            self.candidate_groups(groups).map(|group| group.priority()).chain([floor]).collect();
        let top = tops.last().copied().unwrap_or(floor);
        let mut constraints = Vec::new();
        if top > floor && own().all(|group| group.settings.scale_down.return_to_preferred) {
            constraints.push(Constraints { priorities: floor + 1..=top, ceiling: None });
        }
        if self
            .members
            .iter()
            .all(|member| member.may_get_cheaper() && self.shares_currency_with(member.group))
        {
            let has_spot = self.members.iter().any(|it| it.group.prices.fluctuates(it.node));
            let least = if has_spot { MIN_SPOT_SAVINGS_PERCENT } else { 0 };
            let percent =
                own().map(|group| group.settings.scale_down.min_savings_percent).fold(least, u32::max);
            let price =
                self.released + self.members.iter().map(|it| it.group.steady_price_of(it.node)).sum::<f64>();
            // A saving of exactly `minSavingsPercent` is enough, but a saving of zero never is.
            let ceiling =
                Some(price * (1.0 - f64::from(percent) / 100.0 + 1e-9).min(1.0 - 1e-6) - self.spent);
            constraints.extend(
                tops.range(floor..).rev().map(|top| Constraints { priorities: floor..=*top, ceiling }),
            );
        }
        constraints
    }

    /// The groups that may grow for the swap. Groups of the old nodes' own kind are left out, because replacing like
    /// with like saves money only if the scheduler packs more tightly than it did before.
    fn candidate_groups<'g>(&self, groups: &'g Groups<'g>) -> impl Iterator<Item = &'g GroupView<'g>> {
        let own = self.members[0].group;
        groups.of_policy(own.policy).filter(move |group| {
            group.mode == own.mode
                && !group.is_atomic()
                && self.members.iter().all(|member| member.group.kind() != group.kind())
        })
    }

    fn try_within(
        &self,
        Constraints { priorities, ceiling }: &Constraints,
        pods: &[Arc<Pod>],
        context: &PassContext<'_>,
        draft: &mut Draft<'_>,
    ) -> Option<Replacement> {
        let groups = &context.groups;
        let is_affordable = |group: &GroupView<'_>| {
            ceiling.is_none_or(|most| {
                group.prices.most.is_some_and(|price| price <= most) && self.shares_currency_with(group)
            })
        };
        let candidates = self
            .candidate_groups(groups)
            .filter(|group| priorities.contains(&group.priority()) && is_affordable(group));
        let candidates: Vec<_> = candidates.collect();
        let savepoint = draft.save();
        self.members.iter().for_each(|member| draft.simulation.drain(member.host));
        let stage = PassStage::of(self.members[0].group.mode);
        let hosts = draft.usable_hosts(|host, group| {
            let group = group.map(|group| &groups[group]).filter(|group| stage.sees(group.mode));
            !host.node.has_soft_taint && group.is_some_and(|group| group.priority() >= *priorities.start())
        });
        let request = PlacementRequest {
            need: Need::Optional,
            pods,
            hosts: &hosts,
            candidate_groups: &candidates,
            options: SEARCH,
        };
        let placement = request.place(context, draft);
        let added = draft.added_since(&savepoint);
        let price: f64 =
            added.iter().map(|(group, nodes)| groups[*group].highest_price() * f64::from(*nodes)).sum();
        // Once part of a swap has been drained, the rest continues at any price, as long as it needs no further node.
        let pays = ceiling.is_none_or(|most| price <= most) || (added.is_empty() && self.released > 0.0);
        if placement.first_unplaced().is_none() && pays {
            return Some(Replacement { placement, added });
        }
        draft.restore(savepoint);
        None
    }
}
