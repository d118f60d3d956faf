//! Cluster API when it is paused, cannot create Machines, or is slow.

use std::collections::BTreeSet;

use tidegate::{
    api::ClusterApiKind,
    cloud::{cluster_api::ClusterApi, node_groups::Provider},
    model::{Fault, Group, GroupId},
};

use super::*;

const PAUSED: &str = "cluster.x-k8s.io/paused";

async fn read_workers(cluster: &Cluster) -> Group {
    let id = GroupId::cluster_api(ClusterApiKind::MachineDeployment, "default", "workers");
    ClusterApi::new(cluster.client.clone()).read(&id).await.expect("it is read").expect("it exists")
}

#[tokio::test]
async fn a_paused_cluster_is_left_alone_and_an_unfilled_order_is_taken_back_once_that_is_safe() {
    let (cluster, capi) = start("v1beta2").await;
    cluster.apply(machine_deployment(&cluster, "workers", 2, (0, 10))).await;
    let nodes = await_machines(&cluster, 2).await;
    cluster.put_on(&nodes[0], pod("busy", "3")).await;
    capi.stop_creating(&cluster, "workers").await;
    cluster.apply(machine_deployment(&cluster, "workers", 4, (0, 10))).await;
    capi.set_node_health(&cluster, &nodes[0], false).await;
    allow_operator(&cluster, "cluster.x-k8s.io", "clusters").await;
    set_paused(&cluster, true).await;
    cluster.apply(eager_policy()).await;
    cluster.apply(naming("workers").with_spec(json!({"scaleUp": {"maxProvisionTime": "3s"}}))).await;
    let operator = cluster.operator();
    let is_untouched = async || {
        replicas(&cluster, "workers").await == 4 && phase_of(&cluster.get("Node", &nodes[1]).await).is_none()
    };

    cluster.await_condition(TEMPLATE, "workers", "CanGrow", "Paused").await;
    cluster.await_event(&nodes[1], "NotScaledDown", "paused").await;

    // Cluster API would rank the unhealthy Machine equal to one that it created at the last moment.
    set_paused(&cluster, false).await;
    cluster.await_event("workers", "ScaleUpTimedOut", "launched nothing").await;
    cluster.await_event("workers", "GroupProblem", "lower the size to 2").await;
    throughout(2, "the order stands, and no drain begins", is_untouched).await;

    capi.set_node_health(&cluster, &nodes[0], true).await;
    assert_eq!(cluster.await_nodes(1).await, nodes[..1]);
    assert_eq!((replicas(&cluster, "workers").await, capi.record().ended_unmarked.len()), (1, 0));

    // These checks call the provider directly. They share the control plane, which is slow to start.
    drop(operator);
    eventually("one Machine is left", async || cluster.names("Machine").await == nodes[..1]).await;
    capi.pause(true);
    each_kind_of_pause_is_read(&cluster, &nodes[0]).await;
    no_order_is_cancelled_while_a_machine_is_deleting(&cluster, &nodes[0]).await;
}

async fn each_kind_of_pause_is_read(cluster: &Cluster, machine: &str) {
    let read = async || read_workers(cluster).await;
    cluster.patch("Machine", machine, json!({}).annotated(PAUSED, "")).await;
    assert!(read().await.instances[0].protected, "Cluster API would not end a paused Machine");
    cluster.patch("MachineDeployment", "workers/status", with_condition("Paused", "True")).await;
    assert_eq!(read().await.fault, Some(Fault::Paused));
    cluster.patch("MachineDeployment", "workers/status", with_condition("Paused", "False")).await;
    assert_eq!(read().await.fault, None);
    let set = cluster.names("MachineSet").await.remove(0);
    cluster.patch("MachineSet", &set, json!({}).annotated(PAUSED, "")).await;
    cluster.patch_spec("MachineSet", &set, json!({"replicas": 1})).await;
    assert_eq!(read().await.fault, Some(Fault::Paused));
    for (kind, name) in [("MachineSet", &*set), ("Machine", machine)] {
        cluster.patch(kind, name, json!({"metadata": {"annotations": {PAUSED: null}}})).await;
    }
}

/// A MachineSet creates a Machine's successor only once that Machine has gone, so the successor is not overdue.
async fn no_order_is_cancelled_while_a_machine_is_deleting(cluster: &Cluster, machine: &str) {
    let size_after_cancel = async || {
        let group = read_workers(cluster).await;
        assert_eq!((group.size, group.launched(), &group.fault), (1, 0, &None));
        ClusterApi::new(cluster.client.clone()).cancel(&group, 0).await.expect("a cancel is accepted");
        replicas(cluster, "workers").await
    };
    cluster.patch("Machine", machine, json!({"metadata": {"finalizers": ["test/draining"]}})).await;
    cluster.delete("Machine", machine).await;
    assert_eq!(size_after_cancel().await, 1);
    cluster.patch("Machine", machine, json!({"metadata": {"finalizers": null}})).await;
    assert_eq!(size_after_cancel().await, 0);
}

#[tokio::test]
async fn empty_nodes_go_together_and_each_is_reported_whatever_cluster_api_writes_meanwhile() {
    let (cluster, capi) = start("v1beta2").await;
    cluster.apply(machine_deployment(&cluster, "workers", 5, (0, 10))).await;
    let nodes = await_machines(&cluster, 5).await;
    cluster.put_on(&nodes[0], pod("busy", "3")).await;
    cluster.apply(eager_policy()).await;
    cluster.apply(naming("workers")).await;
    capi.pause(true);
    let proxy = Proxy::start(&cluster).await;
    let is_resize = |call: &Call| call.is_write() && call.path.ends_with("/scale");
    let is_last_phase = |call: &Call| call.path.contains("/nodes/") && call.body.contains("Terminated");
    let mut writes = proxy.trap(move |call| is_resize(call) || is_last_phase(call));
    let operator = Process::operator(&proxy.kubeconfig, false);

    // Another write gets in before the first resize, and before each node's first record of its termination.
    let interfere = async {
        let mut seen = BTreeSet::new();
        while let Some(held) = writes.recv().await {
            match (seen.insert(held.call.path.clone()), held.call.path.rsplit('/').next()) {
                (true, Some("scale")) => {
                    cluster
                        .patch(
                            "MachineDeployment",
                            "workers/status",
                            json!({"status": {"phase": "ScalingDown"}}),
                        )
                        .await;
                }
                (true, Some(node)) => cluster.patch_spec("Node", node, json!({"unschedulable": true})).await,
                _ => {}
            }
            held.pass();
        }
    };
    let all_reported = eventually("all four are reported before Cluster API has acted", async || {
        operator.metric(&["tidegate_nodes_removed_total"]).await == 4.0
    });
    tokio::select! {
        () = interfere => unreachable!("the proxy lives"),
        () = all_reported => {}
    }
    drop(writes);
    assert_eq!(replicas(&cluster, "workers").await, 1);
    assert_eq!(operator.metric(&["tidegate_provider_calls_total", "terminate", "error"]).await, 0.0);
    let records = proxy.writes().iter().filter(|call| is_last_phase(call)).count();
    assert!(records <= 4 * 6, "a conflict was repeated with the same version: {records} writes");

    capi.pause(false);
    assert_eq!(cluster.await_nodes(1).await, nodes[..1]);
    assert!(capi.record().ended_unmarked.is_empty());
    for node in &nodes[1..] {
        cluster.await_event("workers", "ScaleDown", &format!("removed node {node}")).await;
    }
}
