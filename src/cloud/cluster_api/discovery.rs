//! Finds the groups that are meant to be autoscaled. A management cluster also holds those of other clusters.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use kube::{api::ListParams, core::Selector};

use super::{annotations, management::Management, objects::Scalable};
use crate::{
    api::{ClusterApiKind, ClusterApiProvider},
    cloud::node_groups::{ProviderError, Result},
    cluster::{describe, snapshot},
    model::{
        Group,
        decode::{NodeObject, annotation},
    },
};

const MAX_NAMED: usize = 5;

/// The namespace and the name of a Cluster.
pub(super) type ClusterKey = (String, String);

fn cluster_of(scalable: &Scalable) -> Option<ClusterKey> {
    Some((scalable.namespace().into(), scalable.cluster_name.clone()?))
}

/// What this cluster's nodes say about which Cluster it is.
#[derive(Default)]
struct Nodes {
    exist: bool,
    provider_ids: HashSet<String>,
    /// Cluster API writes its Cluster on each node that it has made.
    clusters: BTreeSet<ClusterKey>,
}

impl Management {
    /// Only groups with a max-size annotation other than 0 are meant to be autoscaled.
    pub(super) async fn discover(&self, spec: &ClusterApiProvider) -> Result<Vec<Group>> {
        let labels = spec.selector.iter().flat_map(|selector| selector.match_labels.clone());
        let params = ListParams::default().labels_from(&Selector::from_iter(labels));
        let mut found = Vec::new();
        for kind in
            ClusterApiKind::ALL.into_iter().filter(|kind| spec.kind.is_none_or(|wanted| wanted == *kind))
        {
            for object in self.list(kind.as_str(), spec.namespace.as_deref(), &params).await? {
                let scalable = Scalable::new(kind, object);
                let max_size = annotation(&scalable.metadata, &self.key(annotations::MAX_SIZE));
                if max_size.is_some_and(|size| size.trim() != "0")
                    && (spec.cluster_name.is_none() || spec.cluster_name == scalable.cluster_name)
                    && !scalable.belongs_to_deployment()
                {
                    found.push(scalable);
                }
            }
        }
        if !found.is_empty() && (spec.namespace.is_none() || spec.cluster_name.is_none()) {
            let own = self.own_clusters(&found, spec.cluster_name.is_some()).await?;
            found.retain(|scalable| cluster_of(scalable).is_some_and(|cluster| own.contains(&cluster)));
        }
        let mut by_namespace = BTreeMap::<&str, Vec<&Scalable>>::new();
        found.iter().for_each(|it| by_namespace.entry(it.namespace()).or_default().push(it));
        let mut groups = Vec::new();
        for (namespace, scalables) in by_namespace {
            let mut related = self.related(namespace, None).await?;
            for scalable in scalables {
                groups.push(self.group(scalable, &mut related).await?);
            }
        }
        Ok(groups)
    }

    /// The Clusters whose machines become nodes here. The answer is cached once a node has proved it.
    async fn own_clusters(&self, found: &[Scalable], is_named: bool) -> Result<BTreeSet<ClusterKey>> {
        if let Some(own) = self.own_clusters.get() {
            return Ok(own.clone());
        }
        let mut candidates: BTreeSet<_> = found.iter().filter_map(cluster_of).collect();
        // Machines are read before nodes, so that a node which registers in between is not missed.
        let registered = self.registered_machines(found).await?;
        let nodes = self.nodes().await?;
        let mut own = nodes.clusters;
        if own.is_empty() {
            let here = registered.iter().filter(|(_, id)| nodes.provider_ids.contains(id));
            own.extend(here.map(|(cluster, _)| cluster.clone()));
        }
        if !own.is_empty() {
            return Ok(self.own_clusters.get_or_init(|| own).clone());
        }
        registered.iter().for_each(|(elsewhere, _)| _ = candidates.remove(elsewhere));
        if candidates.is_empty() || (candidates.len() == 1 && (is_named || !nodes.exist)) {
            return Ok(candidates);
        }
        let names = candidates.iter().take(MAX_NAMED).map(|(namespace, name)| format!("{namespace}/{name}"));
        Err(ProviderError::Refused(format!(
            "no node shows which Cluster this is, so the groups of {} may be another cluster's: set namespace and clusterName in spec.provider.clusterAPI",
            Vec::from_iter(names).join(", ")
        )))
    }

    /// The Cluster and the providerID of each machine in these groups' namespaces that has become a node somewhere.
    async fn registered_machines(&self, found: &[Scalable]) -> Result<Vec<(ClusterKey, String)>> {
        let mut registered = Vec::new();
        for namespace in BTreeSet::from_iter(found.iter().map(Scalable::namespace)) {
            let machines = self.machines(Some(namespace)).await?.list(&ListParams::default()).await?;
            registered.extend(machines.iter().filter_map(|machine| {
                machine.node_name()?;
                let cluster = (namespace.into(), machine.cluster_name()?.into());
                Some((cluster, machine.provider_id().unwrap_or_default().into()))
            }));
        }
        for (pool, cluster) in found.iter().filter_map(|it| Some((it, cluster_of(it)?))) {
            let ids = pool.spec.iter().flat_map(|spec| &spec.provider_ids);
            registered.extend(ids.map(|id| (cluster.clone(), id.clone())));
        }
        Ok(registered)
    }

    async fn nodes(&self) -> Result<Nodes> {
        let mut nodes = Nodes::default();
        let listed = snapshot::list_each(&self.workload, None, |node| {
            let node = node.unwrap_or_else(|unreadable| NodeObject::standing_in(&unreadable));
            let says = |name| annotation(&node.metadata, &self.key(name)).map(str::to_owned);
            nodes.exist = true;
            nodes.clusters.extend(says("cluster-namespace").zip(says("cluster-name")));
            nodes.provider_ids.extend(Some(node.to_node().provider_id).filter(|id| !id.is_empty()));
        });
        listed
            .await
            .map_err(|error| ProviderError::Unknown(format!("cannot list nodes: {}", describe(&error))))?;
        Ok(nodes)
    }
}
