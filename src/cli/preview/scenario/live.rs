//! Reads a cluster and its providers, through a client that cannot write.

use std::sync::Arc;

use anyhow::bail;
use kube::{Client, ResourceExt, api::ListParams};
use serde_json::Value;

use super::Scenario;
use crate::{
    api::{Managed, NodeGroupTemplate},
    cloud::fleet::Fleet,
    cluster::{Store, Stored, api_code, describe, snapshot},
};

impl Scenario {
    pub(super) async fn read_cluster(&mut self, client: &Client) -> anyhow::Result<()> {
        self.cluster = snapshot::snapshot(client).await?;
        for kind in &self.cluster.unreadable_storage {
            self.notes.push(format!("you may not list {kind}, so volumes are not simulated"));
        }
        for (policy, status) in resources(client, &mut self.notes).await? {
            self.add_policy(policy, &status);
        }
        let templates = resources::<NodeGroupTemplate>(client, &mut self.notes).await?;
        self.templates = templates.into_iter().map(|(template, _)| (template.name_any(), template)).collect();
        Ok(())
    }

    pub(super) async fn read_groups(&mut self, client: Client) {
        let fleet = Fleet::for_preview(client);
        for (name, template) in &self.templates {
            let Some(provider) = template.spec.provider.kind() else { continue };
            if let Err(error) = fleet.refresh(template, provider).await {
                self.notes.push(format!(
                    "template {name} counts only toward limits, since its groups cannot be read: {error}"
                ));
            }
        }
        let templates =
            self.templates.iter().map(|(name, it)| (name.clone(), Arc::new(it.clone()))).collect();
        let states = fleet.snapshot(templates, |_| true).into_iter();
        self.groups = states.filter_map(|state| Some((state.template.name_any(), state.groups?))).collect();
    }
}

/// Each valid resource with its status.
///
/// A missing CRD counts as no resources, so that files can be tried on a cluster before Tidegate is installed.
async fn resources<K: Managed + Clone>(
    client: &Client,
    notes: &mut Vec<String>,
) -> anyhow::Result<Vec<(K, Value)>> {
    let objects = match Store::<K>::api(client.clone()).list(&ListParams::default()).await {
        Ok(objects) => objects.into_iter().map(|object| object.0).collect(),
        Err(error) if api_code(&error) == Some(404) => Vec::new(),
        Err(error) => bail!("cannot list {}: {}", K::plural(&()), describe(&error)),
    };
    let mut valid = Vec::new();
    for object in objects.into_iter().filter(|object| object.metadata.deletion_timestamp.is_none()) {
        let name = object.name_any();
        let Stored { resource, status, .. } = Stored::<K>::from(object);
        match resource {
            Ok(resource) => valid.push((Arc::unwrap_or_clone(resource), status)),
            Err(problem) => notes.push(format!("{} {name} is left out: {problem}", K::kind(&()))),
        }
    }
    Ok(valid)
}
