//! The metrics that continue from the stored history, so that a restart does not set them back.

use prometheus::{CounterVec, GaugeVec, Opts, Registry};

use super::metrics::register;
use crate::api::GroupTotals;

pub(super) const GROUP_LABELS: [&str; 3] = ["policy", "template", "group"];

pub(crate) struct TotalsMetrics {
    savings: GaugeVec,
    /// In the order of [`sums`].
    counters: [CounterVec; 5],
}

fn sums(totals: &GroupTotals) -> [f64; 5] {
    let nodes = [totals.nodes_ordered, totals.nodes_cancelled, totals.nodes_removed];
    let [ordered, cancelled, removed] = nodes.map(|count| count as f64);
    [totals.cost, totals.saved, ordered, cancelled, removed]
}

impl TotalsMetrics {
    pub(super) fn new(registry: &Registry) -> prometheus::Result<Self> {
        let counter = |name, help| register(registry, CounterVec::new(Opts::new(name, help), &GROUP_LABELS)?);
        let savings = Opts::new(
            "realized_hourly_savings",
            "The price of the nodes that were removed to save money, and have not been needed again",
        );
        Ok(Self {
            savings: register(registry, GaugeVec::new(savings, &GROUP_LABELS)?)?,
            counters: [
                counter("cost_total", "What a group has cost")?,
                counter("saved_total", "What removing a group's nodes has saved")?,
                counter("group_nodes_ordered_total", "Nodes ordered, since the history began")?,
                counter("group_nodes_cancelled_total", "Those of them that were never launched")?,
                counter("group_nodes_removed_total", "Nodes removed, since the history began")?,
            ],
        })
    }

    pub(crate) fn set(&self, totals: &GroupTotals) {
        let labels = [&totals.policy, &totals.template, &totals.group];
        self.savings.with_label_values(&labels).set(totals.realized_hourly_savings);
        for (counters, sum) in self.counters.iter().zip(sums(totals)) {
            let counter = counters.with_label_values(&labels);
            counter.inc_by((sum - counter.get()).max(0.0));
        }
    }

    pub(crate) fn remove(&self, labels: &[String; 3]) {
        _ = self.savings.remove_label_values(labels);
        self.counters.iter().for_each(|counters| _ = counters.remove_label_values(labels));
    }

    pub(super) fn reset(&self) {
        self.savings.reset();
        self.counters.iter().for_each(|counters| counters.reset());
    }
}
