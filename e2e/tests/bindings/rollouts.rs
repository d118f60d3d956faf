//! Rollouts under steady requests, with default settings.

use super::prelude::*;

#[tokio::test]
async fn a_rollout_of_one_replica_fails_no_request_unless_its_pod_has_opted_out() {
    let (cluster, elb) = Cluster::with_group("ip").await;
    elb.state().lag = Duration::from_secs(4);
    let _operator = cluster.operator_with_webhook(&elb);
    cluster.grow(template("general"), 1).await;
    cluster.expose(&elb, &["web"]).await;

    cluster.apply(opted_out(deployment(1, pod("web", "10m")))).await;
    cluster.await_condition(BINDING, "web", "RolloutSafe", "PodsWithoutGate").await;
    let traffic = Traffic::start(&cluster, &elb, &["web"]).await;
    cluster.roll_out(&elb, "web", json!({"metadata": {"labels": {INJECT: null}}})).await;
    assert!(traffic.failures().await > 0, "the old pod had no sleep, and so should have failed requests");
    drop(traffic);

    cluster.await_condition(BINDING, "web", "RolloutSafe", "RolloutSafe").await;
    let traffic = Traffic::start(&cluster, &elb, &["web"]).await;
    cluster.roll_out(&elb, "web", json!({}).annotated("version", "2")).await;
    assert_eq!(traffic.failures().await, 0);
}
