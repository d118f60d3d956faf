//! Reads a cluster and its providers, through a client that cannot write.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::{anyhow, bail};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client, Config, ResourceExt, api::ListParams};

use super::{Scenario, first_few};
use crate::{
    api::Managed,
    cloud::fleet::Fleet,
    cluster::{Store, Stored, Trimmed, api_code, describe, read_only, records::KIND_LABEL, snapshot},
};

/// A client whose default namespace is the operator's.
pub(super) async fn connect(mut config: Config, namespace: Option<String>) -> anyhow::Result<Client> {
    let url = config.cluster_url.clone();
    let failed = |error: kube::Error| anyhow!("cannot reach {url}: {}; check KUBECONFIG", describe(&error));
    config.default_namespace = match namespace {
        Some(namespace) => namespace,
        None => {
            let records = Api::<Trimmed<ConfigMap>>::all(read_only(config.clone()).map_err(failed)?);
            let found: BTreeSet<_> = match records.list(&ListParams::default().labels(KIND_LABEL)).await {
                Ok(records) => records.iter().filter_map(ResourceExt::namespace).collect(),
                Err(error) if api_code(&error) == Some(403) => BTreeSet::new(),
                Err(error) => return Err(failed(error)),
            };
            match &Vec::from_iter(found)[..] {
                [only] => only.clone(),
                all if all.is_empty() || all.contains(&config.default_namespace) => {
                    config.default_namespace.clone()
                }
                all => {
                    bail!("an operator has run in {}: choose one with --operator-namespace", first_few(all))
                }
            }
        }
    };
    read_only(config).map_err(failed)
}

impl Scenario {
    pub(super) async fn read_cluster(&mut self, client: &Client) -> anyhow::Result<()> {
        self.cluster = snapshot::snapshot(client).await?;
        for kind in &self.cluster.unreadable_storage {
            self.notes.push(format!("you may not list {kind}, so volumes are not simulated"));
        }
        self.policies = resources(client, &mut self.notes).await?;
        self.templates = resources(client, &mut self.notes).await?;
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

/// A missing CRD counts as no resources, so that files can be tried on a cluster before Tidegate is installed.
async fn resources<K: Managed + Clone>(
    client: &Client,
    notes: &mut Vec<String>,
) -> anyhow::Result<BTreeMap<String, K>> {
    let objects = match Store::<K>::api(client.clone()).list(&ListParams::default()).await {
        Ok(objects) => objects.into_iter().map(|object| object.0).collect(),
        Err(error) if api_code(&error) == Some(404) => Vec::new(),
        Err(error) => bail!("cannot list {}: {}", K::plural(&()), describe(&error)),
    };
    let mut valid = BTreeMap::new();
    for object in objects.into_iter().filter(|object| object.metadata.deletion_timestamp.is_none()) {
        let name = object.name_any();
        match Stored::<K>::from(object).resource {
            Ok(resource) => drop(valid.insert(name, Arc::unwrap_or_clone(resource))),
            Err(problem) => notes.push(format!("{} {name} is left out: {problem}", K::kind(&()))),
        }
    }
    Ok(valid)
}
