//! What it would save to turn on swaps, or to lift one reason for nodes to stay: a forecast for each such change.

use std::{collections::BTreeMap, sync::Arc};

use super::{ANY_DISRUPTIONS, Forecast};
use crate::{
    api::{NodeGroupTemplateSpec, ScaleDownOverrides},
    model::{Handling, Interned, Node, Pod, SafeToEvict},
    planner::{PlannerMemory, StayReason, round_price, scale_down::Blocker},
};

#[derive(Clone, Debug)]
pub struct Saving {
    /// A reason for nodes to stay, `Swaps`, or `All` for all of the changes together.
    pub reason: &'static str,
    /// What the user would do.
    pub change: &'static str,
    pub hourly_savings: f64,
}

type Stays<'s> = Vec<(&'s Arc<Node>, &'s StayReason)>;

impl Forecast {
    /// Each saving is against `settled_cost`, the cost of this forecast once it has settled. The largest comes first.
    pub fn savings(&self, settled_cost: f64) -> Vec<Saving> {
        let stays = self.with_pass(&mut PlannerMemory::long_idle(), |mut searched| searched.all_reasons());
        let mut by_reason = BTreeMap::<_, Stays<'_>>::new();
        for (node, stay) in stays.iter().flat_map(|(node, all)| all.iter().map(move |it| (node, it.cause())))
        {
            change_for(stay).into_iter().for_each(|change| {
                by_reason.entry((stay.reason(), change)).or_default().push((node, stay));
            });
        }
        let saving = |(reason, change), stays: &Stays<'_>, swaps: bool| {
            let mut forecast = self.clone();
            stays.iter().for_each(|(node, stay)| forecast.lift(node, stay));
            if swaps {
                forecast.edit_scale_down(|it| it.replace_with_cheaper = Some(true));
            }
            Saving {
                reason,
                change,
                hourly_savings: round_price(settled_cost - forecast.settle().hourly_cost()).max(0.0),
            }
        };
        let mut savings: Vec<_> =
            by_reason.iter().map(|(names, stays)| saving(*names, stays, false)).collect();
        if !self.swaps_everywhere() {
            savings.push(saving(("Swaps", "set scaleDown.replaceWithCheaper"), &Vec::new(), true));
        }
        savings.sort_by(|a, b| b.hourly_savings.total_cmp(&a.hourly_savings));
        savings.push(saving(("All", "all of these"), &by_reason.into_values().flatten().collect(), true));
        savings
    }

    fn swaps_everywhere(&self) -> bool {
        self.templates.iter().all(|(template, _)| {
            let own = template.spec.scale_down.as_ref().and_then(|it| it.replace_with_cheaper);
            let policy = self.policies.get(&template.spec.policy_name);
            own.unwrap_or_else(|| policy.is_some_and(|it| it.spec.scale_down.replace_with_cheaper))
        })
    }

    fn lift(&mut self, node: &Node, stay: &StayReason) {
        match stay {
            StayReason::Disabled => self.edit_scale_down(|it| it.enabled = Some(true)),
            StayReason::Utilized { .. } => {
                self.edit_scale_down(|it| it.utilization_threshold_percent = Some(100))
            }
            StayReason::MinSize(_) => {
                self.edit_templates(|it| it.min_size = None);
                self.groups_mut().for_each(|it| Arc::make_mut(&mut it.group).min_size = 0);
            }
            StayReason::Annotated(_) => _ = self.cluster.set_node(Node { kept_by: None, ..node.clone() }),
            StayReason::Protected => {
                let instances = self.groups_mut().flat_map(|it| &mut Arc::make_mut(&mut it.group).instances);
                instances.for_each(|instance| instance.protected = false);
            }
            StayReason::ZeroBudget => self.policies.values_mut().for_each(|policy| {
                Arc::make_mut(policy).spec.budgets.retain(|budget| budget.nodes.of(1) > 0);
            }),
            StayReason::NoRoom(_) => {
                self.policies.values_mut().for_each(|policy| Arc::make_mut(policy).spec.headroom.clear());
                self.cluster.buffers.clear();
            }
            StayReason::Blocked(_, Blocker::BudgetSpent(name)) => {
                self.cluster.budgets.get_mut(name).into_iter().for_each(|it| it.allowed = ANY_DISRUPTIONS);
            }
            StayReason::Blocked(pod, Blocker::DoNotDisrupt { .. }) => {
                self.edit_pod(pod, |it| it.do_not_disrupt = None);
            }
            StayReason::Blocked(pod, _) => self.edit_pod(pod, |it| it.safe_to_evict = Some(SafeToEvict::Yes)),
            _ => {}
        }
    }

    fn edit_templates(&mut self, edit: impl Fn(&mut NodeGroupTemplateSpec)) {
        self.templates.iter_mut().for_each(|(template, _)| edit(&mut Arc::make_mut(template).spec));
    }

    /// A template's settings override those of its groups' tags and of its policy.
    fn edit_scale_down(&mut self, edit: impl Fn(&mut ScaleDownOverrides)) {
        self.edit_templates(|spec| edit(spec.scale_down.get_or_insert_default()));
    }

    fn edit_pod(&mut self, pod: &Pod, edit: impl FnOnce(&mut Handling)) {
        let pod = self.cluster.pod(&pod.uid).map_or(pod, |latest| latest).clone();
        let mut handling = Handling::clone(&pod.handling);
        edit(&mut handling);
        self.cluster.set_pod(Pod { handling: Interned::new(handling), ..pod });
    }
}

/// What a user does to lift the reason. `None` if no setting or annotation does.
fn change_for(stay: &StayReason) -> Option<&'static str> {
    Some(match stay {
        StayReason::Disabled => "set scaleDown.enabled",
        StayReason::Utilized { .. } => "set scaleDown.utilizationThresholdPercent to 100",
        StayReason::MinSize(_) => "lower the groups' min sizes to 0",
        StayReason::Annotated(_) => "take that annotation off the nodes",
        StayReason::Protected => "take scale-in protection off the instances",
        StayReason::ZeroBudget => "raise the policy's budgets above 0",
        StayReason::NoRoom(pod) if pod.is_placeholder() => "do without headroom",
        StayReason::Blocked(_, Blocker::BudgetSpent(_)) => "let the disruption budgets allow an eviction",
        StayReason::Blocked(_, Blocker::DoNotDisrupt { .. }) => "take that annotation off the pods",
        StayReason::Blocked(
            _,
            Blocker::NotSafeToEvict
            | Blocker::NotReplicated
            | Blocker::CustomController
            | Blocker::SystemPod { .. }
            | Blocker::LocalStorage(_)
            | Blocker::RunsToCompletion
            | Blocker::Job
            | Blocker::Gang
            | Blocker::LastReplica(_),
        ) => "annotate the pods as safe to evict",
        _ => return None,
    })
}
