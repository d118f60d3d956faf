//! What the rest of Tidegate relies on, of every provider.

use tidegate::{
    api::NodeGroupTemplate,
    cloud::{
        cluster_api::ClusterApi,
        node_groups::{AfterTermination, Provider, ProviderError},
        simulated::Simulated,
    },
    model::{Group, InstanceState},
};

use crate::prelude::{cluster_api::*, *};

struct Fixture<'a> {
    cluster: &'a Cluster,
    provider: &'a dyn Provider,
    template: NodeGroupTemplate,
}

impl Fixture<'_> {
    async fn read(&self) -> Group {
        let [group] =
            self.provider.groups(&self.template).await.expect("it is read").try_into().expect("one group");
        group
    }

    /// Waits until the group has this many instances, each of them a node.
    async fn settle(&self, size: usize) -> Group {
        found(&format!("{size} instances are nodes"), async || {
            let (group, nodes) = (self.read().await, self.cluster.list("Node").await);
            let is_node = |id: &str| {
                nodes
                    .iter()
                    .any(|node| node["spec"]["providerID"].as_str().is_some_and(|it| it.ends_with(id)))
            };
            let alive = group.instances.iter().filter(|it| it.state == InstanceState::Alive);
            let registered = alive.filter(|it| it.provider_id.as_deref().is_some_and(is_node)).count();
            ([group.size as usize, group.instances.len(), nodes.len(), registered] == [size; 4])
                .then_some(group)
        })
        .await
    }

    async fn terminate(&self, instance: &str, then: AfterTermination) {
        eventually("it is terminated", async || {
            match self.provider.terminate(&self.read().await, instance, then).await {
                Err(ProviderError::NotNow(_) | ProviderError::Outdated) => false,
                result => result.map(|()| true).expect("it is accepted"),
            }
        })
        .await;
    }
}

fn ids(group: &Group) -> Vec<&str> {
    let mut ids = Vec::from_iter(group.instances.iter().map(|instance| instance.id.as_str()));
    ids.sort_unstable();
    ids
}

/// `outage` cuts the provider off from its cloud.
pub async fn keeps_the_contract(
    cluster: &Cluster,
    provider: &dyn Provider,
    template: Value,
    outage: impl Future<Output = ()>,
) {
    let template = serde_json::from_value(cluster.apply(template).await).expect("a template");
    let fixture = Fixture { cluster, provider, template };

    let empty = fixture.settle(0).await;
    // Prices come in the background, so two reads may differ in them.
    let unpriced = |group: Group| Group { pricing: None, ..group };
    let by_id = provider.read(&empty.id).await.map(|group| group.map(unpriced));
    assert_eq!(by_id, Ok(Some(unpriced(empty.clone()))), "a group is found by its id alone");

    provider.grow(&empty, 4).await.expect("it grows");
    assert_eq!(fixture.read().await.size, 4, "a read that follows a write shows it");
    assert_eq!(
        provider.grow(&empty, 6).await,
        Err(ProviderError::Outdated),
        "a resize rests on what was read"
    );
    let four = fixture.settle(4).await;
    let [first, second, third, fourth] = ids(&four)[..] else { unreachable!() };

    provider.cancel(&four, 1).await.expect("a cancel is accepted");
    assert_eq!(ids(&fixture.settle(4).await), ids(&four), "a cancel hits no running machine");

    fixture.terminate(second, AfterTermination::Shrink).await;
    let after = fixture.read().await;
    assert!(after.size == 3 && after.instance(second).is_none_or(|it| it.state == InstanceState::Leaving));
    provider.terminate(&four, second, AfterTermination::Shrink).await.expect("it may be asked again");
    fixture.terminate("no-such-instance", AfterTermination::Shrink).await;
    assert_eq!(
        ids(&fixture.settle(3).await),
        [first, third, fourth],
        "only the named instance goes, and only once"
    );

    provider.spare(&fixture.read().await, first).await.expect("sparing an untouched instance is harmless");
    fixture.terminate(third, AfterTermination::Replace).await;
    eventually("it is gone", async || fixture.read().await.instance(third).is_none()).await;
    let replaced = fixture.settle(3).await;
    assert!([first, fourth].iter().all(|id| ids(&replaced).contains(id)), "a replacement keeps the size");

    outage.await;
    let fails = async || {
        let groups = provider.groups(&fixture.template).await;
        assert!(
            groups.iter().all(|it| it.len() == 1 && it[0].size == 3),
            "an error never reads as an empty group"
        );
        groups.is_err()
    };
    eventually("what it remembers has run out", fails).await;
    assert!(
        matches!(provider.grow(&replaced, 5).await, Err(ProviderError::Unknown(_))),
        "silence is no refusal"
    );
}

#[tokio::test]
async fn simulated_keeps_the_contract() {
    let cluster = Cluster::start().await;
    keeps_the_contract(
        &cluster,
        &Simulated::new(cluster.client.clone()),
        template("workers"),
        cluster.kill_api_server(),
    )
    .await;
}

async fn cluster_api_keeps_the_contract(version: &'static str, kind: &str) {
    let cluster = Cluster::start_with(Options { cluster_api_version: version, ..Options::default() }).await;
    // The real controllers prefer v1beta2, and this process cannot be given `CAPI_VERSION`.
    let _capi = match version {
        "v1beta1" => CapiControllers::StandIn(FakeClusterApi::start(&cluster).await),
        _ => CapiControllers::start(&cluster).await,
    };
    cluster.apply(group(&cluster, kind, "workers", 0, (0, 10))).await;
    let template = naming("workers").with_spec(json!({"provider": {"clusterAPI": {"kind": kind}}}));
    keeps_the_contract(
        &cluster,
        &ClusterApi::new(cluster.client.clone()),
        template,
        cluster.kill_api_server(),
    )
    .await;
}

#[tokio::test]
async fn a_v1beta1_machine_deployment_keeps_the_contract() {
    cluster_api_keeps_the_contract("v1beta1", "MachineDeployment").await;
}

#[tokio::test]
async fn a_v1beta2_machine_deployment_keeps_the_contract() {
    cluster_api_keeps_the_contract("v1beta2", "MachineDeployment").await;
}

#[tokio::test]
async fn a_machine_set_keeps_the_contract() {
    cluster_api_keeps_the_contract("v1beta2", "MachineSet").await;
}

#[tokio::test]
async fn a_machine_pool_keeps_the_contract() {
    cluster_api_keeps_the_contract("v1beta2", "MachinePool").await;
}
