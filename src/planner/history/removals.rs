//! The entries for removals and repairs, from the record on a Node until the Node is gone or the record is.

use std::time::Duration;

use super::entry;
use crate::{
    api::{History, HistoryAction, HistoryEntry, Phase, RemovalReason, RemovalRecord},
    model::{InstanceState, Node},
    planner::{context::PassContext, groups::GroupView},
};

/// A further removal gets its entry once one of these has ended.
const MAX_UNDER_WAY: usize = 1000;
/// Further removals only count their pods.
const MAX_NAMING_PODS: usize = 200;
/// A Node may go while the call to end its machine is under way, and the group still lists the machine as alive.
const TERMINATION_LAG: Duration = Duration::from_secs(60);

/// Opens an entry for each new removal, and returns the entries of those that have ended.
pub(super) fn follow(history: &mut History, context: &PassContext<'_>) -> Vec<HistoryEntry> {
    let mut ended = Vec::new();
    history.removals.retain(|uid, entry| {
        let node = entry.node.as_ref().and_then(|name| context.cluster.node(name));
        let Some(action) = outcome(entry, node.map(|it| &**it).filter(|node| node.uid == *uid), context)
        else {
            return true;
        };
        let hourly_cost_change =
            if action == HistoryAction::CalledOff { 0.0 } else { entry.hourly_cost_change };
        ended.push(HistoryEntry { action, ended: Some(context.now()), hourly_cost_change, ..entry.clone() });
        false
    });
    ended.sort_by_key(|entry| entry.time);
    for group in context.groups.iter() {
        for (node, _) in group.nodes().filter(|(node, _)| !is_terminated(node)) {
            let Some(record) = node.removal_record.as_deref() else { continue };
            let under_way = history.removals.len();
            match history.removals.get_mut(&node.uid) {
                // A notice from the cloud may take a removal over.
                Some(entry) if entry.cause != record.reason.to_string() => describe(entry, node, record),
                None if under_way < MAX_UNDER_WAY => {
                    let entry = open(node, record, group, under_way < MAX_NAMING_PODS, context);
                    history.removals.insert(node.uid.clone(), entry);
                }
                _ => {}
            }
        }
    }
    ended
}

pub(super) fn is_terminated(node: &Node) -> bool {
    node.removal_record.as_ref().is_some_and(|record| record.phase == Phase::Terminated)
}

/// `None` while the removal goes on. `node` is `None` if the Node is gone.
fn outcome(
    entry: &mut HistoryEntry,
    node: Option<&Node>,
    context: &PassContext<'_>,
) -> Option<HistoryAction> {
    if let Some(node) = node.filter(|node| !is_terminated(node)) {
        return node.removal_record.is_none().then_some(HistoryAction::CalledOff);
    }
    // A cloud's listing lags behind a machine that the cloud itself has taken away.
    if node.is_none() && entry.cause != RemovalReason::Interrupted.to_string() && runs_on(entry, context)? {
        let gone_since = *entry.ended.get_or_insert(context.now());
        if !context.clock.has_passed(gone_since + TERMINATION_LAG) {
            return None;
        }
        entry.detail = Some("its Node was deleted, and its machine runs on".into());
        return Some(HistoryAction::CalledOff);
    }
    Some(if entry.action == HistoryAction::Repairing {
        HistoryAction::Repaired
    } else {
        HistoryAction::Removed
    })
}

/// Whether the entry's machine has not been ended. `None` until a fresh read of its group can tell.
fn runs_on(entry: &HistoryEntry, context: &PassContext<'_>) -> Option<bool> {
    let mut groups = context.groups.iter();
    let Some(group) =
        groups.find(|it| it.template_name() == entry.template && it.cloud.id.name == entry.group)
    else {
        return (!context.inputs.is_unread(&entry.template)).then_some(false);
    };
    let instance = entry.instance.as_ref().and_then(|id| group.cloud.instance(id));
    let is_alive = instance.is_some_and(|it| {
        it.state == InstanceState::Alive && !group.cloud.awaiting_termination.contains(&it.id)
    });
    if is_alive { group.is_fresh().then_some(true) } else { Some(false) }
}

fn open(
    node: &Node,
    record: &RemovalRecord,
    group: &GroupView<'_>,
    names_pods: bool,
    context: &PassContext<'_>,
) -> HistoryEntry {
    let mut pods: Vec<_> =
        context.cluster.pods_on(&node.name).iter().filter(|pod| pod.is_workload()).collect();
    pods.sort_by_key(|pod| (&pod.identity.namespace, &pod.name));
    let mut entry = HistoryEntry {
        node: Some(node.name.to_string()),
        instance: Some(record.instance.clone()),
        nodes: 1,
        hourly_price: group.price_of(node),
        pod_count: pods.len() as u32,
        pods: if names_pods { entry::first_names(pods) } else { Vec::new() },
        ..entry::new(HistoryAction::Removing, "", group, record.since)
    };
    describe(&mut entry, node, record);
    if let Some(outdated) = group.outdated.get(&node.name).filter(|_| record.reason.is_roll()) {
        entry.detail = Some(entry::shortened(&outdated.cause));
    }
    entry
}

fn describe(entry: &mut HistoryEntry, node: &Node, record: &RemovalRecord) {
    let notice = || node.interruption.as_ref().map(ToString::to_string);
    let detail = match record.reason {
        RemovalReason::Unhealthy => {
            node.diagnosis.as_ref().map(|it| format!("it fails probe {} of {}", it.probe, it.policy))
        }
        RemovalReason::Requested => node.retire_reason.clone().or_else(notice),
        RemovalReason::Interrupted => notice(),
        _ => None,
    };
    // A group launches another machine in the place of one that its cloud takes away.
    let keeps_size = record.keeps_size() || record.reason == RemovalReason::Interrupted;
    entry.action = if record.repair.is_some() { HistoryAction::Repairing } else { HistoryAction::Removing };
    entry.cause = record.reason.to_string();
    entry.detail = detail.as_deref().map(entry::shortened);
    entry.hourly_cost_change = if keeps_size { 0.0 } else { -entry.hourly_price };
}
