//! A last replica's successor starts first. Kubernetes' own controllers replace, adopt and delete the pods.

use futures::future::join_all;

use crate::prelude::*;

const SURGE: &str = "tidegate.dev/surge";

/// A group of two nodes. The first is kept, and the second has one pod of each of these Deployments.
async fn two_nodes(cluster: &Cluster, deployments: &[Value]) -> Vec<String> {
    let _operator = cluster.operator();
    let nodes = cluster.grow(template("general"), 2).await;
    cluster.put_on(&nodes[0], pod("kept", "100m")).await;
    cluster.patch_spec("Node", &nodes[0], json!({"unschedulable": true})).await;
    for deployment in deployments {
        cluster.apply(deployment.clone()).await;
    }
    cluster.await_pods("", 1 + deployments.len()).await;
    cluster.patch_spec("Node", &nodes[0], json!({"unschedulable": null})).await;
    eventually("the cordon is off", async || taint_keys(&cluster.get("Node", &nodes[0]).await).is_empty())
        .await;
    nodes
}

fn single(name: &str) -> Value {
    deployment(1, slow_to_start(pod(name, "100m"), "3s"))
}

async fn pods_of(cluster: &Cluster, app: &str) -> Vec<Value> {
    let path = format!("{}?labelSelector=app%3D{app}", cluster.path("Pod"));
    cluster.try_list_at(&path).await.expect("the API server answers")
}

fn step_of(call: &Call) -> Option<String> {
    let is_move = call.is_write() && (call.path.ends_with("/eviction") || call.body.contains(SURGE));
    is_move.then(|| call.path.clone())
}

#[tokio::test]
async fn single_replicas_stay_up_through_a_drain_with_a_crash_at_each_step() {
    let cluster = Cluster::start().await;
    let apps = ["plain", "budgeted"];
    let nodes = two_nodes(&cluster, &apps.map(single)).await;
    let at_least_one = json!({"maxUnavailable": null, "minAvailable": 1});
    cluster.apply(disruption_budget("budgeted", 0).with_spec(at_least_one)).await;
    cluster.apply(eager_policy()).await;

    let scenario = async {
        let gone = || cluster.await_gone("Node", &nodes[1]);
        let fewest = join_all(apps.map(|app| cluster.fewest_ready_during(app, gone()))).await;
        assert_eq!(fewest, [1, 1], "a workload was down");
    };
    let steps = Proxy::start(&cluster).await.crashing_at_each_step(step_of, scenario).await;
    assert_eq!(steps.len(), 4, "each pod has a surge and an eviction: {steps:?}");
    for app in apps {
        assert_eq!(pods_of(&cluster, app).await.len(), 1);
        assert_eq!(cluster.get("Deployment", app).await["metadata"]["generation"], 1);
    }
}

#[tokio::test]
async fn a_surge_leaks_no_pod_whatever_becomes_of_its_deployment() {
    let cluster = Cluster::start().await;
    let apps = ["stuck", "emptied", "rolled", "deleted"];
    // No successor turns ready, since only the first pod of each gets its gate opened.
    let gate = json!({"template": {"spec": {"readinessGates": [{"conditionType": "example.com/open"}]}}});
    let open = json!({"status": {"conditions": [{"type": "example.com/open", "status": "True"}]}});
    let opening = async {
        for app in apps {
            let running =
                async || pods_of(&cluster, app).await.pop().filter(|it| it["status"]["phase"] == "Running");
            let path =
                format!("{}/{}/status", cluster.path("Pod"), name_of(&found("it runs", running).await));
            let patch = "application/strategic-merge-patch+json";
            cluster.send(http::Method::PATCH, &path, patch, &open).await.expect("the gate is opened");
        }
    };
    let gated = apps.map(|app| deployment(1, pod(app, "100m")).with_spec(gate.clone()));
    let (nodes, ()) = tokio::join!(two_nodes(&cluster, &gated), opening);
    let before = pods_of(&cluster, "stuck").await.remove(0);

    let operator = cluster.operator();
    cluster.apply(eager_policy()).await;
    for app in apps {
        eventually(&format!("{app} has a successor"), async || pods_of(&cluster, app).await.len() == 2).await;
    }
    cluster.patch_spec("Deployment", "emptied", json!({"replicas": 0})).await;
    cluster.patch_spec("Deployment", "rolled", json!({"template": {"spec": {"readinessGates": null}}})).await;
    eventually("the scaled Deployment has no pod", async || pods_of(&cluster, "emptied").await.is_empty())
        .await;
    eventually("the rolled Deployment has only its new pod", async || {
        matches!(&pods_of(&cluster, "rolled").await[..], [pod] if pod["spec"]["readinessGates"].is_null())
    })
    .await;

    cluster.patch_spec("Deployment", "stuck", json!({"progressDeadlineSeconds": 1})).await;
    drop(operator);
    cluster.delete("Deployment", "deleted").await;
    eventually("the deleted Deployment has no pod", async || pods_of(&cluster, "deleted").await.is_empty())
        .await;

    let _operator = cluster.operator();
    eventually("the successor is gone", async || pods_of(&cluster, "stuck").await.len() == 1).await;
    let after = pods_of(&cluster, "stuck").await.remove(0);
    for field in ["uid", "labels", "annotations", "ownerReferences", "deletionTimestamp"] {
        assert_eq!(after["metadata"][field], before["metadata"][field], "{field}");
    }
    assert_eq!(cluster.names("Node").await, nodes);
}
