//! Kills the operator with `kill -9` after each write, before the reply. That also covers a kill just before the next write.

use std::collections::BTreeSet;

use crate::prelude::{cluster_api::*, *};

/// Names the step that a write belongs to. Status, events and the Lease change no machine.
fn step_of(call: &Call) -> Option<String> {
    let has = |text: &str| call.body.replace('\\', "").contains(text);
    let resource = |name: &str| call.is_write() && call.path.contains(name);
    let step = if resource("/configmaps") && has(r#""tidegate.dev/record":"ledger""#) {
        [
            (r#""accepted":false"#, "record the termination"),
            (r#""confirmed":false"#, "record the order"),
            (r#""confirmed":true"#, "confirm the order"),
            ("lastScaleUp", "close the order"),
            ("", "adopt"),
        ]
        .into_iter()
        .find(|(text, _)| has(text))?
        .1
    } else if resource("/configmaps") && has(r#""tidegate.dev/record":"history""#) {
        ["Removed", "Removing", "Ordered"]
            .into_iter()
            .find(|action| has(&format!(r#""action":"{action}""#)))?
    } else if resource("/configmaps") {
        if has("terminating") { "end the machine" } else { "resize" }
    } else if resource("/scale") {
        if has(r#""replicas":2"#) { "end the machine" } else { "resize" }
    } else if resource("/machines/") {
        "mark the Machine"
    } else if resource("/eviction") {
        return Some(format!("evict {}", call.path.rsplit('/').nth(1)?));
    } else if resource("/nodes/") {
        ["Tainted", "Draining", "Terminating", "Terminated"]
            .into_iter()
            .find(|phase| has(&format!(r#""phase":"{phase}""#)))
            .unwrap_or("soft taint")
    } else {
        return None;
    };
    Some(step.into())
}

/// Scales up by three nodes and drains one, killing the operator once at each step. Returns the steps.
async fn run_with_crashes(cluster: &Cluster, template: Value) -> BTreeSet<String> {
    let proxy = Proxy::start(cluster).await;
    let scenario = async {
        for name in ["big-1", "big-2", "big-3"] {
            cluster.apply(pod(name, "3")).await;
        }
        eventually("the pods are refused", async || {
            cluster.list("Pod").await.iter().all(|pod| pod["status"]["conditions"].is_array())
        })
        .await;
        cluster.apply(policy()).await;
        cluster.apply(template).await;
        cluster.await_pods("big", 3).await;

        let (kept, drained) = (
            [cluster.node_of("big-1").await, cluster.node_of("big-2").await],
            cluster.node_of("big-3").await,
        );
        cluster
            .deploy_on(&drained, deployment(2, slow_to_start(slow_to_stop(pod("web", "100m"), "2s"), "4s")))
            .await;
        cluster.apply(disruption_budget("web", 1)).await;
        cluster.delete("Pod", "big-3").await;
        cluster.apply(eager_policy()).await;
        let fewest = cluster.fewest_ready_during("web", cluster.await_gone("Node", &drained)).await;
        assert!(fewest >= 1, "the disruption budget was exceeded");

        cluster.await_pods("web", 2).await;
        let kept = BTreeSet::from(kept);
        throughout(8, "the right nodes stay, untainted", async || {
            BTreeSet::from_iter(cluster.names("Node").await) == kept && cluster.is_untainted().await
        })
        .await;
    };
    let steps = proxy.crashing_at_each_step(step_of, scenario).await;
    let history = cluster.history().await;
    let totals = &history["totals"][0];
    assert_eq!([&totals["nodesOrdered"], &totals["nodesRemoved"]], [3, 1], "{history}");
    assert_eq!(totals["realizedHourlySavings"].as_f64().map(|one| one * 2.0), totals["hourlyCost"].as_f64());
    let expected = [
        "record the order",
        "resize",
        "confirm the order",
        "close the order",
        "Tainted",
        "Draining",
        "Terminating",
        "record the termination",
        "end the machine",
    ];
    let missed: Vec<_> = expected.into_iter().filter(|step| !steps.contains(*step)).collect();
    assert!(
        missed.is_empty() && steps.iter().filter(|step| step.starts_with("evict")).count() == 2,
        "{steps:?}"
    );
    steps
}

#[tokio::test]
async fn a_kill_at_each_step_changes_nothing_with_simulated_machines() {
    let cluster = Cluster::start().await;
    run_with_crashes(&cluster, template("general").with_spec(simulated(json!({"bootTime": "3s"})))).await;
    let cloud = cluster.cloud("general").await;
    assert_eq!((cloud.launches, cloud.size, cloud.running()), (3, 2, 2));
}

#[tokio::test]
async fn a_kill_at_each_step_changes_nothing_with_cluster_api() {
    let cluster = Cluster::start().await;
    let capi = CapiControllers::start(&cluster).await;
    cluster.apply(machine_deployment(&cluster, "workers", 0, (0, 10))).await;
    let steps = run_with_crashes(&cluster, naming("workers")).await;
    assert!(steps.contains("mark the Machine"));
    let record = capi.record();
    assert_eq!((record.created, record.ended.len(), record.ended_unmarked.len()), (3, 1, 0));
    assert_eq!(replicas(&cluster, "workers").await, 2);
}

#[tokio::test]
async fn only_the_leader_acts_and_its_successor_takes_up_its_drain() {
    let cluster = Cluster::start().await;
    let (first, second) = (Proxy::start(&cluster).await, Proxy::start(&cluster).await);
    let leader = Process::operator(&first.kubeconfig, true);
    eventually("the first leads", async || leader.metric(&["tidegate_leader"]).await == 1.0).await;
    let follower = Process::operator(&second.kubeconfig, true);
    let nodes = cluster.grow(template("general"), 2).await;
    cluster.put_on(&nodes[0], pod("anchor", "100m")).await;
    cluster.deploy_on(&nodes[1], deployment(3, pod("web", "100m"))).await;
    cluster.patch_spec("Node", &nodes[1], json!({"taints": [taint("someone-else")]})).await;
    let mut evictions = first.trap(|call| call.path.ends_with("/eviction"));
    cluster.apply(eager_policy()).await;

    let _silence = evictions.recv().await.expect("an eviction").lose_reply().await;
    assert_eq!(follower.get("/readyz").await.0, 200);
    assert!(second.writes().is_empty(), "the follower wrote: {:?}", second.writes());
    drop(leader);

    // While nobody leads, one of the two remaining pods becomes unsafe to evict.
    let pods = cluster.ready_pods("web").await;
    let remaining: Vec<_> = pods.iter().filter(|pod| pod["spec"]["nodeName"] == nodes[1]).collect();
    assert_eq!(remaining.len(), 2);
    let protected = name_of(remaining[0]);
    cluster
        .patch(
            "Pod",
            protected,
            json!({}).annotated("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"),
        )
        .await;
    cluster.await_event(&nodes[1], "ScaleDownFailed", protected).await;
    assert_eq!(taint_keys(&cluster.get("Node", &nodes[1]).await), ["someone-else"]);

    cluster.apply(pod("new", "4")).await;
    assert_eq!(cluster.node_of("new").await, "general-3");
}
