//! One pod's way off the node: it gets a successor if it must, is marked, leaves its load balancers, and is evicted.

use std::{
    ops::ControlFlow::{Break, Continue},
    sync::Arc,
    time::Duration,
};

use super::{
    BudgetTurn, Eviction, EvictionResult, Flow, RemovalView, Step,
    budgets::BudgetUse,
    load_balancers::{Deregistration, pod_bindings, timed_out},
    successors::await_successor,
};
use crate::{api::Drain, model::Pod, planner::Notice};

/// What a drain needs of a pod.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum PodNeed {
    /// The removal cannot go on without the pod's eviction.
    MustEvict,
    /// The pod is evicted if it can be.
    MayEvict,
    /// The pod only leaves its load balancers, and ends with the machine.
    Deregister,
}

/// What a reconcile does to a pod.
#[derive(Clone, Debug)]
pub(super) enum PodAction {
    Mark {
        asks_budget: bool,
    },
    /// Asks whether a marked pod's budget would still let it go. The text says what the pod waits for.
    Recheck(String),
    /// With a warning for the pod.
    Evict(Option<Notice>),
}

/// Why a pod cannot move on.
#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    /// The pod's disruption budget has no room for it. Only this refusal takes a pod's mark off.
    ByBudget(String),
    /// Something else that may pass by itself: the API server throttles, or a target group cannot spare the pod.
    NotNow(String),
    Error(String),
}

/// Where a pod stands, once this reconcile has nothing more to do for it.
pub(super) enum PodProgress {
    Evicted,
    /// The text completes "waiting for".
    Awaited(String),
    /// The pod gets no traffic, and is not evicted in this pass. With a warning for the pod.
    Deregistered(Option<Notice>),
    Refused(Refusal),
}

/// Takes the pod as far as it can go. Unless `may_evict`, that stops short of its eviction.
pub(super) fn advance(
    removal: &RemovalView<'_>,
    pod: &Arc<Pod>,
    need: PodNeed,
    may_evict: bool,
) -> Flow<PodProgress> {
    if let Some((action, result)) = removal.observed.actions.get(&pod.uid) {
        return Continue(progress_after(pod, need, action, result));
    }
    let (bindings, mark) = (pod_bindings(removal, pod)?, removal.mark_on(pod));
    let is_required = need == PodNeed::MustEvict;
    // No removal that can wait is worth a target that cannot be replaced.
    let can_wait = pod.is_workload() && is_required && removal.record.reason.can_wait();
    if can_wait && let Some(why) = suspended_binding(removal)? {
        return Continue(PodProgress::Refused(Refusal::NotNow(why)));
    }
    if is_required && let Some(refusal) = await_successor(removal, pod)? {
        return Continue(PodProgress::Refused(refusal));
    }
    let budget = || BudgetUse::of(pod, removal.cluster);
    let take_turn = |action| Break(Step::BeginTurn(BudgetTurn::new(pod, action)));
    let answers = pod.serving.acknowledgements();
    let warning = match mark.map(|mark| Deregistration::of(answers, mark, &bindings, removal)) {
        None if bindings.is_empty() => None,
        None => return take_turn(PodAction::Mark { asks_budget: is_required }),
        Some(Deregistration::Complete(warning)) => warning,
        Some(Deregistration::Overdue(what)) if can_wait && removal.settings.protects_registered_pods() => {
            return Continue(PodProgress::Refused(Refusal::NotNow(format!("pod {pod} has yet {what}"))));
        }
        Some(Deregistration::Overdue(what)) => Some(timed_out(&what, removal.settings)),
        Some(Deregistration::Awaited(what)) => {
            let what = format!("pod {pod} {what}");
            let seems_spent = is_required && budget().is_some_and(|budget| budget.seems_spent());
            return if seems_spent {
                take_turn(PodAction::Recheck(what))
            } else {
                Continue(PodProgress::Awaited(what))
            };
        }
    };
    if !may_evict || need == PodNeed::Deregister {
        Continue(PodProgress::Deregistered(warning))
    } else if mark.is_some() || budget().is_some_and(|budget| budget.marked > 0) {
        take_turn(PodAction::Evict(warning))
    } else {
        // Where no mark is involved, the API server alone enforces the budget.
        Break(Step::Evict(vec![eviction_of(pod, removal.settings)]))
    }
}

fn progress_after(pod: &Pod, need: PodNeed, action: &PodAction, result: &Result<(), Refusal>) -> PodProgress {
    match (action, result) {
        (PodAction::Evict(_), Ok(())) => PodProgress::Evicted,
        (PodAction::Evict(_), Err(_)) if need == PodNeed::MayEvict => PodProgress::Deregistered(None),
        (_, Err(refusal)) => PodProgress::Refused(refusal.clone()),
        (PodAction::Mark { .. }, Ok(())) => {
            PodProgress::Awaited(format!("pod {pod} to leave its load balancers"))
        }
        (PodAction::Recheck(what), Ok(())) => PodProgress::Awaited(what.clone()),
    }
}

/// Names a pod on the node whose binding can neither deregister it nor register a successor.
/// Such a pod keeps the node, so evicting any other would save nothing.
fn suspended_binding(removal: &RemovalView<'_>) -> Flow<Option<String>> {
    let bindings = removal.bindings()?;
    if bindings.is_stale || !bindings.ours.iter().any(|binding| binding.is_suspended) {
        return Continue(None);
    }
    for pod in removal.pods()?.iter().filter(|pod| pod.is_workload()) {
        if let Some(binding) = pod_bindings(removal, pod)?.iter().find(|binding| binding.is_suspended) {
            let key = &binding.key;
            return Continue(Some(format!(
                "pod {pod} has to leave its load balancers, and binding {key} is stalled"
            )));
        }
    }
    Continue(None)
}

/// The longest that the pod gets to stop. The webhook's sleep takes none of the time that the cap allows.
pub(super) fn grace_cap(pod: &Pod, settings: &Drain) -> Option<Duration> {
    Some(settings.max_pod_grace_period?.get() + Duration::from_secs(pod.handling.added_grace_seconds.into()))
}

pub(super) fn eviction_of(pod: &Arc<Pod>, settings: &Drain) -> Eviction {
    // A grace period of zero would delete the pod without waiting for its kubelet.
    let cap = grace_cap(pod, settings).map(|cap| cap.as_secs().max(1));
    let grace_seconds = cap.filter(|cap| *cap < pod.handling.grace_seconds.into());
    Eviction { pod: pod.clone(), dry_run: false, grace_seconds, warning: None, awaits_model: false }
}

pub(super) fn refusal_in(pod: &Pod, result: EvictionResult) -> Option<Refusal> {
    let explain = |why| format!("pod {pod} cannot be evicted: {why}");
    match result {
        // The next list of pods shows what became of a pod that seems to be gone.
        EvictionResult::Accepted | EvictionResult::Gone => None,
        EvictionResult::RefusedByBudget(why) => Some(Refusal::ByBudget(explain(why))),
        EvictionResult::TryLater(why) => Some(Refusal::NotNow(explain(why))),
        EvictionResult::Failed(why) => Some(Refusal::Error(explain(why))),
    }
}
