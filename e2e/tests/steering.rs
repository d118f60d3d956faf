//! The real scheduler puts pods where the plan says, and does not need Tidegate to place them.

use std::collections::BTreeSet;

use crate::prelude::*;

/// The scheduler alone would put the small pods, which are older, on whichever node is usable first.
#[tokio::test]
async fn waiting_pods_land_on_the_nodes_that_were_ordered_for_them_and_are_not_held_up_by_a_crash() {
    let cluster = Cluster::start().await;
    let operator = cluster.operator();
    for (name, cpu) in [("small-0", "2"), ("small-1", "2"), ("large-0", "4")] {
        cluster.apply(pod(name, cpu)).await;
    }
    let held = json!({"startupTaints": [taint("example.com/held")]});
    let group = template("general").with_spec(json!({"expectedNode": held}));
    cluster.apply(policy().with_spec(json!({"steering": {"waitingPods": true}}))).await;
    cluster.apply(group.with_spec(simulated(json!({"startupTime": "1h"})))).await;
    cluster.await_nodes(2).await;
    // Each change to a node has the scheduler try the pods again, which clears their nominations for a moment.
    eventually("only the startup taint is left", async || {
        cluster.list("Node").await.iter().all(|node| taint_keys(node) == ["example.com/held"])
    })
    .await;
    tokio::time::sleep(std::time::Duration::from_secs(3)).await;
    let nominations = found("every pod is nominated", async || {
        let pods = cluster.list("Pod").await;
        let nominated = |pod: &Value| Some(pod["status"]["nominatedNodeName"].as_str()?.to_owned());
        pods.iter().map(nominated).collect::<Option<Vec<_>>>()
    })
    .await;
    assert!(nominations[0] != nominations[1] && nominations[1] == nominations[2], "{nominations:?}");

    cluster.patch_spec("Node", &nominations[0], json!({"taints": []})).await;
    assert_eq!(cluster.node_of("large-0").await, nominations[0]);
    drop(operator);
    cluster.patch_spec("Node", &nominations[1], json!({"taints": []})).await;
    cluster.await_pods("", 3).await;
}

/// The scheduler alone would put both successors on the emptiest node, which is not the plan's.
#[tokio::test]
async fn moved_pods_land_where_the_removal_found_room_for_them() {
    let cluster = Cluster::start().await;
    let _operator = Process::operator_with_webhook(&cluster.operator_kubeconfig());
    let nodes = cluster.grow(template("general").with_spec(json!({"minSize": 3})), 3).await;
    let (full, empty, leaving) = (&nodes[0], &nodes[1], &nodes[2]);
    cluster.put_on(full, pod("ballast", "2500m")).await;
    cluster
        .patch("Node", empty, json!({}).annotated(tidegate::api::names::SCALE_DOWN_DISABLED, "true"))
        .await;
    for app in ["api", "web"] {
        cluster.deploy_on(leaving, deployment(1, pod(app, "500m"))).await;
    }
    cluster.apply(eager_policy()).await;
    cluster.apply(template("general")).await;
    cluster.await_gone("Node", leaving).await;

    let moved = [cluster.ready_pods("api").await, cluster.ready_pods("web").await].concat();
    let hosts: BTreeSet<_> = moved.iter().filter_map(|pod| pod["spec"]["nodeName"].as_str()).collect();
    assert_eq!(hosts, [full.as_str()].into());
    let affinity = &moved[0]["spec"]["affinity"]["nodeAffinity"];
    assert!(affinity["requiredDuringSchedulingIgnoredDuringExecution"].is_null());
    assert!(cluster.get("Deployment", "web").await["spec"]["template"]["spec"]["affinity"].is_null());
    eventually("no new pod is shown to the webhook any more", async || {
        let registration = cluster.get("MutatingWebhookConfiguration", "tidegate-webhook").await;
        !registration["webhooks"].to_string().contains("steering")
    })
    .await;
}
