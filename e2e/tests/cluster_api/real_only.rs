//! What the stand-in does not play: Cluster API's own drain, its rollouts and its defaults.

use super::*;

#[tokio::test]
#[ignore = "needs the real Cluster API"]
async fn eight_empty_nodes_go_together_and_each_is_drained_and_reported() {
    let cluster = Cluster::start().await;
    let capi = RealClusterApi::start(&cluster).await;
    // The hook keeps each Machine, and its cordoned Node, after Cluster API's drain.
    let hook = "pre-terminate.delete.hook.machine.cluster.x-k8s.io/test";
    cluster.apply(machine_deployment(&cluster, "workers", 9, (0, 10))).await;
    let nodes = cluster.await_nodes(9).await;
    cluster.put_on(&nodes[0], pod("busy", "3")).await;
    for machine in &nodes {
        cluster.patch("Machine", machine, json!({}).annotated(hook, "test")).await;
    }
    cluster.apply(eager_policy()).await;
    cluster.apply(naming("workers")).await;
    let operator = cluster.operator();

    // The nodes go in any order, so each step of the size gets a deadline of its own.
    for size in (1..9).rev() {
        eventually("the size falls", async || replicas(&cluster, "workers").await <= size).await;
    }
    for node in &nodes[1..] {
        cluster.await_event(node, "SuccessfulDrainNode", node).await;
        assert_eq!(cluster.get("Node", node).await["spec"]["unschedulable"], true);
    }
    assert_eq!((replicas(&cluster, "workers").await, capi.record().ended.len()), (1, 0));
    for machine in &nodes {
        cluster.patch("Machine", machine, json!({"metadata": {"annotations": {hook: null}}})).await;
    }
    assert_eq!(cluster.await_nodes(1).await, nodes[..1]);
    for node in &nodes[1..] {
        cluster.await_event("workers", "ScaleDown", &format!("removed node {node}")).await;
    }
    assert_eq!(operator.metric(&["tidegate_nodes_removed_total"]).await, 8.0);
    assert_eq!(operator.metric(&["tidegate_provider_calls_total", "terminate", "error"]).await, 0.0);
    assert!(capi.record().ended_unmarked.is_empty());
}

#[tokio::test]
#[ignore = "needs the real Cluster API"]
async fn an_empty_node_stays_until_a_rollout_has_ended() {
    let cluster = Cluster::start().await;
    let capi = RealClusterApi::start(&cluster).await;
    let workers = machine_deployment(&cluster, "workers", 2, (0, 10));
    cluster.apply(workers.clone()).await;
    let old = cluster.await_nodes(2).await;
    cluster.deploy_on(&old[0], deployment(1, pod("web", "3"))).await;
    cluster.apply(object("FakeMachineTemplate", "next", json!({"template": {"spec": {}}}))).await;
    let workers = workers.with_spec(json!({"template": {"spec": {"infrastructureRef": {"name": "next"}}}}));
    cluster.apply(workers.annotated(LAUNCH_FAULT, "Slow")).await;
    eventually("the first new Machine exists", async || cluster.names("Machine").await.len() == 3).await;
    cluster.apply(eager_policy()).await;
    cluster.apply(naming("workers")).await;
    let _operator = cluster.operator();

    cluster.await_event(&old[1], "NotScaledDown", "in mid-rollout").await;
    throughout(7, "it is deferred", async || phase_of(&cluster.get("Node", &old[1]).await).is_none()).await;
    assert_eq!(replicas(&cluster, "workers").await, 2);

    let launches = json!({"metadata": {"annotations": {LAUNCH_FAULT: null}}});
    cluster.patch("MachineDeployment", "workers", launches).await;
    eventually("one new node is left", async || {
        matches!(&cluster.names("Node").await[..], [node] if !old.contains(node))
            && replicas(&cluster, "workers").await == 1
    })
    .await;
    cluster.await_pods("web", 1).await;
    let mut rolled_out = capi.record().ended_unmarked;
    rolled_out.sort();
    assert_eq!(rolled_out, old, "Cluster API chose only the Machines that it replaced");
}

/// The advice that Tidegate gives after a revert rests on these defaults.
#[tokio::test]
#[ignore = "needs the real Cluster API"]
async fn replicas_may_leave_git_only_once_a_group_has_both_size_annotations() {
    let cluster = Cluster::start().await;
    let _capi = RealClusterApi::start(&cluster).await;
    let _operator = cluster.operator();
    cluster.apply(policy()).await;
    for kind in ["MachineDeployment", "MachineSet", "MachinePool"] {
        for (min_size, size_without_replicas) in [(Some("0"), 3), (None, 1)] {
            let name = format!("{}-{size_without_replicas}", kind.to_lowercase());
            let in_git = group(&cluster, kind, &name, 3, (0, 10))
                .annotated(LAUNCH_FAULT, "Slow")
                .with(json!({"metadata": {"annotations": {MIN_SIZE: min_size}}}));
            cluster.apply(in_git.clone()).await;
            cluster.apply(naming(&name).with_spec(json!({"provider": {"clusterAPI": {"kind": kind}}}))).await;
            cluster.await_ready(TEMPLATE, &name).await;
            let problems = cluster.status(TEMPLATE, &name).await["groups"][0]["problems"].to_string();
            assert_eq!(problems.contains(MIN_SIZE), min_size.is_none(), "{name}: {problems}");

            let applied = cluster.apply(in_git.with_spec(json!({"replicas": null}))).await;
            assert_eq!(applied["spec"]["replicas"], size_without_replicas, "{name}");
        }
    }
}
