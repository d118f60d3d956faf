//! Why a pod keeps its node from being removed.

use std::{fmt, sync::Arc};

use super::surge::NoSurge;
use crate::{
    api::{Time, names},
    model::{Pod, Symbol},
};

#[derive(Clone, Debug, PartialEq)]
pub enum Blocker {
    DoNotDisrupt {
        until: Option<Time>,
    },
    ControllerNotFound,
    NotSafeToEvict,
    NotReplicated,
    CustomController,
    SystemPod {
        until: Time,
    },
    LocalStorage(String),
    Unsimulated(&'static str),
    /// The pod is annotated to finish by itself. Its node can count as unneeded meanwhile.
    RunsToCompletion,
    /// The pod must finish by itself, because its Job would count an eviction as a failure.
    Job,
    Gang,
    Unreadable,
    /// The pod's template sets `spec.nodeName`, so its successor would be bound to the same node.
    NamedByTemplate,
    /// The pod is expendable, so it need not fit elsewhere, but it selects this very node.
    SelectsNode,
    /// Another pod on the node uses the same ReadWriteOnce claim, and the scheduler would not keep the two together.
    SharesVolume(Symbol),
    /// Another pod on the node uses the same ResourceClaim, whose devices are that node's.
    SharesDevice(Symbol),
    /// The pod must share a node with others, which cannot all be evicted at once.
    TiedToOthers,
    OwnerCannotCreatePods,
    /// The pod's controller has not created all the pods that it wants.
    OwnerLacksPods {
        created: u32,
        wanted: u32,
    },
    /// The pod's StatefulSet creates its pods in order, and would wait for the earlier pod of this name.
    PredecessorNotReady(String),
    /// The same, for an earlier pod that may not yet have been ready for the set's `minReadySeconds`.
    PredecessorNotAvailable,
    /// This other pod of the same owner is not being scheduled, so a successor would not be either.
    SiblingStaysPending(Arc<Pod>),
    /// The pod was scheduled onto the node during an earlier drain, and its successor would be too.
    Returns,
    /// The pod is its workload's only ready one, and its successor cannot start first.
    LastReplica(NoSurge),
    /// The pod's surge has passed its Deployment's progress deadline.
    SuccessorNotReady,
    BudgetSpent(String),
    SeveralBudgets,
}

impl Blocker {
    /// The reason for events and status. It is Cluster Autoscaler's name for the blocker, where there is one.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::DoNotDisrupt { .. } => "DoNotDisrupt",
            Self::ControllerNotFound => "ControllerNotFound",
            Self::NotSafeToEvict => "NotSafeToEvictAnnotation",
            Self::NotReplicated | Self::CustomController => "NotReplicated",
            Self::SystemPod { .. } => "UnmovableKubeSystemPod",
            Self::LocalStorage(_) => "LocalStorageRequested",
            Self::Unsimulated(_) => "NotSimulated",
            Self::Returns => "ToleratesRemoval",
            Self::RunsToCompletion | Self::Job => "WaitingForCompletion",
            Self::LastReplica(_) => "LastReplica",
            Self::Gang => "InSchedulingGroup",
            Self::Unreadable => "PodUnreadable",
            Self::NamedByTemplate
            | Self::SelectsNode
            | Self::SharesVolume(_)
            | Self::SharesDevice(_)
            | Self::TiedToOthers
            | Self::OwnerCannotCreatePods
            | Self::OwnerLacksPods { .. }
            | Self::PredecessorNotReady(_)
            | Self::PredecessorNotAvailable
            | Self::SuccessorNotReady
            | Self::SiblingStaysPending(_) => "SuccessorCannotRun",
            Self::BudgetSpent(_) | Self::SeveralBudgets => "NotEnoughPdb",
        }
    }

    /// When the blocker expires by itself, if it does.
    pub(super) fn until(&self) -> Option<Time> {
        match self {
            Self::DoNotDisrupt { until } => *until,
            Self::SystemPod { until } => Some(*until),
            _ => None,
        }
    }
}

/// Continues a sentence that starts with the pod's name.
impl fmt::Display for Blocker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::DoNotDisrupt { .. } => write!(f, "has the annotation {}", names::DO_NOT_DISRUPT),
            Self::ControllerNotFound => f.write_str("has an owner that does not exist"),
            Self::NotSafeToEvict => write!(f, "has the annotation {}=false", names::SAFE_TO_EVICT),
            Self::NotReplicated => f.write_str("has no controller to recreate it"),
            Self::CustomController => {
                f.write_str("belongs to a custom controller (drain.blockOn.customControllers)")
            }
            Self::SystemPod { .. } => f.write_str(
                "is in kube-system, under an hour old, with no disruption budget (drain.blockOn.systemPods)",
            ),
            Self::LocalStorage(volume) => {
                write!(f, "keeps data on the node in volume {volume} (drain.blockOn.localStorage)")
            }
            Self::Unsimulated(need) => write!(f, "uses {need}, so it is not known where else it could run"),
            Self::Returns => {
                f.write_str("tolerates the removal's taints, and was scheduled here during the drain")
            }
            Self::RunsToCompletion => f.write_str("is to run to completion"),
            Self::Job => f.write_str("belongs to a Job, and is to run to its end (drain.blockOn.jobs)"),
            Self::Gang => {
                f.write_str("is one of a gang, which could not go on without it (drain.blockOn.jobs)")
            }
            Self::Unreadable => f.write_str("cannot be read: see the policy's ObjectsReadable condition"),
            Self::NamedByTemplate => {
                f.write_str("has spec.nodeName in its template, so its successor could run nowhere else")
            }
            Self::SelectsNode => {
                f.write_str("selects this node by name, so its successor could run nowhere else")
            }
            Self::SharesDevice(claim) => write!(f, "shares ResourceClaim {claim} with another pod, and neither could start elsewhere until both have stopped"),
            Self::SharesVolume(claim) => write!(
                f,
                "shares the ReadWriteOnce claim {claim} with another pod, and their successors could not share it from different nodes"
            ),
            Self::TiedToOthers => f.write_str("has an affinity to other pods on this node that cannot all be evicted at once, so its successor could run nowhere else"),
            Self::OwnerCannotCreatePods => {
                f.write_str("might get no successor: its controller has the condition ReplicaFailure")
            }
            Self::OwnerLacksPods { created, wanted } => {
                write!(f, "might get no successor: its controller has only {created} of its {wanted} pods so far")
            }
            Self::PredecessorNotReady(earlier) => write!(
                f,
                "would not be replaced while pod {earlier} is not ready, since its StatefulSet creates pods in order. If that pod stays unready, mend it or annotate this one {}=true",
                names::SAFE_TO_EVICT
            ),
            Self::PredecessorNotAvailable => write!(
                f,
                "might not be replaced until every pod of its StatefulSet has been ready for minReadySeconds"
            ),
            Self::SiblingStaysPending(sibling) => {
                write!(
                    f,
                    "might get no running successor: pod {sibling} of the same controller is not being scheduled"
                )
            }
            Self::LastReplica(why) => write!(
                f,
                "is its workload's only ready pod, and its successor cannot start first: {why}. To accept the downtime, annotate it {}=true (drain.blockOn.lastReplica)",
                names::SAFE_TO_EVICT
            ),
            Self::SuccessorNotReady => {
                f.write_str("has no ready successor within its Deployment's progressDeadlineSeconds")
            }
            Self::BudgetSpent(budget) => {
                write!(f, "is covered by disruption budget {budget}, which has none left")
            }
            Self::SeveralBudgets => {
                f.write_str("is covered by more than one disruption budget, so the API refuses to evict it")
            }
        }
    }
}
