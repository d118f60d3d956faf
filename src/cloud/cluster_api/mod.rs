//! Cluster API's MachineDeployments, MachineSets and MachinePools.

mod annotations;
mod discovery;
mod machine;
mod management;
mod objects;
mod pauses;
mod reading;
mod resizing;
mod served;

use std::{collections::HashMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use kube::Client;
use parking_lot::Mutex;

use self::{management::Management, objects::Scalable};
use super::node_groups::{AfterTermination, PollPeriods, Provider, ProviderError, Result};
use crate::{
    api::{ClusterApiKind, NodeGroupTemplate},
    model::{Fault, Group, GroupId},
};

pub struct ClusterApi {
    workload: Client,
    /// By the name of the Secret with the kubeconfig.
    clusters: Mutex<HashMap<Option<String>, Arc<Management>>>,
}

impl ClusterApi {
    pub fn new(workload: Client) -> Self {
        Self { workload, clusters: Mutex::default() }
    }

    fn management(&self, secret: Option<&str>) -> Arc<Management> {
        let new = |secret: &Option<String>| Arc::new(Management::new(self.workload.clone(), secret.clone()));
        self.clusters.lock().entry(secret.map(str::to_owned)).or_insert_with_key(new).clone()
    }

    fn management_of(&self, id: &GroupId) -> Arc<Management> {
        self.management(id.cluster_api_parts().1)
    }
}

#[async_trait]
impl Provider for ClusterApi {
    async fn groups(&self, template: &NodeGroupTemplate) -> Result<Vec<Group>> {
        let Some(spec) = &template.spec.provider.cluster_api else { return Ok(Vec::new()) };
        let management = self.management(spec.kubeconfig_secret_name.as_deref());
        let Some(name) = &spec.name else { return management.discover(spec).await };
        let kind = spec.kind.unwrap_or(ClusterApiKind::MachineDeployment);
        let object = management.api(kind.as_str(), spec.namespace.as_deref()).await?.get(name).await?;
        match management.read_one(&Scalable::new(kind, object)).await?.0 {
            Group { fault: Some(Fault::Unreadable(error)), .. } => Err(ProviderError::Unknown(error)),
            group => Ok(vec![group]),
        }
    }

    async fn read(&self, id: &GroupId) -> Result<Option<Group>> {
        let management = self.management_of(id);
        match management.scalable(id).await? {
            Some(scalable) => Ok(Some(management.read_one(&scalable).await?.0)),
            None => Ok(None),
        }
    }

    async fn grow(&self, group: &Group, size: u32) -> Result<()> {
        self.management_of(&group.id).increase(group, size).await
    }

    async fn cancel(&self, group: &Group, size: u32) -> Result<()> {
        self.management_of(&group.id).cancel(group, size).await
    }

    async fn terminate(&self, group: &Group, instance: &str, then: AfterTermination) -> Result<()> {
        let management = self.management_of(&group.id);
        match then {
            AfterTermination::Shrink => management.remove(group, instance).await,
            AfterTermination::Replace => management.replace(group, instance).await,
        }
    }

    async fn spare(&self, group: &Group, instance: &str) -> Result<()> {
        let management = self.management_of(&group.id);
        match management.machine(group, instance).await? {
            Some(machine) => management.clear_delete_annotation(&machine).await,
            None => Ok(()),
        }
    }

    fn poll_periods(&self) -> PollPeriods {
        PollPeriods { busy: Duration::from_secs(1), idle: Duration::from_secs(10) }
    }
}
