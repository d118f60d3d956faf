//! Seeded random clusters, as messy as real ones, judged by what their nodes really are and not by the planner.
//!
//! `MESSY_SEEDS` names the seeds to try, as in `0..200`.

mod people;
mod scene;

use std::{collections::BTreeMap, panic::AssertUnwindSafe, time::Duration};

use fastrand::Rng;
use futures::{FutureExt, StreamExt, stream};
use http::Method;
use tokio::time::{Instant, sleep};

use self::scene::{Scene, URGENT};
use crate::prelude::*;

const CLUSTERS_AT_ONCE: usize = 8;
/// A pod that others have overtaken twice waits 2 minutes for its next node, and then 4.
const PATIENCE: Duration = Duration::from_secs(480);
/// A cluster in which nothing has changed for this long is still. That is longer than any of the policy's waits.
const STILL: Duration = Duration::from_secs(20);
/// No pod here takes time to stop, so a removal that lasts this long has stalled.
const STALLED: Duration = Duration::from_secs(90);

#[tokio::test]
async fn messy_clusters_serve_their_pods_waste_little_and_fall_still() {
    let seeds = std::env::var("MESSY_SEEDS").unwrap_or("0..2".into());
    let (first, end) = seeds.split_once("..").expect("a range such as 0..200");
    let seeds = first.parse::<u64>().expect("a number")..end.parse().expect("a number");
    let runs = stream::iter(seeds)
        .map(async |seed| AssertUnwindSafe(run(seed)).catch_unwind().await.is_err().then_some(seed));
    let results: Vec<_> = runs.buffer_unordered(CLUSTERS_AT_ONCE).collect().await;
    assert_eq!(Vec::from_iter(results.into_iter().flatten()), [0; 0], "these seeds failed");
}

async fn run(seed: u64) {
    let mut rng = Rng::with_seed(seed);
    let scene = Scene::random(&mut rng);
    let (cluster, start) = (Cluster::start().await, Instant::now());
    let _operator = cluster.operator();
    build(&cluster, &scene).await;

    let mut needed: u32 = scene.workloads.iter().filter(|it| scene.can_run(it)).map(|it| it.replicas).sum();
    for _ in 0..3 {
        sleep(Duration::from_millis(rng.u64(1000..8000))).await;
        needed += people::meddle(&cluster, &scene, &mut rng).await;
    }
    await_stillness(&cluster, &scene, seed).await;

    let mut launches = 0;
    for group in &scene.groups {
        launches += cluster.cloud(&group.name).await.launches;
    }
    // Each pod may take a node of its own. Beyond that, each group may waste a node for each pod until its flaw is known.
    let pods: u32 = scene.workloads.iter().map(|it| it.replicas).sum();
    let allowed = needed + pods * scene.groups.len() as u32;
    assert!(
        launches <= allowed,
        "seed {seed} launched {launches} nodes, where {allowed} would do: {scene:#?}"
    );
    for job in cluster.list("Job").await {
        assert!(job["status"]["failed"].is_null(), "seed {seed} failed a Job: {scene:#?}");
    }
    let nodes = cluster.names("Node").await.len();
    println!("seed {seed}: {launches} launches, {nodes} nodes and {pods} pods after {:.0?}", start.elapsed());
}

async fn build(cluster: &Cluster, scene: &Scene) {
    let class = json!({"metadata": {"name": URGENT}, "value": 1000});
    let classes = "/apis/scheduling.k8s.io/v1/priorityclasses";
    cluster.send(Method::POST, classes, "application/json", &class).await.expect("the class is accepted");
    let waits = json!({"scaleUp": {"maxProvisionTime": "30s"}, "scaleDown": {"unneededFor": "3s"}});
    cluster.apply(eager_policy().with_spec(waits)).await;
    let groups = scene.groups.iter().map(scene::Group::manifest);
    for manifest in groups.chain(scene.workloads.iter().flat_map(scene::Workload::manifests)) {
        cluster.apply(manifest).await;
    }
}

/// Waits until every pod that can run does, no node is idle or leaving, and nothing has changed for a while.
async fn await_stillness(cluster: &Cluster, scene: &Scene, seed: u64) {
    let (deadline, mut leaving_since) = (Instant::now() + PATIENCE, BTreeMap::new());
    let (mut last, mut changed) = (Vec::new(), Instant::now());
    loop {
        let (nodes, pods) = (cluster.list("Node").await, cluster.list("Pod").await);
        leaving_since.retain(|name, _| nodes.iter().any(|it| name_of(it) == name && phase_of(it).is_some()));
        for node in nodes.iter().filter(|node| phase_of(node).is_some()) {
            let since = leaving_since.entry(name_of(node).to_owned()).or_insert_with(Instant::now);
            assert!(
                since.elapsed() < STALLED,
                "seed {seed} stalled the drain of {}: {scene:#?}",
                name_of(node)
            );
        }
        let state: Vec<_> = nodes.iter().chain(&pods).map(|it| it["metadata"]["uid"].clone()).collect();
        if state != last {
            (last, changed) = (state, Instant::now());
        }
        let trouble = trouble(scene, &nodes, &pods);
        if trouble.is_none() && changed.elapsed() >= STILL {
            return;
        } else if Instant::now() >= deadline {
            let events = cluster
                .list("Event")
                .await
                .into_iter()
                .filter(|it| it["source"]["component"] != "default-scheduler" && it["reason"] != "FailedScheduling");
            let events: Vec<_> = events
                .map(|it| format!("{} {}: {}", it["involvedObject"]["name"], it["reason"], it["message"]))
                .collect();
            panic!("seed {seed}: {}: {scene:#?} {events:#?}", trouble.unwrap_or("it keeps changing".into()));
        }
        sleep(Duration::from_secs(1)).await;
    }
}

fn trouble(scene: &Scene, nodes: &[Value], pods: &[Value]) -> Option<String> {
    let is_served = |workload: &&scene::Workload| {
        let own = pods.iter().filter(|pod| name_of(pod).starts_with(&workload.name));
        let bound = own.filter(|pod| !pod["spec"]["nodeName"].is_null()).count();
        bound == workload.replicas as usize
    };
    if let Some(workload) = scene.workloads.iter().filter(|it| scene.can_run(it)).find(|it| !is_served(it)) {
        return Some(format!("{} has pods without a node", workload.name));
    }
    let is_idle = |node: &&Value| pods.iter().all(|pod| pod["spec"]["nodeName"] != name_of(node));
    let node = nodes.iter().find(|node| phase_of(node).is_some() || is_idle(node))?;
    Some(format!("node {} is idle or leaving", name_of(node)))
}
