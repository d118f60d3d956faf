//! Sets the gauges that follow the plan, and drops the series of resources that are gone.

use std::collections::BTreeSet;

use crate::{
    api::{MachineCounts, RollStage},
    planner::{GroupCost, Plan},
    telemetry::METRICS,
};

pub(super) fn update(old: &Plan, plan: &Plan) {
    update_machines(old, plan);
    update_policies(old, plan);
    update_costs(old, plan);
}

fn update_costs(old: &Plan, plan: &Plan) {
    fn labels(cost: &GroupCost) -> [&str; 3] {
        [&cost.policy, &cost.template, &cost.group]
    }
    let current: BTreeSet<_> = plan.costs.iter().map(labels).collect();
    for labels in old.costs.iter().map(labels).filter(|labels| !current.contains(labels)) {
        _ = METRICS.group_hourly_cost.remove_label_values(&labels);
        _ = METRICS.unrequested_hourly_cost.remove_label_values(&labels);
    }
    for cost in &plan.costs {
        METRICS.group_hourly_cost.with_label_values(&labels(cost)).set(cost.hourly_cost);
        METRICS.unrequested_hourly_cost.with_label_values(&labels(cost)).set(cost.unrequested_hourly_cost);
    }
}

fn update_machines(old: &Plan, plan: &Plan) {
    let by_state = |it: MachineCounts| {
        [
            ("ordered", it.ordered),
            ("starting", it.starting),
            ("ready", it.ready),
            ("unready", it.unready),
            ("leaving", it.leaving),
        ]
    };
    METRICS.pending_pods.set(plan.pending_pods.into());
    METRICS.unplaced_pods.set(plan.unplaced_pods.into());
    for (name, report) in &plan.templates {
        for (state, count) in by_state(report.groups.iter().map(|(group, _)| group.nodes).sum()) {
            METRICS.machines.with_label_values(&[name, state]).set(count.into());
        }
        let rolls = || report.groups.iter().filter_map(|(group, _)| group.roll.as_ref());
        METRICS
            .outdated_nodes
            .with_label_values(&[name])
            .set(rolls().map(|roll| i64::from(roll.outdated)).sum());
        let stopped = rolls().filter(|roll| roll.stage == RollStage::Stopped).count();
        METRICS.stopped_rolls.with_label_values(&[name]).set(stopped as i64);
    }
    for name in old.templates.keys().filter(|name| !plan.templates.contains_key(*name)) {
        _ = METRICS.outdated_nodes.remove_label_values(&[name]);
        _ = METRICS.stopped_rolls.remove_label_values(&[name]);
        for (state, _) in by_state(MachineCounts::default()) {
            _ = METRICS.machines.remove_label_values(&[name, state]);
        }
    }
}

fn update_policies(old: &Plan, plan: &Plan) {
    for (name, report) in &old.policies {
        let new = plan.policies.get(name);
        if new.is_none() {
            _ = METRICS.hourly_cost.remove_label_values(&[name]);
            _ = METRICS.hourly_savings.remove_label_values(&[name]);
        }
        if let Some(pause) = report.pause.filter(|pause| new.and_then(|new| new.pause) != Some(*pause)) {
            _ = METRICS.paused.remove_label_values(&[name, pause.scope()]);
        }
        let holds =
            |reason: &str| new.is_some_and(|new| new.reasons_to_stay.iter().any(|it| it.reason == reason));
        for stay in report.reasons_to_stay.iter().filter(|stay| !holds(&stay.reason)) {
            _ = METRICS.staying_hourly_cost.remove_label_values(&[name, &stay.reason]);
        }
        let is_kept = |entry: &str| new.is_some_and(|new| new.headroom.iter().any(|it| it.name == entry));
        for entry in report.headroom.iter().filter(|entry| !is_kept(&entry.name)) {
            _ = METRICS.missing_headroom.remove_label_values(&[name, &entry.name]);
        }
    }
    for (name, report) in &plan.policies {
        if let Some(pause) = report.pause {
            METRICS.paused.with_label_values(&[name, pause.scope()]).set(1);
        }
        METRICS.hourly_cost.with_label_values(&[name]).set(report.hourly_cost);
        METRICS.hourly_savings.with_label_values(&[name]).set(report.hourly_savings);
        for stay in &report.reasons_to_stay {
            METRICS.staying_hourly_cost.with_label_values(&[name, &stay.reason]).set(stay.hourly_cost);
        }
        for entry in &report.headroom {
            let missing = entry.wanted.saturating_sub(entry.available);
            METRICS.missing_headroom.with_label_values(&[name, &entry.name]).set(missing.into());
        }
    }
}
