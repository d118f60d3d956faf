//! `plan --live` with files that change the cluster's workloads.

use tokio::process::Command;

use crate::prelude::*;

#[tokio::test]
async fn files_count_as_applied_to_the_live_workloads_and_their_autoscalers() {
    let cluster = Cluster::start().await;
    let operator = cluster.operator();
    cluster.grow(template("general"), 2).await;
    let defaults = json!({"limits": [{"type": "Container", "defaultRequest": {"memory": "1Gi"}}]});
    cluster.apply(object("LimitRange", "defaults", defaults).with(json!({"apiVersion": "v1"}))).await;
    cluster.apply(deployment(2, pod("web", "3"))).await;
    eventually("the pods run", async || {
        cluster.get("Deployment", "web").await["status"]["readyReplicas"] == 2
    })
    .await;
    drop(operator);

    let file = cluster.dir().join("file.json");
    let plan = async |object: Value, flags: &[&str]| {
        std::fs::write(&file, object.to_string()).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_tidegate"));
        command.args(["plan", "--live", "-o", "json", "-f"]).arg(&file).args(flags);
        let output = command.env("KUBECONFIG", cluster.kubeconfig()).output().await.unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let plan: Value = serde_json::from_slice(&output.stdout).unwrap();
        ["addNodes", "removeNodes", "unplaced"].map(|field| plan[field].as_array().unwrap().len())
    };
    let web = |replicas, cpu| deployment(replicas, pod("web", cpu)).with(json!({"apiVersion": "apps/v1"}));
    assert_eq!(plan(web(2, "3"), &[]).await, [0, 0, 0]);
    assert_eq!(plan(web(2, "16"), &[]).await[2], 2);
    assert_eq!(plan(web(3, "3"), &[]).await, [1, 0, 0]);

    let autoscaler = |min: u32| {
        let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
        object(
            "HorizontalPodAutoscaler",
            "web",
            json!({"scaleTargetRef": target, "minReplicas": min, "maxReplicas": 6}),
        )
        .with(json!({"apiVersion": "autoscaling/v2"}))
    };
    assert_eq!(plan(autoscaler(4), &[]).await, [2, 0, 0], "the Deployment is only in the cluster");
    std::fs::write(&file, autoscaler(2).to_string()).unwrap();
    cluster.kubectl(&["apply", "-f", file.to_str().unwrap()]).unwrap();
    assert_eq!(plan(web(1, "3"), &[]).await, [0, 0, 0], "the autoscaler is only in the cluster");
    let nothing = json!({"apiVersion": "v1", "kind": "List", "items": []});
    assert_eq!(plan(nothing, &["--hpa-max"]).await, [4, 0, 0]);
}
