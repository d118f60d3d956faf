//! Searches for the next swap, among a few of a policy's nodes in each pass.

use std::time::Duration;

use rustc_hash::FxHashSet;

use super::{
    budget::Load, candidate::GroupNode, guards, pod_budgets::PodBudgets, search::Search, stay::StayReason,
    surplus::Surpluses, swap::is_being_swapped, swap_choice,
};
use crate::{
    api::{
        Phase,
        RemovalReason::{Replaced, Underutilized},
        Time,
    },
    model::Node,
    planner::{
        context::PassContext,
        groups::{GroupIndex, GroupView, MachineState},
        memory::ScaleDownMemory,
        stage::PassStage,
    },
};

/// How many nodes are examined together.
const BATCH: usize = 64;
/// A node for which no swap was found is examined again after `unneededFor`, clamped to these bounds.
const PAUSE: [Duration; 2] = [Duration::from_secs(5), Duration::from_secs(300)];
const REMEMBERED_FOR: Duration = Duration::from_secs(3600);
/// How long the drain of another node delays the search.
const DRAIN_PATIENCE: Duration = Duration::from_secs(300);

/// When the batch is next due to be examined. `None` if it has a node that was not examined lately.
fn due(batch: &[GroupNode<'_>], memory: &ScaleDownMemory, now: Time) -> Option<Time> {
    let due = |it: &GroupNode<'_>| {
        let examined = memory.examined.expiry(&it.node.name, now)? - REMEMBERED_FOR;
        Some(examined + it.group.settings.scale_down.unneeded_for.get().clamp(PAUSE[0], PAUSE[1]))
    };
    batch.iter().map(due).min().flatten()
}

pub(super) fn search_swaps(search: &mut Search<'_, '_>, surpluses: &Surpluses) {
    let context = search.context;
    for (name, policy) in &context.inputs.policies {
        let groups: Vec<_> = context.groups.of_policy_in(policy, search.stage).collect();
        let candidates = candidates(&groups, search);
        let is_in_doubt = groups.iter().any(|group| group.trial.casts_doubt());
        let doubt = is_in_doubt.then_some("no node is swapped while a roll is on trial or has stopped");
        if let Some(why) = doubt.or_else(|| forbidding_setting(name, &groups, search)) {
            search.decisions.unswapped.extend(candidates.iter().map(|it| (it.node.name.clone(), why)));
        }
        let allowed = search.budgets.left(name, Replaced, Load::Occupied) as usize;
        if !candidates.is_empty() && allowed > 0 && !is_in_doubt && !is_moving_pods(&groups, search) {
            examine_due_batches(candidates, allowed, surpluses, search);
        }
    }
}

/// Begins at most one swap, of at most `allowed` nodes.
fn examine_due_batches(
    mut candidates: Vec<GroupNode<'_>>,
    allowed: usize,
    surpluses: &Surpluses,
    search: &mut Search<'_, '_>,
) {
    let (context, clock) = (search.context, &search.context.clock);
    // Batch similar nodes together. The batches depend only on the cluster, so an unchanged cluster yields no new swap.
    let class = |it: &GroupNode<'_>| (it.group.priority(), it.may_get_cheaper());
    let idle_cost =
        |it: &GroupNode<'_>| (it.group.steady_price_of(it.node) * (1.0 - it.utilization) * 1e6) as i64;
    candidates.sort_by_cached_key(|it| (class(it), -idle_cost(it), it.host));
    let batches = candidates.chunk_by(|a, b| class(a) == class(b)).flat_map(|alike| alike.chunks(BATCH));
    let mut batches: Vec<_> = batches.map(|batch| (due(batch, search.memory, clock.now), batch)).collect();
    batches.sort_by_key(|(due, _)| *due);
    let mut examined = 0;
    for (due, batch) in batches {
        if examined >= BATCH || due.is_some_and(|due| !clock.has_passed(due)) {
            break;
        }
        let is_free = |it: &&GroupNode<'_>| {
            guards::may_write(it.node, it.group, context).is_ok()
                && search.check_pods(it, Replaced) == Ok(None)
                && search.check_budgets(it, Replaced, PodBudgets::blocker).is_ok()
        };
        let free: Vec<_> = batch.iter().filter(is_free).cloned().collect();
        let may_go = |members: &[GroupNode<'_>]| {
            let of_group =
                |group: GroupIndex| members.iter().filter(|it| it.group.index == group).count() as u32;
            members.iter().all(|it| of_group(it.group.index) <= surpluses[it.group.index].ready)
                && search.budgets.pods.may_queue(members.iter().map(|it| it.pods))
        };
        let chosen = swap_choice::choose(&free, allowed, may_go, context, search.draft);
        // In DryRun, a batch with a swap is not recorded as examined. Otherwise each pass would show a different swap.
        if search.stage == PassStage::Active || chosen.is_empty() {
            for member in batch {
                search.memory.examined.remember_until(member.node.name.clone(), clock.now + REMEMBERED_FOR);
            }
            clock.wake_soon();
        }
        examined += if chosen.is_empty() { batch.len() } else { BATCH };
        begin_swap(&chosen, search);
    }
}

/// The budget or limit that keeps the policy from swapping any node.
fn forbidding_setting(
    policy: &str,
    groups: &[&GroupView<'_>],
    search: &Search<'_, '_>,
) -> Option<&'static str> {
    if search.budgets.forbids(policy, Replaced) {
        return Some("a budget allows no swap now");
    }
    let is_full = groups.iter().all(|group| search.draft.is_at_limit(group));
    is_full.then_some("the policy's limits have no room for a swap's new node")
}

/// Whether the policy is already moving pods. The scheduler would put those pods on a swap's new nodes, which are the
/// emptiest.
fn is_moving_pods(groups: &[&GroupView<'_>], search: &Search<'_, '_>) -> bool {
    let PassContext { inputs, clock, .. } = search.context;
    let is_draining = |node: &Node| {
        inputs.removal_reason(node) == Some(Underutilized)
            && node
                .removal_record
                .as_ref()
                .is_none_or(|it| it.phase <= Phase::Draining && !clock.has_passed(it.since + DRAIN_PATIENCE))
    };
    groups.iter().any(|group| {
        let mut begun = search
            .decisions
            .removals
            .iter()
            .filter(|(of, _)| *of == group.index && search.stage == PassStage::Active);
        group.replacements_on_order() > 0
            || begun.any(|(_, it)| it.removal_record.reason == Underutilized)
            || group.nodes().any(|(node, _)| is_being_swapped(node, inputs) || is_draining(node))
    })
}

/// The policy's swap candidates: the nodes that, for `unneededFor`, have stayed only because their pods need the room.
fn candidates<'p>(groups: &[&'p GroupView<'p>], search: &mut Search<'p, '_>) -> Vec<GroupNode<'p>> {
    let Search { context, draft, decisions, memory, .. } = search;
    let (clock, top) = (&context.clock, groups.iter().map(|group| group.priority()).max());
    let may_return =
        |group: &GroupView<'_>| group.settings.scale_down.return_to_preferred && Some(group.priority()) < top;
    let swaps = |group: &GroupView<'_>| {
        !group.is_atomic() && (group.settings.scale_down.replace_with_cheaper || may_return(group))
    };
    let swapping: Vec<_> = groups.iter().copied().filter(|group| swaps(group)).collect();
    let needed = decisions
        .stays
        .iter()
        .filter(|(.., stay)| matches!(stay, StayReason::NoRoom(_) | StayReason::Utilized { .. }));
    let needed: FxHashSet<_> =
        needed.take_while(|_| !swapping.is_empty()).map(|(_, node, _)| &node.name).collect();
    let mut candidates = Vec::new();
    for group in swapping {
        let (wait, may_shrink) =
            (group.settings.scale_down.unneeded_for.get(), guards::may_shrink(group, context, draft).is_ok());
        let sound =
            group.nodes().filter(|(node, it)| it.state == MachineState::Ready && node.diagnosis.is_none());
        let members = sound.filter(|(node, _)| needed.contains(&node.name));
        for member in members.filter_map(|(_, machine)| GroupNode::of(machine, group, draft)) {
            if (may_return(group) || member.may_get_cheaper())
                && clock
                    .has_passed(memory.replaceable.keep_running(member.node.name.clone(), clock.now) + wait)
                && may_shrink
                && !draft.is_booked(member.host)
                && !swap_choice::is_taken(&member, draft)
                && guards::may_move_pods(member.node, group, clock, memory).is_ok()
                && guards::may_expect_successors(member.pods, context.cluster).is_ok()
            {
                candidates.push(member);
            }
        }
    }
    candidates
}

fn begin_swap(members: &[GroupNode<'_>], search: &mut Search<'_, '_>) {
    let Search { context, budgets, decisions, .. } = search;
    decisions.stays.retain(|(_, node, _)| members.iter().all(|member| member.node.name != node.name));
    for member in members {
        budgets.take(member.group.policy_name(), &[Replaced], Load::Occupied);
        member.pods.iter().for_each(|pod| budgets.pods.spend(pod));
        decisions.unneeded.insert(member.node.name.clone());
        decisions.remove(member.node, member.instance, member.group, Replaced, context.now());
    }
}
