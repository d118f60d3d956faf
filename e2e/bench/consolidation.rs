//! A production workload loses a random half of its pods, and the cluster gets cheaper until it is still.

use std::{
    collections::{BTreeMap, BTreeSet},
    process::Command,
    time::Duration,
};

use clap::Args;
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::{
    contender::footprint,
    harness::{Cluster, Process, manifests::*},
    trace::Trace,
    workload::Setup,
};

const POLICY: &str = "AutoscalingPolicy";
/// The cluster has settled once no node has come or gone for this long.
const QUIET: Duration = Duration::from_secs(60);

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    setup: Setup,
    /// Keeps the default utilization threshold, and makes no swaps. Only the waits are shortened
    #[arg(long)]
    default_policy: bool,
    /// How long to watch the settled cluster for changes
    #[arg(long, default_value_t = 1)]
    still_minutes: u64,
}

/// One for each shape of pod.
fn deployments(trace: &Trace) -> Vec<Value> {
    let mut by_shape = BTreeMap::<_, (Value, u32)>::new();
    for pod in trace.placeable_rows().iter().map(|row| row.to_pod()) {
        by_shape.entry(pod["spec"].to_string()).or_insert((pod, 0)).1 += 1;
    }
    by_shape.into_values().map(|(pod, replicas)| deployment(replicas, pod)).collect()
}

async fn await_replicas(cluster: &Cluster) {
    let is_there = |it: &Value| {
        let count = |field: &str| it["status"][field].as_u64().unwrap_or(0);
        it["spec"]["replicas"] == count("readyReplicas") && count("replicas") == count("readyReplicas")
    };
    while !cluster.list("Deployment").await.iter().all(is_there) {
        sleep(Duration::from_secs(3)).await;
    }
}

/// Has each ReplicaSet give up those of its pods that a seeded shuffle picks.
async fn halve(cluster: &Cluster, deployments: &mut [Value]) {
    let mut pods = cluster.list("Pod").await;
    fastrand::Rng::with_seed(7).shuffle(&mut pods);
    let (going, staying) = pods.split_at(pods.len() / 2);
    let delete_first = async |pod: &Value| {
        let cheap = json!({}).annotated("controller.kubernetes.io/pod-deletion-cost", "-1");
        cluster.patch("Pod", name_of(pod), cheap).await;
    };
    stream::iter(going).for_each_concurrent(8, delete_first).await;
    sleep(Duration::from_secs(5)).await;
    for deployment in deployments {
        let replicas =
            staying.iter().filter(|pod| pod["metadata"]["labels"]["app"] == name_of(deployment)).count();
        deployment["spec"]["replicas"] = replicas.into();
        cluster.apply(deployment.clone()).await;
    }
}

/// What `tidegate plan` would order for these Deployments in an empty cluster.
fn fresh_cost(cluster: &Cluster, trace: &Trace, deployments: &[Value]) -> f64 {
    let templates = trace
        .node_types()
        .into_iter()
        .map(|it| it.simulated().with(json!({"apiVersion": "tidegate.dev/v1"})));
    let workloads = deployments.iter().map(|it| it.clone().with(json!({"apiVersion": "apps/v1"})));
    let list =
        json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(templates.chain(workloads))});
    let plan = plan(cluster, &[("fresh.json", &list.to_string())]);
    assert_eq!(plan["unplaced"], json!([]));
    plan["hourlyCostChange"].as_f64().expect("a cost")
}

/// Where `tidegate plan` says that a dump of the cluster settles under this policy.
fn forecast(cluster: &Cluster, policy: &Value) -> f64 {
    let kinds = "tidegate,nodes,pods,deployments,replicasets";
    let dump = cluster.kubectl(&["get", kinds, "-A", "-o", "json"]).expect("a dump");
    let policy = policy.clone().with(json!({"apiVersion": "tidegate.dev/v1"})).to_string();
    let start = Instant::now();
    let settled = plan(cluster, &[("start.json", &dump), ("policy.json", &policy)])["settled"].take();
    println!(
        "from a dump of {} MiB, plan forecasts {:.1} an hour and {} moved pods, in {:.1} s",
        dump.len() >> 20,
        settled["hourlyCost"].as_f64().unwrap_or(f64::NAN),
        settled["movedPods"],
        start.elapsed().as_secs_f64()
    );
    settled["hourlyCost"].as_f64().expect("a cost")
}

/// The plan for files with these names and contents.
fn plan(cluster: &Cluster, files: &[(&str, &str)]) -> Value {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tidegate"));
    command.args(["plan", "-o", "json"]);
    for (name, text) in files {
        std::fs::write(cluster.dir().join(name), text).expect("it is written");
        command.arg("-f").arg(cluster.dir().join(name));
    }
    serde_json::from_slice(&command.output().expect("it runs").stdout).expect("a plan")
}

/// The nodes ordered, the nodes removed and the pods evicted so far.
async fn changes(operator: &Process) -> [f64; 3] {
    [
        operator.metric(&["tidegate_nodes_ordered_total"]).await,
        operator.metric(&["tidegate_nodes_removed_total"]).await,
        operator.metric(&["tidegate_evictions_total", "evicted"]).await,
    ]
}

async fn node_states(cluster: &Cluster) -> BTreeSet<String> {
    let nodes = cluster.list("Node").await;
    nodes.iter().map(|node| format!("{} {}", name_of(node), node["spec"]["taints"])).collect()
}

/// How many groups keep nodes or hold swaps back after an unplanned scale-up.
async fn pauses(cluster: &Cluster) -> usize {
    let is_paused = |map: &&Value| {
        let ledger = map["data"].to_string();
        name_of(map).starts_with("tidegate-ledger-")
            && ["overspill", "swapPause"].iter().any(|it| ledger.contains(it))
    };
    cluster.list("ConfigMap").await.iter().filter(is_paused).count()
}

pub async fn run(Arguments { setup, default_policy, still_minutes }: &Arguments) {
    let trace = &setup.trace;
    let (cluster, mut deployments) = (setup.start_cluster().await, deployments(trace));
    setup.add_simulated_groups(&cluster).await;
    for deployment in &deployments {
        cluster.apply(deployment.clone()).await;
    }
    let operator = Process::operator_with_webhook(&cluster.operator_kubeconfig());
    await_replicas(&cluster).await;
    halve(&cluster, &mut deployments).await;
    await_replicas(&cluster).await;
    let fresh = fresh_cost(&cluster, trace, &deployments);
    let pods: u64 = deployments.iter().filter_map(|it| it["spec"]["replicas"].as_u64()).sum();
    println!("{pods} pods of {} Deployments are left; a fresh plan costs {fresh:.1}", deployments.len());

    let mut scale_down = json!({"unneededFor": "5s", "delayAfterScaleUp": "0s"});
    if !default_policy {
        let eager =
            json!({"utilizationThresholdPercent": 100, "replaceWithCheaper": true, "minSavingsPercent": 2});
        scale_down = scale_down.with(eager);
    }
    let policy = setup.policy().with_spec(json!({"scaleDown": scale_down}));
    let forecast = forecast(&cluster, &policy);
    cluster.apply(policy).await;
    let (start, before) = (Instant::now(), changes(&operator).await);
    let (mut last, mut changed) = (before, start);
    while changed.elapsed() < QUIET {
        let (status, now) = (cluster.status(POLICY, "default").await, changes(&operator).await);
        if now != last || status["nodes"]["leaving"] != 0 || status["pendingPods"] != 0 {
            (last, changed) = (now, Instant::now());
            let cost = status["hourlyCost"].as_f64().unwrap_or(f64::NAN);
            let [ordered, removed, evicted] = std::array::from_fn(|at| now[at] - before[at]);
            println!(
                "{:>5} s: {cost:.1} an hour, {:.3} times that; {ordered} nodes ordered, {removed} removed, {evicted} pods evicted",
                start.elapsed().as_secs(),
                cost / fresh
            );
        }
        sleep(Duration::from_secs(15)).await;
    }
    await_replicas(&cluster).await;
    let (status, history) = (cluster.status(POLICY, "default").await, cluster.history().await);
    println!("nodes stay for: {}", status["nodesStaying"]);
    println!(
        "the forecast was {:.3} times the settled cost",
        forecast / status["hourlyCost"].as_f64().unwrap_or(f64::NAN)
    );
    let removals = history["entries"].as_array().into_iter().flatten().filter(|it| it["action"] == "Removed");
    println!(
        "the history has {} removals, which save {} an hour",
        removals.count(),
        status["realizedHourlySavings"]
    );

    let nodes = node_states(&cluster).await;
    println!("pauses in force: {}", pauses(&cluster).await);
    sleep(Duration::from_secs(60 * still_minutes)).await;
    let is_still = changes(&operator).await == last && node_states(&cluster).await == nodes;
    let (cpu, memory) = footprint(&operator);
    println!(
        "{} in {still_minutes} more minutes; in all {cpu:.0} CPU seconds, {memory:.0} MiB",
        if is_still { "no change" } else { "CHANGES" }
    );
}
