//! Readiness gates on real pods.

use super::prelude::*;

#[tokio::test]
async fn after_many_endpoint_changes_ready_containers_alone_get_a_pod_registered() {
    let (cluster, elb) = Cluster::with_group("ip").await;
    let operator = cluster.operator_with_aws(&elb.url, &[]);
    cluster.add_node_by_hand(1).await;
    cluster.apply(binding("web")).await;
    cluster.add_pod_by_hand(gated(web_pod("slow"), GATE), 1, "10.0.0.1").await;
    assert_eq!(cluster.await_gate("slow", GATE, "ContainersNotReady").await["status"], "False");
    for number in 0..50 {
        let address = format!("10.0.1.{number}");
        cluster.add_pod_by_hand(web_pod(&format!("other-{number}")), 1, &address).await;
        eventually("it is an endpoint", async || {
            json!(cluster.list("EndpointSlice").await).to_string().contains(&address)
        })
        .await;
    }
    cluster.await_healthy("web", 50).await;
    let reads = elb.calls("DescribeTargetHealth").len();
    throughout(3, "nothing is polled", async || elb.calls("DescribeTargetHealth").len() == reads).await;

    // Nothing is due for an hour, and no slice changes: only the watch on pods can tell.
    let slices = cluster.list("EndpointSlice").await;
    elb.state().warm_up = Duration::MAX;
    cluster.set_condition("Pod", "slow", "ContainersReady", "True").await;
    cluster.await_gate("slow", GATE, "Elb.InitialHealthChecking").await;
    assert_eq!(cluster.list("EndpointSlice").await, slices);
    let message = cluster.await_condition(BINDING, "web", "GatesOpen", "GatesClosed").await;
    assert!(message.contains("slow"), "{message}");

    let reads = elb.calls("DescribeTargetHealth").len();
    elb.state().warm_up = Duration::ZERO;
    assert_eq!(cluster.await_gate("slow", GATE, "TargetHealthy").await["status"], "True");
    cluster.await_condition(BINDING, "web", "GatesOpen", "GatesOpen").await;
    assert!(elb.calls("DescribeTargetHealth").len() <= reads + 2, "it took more than the next poll");
    assert_eq!(operator.metric(&["tidegate_retries_total", "web"]).await, 0.0, "waiting is not failing");

    elb.state().failing.insert("10.0.0.1".into());
    cluster.patch_spec(BINDING, "web", json!({"resyncInterval": "1s"})).await;
    cluster.await_condition(BINDING, "web", "TargetsHealthy", "TargetsUnhealthy").await;
    assert_eq!(cluster.condition("Pod", "slow", GATE).await["status"], "True", "an open gate stays open");
}

#[tokio::test]
async fn throttling_is_explained_and_retried_under_the_ceiling() {
    let (cluster, elb) = Cluster::with_group("ip").await;
    let operator = cluster.operator_with_aws(&elb.url, &[]);
    cluster.add_node_by_hand(1).await;
    cluster.apply(binding("web").with_spec(json!({"retry": {"maxDelay": "300ms"}}))).await;
    cluster.await_ready(BINDING, "web").await;
    elb.state().is_throttling = true;
    cluster.add_pod_by_hand(gated(web_pod("new"), GATE), 1, "10.0.0.1").await;
    cluster.set_condition("Pod", "new", "ContainersReady", "True").await;

    let gate = cluster.await_gate("new", GATE, "Throttled").await;
    assert_eq!(gate["message"], "DescribeTargetHealth: Throttling: Rate exceeded");
    cluster.await_condition(BINDING, "web", "Reconciling", "Throttled").await;
    let says_why = async || cluster.status(BINDING, "web").await["retry"]["lastError"] == gate["message"];
    throughout(2, "the status says why", says_why).await;
    assert!(operator.log().contains("Rate exceeded") && !operator.log().contains("not-a-real-secret"));
    // Doubling without a ceiling would take hours to make this many calls.
    let throttled = async || operator.metric(&["tidegate_cloud_calls_total", "throttled"]).await;
    eventually("it has tried often", async || throttled().await > 15.0).await;
    assert!(says_why().await);

    elb.state().is_throttling = false;
    cluster.await_gate("new", GATE, "TargetHealthy").await;
    cluster.await_ready(BINDING, "web").await;
    assert!(cluster.status(BINDING, "web").await["retry"].is_null());
}

#[tokio::test]
async fn the_aws_gate_is_served_too_and_a_gate_whose_binding_is_gone_opens() {
    let (cluster, elb) = Cluster::with_group("ip").await;
    let _operator = cluster.operator_with_aws(&elb.url, &[]);
    cluster.grow(template("general"), 1).await;
    cluster.apply(binding("web")).await;
    cluster.apply(gated(web_pod("migrated"), AWS_GATE)).await;
    cluster.await_gate("migrated", AWS_GATE, "TargetHealthy").await;

    elb.state().warm_up = Duration::MAX;
    cluster.apply(gated(web_pod("stuck"), GATE)).await;
    cluster.await_gate("stuck", GATE, "Elb.InitialHealthChecking").await;
    cluster.delete(BINDING, "web").await;
    cluster.await_gate("stuck", GATE, "BindingGone").await;
    cluster.await_pods("stuck", 1).await;
    assert_eq!(elb.calls("DeregisterTargets")[0].ids.len(), 2);
}

#[tokio::test]
async fn the_status_says_why_a_rollout_is_stuck() {
    let (cluster, elb) = Cluster::with_group("ip").await;
    let _operator = cluster.operator_with_aws(&elb.url, &[]);
    cluster.grow(template("general"), 1).await;
    cluster.apply(binding("web")).await;
    cluster.apply(web_pod("ungated")).await;
    cluster.apply(gated(pod("huge", "64").with(json!({"metadata": {"labels": {"app": "web"}}})), GATE)).await;

    let message = cluster.await_condition(BINDING, "web", "PodsHaveRoom", "NoRoom").await;
    assert!(message.contains("huge: needs 64 cpu"), "{message}");
    cluster.await_healthy("web", 1).await;
    cluster.await_event("web", "PodsWithoutGate", "Pod ungated has no readiness gate").await;
    let status = cluster.status(BINDING, "web").await;
    assert_eq!(["closedGates", "podsWithoutGate", "podsWithoutRoom"].map(|it| status[it].clone()), [1, 1, 1]);
    assert_eq!((&status["waitingPods"][0]["name"], &status["targetType"]), (&json!("huge"), &json!("ip")));
}
