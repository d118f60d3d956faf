//! Prices from AWS and Alibaba Cloud, with no stated price and with price APIs that fail.

use std::process::Stdio;

use super::*;
use crate::harness::clouds::prices::{PriceApi, on_demand, spot};

/// In the order of their names, the dearest group comes first.
const GROUPS: [&str; 3] = ["asg-dear", "asg-graviton", "asg-spot"];

async fn add_groups(cloud: &FakeCloud) {
    let kinds =
        [("m5.xlarge", "amd64", "steady"), ("m6g.xlarge", "arm64", "steady"), ("m5.xlarge", "amd64", "spot")];
    for (name, (instance_type, architecture, capacity)) in GROUPS.into_iter().zip(kinds) {
        let node = json!({"metadata": {"labels": {"kubernetes.io/arch": architecture}}});
        let group = FakeGroup {
            types: vec![instance_type],
            is_spot: capacity == "spot",
            node,
            ..FakeGroup::default()
        };
        cloud.add_group(name, group.hinting("label/capacity", capacity)).await;
    }
}

async fn start(kind: Kind) -> (Cluster, [FakeCloud; 1]) {
    let cluster = Cluster::start().await;
    let cloud = FakeCloud::start(kind, Some(&cluster)).await;
    add_groups(&cloud).await;
    cluster.apply(policy()).await;
    cluster.apply(cloud.template(None)).await;
    (cluster, [cloud])
}

fn sizes(cloud: &FakeCloud) -> [usize; 3] {
    GROUPS.map(|name| cloud.state().group(name).size)
}

/// Runs a pod that fills a node.
async fn run(cluster: &Cluster, name: &str, selector: Value) {
    cluster.apply(pod(name, "3").with_spec(json!({"nodeSelector": selector}))).await;
    cluster.await_pods(name, 1).await;
}

async fn await_groups(cluster: &Cluster, cloud: &FakeCloud, field: &str, expected: Value) {
    eventually(&format!("{field} is {expected}"), async || {
        let status = cluster.status(TEMPLATE, cloud.name()).await;
        Value::from_iter(status["groups"].as_array().into_iter().flatten().map(|it| it[field].clone()))
            == expected
    })
    .await;
}

async fn await_cost(cluster: &Cluster, cloud: &FakeCloud, cost: f64) {
    for (kind, name) in [(POLICY, "default"), (TEMPLATE, cloud.name())] {
        eventually(&format!("{kind} {name} costs {cost}"), async || {
            cluster.status(kind, name).await["hourlyCost"].as_f64().is_some_and(|it| (it - cost).abs() < 1e-6)
        })
        .await;
    }
}

async fn plan_live(cluster: &Cluster, cloud: &FakeCloud) -> Value {
    let mut command = tokio::process::Command::new(env!("CARGO_BIN_EXE_tidegate"));
    command
        .args(["plan", "--live", "-o", "json"])
        .env_clear()
        .env("KUBECONFIG", cluster.operator_kubeconfig());
    command.envs(["AWS_ENDPOINT_URL", "ALIBABA_CLOUD_ENDPOINT_URL"].map(|name| (name, cloud.url())));
    let keys = [
        "AWS_ACCESS_KEY_ID",
        "AWS_SECRET_ACCESS_KEY",
        "ALIBABA_CLOUD_ACCESS_KEY_ID",
        "ALIBABA_CLOUD_ACCESS_KEY_SECRET",
    ];
    command.envs(keys.map(|name| (name, clouds::alibaba::SECRET)));
    command.envs(
        ["AWS_EC2_METADATA_DISABLED", "ALIBABA_CLOUD_ECS_METADATA_DISABLED"].map(|name| (name, "true")),
    );
    let output = command.stderr(Stdio::inherit()).output().await.expect("it runs");
    serde_json::from_slice(&output.stdout).expect("JSON")
}

async fn pods_go_to_the_cheapest_group(kind: Kind) {
    let (cluster, clouds) = start(kind).await;
    let cloud = &clouds[0];
    cluster.apply(pod("any", "3")).await;
    eventually("the pod is refused", async || {
        cluster.get("Pod", "any").await["status"]["conditions"].is_array()
    })
    .await;
    let planned = &plan_live(&cluster, cloud).await["addNodes"][0];
    assert!(planned["group"].as_str().is_some_and(|it| it.ends_with("asg-spot")), "{planned}");
    assert_eq!(planned["hourlyPrice"], 0.072);

    // The pod is waiting before the operator knows any price.
    let _operator = cluster.operator_with_clouds(&clouds);
    cluster.await_pods("any", 1).await;
    assert_eq!(sizes(cloud), [0, 0, 1]);
    run(&cluster, "steady", json!({"capacity": "steady"})).await;
    assert_eq!(sizes(cloud), [0, 1, 1]);
    run(&cluster, "intel", json!({"capacity": "steady", "kubernetes.io/arch": "amd64"})).await;
    assert_eq!(sizes(cloud), [1, 1, 1]);
    await_cost(&cluster, cloud, on_demand("m5.xlarge") + on_demand("m6g.xlarge") + spot("m5.xlarge", 'a'))
        .await;
    await_groups(&cluster, cloud, "priceSource", json!(["Cloud", "Cloud", "Cloud"])).await;
    await_groups(&cluster, cloud, "currency", json!(vec![if kind == Kind::Aws { "USD" } else { "CNY" }; 3]))
        .await;
    cluster.await_condition(TEMPLATE, cloud.name(), "PricesKnown", "Current").await;

    let stated = json!({"groups": {"asg-dear": {"hourlyPrice": 0.01}, "asg-graviton": {"priority": 1}}});
    cluster.patch_spec(TEMPLATE, cloud.name(), stated).await;
    await_cost(&cluster, cloud, 0.01 + on_demand("m6g.xlarge") + spot("m5.xlarge", 'a')).await;
    await_groups(&cluster, cloud, "priceSource", json!(["Template", "Cloud", "Cloud"])).await;
    run(&cluster, "later", json!({})).await;
    assert_eq!(sizes(cloud), [1, 2, 1]);
}

#[tokio::test]
async fn on_aws_pods_go_to_the_cheapest_group_that_can_run_them_and_the_cost_is_the_bill() {
    pods_go_to_the_cheapest_group(Kind::Aws).await;
}

#[tokio::test]
async fn on_alibaba_cloud_pods_go_to_the_cheapest_group_that_can_run_them_and_the_cost_is_the_bill() {
    pods_go_to_the_cheapest_group(Kind::Alibaba).await;
}

#[tokio::test]
async fn the_last_prices_outlast_a_restart_during_an_outage_and_are_read_again_after_it() {
    let (cluster, clouds) = start(Kind::Aws).await;
    let (cloud, operator) = (&clouds[0], cluster.operator_with_clouds(&clouds));
    eventually("the prices are stored", async || {
        let maps = cluster.list("ConfigMap").await;
        maps.iter().filter(|map| map["data"]["ledger"].to_string().contains("currency")).count() == 3
    })
    .await;
    drop(operator);

    cloud.state().price_api = PriceApi::Down;
    let _operator = cluster.operator_with_clouds(&clouds);
    run(&cluster, "any", json!({})).await;
    assert_eq!(sizes(cloud), [0, 0, 1]);
    await_cost(&cluster, cloud, spot("m5.xlarge", 'a')).await;
    await_groups(&cluster, cloud, "priceSource", json!(["LastKnown", "LastKnown", "LastKnown"])).await;
    let note = cluster.await_condition(TEMPLATE, cloud.name(), "PricesKnown", "LastKnown").await;
    assert!(note.contains("prices cannot be read"), "{note}");
    cloud.state().price_api = PriceApi::Up;
    cluster.await_condition(TEMPLATE, cloud.name(), "PricesKnown", "Current").await;
}

#[tokio::test]
async fn a_missing_permission_or_a_silent_price_api_is_only_a_note() {
    let (cluster, clouds) = start(Kind::Aws).await;
    let cloud = &clouds[0];
    for (name, price_api, note) in [
        ("denied", PriceApi::Denied, "need the permission pricing:GetProducts"),
        ("silent", PriceApi::Silent, "on-demand prices cannot be read"),
    ] {
        cloud.state().price_api = price_api;
        let _operator = cluster.operator_with_clouds(&clouds);
        run(&cluster, name, json!({})).await;
        eventually(note, async || {
            cluster.await_condition(TEMPLATE, cloud.name(), "PricesKnown", "Estimated").await.contains(note)
        })
        .await;
        cluster.await_ready(TEMPLATE, cloud.name()).await;
        cluster.await_condition(TEMPLATE, cloud.name(), "GroupsHealthy", "NoProblem").await;
    }
}

#[tokio::test]
async fn a_discovered_on_demand_node_is_swapped_for_a_spot_one() {
    let (cluster, clouds) = start(Kind::Alibaba).await;
    let cloud = &clouds[0];
    cloud.state().group("asg-dear").resize(1);
    let _operator = cluster.operator_with_clouds(&clouds);
    let old = cluster.await_nodes(1).await.remove(0);
    cluster.deploy_on(&old, deployment(2, pod("web", "500m"))).await;
    cluster.apply(eager_policy().with_spec(json!({"scaleDown": {"replaceWithCheaper": true}}))).await;
    eventually("the node is swapped", async || sizes(cloud) == [0, 0, 1]).await;
    cluster.await_pods("web", 2).await;
    await_cost(&cluster, cloud, spot("m5.xlarge", 'a')).await;
}

#[tokio::test]
async fn a_discovery_that_finds_nothing_says_what_it_looked_for() {
    let (cluster, clouds) = start(Kind::Alibaba).await;
    let (cloud, _operator) = (&clouds[0], cluster.operator_with_clouds(&clouds));
    cluster.await_ready(TEMPLATE, cloud.name()).await;
    cluster.apply(cloud.template(None).with(json!({"metadata": {"name": "second"}}))).await;
    let message = cluster.await_condition(TEMPLATE, "second", "Reconciling", "NoGroups").await;
    assert!(message.starts_with("another template has every scaling group"), "{message}");

    let discover = json!({"clusterName": "test", "tags": {"pool": "spot", "team": ""}});
    cluster
        .patch_spec(TEMPLATE, "second", json!({"provider": {"alibabaCloud": {"discover": discover}}}))
        .await;
    assert_eq!(
        cluster.await_condition(TEMPLATE, "second", "Reconciling", "NoGroups").await,
        "there is no scaling group in cn-hangzhou with all of the tags k8s.io/cluster-autoscaler/enabled, k8s.io/cluster-autoscaler/test, pool=spot, team"
    );
}
