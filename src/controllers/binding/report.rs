//! A binding's status, which answers "why is my rollout stuck".

use crate::{
    api::{
        TargetCounts, TargetGroupBinding, TargetGroupBindingStatus, TargetType, WaitingPod, to_the_second,
    },
    model::{Cluster, Healths, Target, TargetState},
    planner::targets::{
        DesiredTargets, Memory, RolloutSafety, Shortage, lacks_gate, propagation_delay, rollout_safety,
        shortage,
    },
    queue::ReportedCondition,
    telemetry::METRICS,
};

const MAX_PODS_LISTED: usize = 10;
const MAX_TARGETS_LISTED: usize = 50;
const STATES: [&str; 4] = ["healthy", "initial", "unhealthy", "draining"];

#[derive(Clone)]
pub(super) struct Report {
    pub status: TargetGroupBindingStatus,
    pub reported_conditions: Vec<ReportedCondition>,
}

pub(crate) fn forget_metrics(key: &str) {
    STATES.iter().for_each(|state| _ = METRICS.targets.remove_label_values(&[key, state]));
    _ = METRICS.closed_gates.remove_label_values(&[key]);
}

impl Report {
    /// `waiting` are the pods whose gate is closed. What is not known is carried over from the `last` report.
    pub(super) fn new(
        binding: &TargetGroupBinding,
        memory: &Memory,
        cluster: &Cluster,
        mut waiting: Vec<WaitingPod>,
        access_mistake: Option<String>,
        last: Option<&Self>,
    ) -> Self {
        let (desired, healths) = (&memory.desired, memory.reading.as_ref().map(|it| &it.healths));
        let (group, last) = (memory.group.as_ref(), last.map_or(&memory.inherited, |it| &it.status));
        let protocol = group.map(|it| it.protocol.as_str()).or(last.target_group_protocol.as_deref());
        let shortage = shortage(cluster, &desired.pods);
        let pods: Vec<_> = desired.backends.values().filter_map(|backend| backend.pod.as_ref()).collect();

        let mut reported_conditions = vec![room(shortage.as_ref()), outage(desired.kept_through_outage)];
        reported_conditions.extend(healths.map(health));
        reported_conditions.extend(access_mistake.map(|it| {
            ReportedCondition::new("AccessRulesValid", false, "InvalidAccessRules", it).with_warning()
        }));
        if desired.kind == TargetType::Ip {
            reported_conditions.push(gates(&waiting));
            reported_conditions.extend(rollout_safety(binding, protocol, &pods).map(rollout));
        }
        reported_conditions.extend(succession(desired));
        reported_conditions.extend(security_groups(binding, memory));

        let closed_gates = waiting.len() as u32;
        waiting.truncate(MAX_PODS_LISTED);
        let listed =
            |targets: &[Target]| targets.iter().take(MAX_TARGETS_LISTED).map(ToString::to_string).collect();
        let status = TargetGroupBindingStatus {
            common: Default::default(),
            target_group_arn: group.map(|group| group.arn.clone()).or_else(|| last.target_group_arn.clone()),
            target_type: group.and_then(|group| group.kind).or(last.target_type),
            ip_address_type: group.map(|group| group.family).or(last.ip_address_type),
            target_group_protocol: protocol.map(String::from),
            propagation_delay: protocol.map(|it| propagation_delay(&binding.spec, Some(it))),
            targets: healths.map(count).or(last.targets),
            closed_gates: Some(closed_gates),
            waiting_pods: waiting,
            pods_without_gate: Some(pods.iter().filter(|pod| lacks_gate(pod, binding)).count() as u32),
            pods_without_room: Some(shortage.map_or(0, |it| it.pods)),
            would_register: listed(&memory.withheld.register),
            would_deregister: listed(&memory.withheld.deregister),
            checkpoint: memory.checkpoint.clone(),
        };
        Self { status, reported_conditions }
    }

    pub(crate) fn set_metrics(&self, key: &str) {
        let TargetCounts { healthy, initial, unhealthy, draining } = self.status.targets.unwrap_or_default();
        for (state, count) in STATES.into_iter().zip([healthy, initial, unhealthy, draining]) {
            METRICS.targets.with_label_values(&[key, state]).set(count.into());
        }
        METRICS
            .closed_gates
            .with_label_values(&[key])
            .set(self.status.closed_gates.unwrap_or_default().into());
    }
}

fn security_groups(binding: &TargetGroupBinding, memory: &Memory) -> impl Iterator<Item = ReportedCondition> {
    let foreign = memory.rules.foreign_rule.as_ref();
    let owned = foreign.map(|rule| ReportedCondition::new("RulesOwned", false, rule.reason, &rule.message));
    let external = memory.rules.first_external_target().filter(|_| binding.spec.networking.is_some());
    let complete = external.map(|target| {
        let message =
            format!("Target {target} is not a pod's own address, so its security group gets no rule");
        ReportedCondition::new("RulesComplete", false, "TargetIsNoPod", message)
    });
    owned.into_iter().chain(complete)
}

fn rollout(RolloutSafety { is_safe, reason, message }: RolloutSafety) -> ReportedCondition {
    let condition = ReportedCondition::new("RolloutSafe", is_safe, reason, message);
    if is_safe { condition } else { condition.with_warning() }
}

fn count(healths: &Healths) -> TargetCounts {
    let count = |state| healths.values().filter(|health| health.state == state).count() as u32;
    TargetCounts {
        healthy: count(TargetState::Healthy),
        initial: count(TargetState::Initial),
        unhealthy: count(TargetState::Unhealthy),
        draining: count(TargetState::Draining),
    }
}

fn health(healths: &Healths) -> ReportedCondition {
    let finding =
        |holds, reason, message: &str| ReportedCondition::new("TargetsHealthy", holds, reason, message);
    match (healths.iter().find(|(_, it)| it.state == TargetState::Unhealthy), count(healths)) {
        (Some((target, it)), _) => {
            finding(false, "TargetsUnhealthy", &format!("Target {target}: {}: {}", it.reason, it.description))
                .with_warning()
        }
        (None, TargetCounts { healthy: 0, .. }) => {
            finding(false, "NoHealthyTarget", "No target is healthy yet")
        }
        (None, _) => finding(true, "TargetsHealthy", "No target is unhealthy"),
    }
}

fn succession(desired: &DesiredTargets) -> Option<ReportedCondition> {
    let (first, deadline) = (desired.replaced.first()?, to_the_second(desired.successor_deadline?));
    let message = format!(
        "No wanted target is healthy, so old ones such as {first} stay registered, until {deadline} at most (spec.successorTimeout)"
    );
    Some(ReportedCondition::new("TargetsReplaced", false, "AwaitingSuccessor", message))
}

fn gates(waiting: &[WaitingPod]) -> ReportedCondition {
    match waiting.first() {
        Some(WaitingPod { name, reason, message }) => ReportedCondition::new(
            "GatesOpen",
            false,
            "GatesClosed",
            format!("Pod {name} has waited longest: {reason}: {message}"),
        ),
        None => ReportedCondition::new("GatesOpen", true, "GatesOpen", "No pod waits for its gate"),
    }
}

fn room(shortage: Option<&Shortage>) -> ReportedCondition {
    match shortage {
        Some(it) => ReportedCondition::new(
            "PodsHaveRoom",
            false,
            "NoRoom",
            format!("No node has room for pod {}", it.example),
        )
        .with_warning(),
        None => ReportedCondition::new(
            "PodsHaveRoom",
            true,
            "PodsHaveRoom",
            "None of the Service's pods waits for room",
        ),
    }
}

fn outage(kept: usize) -> ReportedCondition {
    if kept == 0 {
        return ReportedCondition::new(
            "NodesHealthy",
            true,
            "EnoughNodesReady",
            "Enough nodes are ready for their readiness to count",
        );
    }
    let message =
        format!("So many nodes are unready that the fault is likely elsewhere. Targets kept on them: {kept}");
    ReportedCondition::new("NodesHealthy", false, "NodesUnready", message).with_warning()
}

#[cfg(test)]
mod tests {
    use super::outage;

    #[test]
    fn targets_that_are_kept_on_unready_nodes_are_reported() {
        let reported = [0, 10].map(outage).map(|it| (it.kind, it.holds, it.reason));
        assert_eq!(
            reported,
            [("NodesHealthy", true, "EnoughNodesReady"), ("NodesHealthy", false, "NodesUnready")]
        );
    }
}
