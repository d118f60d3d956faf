//! The operator's Prometheus metrics.

use std::sync::LazyLock;

use parking_lot::Mutex;
use prometheus::{
    GaugeVec, Histogram, HistogramOpts, HistogramVec, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry,
    TextEncoder, core::Collector,
};

use super::totals::{GROUP_LABELS, TotalsMetrics};

pub(crate) static METRICS: LazyLock<Metrics> =
    LazyLock::new(|| Metrics::new().expect("the metrics' names are valid and distinct"));

pub(crate) struct Metrics {
    registry: Registry,
    /// Metrics that are served without our prefix, such as those under Cluster Autoscaler's names.
    pub unprefixed: Mutex<Registry>,
    pub connected: IntGauge,
    pub leader: IntGauge,
    pub api_writes: IntCounterVec,
    pub reconciles: IntCounterVec,
    pub reconcile_seconds: HistogramVec,
    pub retries: IntCounterVec,
    pub stalled: IntGaugeVec,
    pub provider_calls: IntCounterVec,
    pub pending_pods: IntGauge,
    pub unplaced_pods: IntGauge,
    pub machines: IntGaugeVec,
    pub hourly_cost: GaugeVec,
    pub hourly_savings: GaugeVec,
    pub group_hourly_cost: GaugeVec,
    pub unrequested_hourly_cost: GaugeVec,
    pub staying_hourly_cost: GaugeVec,
    pub totals: TotalsMetrics,
    pub missing_headroom: IntGaugeVec,
    pub paused: IntGaugeVec,
    pub outdated_nodes: IntGaugeVec,
    pub stopped_rolls: IntGaugeVec,
    pub interruption_notices: IntCounterVec,
    pub nodes_ordered: IntCounterVec,
    pub launch_failures: IntCounterVec,
    pub nodes_removed: IntCounterVec,
    pub evictions: IntCounterVec,
    pub cloud_calls: IntCounterVec,
    pub cloud_call_seconds: HistogramVec,
    pub targets: IntGaugeVec,
    pub closed_gates: IntGaugeVec,
    pub probes: IntCounterVec,
    pub probe_delay_seconds: Histogram,
    pub probed_nodes: IntGaugeVec,
    pub node_problems: IntGaugeVec,
    pub problems_raised: IntCounterVec,
}

impl Metrics {
    fn new() -> prometheus::Result<Self> {
        let registry = Registry::new_custom(Some("tidegate".into()), None)?;
        let gauge = |name, help| register(&registry, IntGauge::new(name, help)?);
        let counters = |name, help, labels: &[&str]| {
            register(&registry, IntCounterVec::new(Opts::new(name, help), labels)?)
        };
        let gauges = |name, help, labels: &[&str]| {
            register(&registry, IntGaugeVec::new(Opts::new(name, help), labels)?)
        };
        let prices =
            |name, help, labels: &[&str]| register(&registry, GaugeVec::new(Opts::new(name, help), labels)?);
        let buckets = prometheus::exponential_buckets(0.001, 4.0, 8)?;
        let seconds = |name, help| HistogramOpts::new(name, help).buckets(buckets.clone());
        let histograms = |name, help, labels: &[&str]| {
            register(&registry, HistogramVec::new(seconds(name, help), labels)?)
        };
        let delay = seconds("probe_delay_seconds", "How late a probe began, unless its last attempt hung");
        Ok(Self {
            connected: gauge("api_connected", "1 while the API server answers")?,
            leader: gauge("leader", "1 while this replica acts")?,
            api_writes: counters(
                "api_writes_total",
                "Writes to the API server, the Lease aside",
                &["result"],
            )?,
            reconciles: counters("reconciles_total", "Reconciles, by outcome", &["controller", "outcome"])?,
            reconcile_seconds: histograms(
                "reconcile_duration_seconds",
                "The time that a reconcile took",
                &["controller"],
            )?,
            retries: counters("retries_total", "Retries scheduled for a resource", &["controller", "name"])?,
            stalled: gauges(
                "stalled",
                "1 for each resource that waits for its user",
                &["controller", "name"],
            )?,
            provider_calls: counters(
                "provider_calls_total",
                "Calls to a provider",
                &["provider", "call", "result"],
            )?,
            pending_pods: gauge("pending_pods", "Pods that wait for room")?,
            unplaced_pods: gauge("unplaced_pods", "Pending pods for which no room exists or can be ordered")?,
            machines: gauges("machines", "A template's machines, by state", &["template", "state"])?,
            hourly_cost: prices("hourly_cost", "The price of a policy's machines", &["policy"])?,
            hourly_savings: prices(
                "hourly_savings",
                "What removing its unneeded and leaving nodes saves",
                &["policy"],
            )?,
            group_hourly_cost: prices("group_hourly_cost", "The price of a group's machines", &GROUP_LABELS)?,
            unrequested_hourly_cost: prices(
                "unrequested_hourly_cost",
                "The part of that price that no pod requests",
                &GROUP_LABELS,
            )?,
            staying_hourly_cost: prices(
                "staying_hourly_cost",
                "The price of the nodes that stay, by their first reason",
                &["policy", "reason"],
            )?,
            totals: TotalsMetrics::new(&registry)?,
            missing_headroom: gauges(
                "missing_headroom",
                "Replicas of headroom that no node has room for yet",
                &["policy", "name"],
            )?,
            paused: gauges("paused", "1 for each policy that is paused", &["policy", "scope"])?,
            outdated_nodes: gauges(
                "outdated_nodes",
                "A template's nodes that are out of date or have expired",
                &["template"],
            )?,
            stopped_rolls: gauges(
                "stopped_rolls",
                "A template's groups whose roll has stopped",
                &["template"],
            )?,
            interruption_notices: counters(
                "interruption_notices_total",
                "New notices from interruption queues",
                &["cause"],
            )?,
            nodes_ordered: counters("nodes_ordered_total", "Nodes ordered", &["template"])?,
            launch_failures: counters(
                "launch_failures_total",
                "Times that a group was backed off",
                &["template", "reason"],
            )?,
            nodes_removed: counters("nodes_removed_total", "Machines ended", &["template", "reason"])?,
            evictions: counters("evictions_total", "Evictions asked for", &["result"])?,
            cloud_calls: counters(
                "cloud_calls_total",
                "Calls to a cloud's API",
                &["cloud", "call", "result"],
            )?,
            cloud_call_seconds: histograms(
                "cloud_call_duration_seconds",
                "The time that such a call took",
                &["cloud", "call"],
            )?,
            targets: gauges("targets", "A binding's targets, by state", &["binding", "state"])?,
            closed_gates: gauges(
                "closed_gates",
                "Pods that wait for a binding to open their gate",
                &["binding"],
            )?,
            probes: counters("probes_total", "The operator's attempts at probes", &["result"])?,
            probe_delay_seconds: register(&registry, Histogram::with_opts(delay)?)?,
            probed_nodes: gauges(
                "probed_nodes",
                "A HealthProbePolicy's nodes, by state",
                &["policy", "state"],
            )?,
            node_problems: gauges("node_problems", "Nodes on which a probe's condition is True", &["type"])?,
            problems_raised: counters(
                "node_problems_total",
                "Times that a probe's condition turned True",
                &["type"],
            )?,
            registry,
            unprefixed: Mutex::default(),
        })
    }

    /// Clears the gauges that only the leader knows, so that sums over the replicas do not count a former leader.
    pub(crate) fn end_term(&self) {
        [&self.leader, &self.pending_pods, &self.unplaced_pods].iter().for_each(|gauge| gauge.set(0));
        [
            &self.hourly_cost,
            &self.hourly_savings,
            &self.group_hourly_cost,
            &self.unrequested_hourly_cost,
            &self.staying_hourly_cost,
        ]
        .iter()
        .for_each(|gauges| gauges.reset());
        self.totals.reset();
        let (own, traffic) =
            ([&self.stalled, &self.machines, &self.missing_headroom], [&self.targets, &self.closed_gates]);
        own.iter()
            .chain(&traffic)
            .chain(&[
                &self.probed_nodes,
                &self.node_problems,
                &self.paused,
                &self.outdated_nodes,
                &self.stopped_rolls,
            ])
            .for_each(|gauges| gauges.reset());
    }

    /// Every metric, in Prometheus's text format.
    pub(crate) fn render(&self) -> String {
        TextEncoder::new()
            .encode_to_string(&[self.registry.gather(), self.unprefixed.lock().gather()].concat())
            .unwrap_or_default()
    }
}

pub(super) fn register<C: Collector + Clone + 'static>(
    registry: &Registry,
    collector: C,
) -> prometheus::Result<C> {
    registry.register(Box::new(collector.clone()))?;
    Ok(collector)
}
