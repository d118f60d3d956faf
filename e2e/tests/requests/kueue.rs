//! Requests that the real Kueue makes, for machines that the real Cluster API creates.

use super::*;
use crate::prelude::{cluster_api::*, kueue::*};

/// Queues the Job `train`, whose three pods need a node each, and returns the name of its request.
async fn queue_job(cluster: &Cluster, launch_fault: &str) -> String {
    cluster
        .apply(machine_deployment(cluster, "workers", 0, (0, 10)).annotated(LAUNCH_FAULT, launch_fault))
        .await;
    cluster.apply(eager_policy()).await;
    cluster.apply(naming("workers")).await;
    cluster.await_ready(TEMPLATE, "workers").await;
    cluster.apply(queued(job(pod("train", "3")), 3)).await;
    found("Kueue has made a request", async || cluster.names(REQUEST).await.pop()).await
}

/// The Job's generation shows that it has not been resumed and suspended again.
async fn has_always_waited(cluster: &Cluster) -> bool {
    let job = cluster.get("Job", "train").await;
    job["spec"]["suspend"] == true
        && job["metadata"]["generation"] == 1
        && cluster.names("Pod").await.is_empty()
}

#[tokio::test]
#[ignore = "needs the real Kueue and Cluster API"]
async fn a_job_is_admitted_only_once_its_last_node_is_there() {
    let cluster = Cluster::start().await;
    cluster.install(crd()).await;
    let (capi, _kueue) = (RealClusterApi::start(&cluster).await, start_kueue(&cluster).await);
    let _operator = cluster.operator();
    let request = queue_job(&cluster, "Slow").await;

    eventually("three Machines exist", async || cluster.names("Machine").await.len() == 3).await;
    await_request_condition(&cluster, &request, ["Provisioned", "False", "CapacityIsOrdered"]).await;
    for (nodes, machine) in cluster.names("Machine").await.iter().enumerate() {
        cluster.await_nodes(nodes).await;
        throughout(5, "the Job waits", async || has_always_waited(&cluster).await).await;
        cluster.patch("Machine", machine, json!({}).annotated(LAUNCHES, "true")).await;
    }
    await_request_condition(&cluster, &request, ["Provisioned", "True", "CapacityIsProvisioned"]).await;
    cluster.await_pods("train", 3).await;
    await_request_condition(&cluster, &request, ["BookingExpired", "True", "CapacityBookingConsumed"]).await;
    // Before admission, Kueue takes an expired booking for a failure.
    let pods = cluster.names("Pod").await;
    throughout(5, "the Job runs on", async || {
        cluster.ready_pods("train").await.iter().map(name_of).eq(pods.iter().map(String::as_str))
    })
    .await;
    assert_eq!((cluster.names(REQUEST).await, capi.record().created), (vec![request], 3));

    cluster.kubectl(&["delete", "job", "train"]).expect("it is deleted");
    cluster.await_nodes(0).await;
    assert_eq!((replicas(&cluster, "workers").await, capi.record().ended_unmarked.len()), (0, 0));
}

#[tokio::test]
#[ignore = "needs the real Kueue and Cluster API"]
async fn a_job_whose_machines_never_launch_is_not_admitted_until_another_group_has_some() {
    let cluster = Cluster::start().await;
    cluster.install(crd()).await;
    let (capi, _kueue) = (RealClusterApi::start(&cluster).await, start_kueue(&cluster).await);
    let _operator = cluster.operator();
    let request = queue_job(&cluster, "Failed").await;

    cluster.await_event("workers", "ScaleUpFailed", "no capacity in this zone").await;
    await_request_condition(&cluster, &request, ["Provisioned", "False", "CapacityIsNotFound"]).await;
    eventually("the failed Machines are gone", async || cluster.names("Machine").await.is_empty()).await;
    throughout(12, "the Job waits", async || has_always_waited(&cluster).await).await;
    assert_eq!((replicas(&cluster, "workers").await, capi.record().created), (0, 3));

    cluster.apply(machine_deployment(&cluster, "spare", 0, (0, 10))).await;
    cluster.apply(naming("spare")).await;
    cluster.await_pods("train", 3).await;
    assert_eq!(replicas(&cluster, "spare").await, 3);
}
