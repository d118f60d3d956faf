//! What the operator retries, how often, and that it writes nothing when idle.

use std::time::Duration;

use chrono::Utc;
use tidegate::{api::Time, cluster::unless_gone};
use tokio::time::Instant;

use crate::prelude::{cluster_api::*, *};

fn failing(name: &str, ceiling: &str) -> Value {
    naming(name).with_spec(json!({"retry": {"maxDelay": ceiling}}))
}

#[tokio::test]
async fn failing_templates_each_keep_to_their_own_ceiling() {
    let cluster = Cluster::start().await;
    let _capi = FakeClusterApi::start(&cluster).await;
    let operator = cluster.operator();
    cluster.apply(policy()).await;
    cluster.await_ready(POLICY, "default").await;
    let started = Instant::now();
    for (name, ceiling) in [("quick", 1), ("slow", 20)] {
        // The first delay would be far above the ceiling.
        cluster
            .apply(failing(name, &format!("{ceiling}s")).with_spec(json!({"retry": {"initialDelay": "1h"}})))
            .await;
        let look = async || {
            cluster.status(TEMPLATE, name).await["retry"]["nextAttemptTime"].as_str()?.parse::<Time>().ok()
        };
        let next = found("it has failed", look).await;
        assert!(next <= Utc::now() + Duration::from_secs(ceiling), "{name} is due at {next}");
    }
    let retries =
        async |name: &str| operator.metric(&["tidegate_retries_total", &format!("name=\"{name}\"")]).await;
    eventually("the slow one is retried", async || {
        retries("slow").await >= 2.0 && retries("quick").await >= 15.0
    })
    .await;
    let (quick, slow, elapsed) =
        (retries("quick").await, retries("slow").await, started.elapsed().as_secs_f64());
    // Jitter takes off a fifth at most.
    assert!(
        quick <= 2.0 + elapsed / 0.8 && slow <= 2.0 + elapsed / 16.0,
        "{quick} and {slow} retries in {elapsed} s"
    );

    let message = cluster.await_condition(TEMPLATE, "slow", "Reconciling", "ProviderError").await;
    let retry = cluster.status(TEMPLATE, "slow").await["retry"].take();
    assert!(
        message.contains(r#""slow" not found"#)
            && retry["lastError"] == message
            && retry["nextAttemptTime"].is_string(),
        "{retry}"
    );
    let logged =
        operator.log().lines().filter(|line| line.contains("will retry") && line.contains("quick")).count();
    assert!((1.0..=2.0 + elapsed / 30.0).contains(&(logged as f64)), "{logged} log lines in {elapsed} s");

    cluster.apply(machine_deployment(&cluster, "quick", 0, (0, 1))).await;
    cluster.await_ready(TEMPLATE, "quick").await;
    assert_eq!(cluster.status(TEMPLATE, "quick").await["retry"], Value::Null);
}

#[tokio::test]
async fn a_ledger_that_cannot_be_written_orders_nothing_and_is_retried() {
    let cluster = Cluster::start().await;
    let proxy = Proxy::start(&cluster).await;
    let failing = proxy.fail(|call| call.is_write() && call.body.contains(r#""ledger""#));
    let _operator = Process::operator(&proxy.kubeconfig, false);
    cluster.apply(policy()).await;
    cluster.apply(template("general").with_spec(json!({"retry": {"maxDelay": "2s"}}))).await;
    cluster.apply(pod("web", "1")).await;

    let message = cluster.await_condition(TEMPLATE, "general", "Reconciling", "ProviderError").await;
    assert!(message.contains("its ledger could not be written"), "{message}");
    let attempts = || proxy.writes().iter().filter(|call| call.path.contains("/configmaps")).count();
    let (before, started) = (attempts(), Instant::now());
    throughout(6, "nothing is ordered", async || cluster.cloud("general").await.size == 0).await;
    assert!((attempts() - before) as u64 <= 10 + started.elapsed().as_secs(), "it does not spin");
    failing.abort();
    assert_eq!(cluster.node_of("web").await, "general-1");
    cluster.await_ready(TEMPLATE, "general").await;
}

#[tokio::test]
async fn a_patch_for_an_object_that_is_gone_or_replaced_is_not_retried() {
    let cluster = Cluster::start().await;
    cluster.apply(pod("web", "1")).await;
    cluster.apply(object("Node", "worker", json!({}))).await;
    let of_predecessor = json!({"metadata": {"uid": "earlier", "annotations": {"a": "b"}}});
    let patches = [
        ("Pod", "web"),
        ("Pod", "web/status"),
        ("Node", "worker"),
        ("Node", "worker/status"),
        ("Pod", "gone"),
    ];
    for (kind, name) in patches {
        let reply = cluster.try_patch(kind, name, of_predecessor.clone()).await;
        assert!(reply.is_err(), "{name}");
        unless_gone(reply).expect(name);
    }
    let invalid = json!({"metadata": {"labels": {"a": "not metadata.uid"}}});
    assert!(unless_gone(cluster.try_patch("Pod", "web", invalid).await).is_err());
}

#[tokio::test]
async fn an_idle_operator_writes_nothing_but_its_lease() {
    let cluster = Cluster::start().await;
    let _capi = FakeClusterApi::start(&cluster).await;
    let proxy = Proxy::start(&cluster).await;
    let operator = Process::operator(&proxy.kubeconfig, true);
    // Busy nodes, an unneeded one, a pod that fits nowhere, and templates that are ready, waiting and stalled.
    cluster.apply(machine_deployment(&cluster, "workers", 1, (0, 1))).await;
    cluster.await_nodes(1).await;
    for object in [policy(), template("general").with_spec(json!({"hourlyPrice": 2})), naming("workers")] {
        cluster.apply(object).await;
    }
    cluster.apply(naming("workers").with(json!({"metadata": {"name": "workers-twin"}}))).await;
    cluster.apply(template("orphan").with_spec(json!({"policyName": "missing"}))).await;
    cluster.apply(deployment(3, pod("web", "3"))).await;
    cluster.await_pods("web", 3).await;
    cluster.patch_spec("Deployment", "web", json!({"replicas": 2})).await;
    cluster.apply(pod("too-big", "64")).await;
    cluster.await_event("too-big", "NotTriggerScaleUp", "needs 64 cpu").await;
    cluster.await_condition(TEMPLATE, "workers-twin", "Stalled", "Conflict").await;

    eventually("the orders are closed, and the idle node has its soft taint", async || {
        let is_open =
            |map: &Value| map["data"]["ledger"].as_str().is_some_and(|ledger| ledger.contains("orders"));
        !cluster.list("ConfigMap").await.iter().any(is_open)
            && cluster.status(POLICY, "default").await["nodesStaying"]["AwaitsPods"].is_null()
            && !cluster.is_untainted().await
    })
    .await;

    let others =
        || proxy.writes().into_iter().filter(|call| !call.path.contains("/leases")).collect::<Vec<_>>();
    eventually("it has settled", async || {
        others().last().is_some_and(|last| last.at.elapsed().as_secs() >= 8)
    })
    .await;
    let (settled, with_lease) = (others().len(), proxy.writes().len());
    throughout(35, "it writes nothing else", async || others().len() == settled).await;
    assert!(proxy.writes().len() > with_lease, "it renews its Lease");

    // Nor does a restart change anything. It only repeats some events.
    operator.signal("TERM");
    found("it exits", async || operator.exit_status()).await;
    let successor = Process::operator(&proxy.kubeconfig, true);
    eventually("the successor has planned", async || {
        successor.metric(&["tidegate_unplaced_pods"]).await == 1.0
    })
    .await;
    throughout(7, "it changes nothing", async || {
        others()[settled..].iter().all(|call| call.path.ends_with("/events"))
    })
    .await;
}
