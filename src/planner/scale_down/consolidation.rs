//! Removes the nodes whose pods fit on the others.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::{
    budget::Load,
    candidate::{Candidate, Unfinished},
    decisions::Decisions,
    guards,
    pod_budgets::PodBudgets,
    relocation::Relocation,
    search::Search,
    stay::StayReason,
    surplus::{Surplus, Surpluses},
};
use crate::{
    api::RemovalReason,
    model::Pod,
    planner::{scale_up::needs_room, steering::planned_successors},
    simulator::HostId,
};

/// Nodes that are removed together or not at all: a single node, or the nodes of an atomic group.
type Unit<'u, 'a> = &'u [Candidate<'a>];

/// Finds the unneeded nodes. Each one is left out of the simulation while later candidates are tried.
pub(super) fn consolidate(search: &mut Search<'_, '_>, surpluses: &mut Surpluses) {
    let candidates = candidates(search);
    // A candidate that must stay is as good a destination as any, and pods that go there need not move again.
    let may_go =
        |it: &&Candidate<'_>| it.pod_check.is_ok() && surpluses[it.group.index].without(it.reason).is_some();
    let hosts: Vec<_> = candidates.iter().filter(may_go).map(|candidate| candidate.host).collect();
    // No saving is worth moving pods to a node that a roll is still trying, or has found wanting.
    let doubted = search.context.groups.iter().filter(|group| group.trial.casts_doubt());
    let doubted =
        doubted.flat_map(|group| group.nodes().filter(|(node, _)| group.roll_reason(node).is_none()));
    let doubted = doubted.filter_map(|(node, _)| search.draft.simulation.host_of(&node.name)).collect();
    let mut relocation = Relocation::new(&search.draft.simulation, &hosts, &doubted);
    for unit in candidates.chunk_by(|a, b| a.group.index == b.group.index && a.group.is_atomic()) {
        let (group, now) = (unit[0].group, search.context.now());
        let decision = surplus_without(unit, surpluses[group.index], search.decisions).and_then(|less| {
            let Vacated { moved, unfinished } = vacate(unit, &mut relocation, search)?;
            surpluses[group.index] = less;
            search.decisions.unneeded.extend(unit.iter().map(|it| it.node.name.clone()));
            release(unit, unfinished, search).map(|()| moved)
        });
        for candidate in unit {
            match &decision {
                Ok(moved) => {
                    let Candidate { reason, .. } = *candidate;
                    let own = moved.iter().filter(|(pod, _)| pod.node() == Some(&candidate.node.name));
                    search
                        .decisions
                        .remove(candidate.node, candidate.instance, group, reason, now)
                        .successors =
                        planned_successors(own.map(|(pod, host)| (pod, *host)), &search.draft.simulation);
                }
                Err(stay) => search.decisions.keep(candidate.node, group, stay.clone()),
            }
        }
    }
}

/// The candidates, in the order in which to try them. Empty nodes come first. Then come nodes that were already
/// unneeded, which keeps the choice stable, and then those whose unused room costs the most. Nodes with unfinished pods
/// or a failed write come after the others, and the nodes of each atomic group come last, together.
fn candidates<'p>(search: &mut Search<'p, '_>) -> Vec<Candidate<'p>> {
    let context = search.context;
    let mut candidates = Vec::new();
    for group in context.groups.planned_in(search.stage) {
        let settling: FxHashSet<_> = group.arrivals.iter().filter_map(|it| Some(&it.node?.name)).collect();
        for (node, machine) in group.nodes() {
            if (node.diagnosis.is_some() && search.repairs.is_candidate(&node.name))
                || search.decisions.rotated.contains(&node.name)
            {
                continue;
            }
            let by_others =
                node.is_leaving() && !node.deleting && context.inputs.removal_reason(node).is_none();
            match Candidate::of(machine, group, settling.contains(&node.name), search.draft) {
                Some(Ok(mut candidate)) => {
                    candidate.note_unfinished(context, search.memory);
                    candidate.pod_check = search.check_pods(&candidate, candidate.reason);
                    candidates.push(candidate);
                }
                Some(Err(stay)) => search.decisions.keep(node, group, stay),
                None if by_others => search.decisions.keep(node, group, StayReason::LeavingByOthers),
                None => {}
            }
        }
    }
    candidates.sort_by_cached_key(|candidate| {
        let idle_cost = candidate.group.steady_price_of(candidate.node) * (1.0 - candidate.utilization);
        if candidate.group.is_atomic() {
            return (Some(candidate.group.index), [true; 5], 0, candidate.host);
        }
        // A node that runs a stream of short Jobs ranks as empty, so that it keeps its turn when another node is empty
        // for a moment.
        let is_streaming = candidate.unfinished == Unfinished::Stream;
        let later_if = [
            context.inputs.write_failures.contains_key(&candidate.node.name),
            candidate.reason == RemovalReason::Underutilized && !is_streaming,
            candidate.unfinished == Unfinished::LongRunning,
            candidate.unfinished == Unfinished::Running,
            candidate.unneeded_since(search.memory).is_none(),
        ];
        (None, later_if, -(idle_cost * 1e6) as i64, candidate.host)
    });
    candidates
}

/// How far the group would be above its minimum size without these nodes, or why it must keep them.
fn surplus_without(
    unit: Unit<'_, '_>,
    surplus: Surplus,
    decisions: &Decisions,
) -> Result<Surplus, StayReason> {
    let group = unit[0].group;
    if group.is_atomic() {
        let other =
            decisions.stays.iter().find(|(of, ..)| *of == group.index).map(|(_, node, _)| node.name.clone());
        // In a rollback, machines that are still coming need not be in the unit. They are removed later.
        if other.is_some() || (unit.len() < group.cloud.size as usize && !group.ledger.incomplete) {
            return Err(StayReason::NotWhole(other));
        }
    }
    let counts_as = |it: &Candidate<'_>| {
        if it.node.diagnosis.is_some() { RemovalReason::Unhealthy } else { it.reason }
    };
    unit.iter()
        .try_fold(surplus, |left, it| left.without(counts_as(it)))
        .ok_or(StayReason::MinSize(group.min_size))
}

struct Vacated {
    /// Each pod that needs room, with its destination.
    moved: Vec<(Arc<Pod>, HostId)>,
    /// Names a pod that must finish before the removal can start.
    unfinished: Option<StayReason>,
}

/// Moves the nodes' pods elsewhere in the simulation.
fn vacate(
    unit: Unit<'_, '_>,
    relocation: &mut Relocation,
    search: &mut Search<'_, '_>,
) -> Result<Vacated, StayReason> {
    let (group, context) = (unit[0].group, search.context);
    let hosts: Vec<_> = unit.iter().map(|it| it.host).collect();
    let is_destination = hosts.iter().any(|host| search.decisions.destinations.contains(host));
    // A pod that keeps the node is the reason that a user can act on.
    if is_destination && !group.ledger.incomplete && unit.iter().all(|it| it.pod_check.is_ok()) {
        return Err(StayReason::Destination);
    }
    let (mut unfinished, mut placeholders) = (None, Vec::new());
    for candidate in unit {
        let placed = search.draft.simulation.host(candidate.host).placed();
        placeholders.extend(placed.iter().filter(|pod| pod.is_placeholder()).cloned());
        if candidate.reason == RemovalReason::Underutilized || !placeholders.is_empty() {
            guards::may_move_pods(candidate.node, group, &context.clock, search.memory)?;
        }
        let stay = candidate.pod_check.clone()?;
        if !awaits_its_turn(candidate, search) {
            search.check_budgets(candidate, candidate.reason, PodBudgets::standing_blocker)?;
        }
        // Only a taint stops a stream of Jobs, so a stream does not delay the start of the removal. The removal then
        // waits for the last pod.
        unfinished = unfinished.or(stay.filter(|_| candidate.unfinished != Unfinished::Stream));
    }
    let (pods, cutoff) = (|| unit.iter().flat_map(|it| it.pods), group.expendable_below());
    // A Job's pod is never moved. Finding room for it shows that the Jobs that follow can do without the node.
    let is_streaming = unit.iter().any(|it| it.unfinished == Unfinished::Stream);
    let must_fit = |pod: &&Arc<Pod>| {
        needs_room(pod, cutoff) || (is_streaming && pod.is_workload() && pod.shape.priority >= cutoff)
    };
    // A partly launched atomic group is of no use to its pods. In a rollback, only pods whose disruption budget would
    // stop the drain need room first.
    let (movers, cluster) = (pods().filter(must_fit).chain(&placeholders), context.inputs.cluster);
    let movers = movers.filter(|pod| !group.ledger.incomplete || cluster.has_budget(pod));
    let successors = movers.map(|pod| cluster.successor(pod)).collect();
    let moved = relocation.vacate(&hosts, successors, &mut search.draft.simulation);
    let moved = moved.map_err(|stay| unfinished.clone().unwrap_or(stay))?;
    search.decisions.destinations.extend(moved.iter().map(|(_, host)| host));
    Ok(Vacated { moved, unfinished })
}

/// Whether the node stays unneeded although a disruption budget has none left, as it has none whenever another node's
/// pod has just been evicted. A budget that stays spent for as long as a drain may take is no longer waited for.
fn awaits_its_turn(candidate: &Candidate<'_>, search: &Search<'_, '_>) -> bool {
    let settings = &candidate.group.settings;
    let patience = settings.scale_down.wait_for(candidate.reason).get() + settings.drain.timeout.get();
    candidate.unneeded_since(search.memory).is_some_and(|since| search.context.now() < since + patience)
}

/// Starts the removal of unneeded nodes, unless a wait, a budget or the group's state delays it.
fn release(
    unit: Unit<'_, '_>,
    unfinished: Option<StayReason>,
    search: &mut Search<'_, '_>,
) -> Result<(), StayReason> {
    let (group, context) = (unit[0].group, search.context);
    let wait = |candidate: &Candidate<'_>| group.settings.scale_down.wait_for(candidate.reason).get();
    let due = unit.iter().map(|it| it.keep_unneeded(search.memory, context.now()) + wait(it)).max();
    if let Some(stay) = unfinished {
        return Err(stay);
    } else if let Some(until) =
        due.filter(|until| !group.ledger.incomplete && !context.clock.has_passed(*until))
    {
        return Err(StayReason::Unneeded { until });
    }
    unit.iter().try_for_each(|it| search.check_budgets(it, it.reason, PodBudgets::blocker))?;
    guards::may_shrink(group, context, search.draft)?;
    unit.iter().try_for_each(|it| guards::may_write(it.node, group, context))?;
    let mut saving = unit.iter().filter(|it| it.reason.can_wait());
    saving.try_for_each(|it| guards::may_expect_successors(it.pods, context.cluster))?;
    let reasons: Vec<_> = unit.iter().map(|it| it.reason).collect();
    let load = Load::of(unit.iter().flat_map(|it| it.pods));
    if reasons.contains(&RemovalReason::Underutilized) && search.swaps.is_awaited_in(group.policy_name()) {
        return Err(StayReason::AwaitsSwap);
    } else if reasons.iter().any(|reason| search.budgets.forbids(group.policy_name(), *reason)) {
        return Err(StayReason::ZeroBudget);
    } else if !search.budgets.take(group.policy_name(), &reasons, load) {
        return Err(StayReason::Budget);
    }
    unit.iter().flat_map(|it| it.pods).for_each(|pod| search.budgets.pods.spend(pod));
    Ok(())
}
