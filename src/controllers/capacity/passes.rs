//! The two kinds of capacity pass. Both block, so they run off the async threads.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::Dispatcher;
use crate::{
    api::Time,
    controllers::{Context, nominations::Nominator},
    model::{Cluster, GroupId, Symbol},
    planner::{
        Action, GroupChange, Inputs, InterimMemory, NewRemoval, Pass, Permit, Plan, PlannerMemory,
        health::PolicySet,
    },
};

#[derive(Clone)]
pub(super) struct Passes {
    context: Arc<Context>,
    pub dispatcher: Dispatcher,
}

/// What the short passes have done during one long search.
pub(super) struct Interim {
    pub memory: InterimMemory,
    /// When time alone changes what the last short pass decided.
    pub next_pass: Option<Time>,
    has_run: bool,
    grown: BTreeSet<GroupId>,
}

impl Interim {
    pub(super) fn new(memory: InterimMemory) -> Self {
        Self { memory, next_pass: None, has_run: false, grown: BTreeSet::new() }
    }

    pub(crate) fn has_run(&self) -> bool {
        self.has_run
    }

    /// Whether the search would not have chosen this removal, had it known that the node's group has grown since.
    pub(crate) fn contradicts(&self, removal: &NewRemoval) -> bool {
        removal.removal_record.reason.saves() && self.grown.contains(&GroupId::from(&removal.removal_record))
    }
}

impl Passes {
    pub(super) fn new(context: Arc<Context>, dispatcher: Dispatcher) -> Self {
        Self { context, dispatcher }
    }

    /// Orders nodes, hands the planner's memory so far to `orders_sent`, and then searches for savings.
    pub(super) fn full(
        &self,
        cluster: &Cluster,
        memory: &mut PlannerMemory,
        now: Time,
        orders_sent: impl FnOnce(InterimMemory),
    ) -> Plan {
        let inputs = self.observe(cluster, memory, now);
        let (pass, changes) = Pass::scale_up(&inputs, memory);
        self.send(self.context.fleet.reserve(changes, &inputs.templates), &pass);
        orders_sent(pass.interim_memory());
        pass.conclude()
    }

    /// Orders nodes, and returns the permits of the removals under way.
    pub(crate) fn short(
        &self,
        cluster: &Cluster,
        interim: &mut Interim,
        now: Time,
    ) -> BTreeMap<Symbol, Arc<Permit>> {
        let (permits, next_pass) = interim.memory.short_pass(|memory| {
            let inputs = self.observe(cluster, memory, now);
            let (pass, changes) = Pass::scale_up(&inputs, memory);
            let changes = self.context.fleet.reserve(changes, &inputs.templates);
            let growing = changes.iter().filter(|change| matches!(change.action, Some(Action::Grow { .. })));
            interim.grown.extend(growing.map(|change| change.group.clone()));
            self.send(changes, &pass);
            pass.review_removals()
        });
        (interim.next_pass, interim.has_run) = (next_pass, true);
        permits
    }

    /// Hands on the results of a pass's first half.
    fn send(&self, changes: Vec<GroupChange>, pass: &Pass<'_>) {
        self.context.edit_history(|history, loaded| pass.update_history(history, loaded));
        for change in changes {
            self.dispatcher.change_group(pass.entry_for(&change), change);
        }
        Nominator::publish(&self.context, pass.nominations());
    }

    fn observe<'a>(&self, cluster: &'a Cluster, memory: &mut PlannerMemory, now: Time) -> Inputs<'a> {
        let Context { state, term, fleet, began, .. } = &*self.context;
        // While the HealthProbePolicies cannot be watched, nothing would lift a diagnosis, so none is trusted.
        memory.trust_diagnoses_from(if state.health_freshness.is_fresh() { *began } else { Time::MAX_UTC });
        Inputs {
            cluster,
            policies: state.policies.resources(),
            templates: fleet
                .snapshot(state.templates.resources(), |name| state.templates.get(name).is_some()),
            health_policies: PolicySet::new(
                state.health_policies.resources().into_values(),
                BTreeSet::new(),
                *began,
            ),
            begun: self.dispatcher.begun(cluster),
            write_failures: self.dispatcher.write_failures(cluster, now),
            nominations: self.context.nominations.read().clone().unwrap_or_default(),
            other_autoscalers: state.autoscalers.seen(),
            last_outage_ended: term.last_outage_ended,
            now,
        }
    }
}
