//! Keeps the [`History`]: an entry for each order, removal and repair, and what each group has cost and saved.
//!
//! A removal's entry follows the record on its Node, and an order is also in its group's ledger. So a crash between an
//! action and the write of the history loses no entry: the next leader finds both again.

mod entry;
mod orders;
mod removals;
mod totals;

pub use self::orders::ChangeEntry;
use super::context::PassContext;
use crate::api::{History, HistoryAction, HistoryEntry, Time};

/// `loaded` is when this leader read the history. It reports the orders that it has made since then itself.
pub(super) fn update(history: &mut History, loaded: Time, context: &PassContext<'_>) {
    orders::recover(history, loaded, context);
    for entry in removals::follow(history, context) {
        totals::count_removal(history, &entry, context.now());
        record(history, entry);
    }
    totals::follow(history, context);
}

/// Adds an entry that will not change again.
pub fn record(history: &mut History, entry: HistoryEntry) {
    let totals = totals::of_entry(history, &entry);
    match entry.action {
        HistoryAction::Ordered => {
            totals.nodes_ordered += u64::from(entry.nodes);
            totals.last_order = totals.last_order.max(Some(entry.time));
        }
        HistoryAction::Cancelled => totals.nodes_cancelled += u64::from(entry.nodes),
        HistoryAction::Removed | HistoryAction::Repaired => totals.nodes_removed += u64::from(entry.nodes),
        _ => {}
    }
    history.entries.push(entry);
}

/// Notes why the removal of the node with this UID is being called off.
pub fn explain_call_off(history: &mut History, node: &str, why: &str) {
    if let Some(entry) = history.removals.get_mut(node) {
        entry.detail = Some(entry::shortened(why));
    }
}
