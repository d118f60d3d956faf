//! Removals against the real eviction API, disruption budgets and watches. Their logic is tested in `tests/pure/removal`.

use crate::prelude::*;

/// Two nodes: the first is kept by a bare pod, and the second has only the Deployment's pods.
async fn one_node_to_drain(cluster: &Cluster, deployment: Value) -> String {
    let nodes = cluster.grow(template("general"), 2).await;
    cluster.put_on(&nodes[0], pod("anchor", "100m")).await;
    cluster.deploy_on(&nodes[1], deployment).await;
    nodes[1].clone()
}

#[tokio::test]
async fn pods_under_one_budget_are_evicted_in_turn_with_a_capped_grace_period() {
    let cluster = Cluster::start().await;
    let operator = cluster.operator();
    // Evictions are refused for longer than the drain's timeout, but only while an earlier pod is stopping.
    let web = slow_to_start(slow_to_stop(pod("web", "100m"), "3h"), "10s");
    let node = one_node_to_drain(&cluster, deployment(2, web)).await;
    cluster.apply(disruption_budget("web", 1)).await;
    cluster
        .apply(
            allowing_downtime(eager_policy())
                .with_spec(json!({"drain": {"timeout": "6s", "maxPodGracePeriod": "8s"}})),
        )
        .await;

    let fewest = cluster.fewest_ready_during("web", cluster.await_gone("Node", &node)).await;
    assert!(fewest >= 1, "the budget was exceeded");
    assert_eq!(cluster.events(&node, "ScaleDownFailed").await, [""; 0]);
    assert_eq!(cluster.list("Pod").await.len(), 3, "the machine ended before its pods had stopped");
    // Only a 429 that has a disruption budget as its cause is counted as refused.
    assert!(operator.metric(&["tidegate_evictions_total", "refused"]).await >= 1.0);
}

#[tokio::test]
async fn a_blocked_drain_is_called_off_and_leaves_the_users_cordon() {
    let cluster = Cluster::start().await;
    let proxy = Proxy::start(&cluster).await;
    let _operator = Process::operator(&proxy.kubeconfig, false);
    let node = one_node_to_drain(&cluster, deployment(1, pod("web", "100m"))).await;
    let pods = cluster.names("Pod").await;
    cluster.patch_spec("Node", &node, json!({"unschedulable": true})).await;
    let mut evictions = proxy.trap(|call| call.path.ends_with("/eviction"));
    cluster.apply(allowing_downtime(eager_policy()).with_spec(json!({"drain": {"timeout": "3s"}}))).await;

    let first = evictions.recv().await.expect("an eviction");
    drop(evictions);
    cluster.apply(disruption_budget("web", 0)).await;
    eventually("the budget is counted", async || {
        cluster.status("PodDisruptionBudget", "web").await["expectedPods"] == 1
    })
    .await;
    first.pass();

    cluster.await_event(&node, "ScaleDownFailed", "evictions were refused for 3s").await;
    cluster.await_event(&node, "NotScaledDown", "NotEnoughPdb").await;
    assert!(cluster.is_untainted().await);
    assert_eq!(cluster.get("Node", &node).await["spec"]["unschedulable"], true);
    assert_eq!(cluster.names("Pod").await, pods);
}

#[tokio::test]
async fn pods_that_bind_just_before_the_taint_call_the_removal_off() {
    let cluster = Cluster::start().await;
    let proxy = Proxy::start(&cluster).await;
    let _operator = Process::operator(&proxy.kubeconfig, false);
    let node = cluster.grow(template("general"), 1).await.remove(0);
    let mut taints = proxy.trap(|call| call.body.contains("tidegate.dev/retiring"));
    cluster.apply(eager_policy()).await;

    // The operator's model never learns of these pods, so only a list from the API server can save them.
    let taint = taints.recv().await.expect("the node is tainted");
    drop(taints);
    proxy.hold_pod_events(true);
    for number in 0..8 {
        cluster
            .apply(
                pod(&format!("job-{number}"), "100m")
                    .annotated("karpenter.sh/do-not-disrupt", "true")
                    .with_spec(json!({"nodeName": node})),
            )
            .await;
    }
    taint.pass();

    cluster.await_event(&node, "ScaleDownFailed", "karpenter.sh/do-not-disrupt").await;
    proxy.hold_pod_events(false);
    cluster.await_event(&node, "NotScaledDown", "DoNotDisrupt").await;
    eventually("the node is untainted", async || cluster.is_untainted().await).await;
    cluster.await_pods("job", 8).await;
    assert!(proxy.writes().iter().all(|call| !call.path.ends_with("/eviction")));
}

#[tokio::test]
async fn deleting_a_template_stops_managing_its_nodes_and_removes_none() {
    let cluster = Cluster::start().await;
    let _operator = cluster.operator();
    let pruned = cluster.grow(template("pruned"), 3).await;
    cluster.apply(template("other").with_spec(json!({"minSize": 7}))).await;
    cluster.await_nodes(10).await;
    // One of its nodes is being drained, and the others wait for the budget.
    cluster.put_on(&pruned[0], slow_to_stop(pod("slow", "100m"), "3h")).await;
    cluster.delete("Pod", "slow").await;
    let keep_others = async |keep: &str| {
        for node in &pruned[1..] {
            cluster
                .patch(
                    "Node",
                    node,
                    json!({}).annotated("cluster-autoscaler.kubernetes.io/scale-down-disabled", keep),
                )
                .await;
        }
    };
    keep_others("true").await;
    cluster.await_event(&pruned[2], "NotScaledDown", "ScaleDownDisabledAnnotation").await;
    cluster.apply(eager_policy().with_spec(json!({"budgets": [{"nodes": 1}]}))).await;
    cluster.await_phase(&pruned[0], "Draining").await;
    keep_others("false").await;
    cluster.await_event(&pruned[2], "NotScaledDown", "BudgetSpent").await;

    cluster.delete(TEMPLATE, "pruned").await;
    eventually("nothing of ours is left on the nodes", async || cluster.is_untainted().await).await;
    throughout(8, "all ten stay", async || {
        cluster.list("Node").await.len() == 10 && cluster.is_untainted().await
    })
    .await;
    assert_eq!(cluster.cloud("pruned").await.running(), 3);
    eventually("its ledger is collected", async || {
        !cluster.names("ConfigMap").await.iter().any(|name| name.contains("ledger-pruned"))
    })
    .await;
}

#[tokio::test]
async fn no_more_nodes_leave_at_once_than_the_budget_allows() {
    let cluster = Cluster::start().await;
    let _operator = cluster.operator();
    cluster.grow(template("general"), 6).await;
    cluster.patch_spec(TEMPLATE, "general", json!({"minSize": 1})).await;
    let budgets = json!({"budgets": [{"nodes": "100%"}, {"nodes": 2, "reasons": ["Empty"]}]});

    let scenario = async {
        cluster.apply(eager_policy().with_spec(budgets)).await;
        eventually("one node is left", async || cluster.list("Node").await.len() == 1).await;
    };
    assert_eq!(cluster.most_leaving_during(scenario).await, 2);
    assert_eq!(cluster.cloud("general").await.size, 1);
}

#[tokio::test]
async fn a_freeze_whose_schedule_never_comes_is_invalid_and_removes_nothing() {
    let cluster = Cluster::start().await;
    let _operator = cluster.operator();
    cluster.grow(template("general"), 1).await;
    let window = json!({"cron": "0 0 30 2 *", "duration": "1s"});
    cluster.apply(eager_policy().with_spec(json!({"budgets": [{"nodes": 0, "window": window}]}))).await;
    cluster.await_event("default", "InvalidSpec", "spec.budgets[0].window.cron").await;
    assert!(cluster.is_untainted().await);
}

#[tokio::test]
async fn dry_run_reports_its_decisions_and_changes_nothing() {
    let cluster = Cluster::start().await;
    let proxy = Proxy::start(&cluster).await;
    let _operator = Process::operator(&proxy.kubeconfig, false);
    let node = cluster.grow(template("general"), 1).await.remove(0);
    cluster.put_on(&node, slow_to_stop(pod("slow", "100m"), "3h")).await;
    cluster.delete("Pod", "slow").await;
    cluster.apply(eager_policy()).await;
    cluster.await_phase(&node, "Draining").await;

    cluster.apply(eager_policy().with_spec(json!({"mode": "DryRun"}))).await;
    cluster.await_event(&node, "ScaleDownFailed", "no longer active").await;
    let before = proxy.writes().len();
    cluster.await_event("default", "WouldScaleDown", &node).await;
    cluster.apply(template("big").with_spec(json!({"expectedNode": {"allocatable": {"cpu": "8"}}}))).await;
    cluster.apply(deployment(3, pod("web", "7"))).await;
    eventually("both decisions are in the status", async || {
        let status = cluster.status(POLICY, "default").await;
        status["wouldAdd"] == json!({"big": 3})
            && status["wouldRemove"] == json!([{"node": node, "reason": "Empty"}])
    })
    .await;
    cluster.await_event("default", "WouldScaleUp", "would grow group big by 3").await;

    let is_report = |call: &Call| {
        call.path.ends_with("/status")
            || call.path.contains("/tidegate-history-")
            || call.body.contains(r#""apiVersion":"tidegate.dev/v1""#) && call.path.ends_with("/events")
    };
    let others: Vec<_> = proxy.writes().into_iter().skip(before).filter(|call| !is_report(call)).collect();
    assert!(others.is_empty(), "{others:#?}");
    assert!(cluster.is_untainted().await);
}

#[tokio::test]
async fn the_policy_reports_too_many_unready_nodes_and_they_go_once_enough_are_ready() {
    let cluster = Cluster::start().await;
    let _operator = cluster.operator();
    let nodes = cluster.grow(template("general"), 6).await;
    for node in &nodes[..4] {
        cluster.patch("Node", node, json!({}).annotated("simulated.tidegate.dev/dead", "true")).await;
        eventually("its kubelet has stopped", async || {
            let silent = json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}});
            cluster.patch("Node", &format!("{node}/status"), silent).await;
            taint_keys(&cluster.get("Node", node).await).contains(&"node.kubernetes.io/unreachable")
        })
        .await;
    }
    cluster.apply(eager_policy().with_spec(json!({"scaleDown": {"unreadyFor": "1s"}}))).await;

    let message = cluster.await_condition(POLICY, "default", "NodesHealthy", "ClusterUnhealthy").await;
    assert_eq!(message, "4 of the cluster's 6 nodes are unready, so no node is removed");
    assert!(cluster.list("Node").await.iter().all(|node| phase_of(node).is_none()));

    cluster
        .patch("Node", &nodes[0], json!({"metadata": {"annotations": {"simulated.tidegate.dev/dead": null}}}))
        .await;
    cluster.await_nodes(0).await;
}

#[tokio::test]
async fn a_drain_starts_only_if_the_scheduler_and_the_eviction_api_will_let_it_finish() {
    let cluster = Cluster::start().await;
    let _operator = cluster.operator();
    let nodes = cluster.grow(template("general"), 3).await;
    // A node whose taints have changed since it registered must still be removable.
    for node in &nodes {
        cluster
            .patch_spec("Node", node, json!({"taints": [{"key": "script", "effect": "PreferNoSchedule"}]}))
            .await;
    }
    let by_host = spread(&json!({"app": "web"}), HOST);
    cluster.apply(deployment(6, pod("web", "100m").with_spec(by_host.clone()))).await;
    cluster.apply(disruption_budget("web", 1)).await;
    cluster.await_pods("web", 6).await;
    // These pods run and are never ready, so their budget never has a disruption to give.
    let gate = json!({"readinessGates": [{"conditionType": "example.com/never"}]});
    let stuck = pod("stuck", "100m").with_spec(gate).with_spec(spread(&json!({"app": "stuck"}), HOST));
    let mut stuck = deployment(3, stuck);
    stuck["spec"]["template"]["spec"]["topologySpreadConstraints"][0]["nodeTaintsPolicy"] = "Honor".into();
    cluster.apply(stuck).await;
    cluster
        .apply(disruption_budget("stuck", 1).with_spec(json!({"unhealthyPodEvictionPolicy": "AlwaysAllow"})))
        .await;
    cluster.apply(eager_policy()).await;
    for node in &nodes {
        cluster.await_event(node, "NotScaledDown", "NoPlaceToMovePods").await;
    }

    cluster.delete("Deployment", "web").await;
    cluster.await_nodes(1).await;
    assert_eq!(cluster.cloud("general").await.launches, 3);
}
