//! The history, and the metrics that continue from it.

use std::os::unix::fs::symlink;

use tokio::process::Command;

use crate::prelude::*;

/// Runs `kubectl tidegate` with a link to the program as the plugin.
async fn plugin(cluster: &Cluster, arguments: &[&str]) -> String {
    let folder = tempfile::tempdir().expect("a folder");
    symlink(env!("CARGO_BIN_EXE_tidegate"), folder.path().join("kubectl-tidegate")).expect("a link");
    let path = format!("{}:{}", folder.path().display(), std::env::var("PATH").expect("a PATH"));
    let mut kubectl = Command::new("kubectl");
    kubectl.env_clear().env("PATH", path).env("HOME", cluster.dir());
    let output =
        kubectl.args(["tidegate", "--kubeconfig"]).arg(cluster.kubeconfig()).args(arguments).output().await;
    let output = output.expect("it runs");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).expect("text")
}

#[tokio::test]
async fn after_a_scale_down_and_a_restart_the_history_and_the_metrics_account_for_every_node_and_the_money() {
    let cluster = Cluster::start().await;
    let operator = cluster.operator();
    cluster.apply(policy()).await;
    cluster.apply(template("general").with_spec(json!({"hourlyPrice": 0.75}))).await;
    cluster.apply(deployment(4, pod("web", "3"))).await;
    cluster.await_pods("web", 4).await;
    let nodes = cluster.await_nodes(4).await;
    cluster.apply(deployment(1, pod("web", "3"))).await;
    cluster.apply(eager_policy()).await;
    // The operator dies in the middle of the removals.
    eventually("removals begin", async || cluster.list("Node").await.iter().any(|it| phase_of(it).is_some()))
        .await;
    drop(operator);
    let operator = cluster.operator();
    let kept = cluster.await_nodes(1).await;
    let savings = async || cluster.history().await["totals"][0]["realizedHourlySavings"] == 2.25;
    eventually("the savings are stored", savings).await;
    drop(operator);
    cluster.kubectl(&["delete", "events", "--all", "-A"]).expect("the events go");

    let history = cluster.history().await;
    let entries = |action: &str| {
        Vec::from_iter(history["entries"].as_array().unwrap().iter().filter(|it| it["action"] == action))
    };
    let sum =
        |action: &str, field: &str| entries(action).iter().filter_map(|it| it[field].as_f64()).sum::<f64>();
    assert_eq!(
        [sum("Ordered", "nodes"), sum("Ordered", "podCount"), sum("Ordered", "hourlyCostChange")],
        [4.0, 4.0, 3.0]
    );
    assert!(
        entries("Ordered").iter().all(|it| it["cause"] == "PendingPods" && it["pods"].is_array()),
        "{history}"
    );
    let mut accounted: Vec<_> =
        entries("Removed").iter().filter_map(|it| it["node"].as_str()).chain([&*kept[0]]).collect();
    accounted.sort_unstable();
    assert_eq!(
        (accounted, sum("Removed", "hourlyCostChange")),
        (Vec::from_iter(nodes.iter().map(|it| &**it)), -2.25)
    );

    let operator = cluster.operator();
    let metric =
        async |name: &str| operator.metric(&[&format!("tidegate_{name}{{"), r#"group="general""#]).await;
    eventually("the metrics go on from the history", async || {
        let mut values = Vec::new();
        for name in [
            "group_nodes_ordered_total",
            "group_nodes_removed_total",
            "realized_hourly_savings",
            "group_hourly_cost",
        ] {
            values.push(metric(name).await);
        }
        values == [4.0, 3.0, 2.25, 0.75]
    })
    .await;
    let (saved, cost) = (metric("saved_total").await, metric("cost_total").await);
    assert!(
        saved > 0.0 && saved < 2.25 * 0.1 && cost >= history["totals"][0]["cost"].as_f64().unwrap() - 1e-6
    );
    eventually("kubectl shows the cost and the savings", async || {
        let table = cluster.kubectl(&["get", "asp", "--no-headers"]).expect("a table");
        table.split_whitespace().collect::<Vec<_>>().join(" ").contains("0.75 2.25")
    })
    .await;
    let table = plugin(&cluster, &["history"]).await;
    assert!(table.contains("4 nodes ordered, 3 removed and 0 repaired"), "{table}");
    assert!(plugin(&cluster, &["--help"]).await.contains("Usage: kubectl tidegate"));
}

#[tokio::test]
async fn a_history_that_is_damaged_or_cannot_be_written_holds_up_no_node_and_a_long_one_is_bounded() {
    let cluster = Cluster::start().await;
    let proxy = Proxy::start(&cluster).await;
    let refusals = proxy.fail(|call| call.is_write() && call.body.contains("tidegate-history"));
    let operator = Process::operator(&proxy.kubeconfig, false);
    cluster.grow(template("general"), 1).await;
    refusals.abort();
    let ordered = async || cluster.history().await["totals"][0]["nodesOrdered"] == 1;
    eventually("the order is stored late", ordered).await;
    drop(operator);

    let maps = async || {
        Vec::from_iter(
            cluster.names("ConfigMap").await.into_iter().filter(|it| it.starts_with("tidegate-history")),
        )
    };
    let name = maps().await.remove(0);
    let mut stored: Value =
        serde_json::from_str(cluster.get("ConfigMap", &name).await["data"]["history"].as_str().unwrap())
            .unwrap();
    let store =
        async |text: String| cluster.patch("ConfigMap", &name, json!({"data": {"history": text}})).await;
    store("{".into()).await;
    let operator = cluster.operator();
    cluster.apply(template("second").with_spec(json!({"minSize": 1}))).await;
    cluster.await_nodes(2).await;
    assert!(cluster.history().await["notes"].to_string().contains("delete it to start afresh"));
    drop(operator);

    let entry = stored["entries"][0].clone();
    for (round, pages) in [(1, 15), (2, 25)] {
        stored["entries"] =
            Vec::from_iter((0..3100).map(|_| entry.clone().with(json!({"cause": round.to_string()})))).into();
        stored["pages"] = (15 * (round - 1)).into();
        store(stored.to_string()).await;
        let _operator = cluster.operator();
        eventually("old entries go into pages", async || {
            let newest = cluster.get("ConfigMap", &name).await["data"]["history"].to_string();
            maps().await.len() == pages + 1 && newest.len() < 50_000
        })
        .await;
    }
    let history = cluster.history().await;
    let of_round =
        |round: &str| history["entries"].as_array().unwrap().iter().filter(|it| it["cause"] == round).count();
    assert_eq!([of_round("1"), of_round("2")], [2000, 3100]);
}
