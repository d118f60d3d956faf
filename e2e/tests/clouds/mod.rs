//! AWS, Alibaba Cloud and gRPC providers. Most tests run on all three at once, in one cluster.

mod alibaba;
mod descriptions;
mod drift;
mod faults;
mod grpc;
mod interruptions;
mod prices;
mod restarts;
mod scaling;
mod simulated;

use futures::future::join_all;
use tidegate::{api::NodeGroupTemplate, cloud::node_groups::Provider, model::Group};

use crate::{
    prelude::{clouds::*, *},
    provider_contract::keeps_the_contract,
};

const WORKERS: &str = "asg-workers";

fn typed(template: Value) -> NodeGroupTemplate {
    tidegate::api::parse(template).expect("a valid template")
}

async fn read(provider: &dyn Provider, cloud: &FakeCloud, group: &str) -> Group {
    provider.groups(&typed(cloud.template(Some(group)))).await.expect("it is read").remove(0)
}

async fn no_node_is_leaving(cluster: &Cluster) -> bool {
    cluster.list("Node").await.iter().all(|node| phase_of(node).is_none())
}

async fn contract(kind: Kind) {
    let cluster = Cluster::start().await;
    let cloud = FakeCloud::start(kind, Some(&cluster)).await;
    cloud.add_group(WORKERS, FakeGroup::default()).await;
    let outage = async { cloud.state().is_down = true };
    keeps_the_contract(&cluster, &*cloud.provider(Some(&cluster)), cloud.template(Some(WORKERS)), outage)
        .await;
}

#[tokio::test]
async fn aws_keeps_the_contract() {
    contract(Kind::Aws).await;
}

#[tokio::test]
async fn alibaba_cloud_keeps_the_contract() {
    contract(Kind::Alibaba).await;
}

#[tokio::test]
async fn a_grpc_provider_keeps_the_contract() {
    contract(Kind::Grpc(clouds::grpc::Dialect::Current)).await;
}
