//! A production workload on the real scheduler, with every group at zero.

use std::{collections::HashSet, time::Duration};

use clap::Args;
use futures::{StreamExt, stream};
use http::Method;
use serde_json::{Value, json};
use tidegate::cluster::snapshot::snapshot;
use tokio::time::{Instant, sleep, sleep_until};

use crate::{
    contender::{Contender, footprint, options},
    harness::{Cluster, Options, Process, cluster_api::*, eventually, manifests::*},
    trace::{MAX_SIZE, NodeType, Row, Trace},
};

const SCHEDULER_QPS: u32 = 1000;
const GIVE_UP: Duration = Duration::from_secs(900);
/// The pods of a stream that arrive in a second.
const STREAM_RATE: u32 = 40;

#[derive(Args)]
pub struct Setup {
    #[command(flatten)]
    pub trace: Trace,
    /// Steers waiting and moved pods. Without this flag, neither kind is steered
    #[arg(long)]
    steering: bool,
    /// How long a node is registered before it takes pods, as a real one is until it turns Ready
    #[arg(long, value_name = "DURATION")]
    startup_time: Option<String>,
}

impl Setup {
    pub fn policy(&self) -> Value {
        policy().with_spec(json!({"steering": {"movedPods": self.steering, "waitingPods": self.steering}}))
    }

    pub async fn start_cluster(&self) -> Cluster {
        let cluster = Cluster::start_with(Options { scheduler_qps: SCHEDULER_QPS, ..options() }).await;
        cluster.apply(self.policy()).await;
        cluster
    }

    pub async fn add_simulated_groups(&self, cluster: &Cluster) {
        let startup = self.startup_time.as_ref().map_or(json!({}), |time| {
            let taints = json!([{"key": "example.com/starting", "effect": "NoSchedule"}]);
            simulated(json!({"startupTime": time})).with(json!({"expectedNode": {"startupTaints": taints}}))
        });
        for kind in self.trace.node_types() {
            cluster.apply(kind.simulated().with_spec(startup.clone())).await;
        }
    }
}

impl NodeType {
    fn machine_deployment(&self, cluster: &Cluster) -> Value {
        let gpu = self.gpu_model.iter().flat_map(|model| {
            [
                ("gpu-type", "nvidia.com/gpu".into()),
                ("gpu-count", self.gpu.to_string()),
                ("labels", format!("gpu-model={model}")),
            ]
        });
        let capacity = [("cpu", self.cpu.to_string()), ("memory", format!("{}Gi", self.memory_gib))]
            .into_iter()
            .chain(gpu);
        capacity.fold(machine_deployment(cluster, &self.name, 0, (0, MAX_SIZE)), |group, (key, value)| {
            group.annotated(&format!("capacity.cluster-autoscaler.kubernetes.io/{key}"), &value)
        })
    }
}

async fn any(cluster: &Cluster, kind: &str, fields: &str) -> bool {
    let path = format!("{}?limit=1&fieldSelector={fields}", cluster.path(kind));
    !cluster.try_list_at(&path).await.expect("the API server answers").is_empty()
}

/// The seconds from `since` until no object matches.
async fn until_none(cluster: &Cluster, kind: &str, fields: &str, since: Instant) -> Option<f64> {
    while any(cluster, kind, fields).await {
        if since.elapsed() > GIVE_UP {
            return None;
        }
        sleep(Duration::from_secs(2)).await;
    }
    Some(since.elapsed().as_secs_f64())
}

/// Creates the pods in the trace's order, with this time from one to the next.
async fn create(cluster: &Cluster, rows: &[Row], gap: Duration) {
    let start = Instant::now();
    let create = async |(index, row): (u32, &Row)| {
        sleep_until(start + gap * index).await;
        cluster.create(row.to_pod()).await;
    };
    stream::iter((0..).zip(rows)).for_each_concurrent(8, create).await;
}

async fn all_pending(setup: &Setup) -> Cluster {
    let (cluster, rows) = (setup.start_cluster().await, setup.trace.placeable_rows());
    create(&cluster, &rows, Duration::ZERO).await;
    let last = &rows.last().expect("a pod").name;
    eventually("the scheduler has refused them all", async || {
        cluster.status("Pod", last).await["conditions"].is_array()
    })
    .await;
    cluster
}

/// Waits until the scheduler has bound every pod, and reports. Returns the time, cost, CPU and memory.
async fn report(
    cluster: &Cluster,
    trace: &Trace,
    who: &Contender,
    process: &Process,
    since: Instant,
) -> [f64; 4] {
    let time = until_none(cluster, "Pod", "spec.nodeName%3D", since).await;
    let (cpu, memory) = footprint(process);
    let outcome = time
        .map_or_else(|| format!("NOT all bound in {GIVE_UP:?}"), |time| format!("all bound in {time:.0} s"));
    println!("{who}: {outcome}; {cpu:.1} CPU seconds, {memory:.0} MiB");
    // Nodes that are still on their way count too.
    sleep(Duration::from_secs(10)).await;
    let (model, types) = (snapshot(&cluster.client).await.expect("the cluster"), trace.node_types());
    let used: HashSet<_> =
        model.nodes().filter(|(_, site)| !site.pods.is_empty()).map(|(node, _)| &node.name).collect();
    let [_, cost] = [("all nodes", true), ("without the empty ones", false)].map(|(what, counts_empty)| {
        let names =
            model.nodes().map(|(node, _)| &node.name).filter(|name| counts_empty || used.contains(name));
        let kind =
            |node: &str| types.iter().find(|kind| node.rsplit_once('-').is_some_and(|it| it.0 == kind.name));
        let prices: Vec<_> = names.filter_map(|name| kind(name)).map(|kind| kind.hourly_price).collect();
        let cost: f64 = prices.iter().sum();
        println!(
            "  {what}: {} at {cost:.1} an hour, {:.3} times the bound",
            prices.len(),
            cost / trace.bound
        );
        cost
    });
    [time.unwrap_or(f64::INFINITY), cost, cpu, memory]
}

pub async fn as_a_stream(setup: &Setup) {
    let (cluster, trace) = (setup.start_cluster().await, &setup.trace);
    setup.add_simulated_groups(&cluster).await;
    let (since, operator) = (Instant::now(), Contender::Tidegate.start(&cluster));
    create(&cluster, &trace.placeable_rows(), Duration::from_secs(1) / STREAM_RATE).await;
    report(&cluster, trace, &Contender::Tidegate, &operator, since).await;
}

pub async fn there_and_back(setup: &Setup) {
    let (cluster, trace) = (all_pending(setup).await, &setup.trace);
    setup.add_simulated_groups(&cluster).await;
    let (since, operator) = (Instant::now(), Contender::Tidegate.start(&cluster));
    report(&cluster, trace, &Contender::Tidegate, &operator, since).await;

    let since = Instant::now();
    while any(&cluster, "Pod", "").await {
        // One call times out before it has deleted them all.
        _ = cluster
            .send(
                Method::DELETE,
                &format!("{}?gracePeriodSeconds=0", cluster.path("Pod")),
                "application/json",
                &Value::Null,
            )
            .await;
    }
    let deleted = since.elapsed().as_secs_f64();
    let since = Instant::now();
    cluster.apply(eager_policy()).await;
    let time = until_none(&cluster, "Node", "", since).await.expect("a return to zero");
    let (cpu, memory) = footprint(&operator);
    println!(
        "pods deleted in {deleted:.0} s; at zero nodes {time:.0} s later; in all {cpu:.1} CPU seconds, {memory:.0} MiB"
    );
}

/// Both drive the same stand-in for Cluster API.
pub async fn compare(setup: &Setup, contenders: impl Iterator<Item = Contender>) {
    let (mut ours, trace) = (None, &setup.trace);
    for contender in contenders {
        let cluster = all_pending(setup).await;
        let _capi = FakeClusterApi::start_with(&cluster, true).await;
        for kind in trace.node_types() {
            cluster.apply(kind.machine_deployment(&cluster)).await;
            cluster.apply(naming(&kind.name).with_spec(json!({"hourlyPrice": kind.hourly_price}))).await;
        }
        let (since, process) = (Instant::now(), contender.start(&cluster));
        let figures = report(&cluster, trace, &contender, &process, since).await;
        let ours = *ours.get_or_insert(figures);
        let [time, cost, cpu, memory] = std::array::from_fn(|index| figures[index] / ours[index]);
        println!("  times ours: time {time:.1}, cost {cost:.2}, CPU {cpu:.1}, memory {memory:.1}");
    }
}
