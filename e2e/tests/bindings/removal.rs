//! Removing nodes that serve traffic.

use std::cell::Cell;

use super::prelude::*;

/// Three nodes. The first is kept by a bare pod, and each of the others has two of the four `web` pods.
async fn two_nodes_to_drain(cluster: &Cluster) -> Vec<String> {
    let nodes = cluster.grow(template("general"), 3).await;
    cluster.put_on(&nodes[0], pod("anchor", "100m")).await;
    cluster.apply(binding("web")).await;
    for (node, replicas) in [(&nodes[1], 2), (&nodes[2], 4)] {
        cluster.deploy_on(node, deployment(replicas, gated(pod("web", "100m"), GATE))).await;
    }
    cluster.await_healthy("web", 4).await;
    nodes
}

/// Two nodes, of which the second has the only `web` pods.
async fn one_node_to_drain(cluster: &Cluster, replicas: u32) -> String {
    let nodes = cluster.grow(template("general"), 2).await;
    cluster.put_on(&nodes[0], pod("anchor", "100m")).await;
    cluster.deploy_on(&nodes[1], deployment(replicas, pod("web", "100m"))).await;
    nodes[1].clone()
}

fn removing(drain: Value) -> Value {
    eager_policy().with_spec(json!({"drain": drain}))
}

/// Counts the failed requests to pods and to nodes, while two of three nodes go.
async fn failures_in_a_scale_down(drain: Value) -> usize {
    let (cluster, elb) = Cluster::with_group("ip").await;
    let _operator = cluster.operator_with_aws(&elb.url, &[]);
    cluster.apply(node_port_service("web")).await;
    elb.add_group("nodes", "instance");
    cluster.apply(binding("nodes")).await;
    two_nodes_to_drain(&cluster).await;
    let traffic = Traffic::start(&cluster, &elb, &["web", "nodes"]).await;
    assert_eq!(traffic.failures().await, 0);

    cluster.apply(removing(drain)).await;
    cluster.await_nodes(1).await;
    cluster.await_healthy("web", 4).await;
    cluster.await_healthy("nodes", 1).await;
    traffic.failures().await
}

#[tokio::test]
async fn a_scale_down_fails_no_request() {
    assert_eq!(failures_in_a_scale_down(json!({})).await, 0);
}

#[tokio::test]
async fn the_same_scale_down_fails_requests_with_the_hold_switched_off() {
    assert_ne!(failures_in_a_scale_down(json!({"loadBalancerTimeout": "0s"})).await, 0);
}

#[tokio::test]
async fn leaving_the_load_balancer_counts_against_a_budget_across_nodes_and_restarts() {
    let (cluster, elb) = Cluster::with_group("ip").await;
    let operator = cluster.operator_with_aws(&elb.url, &[]);
    two_nodes_to_drain(&cluster).await;
    // With the budget there from the start, the pass would let only one node leave at a time.
    cluster.apply(eager_policy()).await;
    eventually("both are leaving", async || {
        cluster.list("Node").await.iter().filter_map(phase_of).count() == 2
    })
    .await;
    drop(operator);
    cluster.apply(disruption_budget("web", 1)).await;
    let proxy = Proxy::start(&cluster).await;
    let mut marks = proxy.trap(|call| call.body.contains("tidegate.dev/leaving"));
    let operator = Process::operator_with_aws(&proxy.kubeconfig, &elb.url, &[]);
    let _silence = marks.recv().await.expect("a mark").lose_reply().await;
    drop((operator, marks));

    let (_operator, fewest) = (cluster.operator_with_aws(&elb.url, &[]), Cell::new(4));
    for nodes in [2, 1] {
        eventually("a node goes", async || {
            fewest.set(fewest.get().min(elb.ids("web", "healthy").len()));
            cluster.list("Node").await.len() <= nodes
        })
        .await;
    }
    assert_eq!(fewest.get(), 3);
}

#[tokio::test]
async fn an_empty_nodes_machine_ends_only_once_it_has_drained_for_as_long_as_its_group_takes() {
    let (cluster, elb) = Cluster::with_group("instance").await;
    let operator = cluster.operator_with_aws(&elb.url, &[]);
    elb.state().drain = Duration::MAX;
    let nodes = cluster.grow(template("general"), 2).await;
    cluster.put_on(&nodes[0], pod("anchor", "100m")).await;
    cluster.apply(binding("web")).await;
    cluster.await_healthy("web", 2).await;
    cluster.apply(eager_policy()).await;

    cluster.await_event(&nodes[1], "ScaleDownWaiting", "to drain from binding default/web").await;
    assert_eq!(cluster.get("Node", &nodes[1]).await["metadata"]["labels"][EXCLUDE_LABEL], "true");
    // The binding must have told the removal that the group's deregistration delay is an hour.
    drop(operator);
    cluster.backdate_drain("Node", &nodes[1]).await;
    let _successor = cluster.operator_with_aws(&elb.url, &[]);
    throughout(8, "its machine runs", async || cluster.cloud("general").await.running() == 2).await;
    elb.state().drain = Duration::ZERO;
    cluster.await_nodes(1).await;
    assert_eq!(cluster.events(&nodes[1], "LoadBalancerTimedOut").await, [""; 0]);
}

#[tokio::test]
async fn a_removal_that_is_called_off_registers_its_targets_again() {
    let (cluster, elb) = Cluster::with_group("ip").await;
    let _operator = cluster.operator_with_aws(&elb.url, &[]);
    cluster.apply(node_port_service("web")).await;
    elb.add_group("nodes", "instance");
    elb.state().drain = Duration::MAX;
    let node = one_node_to_drain(&cluster, 2).await;
    for name in ["web", "nodes"] {
        cluster.apply(binding(name)).await;
        cluster.await_healthy(name, 2).await;
    }
    let pods = cluster.names("Pod").await;
    cluster.apply(allowing_downtime(eager_policy())).await;
    cluster.await_phase(&node, "Draining").await;
    let is_half_out = |group| elb.ids(group, "draining").len() == 1 && elb.ids(group, "healthy").len() == 1;
    eventually("all but the last target drain", async || is_half_out("web") && is_half_out("nodes")).await;
    throughout(3, "the last target stays", async || is_half_out("web")).await;

    cluster
        .patch(
            "Node",
            &node,
            json!({}).annotated("cluster-autoscaler.kubernetes.io/scale-down-disabled", "true"),
        )
        .await;
    cluster.await_event(&node, "ScaleDownFailed", "called off").await;
    for name in ["web", "nodes"] {
        cluster.await_healthy(name, 2).await;
    }
    assert_eq!(cluster.names("Pod").await, pods);
    assert!(cluster.get("Node", &node).await["metadata"]["labels"][EXCLUDE_LABEL].is_null());
    assert!(
        cluster
            .list("Pod")
            .await
            .iter()
            .all(|pod| pod["metadata"]["annotations"]["tidegate.dev/leaving"].is_null())
    );
}

#[tokio::test]
async fn the_only_target_is_not_deregistered_early_and_its_event_says_so() {
    let (cluster, elb) = Cluster::with_group("ip").await;
    let proxy = Proxy::start(&cluster).await;
    let _operator = Process::operator_with_aws(&proxy.kubeconfig, &elb.url, &[]);
    one_node_to_drain(&cluster, 1).await;
    cluster.apply(binding("web")).await;
    cluster.await_healthy("web", 1).await;
    let pod = cluster.ready_pods("web").await.remove(0);
    cluster.apply(allowing_downtime(eager_policy())).await;

    cluster.await_event(name_of(&pod), "LastTarget", "the last target of binding default/web").await;
    cluster.await_nodes(1).await;
    let eviction =
        proxy.writes().into_iter().rfind(|call| call.path.ends_with("/eviction")).expect("an eviction");
    assert!(elb.calls("DeregisterTargets").iter().all(|call| call.at > eviction.at));
}

#[tokio::test]
async fn a_daemon_behind_a_local_service_serves_until_its_node_has_drained() {
    let (cluster, elb) = Cluster::with_group("instance").await;
    let _operator = cluster.operator_with_aws(&elb.url, &[]);
    cluster.apply(node_port_service("web").with_spec(json!({"externalTrafficPolicy": "Local"}))).await;
    elb.add_group("pods", "ip");
    let nodes = cluster.grow(template("general"), 2).await;
    cluster.put_on(&nodes[0], pod("anchor", "100m")).await;
    cluster.apply(workload("DaemonSet", pod("web", "100m"))).await;
    for name in ["web", "pods"] {
        cluster.apply(binding(name)).await;
        cluster.await_healthy(name, 2).await;
    }
    let traffic = Traffic::start(&cluster, &elb, &["web", "pods"]).await;
    cluster.apply(eager_policy()).await;

    cluster.await_nodes(1).await;
    assert_eq!(traffic.failures().await, 0);
}

#[tokio::test]
async fn a_removal_takes_no_pod_from_a_binding_whose_access_rules_are_damaged_or_gone() {
    let (cluster, elb) = Cluster::with_group("ip").await;
    let operator = cluster.operator_with_aws(&elb.url, &[]);
    cluster.apply(binding("web")).await;
    let node = one_node_to_drain(&cluster, 2).await;
    cluster.await_healthy("web", 2).await;
    // The node cannot go, so evicting this pod would save nothing.
    cluster.deploy_on(&node, deployment(1, pod("bystander", "100m"))).await;
    let pods = cluster.names("Pod").await;
    drop(operator);
    cluster.set_access_rules("oops").await;
    let _operator = cluster.operator_with_aws(&elb.url, &[]);
    cluster.apply(removing(json!({"loadBalancerTimeout": "1s"}))).await;
    cluster.await_event(&node, "ScaleDownWaiting", "to leave its load balancers").await;
    cluster.delete("ConfigMap", ACCESS).await;
    cluster.await_condition(BINDING, "web", "Stalled", "NotAllowed").await;
    throughout(5, "its targets run", async || cluster.names("Pod").await == pods).await;
}

#[tokio::test]
async fn no_saving_evicts_a_target_whose_successor_cannot_be_registered_however_long_it_waits() {
    let (cluster, elb) = Cluster::with_group("ip").await;
    let operator = cluster.operator_with_aws(&elb.url, &[]);
    cluster.apply(binding("web")).await;
    let node = one_node_to_drain(&cluster, 2).await;
    cluster.await_healthy("web", 2).await;
    cluster.apply(service("web").with_spec(json!({"ports": [{"port": 81, "targetPort": 8080}]}))).await;
    cluster.await_condition(BINDING, "web", "Reconciling", "ServicePortNotFound").await;
    let pods = cluster.ready_pods("web").await;
    cluster.apply(allowing_downtime(eager_policy())).await;
    cluster.await_event(&node, "ScaleDownWaiting", "to be deregistered from binding default/web").await;

    drop(operator);
    cluster.backdate_drain("Node", &node).await;
    for pod in &pods {
        cluster.backdate_drain("Pod", name_of(pod)).await;
    }
    let _successor = cluster.operator_with_aws(&elb.url, &[]);
    cluster.await_event(&node, "ScaleDownWaiting", "has yet to be deregistered").await;
    assert_eq!((cluster.ready_pods("web").await.len(), elb.calls("DeregisterTargets").len()), (2, 0));
}

#[tokio::test]
async fn an_interrupted_node_leaves_its_load_balancers_and_is_left_to_the_cloud() {
    let (cluster, elb) = Cluster::with_group("ip").await;
    let _operator = cluster.operator_with_aws(&elb.url, &[]);
    cluster.apply(node_port_service("web")).await;
    elb.add_group("nodes", "instance");
    let nodes = cluster.grow(template("general"), 2).await;
    cluster.apply(policy().with_spec(json!({"budgets": [{"nodes": 0}]}))).await;
    cluster.apply(deployment(2, pod("web", "3"))).await;
    for name in ["web", "nodes"] {
        cluster.apply(binding(name)).await;
        cluster.await_healthy(name, 2).await;
    }

    let (pods, notice) =
        (cluster.names("Pod").await, json!([taint("aws-node-termination-handler/spot-itn")]));
    cluster.patch_spec("Node", &nodes[0], json!({"taints": notice})).await;
    cluster.await_event(&nodes[0], "Interrupted", "the cloud is taking this node away").await;
    cluster.await_nodes(3).await;
    cluster.await_healthy("web", 1).await;
    cluster.await_healthy("nodes", 2).await;
    assert_eq!(cluster.get("Node", &nodes[0]).await["metadata"]["labels"][EXCLUDE_LABEL], "true");
    assert_eq!(cluster.names("Pod").await, pods);

    cluster.patch_spec("Node", &nodes[0], json!({"taints": []})).await;
    cluster.await_healthy("web", 2).await;
    cluster.await_healthy("nodes", 3).await;
}

#[tokio::test]
async fn a_drained_pod_stays_out_of_its_target_group_while_the_api_server_throttles_its_eviction() {
    let (cluster, elb) = Cluster::with_group("ip").await;
    let proxy = Proxy::start(&cluster).await;
    let _operator = Process::operator_with_aws(&proxy.kubeconfig, &elb.url, &[]);
    elb.state().drain = Duration::MAX;
    one_node_to_drain(&cluster, 2).await;
    cluster.apply(binding("web")).await;
    cluster.await_healthy("web", 2).await;
    cluster.apply(eager_policy()).await;
    let writes_with = |text: &str| {
        proxy.writes().iter().filter(|call| call.path.contains(text) || call.body.contains(text)).count()
    };
    eventually("both pods are marked", async || writes_with("tidegate.dev/leaving") == 2).await;

    proxy.throttle(|call| call.path.ends_with("/eviction"));
    let (dry_runs, registrations) = (writes_with("/eviction"), elb.calls("RegisterTargets").len());
    elb.state().drain = Duration::ZERO;
    eventually("two evictions are throttled", async || writes_with("/eviction") >= dry_runs + 2).await;
    assert_eq!(writes_with("tidegate.dev/leaving"), 2, "a mark was taken off");
    assert_eq!(elb.calls("RegisterTargets").len(), registrations);
}
