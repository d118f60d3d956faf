//! Whether Cluster Autoscaler is running, judged by the renewals of its Lease and its status ConfigMap.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    time::Duration,
};

use crate::api::{AutoscalingPolicySpec, Time, names};

/// Allows for Cluster Autoscaler's clock being behind ours.
const CLOCK_SKEW: Duration = Duration::from_secs(2);
/// The longest that one renewal of a Lease counts, whatever the Lease says.
const MAX_LEASE: Duration = Duration::from_secs(120);
/// A status ConfigMap states no duration, so each write is valid for three times the gap since the previous write,
/// within these bounds.
const STATUS_LASTS: [Duration; 2] = [Duration::from_secs(60), Duration::from_secs(600)];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum HeartbeatKind {
    Lease,
    ConfigMap,
}

impl HeartbeatKind {
    pub(crate) fn default_name(self) -> &'static str {
        match self {
            Self::Lease => names::CLUSTER_AUTOSCALER_LEASE,
            Self::ConfigMap => names::CLUSTER_AUTOSCALER_STATUS,
        }
    }
}

/// The Lease or ConfigMap that a Cluster Autoscaler may be renewing.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct HeartbeatSource {
    pub kind: HeartbeatKind,
    pub namespace: String,
    pub name: String,
}

impl HeartbeatSource {
    pub(crate) fn named_by(policy: &AutoscalingPolicySpec) -> impl Iterator<Item = Self> {
        policy.cluster_autoscalers.iter().flat_map(|it| {
            [(HeartbeatKind::Lease, &it.lease_name), (HeartbeatKind::ConfigMap, &it.status_config_map_name)]
                .map(|(kind, name)| Self { kind, namespace: it.namespace.clone(), name: name.clone() })
        })
    }

    fn has_default_name(&self) -> bool {
        self.name == self.kind.default_name()
    }
}

impl fmt::Display for HeartbeatSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {}/{}", self.kind, self.namespace, self.name)
    }
}

/// The last renewal, as the Lease or ConfigMap records it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Heartbeat {
    /// The time by the writer's clock, which is trusted only until we have seen a renewal ourselves.
    pub at: Time,
    /// How long the renewal is valid. Only a Lease states a duration.
    pub duration: Option<Duration>,
}

#[derive(Clone, Debug)]
struct Observed {
    heartbeat: Heartbeat,
    seen: Time,
    until: Time,
    is_renewal: bool,
}

/// Evidence that Cluster Autoscaler is running, as one policy judges it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum AutoscalerEvidence {
    /// The heartbeat has its default name in kube-system, or is one that the policy names.
    Running(HeartbeatSource),
    /// The policy names an object that we may not watch, so Cluster Autoscaler may be running unseen.
    Unwatched(HeartbeatSource),
    /// A heartbeat with the default name is being renewed in another namespace. Any team can write one in its own
    /// namespace, so it stops removals but not scale-ups.
    Suspected(HeartbeatSource),
}

impl AutoscalerEvidence {
    pub(crate) fn stops_policy(&self) -> bool {
        !matches!(self, Self::Suspected(_))
    }
}

#[derive(Clone, Debug, Default)]
pub struct OtherAutoscalers {
    observed: BTreeMap<HeartbeatSource, Observed>,
    /// The kinds and names that the API server does not let us watch.
    pub forbidden: BTreeSet<(HeartbeatKind, String)>,
}

impl OtherAutoscalers {
    /// Returns whether a new plan is needed. A renewal that only prolongs the evidence needs none, since a pass is due
    /// anyway when the earlier renewal runs out.
    pub fn observe(&mut self, place: HeartbeatSource, heartbeat: Heartbeat, now: Time) -> bool {
        let last = self.observed.get(&place);
        if last.is_some_and(|last| last.heartbeat == heartbeat) {
            return false;
        }
        let gap = last.and_then(|last| (now - last.seen).to_std().ok()).unwrap_or_default();
        let lasts = heartbeat
            .duration
            .map_or((gap * 3).clamp(STATUS_LASTS[0], STATUS_LASTS[1]), |it| it.min(MAX_LEASE));
        let is_renewal = last.is_some();
        let from = if is_renewal { now } else { heartbeat.at.min(now) };
        let until = from + lasts + CLOCK_SKEW;
        let only_prolongs =
            last.is_some_and(|last| last.is_renewal && now < last.until && last.until <= until);
        self.observed.insert(place, Observed { heartbeat, seen: now, until, is_renewal });
        !only_prolongs
    }

    /// Drops the heartbeat of a Lease that its holder has released, or of a status that Tidegate itself has written.
    /// Returns whether the heartbeat was known.
    pub(crate) fn release(&mut self, place: &HeartbeatSource) -> bool {
        self.observed.remove(place).is_some()
    }

    /// Handles the deletion of the object. That does not stop its writer, so the last renewal must still run out.
    pub fn forget(&mut self, place: &HeartbeatSource, now: Time) {
        self.observed.retain(|known, observed| known != place || now < observed.until);
    }

    pub(crate) fn places(&self) -> impl Iterator<Item = &HeartbeatSource> {
        self.observed.keys()
    }

    /// When the next renewal runs out.
    pub(crate) fn next_expiry(&self, now: Time) -> Option<Time> {
        self.observed.values().map(|observed| observed.until).filter(|until| now < *until).min()
    }

    /// The strongest evidence for this policy. The caller checks `runBesideClusterAutoscaler`.
    pub(crate) fn evidence_for(
        &self,
        policy: &AutoscalingPolicySpec,
        now: Time,
    ) -> Option<AutoscalerEvidence> {
        let live = self.observed.iter().filter(|(_, observed)| now < observed.until);
        let seen = live.filter_map(|(place, observed)| {
            let is_usual = place.has_default_name() && place.namespace == "kube-system";
            if is_usual || HeartbeatSource::named_by(policy).any(|named| named == *place) {
                Some(AutoscalerEvidence::Running(place.clone()))
            } else {
                (place.has_default_name() && observed.is_renewal)
                    .then(|| AutoscalerEvidence::Suspected(place.clone()))
            }
        });
        let unwatched = HeartbeatSource::named_by(policy)
            .filter(|it| self.forbidden.contains(&(it.kind, it.name.clone())));
        seen.chain(unwatched.map(AutoscalerEvidence::Unwatched)).min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn asks_for_no_plan_when_a_renewal_only_prolongs_the_evidence() {
        let mut seen = OtherAutoscalers::default();
        let mut renew = |second, lasts| {
            let place =
                HeartbeatSource { kind: HeartbeatKind::Lease, namespace: "a".into(), name: "b".into() };
            let at = Time::default() + Duration::from_secs(second);
            seen.observe(place, Heartbeat { at, duration: Some(Duration::from_secs(lasts)) }, at)
        };
        assert!(renew(0, 15), "the Lease is new");
        assert!(renew(2, 15), "the first renewal is evidence in any namespace");
        assert!(!renew(4, 15));
        assert!(renew(6, 1), "the evidence ends sooner than was planned for");
        assert!(renew(60, 15), "the evidence had run out");
    }
}
