//! Reads a binding's group, and registers and deregisters its targets.

use std::{sync::Arc, time::Duration};

use super::{
    Memory, Observed, Progress, Reply, RoundError, Step, access,
    memory::GroupReading,
    schedule::{self, RESYNC_SPACING},
    sharing,
};
use crate::{
    api::{DeletionPolicy, Time},
    model::{Target, TargetGroup, TargetHealth},
    planner::targets::{BackendStatus, Changes, changes},
};

/// After this long, a sync that keeps yielding to more urgent work goes ahead.
const MAX_DEFERRAL: Duration = Duration::from_secs(300);

/// The stages of one sync, in order. Each is named for what it does with the reply to the step before it.
pub(super) enum TargetSync {
    Start,
    PassRateLimit,
    SetFinalizer,
    ReadHealth(Arc<TargetGroup>),
    TakeReading(Arc<TargetGroup>, Time),
    Decide(GroupReading),
    Register(Changes),
    Deregister(Vec<Target>),
    /// Holds the error of the registration, which is reported once the deregistration has been tried.
    PruneRecord(Option<RoundError>),
    End,
}

type SyncProgress = Result<Progress<TargetSync>, RoundError>;

impl TargetSync {
    pub(super) fn advance(self, memory: &mut Memory, observed: &Observed<'_>, reply: Reply) -> SyncProgress {
        match (self, reply) {
            (Self::Start, _) => {
                let step = Step::CheckRateLimit(schedule::urgency(memory, observed));
                Ok(Progress::after(step, Self::PassRateLimit))
            }
            (Self::PassRateLimit, Reply::Failed(deferred @ RoundError::Deferred(_)))
                if observed.now < memory.deferred_since.unwrap_or(observed.now) + MAX_DEFERRAL =>
            {
                memory.deferred_since.get_or_insert(observed.now);
                Err(deferred)
            }
            (Self::PassRateLimit, Reply::Done | Reply::Failed(RoundError::Deferred(_))) => {
                memory.deferred_since = None;
                Ok(Progress::to(Self::SetFinalizer))
            }
            (Self::SetFinalizer, Reply::Done) => set_finalizer(memory, observed),
            (Self::ReadHealth(group), Reply::Done) => {
                let step = Step::ReadHealth { arn: group.arn.clone() };
                Ok(Progress::after(step, Self::TakeReading(group, observed.now)))
            }
            (Self::TakeReading(group, at), Reply::Healths(healths)) => {
                Ok(Progress::to(Self::Decide(GroupReading { group, at, healths })))
            }
            (Self::Decide(reading), Reply::Done) => decide(memory, observed, reading),
            (Self::Register(changes), Reply::Done) => Ok(Progress::Continue(
                register(memory, changes.register),
                Self::Deregister(changes.deregister),
            )),
            // A failed registration must not keep the address of a pod that has ended in the group.
            (Self::Deregister(targets), reply) => Ok(Progress::Continue(
                deregister(memory, targets),
                Self::PruneRecord(reply.into_result().err()),
            )),
            (Self::PruneRecord(Some(error)), _) => Err(error),
            (Self::PruneRecord(None), Reply::Done) => Ok(Progress::Continue(prune_record(memory), Self::End)),
            (Self::End, Reply::Done) => Ok(Progress::Done(())),
            (_, reply) => Err(reply.into_error()),
        }
    }
}

/// The finalizer is on before anything is registered, and only where a deletion has something to do.
fn set_finalizer(memory: &Memory, observed: &Observed<'_>) -> SyncProgress {
    let Some(group) = memory.group.clone() else {
        return Ok(Progress::after(Step::FindGroup, TargetSync::SetFinalizer));
    };
    access::check(memory, observed)?;
    let is_wanted = observed.is_active() && observed.spec().deletion_policy == DeletionPolicy::Deregister;
    let step = (is_wanted != observed.has_finalizer).then_some(Step::SetFinalizer(is_wanted));
    Ok(Progress::Continue(step, TargetSync::ReadHealth(group)))
}

/// Compares the reading with the cluster as it is after the read, which may have waited long for the rate limit.
fn decide(memory: &mut Memory, observed: &Observed<'_>, mut reading: GroupReading) -> SyncProgress {
    if !observed.is_fresh {
        return Err(RoundError::Deferred(RESYNC_SPACING));
    }
    access::check(memory, observed)?;
    let spec = observed.spec();
    if memory.record().is_none() && (observed.is_active() || spec.multi_cluster_target_group) {
        return Ok(Progress::after(Step::ReadRecord, TargetSync::Decide(reading)));
    }
    // A new leader learns from the record which pod or node each target stands for.
    let recorded = memory.record().filter(|_| observed.is_active()).map(|record| record.origins.clone());
    for (target, origin) in recorded.unwrap_or_default() {
        memory.desired.origins.entry(target).or_insert(origin);
    }
    memory.desired = memory.resolve(observed.binding, &memory.desired, observed);
    sharing::keep_own_targets(memory, observed, &mut reading.healths);
    let mut changes = changes(&mut memory.desired, &reading.healths);
    sharing::leave_to_sharers(memory, observed, &mut changes.deregister, &mut reading.healths);
    let group = memory.reading.insert(reading).group.clone();
    if !observed.is_active() {
        memory.withheld = changes;
        return Ok(Progress::Done(()));
    }
    let is_due = |target: &Target| changes.register.contains(target) || changes.deregister.contains(target);
    memory
        .refused
        .retain(|target, (_, at)| is_due(target) && observed.now < *at + spec.retry.max_delay.get());
    let step = store_claim(memory, observed, &group, &changes.register);
    Ok(Progress::Continue(step, TargetSync::Register(changes)))
}

/// Stores that this binding serves the group, and with which targets, before any of them is registered.
fn store_claim(
    memory: &mut Memory,
    observed: &Observed<'_>,
    group: &TargetGroup,
    registering: &[Target],
) -> Option<Step> {
    let serving = memory.desired.with_status(BackendStatus::Serving);
    let targets: Vec<_> = serving.chain(registering).cloned().collect();
    let origins = memory.desired.origins.clone().into_iter().collect();
    let epoch = observed.peers.next_epoch(observed.binding, &group.arn);
    memory.store(|record| {
        record.binding.clone_from(&observed.binding.metadata.uid);
        record.epoch = record.epoch.max(Some(epoch));
        record.origins = origins;
        (record.target_type, record.protocol) = (group.kind, Some(group.protocol.clone()));
        match observed.spec().multi_cluster_target_group {
            true => record.targets.extend(targets),
            false => record.targets.clear(),
        }
    })
}

/// Drops the targets that are not registered from the record.
fn prune_record(memory: &mut Memory) -> Option<Step> {
    let healths = memory.healths()?;
    let is_registered = |target: &&Target| healths.get(target).is_some_and(TargetHealth::is_registered);
    let registered = memory.record()?.targets.iter().filter(is_registered).cloned().collect();
    memory.store(|record| record.targets = registered)
}

fn register(memory: &Memory, targets: Vec<Target>) -> Option<Step> {
    let group = memory.reading.as_ref()?.group.clone();
    let node = |target: &Target| memory.desired.backends.get(target)?.node.clone();
    Some(Step::Register { group, targets: to_send(memory, targets, node)? })
}

pub(super) fn deregister(memory: &Memory, targets: Vec<Target>) -> Option<Step> {
    let reading = memory.reading.as_ref()?;
    let zone = |target: &Target| reading.healths.get(target)?.zone.clone();
    Some(Step::Deregister { group: reading.group.clone(), targets: to_send(memory, targets, zone)? })
}

/// The targets that were not refused lately, each with its `detail`. `None` if no target is left.
fn to_send<T>(
    memory: &Memory,
    targets: Vec<Target>,
    detail: impl Fn(&Target) -> T,
) -> Option<Vec<(Target, T)>> {
    let targets = targets.iter().filter(|target| !memory.refused.contains_key(target));
    let targets: Vec<_> = targets.map(|target| (target.clone(), detail(target))).collect();
    (!targets.is_empty()).then_some(targets)
}
