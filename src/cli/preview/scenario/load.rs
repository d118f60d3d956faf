//! Puts the objects of files into the model, as if they had been applied.

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use serde_json::Value;

use super::{Scenario, first_few, workloads::Catalog};
use crate::{
    api::{AutoscalingPolicy, HealthProbePolicy, NodeGroupTemplate, Quantity, TargetGroupBinding},
    cli::files::{Object, Packed},
    cluster::kinds::{KindVisitor, ModelObject, Purpose, each_kind},
    model::{
        Cluster,
        decode::{DaemonSetObject, PodObject, devices::DeviceClaimObject},
    },
    simulator::allocate_claims,
};

impl Scenario {
    /// `live` has the cluster's workloads. Without it, nothing but the files is known of the cluster.
    pub(super) fn load(
        &mut self,
        mut objects: Vec<Packed>,
        live: Option<Vec<Packed>>,
        hpa_max: bool,
    ) -> anyhow::Result<()> {
        let files_only = live.is_none();
        let mut earlier = self.keep_latest(&mut objects);
        let (pods, objects): (Vec<_>, Vec<_>) = objects.into_iter().partition(Packed::is::<PodObject>);
        // A workload's dumped version goes in too, since its pods refer to that version's UID.
        for mut object in earlier.iter().chain(&objects).map(Packed::unpack) {
            Self::complete(&mut object);
            self.load_resource(&object)?;
            let mut loader = Loader { object: &object, cluster: &mut self.cluster, result: Ok(()) };
            each_kind(&mut loader);
            loader.result?;
            self.owners.add_controller(&object);
        }
        earlier.extend(live.into_iter().flatten());
        // Pods come last, since their admission depends on the other objects.
        let catalog = Catalog::new(&objects, &earlier);
        let samples = self.load_pods(pods, !catalog.is_empty())?;
        if files_only {
            self.note_unpaired_nodes();
        }
        self.load_workloads(&catalog, &samples, hpa_max)?;
        self.check_unknown_kinds(&objects)?;
        self.assume(&objects, files_only)?;
        allocate_claims(&mut self.cluster);
        if files_only {
            self.note_gaps();
            self.infer_groups(&objects);
        }
        Ok(())
    }

    /// Keeps the last of the objects with the same kind and name, and returns the dumped workloads that were replaced.
    /// An existing claim is never replaced, so it stays bound.
    fn keep_latest(&mut self, objects: &mut Vec<Packed>) -> Vec<Packed> {
        let is_claim = Packed::is::<PersistentVolumeClaim>;
        objects.retain(|it| !is_claim(it) || !self.cluster.storage.claims.contains_key(&*it.key));
        // A manifest counts as applied to a dump, whichever file comes first.
        objects.sort_by(|a, b| (a.identity(), !a.is_from_cluster).cmp(&(b.identity(), !b.is_from_cluster)));
        let (mut latest, mut earlier, mut replaced) =
            (Vec::<Packed>::new(), Vec::<Packed>::new(), Vec::new());
        for object in std::mem::take(objects) {
            match latest.last_mut().filter(|last| last.identity() == object.identity()) {
                None => latest.push(object),
                Some(last) if (is_claim(last) || last.is::<DeviceClaimObject>()) && last.is_from_cluster => {}
                Some(last) => {
                    if last.differs_from(&object) {
                        replaced.push(format!("{} {} in {}", object.kind, object.key, object.file));
                    }
                    let old = std::mem::replace(last, object);
                    let is_first = earlier.last().is_none_or(|it| it.identity() != old.identity());
                    if is_first && old.is_from_cluster && Catalog::holds(&old) {
                        earlier.push(old);
                    }
                }
            }
        }
        self.notes.extend(
            (!replaced.is_empty()).then(|| format!("these replace earlier ones: {}", first_few(&replaced))),
        );
        *objects = latest;
        earlier
    }

    fn load_resource(&mut self, object: &Object) -> anyhow::Result<()> {
        if object.is::<AutoscalingPolicy>() {
            self.add_policy(object.decode_strictly()?, &object.value["status"]);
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
        // These versions write requests and devices in another way.
        if K::PURPOSE == Purpose::Devices
            && matches!(
                object.text("/apiVersion"),
                Some("resource.k8s.io/v1alpha3" | "resource.k8s.io/v1beta1")
            )
        {
            self.cluster.devices.unavailable.insert(K::plural(&()).into());
            return Ok(());
        }
        // The kinds of the other purposes decode their quantities themselves.
        if !matches!(K::PURPOSE, Purpose::Essential | Purpose::Devices | Purpose::Rare) {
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
        // A claim's spec cannot be changed by applying it again, and its devices stay allocated.
        if object.is::<DeviceClaimObject>() && self.cluster.devices.claim(&object.key()).is_some() {
            return Ok(());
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
