//! Tests that take both cores, and so run alone.
//!
//! Tests start in the order of their names. These come last, since each waits for all that have started to end.

use futures::{StreamExt, stream};

use crate::prelude::{cluster_api::*, *};

#[tokio::test]
async fn a_small_pod_is_served_while_thousands_wait_on_a_sold_out_group() {
    let cluster =
        Cluster::start_with(Options { alone: true, scheduler_qps: 500, ..Options::default() }).await;
    let _operator = cluster.operator();
    let full = json!({"maxSize": 1000, "expectedNode": {"allocatable": {"cpu": "1"}}});
    cluster.grow(template("tiny").with_spec(full), 1000).await;
    let gpu = json!({"maxSize": 2000, "expectedNode": {"allocatable": {"nvidia.com/gpu": "1"}}, "launchRetry": {"initialDelay": "5s"}});
    cluster.apply(template("gpu").with_spec(simulated(json!({"stock": 0}))).with_spec(gpu)).await;
    cluster.apply(template("general")).await;
    cluster.apply(deployment(2000, gpu_pod("trainer"))).await;
    eventually("2,000 pods wait", async || cluster.status(POLICY, "default").await["pendingPods"] == 2000)
        .await;
    cluster.await_event("gpu", "ScaleUpFailed", "out of stock").await;

    // The scheduler tries all 2,000 pods before it refuses this one, and again before it binds it.
    cluster.apply(pod("small", "2")).await;
    eventually("its group grows", async || cluster.cloud("general").await.size > 0).await;
    assert_eq!(cluster.node_of("small").await, "general-1");
}

#[tokio::test]
async fn a_thousand_failing_templates_do_not_hold_up_a_healthy_one() {
    let cluster = Cluster::start_with(Options { alone: true, ..Options::default() }).await;
    install_crds(&cluster).await;
    cluster.apply(policy()).await;
    let failing =
        |number| naming(&format!("failing-{number}")).with_spec(json!({"retry": {"maxDelay": "1s"}}));
    let apply = async |number| drop(cluster.apply(failing(number)).await);
    stream::iter(0..1000).for_each_concurrent(8, apply).await;
    let operator = cluster.operator();
    eventually("all are being retried", async || operator.metric(&["tidegate_retries_total"]).await > 5000.0)
        .await;

    cluster.apply(template("healthy")).await;
    cluster.apply(pod("web", "1")).await;
    cluster.await_ready(TEMPLATE, "healthy").await;
    assert_eq!(cluster.node_of("web").await, "healthy-1");
}
