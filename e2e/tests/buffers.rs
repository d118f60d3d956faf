//! CapacityBuffers, with their status read back from the API.

use crate::prelude::*;

const BUFFER: &str = "CapacityBuffer";

#[tokio::test]
async fn a_buffer_keeps_room_within_its_limit_and_its_status_then_stays_as_it_is() {
    let cluster = Cluster::start().await;
    cluster.install(autoscaler_crd(BUFFER, "v1beta1", "BUFFER_CRD")).await;
    let _operator = cluster.operator();
    cluster.apply(eager_policy().with_spec(json!({"capacityBuffers": {"podsPerNamespace": 2}}))).await;
    cluster.apply(template("general")).await;
    cluster.apply(capacity_buffer("b", json!({"replicas": 3}))).await;
    let is_missed =
        async || cluster.condition(BUFFER, "b", "ReadyForProvisioning").await["reason"] == "NotFound";
    eventually("the template is missed", is_missed).await;

    cluster.apply(pod_template(pod("spare", "3"))).await;
    cluster.await_nodes(2).await;
    let is_kept = async || {
        let condition = cluster.condition(BUFFER, "b", "Provisioning").await;
        condition["status"] == "True" && condition["message"].to_string().contains("room for 2 of its 2 pods")
    };
    eventually("the room is there", is_kept).await;
    let buffer = cluster.get(BUFFER, "b").await;
    assert_eq!(
        (&buffer["status"]["replicas"], &buffer["status"]["podTemplateRef"]["name"]),
        (&json!(2), &json!("spare"))
    );
    assert_eq!(cluster.condition(BUFFER, "b", "LimitedByQuotas").await["status"], "True");
    throughout(3, "nothing changes", async || cluster.get(BUFFER, "b").await == buffer).await;

    cluster.delete(BUFFER, "b").await;
    cluster.await_nodes(0).await;
}
