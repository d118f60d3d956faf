//! The reasons for a node to stay, with their names and messages.

use std::{fmt, sync::Arc};

use super::blocker::Blocker;
use crate::{
    api::{Time, names, to_the_second},
    model::{HeartbeatSource, Pod, Resource, Symbol},
};

/// Why a node is not being removed.
#[derive(Clone, Debug, PartialEq)]
pub enum StayReason {
    Disabled,
    Annotated(&'static str),
    Protected,
    DuplicateProviderId,
    Utilized {
        resource: Resource,
        threshold: u32,
    },
    AwaitsPods,
    /// The scheduler has chosen the node for this pod, or the pod can run nowhere else.
    PodOnItsWay(Arc<Pod>),
    Booked,
    MinSize(u32),
    /// The node's group is atomic, and this other node of the group stays.
    NotWhole(Option<Symbol>),
    /// The node came from an unplanned scale-up, for pods that had just been moved.
    UnplannedScaleUp {
        until: Time,
    },
    /// Two removals of the node were called off for lack of room, or one for want of a successor.
    CalledOffLately {
        until: Time,
    },
    Blocked(Arc<Pod>, Blocker),
    NoRoom(Arc<Pod>),
    /// The node stays for the inner reason, and the text says what prevents a swap. Only a preview reports this,
    /// because it may change too often for events.
    Unswapped(Box<StayReason>, &'static str),
    /// The node's pods are to return to groups of higher priority, and the text says why none of those takes this one.
    /// Only a preview reports this.
    NoPreferredRoom(Arc<Pod>, String),
    /// The node is the destination for the pods of another node.
    Destination,
    NotExamined,
    LeavingByOthers,
    /// This leader's probes have not confirmed yet that the node is broken.
    Unconfirmed,
    AwaitsRoom,
    CannotRelaunch {
        budget: String,
    },
    RepairLoop {
        until: Time,
    },
    DryRun,
    Paused,
    /// A user has asked for the node's removal, and no Active group has it.
    Unmanaged,
    /// The node is to be rotated, and this pod fits nowhere. The text says why no node is added.
    NoReplacement(Arc<Pod>, String),
    /// The text says how the group's new nodes have failed, and how to go on.
    RollStopped(String),
    /// The roll of the group with this name has stopped.
    OtherRollStopped(String),
    // The remaining reasons only delay a removal.
    Unneeded {
        until: Time,
    },
    Cooldown {
        until: Time,
    },
    /// The node's pods would take the room on the new nodes of a running swap.
    AwaitsSwap,
    AwaitsTrial,
    OtherRollout(String),
    Stale,
    GroupBusy(String),
    ClusterUnhealthy,
    /// Something is renewing this object the way that Cluster Autoscaler would.
    OtherAutoscaler(HeartbeatSource),
    /// The last write to the node failed, with this answer from the API server.
    NotWritten(String),
    Budget,
    /// An entry of the policy's budgets allows no node at all to leave.
    ZeroBudget,
}

impl StayReason {
    /// The reason without the remark on swaps.
    pub(crate) fn cause(&self) -> &Self {
        if let Self::Unswapped(stay, _) = self { stay } else { self }
    }

    pub fn reason(&self) -> &'static str {
        match self {
            Self::Disabled => "ScaleDownDisabled",
            Self::Annotated(_) => "ScaleDownDisabledAnnotation",
            Self::Protected => "ScaleInProtected",
            Self::DuplicateProviderId => "DuplicateProviderID",
            Self::Utilized { .. } => "NotUnderutilized",
            Self::AwaitsPods => "AwaitsPods",
            Self::MinSize(_) => "NodeGroupMinSizeReached",
            Self::Blocked(_, blocker) => blocker.reason(),
            Self::Booked => "Booked",
            Self::NotWhole(_) => "AtomicGroup",
            Self::UnplannedScaleUp { .. } => "TookOverspill",
            Self::CalledOffLately { .. } => "CalledOffLately",
            Self::NoRoom(pod) if pod.is_placeholder() => "HoldsHeadroom",
            Self::NoRoom(_) => "NoPlaceToMovePods",
            Self::Unswapped(stay, _) => stay.reason(),
            Self::NoPreferredRoom(..) => "NoRoomInPreferredGroups",
            Self::Destination => "TakesOtherNodesPods",
            Self::NotExamined => "NotExamined",
            Self::LeavingByOthers => "RemovedByOthers",
            Self::Unconfirmed => "NotConfirmed",
            Self::AwaitsRoom => "AwaitsReplacement",
            Self::CannotRelaunch { .. } => "NoRoomWithinBudget",
            Self::RepairLoop { .. } => "ReplacementsBroken",
            Self::DryRun => "DryRun",
            Self::Paused => "Paused",
            Self::Unmanaged => "NotManaged",
            Self::NoReplacement(..) => "NoRoomToReplace",
            Self::RollStopped(_) | Self::OtherRollStopped(_) => "RollStopped",
            Self::AwaitsTrial => "AwaitsTrial",
            Self::OtherRollout(_) => "RolledByOthers",
            Self::Unneeded { .. } => "NotUnneededLongEnough",
            Self::Cooldown { .. } => "RecentScaleUp",
            Self::AwaitsSwap => "AwaitsSwap",
            Self::Stale => "StaleData",
            Self::GroupBusy(_) => "GroupCannotShrink",
            Self::ClusterUnhealthy => "ClusterUnhealthy",
            Self::PodOnItsWay(_) => "PodOnItsWay",
            Self::OtherAutoscaler(_) => "ClusterAutoscalerActive",
            Self::NotWritten(_) => "NodeNotWritten",
            Self::Budget | Self::ZeroBudget => "BudgetSpent",
        }
    }
}

impl fmt::Display for StayReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Disabled => f.write_str("scaleDown.enabled is false"),
            Self::Annotated(key) => write!(f, "it has the annotation {key}"),
            Self::DuplicateProviderId => {
                f.write_str("another node has the same providerID: delete the one that is out of date")
            }
            Self::Protected => f.write_str("its instance has scale-in protection"),
            Self::Utilized { resource, threshold } => {
                write!(f, "its pods request more than {threshold}% of its {resource}")
            }
            Self::AwaitsPods => f.write_str("waiting pods are expected on it"),
            Self::MinSize(size) => write!(f, "its group would fall below its min size of {size}"),
            Self::Blocked(pod, blocker) => write!(f, "pod {pod} {blocker}"),
            Self::Booked => f.write_str("it holds room for a ProvisioningRequest"),
            Self::NotWhole(Some(other)) => write!(f, "its group goes only whole, and node {other} stays"),
            Self::NotWhole(None) => {
                f.write_str("its group goes only whole, and has machines that are coming or going")
            }
            Self::UnplannedScaleUp { until } => write!(
                f,
                "it was added for pods that had just been moved, and they are not moved again until {}",
                to_the_second(*until)
            ),
            Self::CalledOffLately { until } => write!(
                f,
                "its removal was called off for want of room or of a successor, and is not tried again until {}",
                to_the_second(*until)
            ),
            Self::NoRoom(pod) if pod.is_placeholder() && pod.uid.starts_with("buffer/") => {
                write!(f, "the room of CapacityBuffer {pod} fits on no other node")
            }
            Self::NoRoom(pod) if pod.is_placeholder() => {
                write!(f, "headroom {} fits on no other node", pod.name)
            }
            Self::NoRoom(pod) => write!(f, "pod {pod} fits on no other node"),
            Self::Unswapped(stay, why) => write!(f, "{stay}, and {why}"),
            Self::NoPreferredRoom(pod, why) => {
                write!(f, "pod {pod} can move to no group of higher priority ({why})")
            }
            Self::Destination => f.write_str("it is to take the pods of another node"),
            Self::NotExamined => f.write_str("the search for removable nodes reached its limit first"),
            Self::LeavingByOthers => f.write_str("something other than Tidegate has marked it for removal"),
            Self::Unconfirmed => f.write_str("this leader's probes have yet to confirm that it is broken"),
            Self::AwaitsRoom => f.write_str("a new node for its pods is on its way"),
            Self::CannotRelaunch { budget } => write!(
                f,
                "no node can be added, and disruption budget {budget} does not let its pods all wait for its successor: raise maxSize or the policy's limits"
            ),
            Self::RepairLoop { until } => write!(
                f,
                "replacing its group's nodes does not seem to help, so that is paused until {} or a change to the template",
                to_the_second(*until)
            ),
            Self::DryRun => f.write_str("its group's policy or template is not active"),
            Self::Paused => write!(f, "its policy has the annotation {}", names::PAUSED),
            Self::Unmanaged => {
                f.write_str("it is in no group of a template that is active, so Tidegate cannot remove it")
            }
            Self::NoReplacement(pod, why) => write!(f, "pod {pod} fits on no other node, and {why}"),
            Self::RollStopped(why) => write!(f, "its group's roll has stopped: {why}"),
            Self::OtherRollStopped(group) => write!(
                f,
                "the roll of group {group} has stopped, and no other group of its policy tries a new node until that is mended"
            ),
            Self::AwaitsTrial => {
                f.write_str("it is replaced once the new node that is on trial has proved itself")
            }
            Self::Unneeded { until } => {
                write!(f, "it is unneeded, and can go from {}", to_the_second(*until))
            }
            Self::Cooldown { until } => {
                write!(f, "its group grew lately, and keeps its nodes until {}", to_the_second(*until))
            }
            Self::AwaitsSwap => {
                f.write_str("it is unneeded, and can go once a swap of other nodes has begun to drain them")
            }
            Self::Stale => f.write_str("what is known of its group is out of date"),
            Self::GroupBusy(why) | Self::OtherRollout(why) => f.write_str(why),
            Self::ClusterUnhealthy => f.write_str("too many of the cluster's nodes are unready"),
            Self::PodOnItsWay(pod) => write!(f, "pod {pod} is on its way to it"),
            Self::OtherAutoscaler(place) => {
                write!(f, "{place} is being renewed, so Cluster Autoscaler may be running")
            }
            Self::NotWritten(message) => f.write_str(message),
            Self::ZeroBudget => f.write_str("one of the policy's budgets allows no node to leave now"),
            Self::Budget => f.write_str("as many nodes are leaving as the policy's budgets allow"),
        }
    }
}
