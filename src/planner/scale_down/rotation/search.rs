//! Starts the rotations that the budgets, the trials and the nodes' pods allow.

use super::{
    awaited_pods, due_reason,
    room::{Rooms, is_full},
};
use crate::{
    api::RemovalReason,
    model::OtherRollout,
    planner::{
        groups::{GroupIndex, GroupView, Machine, MachineState, TrialState},
        index::IndexVec,
        scale_down::{
            budget::Load,
            candidate::GroupNode,
            guards,
            pod_budgets::PodBudgets,
            search::Search,
            stay::StayReason,
            surplus::{Surplus, Surpluses},
        },
    },
};

/// A node that is to be rotated.
struct DueNode<'p> {
    member: GroupNode<'p>,
    machine: &'p Machine<'p>,
    reason: RemovalReason,
}

/// What this pass knows of one group's rotations so far.
#[derive(Clone, Copy)]
struct Progress {
    /// A node is leaving in a roll.
    is_rolling: bool,
    /// A node is leaving whose successor is launched only afterwards.
    is_relaunching: bool,
}

pub(in crate::planner::scale_down) fn start_rotations(
    search: &mut Search<'_, '_>,
    surpluses: &mut Surpluses,
) {
    let (context, due) = (search.context, due_nodes(search));
    if due.is_empty() {
        return;
    }
    let (rooms, inputs) = (Rooms::new(context), context.inputs);
    let mut progress = context.groups.map(|group| Progress {
        is_rolling: group
            .nodes()
            .any(|(node, _)| inputs.removal_reason(node).is_some_and(RemovalReason::is_roll)),
        is_relaunching: group.nodes().any(|(node, _)| {
            node.removal_record.as_ref().map_or(inputs.begun.contains_key(&node.name), |it| it.keeps_size())
        }),
    });
    for due in due {
        let DueNode { member: GroupNode { group, node, instance, pods, .. }, reason, .. } = due;
        let roll_stay = reason.is_roll().then(|| roll_stay(group, &progress, search)).flatten();
        let progress = &mut progress[group.index];
        let outcome = check(&due, roll_stay, search).and_then(|()| {
            let savepoint = search.draft.save();
            let room = make_room(&due, *progress, &rooms, &mut surpluses[group.index], search);
            room.inspect_err(|_| search.draft.restore(savepoint))
        });
        match outcome {
            Ok(relaunches) => {
                search.budgets.take(group.policy_name(), &[reason], Load::of(pods));
                pods.iter().for_each(|pod| search.budgets.pods.spend(pod));
                progress.is_rolling |= reason.is_roll();
                progress.is_relaunching |= relaunches;
                search.decisions.remove(node, instance, group, reason, context.now()).relaunches = relaunches;
                search.decisions.rotated.insert(node.name.clone());
            }
            Err(stay) => _ = search.decisions.unrotated.insert(node.name.clone(), stay),
        }
    }
}

/// Requests come first, and then the oldest nodes. A node that would have to wait for a Job comes after the others,
/// and one whose rotation was called off comes last.
fn due_nodes<'p>(search: &Search<'p, '_>) -> Vec<DueNode<'p>> {
    let (context, now) = (search.context, search.context.now());
    let mut all = Vec::new();
    for group in context.groups.planned_in(search.stage) {
        for (node, machine) in group.nodes() {
            let Some(reason) = due_reason(node, group, now) else { continue };
            // Scale-down and repairs see to an outdated node that is down.
            let is_settled = machine.state == MachineState::Ready
                || (machine.state == MachineState::Unready && !reason.is_roll());
            if is_settled && !search.repairs.is_candidate(&node.name) {
                all.extend(GroupNode::of(machine, group, search.draft).map(|member| DueNode {
                    member,
                    machine,
                    reason,
                }));
            }
        }
    }
    all.sort_by_cached_key(|DueNode { member, reason, .. }| {
        let has_job = awaited_pods(member, *reason, context).next().is_some();
        let last_tried = search.memory.rotated.expiry(&member.node.name, now);
        (reason.is_roll(), last_tried, has_job, member.node.created, member.host)
    });
    all
}

/// Fails with the reason if the node must stay for now, however much room there is.
fn check(
    due: &DueNode<'_>,
    roll_stay: Option<StayReason>,
    search: &mut Search<'_, '_>,
) -> Result<(), StayReason> {
    let (DueNode { member, machine, reason }, context) = (due, search.context);
    let GroupNode { group, node, pods, host, .. } = *member;
    let shrink_blocker = || group.shrink_blocker().map(|why| StayReason::GroupBusy(why.into()));
    let stay = (guards::cluster_stay(group, context).or_else(shrink_blocker))
        .or_else(|| guards::protection(node, machine, group))
        .or(roll_stay);
    stay.map_or(Ok(()), Err)?;
    guards::may_try_again(node, &context.clock, search.memory)?;
    guards::may_write(node, group, context)?;
    if let Some(unfinished) = search.check_pods(member, *reason)? {
        // A pod this old would probably outlast the removal's wait, and hold its place in the budget meanwhile.
        let timeout = group.settings.drain.timeout.get();
        if awaited_pods(member, *reason, context).any(|pod| context.clock.has_passed(pod.created + timeout)) {
            return Err(unfinished);
        }
    }
    if search.budgets.left(group.policy_name(), *reason, Load::of(pods)) == 0 {
        return Err(StayReason::Budget);
    }
    search.check_budgets(member, *reason, PodBudgets::blocker)?;
    // The pods of a node that is down are lost already.
    if node.is_up() {
        guards::may_expect_successors(pods, context.cluster)?;
    }
    if search.draft.is_booked(host) {
        Err(StayReason::Booked)
    } else if search.draft.is_awaited(host) {
        Err(StayReason::AwaitsPods)
    } else if !group.is_fresh() || group.cloud.must_fill_first() || group.ledger.incomplete {
        Err(StayReason::Stale)
    } else {
        Ok(())
    }
}

/// Why the group's roll takes no further node at present.
///
/// A policy has one trial at a time, and none after a failed one, because its groups may share an image and workloads.
fn roll_stay(
    group: &GroupView<'_>,
    progress: &IndexVec<GroupIndex, Progress>,
    search: &Search<'_, '_>,
) -> Option<StayReason> {
    let hold_by = |other: &GroupView<'_>| match &other.trial {
        TrialState::Failed(_) => Some(StayReason::OtherRollStopped(other.cloud.id.name.clone())),
        TrialState::Passed => None,
        TrialState::Running(Some(_)) => Some(StayReason::AwaitsTrial),
        _ => progress[other.index].is_rolling.then_some(StayReason::AwaitsTrial),
    };
    match (&group.trial, &group.cloud.other_rollout) {
        (TrialState::Failed(why), _) => Some(StayReason::RollStopped(why.clone())),
        (_, Some(OtherRollout::Running(why) | OtherRollout::Unknown(why))) => {
            Some(StayReason::OtherRollout(why.clone()))
        }
        (TrialState::Passed, _) => None,
        _ => search.context.groups.of_policy_in(group.policy, search.stage).find_map(hold_by),
    }
}

/// Places the node's pods in the draft. Returns whether the group must keep its size, and so launches the node's
/// successor only afterwards. That is so where it is at its minimum and cannot grow.
fn make_room(
    DueNode { member, machine, reason }: &DueNode<'_>,
    progress: Progress,
    rooms: &Rooms<'_>,
    surplus: &mut Surplus,
    search: &mut Search<'_, '_>,
) -> Result<bool, StayReason> {
    let (group, now, draft) = (member.group, search.context.now(), &mut *search.draft);
    let added_before = draft.additions(group).len();
    // A node that is leaving will free a place in the group, which is better than moving pods twice.
    let placement = rooms.find(member, *reason, now, !(reason.is_roll() && progress.is_rolling), draft)?;
    let counts_as = if machine.state == MachineState::Ready { *reason } else { RemovalReason::Unhealthy };
    let less = surplus.without(counts_as).filter(|_| !group.is_atomic());
    let relaunches = if less.is_some() || draft.additions(group).len() > added_before {
        false
    } else if !is_full(group, draft, now) && draft.may_grow(group, &group.expected.resources(), now) {
        draft.add_node(group);
        false
    } else if !is_full(group, draft, now) {
        return Err(StayReason::MinSize(group.min_size));
    } else if progress.is_rolling || progress.is_relaunching || group.machines.has_any_coming() {
        return Err(StayReason::AwaitsRoom);
    } else {
        true
    };
    *surplus = less.unwrap_or(*surplus);
    placement.hosts().for_each(|host| draft.await_pods_on(host));
    Ok(relaunches)
}
