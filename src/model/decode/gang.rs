//! From a PodGroup to the size of its gang.

use serde::Deserialize;

use super::Slim;

kind!(PodGroupKind: "PodGroup", "podgroups", "scheduling.k8s.io" / "v1beta1", NamespaceResourceScope);

pub(crate) type PodGroupObject = Slim<PodGroupKind, Spec>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Spec {
    scheduling_policy: Policy,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Policy {
    gang: Option<Gang>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Gang {
    min_count: usize,
}

/// How many of the group's pods must have room before the scheduler binds any.
pub(crate) fn gang_size(object: PodGroupObject) -> usize {
    object.spec.scheduling_policy.gang.map_or(1, |gang| gang.min_count)
}
