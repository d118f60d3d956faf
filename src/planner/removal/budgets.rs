//! Counts marked pods against their disruption budgets, across all nodes.
//!
//! A pod that has left its load balancers is as good as evicted, but its budget does not know that.
//! So whatever involves a mark happens in a [`BudgetTurn`], of which the whole cluster has one at a time.

use std::sync::Arc;

use super::{
    Eviction, RemovalView, Reply, Step,
    eviction::{PodAction, Refusal, eviction_of, refusal_in},
};
use crate::model::{Cluster, Pod};

/// A pod's disruption budget, as the model has it.
pub(super) struct BudgetUse<'a> {
    key: &'a str,
    allowed: u32,
    /// How many of the budget's other pods are marked, and not evicted yet.
    pub marked: u32,
}

impl<'a> BudgetUse<'a> {
    pub(super) fn of(pod: &Pod, cluster: &'a Cluster) -> Option<Self> {
        let (key, budget) = cluster.budgets_of(pod).next().filter(|(_, budget)| !budget.exempts(pod))?;
        let draining = cluster.nodes().filter(|(node, _)| node.leaving_since().is_some());
        let others =
            draining.flat_map(|(_, node_entry)| &node_entry.pods).filter(|other| other.uid != pod.uid);
        let marked = others.filter(|other| !other.is_terminating() && cluster.mark_of(other).is_some());
        let marked = marked.filter(|other| budget.covers(other)).count() as u32;
        Some(Self { key, allowed: budget.allowed, marked })
    }

    /// Whether the budget seems to have no room for the pod. The model may lag, so only a turn can tell for sure.
    pub(crate) fn seems_spent(&self) -> bool {
        self.marked >= self.allowed
    }
}

/// One action on one pod, under the lock on disruption budgets.
///
/// It checks the budget against the marks, asks for the eviction or a dry run of it, and then writes the mark.
/// If the budget refuses a pod that is marked, the mark comes off, so that the pod serves again.
#[derive(Clone, Debug)]
pub struct BudgetTurn {
    pub(super) pod: Arc<Pod>,
    pub(super) action: PodAction,
    has_read_budget: bool,
    has_asked_to_evict: bool,
    has_written: bool,
    refusal: Option<Refusal>,
}

impl BudgetTurn {
    pub(super) fn new(pod: &Arc<Pod>, action: PodAction) -> Self {
        let pod = pod.clone();
        Self {
            pod,
            action,
            has_read_budget: false,
            has_asked_to_evict: false,
            has_written: false,
            refusal: None,
        }
    }

    pub(super) fn next_step(&self, removal: &RemovalView<'_>) -> Step {
        let (pod, is_marked) = (&self.pod, removal.mark_on(&self.pod).is_some());
        match &self.refusal {
            Some(Refusal::ByBudget(_)) if is_marked && !self.has_written => return Step::Unmark(pod.clone()),
            Some(refusal) => return Step::EndTurn(Err(refusal.clone())),
            None => {}
        }
        let has_acted = match self.action {
            PodAction::Mark { .. } => self.has_written,
            PodAction::Recheck(_) | PodAction::Evict(_) => self.has_asked_to_evict,
        };
        if has_acted {
            return Step::EndTurn(Ok(()));
        } else if let Some(step) = removal.check_permit().break_value() {
            // The permit may have lapsed during the wait for the lock.
            return step;
        }
        if self.has_asked_to_evict || matches!(self.action, PodAction::Mark { asks_budget: false }) {
            // An earlier leader's clock may have been ahead, and a mark older than the node's does not count.
            return Step::Mark(
                pod.clone(),
                removal.now.max(removal.node.leaving_since().unwrap_or_default()),
            );
        }
        // The budget is read after the marks are counted, so that no eviction escapes both.
        if !self.has_read_budget
            && let Some(budget) = BudgetUse::of(pod, removal.cluster).filter(|budget| budget.marked > 0)
        {
            return Step::ReadBudget { key: budget.key.into(), marked: budget.marked };
        }
        let eviction = eviction_of(pod, removal.settings);
        Step::Evict(vec![match &self.action {
            PodAction::Evict(warning) => {
                Eviction { warning: warning.clone(), awaits_model: is_marked, ..eviction }
            }
            PodAction::Mark { .. } | PodAction::Recheck(_) => Eviction { dry_run: true, ..eviction },
        }])
    }

    /// Adds what came of a step. Returns false if the step and the reply do not belong in a turn.
    pub(super) fn note(&mut self, step: Step, reply: Reply) -> bool {
        let pod = &self.pod;
        match (step, reply) {
            (Step::ReadBudget { key, marked }, Reply::Budget(allowed)) => {
                self.has_read_budget = true;
                let (_, name) = key.split_once('/').unwrap_or_default();
                self.refusal = match allowed {
                    Ok(Some(allowed)) if allowed <= marked => Some(Refusal::ByBudget(format!(
                        "pod {pod} cannot be evicted: disruption budget {name} is spent on pods that are leaving their load balancers"
                    ))),
                    Ok(_) => None,
                    Err(why) => Some(Refusal::Error(why)),
                };
            }
            (Step::Evict(_), Reply::Evictions(mut results)) if results.len() == 1 => {
                self.has_asked_to_evict = true;
                self.refusal = results.pop().and_then(|result| refusal_in(pod, result));
            }
            (Step::Mark(..) | Step::Unmark(_), Reply::PodWritten(result)) => {
                self.has_written = true;
                self.refusal = result.err().map(Refusal::Error).or(self.refusal.take());
            }
            _ => return false,
        }
        true
    }
}
