//! Runs the one cluster-wide capacity pass, which alone orders nodes, spends budgets and starts removals.
//!
//! A pass plans on a snapshot of the model. It sends its orders first, and then searches for savings, which may take
//! seconds. During a long search, short passes on newer snapshots order nodes and renew the removals' permits.
//! Short passes start no removal, so no budget is spent twice.

mod dispatch;
mod events;
mod metrics;
mod passes;
mod trigger;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use chrono::Utc;
use parking_lot::Mutex;
use tokio::{
    sync::oneshot,
    task::JoinError,
    time::{Instant, sleep},
};
pub(crate) use trigger::Trigger;

use self::{
    dispatch::Dispatcher,
    events::PlanEvents,
    passes::{Interim, Passes},
};
use super::{
    CLUSTER, Context, Permits, buffers::Buffers, health::HealthSurvey, history::SharedHistory,
    policy::Policies, removal::Removals, requests::Requests, template::Templates, until,
};
use crate::{
    api::{Mode, Time},
    planner::{Plan, PlannerMemory},
    queue::{Controller, Outcome},
};

/// How long a new leader waits for the history and for its providers' first answers. Until they come, it cannot see
/// what is on order.
const FIRST_READS: Duration = Duration::from_secs(30);
const FIRST_READS_POLL: Duration = Duration::from_millis(20);
/// Short passes begin once a search has run for this long.
const LONG_SEARCH: Duration = Duration::from_millis(50);
/// How often a long search is checked for changes that need a short pass.
const SHORT_PASS_POLL: Duration = Duration::from_millis(5);

pub(super) struct Capacity {
    context: Arc<Context>,
    trigger: Arc<Trigger>,
    passes: Passes,
    /// The planner's memory starts empty in each term, because nothing is known of the time between terms.
    memory: Mutex<PlannerMemory>,
    events: Mutex<PlanEvents>,
    startup: Mutex<Startup>,
}

#[derive(Default)]
struct Startup {
    /// When the providers could first be read.
    since: Option<Instant>,
    has_planned: bool,
}

impl Capacity {
    pub(super) fn new(context: Arc<Context>, trigger: Arc<Trigger>) -> Self {
        let passes = Passes::new(context.clone(), Dispatcher::new(context.clone(), trigger.clone()));
        let (memory, events, startup) = Default::default();
        Self { context, trigger, passes, memory, events, startup }
    }

    /// Takes up the changes that the trigger has gathered. The error is how long to wait for more of them.
    fn begin_pass(&self) -> Result<(), Duration> {
        let Context { state, fleet, history, .. } = &*self.context;
        let Startup { since, has_planned } = &mut *self.startup.lock();
        let is_unread = || {
            matches!(*history.lock(), SharedHistory::Unread)
                || state.templates.resources().keys().any(|name| fleet.may_hide_orders(name))
        };
        if !*has_planned && since.get_or_insert_with(Instant::now).elapsed() < FIRST_READS && is_unread() {
            return Err(FIRST_READS_POLL);
        }
        let policies = state.policies.resources();
        // A policy in DryRun must not cut short the batches of an Active one.
        let windows =
            policies.values().map(|it| (it.spec.mode == Mode::DryRun, it.spec.scale_up.batch_window));
        let (_, window) = windows.min().unwrap_or_default();
        self.trigger.close_batch(window.get())?;
        *has_planned = true;
        Ok(())
    }

    /// Runs a full pass, and short ones beside it if its search is long. Returns when the next pass is due.
    async fn plan(&self, revision: u64) -> Result<Option<Time>, JoinError> {
        let (passes, mut memory) = (self.passes.clone(), std::mem::take(&mut *self.memory.lock()));
        let (orders_sent, search_began) = oneshot::channel();
        let full_pass = self.context.state.model.plan_on_snapshot(move |cluster| {
            let plan = passes.full(cluster, &mut memory, Utc::now(), |memory| _ = orders_sent.send(memory));
            (plan, memory)
        });
        let full_pass = full_pass.await;
        let interim = match search_began.await {
            Ok(memory) => Some(Interim::new(memory)),
            // The pass has panicked, which awaiting it reports.
            Err(_) => None,
        };
        let (ended, interim) = self.keep_up_until(full_pass, interim).await;
        let (mut plan, mut memory) = ended?;

        let permits = Permits { by_node: std::mem::take(&mut plan.permits), revision: Some(revision) };
        let (mut removals, soft_taints) =
            (std::mem::take(&mut plan.removals), std::mem::take(&mut plan.soft_taints));
        let mut next_pass = plan.next_pass;
        match interim?.filter(Interim::has_run) {
            Some(interim) => {
                removals.retain(|removal| !interim.contradicts(removal));
                next_pass = next_pass.into_iter().chain(interim.next_pass).min();
                interim.memory.merge_into(&mut memory);
            }
            None => self.publish_permits(permits),
        }
        *self.memory.lock() = memory;
        // A spec that changed during the search, such as a switch to DryRun, has already asked for a new pass.
        if self.context.state.revision() == Some(revision) {
            self.passes.dispatcher.change_nodes(removals, soft_taints);
        }
        Ok(next_pass.into_iter().chain(self.publish_plan(plan, revision)).min())
    }

    /// Awaits a search, and runs short passes meanwhile if it is long. The search always ends first, even if one of those panics.
    async fn keep_up_until<T>(
        &self,
        search: impl Future<Output = T>,
        mut interim: Option<Interim>,
    ) -> (T, Result<Option<Interim>, JoinError>) {
        let (mut search, mut delay) = (std::pin::pin!(search), LONG_SEARCH);
        loop {
            tokio::select! {
                biased;
                ended = &mut search => return (ended, Ok(interim)),
                () = sleep(delay) => delay = SHORT_PASS_POLL,
            }
            let Some(revision) = self.context.state.revision() else { continue };
            // The first short pass needs no change as its cause: it publishes the permits that the search is holding back.
            let is_due = |interim: &mut Interim| {
                let is_time = interim.next_pass.is_some_and(|next| next <= Utc::now());
                (!interim.has_run() || is_time || self.trigger.is_due()) && self.begin_pass().is_ok()
            };
            if let Some(due) = interim.take_if(is_due) {
                match self.short_pass(due, revision).await {
                    Ok(next) => interim = Some(next),
                    Err(panic) => {
                        self.withdraw_permits();
                        return (search.await, Err(panic));
                    }
                }
            }
        }
    }

    async fn short_pass(&self, mut interim: Interim, revision: u64) -> Result<Interim, JoinError> {
        let passes = self.passes.clone();
        let pass = self
            .context
            .state
            .model
            .plan_on_snapshot(move |cluster| (passes.short(cluster, &mut interim, Utc::now()), interim));
        let (by_node, interim) = pass.await.await?;
        self.publish_permits(Permits { by_node, revision: Some(revision) });
        Ok(interim)
    }

    /// Stores the permits, and wakes the removals that they have news for.
    fn publish_permits(&self, permits: Permits) {
        let Context { queue, permits: published, .. } = &*self.context;
        let old = std::mem::replace(&mut *published.write(), permits.clone());
        changed(&old.by_node, &permits.by_node).for_each(|name| queue.wake(Removals::NAME, name));
        if old.revision != permits.revision {
            permits.by_node.keys().for_each(|name| queue.wake_unless_failing(Removals::NAME, name));
        }
    }

    fn withdraw_permits(&self) {
        self.context.permits.write().revision = None;
    }

    /// Stores the plan, and wakes the controllers that it has news for. Returns when an event is next due.
    fn publish_plan(&self, plan: Plan, revision: u64) -> Option<Time> {
        let plan = Arc::new(plan);
        let (old, old_revision) =
            std::mem::replace(&mut *self.context.plan.write(), (plan.clone(), Some(revision)));
        let next_event = self.events.lock().record(&self.context, &old, &plan, Utc::now());
        metrics::update(&old, &plan);
        let queue = &self.context.queue;
        changed(&old.policies, &plan.policies)
            .for_each(|name| queue.wake_unless_failing(Policies::NAME, name));
        changed(&old.templates, &plan.templates)
            .for_each(|name| queue.wake_unless_failing(Templates::NAME, name));
        changed(&old.replies, &plan.replies).for_each(|name| queue.wake(Requests::NAME, name));
        changed(&old.buffers, &plan.buffers).for_each(|name| queue.wake(Buffers::NAME, name));
        if (&old.repairs, &old.ending) != (&plan.repairs, &plan.ending) {
            HealthSurvey::wake(queue);
        }
        if old_revision != Some(revision) {
            plan.replies.keys().for_each(|name| queue.wake_unless_failing(Requests::NAME, name));
            plan.buffers.keys().for_each(|name| queue.wake_unless_failing(Buffers::NAME, name));
        }
        next_event
    }
}

/// The keys that were added or removed, or whose values differ.
fn changed<'a, K: Ord, V: PartialEq>(
    old: &'a BTreeMap<K, V>,
    new: &'a BTreeMap<K, V>,
) -> impl Iterator<Item = &'a K> {
    let different = new.iter().filter(|(key, value)| old.get(key) != Some(value)).map(|(key, _)| key);
    different.chain(old.keys().filter(|key| !new.contains_key(key)))
}

#[async_trait]
impl Controller for Capacity {
    const NAME: &'static str = "capacity";
    const WORKERS: usize = 1;

    async fn names(&self) -> Vec<String> {
        vec![CLUSTER.into()]
    }

    async fn reconcile(&self, _: &str) -> Outcome {
        let Some(revision) = self.context.state.revision() else { return Outcome::POSTPONED };
        if let Err(delay) = self.begin_pass() {
            return Outcome::POSTPONED.again_in(delay);
        }
        match self.plan(revision).await {
            Ok(next) => next.map_or(Outcome::DONE, |next| Outcome::DONE.again_in(until(next))),
            Err(panic) => {
                // No removal may go on, and no request be answered, by a plan that cannot be renewed.
                self.withdraw_permits();
                self.context.plan.write().1 = None;
                Outcome::failed("InternalError", format!("a bug in Tidegate: {panic}"))
            }
        }
    }
}
