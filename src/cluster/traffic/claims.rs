//! Which binding may act on a target group. Every replica can tell, without asking the load balancer.

use std::{cmp::Reverse, sync::Arc};

use kube::ResourceExt;

use super::{AwsBinding, Traffic};
use crate::{
    api::{Access, Mode, TargetGroupBinding, TargetGroupBindingSpec, TargetType},
    cluster::key_of,
    model::{OwnedResources, Service, Services, decode::created},
    planner::targets::{Obstacle, service_of},
};

/// A binding's record that it has served a group.
#[derive(PartialEq)]
pub(super) struct Claim {
    binding_uid: String,
    group: String,
    /// Of the bindings that have served one group, the one that took it last has the highest epoch.
    epoch: u64,
    pub target_type: Option<TargetType>,
    pub protocol: Option<String>,
}

impl Claim {
    pub(super) fn of(holdings: OwnedResources) -> Option<Self> {
        Some(Self {
            binding_uid: holdings.binding?,
            group: holdings.group,
            epoch: holdings.epoch?,
            target_type: holdings.target_type,
            protocol: holdings.protocol,
        })
    }
}

/// Whether two specs name one group. Their ARNs decide where both are known, and their names otherwise.
fn is_same_group([(a, a_arn), (b, b_arn)]: [(&TargetGroupBindingSpec, Option<&str>); 2]) -> bool {
    match (a_arn.or(a.target_group_arn.as_deref()), b_arn.or(b.target_group_arn.as_deref())) {
        (Some(a), Some(b)) => a == b,
        _ => a.shares_group_with(b),
    }
}

impl Traffic {
    /// The administrator's rules. A mistake in them leaves the last valid rules in force.
    pub fn access(&self) -> Result<Arc<Access>, String> {
        let mut last_valid = self.last_valid_access.lock();
        match self.access.get(Access::CONFIG_MAP).as_deref() {
            Some(Ok(access)) => Ok(last_valid.insert(access.clone()).clone()),
            Some(Err(mistake)) => last_valid.clone().ok_or_else(|| mistake.clone()),
            // Until the watch has caught up, there may be rules after all.
            None => Ok(Arc::default())
                .inspect(|none| *last_valid = self.freshness.is_fresh().then(|| Arc::clone(none))),
        }
    }

    pub(crate) fn mistake_in_access(&self) -> Option<String> {
        self.access.get(Access::CONFIG_MAP)?.as_ref().clone().err()
    }

    /// Whether we may read both kinds of binding, so that a binding we have not seen does not exist.
    pub(crate) fn knows_every_binding(&self) -> bool {
        self.forbidden_kinds.read().is_empty()
    }

    /// The key of a binding of AWS's that names the same group. `arn` is the group's, once it is known.
    ///
    /// A namespace without access to a group cannot take it from a binding that has served it.
    pub(crate) fn conflicting_aws_binding(
        &self,
        binding: &TargetGroupBinding,
        arn: Option<&str>,
    ) -> Option<String> {
        let (access, has_served) = (self.access(), self.claim_of(binding).is_some());
        let counts = |aws_binding: &AwsBinding| {
            !has_served
                || binding.metadata.namespace.as_ref() == Some(&aws_binding.namespace)
                || access
                    .as_ref()
                    .is_ok_and(|it| it.refusal(&aws_binding.namespace, &aws_binding.spec, arn).is_none())
        };
        let theirs = self.aws_bindings.read();
        let aws_binding = theirs
            .iter()
            .find(|(_, it)| is_same_group([(&binding.spec, arn), (&it.spec, None)]) && counts(it));
        aws_binding.map(|(key, _)| key.clone())
    }

    /// The keys of the bindings, present or not, whose record says that they have served a group.
    pub(crate) fn claimants(&self) -> Vec<String> {
        self.claims.keys()
    }

    pub(crate) fn is_claimant(&self, key: &str) -> bool {
        self.claims.read().contains_key(key)
    }

    pub(super) fn claim_of(&self, binding: &TargetGroupBinding) -> Option<Arc<Claim>> {
        let claim = self.claims.get(&key_of(binding));
        claim.filter(|claim| binding.metadata.uid.as_ref() == Some(&claim.binding_uid))
    }

    /// The epoch that puts a binding ahead of every binding that has served its group and cannot share the group with it.
    pub(crate) fn next_epoch(&self, binding: &TargetGroupBinding, arn: &str) -> u64 {
        let own = key_of(binding);
        let competes = |key: &str| {
            key != own && self.bindings.resource(key).is_none_or(|it| !it.spec.tolerates(&binding.spec))
        };
        let claims = self.claims.read();
        let others = claims.iter().filter(|(key, claim)| claim.group == arn && competes(key));
        others.map(|(_, claim)| claim.epoch).max().unwrap_or(0).saturating_add(1)
    }

    /// Records the ARN that the load balancer gives for a binding's group. `None` means that the group does not exist.
    pub(crate) fn resolve(&self, binding: &TargetGroupBinding, arn: Option<&str>) {
        let arn = arn.map(String::from);
        if self.resolved.write().insert(key_of(binding), arn.clone()) != Some(arn) {
            let key = key_of(binding);
            self.wake("", |other| {
                other.spec.group_name() == binding.spec.group_name() && key_of(other) != key
            });
        }
    }

    /// The ARN that a binding's group name is known to mean.
    fn arn_of(&self, binding: &TargetGroupBinding) -> Option<String> {
        let resolved = self.resolved.read().get(&key_of(binding)).cloned();
        resolved.unwrap_or_else(|| Some(self.claim_of(binding)?.group.clone()))
    }

    fn refusal(&self, binding: &TargetGroupBinding, arn: Option<&str>) -> Option<Obstacle> {
        match self.access() {
            Ok(access) => access.refusal(&binding.namespace()?, &binding.spec, arn).map(Obstacle::NotAllowed),
            Err(mistake) => Some(Obstacle::InvalidAccess(mistake)),
        }
    }

    /// Our other bindings that are allowed to act on the same group. `arn` is the group's, once it is known.
    pub fn bindings_of_same_group(
        &self,
        binding: &TargetGroupBinding,
        arn: Option<&str>,
    ) -> Vec<Arc<TargetGroupBinding>> {
        let mut bindings_of_same_group = self.bindings.find("", |other| {
            other.spec.mode == Mode::Active
                && other.spec.group_name() == binding.spec.group_name()
                && other.metadata.uid != binding.metadata.uid
        });
        bindings_of_same_group.retain(|other| {
            let is_missing = self.resolved.read().get(&key_of(&**other)) == Some(&None);
            let theirs = self.arn_of(other);
            (!is_missing || other.spec.target_group_arn.is_some())
                && is_same_group([(&binding.spec, arn), (&other.spec, theirs.as_deref())])
                && self.refusal(other, theirs.as_deref().or(arn)).is_none()
        });
        bindings_of_same_group
    }

    /// The binding that keeps this one from its group.
    ///
    /// The binding that took the group last keeps it. Without records, a binding with our finalizer has acted and wins,
    /// and after that the oldest wins.
    fn holder(&self, binding: &TargetGroupBinding, arn: Option<&str>) -> Option<Arc<TargetGroupBinding>> {
        let rank = |binding: &TargetGroupBinding| {
            let claim = self.claim_of(binding).filter(|claim| arn.is_none_or(|arn| claim.group == arn));
            let key = key_of(binding);
            let has_finalizer = self.bindings.get_even_if_deleted(&key).is_some_and(|it| it.has_finalizer());
            (Reverse((claim.map(|claim| claim.epoch), has_finalizer)), created(&binding.metadata), key)
        };
        let first = self.bindings_of_same_group(binding, arn).into_iter().min_by_key(|other| rank(other))?;
        (rank(&first) < rank(binding) && !first.spec.tolerates(&binding.spec)).then_some(first)
    }

    /// Why a binding may not act. A binding in DryRun conflicts with no other, so only the access rules can stop it.
    pub fn obstacle(&self, binding: &TargetGroupBinding, arn: Option<&str>) -> Option<Obstacle> {
        let refusal = self.refusal(binding, arn);
        if refusal.is_some() || binding.spec.mode == Mode::DryRun {
            return refusal;
        } else if !self.knows_every_binding() {
            return Some(Obstacle::RivalsUnknown);
        }
        let holder = || self.holder(binding, arn).map(Obstacle::Holder);
        self.conflicting_aws_binding(binding, arn).map(Obstacle::Rival).or_else(holder)
    }

    /// Like [`Self::obstacle`], with the ARN that is known for the binding's group so far.
    pub(crate) fn known_obstacle(&self, binding: &TargetGroupBinding) -> Option<Obstacle> {
        self.obstacle(binding, self.arn_of(binding).as_deref())
    }

    /// Whether a binding has targets that nothing keeps up to date until the administrator acts.
    pub fn is_suspended(&self, binding: &TargetGroupBinding) -> bool {
        // If a Tidegate that wrote no claims served the binding, only the binding's status shows that.
        let had_targets = || {
            let stored = self.bindings.get(&key_of(binding));
            stored.is_some_and(|it| it.status["targets"]["healthy"].as_u64() > Some(0))
        };
        matches!(
            self.known_obstacle(binding),
            Some(Obstacle::InvalidAccess(_) | Obstacle::NotAllowed(_) | Obstacle::RivalsUnknown)
        ) && (self.claim_of(binding).is_some() || had_targets())
    }

    /// The bindings that may have targets, among those whose keys start with `prefix` and whose Service passes `test`.
    pub(crate) fn acting(
        &self,
        prefix: &str,
        test: impl Fn(&TargetGroupBinding, &Service, &Services) -> bool,
    ) -> Vec<Arc<TargetGroupBinding>> {
        let services = self.services.read();
        let mut bindings = self.bindings.find(prefix, |binding| {
            let service = services.all.get(&service_of(binding));
            binding.spec.mode == Mode::Active
                && service.is_some_and(|service| test(binding, service, &services))
        });
        drop(services);
        bindings.retain(|binding| match self.known_obstacle(binding) {
            None | Some(Obstacle::InvalidAccess(_) | Obstacle::RivalsUnknown) => true,
            Some(Obstacle::NotAllowed(_)) => self.is_suspended(binding),
            Some(Obstacle::Rival(_) | Obstacle::Holder(_)) => false,
        });
        bindings
    }
}
