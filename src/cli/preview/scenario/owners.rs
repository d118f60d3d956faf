//! Knows which workload each pod belongs to. The model has only the UID of a pod's controller.

use std::{
    collections::{BTreeSet, HashMap},
    fmt,
    sync::Arc,
};

use serde_json::Value;

use super::Scenario;
use crate::{
    api::names,
    cli::files::Object,
    model::{Pod, Symbol},
};

pub(super) const LEADER_WORKER_SET_NAME: &str = "leaderworkerset.sigs.k8s.io/name";

/// Names a workload.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Id {
    pub kind: Symbol,
    /// `namespace/name`.
    pub key: String,
}

impl Id {
    pub(super) fn new(kind: &str, namespace: &str, name: &str) -> Self {
        Self { kind: kind.into(), key: format!("{namespace}/{name}") }
    }

    pub(super) fn of(object: &Object) -> Self {
        Self::new(&object.kind, object.namespace(), object.name())
    }

    pub(super) fn is(&self, kind: &str) -> bool {
        self.kind.as_str() == kind
    }

    /// Whether the workload runs its pods through one ReplicaSet for each revision.
    pub(super) fn has_replica_sets(&self) -> bool {
        self.is("Deployment") || self.is("Rollout")
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.key)
    }
}

#[derive(Clone, Default)]
pub(super) struct Owners {
    /// The workloads that pods belong to, by the UID of their controller, or by their own if they have none.
    workloads: HashMap<Symbol, BTreeSet<Id>>,
    /// The controller of each workload that has one.
    parents: HashMap<Id, Id>,
}

fn controller_of(object: &Object) -> Option<&Value> {
    let owners = object.value["metadata"]["ownerReferences"].as_array()?;
    owners.iter().find(|owner| owner["controller"] == true).or(owners.first())
}

fn named_by(reference: &Value, namespace: &str) -> Option<Id> {
    Some(Id::new(reference["kind"].as_str()?, namespace, reference["name"].as_str()?))
}

fn uid_of(pod: &Pod) -> Symbol {
    pod.handling.owner.as_ref().map_or_else(|| (*pod.uid).into(), |owner| owner.uid.clone())
}

impl Owners {
    /// Records an object that may control pods. Other objects are ignored.
    pub(super) fn add_controller(&mut self, object: &Object) {
        if !super::workloads::is_workload(object.group(), &object.kind) {
            return;
        }
        // A LeaderWorkerSet's StatefulSets of workers belong to its leader pods.
        let set = object.value["metadata"]["labels"][LEADER_WORKER_SET_NAME].as_str();
        let parent = match set.filter(|_| object.kind == "StatefulSet") {
            Some(set) => Some(Id::new("LeaderWorkerSet", object.namespace(), set)),
            None => controller_of(object).and_then(|owner| named_by(owner, object.namespace())),
        };
        if let Some(uid) = object.text("/metadata/uid") {
            self.workloads
                .entry(uid.into())
                .or_default()
                .extend(parent.iter().cloned().chain([Id::of(object)]));
        }
        self.parents.extend(parent.map(|parent| (Id::of(object), parent)));
    }

    /// Records what a pod says of its controller, which the files may lack.
    pub(super) fn add_pod(&mut self, pod: &Object) {
        let Some(owner) = controller_of(pod) else { return };
        let (Some(uid), Some(name)) = (owner["uid"].as_str(), owner["name"].as_str()) else { return };
        let known = self.workloads.entry(uid.into()).or_default();
        known.extend(named_by(owner, pod.namespace()));
        // A ReplicaSet is named after its workload and the hash of its template.
        for (kind, label) in
            [("Deployment", names::POD_TEMPLATE_HASH), ("Rollout", "rollouts-pod-template-hash")]
        {
            let hash = pod.value["metadata"]["labels"][label].as_str();
            let parent = hash.and_then(|hash| name.strip_suffix(hash)?.strip_suffix('-'));
            if !known.iter().any(Id::has_replica_sets) {
                known.extend(parent.map(|parent| Id::new(kind, pod.namespace(), parent)));
            }
        }
    }

    pub(super) fn add_member(&mut self, workload: &Id, pod: &Pod) {
        let known = self.workloads.entry(uid_of(pod)).or_default();
        if !known.contains(workload) {
            known.insert(workload.clone());
        }
    }

    pub(super) fn workloads_of(&self, pod: &Pod) -> impl Iterator<Item = &Id> + use<'_> {
        self.workloads.get(&uid_of(pod)).into_iter().flatten()
    }

    /// Whether the pod is known to belong to another workload, although this workload's selector matches it.
    pub(super) fn belongs_elsewhere(&self, pod: &Pod, workload: &Id) -> bool {
        let is_alike = |other: &Id| {
            other.kind == workload.kind || (other.has_replica_sets() && workload.has_replica_sets())
        };
        self.workloads_of(pod).any(is_alike) && self.workloads_of(pod).all(|other| other != workload)
    }

    pub(super) fn parent(&self, workload: &Id) -> Option<&Id> {
        self.parents.get(workload)
    }

    /// The workloads that are known to control a pod or another workload.
    pub(super) fn all(&self) -> BTreeSet<&Id> {
        self.workloads.values().flatten().collect()
    }
}

impl Scenario {
    /// The pods of a workload, sorted by name: those that exist, and those that it would make.
    pub(in crate::cli::preview) fn pods_of(&self, kind: &str, namespace: &str, name: &str) -> Vec<Arc<Pod>> {
        let workload = Id::new(kind, namespace, name);
        let is_own = |pod: &&Arc<Pod>| {
            pod.identity.namespace.as_str() == namespace
                && self.owners.workloads_of(pod).any(|it| *it == workload)
        };
        let mut pods: Vec<_> = self.cluster.pods().filter(is_own).cloned().collect();
        pods.sort_by(|one, other| one.name.cmp(&other.name));
        pods
    }
}
