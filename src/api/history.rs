//! The history of what Tidegate did and what that cost, as it is stored in ConfigMaps.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::Time;

/// The newest part of the history, and the totals since its start. No decision reads it.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct History {
    /// The entries that are in no page yet, oldest first.
    pub entries: Vec<HistoryEntry>,
    /// How many pages have been stored, including those that later ones have overwritten.
    pub pages: u64,
    /// The removals that are under way, by the UID of their node.
    pub removals: BTreeMap<String, HistoryEntry>,
    /// By `template/group`.
    pub totals: BTreeMap<String, GroupTotals>,
    /// By policy: the hourly price of the new nodes that overlap with leaving ones. It is negative while nodes that
    /// were lost have not been replaced.
    pub overlap: BTreeMap<String, f64>,
}

/// Older entries, which never change again.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct HistoryPage {
    pub number: u64,
    pub entries: Vec<HistoryEntry>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct HistoryEntry {
    pub time: Time,
    /// When a removal ended.
    pub ended: Option<Time>,
    pub action: HistoryAction,
    /// One word, such as `PendingPods` or `Underutilized`.
    pub cause: String,
    pub detail: Option<String>,
    pub policy: String,
    pub template: String,
    pub group: String,
    pub node: Option<String>,
    /// The provider's ID of the node's machine, or of a machine that never became a node.
    pub instance: Option<String>,
    pub nodes: u32,
    /// The price of one node.
    pub hourly_price: f64,
    pub hourly_cost_change: f64,
    /// The first of the pods concerned, as `namespace/name`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pods: Vec<String>,
    pub pod_count: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum HistoryAction {
    Ordered,
    /// The size was lowered by machines that were never launched.
    Cancelled,
    /// An order or a launch failed.
    Failed,
    Removing,
    Removed,
    Repairing,
    Repaired,
    CalledOff,
}

impl fmt::Display for HistoryAction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// What one group has cost and saved. The sums are brought up to date only when a rate changes, so an idle cluster
/// causes no write.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct GroupTotals {
    pub policy: String,
    pub template: String,
    pub group: String,
    pub since: Time,
    pub nodes_ordered: u64,
    pub nodes_cancelled: u64,
    pub nodes_removed: u64,
    /// The price of the machines that have been launched.
    pub hourly_cost: f64,
    /// The price of the nodes that were removed to save money, and that the policy has not needed again.
    pub realized_hourly_savings: f64,
    /// How many removed nodes those savings come from.
    pub saved_nodes: u32,
    /// The sums of the two rates over time, up to `as_of`.
    pub cost: f64,
    pub saved: f64,
    pub as_of: Time,
    /// How many nodes the next pass finds if none joins or is lost. `None` while no template has the group.
    pub expected_nodes: Option<i64>,
    /// The time of the newest order that has an entry.
    pub last_order: Option<Time>,
}

impl GroupTotals {
    /// Adds the time since `as_of` to the sums, at the present rates.
    pub fn advance_to(&mut self, now: Time) {
        let hours = (now - self.as_of).as_seconds_f64().max(0.0) / 3600.0;
        self.cost += self.hourly_cost * hours;
        self.saved += self.realized_hourly_savings * hours;
        self.as_of = self.as_of.max(now);
    }
}

impl History {
    /// Each group's totals, with their sums up to this time.
    pub fn totals_at(&self, now: Time) -> Vec<GroupTotals> {
        let mut totals: Vec<_> = self.totals.values().cloned().collect();
        totals.iter_mut().for_each(|totals| totals.advance_to(now));
        totals
    }
}
