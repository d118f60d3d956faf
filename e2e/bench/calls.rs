//! The calls that idle groups cost on each cloud.

use std::{collections::BTreeMap, time::Duration};

use futures::future::join_all;
use tokio::time::sleep;

use crate::harness::{Cluster, clouds::*, eventually, manifests::*};

const GROUPS: usize = 200;
const MINUTES: u64 = 4;

pub async fn run() {
    let cluster = Cluster::start().await;
    let clouds = FakeCloud::start_all(&cluster).await;
    cluster.apply(policy()).await;
    for cloud in &clouds {
        for index in 0..GROUPS {
            let name = format!("asg-{index}");
            let has_launch_template = cloud.kind == Kind::Aws;
            cloud.add_group(&name, FakeGroup { has_launch_template, ..FakeGroup::default() }).await;
            cluster.apply(cloud.template(Some(&name))).await;
        }
    }
    let _operator = cluster.operator_with_clouds(&clouds);
    let is_ready =
        |it: &serde_json::Value| it["status"]["groups"][0]["expectedNode"]["allocatable"]["cpu"].is_object();
    eventually("every group is read", async || {
        sleep(Duration::from_secs(2)).await;
        cluster.list("NodeGroupTemplate").await.iter().all(is_ready)
    })
    .await;
    let measure = async |cloud: &FakeCloud| {
        let first = std::mem::take(&mut cloud.state().calls).len();
        sleep(Duration::from_secs(60 * MINUTES)).await;
        let mut counts = BTreeMap::<String, usize>::new();
        cloud.state().calls.iter().for_each(|call| *counts.entry(call.clone()).or_default() += 1);
        let rate = cloud.state().calls.len() as f64 / MINUTES as f64;
        println!(
            "{}, {GROUPS} groups: {first} calls to start, then {rate:.1} a minute: {counts:?}",
            cloud.name()
        );
    };
    join_all(clouds.iter().map(measure)).await;
}
