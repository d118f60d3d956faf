//! Problems around a policy that its administrator should know about.

use std::collections::BTreeMap;

use super::{
    Inputs,
    context::PassContext,
    groups::{GroupView, Groups},
    scale_down::Decisions,
    stage::PassStage,
};
use crate::{
    api::AutoscalingPolicy,
    model::{AutoscalerEvidence, Node, Resource},
};

/// How many examples fit in a condition's message.
const MAX_EXAMPLES: usize = 5;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PolicyConcerns {
    pub other_autoscaler: Option<AutoscalerEvidence>,
    /// The error of a failed write to a node that should be removed, if there is one.
    pub write_failure: Option<String>,
    /// A message that names the cluster's objects that cannot be decoded.
    pub unreadable: Option<String>,
    pub idle_limit: Option<String>,
}

impl PolicyConcerns {
    pub(super) fn of(policy: &AutoscalingPolicy, context: &PassContext<'_>, decisions: &Decisions) -> Self {
        let (inputs, groups) = (context.inputs, &context.groups);
        let active = groups.of_policy_in(policy, PassStage::Active);
        let should_go = |node: &Node| {
            decisions.unneeded.contains(&node.name)
                || inputs.begun.contains_key(&node.name)
                || node.replace_diagnosis().is_some()
        };
        let nodes = active.take_while(|_| !inputs.write_failures.is_empty()).flat_map(GroupView::nodes);
        let mut failures =
            nodes.filter_map(|(node, _)| inputs.write_failures.get(&node.name).filter(|_| should_go(node)));
        Self {
            other_autoscaler: inputs.evidence_for(policy),
            write_failure: failures.next().map(|failure| failure.message.clone()),
            unreadable: unreadable(inputs),
            idle_limit: idle_limit(policy, groups),
        }
    }
}

pub(super) fn unreadable(inputs: &Inputs<'_>) -> Option<String> {
    let mut all = inputs.cluster.unreadable.values().flat_map(BTreeMap::values);
    let examples: Vec<_> = all.by_ref().take(MAX_EXAMPLES).map(String::as_str).collect();
    let more = Some(all.count()).filter(|more| *more > 0).map(|more| format!("; and so do {more} more"));
    (!examples.is_empty()).then(|| examples.join("; ") + &more.unwrap_or_default())
}

/// A warning about a limit on a resource that none of the policy's nodes has or would have. Such a limit is most likely
/// mistyped.
pub(super) fn idle_limit(policy: &AutoscalingPolicy, groups: &Groups<'_>) -> Option<String> {
    let own = || groups.of_policy(policy);
    own().find(|group| group.expected.node.is_some())?;
    let has = |group: &GroupView<'_>, resource: &Resource| {
        group.expected.allocatable.contains_key(resource)
            || group.expected.resources().get(resource) > 0
            || group.nodes().any(|(node, _)| node.allocatable.get(resource) > 0)
    };
    let name = policy
        .spec
        .limits
        .resources
        .keys()
        .find(|name| !own().any(|group| has(group, &name.as_str().into())))?;
    let known = own().flat_map(|group| group.expected.allocatable.keys()).map(Resource::name);
    let nearest = known
        .min_by_key(|known| strsim::osa_distance(known, name))
        .filter(|it| strsim::osa_distance(it, name) <= 2);
    let fix = nearest
        .map_or("check its spelling, or remove it".into(), |nearest| format!("did you mean {nearest}?"));
    Some(format!(
        "spec.limits.resources.{name} caps nothing, since no group's nodes have that resource: {fix}"
    ))
}
