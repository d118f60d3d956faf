//! What each group costs, and what its removals have saved.
//!
//! A node that was removed to save money saves its price for as long as its policy does without it. When the policy's
//! groups gain a node, its price comes off the savings again, unless it only takes the place of one that left for
//! another reason. So a roll, a repair and an interruption neither save nor cost anything.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::removals::is_terminated;
use crate::{
    api::{GroupTotals, History, HistoryAction, HistoryEntry, Mode, RemovalReason, Time},
    model::Fault,
    planner::{context::PassContext, groups::GroupView, ownership::name_of, round_price},
};

/// How long the totals of a group outlive its template and its savings.
const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 3600);

/// How a policy's nodes stand in one pass. Each amount is an hourly price.
#[derive(Default)]
struct PolicyNodes {
    /// The groups that have gained nodes since the last pass, by their keys: how many, and their price.
    gained: BTreeMap<String, (u32, f64)>,
    /// The nodes that are leaving or broken, whose replacements may come before they go.
    leaving: f64,
    /// The machines that are no nodes yet, which may be replacements that come after the old nodes went.
    coming: f64,
}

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

fn set_cost(totals: &mut GroupTotals, cost: f64, now: Time) {
    if round_price(cost) != totals.hourly_cost {
        totals.advance_to(now);
        totals.hourly_cost = round_price(cost);
    }
}

fn add_savings(totals: &mut GroupTotals, change: f64, now: Time) {
    let savings = round_price(totals.realized_hourly_savings + change).max(0.0);
    if savings != totals.realized_hourly_savings {
        totals.advance_to(now);
        totals.realized_hourly_savings = savings;
    }
    if savings == 0.0 {
        totals.saved_nodes = 0;
    }
}

/// Accounts for a node whose removal has ended.
pub(super) fn count_removal(history: &mut History, entry: &HistoryEntry, now: Time) {
    let totals = of_entry(history, entry);
    let Some(expected) = totals.expected_nodes.filter(|_| entry.action != HistoryAction::CalledOff) else {
        return;
    };
    totals.expected_nodes = Some(expected - 1);
    if RemovalReason::SAVING.iter().any(|reason| reason.to_string() == entry.cause) {
        totals.saved_nodes += 1;
        add_savings(totals, entry.hourly_price, now);
    } else {
        *history.overlap.entry(entry.policy.clone()).or_default() -= entry.hourly_price;
    }
}

pub(super) fn follow(history: &mut History, context: &PassContext<'_>) {
    let (now, mut seen, mut policies) = (context.now(), BTreeSet::new(), BTreeMap::<_, PolicyNodes>::new());
    for group in context.groups.iter() {
        let (key, nodes) = (key_of(group), policies.entry(group.policy_name()).or_default());
        if group.mode == Mode::Active && group.size() > 0 && !history.totals.contains_key(&key) {
            let totals = new(group.policy_name(), group.template_name(), &group.cloud.id.name, now);
            history.totals.insert(key.clone(), totals);
        }
        let Some(totals) = history.totals.get_mut(&key) else { continue };
        if !matches!(group.cloud.fault, Some(Fault::Unreadable(_))) {
            let change = observe(totals, group, &history.removals, nodes, context);
            *history.overlap.entry(totals.policy.clone()).or_default() += change;
        }
        seen.insert(key);
    }
    history.totals.retain(|key, totals| {
        if seen.contains(key) || is_out_of_sight(&totals.template, context) {
            return true;
        }
        if totals.expected_nodes.take().is_some() {
            totals.advance_to(now);
            set_cost(totals, 0.0, now);
        }
        // A template that a swap has emptied may go, and the policy still does without its nodes.
        if !context.inputs.templates.iter().any(|it| it.template.spec.policy_name == totals.policy) {
            add_savings(totals, -totals.realized_hourly_savings, now);
        }
        totals.realized_hourly_savings > 0.0 || now < totals.as_of + KEPT_FOR
    });
    let History { overlap, totals, .. } = history;
    overlap.retain(|policy, overlap| {
        let mut own: Vec<_> = totals.iter_mut().filter(|(_, it)| it.policy == *policy).collect();
        if let Some(nodes) = policies.get(policy.as_str()) {
            let growth = (*overlap - nodes.leaving).max(0.0);
            *overlap = round_price((*overlap - growth).max(-nodes.coming));
            deduct(growth, &nodes.gained, &mut own, now);
        }
        *overlap != 0.0 && !own.is_empty()
    });
}

/// Whether the template exists, although this pass has no view of its groups.
fn is_out_of_sight(template: &str, PassContext { inputs, .. }: &PassContext<'_>) -> bool {
    let state = inputs.templates.iter().find(|it| name_of(&*it.template) == template);
    state.is_some_and(|it| {
        it.read_groups().is_none() || !inputs.policies.contains_key(&it.template.spec.policy_name)
    })
}

/// Returns the price of the nodes that the group has gained since the last pass. It is negative if some were lost.
fn observe(
    totals: &mut GroupTotals,
    group: &GroupView<'_>,
    removals: &BTreeMap<String, HistoryEntry>,
    policy: &mut PolicyNodes,
    context: &PassContext<'_>,
) -> f64 {
    group.policy_name().clone_into(&mut totals.policy);
    set_cost(totals, group.launched_hourly_cost(), context.now());
    let mut nodes: Vec<_> = group.nodes().map(|(node, _)| node).filter(|node| !is_terminated(node)).collect();
    let leaving = nodes.iter().filter(|it| context.inputs.is_leaving(it) || it.replace_diagnosis().is_some());
    policy.leaving += leaving.map(|node| group.price_of(node)).sum::<f64>();
    // A node that has left its group counts until its removal has ended, and is then accounted for with that.
    let own = removals.iter().filter(|(_, it)| it.group == totals.group && it.template == totals.template);
    let mut absent: BTreeMap<_, _> = own.collect();
    nodes.iter().for_each(|node| _ = absent.remove(&node.uid));
    policy.leaving += absent.values().map(|entry| entry.hourly_price).sum::<f64>();
    let count = (nodes.len() + absent.len()) as i64;
    policy.coming += (i64::from(group.size()) - count).max(0) as f64 * group.expected.price;
    let gained = count - totals.expected_nodes.replace(count).unwrap_or(count);
    if gained <= 0 {
        return gained as f64 * group.expected.price;
    }
    nodes.sort_by_key(|node| Reverse(node.created));
    let price = nodes.iter().take(gained as usize).map(|node| group.price_of(node)).sum();
    policy.gained.insert(key_of(group), (gained as u32, price));
    price
}

/// Takes the price of a policy's growth off the savings of its groups.
fn deduct(
    mut growth: f64,
    gained: &BTreeMap<String, (u32, f64)>,
    groups: &mut [(&String, &mut GroupTotals)],
    now: Time,
) {
    // A node that returns to its group takes back what it saved, however the price has moved since.
    for (key, totals) in groups.iter_mut().filter(|(_, totals)| totals.saved_nodes > 0) {
        let Some(&(nodes, price)) = gained.get(*key).filter(|(_, price)| *price <= growth + 1e-6) else {
            continue;
        };
        let returned = nodes.min(totals.saved_nodes);
        let share = f64::from(returned) / f64::from(totals.saved_nodes);
        growth = (growth - price * f64::from(returned) / f64::from(nodes)).max(0.0);
        totals.saved_nodes -= returned;
        add_savings(totals, -share * totals.realized_hourly_savings, now);
    }
    for (_, totals) in groups {
        let deducted = growth.min(totals.realized_hourly_savings);
        growth -= deducted;
        add_savings(totals, -deducted, now);
    }
}
