//! Why pods get no node, group by group.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    pod_group::{Need, PodGroup},
    waiting::WaitingPods,
};
use crate::{
    api::Mode,
    model::Pod,
    planner::{GrowthBlocker, Unplaced, context::PassContext, draft::Draft, groups::GroupView},
    simulator::HostId,
};

const INTERRUPTED: &str = "its node is being taken away by its cloud";
const TOO_MANY: &str = "no group can take it, and too many kinds of pod wait to say why for each";

/// Asks the simulator why pods do not fit new nodes. It leaves the draft as it found it.
pub(crate) struct Explainer<'p, 'a> {
    pub context: &'p PassContext<'p>,
    pub draft: &'p mut Draft<'a>,
}

impl Explainer<'_, '_> {
    /// Explains the unplaced pods, with reasons for at most `most` pairs of a pod group and a node group.
    pub(crate) fn unplaced(&mut self, waiting: &WaitingPods, most: usize) -> Vec<Unplaced> {
        let (inputs, groups) = (self.context.inputs, &self.context.groups);
        // A bound pod is reported only if its node is interrupted. Any other removal is called off when room is
        // lacking.
        let must_be_placed = |pod: &Arc<Pod>| {
            pod.node()
                .is_none_or(|name| inputs.cluster.node(name).is_some_and(|it| inputs.is_interrupted(it)))
        };
        let pod_groups = waiting.placement.pod_groups.iter();
        let unplaced: Vec<_> =
            pod_groups.filter(|it| it.need.is_urgent() && it.waiting().iter().any(must_be_placed)).collect();
        let mut reasons = vec![BTreeMap::new(); unplaced.len()];
        for group in groups.iter().filter(|_| !unplaced.is_empty()) {
            let explained = &unplaced[..unplaced.len().min(most / groups.len())];
            let of_group = self.reasons(explained, group);
            for (reasons, reason) in reasons.iter_mut().zip(of_group) {
                reasons.insert(group.cloud.id.name.clone(), reason);
            }
        }
        let unplaced = unplaced.into_iter().zip(reasons).map(|(pod_group, reasons)| Unplaced {
            pods: pod_group.waiting().iter().filter(|pod| must_be_placed(pod)).cloned().collect(),
            remark: (pod_group.need == Need::Displaced)
                .then(|| INTERRUPTED.into())
                .or_else(|| self.caveat(pod_group))
                .or_else(|| (reasons.len() < groups.len()).then(|| TOO_MANY.into())),
            reasons,
        });
        let ignored = waiting
            .ignored
            .iter()
            .map(|(index, host)| self.ignored(&waiting.placement.pod_groups[*index], *host));
        unplaced.chain(waiting.held.iter().cloned()).chain(ignored).collect()
    }

    /// Why each of these groups would add no node for one more such pod.
    pub(crate) fn why_no_node<'g>(
        &mut self,
        pod: &Arc<Pod>,
        groups: impl Iterator<Item = &'g GroupView<'g>>,
    ) -> Unplaced {
        let pod_group = PodGroup::new(Need::Optional, self.draft.simulation.rules(pod), vec![pod.clone()]);
        let mut reasons = BTreeMap::new();
        for group in groups {
            reasons.extend(
                self.reasons(&[&pod_group], group).pop().map(|reason| (group.cloud.id.name.clone(), reason)),
            );
        }
        let remark = reasons.is_empty().then(|| "there is no group to add a node to".into());
        Unplaced { pods: pod_group.pods, reasons, remark }
    }

    /// For each pod group, why the group adds no node for it.
    fn reasons(&mut self, pod_groups: &[&PodGroup], group: &GroupView<'_>) -> Vec<String> {
        let mut misfits = vec![None; pod_groups.len()];
        // For each pod group, how many of the group's zones would take it.
        let mut suitable = vec![0; pod_groups.len()];
        for new in group.expected.in_each_zone() {
            self.draft.with_new_node(new, |draft, host| {
                for (index, pod_group) in pod_groups.iter().enumerate() {
                    match draft.simulation.explain(&pod_group.waiting()[0], &pod_group.rules, host) {
                        Some(misfit) => _ = misfits[index].get_or_insert(misfit),
                        None => suitable[index] += 1,
                    }
                }
            });
        }
        // That a node would not fit the pods is reported before that the group cannot grow.
        let reason = |((pod_group, misfit), suitable): ((&&PodGroup, Option<String>), usize)| match misfit {
            Some(misfit) if suitable == 0 => misfit,
            misfit => self.why_no_growth(pod_group, group, misfit.is_some()),
        };
        pod_groups.iter().zip(misfits).zip(suitable).map(reason).collect()
    }

    fn caveat(&self, pod_group: &PodGroup) -> Option<String> {
        self.context
            .cluster
            .unsimulated(pod_group.sample())
            .map(|need| format!("it uses {need}, which are not simulated"))
    }

    /// Explains pods that the scheduler leaves pending although `host` has room for one.
    fn ignored(&self, pod_group: &PodGroup, host: HostId) -> Unplaced {
        let node = &self.draft.simulation.host(host).node.name;
        let why = self.caveat(pod_group).unwrap_or_else(|| "see its FailedScheduling event".into());
        let placed = pod_group.placed().filter(|(_, host)| self.draft.is_real(*host));
        Unplaced {
            pods: placed.map(|(pod, _)| pod.clone()).collect(),
            reasons: BTreeMap::new(),
            remark: Some(format!(
                "there is room for it, such as on node {node}, but the scheduler does not use it: {why}"
            )),
        }
    }

    /// Why the group adds no node for pods that its node would fit, if only in some of its zones.
    fn why_no_growth(&self, pod_group: &PodGroup, group: &GroupView<'_>, needs_some_zones: bool) -> String {
        let (draft, now) = (&*self.draft, self.context.now());
        let (pod, policy) = (&pod_group.waiting()[0], &group.policy.spec.scale_up);
        let zones =
            group.expected.zones.as_ref().filter(|zones| needs_some_zones || zones.are_domains_of(pod));
        if let Some(blocker) = draft.resize_blocker(group, now) {
            blocker.to_string()
        } else if group.expected.node.is_none() {
            GrowthBlocker::UnknownNodeSize.to_string()
        } else if group.mode == Mode::DryRun {
            "it is not active".into()
        } else if pod.shape.priority < policy.expendable_below_priority {
            format!("pods of a priority below {} are expendable", policy.expendable_below_priority)
        } else if let Some(backoff) = group.shape_backoff(&pod_group.shape, now) {
            backoff.to_string()
        } else if pod.is_placeholder() && group.newest_node_rejects(&pod.shape) {
            "its newest node lacks the labels that were expected of it, or has other taints".into()
        } else {
            let limits = draft.limits(group.policy_name());
            let limit =
                limits.and_then(|it| it.exceeded_by(draft.growth_step(group), &group.expected.resources()));
            let (eligible, _) = pod_group.eligible_count(policy.new_pod_delay.get(), now);
            limit.unwrap_or_else(|| match zones.filter(|_| eligible > pod_group.placed_count()) {
                Some(zones) => format!(
                    "it spans the zones {}, and too many nodes might come in the wrong ones: use a group for each zone",
                    zones.name
                ),
                None => "the pod is younger than its scale-up delay".into(),
            })
        }
    }
}
