//! Volumes, zones and admission, where the real scheduler or API server has a say.

use futures::{StreamExt, stream};

use crate::prelude::*;

async fn add_bound_volume(cluster: &Cluster, volume: Value) {
    cluster.apply(bound_claim(name_of(&volume))).await;
    cluster.apply(volume).await;
}

async fn sizes(cluster: &Cluster, groups: [&str; 3]) -> Vec<u32> {
    stream::iter(groups).then(async |group| cluster.cloud(group).await.size).collect().await
}

#[tokio::test]
async fn a_volume_gets_a_node_in_its_zone_by_a_label_that_nodes_gain_after_boot() {
    let cluster = Cluster::start().await;
    let _operator = cluster.operator();
    cluster.apply(policy()).await;
    for zone in ["a", "b", "c"] {
        let retry = json!({"initialDelay": "1s", "maxDelay": "1s"});
        cluster.apply(in_zone(template(zone), zone).with_spec(json!({"launchRetry": retry}))).await;
    }
    add_bound_volume(&cluster, only_where(volume("data"), EBS_ZONE, "b")).await;
    cluster.apply(mounting(pod("db", "1"), &["data"])).await;

    let node = cluster.await_nodes(1).await.remove(0);
    throughout(12, "the node waits for its driver, alone", async || {
        sizes(&cluster, ["a", "b", "c"]).await == [0, 1, 0]
    })
    .await;
    cluster.patch("Node", &node, json!({"metadata": {"labels": {EBS_ZONE: "b"}}})).await;
    cluster.apply(attach_limit(&node, 25)).await;
    assert_eq!(cluster.node_of("db").await, node);
    assert_eq!(cluster.events("b", "ScaleUpUnused").await, [""; 0]);
}

#[tokio::test]
async fn the_attach_limit_of_a_live_node_decides_how_many_more_are_needed() {
    let cluster = Cluster::start().await;
    let _operator = cluster.operator();
    cluster
        .grow(template("general").with_spec(simulated(json!({"node": {"volumeLimits": {EBS: 25}}}))), 1)
        .await;
    let names: Vec<_> = (0..60).map(|index| format!("db-{index}")).collect();
    stream::iter(&names).for_each_concurrent(8, |name| add_bound_volume(&cluster, volume(name))).await;
    let start = async |name: &String| drop(cluster.apply(mounting(pod(name, "10m"), &[name])).await);
    stream::iter(&names).for_each_concurrent(8, start).await;

    cluster.await_pods("db", 60).await;
    assert_eq!(cluster.cloud("general").await.size, 3);
    let status = cluster.status(TEMPLATE, "general").await;
    assert_eq!(
        status["groups"][0]["expectedNode"]["volumeLimits"][EBS],
        json!({"value": "25", "source": "Learned"})
    );
}

#[tokio::test]
async fn pods_that_must_catch_up_in_one_zone_get_nodes_only_there_and_only_enough() {
    let cluster = Cluster::start_with(Options { scheduler_qps: 500, ..Options::default() }).await;
    let _operator = cluster.operator();
    cluster.apply(policy()).await;
    for (zone, size) in [("a", 3), ("b", 3), ("c", 1)] {
        let spec = json!({"minSize": size, "maxSize": 200, "expectedNode": {"allocatable": {"cpu": 8}}});
        cluster.apply(in_zone(template(zone), zone).with_spec(spec)).await;
    }
    cluster.await_nodes(7).await;
    cluster.put_on("c-1", pod("full", "8")).await;
    let running = async |index: usize| {
        let node = format!("{}-{}", ["a", "b"][index % 2], index / 2 % 3 + 1);
        let pod = pod(&format!("old-{index}"), "200m").with(json!({"metadata": {"labels": {"app": "web"}}}));
        cluster.apply(pod.with_spec(json!({"nodeName": node}))).await;
    };
    stream::iter(0..200).for_each_concurrent(8, running).await;
    cluster.apply(deployment(100, pod("web", "200m").with_spec(spread(&json!({"app": "web"}), ZONE)))).await;

    cluster.await_pods("web", 100).await;
    assert_eq!(sizes(&cluster, ["a", "b", "c"]).await, [3, 3, 4]);
}

/// Two nodes with a CSI daemon each. The second has a StatefulSet's pod, and its volume is attached there.
async fn one_volume_to_move(cluster: &Cluster) -> String {
    let nodes = cluster.grow(template("general"), 2).await;
    cluster.put_on(&nodes[0], pod("anchor", "100m")).await;
    cluster.apply(workload("DaemonSet", pod("csi", "10m"))).await;
    cluster.await_pods("csi", 2).await;
    add_bound_volume(cluster, volume("data")).await;
    let database = workload("StatefulSet", mounting(pod("db", "100m"), &["data"]));
    cluster.deploy_on(&nodes[1], database.with_spec(json!({"replicas": 1}))).await;
    cluster.apply(attachment("data", &nodes[1])).await;
    nodes[1].clone()
}

#[tokio::test]
async fn a_machine_and_its_csi_pod_live_until_the_volume_is_detached() {
    let cluster = Cluster::start().await;
    let _operator = cluster.operator();
    let node = one_volume_to_move(&cluster).await;
    cluster.apply(allowing_downtime(eager_policy())).await;

    cluster.await_event(&node, "ScaleDownWaiting", "waiting for volume data to be detached").await;
    assert_eq!(cluster.ready_pods("csi").await.len(), 2);
    assert_eq!(phase_of(&cluster.get("Node", &node).await).as_deref(), Some("Draining"));
    cluster.delete("VolumeAttachment", "data").await;
    cluster.await_nodes(1).await;
    assert_eq!(cluster.events(&node, "VolumeDetachTimedOut").await, [""; 0]);
}

#[tokio::test]
async fn without_permission_to_read_storage_it_works_on_and_a_pod_with_a_volume_keeps_its_node() {
    let cluster = Cluster::start().await;
    let rule = |groups: &[&str], resources: &[&str]| json!({"apiGroups": groups, "resources": resources, "verbs": ["*"]});
    let rules = [
        rule(
            &[""],
            &["pods", "pods/eviction", "nodes", "namespaces", "replicationcontrollers", "configmaps"],
        ),
        rule(&["storage.k8s.io"], &["*"]).with(json!({"verbs": ["list"]})),
        rule(&["apps", "batch", "policy", "coordination.k8s.io", "events.k8s.io", "tidegate.dev"], &["*"]),
    ];
    let operator = Process::operator(&cluster.kubeconfig_allowing(json!(rules)).await, false);

    let node = one_volume_to_move(&cluster).await;
    cluster.apply(eager_policy()).await;
    cluster.await_event(&node, "NotScaledDown", "uses volumes that Tidegate may not read").await;
    assert!(operator.log().contains("persistentvolumeclaims"));
}

#[tokio::test]
async fn without_leave_to_read_claims_a_pod_that_has_one_is_planned_by_the_rest_of_its_spec() {
    let cluster = Cluster::start().await;
    let groups = ["", "apps", "batch", "policy", "coordination.k8s.io", "events.k8s.io", "tidegate.dev"];
    let rules = json!([{"apiGroups": groups, "resources": ["*"], "verbs": ["*"]}]);
    let _operator = Process::operator(&cluster.kubeconfig_allowing(rules).await, false);
    cluster.apply(policy()).await;
    cluster.apply(template("general")).await;
    cluster
        .apply(
            pod("model", "1")
                .with_spec(json!({"resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}]})),
        )
        .await;
    // The scheduler holds such a pod back, without a word, until its claim exists.
    let refusal = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
    cluster.patch("Pod", "model/status", json!({"status": {"conditions": [refusal]}})).await;
    cluster
        .await_event("model", "TriggeredScaleUp", "it uses resource claims, which are not simulated")
        .await;
}

#[tokio::test]
async fn a_daemon_counts_as_large_as_admission_makes_it() {
    let cluster = Cluster::start().await;
    let _operator = cluster.operator();
    cluster.apply(policy()).await;
    cluster.apply(template("general")).await;
    let daemon = pod_with("agent", json!({})).with_spec(json!({"runtimeClassName": "sandbox"}));
    cluster.apply(workload("DaemonSet", daemon)).await;
    cluster
        .apply(object(
            "LimitRange",
            "defaults",
            json!({"limits": [{"type": "Container", "default": {"cpu": "700m"}}]}),
        ))
        .await;
    let overhead = json!({"handler": "sandbox", "overhead": {"podFixed": {"cpu": "50m"}}});
    cluster.apply(overhead.with(json!({"kind": "RuntimeClass", "metadata": {"name": "sandbox"}}))).await;

    let available = async || {
        cluster.status(TEMPLATE, "general").await["groups"][0]["expectedNode"]["available"]["cpu"].clone()
    };
    eventually("the prediction includes both", async || available().await == "3.25").await;
    cluster.grow(template("general"), 1).await;
    cluster.await_pods("agent", 1).await;
    let spec = cluster.ready_pods("agent").await.remove(0)["spec"].take();
    assert_eq!(
        [&spec["containers"][0]["resources"]["requests"]["cpu"], &spec["overhead"]["cpu"]],
        ["700m", "50m"]
    );
}

#[tokio::test]
async fn one_group_over_three_zones_serves_spread_pods_and_a_volume_in_one_zone() {
    let cluster = Cluster::start().await;
    let _operator = cluster.operator();
    // The test plays the cloud's choice of zone: the one with the fewest nodes, and the last by name among those.
    let assign_zones = async || {
        let nodes = cluster.list("Node").await;
        let mut zones: Vec<_> =
            nodes.iter().filter_map(|it| it["metadata"]["labels"][ZONE].as_str()).collect();
        for node in nodes.iter().filter(|node| node["metadata"]["labels"][ZONE].is_null()) {
            let zone =
                ["c", "b", "a"].into_iter().min_by_key(|zone| zones.iter().filter(|it| *it == zone).count());
            cluster.patch("Node", name_of(node), json!({"metadata": {"labels": {ZONE: zone}}})).await;
            zones.extend(zone);
        }
    };
    let await_pods = async |name: &str, count: usize| {
        eventually("the pods are ready", async || {
            assign_zones().await;
            cluster.ready_pods(name).await.len() == count
        })
        .await;
    };
    let limits = json!({"maxSize": 20, "expectedNode": {"volumeLimits": {EBS: 25}}});
    cluster.grow(template("general").with_spec(limits), 3).await;
    assign_zones().await;

    cluster.apply(deployment(6, pod("web", "3").with_spec(spread(&json!({"app": "web"}), ZONE)))).await;
    await_pods("web", 6).await;
    assert_eq!(cluster.cloud("general").await.launches, 6);

    add_bound_volume(&cluster, only_where(volume("data"), ZONE, "b")).await;
    cluster.apply(mounting(pod("db", "3"), &["data"])).await;
    await_pods("db", 1).await;
    assert!(cluster.cloud("general").await.launches <= 9);
}
