//! Keeps a bad image from rolling through a group.
//!
//! A roll replaces one node at a time until a machine that was launched since it began is usable, passes its probes,
//! and has run moved pods that stayed ready. If such a node or pod fails, the roll stops.

use std::{sync::Arc, time::Duration};

use super::{
    config::GroupConfig,
    inventory::{Inventory, Machine, MachineState},
    outdated::OutdatedNodes,
};
use crate::{
    api::{NodeGroupTemplate, Phase, RemovalReason, RemovalRecord, Time, to_the_second},
    model::{InstanceState, Ledger, Node, OwnerKind, Pod, Trial, TrialResult},
    planner::{Inputs, clock::Clock, health::ProbeVerdict, memory::GroupMemory},
};

/// How long moved pods must stay ready. A pod without a readiness probe is ready until it first crashes.
const SOAK: Duration = Duration::from_secs(30);
/// How long a passed trial counts. What a launch template launches can change without a new version.
const PROOF_LASTS: Duration = Duration::from_secs(24 * 3600);
/// After a passed trial, the roll stops once this many new nodes fail, if they are also a tenth of all new nodes.
const LATE_FAILURES: usize = 2;
/// Keeps a ledger far below a ConfigMap's 1 MiB.
const MAX_OWNERS: usize = 1024;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum TrialState {
    /// No roll is under way.
    None,
    /// No new node has proved itself yet. The text says what the trial waits for, if anything.
    Running(Option<String>),
    Passed,
    Failed(String),
}

impl TrialState {
    /// Whether the group's new nodes are under suspicion, so that no other group's pods are to be moved there.
    pub(crate) fn casts_doubt(&self) -> bool {
        matches!(self, Self::Running(_) | Self::Failed(_))
    }
}

enum Finding {
    /// The text completes "waiting for".
    Awaited(String),
    Failure(String),
}

/// The step of a group's survey that begins, judges and ends the trial.
pub(super) struct TrialReview<'s, 'a> {
    pub config: &'s GroupConfig<'a>,
    pub machines: &'s Inventory<'a>,
    pub outdated: &'s OutdatedNodes<'a>,
    pub inputs: &'s Inputs<'s>,
    pub clock: &'s Clock,
}

impl<'s, 'a> TrialReview<'s, 'a> {
    pub(super) fn follow(&self, ledger: &mut Ledger, memory: &mut GroupMemory) -> TrialState {
        let definition = &ledger.definition;
        ledger.trial.take_if(|trial| trial.definition != definition.digest || self.is_spent(trial));
        if ledger.trial.is_none() {
            ledger.trial = self.draining().map(|(_, record)| record.since).min().map(|since| Trial {
                definition: definition.digest.clone(),
                since: since.max(definition.since.unwrap_or(since)),
                owners: Default::default(),
                result: None,
            });
        }
        let Some(trial) = &mut ledger.trial else { return TrialState::None };
        let findings: Vec<_> =
            self.new_machines(trial.since).filter_map(|it| self.judge_machine(it, trial)).collect();
        let has_findings = !findings.is_empty();
        let awaited = match trial.result {
            None => self.run(trial, findings, memory),
            Some(TrialResult { failure: None, .. }) => {
                self.watch_late_failures(trial, findings);
                None
            }
            Some(_) => None,
        };
        if awaited.is_none() && self.is_over(trial, has_findings, memory) {
            ledger.trial = None;
            return TrialState::None;
        }
        match &trial.result {
            None => TrialState::Running(awaited),
            Some(TrialResult { failure: None, .. }) => TrialState::Passed,
            Some(TrialResult { failure: Some(failure), at }) => TrialState::Failed(format!(
                "{failure}. Mend what the group launches, or to try again run: kubectl annotate --overwrite nodegrouptemplate {} {}={}",
                self.config.template_name(),
                NodeGroupTemplate::RESUME_ROLL,
                to_the_second(*at)
            )),
        }
    }

    /// The annotation holds the time of one failure, so that it cannot also excuse a later one.
    fn is_spent(&self, trial: &Trial) -> bool {
        trial.result.as_ref().is_some_and(|TrialResult { at, failure }| match failure {
            None => self.clock.has_passed(*at + PROOF_LASTS),
            Some(_) => self.config.template.resumed_roll() == Some(&to_the_second(*at)),
        })
    }

    /// Whether a trial that waits for nothing has lost its purpose.
    fn is_over(&self, trial: &Trial, has_findings: bool, memory: &mut GroupMemory) -> bool {
        let mut records = self.machines.nodes().filter_map(|(node, _)| node.removal_record.as_deref());
        if !self.config.is_fresh() || records.any(|record| record.reason.is_roll()) {
            return false;
        }
        let is_due = self.outdated.values().any(|it| it.reason.is_some());
        match &trial.result {
            Some(TrialResult { failure: None, .. }) => !is_due && !has_findings,
            // The failed nodes must stay under suspicion, even if the user turns the roll off.
            Some(_) => !is_due && self.new_machines(trial.since).next().is_none(),
            None => {
                // Nodes that cannot leave would otherwise keep the group under suspicion for ever.
                let since = memory.idle_trials.keep_running(self.config.cloud.id.clone(), self.clock.now);
                let is_open = is_due || self.machines.has_any_coming();
                !is_open || self.clock.has_passed(since + self.config.settings.refresh.ready_timeout.get())
            }
        }
    }

    /// The nodes that the roll is removing, and that may still have pods.
    fn draining(&self) -> impl Iterator<Item = (&'a Arc<Node>, &'a RemovalRecord)> {
        let records =
            self.machines.nodes().filter_map(|(node, _)| Some((node, node.removal_record.as_deref()?)));
        records.filter(|(_, record)| record.reason.is_roll() && record.phase <= Phase::Draining)
    }

    fn new_machines(&self, since: Time) -> impl Iterator<Item = &'s Machine<'a>> + use<'s, 'a> {
        let outdated = self.outdated;
        let is_new = move |machine: &&Machine<'_>| {
            let is_outdated = machine.node.is_some_and(|node| outdated.contains_key(&node.name));
            // A launch time in whole seconds may lie on either side of `since`. An outdated machine came before it.
            machine
                .instance
                .is_some_and(|it| if is_outdated { it.launched >= since } else { it.is_newer_than(since) })
        };
        self.machines.iter().filter(is_new).filter(|machine| machine.state != MachineState::Leaving)
    }

    /// Gives the trial its result if it has one by now. Otherwise returns what it waits for.
    fn run(&self, trial: &mut Trial, mut findings: Vec<Finding>, memory: &mut GroupMemory) -> Option<String> {
        self.note_owners(trial);
        findings.extend(self.pods_on_trial(trial).filter_map(|pod| self.judge_pod(pod, memory)));
        findings.sort_by_key(|finding| matches!(finding, Finding::Awaited(_)));
        match findings.into_iter().next() {
            Some(Finding::Failure(failure)) => self.conclude(trial, Some(failure)),
            Some(Finding::Awaited(what)) => return Some(what),
            None if self.draining().next().is_some() => {}
            None => {
                let mut nodes = self
                    .new_machines(trial.since)
                    .filter(|it| it.state == MachineState::Ready)
                    .filter_map(|it| it.node);
                let proof = nodes.find(|node| {
                    let mut pods = self.inputs.cluster.pods_on(&node.name).iter();
                    pods.any(|pod| pod.is_workload() && is_successor(pod, trial))
                })?;
                let since = memory.soaking.keep_running(self.config.cloud.id.clone(), self.clock.now);
                if !self.clock.has_passed(since + self.soak()) {
                    return Some(format!("the pods on node {} to stay ready", proof.name));
                }
                self.conclude(trial, None);
            }
        }
        None
    }

    fn soak(&self) -> Duration {
        SOAK.min(self.config.settings.refresh.ready_timeout.get())
    }

    fn conclude(&self, trial: &mut Trial, failure: Option<String>) {
        trial.owners.clear();
        trial.result = Some(TrialResult { at: self.clock.now, failure });
    }

    fn watch_late_failures(&self, trial: &mut Trial, findings: Vec<Finding>) {
        let failure = |finding| if let Finding::Failure(failure) = finding { Some(failure) } else { None };
        let failures: Vec<_> = findings.into_iter().filter_map(failure).collect();
        if failures.len() >= LATE_FAILURES && failures.len() * 10 >= self.new_machines(trial.since).count() {
            self.conclude(trial, Some(format!("{} new nodes fail, and {}", failures.len(), failures[0])));
        }
    }

    /// A workload that was broken before its pod moved says nothing about the new node. Nor does a Job's next pod,
    /// or an expendable one, for which no room is made.
    fn note_owners(&self, trial: &mut Trial) {
        let pods = self.draining().flat_map(|(node, _)| self.inputs.cluster.pods_on(&node.name));
        let counts =
            |pod: &&Arc<Pod>| pod.serving.is_ready && pod.shape.priority >= self.config.expendable_below();
        let owners = pods.filter(counts).filter_map(|pod| pod.handling.owner.as_ref());
        let room = MAX_OWNERS.saturating_sub(trial.owners.len());
        trial
            .owners
            .extend(owners.filter(|it| it.kind != OwnerKind::Job).take(room).map(|it| it.uid.to_string()));
    }

    /// The successors of moved pods, wherever they went, since another group may launch the same image. Of a DaemonSet's
    /// pods, only those on this group's up-to-date nodes count.
    fn pods_on_trial<'t>(&'t self, trial: &'t Trial) -> impl Iterator<Item = &'t Arc<Pod>> + use<'t> {
        let cluster = self.inputs.cluster;
        let bound = cluster.nodes().flat_map(|(node, _)| cluster.pods_on(&node.name));
        let workloads = bound.chain(cluster.unbound_pods()).filter(|pod| pod.is_workload());
        let current = self
            .machines
            .nodes_in(MachineState::Ready)
            .filter(|node| !self.outdated.contains_key(&node.name));
        let daemons = current.flat_map(|node| cluster.pods_on(&node.name)).filter(|pod| !pod.is_workload());
        workloads.chain(daemons).filter(|pod| is_successor(pod, trial))
    }

    fn judge_machine(&self, machine: &Machine<'_>, trial: &Trial) -> Option<Finding> {
        let instance = machine.instance?;
        let Some(node) = machine.node else {
            let is_lost = machine.state == MachineState::Lost && instance.state == InstanceState::Alive;
            return is_lost
                .then(|| Finding::Failure(format!("new instance {} did not become a node", instance.id)));
        };
        let fails = |how: &str| Some(Finding::Failure(format!("new node {} {how}", node.name)));
        // A long roll outlives its first new nodes, which is no fault of theirs.
        let outdated = self.outdated.get(&node.name).filter(|it| match it.reason {
            Some(RemovalReason::Expired) => trial.result.is_none(),
            reason => reason.is_some(),
        });
        match (machine.state, self.inputs.probe_verdict(node), outdated) {
            (MachineState::Unready, ..) => fails("is not usable"),
            (_, ProbeVerdict::Failing(probe), _) => fails(&format!("fails probe {probe}")),
            (MachineState::Ready, _, Some(outdated)) => {
                fails(&format!("must be replaced too: {}", outdated.cause))
            }
            (MachineState::Ready, ProbeVerdict::Pending(probe), _) => {
                // A change of a node's conditions starts no pass by itself.
                self.clock.wake_soon();
                let deadline =
                    self.config.deadline(instance) + self.config.settings.refresh.ready_timeout.get();
                match self.clock.has_passed(deadline) {
                    true => fails(&format!("has not passed probe {probe}")),
                    false => Some(Finding::Awaited(format!("node {} to pass probe {probe}", node.name))),
                }
            }
            _ => None,
        }
    }

    fn judge_pod(&self, pod: &Pod, memory: &mut GroupMemory) -> Option<Finding> {
        if pod.serving.is_ready {
            return None;
        }
        let cluster = self.inputs.cluster;
        // A pod that has long been ready may restart once without stopping the roll.
        let unready_since = memory.unready_pods.keep_running(pod.uid.clone(), self.clock.now);
        let deadline =
            (pod.created + self.config.settings.refresh.ready_timeout.get()).max(unready_since + self.soak());
        // A surge is given up at its Deployment's progress deadline, and the pod that shows the fault then goes.
        let predecessors =
            cluster.replicas().surging_beside(pod).filter(|old| old.handling.owner == pod.handling.owner);
        let deadline = predecessors.filter_map(|old| old.surge_deadline(cluster)).fold(deadline, Time::min);
        let place = pod.node().map_or("any node".into(), |node| format!("node {node}"));
        Some(match self.clock.has_passed(deadline) {
            true => Finding::Failure(format!("pod {pod} did not turn ready on {place}")),
            false => Finding::Awaited(format!("pod {pod} to be ready on {place}")),
        })
    }
}

/// Whether the pod stands in for one of a replaced node.
fn is_successor(pod: &Pod, trial: &Trial) -> bool {
    pod.is_newer_than(trial.since)
        && !pod.is_terminating()
        && pod.handling.owner.as_ref().is_some_and(|owner| trial.owners.contains(owner.uid.as_str()))
}
