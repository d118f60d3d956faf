//! What deleting a binding does. Its finalizer comes off in the end, whatever happens.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use chrono::Utc;

use super::{Bindings, Round, Setback};
use crate::{
    api::{DeletionPolicy, TargetGroupBinding, Time},
    balancers::Change,
    cluster::{Event, Stored, key_of},
    controllers::{Context, until},
    planner::targets::Roster,
    queue::{Controller, Outcome},
};

/// How long another binding of the same group gets to claim the rules that it needs.
const HANDOVER: Duration = Duration::from_secs(30);
const POLL_PERIOD: Duration = Duration::from_secs(1);

async fn release(context: &Context, key: &str) -> Outcome {
    match context.state.traffic.bindings.set_finalizer(&context.term.client, key, false).await {
        Ok(()) => Outcome::POSTPONED,
        Err(error) => Setback::from(error).outcome(),
    }
}

/// Lets the binding go, and warns that its targets stay.
pub(super) async fn abandon(
    context: &Context,
    key: &str,
    stored: &Stored<TargetGroupBinding>,
    why: &str,
) -> Outcome {
    if stored.is_held() {
        let message = format!("deleted without deregistering anything: {why}");
        tracing::warn!(binding = key, detail = ?message);
        context.term.recorder.record(&stored.reference, Event::warning("TargetsLeft", message));
    }
    release(context, key).await
}

impl Round<'_> {
    pub(super) async fn delete(&mut self, since: Time, is_stale: bool) -> Outcome {
        if !self.stored.is_held() || !self.is_active() || self.spec.deletion_policy == DeletionPolicy::Keep {
            return release(self.context, self.key).await;
        }
        let result = if is_stale {
            Err(Setback::Deferred(POLL_PERIOD))
        } else {
            self.take_everything_back(since).await
        };
        let Err(setback) = result else { return release(self.context, self.key).await };
        let deadline = since + self.spec.deletion_timeout.get();
        let why = setback.said().map_or("it could not be attended to", |(_, why)| why);
        match setback {
            Setback::Stalled(..) | Setback::GroupMissing(_) => {
                abandon(self.context, self.key, self.stored, why).await
            }
            _ if Utc::now() >= deadline => {
                abandon(
                    self.context,
                    self.key,
                    self.stored,
                    &format!("spec.deletionTimeout has passed: {why}"),
                )
                .await
            }
            _ => {
                self.context.queue.wake_after(Bindings::NAME, self.key, until(deadline));
                setback.outcome()
            }
        }
    }

    async fn take_everything_back(&mut self, since: Time) -> Result<(), Setback> {
        self.permit()?;
        let balancer = self.context.balancers.of(self.spec).await?;
        self.memory.roster = Roster::default();
        self.memory.refused.clear();
        let deregistered = async {
            let group = self.group(&*balancer).await?;
            let mut reading = self.read(&*balancer, &group).await?;
            self.keep_own(&mut reading).await?;
            let mut targets = Roster::default().changes(&reading.healths).deregister;
            self.leave_to_sharers(&mut targets, &mut reading).await;
            self.memory.reading = Some(reading);
            self.send(&*balancer, &group, Change::Deregister, &targets).await?;
            self.memory
                .refused
                .values()
                .next()
                .map_or(Ok(()), |(why, _)| Err(Setback::Failed("TargetsRefused", why.clone())))
        };
        // The rules go even if the group has gone first.
        let missing = match deregistered.await {
            Err(missing @ Setback::GroupMissing(_)) => Err(missing),
            result => Ok(result?),
        };
        let is_unready = |heir: &Arc<TargetGroupBinding>| {
            let memories = self.bindings.memories.lock();
            heir.spec.networking.is_some()
                && memories.get(&key_of(&**heir)).is_none_or(|it| !it.firewall.is_in_place())
        };
        if Utc::now() < since + HANDOVER && self.sharers().iter().any(is_unready) {
            return Err(Setback::Deferred(POLL_PERIOD));
        }
        self.set_openings(&*balancer, &BTreeSet::new()).await?;
        self.hold(|it| it.targets.clear()).await.and(missing)
    }
}
