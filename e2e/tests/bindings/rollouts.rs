//! Twenty Deployments of one replica under steady requests, while their nodes are consolidated and they are rolled out.

use std::collections::BTreeSet;

use futures::future::join_all;

use super::prelude::*;

/// Counts the requests that fail while 10 nodes become 3, and then while each Deployment is rolled out.
async fn failures(policy: Value, adjust: fn(Value) -> Value) -> [usize; 2] {
    let (cluster, elb) = (Cluster::start().await, FakeElb::start().await);
    cluster.allow_every_group().await;
    elb.state().lag = Duration::from_secs(4);
    let _operator = cluster.operator_with_webhook(&elb);
    // The minimum keeps soft taints off the empty nodes, so the scheduler spreads the pods over all of them.
    cluster.apply(policy).await;
    cluster.apply(template("general").with_spec(json!({"minSize": 10}))).await;
    cluster.await_nodes(10).await;
    let names: Vec<_> = (0..20).map(|number| format!("app{number}")).collect();
    let apps: Vec<_> = names.iter().map(String::as_str).collect();
    cluster.expose(&elb, &apps).await;
    for app in &apps {
        cluster.apply(adjust(deployment(1, slow_to_start(pod(app, "200m"), "3s")))).await;
    }
    cluster.await_pods("app", apps.len()).await;
    let used: BTreeSet<_> =
        cluster.list("Pod").await.iter().map(|pod| pod["spec"]["nodeName"].to_string()).collect();
    assert_eq!(used.len(), 10);
    let traffic = Traffic::start(&cluster, &elb, &apps).await;

    cluster.apply(template("general").with_spec(json!({"minSize": 3}))).await;
    cluster.await_nodes(3).await;
    for app in &apps {
        cluster.await_healthy(app, 1).await;
    }
    let in_consolidation = traffic.failures().await;

    join_all(apps.iter().map(|app| cluster.roll_out(&elb, app, json!({}).annotated("version", "2")))).await;
    [in_consolidation, traffic.failures().await - in_consolidation]
}

#[tokio::test]
async fn single_replicas_are_consolidated_and_rolled_out_without_a_failed_request() {
    assert_eq!(failures(eager_policy(), |deployment| deployment).await, [0, 0]);
}

#[tokio::test]
async fn both_fail_requests_without_surges_and_the_webhook() {
    let failed = failures(allowing_downtime(eager_policy()), opted_out).await;
    assert!(failed.iter().all(|count| *count > 0), "{failed:?}");
}
