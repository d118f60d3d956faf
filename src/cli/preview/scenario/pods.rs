//! Adds pods and their claims to the model, and removes them.

use std::collections::{HashMap, HashSet};

use super::{Scenario, load::check_quantities};
use crate::{
    cli::files::{Field, Packed},
    model::{
        Claim, Identity, Interned, Mount, Pod, Scheduling, Shape,
        decode::{
            PodObject,
            storage::{self, ClaimObject},
        },
    },
};

/// One manifest for each set of pods that are alike in the model, which does not keep their containers.
#[derive(Default)]
pub(super) struct Samples(HashMap<(Interned<Identity>, Interned<Shape>), Packed>);

impl Samples {
    pub(super) fn like(&self, pod: &Pod) -> Option<&Packed> {
        self.0.get(&(pod.identity.clone(), pod.shape.clone()))
    }
}

pub(super) fn claim_template(template: &Field<'_>) -> anyhow::Result<ClaimObject> {
    check_quantities(template.value, &template.path).map_err(|problem| template.object.error(problem))?;
    template.decode()
}

/// Checks that a pod's spec has a container, and returns the claim template of each ephemeral volume with its name.
pub(super) fn ephemeral_claims(spec: &Field<'_>) -> anyhow::Result<Vec<(String, ClaimObject)>> {
    if spec.value["containers"].as_array().is_none_or(Vec::is_empty) {
        return Err(spec
            .object
            .error(format!("{}.containers is missing or empty: add a container", spec.path)));
    }
    let mut claims = Vec::new();
    for volume in spec.get("volumes").items()? {
        let template = volume.get("ephemeral.volumeClaimTemplate");
        if template.is_set() {
            claims
                .push((volume.value["name"].as_str().unwrap_or_default().into(), claim_template(&template)?));
        }
    }
    Ok(claims)
}

impl Scenario {
    /// Each manifest is dropped as soon as its pod is in the model, unless it is kept as a sample.
    pub(super) fn load_pods(&mut self, pods: Vec<Packed>, keeps_samples: bool) -> anyhow::Result<Samples> {
        let known: HashSet<_> = self.cluster.pods().map(ToString::to_string).collect();
        let mut samples = Samples::default();
        for packed in pods {
            let object = packed.unpack();
            let (mut pod, claims) = (object.decode::<PodObject>()?, ephemeral_claims(&object.field("spec"))?);
            if !object.is_from_cluster() {
                self.cluster.admission().admit(&mut pod);
            }
            // A pod's spec cannot be changed by applying it again.
            let Some(pod) = pod.to_pod().filter(|_| !known.contains(&*packed.key)) else { continue };
            if keeps_samples {
                samples.0.entry((pod.identity.clone(), pod.shape.clone())).or_insert(packed);
            }
            self.owners.add_pod(&object);
            self.add_pod(pod, &claims);
        }
        Ok(samples)
    }

    pub(super) fn add_pod(&mut self, mut pod: Pod, ephemeral: &[(String, ClaimObject)]) {
        ephemeral
            .iter()
            .for_each(|(volume, claim)| self.add_claim(&format!("{pod}-{volume}"), claim, Some(&pod)));
        // No scheduler will try this pod, so it counts as already refused.
        if pod.scheduling == Scheduling::Queued {
            pod.scheduling = Scheduling::Unschedulable;
        }
        self.cluster.set_pod(pod);
    }

    pub(super) fn delete_pod(&mut self, pod: &Pod) {
        for mount in &pod.mounts {
            if let Mount::Claim { key, is_ephemeral: true } = mount {
                self.cluster.storage.claims.remove(key.as_str());
            }
        }
        self.removed_pods.extend(self.cluster.pod(&pod.uid).cloned());
        self.cluster.remove_pod(&pod.uid);
        self.cluster.ignores_missing_pods = true;
        self.cluster.devices.release_claims_of(&pod.uid);
    }

    pub(super) fn add_claim(&mut self, key: &str, template: &ClaimObject, owner: Option<&Pod>) {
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
