//! Which pods keep their node.

use std::{fmt, time::Duration};

use crate::{
    api::{Drain, RemovalReason, Time, names},
    model::{Cluster, OwnerKind, Pod, Protection, Role, SafeToEvict},
};

/// How long past its grace period a terminating pod is still waited for.
const TERMINATION_SLACK: Duration = Duration::from_secs(30);
/// How long a kube-system pod without a disruption budget keeps its node.
const SYSTEM_POD_HOLD: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct EvictionRules {
    pub drain: Drain,
    pub expendable_below: i32,
}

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
    /// It is to finish by itself. Its node can be counted as unneeded meanwhile.
    RunsToCompletion,
    /// It was put on the node during an earlier drain, and so would its replacement be.
    Returns,
    BudgetSpent(String),
    SeveralBudgets,
}

/// Whether a pod has outlived its grace period, as it does when its kubelet is dead.
pub fn is_overdue(pod: &Pod, now: Time) -> bool {
    pod.deadline.is_some_and(|deadline| now >= deadline + TERMINATION_SLACK)
}

impl EvictionRules {
    /// Why a pod must not be evicted, disruption budgets aside.
    pub fn blocker(&self, pod: &Pod, cluster: &Cluster, now: Time) -> Option<Blocker> {
        let handling = &pod.handling;
        if handling.role == Role::Mirror || pod.is_terminating() {
            return None;
        }
        match handling.do_not_disrupt {
            Some(Protection::Always) => return Some(Blocker::DoNotDisrupt { until: None }),
            Some(Protection::For(span)) => {
                let until = pod.started.map(|started| started + span.get());
                if until.is_none_or(|until| now < until) {
                    return Some(Blocker::DoNotDisrupt { until });
                }
            }
            None => {}
        }
        let is_expendable = pod.shape.priority < self.expendable_below;
        if !is_expendable && handling.owner.as_ref().is_some_and(|owner| cluster.lacks(owner)) {
            return Some(Blocker::ControllerNotFound);
        }
        match handling.safe_to_evict {
            _ if handling.role == Role::Daemon => None,
            Some(SafeToEvict::No) => Some(Blocker::NotSafeToEvict),
            Some(SafeToEvict::OnCompletion) => Some(Blocker::RunsToCompletion),
            _ if is_expendable => None,
            Some(SafeToEvict::Yes) => cluster.unsimulated(pod).map(Blocker::Unsimulated),
            None => self.default_blocker(pod, cluster, now),
        }
    }

    /// Why a removal that is under way must be called off for this pod.
    pub fn objection(
        &self,
        pod: &Pod,
        reason: RemovalReason,
        cluster: &Cluster,
        now: Time,
    ) -> Option<String> {
        let is_unexpected = reason == RemovalReason::Empty && pod.is_workload();
        let blocked = self.blocker(pod, cluster, now).map(|blocker| format!("pod {pod} {blocker}"));
        blocked.or_else(|| is_unexpected.then(|| format!("pod {pod} was bound to it")))
    }

    fn default_blocker(&self, pod: &Pod, cluster: &Cluster, now: Time) -> Option<Blocker> {
        let block_on = self.drain.block_on;
        let Some(owner) = &pod.handling.owner else { return Some(Blocker::NotReplicated) };
        let until = pod.created + SYSTEM_POD_HOLD;
        let is_held_system_pod =
            || pod.identity.namespace.as_str() == "kube-system" && now < until && !cluster.has_budget(pod);
        let local_volume =
            || pod.handling.local_volume.as_ref().or_else(|| cluster.storage.local_volume(pod));
        if block_on.custom_controllers && owner.kind == OwnerKind::Custom {
            Some(Blocker::CustomController)
        } else if block_on.system_pods && is_held_system_pod() {
            Some(Blocker::SystemPod { until })
        } else if let Some(volume) = local_volume().filter(|_| block_on.local_storage) {
            Some(Blocker::LocalStorage(volume.to_string()))
        } else {
            cluster.unsimulated(pod).map(Blocker::Unsimulated)
        }
    }
}

impl Blocker {
    /// Cluster Autoscaler's name for it, where it has one.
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
            Self::RunsToCompletion => "WaitingForCompletion",
            Self::BudgetSpent(_) | Self::SeveralBudgets => "NotEnoughPdb",
        }
    }

    /// When it lapses by itself.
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
            Self::BudgetSpent(budget) => {
                write!(f, "is covered by disruption budget {budget}, which has none left")
            }
            Self::SeveralBudgets => {
                f.write_str("is covered by more than one disruption budget, so the API refuses to evict it")
            }
        }
    }
}
