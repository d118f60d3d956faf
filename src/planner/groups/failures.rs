//! Handles failed launches, and notices when another tool reverts a size that we set.

mod reversals;

use std::time::Duration;

use super::{
    config::GroupConfig,
    growth::launch_backoff,
    health::ClusterHealth,
    inventory::{Inventory, Machine, MachineState},
    lookup::NodeLookup,
    registration::never_registered,
    update::GroupUpdate,
};
use crate::{
    api::Time,
    model::{Instance, InstanceState},
    planner::{Action, InstanceToEnd, Notice, clock::Clock, memory::GroupMemory},
};

/// How long this process must itself have seen an instance without a node before terminating it.
const UNREGISTERED_WATCH: Duration = Duration::from_secs(120);
/// How long after a Node has gone a provider may still list a machine that has ended.
const PROVIDER_LAG: Duration = Duration::from_secs(60);
const RECOVERY: &str = "Restart its kubelet so that it registers, or end the machine yourself";

/// The step of a group's survey that backs off after a failure, and cleans up what the failure left.
pub(super) struct Failures<'s, 'a> {
    pub config: &'s GroupConfig<'a>,
    pub machines: &'s Inventory<'a>,
    pub update: &'s mut GroupUpdate,
    pub clock: &'s Clock,
}

impl<'a> Failures<'_, 'a> {
    pub(super) fn handle(mut self, lookup: &NodeLookup<'a>, health: ClusterHealth, memory: &mut GroupMemory) {
        let terminable = self.terminable_instances(lookup, health, memory);
        if self.config.may_change() {
            reversals::follow(self.config, self.update, self.clock.now);
            self.handle_failed_launches(&terminable, self.clock.now);
        }
        self.report_stuck_order();
        if let Some(contest) = reversals::shrink_contest(self.config, self.update) {
            self.update.problems.push(contest.clone());
            // Stopping removals stops repairs too, and a broken node matters more than one more revert.
            if self.machines.nodes().all(|(node, _)| node.replace_diagnosis().is_none()) {
                self.update.removals_stopped.get_or_insert(contest);
            }
        }
    }

    /// Whether the provider has stopped launching machines that it is asked for.
    fn is_unfilled(&self) -> bool {
        self.machines.iter().any(|it| it.instance.is_none() && it.state == MachineState::Lost)
    }

    /// Whether lowering the size to the number of machines puts no node at risk.
    fn can_cancel(&self) -> bool {
        // A provider that does not know of a machine's node may prefer that machine to one that it has just created.
        let is_unknown =
            |(_, machine): (_, &Machine<'_>)| machine.instance.is_some_and(|it| it.node_name.is_none());
        let cloud = self.config.cloud;
        cloud.can_cancel && !(cloud.shrinks_by_count && self.machines.nodes().any(is_unknown))
    }

    fn report_stuck_order(&mut self) {
        let cloud = self.config.cloud;
        let floor = cloud.launched().max(self.config.min_size_with(&self.update.ledger));
        let is_stuck =
            cloud.shrinks_by_count && cloud.fault.is_none() && self.is_unfilled() && !self.can_cancel();
        if is_stuck && floor < cloud.size {
            self.update.problems.push(format!(
                "it has {} of its {} machines, and taking the rest back might end a running one. No node is removed until they come, or you lower the size to {floor}",
                cloud.launched(),
                cloud.size
            ));
        }
    }

    /// The instances that never became nodes and are safe to terminate. Other lost instances are reported as problems.
    fn terminable_instances(
        &mut self,
        lookup: &NodeLookup<'a>,
        health: ClusterHealth,
        memory: &mut GroupMemory,
    ) -> Vec<&'a Instance> {
        let provision_time = self.config.settings.max_provision_time.get();
        let first_seen = memory.seen.keep_running(self.config.cloud.id.clone(), self.clock.now);
        let mut terminable = Vec::new();
        for machine in
            self.machines.iter().filter(|it| it.node.is_none() && it.state != MachineState::Leaving)
        {
            let Some(instance) = machine.instance else { continue };
            let since = memory
                .unregistered
                .keep_running((self.config.cloud.id.clone(), instance.id.clone()), self.clock.now);
            let is_watched = self.clock.has_passed(since + UNREGISTERED_WATCH.min(provision_time / 2));
            let is_inherited = Some(instance.launched) <= self.update.ledger.inherited_until;
            let why_kept = if machine.state != MachineState::Lost {
                continue;
            } else if is_inherited {
                "it is older than Tidegate's adoption of the group".into()
            } else if let Some(node) =
                instance.node_name.as_ref().filter(|_| instance.state == InstanceState::Alive)
            {
                format!("it has been node {node}, and may still run pods. {RECOVERY}")
            } else if instance.node_name.is_none()
                && !never_registered(instance, self.config.cloud, &self.update.ledger)
            {
                format!("it may have been a node, and may still run pods. {RECOVERY}")
            } else if let Some(pod) = lookup.orphaned_pod(instance.node_name.as_deref()) {
                format!("it may still run pods such as {pod}, whose node is gone")
            } else if self.config.policy.pause().is_some() {
                "its policy is paused".into()
            } else if health.is_poor() {
                "too many of the cluster's nodes are unready".into()
            } else if instance.protected {
                "it has scale-in protection".into()
            } else if let Some(node) = lookup
                .possible_match(instance, self.config.cloud.launch_time_lag, provision_time)
                .filter(|_| instance.state == InstanceState::Alive)
            {
                format!("node {} may be this machine under another providerID", node.name)
            } else {
                terminable.extend((is_watched || instance.state != InstanceState::Alive).then_some(instance));
                continue;
            };
            // A Node usually goes because its machine has ended. An instance that had no node when this process first
            // saw the group is reported at once, so that a preview shows the problem and a restart does not clear it.
            if since > first_seen && !self.clock.has_passed(since + PROVIDER_LAG) {
                continue;
            }
            let known_as = instance.provider_id.as_deref().unwrap_or(&instance.id);
            self.update
                .problems
                .push(format!("instance {known_as} matches no node, and is left running: {why_kept}"));
        }
        terminable
    }

    fn handle_failed_launches(&mut self, terminable: &[&Instance], now: Time) {
        let was_backing_off = launch_backoff(&self.update.ledger, now).is_some();
        let is_unfilled = self.is_unfilled();
        let failure = self.launch_failure(terminable, is_unfilled);
        // Only an order that started from zero is rolled back. A failed top-up is no reason to remove running nodes.
        let is_first = self.update.ledger.orders.first().is_some_and(|order| order.before == 0);
        if failure.is_some() && self.config.is_atomic() && is_first {
            // The rest of the order is given up, and the machines that came are removed.
            self.update.ledger.incomplete = true;
        }
        let min_size = self.config.min_size_with(&self.update.ledger);
        // An atomic group that has been complete replaces the machines that it loses.
        let is_whole = self.config.is_atomic() && !self.update.ledger.incomplete;
        let mut spare = if is_whole { 0 } else { self.config.cloud.size.saturating_sub(min_size) };
        let mut endings = Vec::new();
        for instance in terminable {
            let replace = spare == 0;
            // The provider launches a replacement at once, so terminating with replacement must wait for the backoff.
            let may_end = if replace { !was_backing_off } else { self.config.cloud.shrink_blocker.is_none() };
            if may_end && self.update.removals_stopped.is_none() {
                spare = spare.saturating_sub(1);
                endings.push(InstanceToEnd { instance: instance.id.clone(), replace });
            }
        }
        // A missing machine within the minimum size is not cancelled, unless it is sold out. It would then hold a share
        // of the policy's limits for ever.
        let min_size =
            if self.config.cloud.launch_error.is_some() { self.config.cloud.min_size } else { min_size };
        let floor = self.config.cloud.launched().max(min_size);
        // The outcome of a termination is judged by the group's size, so nothing else may lower the size meanwhile.
        let may_cancel = !is_whole
            && self.can_cancel()
            && self.update.ledger.termination.is_none()
            && reversals::shrink_contest(self.config, self.update).is_none();
        if let Some(notice) = failure {
            // Dropping the orders makes the next pass pack their pods again, onto the machines that are still coming.
            self.update.ledger.orders.retain(|order| !order.confirmed);
            self.update.back_off(notice, self.config, now);
        }
        let cancels = is_unfilled && may_cancel && floor < self.config.cloud.size;
        // A provider that can end no machine while others are missing needs the cancel first.
        if cancels && (endings.is_empty() || self.config.cloud.must_fill_first()) {
            self.update.action = Some(Action::Cancel { size: floor });
        } else if !endings.is_empty() {
            self.update.action = Some(Action::End(endings));
        }
    }

    fn launch_failure(&self, terminable: &[&Instance], is_unfilled: bool) -> Option<Notice> {
        let failed = |message: String| Notice { reason: "ScaleUpFailed", message };
        let timed_out = |what: String| Notice {
            reason: "ScaleUpTimedOut",
            message: format!("{what} within {}", self.config.settings.max_provision_time),
        };
        let first_order = self.update.ledger.orders.first().map(|order| order.at);
        let is_late = |instance: &Instance| first_order.is_some_and(|at| instance.is_newer_than(at));
        let mut late = self.machines.iter().filter(|machine| match machine.state {
            MachineState::Lost => machine
                .instance
                .is_some_and(|it| never_registered(it, self.config.cloud, &self.update.ledger)),
            state => state == MachineState::Unready,
        });
        if is_unfilled {
            Some(
                self.config
                    .cloud
                    .launch_error
                    .clone()
                    .map_or_else(|| timed_out("the provider launched nothing".into()), failed),
            )
        } else {
            let instance = terminable
                .first()
                .copied()
                .or_else(|| late.find_map(|it| it.instance.filter(|it| is_late(it))))?;
            Some(match &instance.state {
                InstanceState::Failed(message) => {
                    failed(format!("instance {} failed: {message}", instance.id))
                }
                _ => timed_out(format!("instance {} did not become a usable node", instance.id)),
            })
        }
    }
}
