//! `plan` and `explain` on a cluster, and on what `kubectl get` prints of it.

use std::path::Path;

use tokio::process::Command;

use crate::prelude::*;

async fn output(program: &str, kubeconfig: &Path, arguments: &[&str]) -> String {
    let home = kubeconfig.parent().expect("a folder");
    let output =
        Command::new(program).args(arguments).env("KUBECONFIG", kubeconfig).env("HOME", home).output().await;
    let output = output.expect("it runs");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).expect("text")
}

#[tokio::test]
async fn a_plan_writes_nothing_is_the_same_from_a_dump_and_is_what_the_operator_then_does() {
    let cluster = Cluster::start().await;
    let operator = cluster.operator();
    let nodes = cluster.grow(template("general").with_spec(json!({"hourlyPrice": 0.25})), 2).await;
    let staying = async || cluster.status(POLICY, "default").await["nodesStaying"].clone();
    eventually("the order is closed", async || staying().await == json!({"NotUnneededLongEnough": 2})).await;
    drop(operator);
    cluster.put_on(&nodes[0], pod("anchor", "100m")).await;
    cluster.apply(eager_policy().with_spec(json!({"mode": "DryRun"}))).await;
    let large = json!({"hourlyPrice": 1, "expectedNode": {"allocatable": {"cpu": 16}}});
    cluster.apply(template("large").with_spec(large)).await;
    cluster.apply(deployment(3, pod("web", "7"))).await;
    cluster.apply(pod("huge", "64")).await;
    eventually("the scheduler has refused them", async || {
        let pods = cluster.list("Pod").await;
        pods.iter().filter(|pod| pod["status"]["conditions"][0]["reason"] == "Unschedulable").count() == 4
    })
    .await;

    let proxy = Proxy::start(&cluster).await;
    let tidegate =
        async |arguments: &[&str]| output(env!("CARGO_BIN_EXE_tidegate"), &proxy.kubeconfig, arguments).await;
    let plan = async |source: &[&str]| -> Value {
        serde_json::from_str(&tidegate(&[&["plan", "-o", "json"], source].concat()).await).expect("JSON")
    };
    let live = plan(&["--live"]).await;
    let added: Vec<_> = live["addNodes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| (&it["group"], it["pods"].as_array().unwrap().len()))
        .collect();
    assert_eq!(added, [(&json!("large"), 2), (&json!("large"), 1)]);
    assert_eq!(
        live["removeNodes"],
        json!([{"node": nodes[1], "reason": "Empty", "group": "general", "hourlyPrice": 0.25}])
    );
    assert_eq!(
        (&live["unplaced"][0]["pod"], &live["hourlyCostChange"]),
        (&json!("default/huge"), &json!(1.75))
    );

    let dump = cluster.dir().join("dump");
    for format in ["yaml", "json"] {
        let kinds = "all,nodes,tidegate,configmaps";
        let arguments = ["get", kinds, "-A", "--show-managed-fields", "-o", format];
        std::fs::write(&dump, output("kubectl", &cluster.kubeconfig(), &arguments).await).unwrap();
        assert_eq!(plan(&["-f", dump.to_str().unwrap()]).await, live, "{format}");
    }
    std::fs::write(&dump, deployment(7, pod("web", "7")).with(json!({"apiVersion": "apps/v1"})).to_string())
        .unwrap();
    assert_eq!(
        plan(&["--live", "-f", dump.to_str().unwrap()]).await["hourlyCostChange"],
        3.75,
        "four more pods"
    );

    assert!(tidegate(&["explain", "pod/huge"]).await.contains("large: needs 64 cpu, a node has 16"));
    let workload = tidegate(&["explain", "deploy/web"]).await;
    assert!(
        workload.contains("and 3 without") && workload.contains("while policy default is in DryRun"),
        "{workload}"
    );
    let stay = tidegate(&["explain", &format!("node/{}", nodes[0])]).await;
    assert!(stay.contains("stays (NotReplicated): pod default/anchor has no controller"), "{stay}");
    assert_eq!(proxy.writes().len(), 0);

    cluster.apply(eager_policy()).await;
    let _operator = cluster.operator();
    eventually("the plan is carried out", async || {
        cluster.names("Node").await == [&nodes[0], "large-1", "large-2"]
    })
    .await;
}
