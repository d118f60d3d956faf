//! Tidegate's figures as Cluster Autoscaler's Prometheus metrics.

use std::collections::BTreeMap;

use prometheus::{CounterVec, GaugeVec, IntCounterVec, Opts, Registry, core::Collector};

use super::{Group, Summary};
use crate::{api::Time, telemetry::METRICS};

const HELP: &str = "As Cluster Autoscaler has it, from Tidegate";

pub(super) fn registry(summary: &Summary<'_>, now: Time) -> prometheus::Result<Registry> {
    let registry = Registry::new_custom(Some("cluster_autoscaler".into()), None)?;
    let gauges = |name: &str, label: &[&str], values: &[(&str, f64)]| {
        let metric = GaugeVec::new(Opts::new(name, HELP), label)?;
        values.iter().for_each(|(key, value)| metric.with_label_values(&[key][..label.len()]).add(*value));
        registry.register(Box::new(metric))
    };
    let gauge = |name: &str, value: u32| gauges(name, &[], &[("", value.into())]);
    let (nodes, groups) = (summary.nodes, &summary.groups);
    gauge("cluster_safe_to_autoscale", summary.is_healthy().into())?;
    gauge("max_nodes_count", groups.iter().fold(0, |sum, group| group.status.max_size.saturating_add(sum)))?;
    gauge("unneeded_nodes_count", summary.unneeded())?;
    let staying = || summary.plan.policies.values().flat_map(|policy| &policy.reasons_to_stay);
    gauge("scale_down_in_cooldown", staying().any(|it| it.reason == "RecentScaleUp").into())?;
    let states = [
        ("ready", nodes.ready),
        ("unready", nodes.unready),
        ("notStarted", nodes.starting),
        ("unregistered", nodes.ordered),
    ];
    gauges("nodes_count", &["state"], &states.map(|(state, count)| (state, count.into())))?;
    gauges("node_groups_count", &["node_group_type"], &[("autoscaled", groups.len() as f64)])?;
    gauges("unschedulable_pods_count", &["type"], &[("unschedulable", summary.plan.pending_pods.into())])?;
    gauges(
        "last_activity",
        &["activity"],
        &["main", "autoscaling", "scaleUp", "scaleDown"].map(|it| (it, now.timestamp() as f64)),
    )?;
    gauges(
        "unremovable_nodes_count",
        &["reason"],
        &Vec::from_iter(staying().map(|it| (&*it.reason, f64::from(it.nodes)))),
    )?;
    let by_group = |name: &str, value: fn(&Group<'_>) -> u32| {
        gauges(
            name,
            &["node_group"],
            &Vec::from_iter(groups.iter().map(|group| (group.name, value(group).into()))),
        )
    };
    by_group("node_group_min_count", |group| group.status.min_size)?;
    by_group("node_group_max_count", |group| group.status.max_size)?;
    by_group("node_group_target_count", |group| group.status.size)?;
    by_group("node_group_healthiness", |group| group.is_healthy().into())?;
    by_group("node_group_backoff_status", |group| group.status.launch_backoff.is_some().into())?;
    register_counters(&registry)?;
    Ok(registry)
}

fn register_counters(registry: &Registry) -> prometheus::Result<()> {
    // `rename` maps a value of our label to Cluster Autoscaler's, or to `None` if that has no such series.
    let counters =
        |name: &str, label: &[&str], ours: BTreeMap<String, f64>, rename: fn(&str) -> Option<&str>| {
            let metric = CounterVec::new(Opts::new(name, HELP), label)?;
            if label.is_empty() {
                metric.with_label_values(label);
            }
            for (key, count) in ours.iter().filter_map(|(key, count)| Some((rename(key)?, *count))) {
                metric.with_label_values(&[key][..label.len()]).inc_by(count);
            }
            registry.register(Box::new(metric))
        };
    counters("scaled_up_nodes_total", &[], sums(&METRICS.nodes_ordered, "template"), |_| Some(""))?;
    counters("evicted_pods_total", &[], sums(&METRICS.evictions, "result"), |it| {
        (it == "evicted").then_some("")
    })?;
    let removed = || sums(&METRICS.nodes_removed, "reason");
    counters("old_unregistered_nodes_removed_count", &[], removed(), |it| {
        (it == "Unregistered").then_some("")
    })?;
    counters("scaled_down_nodes_total", &["reason"], removed(), |reason| match reason {
        "Empty" => Some("empty"),
        "Underutilized" | "Replaced" => Some("underutilized"),
        "Unhealthy" => Some("unready"),
        _ => None,
    })?;
    counters("failed_scale_ups_total", &["reason"], sums(&METRICS.launch_failures, "reason"), |reason| {
        Some(if reason == "ScaleUpTimedOut" { "timeout" } else { "cloudProviderError" })
    })?;
    counters("errors_total", &["type"], sums(&METRICS.provider_calls, "result"), |it| {
        (it == "error").then_some("cloudProviderError")
    })
}

/// The sum of the counters for each value of one label.
fn sums(counters: &IntCounterVec, label: &str) -> BTreeMap<String, f64> {
    let mut sums = BTreeMap::new();
    for series in counters.collect().iter().flat_map(|family| family.get_metric()) {
        for pair in series.get_label().iter().filter(|pair| pair.name() == label) {
            *sums.entry(pair.value().to_owned()).or_default() += series.get_counter().get_value();
        }
    }
    sums
}
