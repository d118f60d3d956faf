//! The Cluster API provider, against a stand-in for its controllers, or the real ones that the environment names.

mod management;
mod other_clusters;
mod real_only;
mod stuck;
mod wrong_machine;

use crate::prelude::{cluster_api::*, *};

const MIN_SIZE: &str = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size";

async fn start(version: &'static str) -> (Cluster, CapiControllers) {
    let cluster = Cluster::start_with(Options { cluster_api_version: version, ..Options::default() }).await;
    let capi = CapiControllers::start(&cluster).await;
    (cluster, capi)
}

/// A preferred group whose Machines fail, and one whose size only its infrastructure template knows.
async fn grows_from_zero_past_failed_machines_and_back(version: &'static str) {
    let (cluster, capi) = start(version).await;
    // All providers share one API group, so its preferred version may be another provider's.
    install_kind(&cluster, "infrastructure.cluster.x-k8s.io", "v2", "OtherMachineTemplate").await;
    let _operator = capi.operator(&cluster);
    let capacity = json!({"status": {"capacity": {"cpu": "4", "memory": "16Gi"}, "nodeInfo": {"architecture": "arm64"}}});
    cluster.apply(object("FakeMachineTemplate", "standard", json!({})).with(capacity)).await;
    let no_capacity = json!({"metadata": {"annotations": {"capacity.cluster-autoscaler.kubernetes.io/cpu": null, "capacity.cluster-autoscaler.kubernetes.io/memory": null}}});
    cluster.apply(machine_deployment(&cluster, "spot", 0, (0, 5)).annotated(LAUNCH_FAULT, "Failed")).await;
    cluster.apply(machine_deployment(&cluster, "workers", 0, (0, 5)).with(no_capacity)).await;
    for object in [policy(), naming("spot").with_spec(json!({"priority": 1})), naming("workers")] {
        cluster.apply(object).await;
    }
    cluster.await_ready(TEMPLATE, "spot").await;
    cluster.await_ready(TEMPLATE, "workers").await;
    let expected = cluster.status(TEMPLATE, "workers").await["groups"][0]["expectedNode"].take();
    assert_eq!(expected["labels"]["kubernetes.io/arch"], json!({"value": "arm64", "source": "InstanceType"}));

    cluster.apply(deployment(2, pod("web", "3"))).await;
    cluster.await_pods("web", 2).await;
    cluster.await_event("spot", "ScaleUpFailed", "no capacity in this zone").await;
    eventually("the failed Machines are gone", async || replicas(&cluster, "spot").await == 0).await;
    assert_eq!(replicas(&cluster, "workers").await, 2);

    cluster.delete("Deployment", "web").await;
    cluster.apply(eager_policy()).await;
    cluster.await_nodes(0).await;
    assert_eq!((replicas(&cluster, "workers").await, capi.record().ended_unmarked.len()), (0, 0));
}

#[tokio::test]
async fn v1beta1_grows_from_zero_past_failed_machines_and_back() {
    grows_from_zero_past_failed_machines_and_back("v1beta1").await;
}

#[tokio::test]
async fn v1beta2_grows_from_zero_past_failed_machines_and_back() {
    grows_from_zero_past_failed_machines_and_back("v1beta2").await;
}

#[tokio::test]
async fn discovery_finds_the_annotated_groups_and_a_bad_one_harms_no_other() {
    let (cluster, _capi) = start("v1beta2").await;
    let _operator = cluster.operator();
    let capacity = |name: &str| format!("capacity.cluster-autoscaler.kubernetes.io/{name}");
    let selected = |group: Value| group.with(json!({"metadata": {"labels": {"pool": "batch"}}}));
    let described = machine_deployment(&cluster, "described", 0, (0, 5))
        .annotated(&capacity("labels"), "disk=ssd,not a label")
        .annotated(&capacity("taints"), "team=ml:NoSchedule")
        .annotated(&capacity("gpu-type"), "nvidia.com/gpu")
        .annotated(&capacity("gpu-count"), "2")
        .annotated(&capacity("dra-driver"), GPU_DRIVER)
        .annotated("cluster.x-k8s.io/autoscaling-options-scaledownunneededtime", "90s");
    for group in [
        selected(described),
        selected(group(&cluster, "MachineSet", "set", 0, (0, 5))),
        selected(
            machine_deployment(&cluster, "named", 0, (0, 0))
                .annotated("cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size", "1"),
        ),
        selected(machine_deployment(&cluster, "bad", 0, (0, 5)).annotated(MIN_SIZE, "two")),
        selected(machine_deployment(&cluster, "fixed", 0, (0, 0))),
        selected(of_cluster(machine_deployment(&cluster, "foreign", 0, (0, 5)), "staging")),
        machine_deployment(&cluster, "unselected", 0, (0, 5)),
    ] {
        cluster.apply(group).await;
    }
    let discover = json!({"namespace": "default", "clusterName": "prod", "selector": {"matchLabels": {"pool": "batch"}}});
    cluster.apply(policy()).await;
    cluster.apply(object(TEMPLATE, "batch", json!({"provider": {"clusterAPI": discover}}))).await;
    cluster.apply(naming("named").with_spec(json!({"priority": -1}))).await;

    let groups = found("naming has beaten discovery", async || {
        cluster.status(TEMPLATE, "batch").await["groups"]
            .as_array()
            .filter(|groups| groups.len() == 3)
            .cloned()
    })
    .await;
    let names: Vec<_> = groups.iter().map(|group| group["name"].as_str().unwrap()).collect();
    assert_eq!(
        names,
        ["MachineDeployment/default/bad", "MachineDeployment/default/described", "MachineSet/default/set"]
    );
    assert!(
        groups[0]["problems"][0].as_str().unwrap().contains(r#"min-size is "two": make it a whole number"#)
    );
    let described = &groups[1];
    assert!(described["problems"][0].as_str().unwrap().contains(r#""not a label" is not a label"#));
    assert_eq!(described["expectedNode"]["labels"]["disk"], json!({"value": "ssd", "source": "Provider"}));
    assert_eq!(
        described["expectedNode"]["taints"],
        json!([{"value": "team=ml:NoSchedule", "source": "Provider"}])
    );
    assert_eq!(described["expectedNode"]["allocatable"]["nvidia.com/gpu"]["value"], "2");
    assert_eq!(described["expectedNode"]["devices"][GPU_DRIVER], json!({"value": "2", "source": "Provider"}));
    assert_eq!(
        described["settings"]["scaleDown.unneededFor"],
        json!({"value": "1m30s", "source": "Provider"})
    );

    cluster.await_ready(TEMPLATE, "batch").await;
    cluster.apply(pod("web", "1")).await;
    assert!(cluster.node_of("web").await.starts_with("set-"));
}

#[tokio::test]
async fn a_group_whose_min_equals_its_max_grows_to_it_and_stays() {
    let (cluster, capi) = start("v1beta2").await;
    let _operator = cluster.operator();
    let no_size =
        json!({"metadata": {"annotations": {"capacity.cluster-autoscaler.kubernetes.io/cpu": null}}});
    cluster.apply(machine_deployment(&cluster, "workers", 0, (2, 2)).with(no_size)).await;
    cluster.apply(eager_policy()).await;
    cluster.apply(naming("workers")).await;

    let nodes = cluster.await_nodes(2).await;
    cluster.await_event(&nodes[0], "NotScaledDown", "NodeGroupMinSizeReached").await;
    throughout(8, "it stays at two", async || {
        replicas(&cluster, "workers").await == 2 && cluster.is_untainted().await
    })
    .await;
    assert_eq!(capi.record().created, 2);
}

#[tokio::test]
async fn parallel_removals_and_a_lost_reply_end_exactly_the_chosen_machines() {
    let (cluster, capi) = start("v1beta2").await;
    let proxy = Proxy::start(&cluster).await;
    cluster.apply(machine_deployment(&cluster, "workers", 5, (2, 10))).await;
    let nodes = await_machines(&cluster, 5).await;
    for (index, node) in nodes[..3].iter().enumerate() {
        cluster.put_on(node, pod(&format!("busy-{index}"), "3")).await;
    }
    cluster.apply(eager_policy()).await;
    cluster.apply(naming("workers")).await;
    let mut resizes = proxy.trap(|call| call.is_write() && call.path.ends_with("/scale"));
    let _operator = Process::operator(&proxy.kubeconfig, false);

    // Cluster API is slow, so the retry finds the Machine still there.
    let resize = resizes.recv().await.expect("the size is lowered");
    drop(resizes);
    capi.pause(true);
    drop(resize.lose_reply().await);
    throughout(4, "the size falls once for each", async || replicas(&cluster, "workers").await >= 3).await;
    capi.pause(false);

    assert_eq!(cluster.await_nodes(3).await, nodes[..3]);
    throughout(4, "it stays at three", async || replicas(&cluster, "workers").await == 3).await;
    assert!(capi.record().ended_unmarked.is_empty());
}

/// The real controllers would not leave these MachineSets as they are. [`real_only`] has a true rollout.
#[tokio::test]
async fn no_node_is_removed_in_mid_rollout() {
    let cluster = Cluster::start().await;
    let capi = FakeClusterApi::start(&cluster).await;
    let _operator = cluster.operator();
    let deployment = cluster.apply(machine_deployment(&cluster, "workers", 4, (0, 10))).await;
    for name in ["old", "new"] {
        cluster.apply(owned_by(group(&cluster, "MachineSet", name, 2, (0, 10)), &deployment)).await;
    }
    let nodes = cluster.await_nodes(4).await;
    for (index, node) in nodes[..3].iter().enumerate() {
        cluster.put_on(node, pod(&format!("busy-{index}"), "3")).await;
    }
    cluster.apply(eager_policy()).await;
    cluster.apply(naming("workers")).await;

    cluster.await_event(&nodes[3], "NotScaledDown", "in mid-rollout").await;
    throughout(7, "it is deferred", async || phase_of(&cluster.get("Node", &nodes[3]).await).is_none()).await;
    cluster.patch_spec("MachineSet", "old", json!({"replicas": 0})).await;
    assert_eq!(cluster.await_nodes(3).await, nodes[..3]);
    assert!(capi.record().ended_unmarked.is_empty());
}

#[tokio::test]
async fn a_pool_without_machines_is_never_shrunk() {
    let (cluster, _capi) = start("v1beta2").await;
    let _operator = cluster.operator();
    cluster
        .apply(object("Node", "pooled", json!({"providerID": "pool://1"})).with(
            json!({"metadata": {"labels": {tidegate::cloud::simulated::machines::KUBELET_LABEL: "true"}}}),
        ))
        .await;
    cluster
        .apply(
            group(&cluster, "MachinePool", "pool", 1, (0, 5))
                .annotated(IGNORED, "true")
                .with_spec(json!({"providerIDList": ["pool://1"]})),
        )
        .await;
    cluster.apply(eager_policy()).await;
    cluster
        .apply(naming("pool").with_spec(json!({"provider": {"clusterAPI": {"kind": "MachinePool"}}})))
        .await;

    cluster.await_event("pooled", "NotScaledDown", "has no Machines").await;
    assert_eq!(cluster.get("MachinePool", "pool").await["spec"]["replicas"], 1);
}

#[tokio::test]
async fn a_size_that_git_keeps_reverting_is_reported_and_left_alone() {
    let (cluster, _capi) = start("v1beta2").await;
    let proxy = Proxy::start(&cluster).await;
    let _operator = Process::operator(&proxy.kubeconfig, false);
    let in_git = machine_deployment(&cluster, "workers", 1, (0, 10)).annotated(LAUNCH_FAULT, "Slow");
    let sync = async |object: &Value| {
        cluster.try_apply_as("argocd-controller", object.clone()).await.expect("it applies")
    };
    sync(&in_git).await;
    // Once a group has been scaled to zero, the API server records no owner of its size, whoever scales it next.
    cluster.patch("MachineDeployment", "workers/scale", json!({"spec": {"replicas": 0}})).await;
    cluster.apply(policy()).await;
    cluster
        .apply(naming("workers").with_spec(json!({"launchRetry": {"initialDelay": "1s", "maxDelay": "1s"}})))
        .await;
    cluster.apply(deployment(4, pod("web", "3"))).await;
    for _ in 0..2 {
        eventually("the size is raised", async || replicas(&cluster, "workers").await == 4).await;
        sync(&in_git).await;
    }

    let message = cluster.await_condition(TEMPLATE, "workers", "Stalled", "SizeContested").await;
    assert!(message.contains(r#""argocd-controller" keeps setting its size back to 1"#), "{message}");
    assert!(message.contains("remove replicas from what it applies") && !message.contains("annotation"));
    // Cluster API would now default the missing field to 1.
    let in_git = in_git.with(json!({"metadata": {"annotations": {MIN_SIZE: null}}}));
    sync(&in_git).await;
    eventually("the advice names the missing annotation first", async || {
        let message = cluster.await_condition(TEMPLATE, "workers", "Stalled", "SizeContested").await;
        message.contains(&format!("first add the annotation {MIN_SIZE}"))
    })
    .await;
    let problems = cluster.status(TEMPLATE, "workers").await["groups"][0]["problems"].take();
    assert!(
        problems[1].as_str().is_some_and(|it| it.contains(MIN_SIZE) && it.contains("to 1")),
        "{problems}"
    );
    throughout(3, "the churn has stopped", async || replicas(&cluster, "workers").await == 1).await;

    sync(&in_git.with_spec(json!({"replicas": null}))).await;
    eventually("it grows again", async || {
        cluster.get("MachineDeployment", "workers").await["spec"]["replicas"] == 4
    })
    .await;
    assert!(
        proxy
            .writes()
            .iter()
            .all(|call| !call.path.contains("tidegate.dev") || call.path.ends_with("/status")),
        "it wrote a spec"
    );
}

#[tokio::test]
async fn no_drain_begins_while_someone_else_has_marked_a_machine() {
    let (cluster, _capi) = start("v1beta2").await;
    cluster.apply(machine_deployment(&cluster, "workers", 2, (0, 10))).await;
    let nodes = cluster.await_nodes(2).await;
    cluster.put_on(&nodes[0], pod("busy", "3")).await;
    cluster.patch("Machine", &nodes[0], json!({}).annotated(DELETE_MARK, "yes")).await;
    cluster.apply(eager_policy()).await;
    cluster.apply(naming("workers")).await;
    let _operator = cluster.operator();

    throughout(6, "no removal begins", async || phase_of(&cluster.get("Node", &nodes[1]).await).is_none())
        .await;
    cluster.await_event(&nodes[1], "NotScaledDown", "is marked for deletion").await;
}

#[tokio::test]
async fn an_unreadable_infrastructure_template_holds_up_only_its_own_group() {
    let (cluster, _capi) = start("v1beta2").await;
    let broken = json!({"template": {"spec": {"infrastructureRef": {"name": "broken"}}}});
    cluster.apply(machine_deployment(&cluster, "a", 0, (0, 5)).with_spec(broken)).await;
    cluster.apply(machine_deployment(&cluster, "b", 0, (0, 5))).await;
    cluster.apply(policy()).await;
    cluster.apply(object(TEMPLATE, "all", json!({"provider": {"clusterAPI": {}}}))).await;
    let proxy = Proxy::start(&cluster).await;
    drop(proxy.fail(|call| call.path.ends_with("/broken")));
    let _operator = Process::operator(&proxy.kubeconfig, false);

    let ready =
        found("it is read", async || cluster.status(TEMPLATE, "all").await["conditions"].get(0).cloned())
            .await;
    assert_eq!(ready["reason"], "Succeeded");
    cluster.apply(pod("web", "1")).await;
    assert!(cluster.node_of("web").await.starts_with("b-"));
}

#[tokio::test]
async fn a_machine_that_outlives_its_termination_is_untainted_even_without_its_template() {
    let (cluster, capi) = start("v1beta2").await;
    let _operator = cluster.operator();
    cluster.apply(machine_deployment(&cluster, "workers", 1, (0, 10))).await;
    let node = await_machines(&cluster, 1).await.remove(0);
    capi.pause(true);
    cluster.apply(eager_policy()).await;
    cluster.apply(naming("workers")).await;
    cluster.await_phase(&node, "Terminated").await;

    cluster.delete(TEMPLATE, "workers").await;
    let has_no_ledger = async || cluster.names("ConfigMap").await.iter().all(|name| !name.contains("ledger"));
    eventually("its ledger has gone", has_no_ledger).await;
    cluster.patch_spec("MachineDeployment", "workers", json!({"replicas": 1})).await;
    eventually("it is untainted", async || cluster.is_untainted().await).await;
    assert_eq!(cluster.get("Machine", &node).await["metadata"]["annotations"][DELETE_MARK], Value::Null);
}
