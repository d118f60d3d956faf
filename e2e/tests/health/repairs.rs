//! Replacing broken nodes.

use super::*;

fn replacing(responder: &Responder) -> Value {
    health_policy(&[remedied(proxy_probe(responder.port), "Replace")])
        .with_spec(json!({"maxUnhealthy": "50%"}))
}

/// Two nodes, one with three web pods of which one may be down, and one that is full. Returns the first.
async fn busy_cluster(cluster: &Cluster, template: Value) -> String {
    let nodes = cluster.grow(template, 2).await;
    cluster.apply(policy().with_spec(json!({"scaleDown": {"enabled": false}}))).await;
    cluster.put_on(&nodes[1], pod("filler", "4")).await;
    cluster.apply(deployment(3, slow_to_start(pod("web", "1"), "1s"))).await;
    cluster.await_pods("web", 3).await;
    cluster.apply(disruption_budget("web", 1)).await;
    nodes[0].clone()
}

#[tokio::test]
async fn a_broken_node_is_replaced_once_and_within_its_budget_with_a_crash_at_each_step() {
    let (cluster, responder) = (Cluster::start().await, Responder::start().await);
    let operator = cluster.operator();
    let broken = busy_cluster(&cluster, template("general")).await;
    drop(operator);
    cluster.set_address(&broken, BROKEN).await;
    cluster.apply(replacing(&responder)).await;

    let step_of = |call: &Call| {
        let body = call.body.replace('\\', "");
        let steps = [
            (r#""phase":"Tainted""#, "taint"),
            (r#""phase":"Draining""#, "drain"),
            (r#""phase":"Terminating""#, "prepare the end"),
            (r#""action":"Replace""#, "diagnose"),
            (r#""confirmed":false"#, "record the order"),
            (r#""size":3,"launches":2"#, "resize"),
            (r#""terminating":true"#, "end the machine"),
            (r#""kind":"Eviction""#, "evict"),
        ];
        steps
            .into_iter()
            .find(|(text, _)| call.is_write() && body.contains(text))
            .map(|(_, step)| step.into())
    };
    let scenario = async {
        // Two waits, since the crashes together may outlast the patience of one.
        cluster.await_phase(&broken, "Tainted").await;
        assert_eq!(
            (cluster.names("Node").await.len(), cluster.ready_pods("web").await.len()),
            (3, 3),
            "room comes first"
        );
        cluster.await_gone("Node", &broken).await;
        cluster.await_pods("web", 3).await;
        cluster.await_counts([2, 0, 0, 0]).await;
        throughout(5, "no more is launched", async || cluster.cloud("general").await.launches == 3).await;
    };
    // The last pod's successor starts first, so all three may stay ready if the first eviction comes late.
    let scenario = async {
        assert!(cluster.fewest_ready_during("web", scenario).await >= 2, "the budget was exceeded");
    };
    let steps = Proxy::start(&cluster).await.crashing_at_each_step(step_of, scenario).await;
    assert_eq!((cluster.cloud("general").await.size, steps.len()), (2, 8), "{steps:?}");
    assert!(cluster.is_untainted().await);
}

#[tokio::test]
async fn at_max_size_it_says_what_blocks_it_and_then_relaunches_without_lowering_the_size() {
    let (cluster, responder) = (Cluster::start().await, Responder::start().await);
    let _operator = cluster.operator();
    let broken = busy_cluster(&cluster, template("general").with_spec(json!({"maxSize": 2}))).await;
    cluster.set_address(&broken, BROKEN).await;
    cluster.apply(replacing(&responder)).await;
    cluster.await_remediation("disruption budget default/web does not let its pods all wait").await;
    cluster.await_event(&broken, "NotScaledDown", "NoRoomWithinBudget").await;
    assert_eq!(
        (cluster.ready_pods("web").await.len(), phase_of(&cluster.get("Node", &broken).await)),
        (3, None)
    );

    cluster.apply(disruption_budget("web", 3)).await;
    let is_replaced = async || {
        let cloud = cluster.cloud("general").await;
        assert_eq!(cloud.size, 2);
        cloud.launches == 3
    };
    eventually("another machine is launched", is_replaced).await;
    cluster.await_gone("Node", &broken).await;
    cluster.await_pods("web", 3).await;
}

#[tokio::test]
async fn a_node_that_recovers_while_its_room_is_coming_stays() {
    let (cluster, responder) = (Cluster::start().await, Responder::start().await);
    let _operator = cluster.operator();
    let broken = busy_cluster(&cluster, template("general")).await;
    cluster.patch_spec(TEMPLATE, "general", simulated(json!({"bootTime": "10m"}))).await;
    cluster.await_ready(TEMPLATE, "general").await;
    cluster.set_address(&broken, BROKEN).await;
    cluster.apply(replacing(&responder)).await;
    cluster.await_remediation("a new node for its pods is on its way").await;
    let node = cluster.get("Node", &broken).await;
    assert_eq!(taint_keys(&node), [UNHEALTHY]);
    cluster.set_address(&broken, SOUND).await;
    cluster.await_event(&broken, "NodeUntainted", "lifted").await;
    assert!(cluster.is_untainted().await && cluster.ready_pods("web").await.len() == 3);
}

#[tokio::test]
async fn a_dead_node_is_replaced_although_its_pods_never_finish() {
    let cluster = Cluster::start().await;
    let _operator = cluster.operator();
    let nodes = cluster.grow(template("general"), 2).await;
    cluster.add_probed_nodes(1).await;
    let pod = pod("web", "1").with_spec(json!({"terminationGracePeriodSeconds": 1}));
    cluster.deploy_on(&nodes[0], deployment(1, pod)).await;
    let stuck = cluster.names("Pod").await.remove(0);
    let probe = json!({"name": "dead", "nodeCondition": {"type": "Ready", "statuses": ["False", "Unknown"]}});
    cluster.apply(health_policy(&[remedied(probe, "Replace")]).with_spec(json!({"maxUnhealthy": 2}))).await;
    cluster.patch("Node", &nodes[0], json!({}).annotated("simulated.tidegate.dev/dead", "true")).await;
    for node in [&nodes[0], "hand-1"] {
        cluster.set_condition("Node", node, "Ready", "Unknown").await;
    }
    cluster.await_phase(&nodes[0], "Draining").await;
    cluster.await_gone("Node", &nodes[0]).await;
    cluster.await_gone("Pod", &stuck).await;
    cluster.await_pods("web", 1).await;
    cluster.await_remediation("only tainted").await;
    assert!(
        cluster.has_health_taint("hand-1").await && phase_of(&cluster.get("Node", "hand-1").await).is_none()
    );
}

#[tokio::test]
async fn replacements_that_are_born_broken_are_not_replaced_for_ever() {
    let (cluster, responder) = (Cluster::start().await, Responder::start().await);
    let operator = cluster.operator();
    cluster.grow(template("general").with_spec(json!({"minSize": 1})), 1).await;
    responder.answer(|_| reply(503));
    cluster.apply(replacing(&responder)).await;
    cluster.await_remediation("does not seem to help").await;
    drop(operator);
    let _operator = cluster.operator();
    throughout(12, "no more is launched", async || cluster.cloud("general").await.launches == 3).await;
    cluster.await_remediation("does not seem to help").await;
}
