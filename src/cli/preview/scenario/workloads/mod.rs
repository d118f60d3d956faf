//! Pods in files, and the pods that the workloads in files would make.

mod spec;

use std::{
    collections::{HashMap, HashSet},
    ops::Range,
    sync::Arc,
};

use serde::Deserialize;
use serde_json::Value;

use self::spec::{Workload, is_workload};
use super::{Scenario, first_few, load::check_quantities};
use crate::{
    cli::files::Object,
    model::{
        Claim, Cluster, Identity, Interned, Mount, Pod, Scheduling,
        decode::{
            DaemonSetObject, PodObject,
            storage::{self, ClaimObject},
        },
    },
};

const MAX_PODS: usize = 1_000_000;

/// The pods that already exist.
#[derive(Default)]
struct PodIndex {
    names: HashSet<String>,
    /// The pods that are not being deleted, by namespace.
    pods: HashMap<String, HashMap<Interned<Identity>, Vec<Arc<Pod>>>>,
}

impl PodIndex {
    fn of(cluster: &Cluster) -> Self {
        let mut existing =
            Self { names: cluster.pods().map(ToString::to_string).collect(), ..Self::default() };
        for pod in cluster.pods().filter(|pod| !pod.is_terminating()) {
            let in_namespace = existing.pods.entry(pod.identity.namespace.to_string()).or_default();
            in_namespace.entry(pod.identity.clone()).or_default().push(pod.clone());
        }
        existing
    }

    /// The workload's existing pods. `model` is a pod that it would make, and tells the kind of their controller.
    fn own(&self, workload: &Workload<'_>, model: &Pod) -> Vec<&Arc<Pod>> {
        let kind = |pod: &Pod| pod.handling.owner.as_ref().map(|owner| owner.kind);
        let identities = self.pods.get(workload.object.namespace()).into_iter().flatten();
        let selected =
            identities.filter(|(it, _)| workload.selector.matches(&it.labels)).flat_map(|(_, pods)| pods);
        selected.filter(|pod| kind(pod).is_none() || kind(pod) == kind(model)).collect()
    }
}

/// The workloads whose pods no other object accounts for.
fn workloads(objects: &[Object]) -> anyhow::Result<Vec<Workload<'_>>> {
    let of_kind = |kind: &'static str| objects.iter().filter(move |object| object.kind == kind);
    let deployments: HashSet<_> = of_kind("Deployment").map(|it| (it.namespace(), it.name())).collect();
    let minimums: HashMap<_, _> = of_kind("HorizontalPodAutoscaler")
        .filter_map(|it| {
            let target = [
                it.namespace(),
                it.text("/spec/scaleTargetRef/kind")?,
                it.text("/spec/scaleTargetRef/name")?,
            ];
            Some((target, u32::try_from(it.value["spec"]["minReplicas"].as_u64()?).ok()? as usize))
        })
        .collect();
    let counts =
        |object: &&Object| match (object.kind.as_str(), object.text("/metadata/ownerReferences/0/name")) {
            ("ReplicaSet", Some(owner)) => !deployments.contains(&(object.namespace(), owner)),
            // A CronJob from a cluster is counted through its Jobs.
            ("CronJob", _) => !object.is_from_cluster(),
            _ => true,
        };
    let replicas = |it: &Object| minimums.get(&[it.namespace(), &it.kind, it.name()]).copied().unwrap_or(1);
    objects
        .iter()
        .filter(|it| is_workload(it))
        .filter(counts)
        .map(|it| Workload::of(it, replicas(it)))
        .collect()
}

/// The claim templates of the ephemeral volumes in the pod spec at `path`, each with its volume's name.
fn ephemeral_claims(object: &Object, path: &str) -> anyhow::Result<Vec<(String, ClaimObject)>> {
    let spec = object.value.pointer(&format!("/{}", path.replace('.', "/"))).unwrap_or(&Value::Null);
    if spec["containers"].as_array().is_none_or(Vec::is_empty) {
        return Err(object.error(format!("{path}.containers is missing or empty: add a container")));
    }
    let volumes = spec["volumes"].as_array().into_iter().flatten().enumerate();
    let claim = |(index, volume): (usize, &Value)| {
        let template = volume.pointer("/ephemeral/volumeClaimTemplate")?;
        let path = format!("{path}.volumes[{index}].ephemeral.volumeClaimTemplate");
        let claim = check_quantities(template, &path)
            .and_then(|()| ClaimObject::deserialize(template).map_err(|error| format!("{path}: {error}")));
        Some(
            claim
                .map(|claim| (volume["name"].as_str().unwrap_or_default().into(), claim))
                .map_err(|it| object.error(it)),
        )
    };
    volumes.filter_map(claim).collect()
}

impl Scenario {
    pub(super) fn load_pods(&mut self, objects: &[Object]) -> anyhow::Result<()> {
        let known: HashSet<_> = self.cluster.pods().map(ToString::to_string).collect();
        for object in objects.iter().filter(|object| object.is::<PodObject>()) {
            let (mut pod, claims) = (object.decode::<PodObject>()?, ephemeral_claims(object, "spec")?);
            if !object.is_from_cluster() {
                self.cluster.admission().admit(&mut pod);
            }
            // A pod's spec cannot be changed by applying it again.
            if let Some(pod) = pod.to_pod().filter(|_| !known.contains(&object.key())) {
                self.add_pod(pod, &claims);
            }
        }
        Ok(())
    }

    pub(super) fn load_workloads(&mut self, objects: &[Object]) -> anyhow::Result<()> {
        let mut existing = PodIndex::of(&self.cluster);
        let (mut missing, mut resized, mut total) = (Vec::new(), Vec::new(), 0);
        for mut workload in workloads(objects)? {
            let (object, claims) = (workload.object, ephemeral_claims(workload.object, workload.path)?);
            self.cluster.admission().admit(&mut workload.template);
            let Some(model) = workload.template.to_pod() else { continue };
            let own = existing.own(&workload, &model);
            if !object.is_from_cluster() && own.iter().any(|pod| pod.shape.requests != model.shape.requests) {
                resized.push(object.key());
            }
            let count = workload.ordinals.len().saturating_sub(own.len());
            total += count;
            if total > MAX_PODS {
                return Err(object.error(format!(
                    "spec: its pods take the files over the limit of {MAX_PODS}: ask for fewer"
                )));
            }
            missing.push((workload, claims, count));
        }
        for (workload, claims, count) in missing {
            self.make_pods(workload, &claims, count, &mut existing.names);
        }
        let is_custom = |it: &&Object| {
            !is_workload(it)
                && !it.is::<DaemonSetObject>()
                && it.value.pointer("/spec/template/spec/containers").is_some()
        };
        let custom: Vec<_> =
            objects.iter().filter(is_custom).map(|it| format!("{} {}", it.kind, it.key())).collect();
        let remarks = [
            (resized, "count at the size that they run at, not at the new one"),
            (custom, "count only as far as they exist"),
        ];
        for (names, remark) in remarks.into_iter().filter(|(names, _)| !names.is_empty()) {
            self.notes.push(format!("the pods of {} {remark}", first_few(&names)));
        }
        Ok(())
    }

    fn make_pods(
        &mut self,
        mut workload: Workload<'_>,
        ephemeral: &[(String, ClaimObject)],
        count: usize,
        names: &mut HashSet<String>,
    ) {
        let (object, Range { start, end }) = (workload.object, workload.ordinals.clone());
        // Only a StatefulSet's pods must have exactly these numbers.
        let ordinals = start..if object.kind == "StatefulSet" { end } else { usize::MAX };
        for ordinal in
            ordinals.filter(|ordinal| names.insert(format!("{}-{ordinal}", object.key()))).take(count)
        {
            workload.number(ordinal);
            let Some(mut pod) = workload.template.to_pod() else { continue };
            let mut mounts = pod.mounts.into_vec();
            for claim in &workload.claims {
                let key = format!(
                    "{}/{}-{}",
                    object.namespace(),
                    claim.metadata.name.as_deref().unwrap_or_default(),
                    pod.name
                );
                self.add_claim(&key, claim, None);
                mounts.push(Mount::Claim { key: key.into(), is_ephemeral: false });
            }
            pod.mounts = mounts.into();
            self.add_pod(pod, ephemeral);
        }
    }

    fn add_pod(&mut self, mut pod: Pod, ephemeral: &[(String, ClaimObject)]) {
        ephemeral
            .iter()
            .for_each(|(volume, claim)| self.add_claim(&format!("{pod}-{volume}"), claim, Some(&pod)));
        // No scheduler will try this pod, so it counts as already refused.
        if pod.scheduling == Scheduling::Queued {
            pod.scheduling = Scheduling::Unschedulable;
        }
        self.cluster.set_pod(pod);
    }

    fn add_claim(&mut self, key: &str, template: &ClaimObject, owner: Option<&Pod>) {
        if !self.cluster.storage.claims.contains_key(key) {
            let claim =
                Claim { owner: owner.map(|pod| (*pod.uid).into()), ..storage::claim(template.clone()) };
            self.cluster.storage.claims.insert(key.into(), claim);
            if template.spec.as_ref().is_none_or(|spec| spec.storage_class_name.is_none()) {
                self.give_default_class(key);
            }
            self.let_claim_wait(key);
        }
    }
}
