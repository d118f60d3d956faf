//! `tidegate plan` and `tidegate explain`: what the planner would decide for files or a cluster. Nothing is changed.

pub(super) mod command;
mod explain;
mod report;
mod scenario;

use std::{collections::BTreeMap, sync::Arc};

use chrono::Utc;
use kube::ResourceExt;

use self::{explain::Explained, report::Report, scenario::Scenario};
use crate::{
    api::{AutoscalingPolicy, Mode, NodeGroupTemplate, names},
    model::OtherAutoscalers,
    planner::{Inputs, Preview, TemplateState, health::PolicySet},
};

impl Scenario {
    fn report(&self) -> Report {
        Report::new(self.preview(), self.notes.clone())
    }

    /// Plans as if every resource were Active and not paused, since a user previews a DryRun resource to see what it would do.
    fn preview(&self) -> Preview {
        let policy = |(name, policy): (&String, &AutoscalingPolicy)| {
            let mut policy = policy.clone();
            policy.spec.mode = Mode::Active;
            policy.annotations_mut().remove(names::PAUSED);
            (name.clone(), Arc::new(policy))
        };
        let template = |(name, template): (&String, &NodeGroupTemplate)| {
            let mut template = template.clone();
            template.spec.mode = Mode::Active;
            TemplateState { template: Arc::new(template), groups: self.groups.get(name).cloned() }
        };
        Preview::of(&Inputs {
            cluster: &self.cluster,
            policies: self.policies.iter().map(policy).collect(),
            templates: self.templates.iter().map(template).collect(),
            health_policies: PolicySet::default(),
            begun: BTreeMap::new(),
            write_failures: BTreeMap::new(),
            nominations: Arc::default(),
            other_autoscalers: OtherAutoscalers::default(),
            now: Utc::now(),
        })
    }
}

/// Such as `1 node` or `3 nodes`.
fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The first few names, and how many more there are.
fn first_few(names: &[impl AsRef<str>]) -> String {
    let (first, rest) = names.split_at(if names.len() > 3 { 2 } else { names.len() });
    let first = first.iter().map(AsRef::as_ref).collect::<Vec<_>>().join(", ");
    if rest.is_empty() { first } else { format!("{first} and {} more", rest.len()) }
}
