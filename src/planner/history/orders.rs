//! The entries for what a group's writer does: orders, cancels and failed launches.

use super::{entry, record, totals};
use crate::{
    api::{History, HistoryAction, HistoryEntry, Time},
    model::Order,
    planner::{
        Action, GroupChange, InstanceToEnd, Notice, context::PassContext, draft::Draft, groups::GroupView,
        round_price, writer::Progress,
    },
};

/// What the pass knows of a change, kept until the group's writer says how far the change got.
pub struct ChangeEntry {
    planned: HistoryEntry,
    notices: Vec<Notice>,
    endings: Vec<InstanceToEnd>,
}

impl ChangeEntry {
    pub(in crate::planner) fn new(
        change: &GroupChange,
        group: &GroupView<'_>,
        draft: &Draft<'_>,
        now: Time,
    ) -> Self {
        let (mut planned, mut endings) = (entry::new(HistoryAction::Failed, "", group, now), Vec::new());
        match &change.action {
            Some(Action::Grow { order, pods, .. }) => {
                planned = HistoryEntry {
                    pods: entry::first_names(pods),
                    pod_count: pods.len() as u32,
                    ..entry::new(HistoryAction::Ordered, cause(order, group, draft), group, now)
                };
            }
            Some(Action::Cancel { size }) => {
                let cancel = entry::new(HistoryAction::Cancelled, "NotLaunched", group, now);
                planned = resized(cancel, group.cloud.size, *size);
            }
            Some(Action::End(instances)) => endings.clone_from(instances),
            None => {}
        }
        Self { planned, notices: change.notices.clone(), endings }
    }

    /// The entries for what took effect. `is_done` says that the writer met no error.
    pub fn entries(self, progress: &Progress, is_done: bool, now: Time) -> Vec<HistoryEntry> {
        let Self { mut planned, notices, endings } = self;
        // The entry must not be older than the order in the ledger, or the next leader would add that again.
        planned.time = now;
        let failure = |cause: &str, detail: &str| HistoryEntry {
            action: HistoryAction::Failed,
            cause: cause.into(),
            detail: Some(entry::shortened(detail)),
            nodes: 0,
            hourly_cost_change: 0.0,
            ..planned.clone()
        };
        let notices = notices.iter().filter(|_| progress.is_ledger_stored);
        let mut entries: Vec<_> = notices.map(|it| failure(it.reason, &it.message)).collect();
        for ending in endings.into_iter().filter(|it| progress.ended.contains(&it.instance)) {
            entries.push(HistoryEntry {
                action: HistoryAction::Removed,
                cause: "Unregistered".into(),
                instance: Some(ending.instance),
                nodes: 1,
                hourly_cost_change: if ending.replace { 0.0 } else { -planned.hourly_price },
                ..planned.clone()
            });
        }
        match &progress.order {
            Some(Ok((before, wanted))) => entries.push(resized(planned, *before, *wanted)),
            Some(Err(refusal)) => entries.push(failure("FailedToScaleUpGroup", refusal)),
            None if is_done && planned.action == HistoryAction::Cancelled => entries.push(planned),
            None => {}
        }
        entries
    }
}

fn resized(entry: HistoryEntry, from: u32, to: u32) -> HistoryEntry {
    HistoryEntry {
        nodes: from.abs_diff(to),
        hourly_cost_change: round_price((f64::from(to) - f64::from(from)) * entry.hourly_price),
        detail: Some(format!("size set from {from} to {to}")),
        ..entry
    }
}

/// What the order is for. Of several purposes, the most urgent counts.
fn cause(order: &Order, group: &GroupView<'_>, draft: &Draft<'_>) -> &'static str {
    let hosts = || draft.additions(group).all().iter().flatten().map(|host| draft.simulation.host(*host));
    let pods = || hosts().flat_map(|host| host.placed()).filter(|pod| pod.is_workload());
    if pods().any(|pod| pod.node().is_none() && !pod.is_placeholder()) {
        "PendingPods"
    } else if order.replacements.is_some() {
        "Swap"
    } else if pods().any(|pod| pod.node().is_some()) {
        "LeavingNodes"
    } else if pods().next().is_some() {
        "ReservedRoom"
    } else {
        "MinSize"
    }
}

/// Adds the orders that took effect without an entry: those of a leader that crashed, and those whose reply was lost.
/// The ledger knows how many pods each was for, but not their names.
pub(super) fn recover(history: &mut History, loaded: Time, context: &PassContext<'_>) {
    for group in context.groups.iter() {
        for order in &group.stored_ledger.orders {
            let is_newly_confirmed = !order.confirmed && group.is_fresh() && group.cloud.size >= order.wanted;
            let is_unreported = is_newly_confirmed || (order.confirmed && order.at < loaded);
            let last = || history.totals.get(&totals::key_of(group))?.last_order;
            if is_unreported && last() < Some(order.at) {
                let pods = order.layouts.iter().map(|it| it.nodes * it.pods.values().sum::<u32>());
                let cause = if order.replacements.is_some() { "Swap" } else { "Unknown" };
                let entry = entry::new(HistoryAction::Ordered, cause, group, order.at);
                record(
                    history,
                    HistoryEntry { pod_count: pods.sum(), ..resized(entry, order.before, order.wanted) },
                );
            }
        }
    }
}
