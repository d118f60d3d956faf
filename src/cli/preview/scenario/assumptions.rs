//! Fills in what a cluster would add to the objects in files.

use std::{collections::BTreeSet, sync::Arc};

use k8s_openapi::{
    api::{
        core::v1::{Node, PersistentVolume, PersistentVolumeClaim},
        policy::v1::PodDisruptionBudget,
    },
    apimachinery::pkg::util::intstr::IntOrString,
};
use serde_json::json;

use super::{Scenario, first_few};
use crate::{
    api::{AutoscalingPolicy, AutoscalingPolicySpec, names},
    cli::files::{Object, Packed},
    model::{DEFAULT_POD_SLOTS, Pod, Slack, Symbol},
};

impl Scenario {
    /// Gives an object that was written by hand the status that it would soon have.
    pub(super) fn complete(object: &mut Object) {
        if object.value.get("status").is_none_or(|it| it.is_object()) {
            if object.is::<Node>() {
                let status = &mut object.value["status"];
                if status["allocatable"].is_null() {
                    status["allocatable"] = status.get("capacity").cloned().unwrap_or(json!({}));
                }
                if let Some(size) = status["allocatable"].as_object_mut() {
                    size.entry("pods").or_insert(DEFAULT_POD_SLOTS.into());
                }
                if status["conditions"].is_null() {
                    status["conditions"] = json!([{"type": "Ready", "status": "True"}]);
                }
            } else if object.is::<PersistentVolume>() && object.text("/status/phase").is_none() {
                let phase =
                    if object.value.pointer("/spec/claimRef").is_some() { "Pending" } else { "Available" };
                object.value["status"]["phase"] = phase.into();
            }
        }
    }

    /// Fills in what depends on several objects, once they are all in the model.
    pub(super) fn assume(&mut self, objects: &[Packed], files_only: bool) -> anyhow::Result<()> {
        for object in objects {
            if object.is::<PersistentVolumeClaim>() && !object.is_from_cluster {
                let claim = self.cluster.storage.claims.get_mut(&*object.key);
                claim.into_iter().for_each(|claim| claim.is_bound = claim.volume.is_some());
            } else if object.is::<PodDisruptionBudget>() {
                self.count_disruptions(&object.unpack())?;
            }
        }
        self.assume_classes(objects, files_only);
        if files_only && !self.cluster.devices.has_classes() {
            self.cluster.devices.unavailable.insert("deviceclasses".into());
        }
        let pods = || self.cluster.pods();
        let namespaces: BTreeSet<_> = pods().map(|pod| pod.identity.namespace.clone()).collect();
        // Few dumps include the pods' controllers, so each one is assumed to exist.
        let owners: Vec<_> =
            pods().filter(|_| files_only).filter_map(|pod| pod.handling.owner.clone()).collect();
        for owner in owners {
            self.cluster.owners.entry(owner.kind).or_default().entry(owner.uid).or_default();
        }
        for name in namespaces {
            self.cluster
                .namespaces
                .entry(name.to_string())
                .or_default()
                .set(names::NAMESPACE_NAME.into(), name);
        }
        let wanted: BTreeSet<_> =
            self.templates.values().map(|template| &template.spec.policy_name).collect();
        for name in wanted.into_iter().filter(|name| !self.policies.contains_key(*name)).collect::<Vec<_>>() {
            if files_only {
                self.notes.push(format!(
                    "there is no AutoscalingPolicy {name} in the files, so its defaults apply"
                ));
                self.policies
                    .insert(name.clone(), AutoscalingPolicy::new(name, AutoscalingPolicySpec::default()));
            } else {
                self.notes
                    .push(format!("there is no valid AutoscalingPolicy {name}, so its templates do nothing"));
            }
        }
        Ok(())
    }

    /// Sets a budget's allowed disruptions as the disruption controller would if every running pod were healthy.
    /// A budget's status holds, unless the files have taken some of its pods away.
    fn count_disruptions(&mut self, object: &Object) -> anyhow::Result<()> {
        let PodDisruptionBudget { spec, .. } = object.decode()?;
        let key = object.key();
        // `kubectl create --dry-run` writes a status of zeroes.
        let has_status = ["expectedPods", "disruptionsAllowed"]
            .iter()
            .any(|it| object.value["status"][it].as_u64() > Some(0));
        let (Some(budget), Some(spec)) = (self.cluster.budgets.get(&key), spec) else { return Ok(()) };
        if (has_status || object.is_from_cluster()) && !self.removed_pods.iter().any(|pod| budget.covers(pod))
        {
            return Ok(());
        }
        let covered: Vec<_> =
            self.cluster.pods().filter(|pod| budget.covers(pod) && !pod.is_terminating()).collect();
        let (expected, running) =
            (covered.len() as u32, covered.iter().filter(|pod| pod.node().is_some()).count() as u32);
        let number = |field: &str, value: IntOrString| match value {
            IntOrString::Int(count) => Ok(count.max(0).unsigned_abs()),
            IntOrString::String(text) => {
                let percent =
                    text.strip_suffix('%').and_then(|it| it.parse::<u32>().ok()).filter(|it| *it <= 100);
                let invalid =
                    || object.error(format!("spec.{field}: write a number, or a share such as 25%"));
                percent.map(|percent| (expected * percent).div_ceil(100)).ok_or_else(invalid)
            }
        };
        let may_surge = spec.min_available.is_some() && budget.slack != Slack::Never;
        let needed = match (spec.max_unavailable, spec.min_available) {
            (Some(most), _) => expected.saturating_sub(number("maxUnavailable", most)?),
            (_, Some(least)) => number("minAvailable", least)?,
            _ => expected,
        };
        self.cluster.budgets.entry(key).and_modify(|budget| {
            budget.allowed = running.saturating_sub(needed);
            if needed > expected && expected > 0 {
                budget.slack = Slack::Never;
            } else if may_surge && running == needed {
                budget.slack = Slack::AfterSurge;
            }
        });
        Ok(())
    }

    /// Says what the files lack, where that makes the plan doubtful.
    pub(super) fn note_gaps(&mut self) {
        let (cluster, storage) = (&self.cluster, &self.cluster.storage);
        let is_incomplete = |key: &&Symbol| {
            storage
                .claims
                .get(key.as_str())
                .is_none_or(|claim| claim.is_bound && storage.volume_of(claim).is_none())
        };
        if let Some(claims) =
            listed(cluster.pods().flat_map(|pod| pod.claims()).filter(is_incomplete).collect())
        {
            let fix = "add `kubectl get pvc,pv,storageclass,csinode -A -o yaml`";
            self.notes.push(format!(
                "the files lack the claim or volume of {claims}, so their pods fit nowhere: {fix}"
            ));
        }
        if cluster.pods().any(|pod| !pod.shape.claims.is_empty()) && !cluster.devices.are_simulated() {
            let fix = "add `kubectl get deviceclasses,resourceslices,resourceclaims,resourceclaimtemplates -A -o yaml`";
            self.notes.push(format!(
                "resource claims are not simulated, since the files have no DeviceClass or are older than resource.k8s.io/v1: {fix}"
            ));
        }
        let is_ready_replica = |pod: &&Arc<Pod>| {
            pod.serving.is_ready && pod.identity.labels.named(names::POD_TEMPLATE_HASH).is_some()
        };
        let lacks_owners = |pod: &Arc<Pod>| {
            pod.controller(cluster).is_none_or(|it| it.deployment.is_none()) || cluster.deployments.is_empty()
        };
        if cluster.pods().filter(is_ready_replica).any(lacks_owners) {
            let fix = "add `kubectl get deployments,replicasets -A -o yaml`";
            self.notes.push(format!(
                "the files lack some pods' Deployments, so their single replicas keep their nodes: {fix}"
            ));
        }
    }

    /// Says if the files lack nodes or their pods. This comes before workloads remove any pods.
    pub(super) fn note_unpaired_nodes(&mut self) {
        let cluster = &self.cluster;
        let used_nodes = || cluster.pods().filter_map(|pod| pod.node());
        if let Some(nodes) = listed(used_nodes().filter(|node| cluster.node(node).is_none()).collect()) {
            self.notes.push(format!(
                "pods run on nodes that the files lack ({nodes}): add `kubectl get nodes -o yaml`"
            ));
        } else if used_nodes().next().is_none() && cluster.nodes().next().is_some() {
            self.notes.push(
                "no pod runs on any node: add `kubectl get pods -A -o yaml`, unless they are all empty"
                    .into(),
            );
        }
    }
}

fn listed(names: BTreeSet<&Symbol>) -> Option<String> {
    (!names.is_empty()).then(|| first_few(&Vec::from_iter(names.iter().map(|it| it.as_str()))))
}
