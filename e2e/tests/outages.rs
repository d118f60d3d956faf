//! The operator outlives whatever it depends on. A benchmark measures how fast it resumes.

use chrono::{SecondsFormat, Utc};

use crate::prelude::*;

/// Longer than the Lease lasts.
const OUTAGE_SECONDS: u64 = 20;

async fn stays_live_and_unready(operator: &Process) {
    eventually("it is unready", async || operator.get("/readyz").await.0 == 503).await;
    throughout(OUTAGE_SECONDS, "it is live", async || operator.get("/livez").await.0 == 200).await;
    assert_eq!(operator.get("/readyz").await, (503, "the API server does not answer\n".into()));
}

#[tokio::test]
async fn waits_for_an_api_server_that_is_down_at_start_and_again_later() {
    let cluster = Cluster::start_with(Options { address: "::1", ..Options::default() }).await;
    cluster.apply(policy()).await;
    cluster.apply(template("general")).await;
    cluster.apply(pod("early", "3")).await;
    cluster.kill_api_server().await;
    let operator = Process::operator(&cluster.operator_kubeconfig(), true);
    stays_live_and_unready(&operator).await;
    assert!(operator.log().contains("cannot reach the API server"));
    cluster.start_api_server().await;
    eventually("it scales", async || cluster.cloud("general").await.size == 1).await;

    cluster.kill_api_server().await;
    stays_live_and_unready(&operator).await;
    cluster.start_api_server().await;
    cluster.patch_spec(TEMPLATE, "general", json!({"minSize": 3})).await;
    cluster.await_nodes(3).await;
    assert_eq!(cluster.cloud("general").await.launches, 3);
    assert_eq!(operator.get("/readyz").await.0, 200);
}

#[tokio::test]
async fn begins_no_drain_while_the_scheduler_may_still_be_reconnecting() {
    let cluster = Cluster::start().await;
    let operator = Process::operator(&cluster.operator_kubeconfig(), true);
    let node = cluster.grow(template("general"), 1).await.remove(0);
    cluster.kill_api_server().await;
    eventually("it notices", async || operator.log().contains("lost the API server")).await;
    cluster.start_api_server().await;

    cluster.apply(eager_policy()).await;
    cluster.await_phase(&node, "Tainted").await;
    let is_held = async || phase_of(&cluster.get("Node", &node).await).is_some_and(|it| it == "Tainted");
    throughout(10, "the removal waits", is_held).await;
    cluster.await_event(&node, "ScaleDownWaiting", "the scheduler to reconnect").await;
}

#[tokio::test]
async fn notices_connections_that_hang_and_removes_nothing_on_stale_data() {
    let cluster = Cluster::start().await;
    let relay = Relay::start(&cluster).await;
    let operator = Process::operator(&relay.kubeconfig, true);
    let node = cluster.grow(template("general"), 1).await.remove(0);
    cluster.apply(eager_policy()).await;
    cluster.await_phase(&node, "Tainted").await;

    relay.freeze();
    cluster.put_on(&node, pod("unseen", "3")).await;
    cluster.apply(pod("waiting", "3")).await;
    stays_live_and_unready(&operator).await;
    relay.thaw();

    cluster.await_event(&node, "ScaleDownFailed", "default/unseen").await;
    assert_eq!(cluster.node_of("waiting").await, "general-2");
    assert_eq!(cluster.ready_pods("unseen").await.len(), 1);
}

fn lease(name: &str, holder: &str, seconds: u32) -> Value {
    let now = Utc::now().to_rfc3339_opts(SecondsFormat::Micros, true);
    object(
        "Lease",
        name,
        json!({"holderIdentity": holder, "leaseDurationSeconds": seconds, "renewTime": now}),
    )
}

#[tokio::test]
async fn survives_losing_its_lease_and_hands_it_back_when_stopped() {
    let cluster = Cluster::start().await;
    let operator = Process::operator(&cluster.operator_kubeconfig(), true);
    cluster.apply(policy()).await;
    cluster.apply(template("general")).await;
    cluster.await_ready(TEMPLATE, "general").await;

    cluster.apply(lease("tidegate", "usurper", 3600)).await;
    eventually("it steps down", async || operator.metric(&["tidegate_leader"]).await == 0.0).await;
    cluster.apply(pod("web", "1")).await;
    throughout(5, "it changes nothing", async || cluster.cloud("general").await.size == 0).await;
    cluster.apply(lease("tidegate", "usurper", 2)).await;
    assert_eq!(cluster.node_of("web").await, "general-1");

    operator.signal("TERM");
    assert!(found("it exits", async || operator.exit_status()).await.success());
    assert_eq!(cluster.get("Lease", "tidegate").await["spec"]["holderIdentity"], Value::Null);
}

#[tokio::test]
async fn waits_for_its_own_crds() {
    let cluster = Cluster::start().await;
    let name = "autoscalingpolicies.tidegate.dev";
    let spec = cluster.get("CustomResourceDefinition", name).await["spec"].take();
    cluster.delete("CustomResourceDefinition", name).await;
    cluster.apply(template("general").with_spec(json!({"minSize": 1}))).await;
    let operator = cluster.operator();
    let message = cluster.await_condition(TEMPLATE, "general", "Reconciling", "WatchFailing").await;
    assert!(message.contains("tidegate crds"), "{message}");
    assert_eq!(operator.get("/readyz").await.0, 503);

    cluster.install(object("CustomResourceDefinition", name, spec)).await;
    cluster.apply(policy()).await;
    cluster.await_nodes(1).await;
}

#[tokio::test]
async fn a_new_leader_that_cannot_read_a_group_yet_does_not_order_its_nodes_elsewhere() {
    let cluster = Cluster::start().await;
    let operator = cluster.operator();
    cluster.apply(policy()).await;
    cluster.apply(template("slow").with_spec(simulated(json!({"bootTime": "1h"})))).await;
    cluster.apply(pod("web", "3")).await;
    cluster.await_event("web", "TriggeredScaleUp", "slow").await;
    drop(operator);
    cluster.apply(template("other")).await;

    let proxy = Proxy::start(&cluster).await;
    drop(proxy.fail(|call| call.path.contains("simulated-slow")));
    let _operator = Process::operator(&proxy.kubeconfig, false);
    cluster.await_condition(TEMPLATE, "slow", "Reconciling", "ProviderError").await;
    throughout(5, "nothing is ordered twice", async || cluster.cloud("other").await.size == 0).await;
}
