//! The controllers of pods, and what they would put in the place of a pod that is evicted.

use std::{sync::Arc, time::Duration};

use super::{Interned, NodeFilter, Pod, Selector, Shape, Symbol, WorkloadRef};
use crate::api::names;

/// A pod's reference to its controller.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Owner {
    pub kind: OwnerKind,
    pub uid: Symbol,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum OwnerKind {
    ReplicaSet,
    ReplicationController,
    Job,
    StatefulSet,
    DaemonSet,
    Custom,
}

/// What decisions need of a built-in controller.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Controller {
    /// The pod template sets `spec.nodeName`, so the pods bypass the scheduler and NoSchedule taints.
    pub names_node: bool,
    /// The controller reports that the API server rejects its new pods, for example over a quota or Pod Security.
    pub cannot_create_pods: bool,
    /// The controller is a Job whose podFailurePolicy does not count an evicted pod as failed.
    pub ignores_disruptions: bool,
    /// A StatefulSet's newest revision. Unlike a ReplicaSet, a StatefulSet may own pods of older revisions.
    pub revision: Option<Revision>,
    /// The `namespace/name` of a ReplicaSet's Deployment.
    pub deployment: Option<Symbol>,
    /// The controller itself, and then the workload that controls it, if one does.
    pub workloads: Vec<WorkloadRef>,
    /// How many pods the controller wants, if it says.
    pub replicas: Option<u32>,
    /// The first ordinal of a StatefulSet that creates each pod only once all the earlier ones are ready.
    pub ordered_from: Option<u32>,
    /// Whether a StatefulSet has a pod that is ready, but has not yet been so for the set's `minReadySeconds`.
    pub awaits_min_ready_seconds: bool,
    /// How many of a ReplicaSet's pods have been ready for its `minReadySeconds`.
    pub available: u32,
}

/// What a Deployment allows of a surge.
#[derive(Clone, Debug, PartialEq)]
pub struct Deployment {
    /// The setting that forbids more pods than `replicas`, if there is one.
    pub forbids_surge: Option<&'static str>,
    pub replicas: u32,
    /// How long a new pod may take to become ready.
    pub progress_deadline: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Revision {
    pub hash: Symbol,
    /// The shape of the template, before admission.
    pub shape: Interned<Shape>,
}

impl Revision {
    /// The pod that would replace `pod`, or `None` if `pod` is not of an older revision. The result keeps the old pod's
    /// requirements too: admission will add the same things again, and a partition may hold the pod at its old
    /// revision.
    pub(super) fn successor(&self, pod: &Pod) -> Option<Arc<Pod>> {
        pod.identity.labels.named(names::REVISION_HASH).filter(|hash| **hash != self.hash)?;
        let (old, new) = (&*pod.shape, &*self.shape);
        let mut requests = new.requests.clone();
        requests.raise_to(&old.requests);
        let nodes = NodeFilter {
            selector: Selector([&new.nodes.selector.0[..], &old.nodes.selector.0].concat()),
            terms: if new.nodes.terms.is_empty() { &old.nodes.terms } else { &new.nodes.terms }.clone(),
        };
        // Admission gives a pod a toleration for each device that it asks for.
        let is_requested = |key: &Symbol| requests.get(&key.as_str().into()) > 0;
        let for_devices: Vec<_> =
            old.tolerations.iter().filter(|it| it.key.as_ref().is_some_and(is_requested)).collect();
        let shape = Shape {
            requests,
            nodes,
            priority: old.priority,
            never_preempts: old.never_preempts,
            tolerations: new.tolerations.iter().chain(for_devices).cloned().collect(),
            ..new.clone()
        };
        Some(Arc::new(Pod { shape: Interned::new(shape), ..pod.clone() }))
    }
}
