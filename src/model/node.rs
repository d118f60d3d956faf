use super::{Labels, Resources, Symbol, Taint};
use crate::api::{Acknowledgement, Diagnosis, Remedy, Retirement, Time, names};

/// The kubelet's own default.
pub const DEFAULT_POD_SLOTS: i64 = 110;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub name: Symbol,
    pub uid: String,
    pub provider_id: String,
    pub created: Time,
    pub labels: Labels,
    /// A cordon is among them, as the taint that stands for it.
    pub taints: Vec<Taint>,
    /// It is cordoned, and no controller has given it that taint yet.
    pub awaits_cordon_taint: bool,
    pub allocatable: Resources,
    pub readiness: Readiness,
    /// It is not ready for new pods, although its kubelet says Ready and its pods still serve.
    pub is_impaired: bool,
    pub deleting: bool,
    /// The annotation by which its owner asks to keep it.
    pub kept_by: Option<&'static str>,
    /// Someone asks for a little time before its machine ends.
    pub delays_deletion: bool,
    /// We have marked it as a candidate for removal.
    pub marked_unneeded: bool,
    pub retirement: Option<Box<Retirement>>,
    /// It has a retirement annotation that this version cannot read, and so leaves alone.
    pub unreadable_retirement: bool,
    pub acknowledgements: Vec<Acknowledgement>,
    pub diagnosis: Option<Box<Diagnosis>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Readiness {
    #[default]
    Ready,
    NotReady,
    /// Its kubelet has stopped reporting.
    Silent,
}

impl Node {
    /// Its taints as the API has them.
    pub fn stated_taints(&self) -> &[Taint] {
        &self.taints[..self.taints.len().saturating_sub(self.awaits_cordon_taint.into())]
    }

    pub fn has_taint(&self, key: &str) -> bool {
        self.taints.iter().any(|taint| taint.key.as_str() == key)
    }

    /// Whether we or anyone else are removing it.
    pub fn is_leaving(&self) -> bool {
        self.retirement.is_some()
            || self.unreadable_retirement
            || self.deleting
            || self.has_taint(names::TO_BE_DELETED_TAINT)
    }

    /// Its diagnosis, if that is to replace it.
    pub fn condemnation(&self) -> Option<&Diagnosis> {
        self.diagnosis.as_deref().filter(|diagnosis| diagnosis.action == Remedy::Replace)
    }

    /// Since when our removal has had it leave its load balancers.
    pub fn mark(&self) -> Option<Time> {
        Some(self.retirement.as_ref()?.departure.as_ref()?.since)
    }

    /// What a target group knows its machine as.
    pub fn instance_id(&self) -> Option<&str> {
        match self.provider_id.split_once("://")? {
            ("aws", path) => path.rsplit('/').next().filter(|id| id.starts_with("i-")),
            ("simulated", _) => Some(&self.name),
            _ => None,
        }
    }

    /// Whether its kubelet says Ready, so that its pods serve.
    pub fn is_up(&self) -> bool {
        self.readiness == Readiness::Ready || self.is_impaired
    }

    /// Whether it is Ready, with no taint that says otherwise.
    pub fn is_healthy(&self) -> bool {
        self.readiness == Readiness::Ready && !self.taints.iter().any(Taint::marks_unusable)
    }
}
