//! Which bindings concern a new pod. Every replica can tell, from its watches alone.

use std::collections::BTreeSet;

use kube::ResourceExt;

use super::Traffic;
use crate::{model::Labels, planner::targets::Injection};

impl Traffic {
    /// What the bindings need of a new pod with these labels.
    pub(crate) fn injections(&self, namespace: &str, labels: &Labels) -> Vec<Injection> {
        let bindings = self.acting(&format!("{namespace}/"), |_, service, _| {
            service.selector.as_ref().is_some_and(|selector| selector.matches(labels))
        });
        // Without gates, a rollout would replace all of a suspended binding's targets with pods that are not registered.
        let bindings =
            bindings.iter().filter(|it| self.known_obstacle(it).is_none() || self.is_suspended(it));
        bindings
            .filter_map(|binding| match self.claim_of(binding) {
                Some(claim) => Injection::of(binding, claim.target_type, claim.protocol.as_deref()),
                None => Injection::of(binding, None, None),
            })
            .collect()
    }

    /// The namespaces in which a new pod may need something, going by the bindings' specs alone.
    pub(crate) fn namespaces_with_injections(&self) -> BTreeSet<String> {
        let bindings = self.bindings.find("", |binding| Injection::of(binding, None, None).is_some());
        bindings.iter().filter_map(|binding| binding.namespace()).collect()
    }
}
