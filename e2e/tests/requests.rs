//! ProvisioningRequests, with every condition read back from the API.

mod kueue;

use crate::prelude::*;

const REQUEST: &str = "ProvisioningRequest";

fn crd() -> Value {
    autoscaler_crd(REQUEST, "v1", "REQUEST_CRD")
}

/// Waits for this condition, and returns its message.
async fn await_request_condition(cluster: &Cluster, name: &str, [kind, status, reason]: [&str; 3]) -> String {
    let look = async || {
        let condition = cluster.condition(REQUEST, name, kind).await;
        let is_it = condition["status"] == status && condition["reason"] == reason;
        is_it.then(|| condition["message"].as_str().unwrap_or_default().to_owned())
    };
    found(&format!("{name} is {kind}={status}: {reason}"), look).await
}

#[tokio::test]
async fn a_request_gets_all_its_nodes_in_one_resize_or_none_and_keeps_them_until_they_are_used() {
    let cluster = Cluster::start().await;
    let operator = cluster.operator();
    cluster.apply(eager_policy().with_spec(json!({"limits": {"nodes": 8}}))).await;
    cluster.apply(template("general")).await;
    cluster.await_ready(TEMPLATE, "general").await;
    cluster.install(crd()).await;
    cluster.apply(pod_template(pod("job", "3"))).await;

    cluster.apply(provisioning_request("beyond", ATOMIC_SCALE_UP, 9)).await;
    let refusal =
        await_request_condition(&cluster, "beyond", ["Provisioned", "False", "CapacityIsNotFound"]).await;
    assert!(refusal.contains("the policy's limit of 8 nodes"), "{refusal}");
    assert_eq!(cluster.cloud("general").await.launches, 0);

    cluster.apply(provisioning_request("six", ATOMIC_SCALE_UP, 6)).await;
    await_request_condition(&cluster, "six", ["Accepted", "True", "Accepted"]).await;
    await_request_condition(&cluster, "six", ["Provisioned", "True", "CapacityIsProvisioned"]).await;
    cluster.await_nodes(6).await;
    let resize = cluster.await_event("general", "ScaledUpGroup", "from 0 to 6").await;

    drop(operator);
    let _operator = cluster.operator();
    let once = json!({"parameters": {"noRetry": "true"}});
    cluster.apply(provisioning_request("rival", CHECK_CAPACITY, 1).with_spec(once)).await;
    await_request_condition(&cluster, "rival", ["Failed", "True", "CapacityIsNotFound"]).await;
    let staying = async || cluster.status(POLICY, "default").await["nodesStaying"] == json!({"Booked": 6});
    eventually("the booking keeps the nodes", staying).await;

    cluster.apply(deployment(6, consuming(pod("job", "3"), "six"))).await;
    await_request_condition(&cluster, "six", ["BookingExpired", "True", "CapacityBookingConsumed"]).await;
    assert_eq!(cluster.events("general", "ScaledUpGroup").await, [resize]);

    cluster.apply(policy()).await;
    cluster.delete(REQUEST, "beyond").await;
    cluster.apply(provisioning_request("patient", CHECK_CAPACITY, 2)).await;
    await_request_condition(&cluster, "patient", ["Provisioned", "False", "CapacityIsNotFound"]).await;
    cluster.delete("Deployment", "job").await;
    await_request_condition(&cluster, "patient", ["Provisioned", "True", "CapacityIsFound"]).await;

    let backdate = async |days: i64| {
        let mut status = cluster.status(REQUEST, "patient").await;
        for condition in status["conditions"].as_array_mut().expect("conditions") {
            condition["lastTransitionTime"] =
                tidegate::api::to_the_second(chrono::Utc::now() - chrono::Duration::days(days)).into();
        }
        cluster.patch(REQUEST, "patient/status", json!({"status": status})).await;
    };
    backdate(1).await;
    await_request_condition(
        &cluster,
        "patient",
        ["BookingExpired", "True", "CapacityReservationTimeExpired"],
    )
    .await;
    backdate(8).await;
    cluster.await_gone(REQUEST, "patient").await;
}
