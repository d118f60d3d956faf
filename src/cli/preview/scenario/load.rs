//! Puts the objects of files into the model, as if they had been applied.

use std::collections::{BTreeMap, btree_map::Entry};

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use serde_json::Value;

use super::{Scenario, first_few};
use crate::{
    api::{AutoscalingPolicy, HealthProbePolicy, NodeGroupTemplate, Quantity, TargetGroupBinding},
    cli::files::Object,
    cluster::kinds::{KindVisitor, ModelObject, Purpose, each_kind},
    model::{
        Cluster,
        decode::{DaemonSetObject, PodObject},
    },
};

impl Scenario {
    /// `files_only` says that nothing else is known of the cluster.
    pub(super) fn load(&mut self, objects: Vec<Object>, files_only: bool) -> anyhow::Result<()> {
        let mut objects = self.latest(objects);
        Self::complete(&mut objects);
        for object in &objects {
            self.load_resource(object)?;
            let mut loader = Loader { object, cluster: &mut self.cluster, result: Ok(()) };
            each_kind(&mut loader);
            loader.result?;
        }
        // Pods come last, since their admission depends on the other objects.
        self.load_pods(&objects)?;
        self.load_workloads(&objects)?;
        self.assume(&objects, files_only)?;
        if files_only {
            self.note_gaps();
            self.infer_groups(&objects);
        }
        Ok(())
    }

    /// Keeps the last of the objects with the same kind and name. An existing claim is never replaced, so it stays bound.
    fn latest(&mut self, objects: Vec<Object>) -> Vec<Object> {
        let mut latest = BTreeMap::<_, Object>::new();
        let mut replaced = Vec::new();
        for object in objects {
            let (key, is_claim) = (object.key(), object.is::<PersistentVolumeClaim>());
            let exists = is_claim && self.cluster.storage.claims.contains_key(&key);
            match latest.entry((object.group().to_owned(), object.kind.clone(), key)) {
                _ if exists => {}
                Entry::Vacant(entry) => drop(entry.insert(object)),
                Entry::Occupied(entry) if is_claim && entry.get().is_from_cluster() => {}
                Entry::Occupied(mut entry) => {
                    if entry.get().value != object.value {
                        replaced.push(format!("{} {} in {}", object.kind, object.key(), object.file));
                    }
                    entry.insert(object);
                }
            }
        }
        self.notes.extend(
            (!replaced.is_empty()).then(|| format!("these replace earlier ones: {}", first_few(&replaced))),
        );
        latest.into_values().collect()
    }

    fn load_resource(&mut self, object: &Object) -> anyhow::Result<()> {
        if object.is::<AutoscalingPolicy>() {
            self.policies.insert(object.key(), object.decode_strictly()?);
        } else if object.is::<NodeGroupTemplate>() {
            let mut template: NodeGroupTemplate = object.decode_strictly()?;
            // The ledgers of the template's groups refer to it by its UID.
            if let Some(known) = self.templates.get(object.name()) {
                template.metadata = known.metadata.clone();
            }
            self.templates.insert(object.key(), template);
        } else if object.is::<TargetGroupBinding>() {
            // Bindings and health policies do not affect a plan. They are decoded only to report mistakes.
            object.decode_strictly::<TargetGroupBinding>()?;
        } else if object.is::<HealthProbePolicy>() {
            object.decode_strictly::<HealthProbePolicy>()?;
        }
        Ok(())
    }
}

struct Loader<'a> {
    object: &'a Object,
    cluster: &'a mut Cluster,
    result: anyhow::Result<()>,
}

impl KindVisitor for Loader<'_> {
    fn visit<K: ModelObject>(&mut self) {
        if self.object.is::<K>() && !self.object.is::<PodObject>() {
            self.result = self.load::<K>();
        }
    }
}

impl Loader<'_> {
    fn load<K: ModelObject>(&mut self) -> anyhow::Result<()> {
        let object = self.object;
        if K::PURPOSE != Purpose::Essential {
            check_quantities(&object.value, "").map_err(|problem| object.error(problem))?;
        }
        let mut decoded: K = object.decode()?;
        decoded.meta_mut().namespace = object.is_namespaced().then(|| object.namespace().into());
        // Running pods refer to their DaemonSet by its existing UID.
        if let Some(uid) =
            self.cluster.daemon_set_uid(&object.key()).filter(|_| object.is::<DaemonSetObject>())
        {
            decoded.meta_mut().uid = Some(uid.to_string());
        }
        K::set(self.cluster, &K::key(decoded.meta()), Some(decoded));
        Ok(())
    }
}

/// Checks the quantities below `value`, since k8s-openapi accepts any text as one. `path` is where `value` is.
pub(super) fn check_quantities(value: &Value, path: &str) -> Result<(), String> {
    const AMOUNTS: [&str; 8] =
        ["requests", "capacity", "maximumVolumeSize", "default", "defaultRequest", "max", "min", "podFixed"];
    const FREE_TEXT: [&str; 5] = ["metadata", "parameters", "csi", "selector", "scheduling"];
    match value {
        Value::Object(fields) => {
            let mut fields = fields.iter().filter(|(key, _)| !FREE_TEXT.contains(&key.as_str()));
            fields.try_for_each(|(key, value)| {
                check_quantities(value, format!("{path}.{key}").trim_start_matches('.'))
            })
        }
        Value::Array(items) => {
            (0..).zip(items).try_for_each(|(index, item)| check_quantities(item, &format!("{path}[{index}]")))
        }
        Value::String(text) if path.split('.').any(|field| AMOUNTS.contains(&field)) => {
            text.parse::<Quantity>().map(drop).map_err(|error| format!("{path}: {error}"))
        }
        _ => Ok(()),
    }
}
