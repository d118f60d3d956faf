//! Reads the live workloads that the files change. The model keeps neither their names nor their templates.

use std::collections::BTreeSet;

use anyhow::bail;
use kube::{
    Client,
    api::{ApiResource, GroupVersionKind, ListParams},
    core::Request,
};
use serde_json::Value;

use super::{
    Catalog,
    kinds::{self, AUTOSCALER, CLUSTER_RUNTIME, RUNTIME},
    scaling::target_of,
};
use crate::{
    cli::{
        files::{Object, Packed},
        preview::scenario::Scenario,
    },
    cluster::{api_code, describe},
};

const PAGE_SIZE: u32 = 500;
/// The built-in kinds that control pods directly.
const CONTROLLERS: [&str; 5] = ["ReplicationController", "ReplicaSet", "StatefulSet", "DaemonSet", "Job"];

impl Scenario {
    /// Returns the cluster's autoscalers, and its workloads of the kinds that the files or `hpa_max` may change.
    pub(in crate::cli::preview::scenario) async fn read_workloads(
        &mut self,
        client: &Client,
        files: &[Packed],
        hpa_max: bool,
    ) -> anyhow::Result<Vec<Packed>> {
        for kind in CONTROLLERS {
            list(client, kind, true, |object| self.owners.add_controller(&object)).await?;
        }
        let files: Vec<_> = files.iter().filter(|object| Catalog::holds(object)).collect();
        let mut found = Vec::new();
        if files.is_empty() && !hpa_max {
            return Ok(found);
        }
        let mut forbidden = Vec::new();
        if !list(client, AUTOSCALER, false, |object| found.push(Packed::of(&object))).await? {
            forbidden.push(AUTOSCALER.to_owned());
        }
        let mut wanted = BTreeSet::new();
        for object in files.into_iter().chain(found.iter().filter(|_| hpa_max)) {
            let is_autoscaler = object.kind.as_str() == AUTOSCALER;
            wanted.insert(if is_autoscaler {
                target_of(&object.unpack())?.kind
            } else {
                object.kind.clone()
            });
        }
        let related = wanted.iter().flat_map(|kind| match kind.as_str() {
            "Deployment" => &["Rollout"][..],
            "Rollout" => &["Deployment"],
            "TrainJob" => &[RUNTIME, CLUSTER_RUNTIME],
            _ => &[],
        });
        let all: BTreeSet<&str> = wanted.iter().map(|kind| kind.as_str()).chain(related.copied()).collect();
        for kind in all {
            let is_permitted = list(client, kind, false, |object| found.push(Packed::of(&object))).await?;
            forbidden
                .extend((!is_permitted && wanted.iter().any(|it| it.as_str() == kind)).then(|| kind.into()));
        }
        for kind in forbidden {
            self.notes.push(format!("you may not list the kind {kind}, so the cluster's own are left out"));
        }
        Ok(found)
    }
}

/// Passes each object of a kind to `take`, and returns whether we may list it. A kind that is not served has none.
async fn list(
    client: &Client,
    kind: &str,
    is_metadata_only: bool,
    mut take: impl FnMut(Object),
) -> anyhow::Result<bool> {
    for (api_version, _) in kinds::all().filter(|(_, name)| *name == kind) {
        let plural = ApiResource::from_gvk(&GroupVersionKind::gvk("", "", kind)).plural;
        let root = if api_version.contains('/') { "apis" } else { "api" };
        let collection = Request::new(format!("/{root}/{api_version}/{plural}"));
        let mut params = ListParams::default().limit(PAGE_SIZE);
        loop {
            let request =
                if is_metadata_only { collection.list_metadata(&params) } else { collection.list(&params) };
            let mut page = match client.request::<Value>(request?).await {
                Ok(page) => page,
                Err(error) if api_code(&error) == Some(404) => break,
                Err(error) if api_code(&error) == Some(403) => return Ok(false),
                Err(error) => bail!("cannot list {plural}: {}", describe(&error)),
            };
            let items = page.get_mut("items").and_then(Value::as_array_mut).into_iter().flatten();
            for mut value in items.map(Value::take).filter(|item| item["metadata"].is_object()) {
                value["apiVersion"] = api_version.into();
                value["metadata"]["managedFields"].take();
                take(Object { file: "the cluster".into(), kind: kind.into(), value });
            }
            params.continue_token =
                page["metadata"]["continue"].as_str().filter(|it| !it.is_empty()).map(Into::into);
            if params.continue_token.is_none() {
                break;
            }
        }
    }
    Ok(true)
}
