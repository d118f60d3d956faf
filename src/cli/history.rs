//! `tidegate history`: each order, removal and repair, and what each group has cost and saved.

use std::fmt;

use anyhow::anyhow;
use chrono::Utc;
use clap::Args;
use serde::Serialize;

use super::{
    Format, block_on,
    kubeconfig::Kubeconfig,
    operator_namespace::connect,
    table::{counted, first_few, first_few_of, money, signed_money, table},
};
use crate::{
    api::{self, GroupTotals, HistoryAction, HistoryEntry, Time, to_the_second},
    cluster::{
        describe,
        history::{StoredHistory, read_all},
    },
    planner::round_price,
};

#[derive(Args)]
pub(crate) struct History {
    /// Only what happened after this: a time such as 2030-01-01T22:00:00Z, or how long ago, such as 12h
    #[arg(long, value_name = "DURATION|TIME", default_value = "24h", value_parser = moment)]
    since: Time,
    /// Only the groups of this AutoscalingPolicy
    #[arg(long, value_name = "NAME")]
    policy: Option<String>,
    /// Only this group, or the groups of this NodeGroupTemplate
    #[arg(long, value_name = "NAME")]
    group: Option<String>,
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
    /// Where the operator runs, if it has run in several namespaces
    #[arg(long, value_name = "NAME")]
    operator_namespace: Option<String>,
    #[command(flatten)]
    kubeconfig: Kubeconfig,
}

fn moment(text: &str) -> Result<Time, &'static str> {
    let ago = || Some(Utc::now() - text.parse::<api::Duration>().ok()?.get());
    (text.parse().ok().or_else(ago))
        .ok_or("write how long ago in hours or minutes, such as 48h, or a time such as 2030-01-01T22:00:00Z")
}

#[derive(Serialize)]
struct Report {
    since: Time,
    entries: Vec<HistoryEntry>,
    totals: Vec<Totals>,
    notes: Vec<String>,
}

/// The part of [`GroupTotals`] that is for users.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Totals {
    policy: String,
    template: String,
    group: String,
    since: Time,
    nodes_ordered: u64,
    nodes_cancelled: u64,
    nodes_removed: u64,
    hourly_cost: f64,
    realized_hourly_savings: f64,
    cost: f64,
    saved: f64,
}

impl From<GroupTotals> for Totals {
    fn from(totals: GroupTotals) -> Self {
        Self {
            policy: totals.policy,
            template: totals.template,
            group: totals.group,
            since: totals.since,
            nodes_ordered: totals.nodes_ordered,
            nodes_cancelled: totals.nodes_cancelled,
            nodes_removed: totals.nodes_removed,
            hourly_cost: totals.hourly_cost,
            realized_hourly_savings: totals.realized_hourly_savings,
            cost: round_price(totals.cost),
            saved: round_price(totals.saved),
        }
    }
}

impl History {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let report = block_on(self.read())?;
        self.output.print(&report, &report.notes)
    }

    async fn read(&self) -> anyhow::Result<Report> {
        let client = connect(self.kubeconfig.read().await?, self.operator_namespace.clone()).await?;
        let namespace = client.default_namespace();
        let StoredHistory { history, problems: mut notes } = read_all(&client).await.map_err(|error| {
            let fix =
                "you need to list ConfigMaps in the operator's namespace, which --operator-namespace names";
            anyhow!("cannot read the history in namespace {namespace}: {}; {fix}", describe(&error))
        })?;
        if history.is_none() && notes.is_empty() {
            notes.push(format!(
                "namespace {namespace} has no history: either no Active group has had a node, or --operator-namespace must name another"
            ));
        }
        let history = history.unwrap_or_default();
        let totals = history.totals_at(Utc::now()).into_iter();
        let totals: Vec<_> =
            totals.filter(|it| self.selects(&it.policy, &it.template, &it.group)).map(Totals::from).collect();
        if totals.is_empty() && !history.totals.is_empty() {
            let groups: Vec<_> =
                history.totals.values().map(|it| format!("{} of policy {}", it.group, it.policy)).collect();
            notes.push(format!(
                "no group matches --policy and --group: the history has {}",
                first_few(&groups)
            ));
        }
        let is_recent = |it: &HistoryEntry| it.ended.unwrap_or(it.time) >= self.since;
        let selected = |it: &HistoryEntry| self.selects(&it.policy, &it.template, &it.group);
        let (mut entries, older): (Vec<_>, Vec<_>) =
            history.entries.into_iter().filter(selected).partition(is_recent);
        entries.extend(history.removals.into_values().filter(selected));
        entries.sort_by_key(|entry| entry.time);
        notes.extend(
            (!older.is_empty())
                .then(|| format!("entries before --since, which are left out: {}", older.len())),
        );
        Ok(Report { since: self.since, entries, totals, notes })
    }

    fn selects(&self, policy: &str, template: &str, group: &str) -> bool {
        self.policy.as_ref().is_none_or(|it| it == policy)
            && self.group.as_ref().is_none_or(|it| it == template || it == group)
    }
}

impl Report {
    /// The nodes of the entries with one of these actions.
    fn nodes(&self, actions: &[HistoryAction]) -> usize {
        self.entries.iter().filter(|it| actions.contains(&it.action)).map(|it| it.nodes as usize).sum()
    }
}

fn entry_row(entry: &HistoryEntry) -> [String; 8] {
    [
        to_the_second(entry.time),
        entry.action.to_string(),
        entry.group.clone(),
        entry.node.clone().or(entry.instance.clone()).unwrap_or_else(|| entry.nodes.to_string()),
        signed_money(entry.hourly_cost_change),
        entry.cause.clone(),
        first_few_of(&entry.pods, entry.pod_count as usize),
        entry.detail.clone().unwrap_or_default(),
    ]
}

fn totals_row(totals: &Totals) -> [String; 10] {
    [
        totals.policy.clone(),
        totals.group.clone(),
        to_the_second(totals.since),
        totals.nodes_ordered.to_string(),
        totals.nodes_cancelled.to_string(),
        totals.nodes_removed.to_string(),
        money(totals.cost),
        money(totals.saved),
        money(totals.hourly_cost),
        money(totals.realized_hourly_savings),
    ]
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let since = to_the_second(self.since);
        if self.entries.is_empty() {
            writeln!(f, "No node has been ordered or removed since {since}.\n")?;
        }
        let title = format!(
            "Since {since}: {} ordered, {} removed and {} repaired",
            counted(self.nodes(&[HistoryAction::Ordered]), "node"),
            self.nodes(&[HistoryAction::Removed]),
            self.nodes(&[HistoryAction::Repaired]),
        );
        let header = ["TIME", "ACTION", "GROUP", "NODES", "HOURLY", "CAUSE", "PODS", "DETAIL"];
        table(f, &title, header, self.entries.iter().map(entry_row).collect())?;
        let header = [
            "POLICY",
            "GROUP",
            "SINCE",
            "ORDERED",
            "CANCELLED",
            "REMOVED",
            "COST",
            "SAVED",
            "HOURLY COST",
            "HOURLY SAVINGS",
        ];
        table(f, "Totals", header, self.totals.iter().map(totals_row).collect())
    }
}
