//! The cluster at the start.

use serde_json::{Value, json};

use crate::harness::{Cluster, bindings::*, devices::*, manifests::*};

pub const WEB_PODS: usize = 6;
pub const NODE_BUDGET: usize = 10;
/// The cluster never has fewer nodes than this.
pub const FEWEST_NODES: usize = 200;
/// The group `fleet` wants at least this many nodes, each with one pod. After an outage the ReplicaSet controller may stall
/// for a minute while the removals under way still finish, so the group may lack a whole budget of nodes.
pub const FLEET_NODES: u32 = (FEWEST_NODES + NODE_BUDGET) as u32;
pub const GROUPS: [&str; 4] = ["four", "sixteen", "gpu", "fleet"];
/// The Deployments that come and go, and the most replicas of each.
pub const RESIZED: [(&str, u32); 4] = [("small", 30), ("medium", 12), ("large", 4), ("trainer", 5)];
/// The kernel's log is probed only on the nodes with this label, since the others have no agent.
pub const AGENT_LABEL: &str = "agent";

fn policies() -> [Value; 3] {
    let scaling = json!({
        "scaleDown": {"unneededFor": "5s", "utilizationThresholdPercent": 80, "replaceWithCheaper": true},
        "budgets": [{"nodes": NODE_BUDGET}],
        "headroom": [{"name": "spare", "replicas": 1, "requests": {"cpu": 1}}],
        "capacityBuffers": {"podsPerNamespace": 2},
        "refresh": {"onDrift": true},
    });
    let repairing =
        |probe| health_policy(&[remedied(probe, "Replace")]).with_spec(json!({"maxUnhealthy": "100%"}));
    let broken = json!({"name": "broken", "nodeCondition": {"type": "Broken", "statuses": ["True"]}});
    let disk = json!({"name": "disk", "kernelLog": {"builtIn": "ReadonlyFilesystem"}, "period": "10s"});
    [
        eager_policy().with_spec(scaling),
        repairing(broken),
        repairing(disk)
            .with(json!({"metadata": {"name": "kernel"}}))
            .with_spec(json!({"nodeSelector": {"matchLabels": {AGENT_LABEL: "true"}}})),
    ]
}

fn templates() -> [Value; 4] {
    let sized = |name: &str, cpu: u32, price: f64| {
        template(name).with_spec(json!({"hourlyPrice": price, "expectedNode": {"allocatable": {"cpu": cpu}}}))
    };
    let dedicated = json!({"labels": {"fleet": "true"}, "taints": [taint("fleet")]});
    let fleet = sized("fleet", 4, 0.2)
        .with_spec(json!({"expectedNode": dedicated}))
        .with_spec(simulated(json!({"image": "v0"})));
    let common = json!({"maxSize": 300, "retry": {"maxDelay": "5s"}, "launchRetry": {"initialDelay": "5s"}});
    [sized("four", 4, 0.2), sized("sixteen", 16, 0.7), gpu_template("gpu", 2), fleet]
        .map(|template| template.with_spec(common.clone()))
}

fn workloads() -> Vec<Value> {
    let on_the_fleet =
        json!({"nodeSelector": {"fleet": "true"}, "tolerations": [{"key": "fleet", "operator": "Exists"}]});
    let resized = [
        pod("small", "500m"),
        pod("medium", "1500m"),
        pod("large", "6"),
        claiming(pod("trainer", "1"), "one"),
    ];
    let lasting = [
        device_class("gpu"),
        claim_template("one", gpus(json!({}))),
        pod_template(pod("spare", "2")),
        capacity_buffer("spare", json!({"replicas": 2})),
        service("web"),
        binding("web").with_spec(json!({"retry": {"maxDelay": "5s"}})),
        deployment(WEB_PODS as u32, gated(pod("web", "500m"), GATE)),
        disruption_budget("web", 1),
        deployment(1, slow_to_start(pod("single", "500m"), "3s")),
        deployment(FLEET_NODES, pod("fleet", "3500m").with_spec(on_the_fleet)),
    ];
    lasting.into_iter().chain(resized.map(|pod| deployment(0, slow_to_stop(pod, "2s")))).collect()
}

pub async fn create(cluster: &Cluster) {
    for object in policies().into_iter().chain(templates()).chain(workloads()) {
        cluster.apply(object).await;
    }
    // The protected pod fills a node, so that it keeps no other pod's node from being retired.
    cluster.apply(deployment(1, pod("precious", "4").annotated("karpenter.sh/do-not-disrupt", "true"))).await;
    for (app, count) in [("web", WEB_PODS), ("single", 1), ("precious", 1), ("fleet", FLEET_NODES as usize)] {
        cluster.await_pods(app, count).await;
    }
}
