//! Finds the namespace in which the operator keeps its records.

use std::collections::BTreeSet;

use anyhow::{anyhow, bail};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client, Config, ResourceExt, api::ListParams};

use super::table::first_few;
use crate::cluster::{Trimmed, api_code, describe, read_only, records::KIND_LABEL};

/// A client that cannot write, and whose default namespace is the operator's.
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
