//! The limits that a pod's owner sets: PodDisruptionBudgets and ResourceQuotas.

use super::{Pod, Resource, Resources, Selector, Symbol};

#[derive(Clone, Debug, PartialEq)]
pub struct DisruptionBudget {
    pub namespace: Symbol,
    pub selector: Selector,
    /// The budget's `status.disruptionsAllowed`.
    pub allowed: u32,
    pub slack: Slack,
    pub unready_pods: UnreadyPods,
}

/// Whether a budget will ever allow a disruption.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slack {
    /// It allows one now, or may once its pods are healthy.
    Possible,
    /// `minAvailable` needs all of its healthy pods, so it allows one only beside another pod.
    AfterSurge,
    /// It says `maxUnavailable: 0` or `minAvailable: 100%`.
    Never,
}

/// What the eviction API does with a budget's pods that are not ready.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnreadyPods {
    /// They need a disruption, as ready pods do.
    Guarded,
    /// They need none, because enough other pods are ready.
    Surplus,
    /// They never need one: `unhealthyPodEvictionPolicy` is `AlwaysAllow`.
    Exempt,
}

impl DisruptionBudget {
    pub fn covers(&self, pod: &Pod) -> bool {
        self.namespace == pod.identity.namespace && self.selector.matches(&pod.identity.labels)
    }

    /// Whether the eviction API would let this pod of the budget go without spending a disruption.
    pub(crate) fn exempts(&self, pod: &Pod) -> bool {
        pod.serving.is_unready && (pod.serving.is_pending || self.unready_pods != UnreadyPods::Guarded)
    }
}

/// What a ResourceQuota has left for new pods.
#[derive(Clone, Debug, PartialEq)]
pub struct Quota {
    /// A resource that is not listed has no limit.
    pub left: Vec<(Resource, i64)>,
}

impl Quota {
    pub(crate) fn admits(&self, requests: &Resources) -> bool {
        self.left.iter().all(|(resource, left)| requests.get(resource) <= (*left).max(0))
    }
}
