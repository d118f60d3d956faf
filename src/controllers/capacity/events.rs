//! Turns a plan into events. An event is recorded only when its message has changed, or when it is about to expire.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use crate::{
    api::Time,
    cluster::{Event, EventThrottle, Reason},
    controllers::Context,
    planner::{Plan, StayReason},
};

#[derive(Default)]
pub(super) struct PlanEvents {
    pods: EventThrottle,
    nodes: EventThrottle,
}

impl PlanEvents {
    /// Returns when some event is next due.
    pub(super) fn record(&mut self, context: &Context, old: &Plan, plan: &Plan, now: Time) -> Option<Time> {
        let next = [self.record_on_pods(context, plan, now), self.record_on_nodes(context, plan, now)];
        record_dry_runs(context, old, plan);
        record_ignored_settings(context, old, plan);
        next.into_iter().flatten().min()
    }

    fn record_on_pods(&mut self, context: &Context, plan: &Plan, now: Time) -> Option<Time> {
        const CODE: &str = "NotTriggerScaleUp";
        let mut pods = Vec::new();
        for unplaced in &plan.unplaced {
            let message: Arc<str> = format!("pod didn't trigger scale-up: {unplaced}").into();
            pods.extend(
                unplaced.pods.iter().map(|pod| (pod, Reason { code: CODE, message: message.clone() })),
            );
        }
        let reasons: Vec<_> = pods.iter().map(|(pod, reason)| (&*pod.uid, Some(reason.clone()))).collect();
        let due = self.pods.due(&reasons, now);
        for (pod, reason) in due.now.iter().map(|index| &pods[*index]) {
            context.term.recorder.pod(pod, Event::normal(CODE, &*reason.message));
        }
        due.next
    }

    fn record_on_nodes(&mut self, context: &Context, plan: &Plan, now: Time) -> Option<Time> {
        let reason = |stay: &StayReason| match stay {
            // These reasons last only a moment, and their events would bury the reason that matters.
            StayReason::AwaitsPods | StayReason::Stale | StayReason::Unconfirmed => None,
            _ => Some(Reason { code: stay.reason(), message: stay.to_string().into() }),
        };
        let reasons: Vec<_> =
            plan.stays.iter().map(|(node, stay)| (node.uid.as_str(), reason(stay))).collect();
        let due = self.nodes.due(&reasons, now);
        for (node, stay) in due.now.iter().map(|index| &plan.stays[*index]) {
            context
                .term
                .recorder
                .node(node, Event::normal("NotScaledDown", format!("{}: {stay}", stay.reason())));
        }
        due.next
    }
}

fn record_dry_runs(context: &Context, old: &Plan, plan: &Plan) {
    for (name, report) in &plan.policies {
        let Some(policy) = context.state.policies.get(name) else { continue };
        let before = old.policies.get(name);
        let record =
            |reason, message| context.term.recorder.record(&policy.reference, Event::normal(reason, message));
        for (group, count) in report
            .would_add
            .iter()
            .filter(|(group, count)| before.and_then(|it| it.would_add.get(*group)) != Some(count))
        {
            record("WouldScaleUp", format!("would grow group {group} by {count}"));
        }
        for removal in report
            .would_remove
            .iter()
            .filter(|removal| before.is_none_or(|it| !it.would_remove.contains(removal)))
        {
            record("WouldScaleDown", format!("would remove node {}: it is {}", removal.node, removal.reason));
        }
    }
}

/// Each ignored setting gets an event, because a template's condition names only its first problem.
fn record_ignored_settings(context: &Context, old: &Plan, plan: &Plan) {
    for (name, report) in &plan.templates {
        let recorded: FxHashSet<_> =
            old.templates.get(name).into_iter().flat_map(|report| &report.ignored_settings).collect();
        for (group, problem) in report.ignored_settings.iter().filter(|it| !recorded.contains(it)) {
            let Some(template) = context.state.templates.get(name) else { break };
            let event = Event::warning("SettingIgnored", format!("{group}: {problem}"));
            context.term.recorder.record(&template.reference, event);
        }
    }
}
