//! All four controllers on two replicas, with churning workloads, while everything around them fails at random.

mod churn;
mod ended_machines;
mod faults;
mod watch;
mod workloads;

use std::{cell::RefCell, time::Duration};

use futures::future::join_all;
use serde_json::{Value, json};
use tidegate::api::names::RETIRE;
use tokio::time::{Instant, sleep};

use self::{
    churn::{Churn, set_broken},
    faults::Stage,
    watch::Findings,
    workloads::{AGENT_LABEL, FLEET_NODES, GROUPS, RESIZED, WEB_PODS},
};
use crate::harness::{Api, Cluster, FakeElb, Proxy, eventually, manifests::*};

/// Waits until just what the lasting pods need is left, and checks that nothing else is.
async fn settle(cluster: &Cluster, elb: &FakeElb) {
    for (name, _) in RESIZED {
        cluster.delete("Deployment", name).await;
    }
    cluster.patch_spec("Deployment", "fleet", json!({"replicas": FLEET_NODES})).await;
    // A broken node stays if it has the protected pod, or if too many of its group's new nodes have failed.
    let mended = json!({"metadata": {"labels": {AGENT_LABEL: null}, "annotations": {RETIRE: null}}});
    for node in cluster.names("Node").await {
        set_broken(cluster, &node, "False").await;
        _ = cluster.try_patch("Node", &node, mended.clone()).await;
    }
    let is_tidy = async || {
        let status = cluster.status("AutoscalingPolicy", "default").await;
        let (nodes, clouds) =
            (cluster.list("Node").await.len(), join_all(GROUPS.map(|it| cluster.cloud(it))).await);
        status["nodes"] == json!({"ordered": 0, "starting": 0, "ready": nodes, "unready": 0, "leaving": 0})
            && status["hourlySavings"] == 0.0
            && cluster.list("Pod").await.len() == WEB_PODS + FLEET_NODES as usize + 2
            && clouds.iter().map(|cloud| cloud.machines.len()).sum::<usize>() == nodes
            && cluster.is_untainted().await
    };
    let start = Instant::now();
    while !is_tidy().await {
        let status = cluster.status("AutoscalingPolicy", "default").await;
        assert!(start.elapsed() < Duration::from_secs(900), "it does not settle: {status}");
        sleep(Duration::from_secs(2)).await;
    }
    cluster.await_pods("web", WEB_PODS).await;
    let addresses = |pods: Vec<Value>| {
        let mut addresses =
            Vec::from_iter(pods.iter().filter_map(|pod| Some(pod["status"]["podIP"].as_str()?.to_owned())));
        addresses.sort();
        addresses
    };
    eventually("the targets are the pods", async || {
        elb.ids("web", "healthy") == addresses(cluster.ready_pods("web").await)
    })
    .await;
    let status = cluster.status("AutoscalingPolicy", "default").await;
    println!(
        "settled after {} s, each machine a node; they stay for: {}",
        start.elapsed().as_secs(),
        status["nodesStaying"]
    );
    println!("the roll: {}", cluster.condition("NodeGroupTemplate", "fleet", "UpToDate").await["message"]);
}

pub async fn run(minutes: u64) {
    let (cluster, elb) = (Cluster::start().await, FakeElb::start().await);
    elb.add_group("web", "ip");
    cluster.allow_every_group().await;
    cluster.install(autoscaler_crd("CapacityBuffer", "v1beta1", "BUFFER_CRD")).await;
    let (api, proxy) = (Api::clone(&cluster), Proxy::start(&cluster).await);
    let mut stage = Stage::new(cluster, proxy, elb);
    workloads::create(&stage.cluster).await;
    let churn = Churn::new(&api, stage.cluster.kubeconfig());
    let (findings, precious) = (RefCell::new(Findings::default()), api.ready_pods("precious").await);
    let story = async {
        tokio::select! {
            () = stage.break_things(Duration::from_secs(60 * minutes)) => {}
            () = churn.run() => {}
        }
        stage.report();
        println!("until the last fault: {}", findings.borrow());
        settle(&stage.cluster, &stage.elb).await;
    };
    tokio::select! {
        () = story => {}
        () = watch::forever(&api, &findings) => {}
    }
    let launches = join_all(GROUPS.map(|it| api.cloud(it))).await.iter().map(|it| it.launches).sum::<u32>();
    let evictions = stage.proxy.writes().iter().filter(|call| call.path.ends_with("/eviction")).count();
    println!("{launches} machines launched, {evictions} calls to evict; {}", findings.borrow());
    findings.borrow().require_none();
    assert_eq!(
        name_of(&api.ready_pods("precious").await[0]),
        name_of(&precious[0]),
        "a protected pod was lost"
    );
}
