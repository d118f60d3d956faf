//! Taints and tolerations.

use std::fmt;

use super::Symbol;
use crate::api::{self, NodeTaint, TaintEffect, TolerationOperator, names};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Taint {
    pub key: Symbol,
    pub value: Symbol,
    pub effect: TaintEffect,
}

impl Taint {
    pub(crate) fn repels(&self, tolerations: &[Toleration]) -> bool {
        self.effect != TaintEffect::PreferNoSchedule
            && !tolerations.iter().any(|toleration| toleration.tolerates(self))
    }

    /// Whether the two taints have the same key and effect, which is how Kubernetes identifies a taint.
    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        self.key == other.key && self.effect == other.effect
    }

    /// Whether the taint means, on any cluster, that the node is not usable yet or is no longer usable.
    pub(crate) fn means_unusable(&self) -> bool {
        const KEYS: [&str; 7] = [
            "node.kubernetes.io/not-ready",
            "node.kubernetes.io/unreachable",
            "node.kubernetes.io/disk-pressure",
            "node.kubernetes.io/network-unavailable",
            "node.cloudprovider.kubernetes.io/uninitialized",
            "node.cloudprovider.kubernetes.io/shutdown",
            "node.cluster.x-k8s.io/uninitialized",
        ];
        KEYS.contains(&self.key.as_str()) || self.is_common_startup_taint()
    }

    /// Whether a well-known agent takes the taint off once it has started on the node.
    fn is_common_startup_taint(&self) -> bool {
        // Cilium and the CSI drivers of several clouds each put this after their own domain.
        self.key.ends_with("/agent-not-ready")
            || self.key.as_str() == "cni.istio.io/not-ready"
            || self.key.starts_with("readiness.k8s.io/")
            || names::STARTUP_TAINT_PREFIXES.iter().any(|prefix| self.key.starts_with(prefix))
    }

    /// Whether the taint describes one node's present state, and so says nothing about a new node of the group.
    pub(crate) fn is_transient(&self) -> bool {
        const PREFIXES: [&str; 9] = [
            names::TERMINATION_HANDLER_PREFIX,
            names::IMPENDING_TERMINATION_TAINT,
            "node.kubernetes.io/",
            names::OWN_PREFIX,
            names::DISRUPTED_TAINT,
            names::OUTDATED_REVISION_TAINT,
            names::STATUS_TAINT_PREFIX,
            names::TO_BE_DELETED_TAINT,
            names::DELETION_CANDIDATE_TAINT,
        ];
        self.means_unusable() || PREFIXES.iter().any(|prefix| self.key.starts_with(prefix))
    }
}

impl From<&NodeTaint> for Taint {
    fn from(taint: &NodeTaint) -> Self {
        Self { key: taint.key.as_str().into(), value: taint.value.as_str().into(), effect: taint.effect }
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(f, "{}{equals}{}:{}", self.key, self.value, self.effect)
    }
}

/// The values of a taint that a toleration covers.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Tolerated {
    Equal(Symbol),
    Above(i64),
    Below(i64),
}

impl Tolerated {
    /// A whole number as Kubernetes writes it: with no plus sign and no leading zero.
    pub(super) fn number(text: &str) -> Option<i64> {
        text.parse().ok().filter(|number: &i64| number.to_string() == text)
    }

    fn covers(&self, value: &Symbol) -> bool {
        match self {
            Self::Equal(own) => own == value,
            Self::Above(bound) => Self::number(value).is_some_and(|number| number > *bound),
            Self::Below(bound) => Self::number(value).is_some_and(|number| number < *bound),
        }
    }
}

/// A pod's toleration. A field that is `None` matches anything.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Toleration {
    pub key: Option<Symbol>,
    pub value: Option<Tolerated>,
    pub effect: Option<TaintEffect>,
}

impl Toleration {
    fn tolerates(&self, taint: &Taint) -> bool {
        self.key.as_ref().is_none_or(|key| *key == taint.key)
            && self.value.as_ref().is_none_or(|value| value.covers(&taint.value))
            && self.effect.is_none_or(|effect| effect == taint.effect)
    }
}

impl From<&api::Toleration> for Toleration {
    fn from(stated: &api::Toleration) -> Self {
        let value = || Tolerated::Equal(stated.value.as_deref().unwrap_or_default().into());
        Self {
            key: stated.key.as_deref().map(Symbol::from),
            value: (stated.operator == TolerationOperator::Equal).then(value),
            effect: stated.effect,
        }
    }
}
