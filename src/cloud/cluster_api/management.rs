//! One management cluster, and how its objects are reached.

use std::{
    collections::{BTreeSet, HashMap},
    sync::OnceLock,
};

use kube::{
    Api, Client, Resource,
    api::{ApiResource, GroupVersionKind, ListParams},
    core::DynamicResourceScope,
};
use parking_lot::Mutex;

use super::{
    discovery::ClusterKey,
    machine::Machine,
    objects::{Object, Reference, Scalable, locate},
    served::Served,
};
use crate::{
    api::Time,
    cloud::node_groups::Result,
    cluster::{api_code, remote},
    model::{Group, GroupId},
};

/// The cluster that has the Machines.
pub(super) struct Management {
    client: Client,
    /// The cluster that has the nodes. It may be the same one.
    pub workload: Client,
    /// The Secret with the management cluster's kubeconfig. Without one, it is the cluster that Tidegate runs in.
    pub secret: Option<String>,
    pub api_group: String,
    pinned_version: Option<String>,
    served: Served,
    /// For pools without Machines: when each providerID was first seen.
    pub first_seen: Mutex<HashMap<GroupId, HashMap<String, Time>>>,
    pub own_clusters: OnceLock<BTreeSet<ClusterKey>>,
}

impl Management {
    /// `CAPI_GROUP` and `CAPI_VERSION` override the API's group and version, as for Cluster Autoscaler.
    pub(super) fn new(workload: Client, secret: Option<String>) -> Self {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let client = match &secret {
            Some(name) => remote::through_secret(&workload, name),
            None => remote::for_host(workload.clone()),
        };
        Self {
            served: Served::new(client.clone()),
            client,
            workload,
            secret,
            api_group: variable("CAPI_GROUP").unwrap_or_else(|| "cluster.x-k8s.io".into()),
            pinned_version: variable("CAPI_VERSION"),
            first_seen: Mutex::default(),
            own_clusters: OnceLock::new(),
        }
    }

    /// A label or annotation under Cluster API's prefix.
    pub(super) fn key(&self, name: &str) -> String {
        format!("{}/{name}", self.api_group)
    }

    pub(super) async fn api(&self, kind: &str, namespace: Option<&str>) -> Result<Api<Object>> {
        self.typed_api(kind, namespace).await
    }

    pub(super) async fn machines(&self, namespace: Option<&str>) -> Result<Api<Machine>> {
        self.typed_api("Machine", namespace).await
    }

    async fn typed_api<K>(&self, kind: &str, namespace: Option<&str>) -> Result<Api<K>>
    where
        K: Resource<DynamicType = ApiResource, Scope = DynamicResourceScope>,
    {
        let version = match &self.pinned_version {
            Some(version) => version.clone(),
            None => self.served.preferred_version(&self.api_group).await?,
        };
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(&self.api_group, &version, kind));
        Ok(match namespace {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, &resource),
            None => Api::all_with(self.client.clone(), &resource),
        })
    }

    pub(super) async fn api_for(&self, reference: &Reference, namespace: &str) -> Result<Api<Object>> {
        Ok(Api::namespaced_with(self.client.clone(), namespace, &self.served.resource(reference).await?))
    }

    /// A kind that is not installed has no objects. MachinePools are optional.
    pub(super) async fn list(
        &self,
        kind: &str,
        namespace: Option<&str>,
        params: &ListParams,
    ) -> Result<Vec<Object>> {
        match self.api(kind, namespace).await?.list(params).await {
            Err(error) if api_code(&error) == Some(404) && kind != "MachineDeployment" => Ok(Vec::new()),
            result => Ok(result?.items),
        }
    }

    pub(super) async fn scalable(&self, id: &GroupId) -> Result<Option<Scalable>> {
        let Some((kind, namespace, name)) = locate(id) else { return Ok(None) };
        let object = self.api(kind.as_str(), Some(namespace)).await?.get_opt(name).await?;
        Ok(object.map(|object| Scalable::new(kind, object)))
    }

    /// The instances of a pool without Machines are not names of Machines.
    pub(super) async fn machine(&self, group: &Group, name: &str) -> Result<Option<Machine>> {
        let is_machine = group.names_nodes && group.instance(name).is_some();
        let Some((_, namespace, _)) = locate(&group.id).filter(|_| is_machine) else { return Ok(None) };
        Ok(self.machines(Some(namespace)).await?.get_opt(name).await?)
    }
}
