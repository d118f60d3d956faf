//! From Deployments and ResourceQuotas to what they allow of a surge.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::{
    api::{apps::v1 as apps, core::v1::ResourceQuota},
    apimachinery::pkg::{apis::meta::v1::ObjectMeta, util::intstr::IntOrString},
};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::value::RawValue;

use super::{PodTemplateObject, Slim, is_zero};
use crate::{
    api::Quantity,
    model::{Deployment, Quota, Resource, devices::class_resource},
};

/// Kubernetes' default for `progressDeadlineSeconds`.
const PROGRESS_DEADLINE: u32 = 600;

pub(crate) type DeploymentObject = Slim<apps::Deployment, DeploymentSpec>;
pub(crate) type QuotaObject = Slim<ResourceQuota, QuotaSpec, QuotaStatus>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct DeploymentSpec {
    strategy: Option<apps::DeploymentStrategy>,
    progress_deadline_seconds: Option<u32>,
    replicas: Option<u32>,
    /// The template is decoded only for a Deployment without pods.
    template: Option<Box<RawValue>>,
}

/// The pod template of a Deployment that is scaled to zero.
pub(crate) fn idle_template(object: &DeploymentObject) -> Option<PodTemplateObject> {
    let text = object.spec.template.as_ref().filter(|_| object.spec.replicas == Some(0))?;
    let ObjectMeta { name, namespace, .. } = &object.metadata;
    let metadata = ObjectMeta { name: name.clone(), namespace: namespace.clone(), ..ObjectMeta::default() };
    Some(PodTemplateObject { metadata, template: serde_json::from_str(text.get()).ok()? })
}

pub(crate) fn deployment(object: DeploymentObject) -> Deployment {
    let strategy = object.spec.strategy.unwrap_or_default();
    let max_surge: Option<IntOrString> = strategy.rolling_update.and_then(|update| update.max_surge);
    let seconds = object.spec.progress_deadline_seconds.unwrap_or(PROGRESS_DEADLINE);
    Deployment {
        forbids_surge: match strategy.type_.as_deref() {
            Some("Recreate") => Some("the strategy Recreate"),
            _ => max_surge.as_ref().is_some_and(is_zero).then_some("maxSurge: 0"),
        },
        replicas: object.spec.replicas.unwrap_or(1),
        progress_deadline: Duration::from_secs(seconds.into()),
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct QuotaSpec {
    hard: BTreeMap<String, Quantity>,
    scopes: Option<Vec<String>>,
    scope_selector: Option<IgnoredAny>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct QuotaStatus {
    hard: BTreeMap<String, Quantity>,
    used: BTreeMap<String, Quantity>,
}

/// A quota that covers only some of a Deployment's possible pods is taken to limit nothing. If it does refuse a
/// successor, the ReplicaSet reports that, and the removal is called off.
pub(crate) fn quota(QuotaObject { spec, status, .. }: QuotaObject) -> Quota {
    // A Deployment's pods are never in the scope Terminating, and those that request anything are not BestEffort.
    let is_usual = |scope: &String| ["NotTerminating", "NotBestEffort"].contains(&scope.as_str());
    let covers_all = spec.scope_selector.is_none() && spec.scopes.iter().flatten().all(is_usual);
    let left = |(name, hard): (&String, &Quantity)| {
        // A pod's limit is at least its request.
        let resource = ["requests.", "limits.", "count/"].iter().find_map(|it| name.strip_prefix(it));
        let class = name.strip_suffix(".deviceclass.resource.k8s.io/devices").map(class_resource);
        let resource = class.unwrap_or_else(|| Resource::from(resource.unwrap_or(name)));
        let used = status.used.get(name).map_or(0, |used| resource.amount(*used));
        let left = resource.amount(*hard).saturating_sub(used);
        (resource, left)
    };
    // A quota in a file has no status.
    let hard = if status.hard.is_empty() { &spec.hard } else { &status.hard };
    Quota { left: hard.iter().filter(|_| covers_all).map(left).collect() }
}
