//! Points pods to the nodes that the plan chose for them, because the scheduler would otherwise undo the packing.
//!
//! | Pod | How it is steered | Where its node is kept |
//! |---|---|---|
//! | The successor of a pod that a drain moves | The webhook adds a preferred node affinity (`preference`) | In the removal's record (`successors`) |
//! | A pod that waits for a new node | Its `status.nominatedNodeName` is set (`nominations`) | In each pass's result, and on the pod |
//!
//! Both are hints that the scheduler drops by itself. A scheduling gate would steer more surely, but only Tidegate could
//! lift it, so an outage would leave pods waiting.

mod nominations;
mod preference;
mod replica_spread;
mod successors;

pub(super) use self::{
    nominations::{NewNodes, nomination_of},
    successors::{planned_successors, recorded_host},
};
pub use self::{
    nominations::{Nominations, nomination_changes},
    preference::{Preference, SuccessorSteering},
};
use crate::{
    api::names,
    model::{Cluster, Labels, Pod, Role},
};

/// A pod is left to the scheduler if its owner has a wish that the plan does not know, or has opted out.
fn may_steer(pod: &Pod, cluster: &Cluster) -> bool {
    let opts_out =
        |labels: &Labels| labels.named(names::STEERING).is_some_and(|it| it.as_str() == "disabled");
    pod.handling.role == Role::Workload
        && !pod.handling.has_preferences
        && !pod.handling.is_in_gang
        && pod.shape.scheduler.is_none()
        && cluster.unsimulated(pod).is_none()
        && !opts_out(&pod.identity.labels)
        && !cluster.namespaces.get(pod.identity.namespace.as_str()).is_some_and(opts_out)
}
