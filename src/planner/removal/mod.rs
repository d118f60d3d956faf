//! The steps of one node's removal, as a pure function. Every node leaves this way, whether idle, costly, outdated or broken.
//!
//! # Phases
//!
//! The capacity pass starts a removal by tainting the Node and storing a [record](crate::api::RemovalRecord) on it.
//! The record holds all of the removal's state, so any leader can finish or undo it.
//!
//! ```text
//!            pods listed,           no pod, volume or          pods listed again,
//!            none objects           target is left             the provider agrees
//!   Tainted -------------> Draining ---------------> Terminating -------------> Terminated --> the Node is gone
//!      |                      |                           |                         |
//!      |                      |                           | unless the machine      | only if the machine
//!      |                      |                           | is already ending       | turns out to live on
//!      +----------------------+------> called off <-------+-------------------------+
//! ```
//!
//! | Phase | What happens in it | File |
//! |---|---|---|
//! | `Tainted` | No new pod is scheduled to the node. The capacity pass holds the removal until the node's pods have room elsewhere, until the scheduler has reconnected after an outage, and until pods that it had already assigned have landed | |
//! | `Draining` | The node is labelled to leave its load balancers, and is emptied as described below | `drain` |
//! | `Terminating` | With the group locked, the pods are listed again, and the Node's UID, providerID and record are checked. Then the provider is asked to end that one instance | `termination` |
//! | `Terminated` | The removal waits for the Node to go, and deletes it once both its machine and its kubelet are gone | `termination` |
//!
//! # A drain
//!
//! 1. A workload's last ready pod waits until another is ready on a node that stays. If it can, it starts that successor
//!    itself, by a *surge* (`successors`, and `scale_down/last_replica.rs` for the rules).
//! 2. Each pod that is a load balancer's target is *marked* with an annotation, once a dry run of its eviction passes.
//!    Its bindings deregister it, and answer on the pod (`eviction`, `load_balancers`).
//! 3. A pod is evicted once its own targets and the node's have drained. The largest pods go first.
//! 4. The API server enforces disruption budgets, but does not know that a marked pod has stopped serving.
//!    So removals take turns to count the marks against the budget. A pod that its budget keeps is unmarked (`budgets`).
//! 5. When the workloads have stopped, the removal waits for their volumes to be detached (`volumes`).
//! 6. DaemonSet pods leave their load balancers last, and are then evicted.
//!
//! A node that the cloud is taking away skips these phases, and is emptied in the time that it has (`interruption`).
//!
//! # Calling off
//!
//! Nothing is ever forced. A removal is called off when its permit says so, when a pod or an annotation objects, when the
//! Node's providerID changes, or when evictions or the termination have been refused for `drain.timeout`.
//! One write then undoes what the record lists, and nothing else (`node_edit`). A pod in a surge goes back into its
//! ReplicaSet once its node has no record (`controllers/surges.rs`).
//! `verdict` and `objection` in `scale_down/permits.rs` decide what the permit says.
//!
//! # What keeps it safe
//!
//! - The latest plan must permit the removal before a pod is marked or evicted, and before the machine is ended.
//! - The node and its pods are read from the API server, because the model may lag.
//! - Each phase is recorded, by compare-and-swap, before its first action.
//!
//! # Driving it
//!
//! One reconcile starts with an [`Observed`] that holds only the Node and its permit. The caller asks [`next_step`], carries
//! the [`Step`] out, adds the [`Reply`] with [`Observed::note`], and asks again, until the step is [`Step::Finish`].
//! Reads are steps too, so a reconcile makes only the calls that its decisions need. It may be dropped after any step.

mod bindings;
mod budgets;
mod drain;
mod eviction;
mod interruption;
mod load_balancers;
mod node_edit;
mod observed;
mod step;
mod successors;
mod termination;
mod volumes;

use std::{
    convert::Infallible,
    ops::ControlFlow::{self, Break, Continue},
    sync::Arc,
    time::Duration,
};

pub(crate) use self::budgets::BudgetTurn;
pub use self::{
    bindings::{AwsBindingView, BindingView, Bindings, TargetsRead},
    eviction::Refusal,
    node_edit::NodeEdit,
    observed::Observed,
    step::{Eviction, EvictionResult, RemovalOutcome, Reply, Report, Step, SurgeResult},
};
use super::{Permit, StayReason, Verdict, writer::ProviderError};
use crate::{
    api::{Drain, Phase, RemovalReason, RemovalRecord, Time},
    model::{Cluster, Node, Pod},
};

/// The wait for what should take a moment: a compare-and-swap that lost, or a pass that has yet to see a pod.
const SOON: Duration = Duration::from_millis(500);
/// No reconcile needs this many writes of the record, unless something else keeps changing what is written.
const MAX_SAVES: u32 = 16;

/// `Break` holds the next step. `Continue` means that this part of the removal needs no step, so `?` moves on to the next part.
type Flow<T = ()> = ControlFlow<Step, T>;
/// The flow of a part that always ends in a step.
type Next = Flow<Infallible>;

/// What to do next in a reconcile. `latest` is the node's permit in the latest plan, unless that plan has lapsed.
pub fn next_step(observed: &Observed, cluster: &Cluster, latest: Option<&Permit>, now: Time) -> Step {
    let Observed { node, record, permit, .. } = observed;
    let is_permitted = latest.is_some_and(|latest| latest.verdict == Verdict::Proceed);
    let settings = &permit.rules.drain;
    let situation = RemovalView { observed, node, record, permit, settings, is_permitted, cluster, now };
    let Break(step) = decide(&situation);
    step
}

fn decide(removal: &RemovalView<'_>) -> Next {
    follow_up(removal)?;
    let RemovalView { node, record, permit, .. } = *removal;
    if node.uid != permit.node_uid {
        return retry_soon();
    } else if node.provider_id != record.provider_id {
        return removal.undo("its providerID has changed");
    }
    // The capacity pass wakes a removal when its verdict changes, so a hold needs no timer.
    match (record.phase, &permit.verdict) {
        (Phase::Terminated, _) => termination::await_deletion(removal),
        (_, Verdict::CallOff(why)) => removal.call_off(why),
        (Phase::Tainted, Verdict::Hold(_)) => postpone(None),
        (_, Verdict::Hold(what)) => wait(format!("waiting for {what}"), None),
        (_, Verdict::ReportedHold(what)) => wait(format!("waiting for {what}"), None),
        _ if permit.is_interrupted => interruption::follow(removal),
        // The pass has yet to see that the record says Interrupted.
        _ if record.reason == RemovalReason::Interrupted => postpone(None),
        (Phase::Tainted | Phase::Draining, Verdict::Proceed) => drain::drain(removal),
        (Phase::Terminating, Verdict::Proceed) => termination::terminate(removal),
    }
}

/// Completes what an earlier step of this reconcile began, whatever has changed since.
fn follow_up(removal: &RemovalView<'_>) -> Flow {
    let observed = removal.observed;
    if let Some(why) = &observed.undone {
        return tidy_up(removal, why);
    } else if let Some(error) = &observed.failure {
        return fail(error);
    } else if observed.is_node_gone {
        return Break(Step::Finish(RemovalOutcome::Done));
    }
    termination::follow_up(removal)?;
    observed.turn.as_ref().map_or(Continue(()), |turn| Break(turn.next_step(removal)))
}

/// The pods' marks lapse with the node's record, so a failure to take them off does no harm.
/// A pod in a surge keeps its mark until it is restored, which depends on the answers to that mark.
fn tidy_up(removal: &RemovalView<'_>, why: &str) -> Flow {
    if removal.observed.failure.is_none() && !removal.observed.has_cleared_marks {
        let marked = removal.pods()?.iter().filter(|pod| pod.serving.mark().is_some() && !pod.is_surging());
        let marked: Vec<_> = marked.cloned().collect();
        if !marked.is_empty() {
            return Break(Step::ClearMarks(marked));
        }
    }
    removal.report(Report::CalledOff(why.into()))?;
    Break(Step::Finish(RemovalOutcome::Done))
}

/// Everything that one decision reads.
struct RemovalView<'a> {
    observed: &'a Observed,
    node: &'a Node,
    record: &'a RemovalRecord,
    /// The permit that the reconcile began with.
    permit: &'a Permit,
    settings: &'a Drain,
    /// Whether the latest plan still lets the removal proceed.
    is_permitted: bool,
    cluster: &'a Cluster,
    now: Time,
}

impl<'a> RemovalView<'a> {
    /// The node's pods, as the API server lists them.
    fn pods(&self) -> Flow<&'a [Arc<Pod>]> {
        self.observed.pods.as_deref().map_or(Break(Step::ListPods), Continue)
    }

    fn bindings(&self) -> Flow<&'a Bindings> {
        self.pods()?;
        self.observed.bindings.as_ref().map_or(Break(Step::ListBindings), Continue)
    }

    /// Calls the removal off if the node or a pod objects, and waits if the plan has not covered every pod.
    fn check_pods(&self) -> Flow {
        let pods = self.pods()?;
        let objection =
            |pod: &Arc<Pod>| self.permit.rules.objection(pod, self.record.reason, self.cluster, self.now);
        let annotation = self.node.kept_by.map(|key| StayReason::Annotated(key).to_string());
        if let Some(why) = annotation.or_else(|| pods.iter().find_map(objection)) {
            return self.call_off(&why);
        }
        if pods.iter().any(|pod| pod.is_workload() && !self.permit.pods.contains(&pod.uid)) {
            return retry_soon();
        }
        self.check_permit()
    }

    fn check_permit(&self) -> Flow {
        if self.is_permitted { Continue(()) } else { retry_soon() }
    }

    /// When the pod was marked, if that was during this drain.
    /// A pod's owner can write the annotation too, and a mark in the future must not put off the deadlines.
    fn mark_on(&self, pod: &Pod) -> Option<Time> {
        const CLOCK_SKEW: Duration = Duration::from_secs(60);
        let since = self.node.leaving_since()?;
        pod.serving.mark().filter(|mark| (since..=since.max(self.now + CLOCK_SKEW)).contains(mark))
    }

    /// The record at the start of this phase.
    fn entering(&self, phase: Phase) -> RemovalRecord {
        RemovalRecord { phase, since: self.now, refused_since: None, ..self.record.clone() }
    }

    /// Stores the record, unless it is stored already.
    fn save(&self, record: RemovalRecord) -> Flow {
        if record == *self.record { Continue(()) } else { self.save_and_report(record, Vec::new()) }
    }

    fn save_and_report<T>(&self, record: RemovalRecord, reports: Vec<Report>) -> Flow<T> {
        if self.observed.saves >= MAX_SAVES {
            return retry_soon();
        }
        Break(Step::Save { edit: NodeEdit::saving(self.node, record), reports })
    }

    /// Reports this once in a reconcile.
    fn report(&self, report: Report) -> Flow {
        if self.observed.reported.contains(&report) { Continue(()) } else { Break(Step::Report(report)) }
    }

    /// In `Terminating` the provider may already be ending the machine, so it is asked first.
    fn call_off<T>(&self, why: &str) -> Flow<T> {
        match self.record.phase {
            Phase::Terminating => Break(Step::Spare { why: why.into() }),
            _ => self.undo(why),
        }
    }

    fn undo<T>(&self, why: &str) -> Flow<T> {
        Break(Step::Undo { edit: NodeEdit::undoing(self.node, self.record), why: why.into() })
    }
}

fn postpone<T>(recheck: Option<Duration>) -> Flow<T> {
    Break(Step::Finish(RemovalOutcome::Postponed { recheck }))
}

fn retry_soon<T>() -> Flow<T> {
    postpone(Some(SOON))
}

fn wait<T>(message: impl Into<String>, recheck: Option<Duration>) -> Flow<T> {
    Break(Step::Finish(RemovalOutcome::Waiting { message: message.into(), recheck }))
}

fn fail<T>(error: &ProviderError) -> Flow<T> {
    Break(Step::Finish(RemovalOutcome::after(error)))
}
