//! Resource claims, with the real scheduler and the real controller that makes and frees them.

use crate::prelude::*;

async fn with_claims(cluster: &Cluster) {
    cluster.apply(device_class("gpu")).await;
    cluster.apply(claim_template("one", gpus(json!({})))).await;
}

async fn launches(cluster: &Cluster) -> [u64; 2] {
    [cluster.cloud("gpu").await.launches, cluster.cloud("plain").await.launches].map(Into::into)
}

#[tokio::test]
async fn a_pod_that_claims_a_taken_gpu_gets_exactly_one_gpu_node_also_from_zero_and_the_node_goes_again() {
    let cluster = Cluster::start().await;
    let operator = cluster.operator();
    with_claims(&cluster).await;
    cluster.apply(template("plain").with_spec(json!({"hourlyPrice": 1}))).await;
    // Only the machines know of their GPU, and their slices come two seconds after their Node.
    let machines = json!({"node": gpu_template("gpu", 1)["spec"]["expectedNode"], "startupTime": "2s"});
    let gpu_group = template("gpu").with_spec(simulated(machines)).with_spec(json!({"hourlyPrice": 3}));
    cluster.grow(gpu_group, 1).await;
    cluster.apply(claiming(pod("first", "100m"), "one")).await;
    cluster.await_pods("first", 1).await;

    cluster.apply(claiming(pod("second", "100m"), "one")).await;
    cluster.await_pods("second", 1).await;
    assert_eq!(launches(&cluster).await, [2, 0]);
    cluster.apply(eager_policy()).await;
    cluster.delete("Pod", "second").await;
    assert_eq!(cluster.await_nodes(1).await, [cluster.node_of("first").await]);

    cluster.delete("Pod", "first").await;
    cluster.await_nodes(0).await;
    eventually("the slices are gone", async || cluster.list("ResourceSlice").await.is_empty()).await;
    drop(operator);
    let _operator = cluster.operator();
    cluster.apply(claiming(pod("third", "100m"), "one")).await;
    cluster.await_pods("third", 1).await;
    cluster.delete("Pod", "third").await;
    cluster.await_nodes(0).await;
    assert_eq!(launches(&cluster).await, [3, 0]);
}

#[tokio::test]
async fn pods_with_claims_are_moved_onto_free_devices_so_that_a_node_can_go() {
    let cluster = Cluster::start().await;
    let _operator = cluster.operator();
    with_claims(&cluster).await;
    let nodes = cluster.grow(gpu_template("gpu", 2), 2).await;
    for (name, node) in ["a", "b"].into_iter().zip(&nodes) {
        // The scheduler must bind these pods, so the other node is closed to each.
        let others = || nodes.iter().filter(|other| *other != node);
        for other in others() {
            cluster.patch_spec("Node", other, json!({"unschedulable": true})).await;
        }
        cluster.apply(deployment(1, claiming(pod(name, "100m"), "one"))).await;
        cluster.await_pods(name, 1).await;
        for other in others() {
            cluster.patch_spec("Node", other, json!({"unschedulable": false})).await;
        }
    }
    cluster.apply(eager_policy()).await;
    cluster.await_nodes(1).await;
    cluster.await_pods("", 2).await;
    assert_eq!(cluster.cloud("gpu").await.launches, 2);
}
