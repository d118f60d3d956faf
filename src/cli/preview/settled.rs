//! The part of a plan that says where the cluster would settle, and what would save more.

use std::fmt;

use serde::Serialize;

use super::report::serialize_unplaced;
use crate::{
    cli::table::{counted, money, table},
    planner::{Forecast, Inputs, Unplaced, round_price},
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct SettledReport {
    pub hourly_cost: f64,
    unrequested_hourly_cost: f64,
    pub nodes: u32,
    pub unplaced_pods: u32,
    #[serde(rename = "unplaced", serialize_with = "serialize_unplaced")]
    pub unplaced_groups: Vec<Unplaced>,
    moved_pods: usize,
    /// False if the cluster was still changing when the forecast ended.
    pub is_still: bool,
    groups: Vec<Group>,
    #[serde(skip_serializing_if = "Option::is_none")]
    savings: Option<Vec<Saving>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Group {
    template: String,
    group: String,
    nodes: u32,
    hourly_cost: f64,
    unrequested_hourly_cost: f64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Saving {
    reason: &'static str,
    change: &'static str,
    hourly_savings: f64,
}

impl SettledReport {
    pub(super) fn new(inputs: &Inputs<'_>, with_savings: bool) -> Self {
        let mut forecast = Forecast::new(inputs);
        let settled = forecast.settle();
        let hourly_cost = settled.hourly_cost();
        let savings = with_savings.then(|| {
            let savings = forecast.savings(hourly_cost).into_iter();
            savings
                .map(|it| Saving { reason: it.reason, change: it.change, hourly_savings: it.hourly_savings })
                .collect()
        });
        let groups = settled.groups.into_iter().map(|it| Group {
            template: it.template,
            group: it.group,
            nodes: it.size,
            hourly_cost: it.hourly_cost,
            unrequested_hourly_cost: it.unrequested_hourly_cost,
        });
        let groups: Vec<_> = groups.collect();
        Self {
            hourly_cost,
            unrequested_hourly_cost: round_price(groups.iter().map(|it| it.unrequested_hourly_cost).sum()),
            nodes: groups.iter().map(|it| it.nodes).sum(),
            unplaced_pods: settled.unplaced_pods,
            unplaced_groups: if settled.unplaced_pods > 0 { forecast.unplaced() } else { Vec::new() },
            moved_pods: settled.moved_pods,
            is_still: settled.is_still,
            groups,
            savings,
        }
    }

    pub(super) fn write_groups(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let row = |it: &Group| {
            [it.group.clone(), it.nodes.to_string(), money(it.hourly_cost), money(it.unrequested_hourly_cost)]
        };
        let title = format!("Once settled, with {} moved", counted(self.moved_pods, "pod"));
        table(f, &title, ["GROUP", "NODES", "HOURLY", "UNREQUESTED"], self.groups.iter().map(row).collect())
    }

    pub(super) fn write_savings(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let row = |it: &Saving| [it.reason.into(), money(it.hourly_savings), it.change.into()];
        table(
            f,
            "What would save more",
            ["REASON", "HOURLY", "CHANGE"],
            self.savings.iter().flatten().map(row).collect(),
        )
    }
}

impl fmt::Display for SettledReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "It settles at {} for {} an hour, of which {} is not requested.",
            counted(self.nodes as usize, "node"),
            money(self.hourly_cost),
            money(self.unrequested_hourly_cost)
        )
    }
}
