//! A Node, reduced to the fields that decisions read.

use super::{Labels, NodeFeature, Resources, Symbol, Taint};
use crate::api::{Acknowledgement, Diagnosis, Interruption, Remedy, RemovalRecord, Time, names};

/// The kubelet's default for `maxPods`.
pub(crate) const DEFAULT_POD_SLOTS: i64 = 110;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub name: Symbol,
    pub uid: String,
    pub provider_id: String,
    pub created: Time,
    pub labels: Labels,
    /// The node's taints. A cordoned node always has the unschedulable taint here.
    pub taints: Vec<Taint>,
    /// The taints that the model first saw on the node, apart from transient ones.
    pub first_taints: Vec<Taint>,
    /// The node is cordoned, but no controller has added the unschedulable taint yet. The last entry of `taints` stands
    /// in for it.
    pub awaits_cordon_taint: bool,
    pub allocatable: Resources,
    /// The node's `status.declaredFeatures`, sorted.
    pub features: Vec<NodeFeature>,
    pub readiness: Readiness,
    /// The node is not ready for new pods, although its kubelet reports Ready and its pods still serve.
    pub is_impaired: bool,
    pub deleting: bool,
    /// The annotation, if any, by which the user asks to keep the node.
    pub kept_by: Option<&'static str>,
    /// The reason that a user has given in asking for the node's removal.
    pub retire_reason: Option<String>,
    /// The cloud's notice that it will take the machine away.
    pub interruption: Option<Box<Interruption>>,
    /// The node has a `delay-deletion` annotation, which asks for time before its machine is terminated.
    pub delays_deletion: bool,
    /// We have put the soft taint on the node, as a candidate for removal.
    pub has_soft_taint: bool,
    pub removal_record: Option<Box<RemovalRecord>>,
    /// The node has a removal record that this version cannot parse, and therefore leaves alone.
    pub has_unreadable_removal: bool,
    pub acknowledgements: Vec<Acknowledgement>,
    pub diagnosis: Option<Box<Diagnosis>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Readiness {
    #[default]
    Ready,
    NotReady,
    /// The kubelet has stopped reporting.
    Silent,
}

impl Node {
    /// The taints that the API server has, without the stand-in for a cordon.
    pub(crate) fn stated_taints(&self) -> &[Taint] {
        &self.taints[..self.taints.len().saturating_sub(self.awaits_cordon_taint.into())]
    }

    pub(crate) fn is_newer_than(&self, time: Time) -> bool {
        super::is_after(self.created, time)
    }

    pub(crate) fn zone(&self) -> Option<&Symbol> {
        self.labels.named(names::ZONE)
    }

    pub fn has_taint(&self, key: &str) -> bool {
        self.taints.iter().any(|taint| taint.key.as_str() == key)
    }

    /// Whether a node that has just been read equals this one of the model. Only the model knows a node's first taints.
    pub(crate) fn is_same_as(&self, read: Self) -> bool {
        *self == Self { first_taints: self.first_taints.clone(), ..read }
    }

    /// Whether the node had a taint with this key when the model first saw it.
    pub(crate) fn was_born_with(&self, key: &str) -> bool {
        self.first_taints.iter().any(|taint| taint.key.as_str() == key)
    }

    /// Whether Tidegate or anything else is removing the node.
    pub(crate) fn is_leaving(&self) -> bool {
        self.removal_record.is_some()
            || self.has_unreadable_removal
            || self.deleting
            || self.has_taint(names::TO_BE_DELETED_TAINT)
    }

    /// The node's diagnosis, if its action is to replace the node.
    pub fn replace_diagnosis(&self) -> Option<&Diagnosis> {
        self.diagnosis.as_deref().filter(|diagnosis| diagnosis.action == Remedy::Replace)
    }

    /// When our removal asked the node to leave its load balancers.
    pub fn leaving_since(&self) -> Option<Time> {
        Some(self.removal_record.as_ref()?.departure.as_ref()?.since)
    }

    /// The id under which a target group knows the node's machine.
    pub(crate) fn instance_id(&self) -> Option<&str> {
        match self.provider_id.split_once("://")? {
            ("aws", path) => path.rsplit('/').next().filter(|id| id.starts_with("i-")),
            ("simulated", _) => Some(&self.name),
            _ => None,
        }
    }

    /// Whether the kubelet reports Ready, which means that the node's pods can serve.
    pub fn is_up(&self) -> bool {
        self.readiness == Readiness::Ready || self.is_impaired
    }

    /// Whether the node is Ready and has no taint that makes it unusable.
    pub(crate) fn is_healthy(&self) -> bool {
        self.readiness == Readiness::Ready && !self.taints.iter().any(Taint::means_unusable)
    }
}
