//! Pending pods get nodes that the real scheduler accepts.

use crate::prelude::*;

#[tokio::test]
async fn pending_pods_get_nodes_from_several_groups_and_idle_nodes_go() {
    let mut cluster = Cluster::start().await;
    cluster.stop_machines();
    for object in chart::permissions("simulated.enabled=true") {
        cluster.apply(object).await;
    }
    let operator = Process::start(&cluster.operator_kubeconfig(), &["run", "--listen", "127.0.0.1:0"]);
    cluster.apply(policy()).await;
    cluster.apply(template("general")).await;
    // The taint keeps the web pods from racing the DaemonSet's pod for the GPU node's one CPU.
    let gpu_node = json!({"allocatable": {"cpu": "1", "nvidia.com/gpu": "1"}, "taints": [taint("gpu")]});
    cluster.apply(template("gpu").with_spec(json!({"expectedNode": gpu_node}))).await;
    cluster.apply(workload("DaemonSet", pod("agent", "1"))).await;
    eventually("the DaemonSet is counted", async || {
        cluster.status(TEMPLATE, "general").await["groups"][0]["expectedNode"]["available"]["cpu"] == "3"
    })
    .await;

    cluster.apply(deployment(7, pod("web", "1"))).await;
    let tolerant = json!({"tolerations": [{"key": "gpu", "operator": "Exists"}]});
    cluster.apply(gpu_pod("trainer").with_spec(tolerant)).await;
    cluster.await_pods("web", 7).await;
    cluster.await_event("trainer", "TriggeredScaleUp", "group gpu from 0 to 1").await;
    assert_eq!(cluster.node_of("trainer").await, "gpu-1");
    assert_eq!(cluster.cloud("general").await.launches, 3, "three pods fit beside the DaemonSet's");
    assert_eq!(operator.metric(&["tidegate_nodes_ordered_total"]).await, 4.0);

    cluster.delete("Deployment", "web").await;
    cluster.delete("Pod", "trainer").await;
    cluster.apply(eager_policy().with_spec(json!({"scaleDown": {"ignoreDaemonSetUtilization": true}}))).await;
    cluster.await_nodes(0).await;
    cluster.await_condition(POLICY, "default", "Scaling", "Steady").await;
    assert_eq!((cluster.cloud("general").await.size, cluster.cloud("gpu").await.size), (0, 0));
}

#[tokio::test]
async fn spread_and_anti_affinity_get_the_nodes_that_the_scheduler_accepts() {
    let cluster = Cluster::start().await;
    let _operator = cluster.operator();
    cluster.apply(policy()).await;
    for zone in ["a", "b", "c"] {
        cluster
            .apply(
                template(zone)
                    .with_spec(json!({"expectedNode": {"labels": {"topology.kubernetes.io/zone": zone}}})),
            )
            .await;
        cluster.await_ready(TEMPLATE, zone).await;
    }
    let web = json!({"matchLabels": {"app": "web"}});
    let apart = json!([{"labelSelector": web, "topologyKey": "kubernetes.io/hostname"}]);
    let spread = json!({"labelSelector": web, "topologyKey": "topology.kubernetes.io/zone", "maxSkew": 1, "minDomains": 3, "whenUnsatisfiable": "DoNotSchedule"});
    let rules = json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}}, "topologySpreadConstraints": [spread]});
    cluster.apply(deployment(6, pod("web", "100m").with_spec(rules))).await;

    cluster.await_pods("web", 6).await;
    for zone in ["a", "b", "c"] {
        assert_eq!(cluster.cloud(zone).await.launches, 2, "zone {zone}");
    }
}

#[tokio::test]
async fn an_overstated_size_wastes_one_node_and_is_then_learned() {
    let cluster = Cluster::start().await;
    let operator = cluster.operator();
    let sized = |name, memory: &str| {
        template(name).with_spec(json!({"expectedNode": {"allocatable": {"memory": memory}}}))
    };
    let needy = |name| pod_with(name, json!({"requests": {"memory": "7.5Gi"}}));
    cluster.apply(eager_policy()).await;
    cluster.apply(sized("honest", "7Gi")).await;
    cluster
        .apply(
            sized("small", "8Gi").with_spec(simulated(json!({"node": {"allocatable": {"memory": "7Gi"}}}))),
        )
        .await;
    cluster.apply(sized("big", "15Gi")).await;
    cluster.apply(needy("first")).await;
    assert_eq!(cluster.node_of("first").await, "big-1");
    cluster.await_event("small", "GroupProblem", "it has 7Gi memory, not 8Gi").await;

    // The learned size outlives both the node and the process.
    cluster.delete("Pod", "first").await;
    cluster.await_nodes(0).await;
    drop(operator);
    let _operator = cluster.operator();
    cluster.apply(needy("second")).await;
    assert_eq!(cluster.node_of("second").await, "big-2");
    assert_eq!((cluster.cloud("honest").await.launches, cluster.cloud("small").await.launches), (0, 1));
    let memory =
        &cluster.status(TEMPLATE, "small").await["groups"][0]["expectedNode"]["allocatable"]["memory"];
    assert_eq!(*memory, json!({"value": "7Gi", "source": "Learned"}));
}

#[tokio::test]
async fn a_node_with_a_startup_taint_is_waited_for() {
    let expected_node = json!({"startupTaints": [taint("node.cilium.io/agent-not-ready")]});
    let cluster = Cluster::start().await;
    let _operator = cluster.operator();
    cluster.apply(eager_policy()).await;
    cluster
        .apply(
            template("slow")
                .with_spec(simulated(json!({"startupTime": "15s"})))
                .with_spec(json!({"expectedNode": expected_node})),
        )
        .await;
    cluster.apply(pod("web", "1")).await;

    eventually("the node is starting", async || {
        cluster.status(TEMPLATE, "slow").await["nodes"]["starting"] == 1
    })
    .await;
    assert_eq!(cluster.node_of("web").await, "slow-1");
    assert_eq!(cluster.cloud("slow").await.launches, 1);
}

#[tokio::test]
async fn a_draining_node_is_not_capacity_on_its_way() {
    let cluster = Cluster::start().await;
    let _operator = cluster.operator();
    let nodes = cluster.grow(template("general"), 3).await;
    cluster.put_on(&nodes[0], pod("full-a", "3")).await;
    cluster.put_on(&nodes[1], pod("full-b", "3")).await;
    cluster.deploy_on(&nodes[2], deployment(1, slow_to_stop(pod("slow", "100m"), "3h"))).await;
    cluster.apply(eager_policy()).await;
    cluster.await_phase(&nodes[2], "Draining").await;

    cluster.apply(pod("new", "3")).await;
    assert_eq!(cluster.node_of("new").await, "general-4");
    assert_eq!(phase_of(&cluster.get("Node", &nodes[2]).await).as_deref(), Some("Draining"));
}

#[tokio::test]
async fn a_pod_is_told_each_groups_reason() {
    let cluster = Cluster::start().await;
    let _operator = cluster.operator();
    let labelled = |name, disk: &str| {
        template(name).with_spec(json!({"maxSize": 5, "expectedNode": {"labels": {"disk": disk}}}))
    };
    cluster.apply(policy()).await;
    cluster.apply(labelled("fast", "ssd")).await;
    cluster.apply(labelled("slow", "hdd")).await;
    let wants_ssd = |name| pod(name, "3").with_spec(json!({"nodeSelector": {"disk": "ssd"}}));
    cluster.apply(deployment(5, wants_ssd("web"))).await;
    cluster.await_pods("web", 5).await;

    cluster.apply(wants_ssd("sixth")).await;
    let message = cluster.await_event("sixth", "NotTriggerScaleUp", "fast").await;
    assert_eq!(
        message,
        "pod didn't trigger scale-up: fast: at its max size of 5; slow: node selector disk=ssd does not match"
    );
    cluster.await_condition(TEMPLATE, "fast", "CanGrow", "AtMaxSize").await;
    cluster.await_ready(TEMPLATE, "fast").await;
}

#[tokio::test]
async fn a_limit_holds_and_says_so() {
    let cluster = Cluster::start().await;
    let _operator = cluster.operator();
    cluster.apply(policy().with_spec(json!({"limits": {"resources": {"cpu": 10}}}))).await;
    cluster.apply(template("general")).await;
    cluster.apply(deployment(5, pod("web", "3"))).await;

    let message = cluster.await_condition(POLICY, "default", "LimitReached", "LimitReached").await;
    assert_eq!(message, "the policy's limit of 10 cpu is reached");
    cluster.await_pods("web", 2).await;
    throughout(7, "no third node launches", async || cluster.cloud("general").await.launches == 2).await;
}
