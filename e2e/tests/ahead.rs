//! Headroom and atomic groups.

use crate::prelude::*;

#[tokio::test]
async fn headroom_is_refilled_and_an_atomic_group_is_whole_or_empty() {
    let cluster = Cluster::start().await;
    let _operator = cluster.operator();
    tokio::join!(headroom(&cluster), atomic_group(&cluster));
}

async fn headroom(cluster: &Cluster) {
    let in_a = json!({"nodeSelector": {ZONE: "a"}});
    let burst = json!({"name": "burst", "replicas": 1, "requests": {"cpu": 3}}).with(in_a.clone());
    cluster.apply(eager_policy().with_spec(json!({"headroom": [burst]}))).await;
    cluster.apply(in_zone(template("general"), "a")).await;
    let is_kept = async |nodes: u32| {
        let kept = json!([{"name": "burst", "wanted": 1, "available": 1, "coming": 0}]);
        cluster.status(POLICY, "default").await["headroom"] == kept
            && cluster.cloud("general").await.size == nodes
    };
    eventually("the room is there", async || is_kept(1).await).await;
    cluster.await_event("general-1", "NotScaledDown", "HoldsHeadroom").await;

    cluster.apply(pod("web", "3").with_spec(in_a)).await;
    assert_eq!(cluster.node_of("web").await, "general-1");
    eventually("it is refilled", async || is_kept(2).await).await;
}

async fn atomic_group(cluster: &Cluster) {
    let named = json!({"metadata": {"name": "batch"}});
    cluster.apply(eager_policy().with(named)).await;
    let spec =
        json!({"atomic": true, "maxSize": 3, "policyName": "batch", "launchRetry": {"initialDelay": "1s"}});
    cluster
        .apply(in_zone(template("slice"), "b").with_spec(spec).with_spec(simulated(json!({"stock": 2}))))
        .await;
    cluster.apply(deployment(1, pod("job", "3").with_spec(json!({"nodeSelector": {ZONE: "b"}})))).await;
    cluster.await_event("slice", "ScaleUpFailed", "out of stock").await;
    for node in ["slice-1", "slice-2"] {
        cluster.await_event("slice", "ScaleDown", &format!("removed node {node}, which was Unhealthy")).await;
    }

    cluster.patch_spec(TEMPLATE, "slice", simulated(json!({"stock": 3}))).await;
    eventually("it is whole", async || {
        cluster.status(POLICY, "batch").await["nodesStaying"]["AtomicGroup"] == 2
    })
    .await;
    let orders = cluster.events("slice", "ScaledUpGroup").await;
    assert!(orders.iter().all(|order| order.contains("from 0 to 3")), "{orders:?}");
    cluster.delete("Deployment", "job").await;
    eventually("it is empty", async || cluster.cloud("slice").await.size == 0).await;
}
