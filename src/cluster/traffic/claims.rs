//! Which binding may act on a target group. Every replica can tell, without asking the load balancer.

use std::sync::Arc;

use kube::ResourceExt;

use super::Traffic;
use crate::{
    api::{Access, Mode, TargetGroupBinding, TargetGroupBindingSpec},
    cluster::key_of,
    model::{Service, Services, decode::created},
    planner::targets::service_of,
};

/// Why a binding may not act.
pub enum Obstacle {
    /// There are rules, and none that could be read.
    InvalidAccess(String),
    NotAllowed(String),
    /// There is no telling whether AWS's controller has the group.
    RivalsUnknown,
    /// A binding of AWS's, by its key.
    Rival(String),
    /// One of ours.
    Elder(String),
}

impl Traffic {
    /// The administrator's rules. A mistake in them leaves the last sound ones in force.
    pub fn access(&self) -> Result<Arc<Access>, String> {
        let mut sound = self.sound_access.lock();
        match self.access.get(Access::CONFIG_MAP).as_deref() {
            Some(Ok(access)) => Ok(sound.insert(access.clone()).clone()),
            Some(Err(mistake)) => sound.clone().ok_or_else(|| mistake.clone()),
            // Until the watch has caught up, there may be rules after all.
            None => Ok(Arc::default())
                .inspect(|none| *sound = self.freshness.is_fresh().then(|| Arc::clone(none))),
        }
    }

    pub fn mistake_in_access(&self) -> Option<String> {
        self.access.get(Access::CONFIG_MAP)?.as_ref().clone().err()
    }

    /// Whether a binding that is not here does not exist.
    pub fn knows_every_binding(&self) -> bool {
        self.unreadable.read().is_empty()
    }

    /// The key of a binding of AWS's that names the same group.
    pub fn rival_of(&self, spec: &TargetGroupBindingSpec) -> Option<String> {
        let theirs = self.aws_bindings.read();
        theirs.iter().find(|(_, it)| it.spec.shares_group_with(spec)).map(|(key, _)| key.clone())
    }

    fn refusal(&self, binding: &TargetGroupBinding, arn: Option<&str>) -> Option<Obstacle> {
        match self.access() {
            Ok(access) => access.refusal(&binding.namespace()?, &binding.spec, arn).map(Obstacle::NotAllowed),
            Err(mistake) => Some(Obstacle::InvalidAccess(mistake)),
        }
    }

    /// Our other bindings that are allowed to act on the same group. `arn` is the group's, once it is known.
    pub fn sharers(&self, binding: &TargetGroupBinding, arn: Option<&str>) -> Vec<Arc<TargetGroupBinding>> {
        let mut sharers = self.bindings.find("", |other| {
            other.spec.mode == Mode::Active
                && other.spec.shares_group_with(&binding.spec)
                && arn.zip(other.spec.target_group_arn.as_deref()).is_none_or(|(ours, theirs)| ours == theirs)
                && other.metadata.uid != binding.metadata.uid
        });
        sharers.retain(|other| self.refusal(other, arn).is_none());
        sharers
    }

    /// One in DryRun is in nobody's way, and so has only the rules to pass.
    pub fn obstacle(&self, binding: &TargetGroupBinding, arn: Option<&str>) -> Option<Obstacle> {
        let refusal = self.refusal(binding, arn);
        if refusal.is_some() || binding.spec.mode == Mode::DryRun {
            return refusal;
        } else if !self.knows_every_binding() {
            return Some(Obstacle::RivalsUnknown);
        }
        let age = |binding: &TargetGroupBinding| (created(&binding.metadata), key_of(binding));
        let is_elder = |other: &Arc<TargetGroupBinding>| {
            !(other.spec.multi_cluster_target_group && binding.spec.multi_cluster_target_group)
                && age(other) < age(binding)
        };
        let elder =
            || Some(Obstacle::Elder(key_of(&*self.sharers(binding, arn).into_iter().find(is_elder)?)));
        self.rival_of(&binding.spec).map(Obstacle::Rival).or_else(elder)
    }

    /// The bindings that may be registering targets, of those whose keys start so and whose Service passes the test.
    pub fn acting(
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
        // One that is only suspended may have targets still.
        bindings.retain(|binding| {
            matches!(
                self.obstacle(binding, None),
                None | Some(Obstacle::InvalidAccess(_) | Obstacle::RivalsUnknown)
            )
        });
        bindings
    }
}
