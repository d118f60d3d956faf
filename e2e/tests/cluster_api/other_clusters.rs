//! A management cluster holds the groups of other clusters beside its own.

use tidegate::{
    api::ClusterApiKind,
    cloud::{cluster_api::ClusterApi, node_groups::Provider},
    model::GroupId,
};

use super::*;

/// What a new leader discovers.
async fn discover(cluster: &Cluster, spec: Value) -> Result<Vec<String>, String> {
    let template = object(TEMPLATE, "all", json!({"provider": {"clusterAPI": spec}}));
    let template = tidegate::api::parse(template.with(json!({"apiVersion": "tidegate.dev/v1"}))).unwrap();
    let groups =
        ClusterApi::new(cluster.client.clone()).groups(&template).await.map_err(|it| it.to_string())?;
    Ok(groups.into_iter().map(|group| group.id.name).collect())
}

#[tokio::test]
async fn discovery_takes_only_the_groups_of_the_cluster_whose_nodes_these_are() {
    let (cluster, capi) = start("v1beta2").await;
    let theirs = of_cluster(machine_deployment(&cluster, "theirs", 0, (0, 5)), "staging");
    cluster.apply(theirs.clone().annotated(IGNORED, "true")).await;
    cluster.apply(machine_deployment(&cluster, "ours", 0, (0, 5))).await;
    let only = |name: &str| Ok(vec![format!("MachineDeployment/default/{name}")]);

    let doubt = discover(&cluster, json!({})).await.expect_err("nothing tells the two apart");
    assert!(doubt.contains("default/prod, default/staging") && doubt.contains("clusterName"), "{doubt}");
    assert_eq!(discover(&cluster, json!({"clusterName": "prod"})).await, only("ours"));

    // A Machine whose node is elsewhere rules its cluster out, and does not prove the other.
    let machine = object("Machine", "far", theirs["spec"]["template"]["spec"].clone());
    cluster.apply(machine.with_spec(json!({"providerID": "far://1"}))).await;
    cluster.patch("Machine", "far/status", json!({"status": {"nodeRef": {"name": "far"}}})).await;
    cluster.create(object("Node", "far", json!({"providerID": "near://1"}))).await;
    assert_eq!(discover(&cluster, json!({"clusterName": "staging"})).await, Ok(Vec::new()));
    discover(&cluster, json!({})).await.expect_err("these nodes may be a third cluster's");

    cluster.patch_spec("MachineDeployment", "ours", json!({"replicas": 1})).await;
    eventually("a Machine is a node here", async || discover(&cluster, json!({})).await == only("ours"))
        .await;

    // Cluster API's own word on a node counts most. A Cluster of the same name in another namespace is another.
    let annotations =
        json!({"cluster.x-k8s.io/cluster-name": "prod", "cluster.x-k8s.io/cluster-namespace": "other"});
    capi.pause(true);
    for node in cluster.names("Node").await {
        cluster.patch("Node", &node, json!({"metadata": {"annotations": annotations}})).await;
    }
    assert_eq!(discover(&cluster, json!({"clusterName": "prod"})).await, Ok(Vec::new()));
    assert_eq!(
        discover(&cluster, json!({"namespace": "default", "clusterName": "prod"})).await,
        only("ours")
    );
}

/// The API server accepts this time, and k8s-openapi cannot hold it.
const LAST_SECOND: &str = "9999-12-31T23:59:59Z";

#[tokio::test]
async fn a_node_that_cannot_be_decoded_does_not_fail_discovery_and_still_shows_the_cluster() {
    let (cluster, _capi) = start("v1beta2").await;
    cluster.apply(machine_deployment(&cluster, "ours", 1, (0, 5))).await;
    let node = cluster.await_nodes(1).await.remove(0);
    let ours = Ok(vec!["MachineDeployment/default/ours".to_owned()]);
    eventually("its Machine is a node here", async || discover(&cluster, json!({})).await == ours).await;

    let taint = json!({"key": "odd", "effect": "NoExecute", "timeAdded": LAST_SECOND});
    cluster.patch_spec("Node", &node, json!({"taints": [taint]})).await;
    assert_eq!(discover(&cluster, json!({})).await, ours);
}

#[tokio::test]
async fn an_odd_time_in_managed_fields_hides_no_group_and_no_machine() {
    let (cluster, capi) = start("v1beta2").await;
    cluster.apply(machine_deployment(&cluster, "ours", 1, (0, 5))).await;
    let machine = await_machines(&cluster, 1).await.remove(0);
    capi.pause(true);
    for (kind, name) in [("MachineDeployment", "ours"), ("Machine", &*machine)] {
        let entry = json!({"manager": "odd", "operation": "Update", "time": LAST_SECOND,
            "apiVersion": "cluster.x-k8s.io/v1beta2", "fieldsType": "FieldsV1", "fieldsV1": {"f:spec": {"f:clusterName": {}}}});
        let patched = cluster.patch(kind, name, json!({"metadata": {"managedFields": [entry]}})).await;
        assert!(patched.to_string().contains(LAST_SECOND), "the API server keeps the time: {patched}");
    }
    assert_eq!(discover(&cluster, json!({})).await, Ok(vec!["MachineDeployment/default/ours".into()]));
    let id = GroupId::cluster_api(ClusterApiKind::MachineDeployment, "default", "ours");
    let group =
        ClusterApi::new(cluster.client.clone()).read(&id).await.expect("it is read").expect("it exists");
    assert!(group.instance(&machine).is_some());
}
