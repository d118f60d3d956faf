//! Names the objects that look as if they make pods, but whose kinds are not known.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Catalog, kinds};
use crate::cli::{
    files::Packed,
    preview::scenario::{Scenario, first_few, owners::Id},
};

/// The ends of the API groups whose objects have such fields, but describe machines or rules.
const WITHOUT_PODS: [&str; 8] = [
    ".k8s.io",
    "autoscaling.x-k8s.io",
    "cluster.x-k8s.io",
    "kueue.x-k8s.io",
    "gatekeeper.sh",
    "karpenter.sh",
    "kyverno.io",
    "tidegate.dev",
];

/// Whether a field at any depth is a container, a pod's template or size, or a number of pods.
fn describes_pods(value: &Value) -> bool {
    let is_resource = |name: &String| name == "cpu" || name == "memory" || name.contains('/');
    match value {
        Value::Array(items) => items.iter().any(describes_pods),
        Value::Object(fields) => fields.iter().any(|(name, value)| match name.as_str() {
            "containers" | "nodeSets" if value[0].is_object() => true,
            "container" | "podTemplate" | "podSpec" | "scaleTargetRef" if value.is_object() => true,
            "replicas" | "minReplicas" | "replicaCount" | "instances" if value.is_number() => true,
            "requests" | "limits" if value.as_object().is_some_and(|it| it.keys().any(is_resource)) => true,
            "image" if value.is_string() => true,
            _ => describes_pods(value),
        }),
        _ => false,
    }
}

/// Rejects a known kind with a typo in it or in its API group, since the object would otherwise be skipped.
fn check_spelling(object: &Packed) -> anyhow::Result<()> {
    for (api_version, kind) in kinds::all() {
        let group = kinds::group_of(api_version);
        let is_near =
            || object.kind.eq_ignore_ascii_case(kind) || strsim::osa_distance(&object.kind, kind) == 1;
        if object.group.as_str() == group && is_near() {
            return Err(object.unpack().error(format!("kind: write {kind}")));
        } else if object.kind.as_str() == kind
            && (!object.group.contains('.') || strsim::osa_distance(&object.group, group) <= 2)
        {
            return Err(object.unpack().error(format!("apiVersion: write {api_version}")));
        }
    }
    Ok(())
}

impl Scenario {
    pub(in crate::cli::preview::scenario) fn check_unknown_kinds(
        &mut self,
        objects: &[Packed],
    ) -> anyhow::Result<()> {
        let unknown = || objects.iter().filter(|object| !Catalog::holds(object));
        unknown().filter(|object| !object.is_from_cluster).try_for_each(check_spelling)?;
        let with_pods = self.owners.all();
        let may_make_pods =
            |it: &&Packed| it.group.contains('.') && !WITHOUT_PODS.iter().any(|end| it.group.ends_with(end));
        let mut by_kind = BTreeMap::<_, Vec<_>>::new();
        for packed in unknown().filter(may_make_pods) {
            let object = packed.unpack();
            let is_counted = packed.is_from_cluster && with_pods.contains(&Id::of(&object));
            let is_named_so = ["Job", "Run", "Workflow", "HelmRelease", "Application"]
                .iter()
                .any(|end| object.kind.ends_with(end));
            if !is_counted && (is_named_so || describes_pods(&object.value["spec"])) {
                by_kind.entry(object.kind).or_default().push(&*packed.key);
            }
        }
        let note = |(kind, keys): (String, Vec<&str>)| {
            format!(
                "the pods of {kind} {} count only as far as they exist: its kind is not known",
                first_few(&keys)
            )
        };
        self.notes.extend(by_kind.into_iter().map(note));
        Ok(())
    }
}
