//! What it costs to watch a large cluster in which nothing happens.

use std::time::Duration;

use futures::{StreamExt, future::join_all, stream};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{
    contender::{Contender, footprint, options},
    harness::{Cluster, cluster_api::*, manifests::*},
};

const GROUPS: u32 = 4;
const NODES: usize = 1000;
const PODS_PER_NODE: usize = 30;
const APPS: usize = 300;
const WARM_UP: Duration = Duration::from_secs(45);
const WINDOW: Duration = Duration::from_secs(90);

fn running() -> Value {
    let conditions =
        ["Initialized", "ContainersReady", "Ready"].map(|kind| json!({"type": kind, "status": "True"}));
    let container = json!({"name": "main", "image": "none", "ready": true, "state": {"running": {}}});
    json!({"phase": "Running", "conditions": conditions, "containerStatuses": [container]})
}

pub async fn run(contenders: impl Iterator<Item = Contender>) {
    let mut cluster = Cluster::start_with(options()).await;
    let capi = FakeClusterApi::start_with(&cluster, true).await;
    // Both are to work at the same time, on the same objects.
    cluster.apply(policy().with_spec(json!({"runBesideClusterAutoscaler": true}))).await;
    for name in (0..GROUPS).map(|index| format!("group{index}")) {
        cluster.apply(machine_deployment(&cluster, &name, NODES as u32 / GROUPS, (0, 1000))).await;
        cluster.apply(naming(&name)).await;
    }
    while cluster.names("Node").await.len() < NODES {
        sleep(Duration::from_secs(5)).await;
    }
    let nodes = cluster.await_nodes(NODES).await;
    sleep(Duration::from_secs(10)).await;
    drop(capi);
    cluster.stop_controllers().await;
    let create = async |index: usize| {
        let pod = pod_with(&format!("pod-{index}"), json!({"requests": {"cpu": "100m", "memory": "256Mi"}}));
        let labels = json!({"app": format!("app-{}", index % APPS), "tier": "web"});
        let pod =
            pod.with(json!({"metadata": {"labels": labels}, "spec": {"nodeName": nodes[index % NODES]}}));
        cluster.create(pod.with(json!({"status": running()}))).await;
    };
    stream::iter(0..NODES * PODS_PER_NODE).for_each_concurrent(8, create).await;

    let measure = async |contender: Contender| {
        let process = contender.start(&cluster);
        sleep(WARM_UP).await;
        let (before, _) = footprint(&process);
        sleep(WINDOW).await;
        let (after, memory) = footprint(&process);
        (contender, (after - before) / WINDOW.as_secs_f64() * 100.0, memory)
    };
    let results = join_all(contenders.map(measure)).await;
    for (contender, cpu, memory) in &results {
        let (cpu_ratio, memory_ratio) = (cpu / results[0].1, memory / results[0].2);
        println!(
            "{contender}: {cpu:.2}% of a core ({cpu_ratio:.1} times ours), {memory:.0} MiB ({memory_ratio:.1} times)"
        );
    }
}
