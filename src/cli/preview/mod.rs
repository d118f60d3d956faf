//! `tidegate plan` and `tidegate explain`: what the planner would decide for files or a cluster. Nothing is changed.

mod checks;
pub(super) mod command;
mod explain;
mod report;
mod scenario;
mod settled;

use std::sync::Arc;

use chrono::Utc;
use kube::ResourceExt;

use self::scenario::Scenario;
use super::table::{counted, first_few};
use crate::{
    api::{AutoscalingPolicy, Mode, NodeGroupTemplate, Pause, names},
    planner::{Inputs, TemplateState},
};

/// Which resources a preview lets act.
#[derive(Clone, Copy, PartialEq)]
enum Acting {
    /// Those that the operator does.
    AsStated,
    /// All of them, since a user plans for a DryRun resource to see what it would do.
    All,
}

/// The reason of a policy that is stalled beside Cluster Autoscaler.
const GIVES_WAY: &str = "ClusterAutoscalerActive";

/// Why a template's groups are not changed.
struct Inactive {
    reason: &'static str,
    /// Such as "policy default is in DryRun".
    message: String,
}

impl Scenario {
    fn inputs(&self, acting: Acting) -> Inputs<'_> {
        let policy = |(name, policy): (&String, &AutoscalingPolicy)| {
            let mut policy = policy.clone();
            if acting == Acting::All {
                policy.spec.mode = Mode::Active;
                policy.annotations_mut().remove(names::PAUSED);
            } else if gives_way(&policy) {
                policy.spec.mode = Mode::DryRun;
            }
            (name.clone(), Arc::new(policy))
        };
        let template = |(name, template): (&String, &NodeGroupTemplate)| {
            let mut template = template.clone();
            if acting == Acting::All {
                template.spec.mode = Mode::Active;
            }
            TemplateState { template: Arc::new(template), groups: self.groups.get(name).cloned() }
        };
        let policies = self.policies.iter().map(policy).collect();
        Inputs::for_preview(
            &self.cluster,
            policies,
            self.templates.iter().map(template).collect(),
            Utc::now(),
        )
    }

    /// Why the operator changes none of the template's groups.
    fn why_inactive(&self, template: &str) -> Option<Inactive> {
        let spec = &self.templates.get(template)?.spec;
        let (name, policy) = self.policies.get_key_value(&spec.policy_name)?;
        let (reason, message) = match (policy.spec.mode, spec.mode) {
            (Mode::DryRun, _) => ("DryRun", format!("policy {name} is in DryRun")),
            (_, Mode::DryRun) => ("DryRun", format!("template {template} is in DryRun")),
            _ if policy.pause() == Some(Pause::All) => ("Paused", format!("policy {name} is paused")),
            _ if gives_way(policy) => (GIVES_WAY, format!("policy {name} gives way to Cluster Autoscaler")),
            _ => return None,
        };
        Some(Inactive { reason, message })
    }

    /// Says where a plan is not what the operator does.
    fn notes_on_modes(&self) -> Vec<String> {
        let paused = self.policies.iter().filter_map(|(name, policy)| {
            let pause = policy.pause().filter(|pause| *pause != Pause::All)?;
            Some(format!("policy {name} has {} paused", pause.scope()))
        });
        let mut causes: Vec<_> = self
            .templates
            .keys()
            .filter_map(|it| Some(self.why_inactive(it)?.message))
            .chain(paused)
            .collect();
        causes.sort();
        causes.dedup();
        causes.into_iter().map(|cause| format!("{cause}, and this is what it would do otherwise")).collect()
    }
}

/// Only the operator watches Cluster Autoscaler's Lease, so a preview goes by the policy's status.
fn gives_way(policy: &AutoscalingPolicy) -> bool {
    let stalled = policy.status.as_ref().and_then(|status| status.common.condition("Stalled"));
    stalled.is_some_and(|it| it.reason == GIVES_WAY) && !policy.spec.run_beside_cluster_autoscaler
}
