//! What each group costs, and what its removals have saved.
//!
//! A node that was removed to save money saves its price for as long as its policy does without it. When the policy's
//! groups gain a node, its price comes off the savings again, unless it only takes the place of one that left for
//! another reason. So a roll, a repair and an interruption neither save nor cost anything.

use std::{collections::BTreeSet, time::Duration};

use super::removals::is_terminated;
use crate::{
    api::{GroupTotals, History, HistoryAction, HistoryEntry, Mode, RemovalReason, Time},
    model::Fault,
    planner::{context::PassContext, groups::GroupView, ownership::name_of, round_price},
};

/// How long the totals of a group outlive its template.
const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 3600);

pub(super) fn key_of(group: &GroupView<'_>) -> String {
    key(group.template_name(), &group.cloud.id.name)
}

fn key(template: &str, group: &str) -> String {
    format!("{template}/{group}")
}

fn new(policy: &str, template: &str, group: &str, now: Time) -> GroupTotals {
    let [policy, template, group] = [policy, template, group].map(String::from);
    GroupTotals { policy, template, group, since: now, as_of: now, ..GroupTotals::default() }
}

pub(super) fn of_entry<'h>(history: &'h mut History, entry: &HistoryEntry) -> &'h mut GroupTotals {
    let HistoryEntry { policy, template, group, time, .. } = entry;
    history.totals.entry(key(template, group)).or_insert_with(|| new(policy, template, group, *time))
}

fn set_rates(totals: &mut GroupTotals, cost: f64, savings: f64, now: Time) {
    let rates = (round_price(cost), round_price(savings));
    if rates != (totals.hourly_cost, totals.realized_hourly_savings) {
        totals.advance_to(now);
        (totals.hourly_cost, totals.realized_hourly_savings) = rates;
    }
}

/// Adds the price of a node that has been removed to save money.
pub(super) fn count_removal(history: &mut History, entry: &HistoryEntry, now: Time) {
    let saves = RemovalReason::SAVING.iter().any(|reason| reason.to_string() == entry.cause);
    let totals = of_entry(history, entry);
    if let Some(expected) = totals.expected_nodes.filter(|_| saves && entry.action == HistoryAction::Removed)
    {
        totals.expected_nodes = Some(expected - 1);
        set_rates(totals, totals.hourly_cost, totals.realized_hourly_savings + entry.hourly_price, now);
    }
}

pub(super) fn follow(history: &mut History, context: &PassContext<'_>) {
    let (now, mut seen, mut grown) = (context.now(), BTreeSet::new(), BTreeSet::new());
    for group in context.groups.iter() {
        let key = key_of(group);
        if group.mode == Mode::Active && group.size() > 0 && !history.totals.contains_key(&key) {
            let totals = new(group.policy_name(), group.template_name(), &group.cloud.id.name, now);
            history.totals.insert(key.clone(), totals);
        }
        let Some(totals) = history.totals.get_mut(&key) else { continue };
        if !matches!(group.cloud.fault, Some(Fault::Unreadable(_))) {
            let gained = observe(totals, group, now);
            *history.overlap.entry(totals.policy.clone()).or_default() += gained;
            grown.extend((gained > 0.0).then(|| key.clone()));
        }
        seen.insert(key);
    }
    let is_unread = |template: &str| {
        context
            .inputs
            .templates
            .iter()
            .any(|it| name_of(&*it.template) == template && it.read_groups().is_none())
    };
    history.totals.retain(|key, totals| {
        if seen.contains(key) || is_unread(&totals.template) {
            return true;
        }
        if totals.expected_nodes.take().is_some() {
            totals.advance_to(now);
            set_rates(totals, 0.0, 0.0, now);
        }
        now < totals.as_of + KEPT_FOR
    });
    deduct_new_nodes(history, &grown, now);
}

/// Returns the price of the nodes that the group has gained since the last pass, less that of those it has lost.
fn observe(totals: &mut GroupTotals, group: &GroupView<'_>, now: Time) -> f64 {
    let nodes = group.nodes().filter(|(node, _)| !is_terminated(node)).count() as i64;
    let gained = nodes - totals.expected_nodes.replace(nodes).unwrap_or(nodes);
    group.policy_name().clone_into(&mut totals.policy);
    set_rates(totals, group.hourly_cost(), totals.realized_hourly_savings, now);
    gained as f64 * group.expected.price
}

/// Takes the price of new nodes off their policy's savings, starting with the groups that have grown. As much of it as
/// the leaving nodes cost is held back, because a swap's new nodes come before its old ones go.
fn deduct_new_nodes(history: &mut History, grown: &BTreeSet<String>, now: Time) {
    let History { overlap, removals, totals, .. } = history;
    overlap.retain(|policy, overlap| {
        let leaving: f64 =
            removals.values().filter(|it| it.policy == *policy).map(|it| it.hourly_price).sum();
        let mut excess = (*overlap - leaving).max(0.0);
        *overlap = round_price(*overlap - excess);
        let mut own: Vec<_> = totals.iter_mut().filter(|(_, it)| it.policy == *policy).collect();
        own.sort_by_key(|(key, _)| !grown.contains(*key));
        for (_, totals) in &mut own {
            let deducted = excess.min(totals.realized_hourly_savings);
            excess -= deducted;
            set_rates(totals, totals.hourly_cost, totals.realized_hourly_savings - deducted, now);
        }
        *overlap != 0.0 && !own.is_empty()
    });
}
