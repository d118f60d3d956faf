//! Nodes that break and recover, and the driver of the real health survey.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use tidegate::{
    api::{ConditionStatus, HealthProbePolicy, ProbeState, Reading, Time, parse},
    planner::health::{ConditionChange, Key, PolicySet, Readings},
};

use super::{Delivery, Simulation, pick, scene::Scene};
use crate::prelude::*;

/// The key of both the health taint and its annotation.
const UNHEALTHY: &str = "tidegate.dev/unhealthy";

pub struct Probes {
    policy: Arc<HealthProbePolicy>,
    /// When each broken node broke, and when it recovers.
    broken: BTreeMap<String, (Time, Time)>,
    /// When each node last recovered.
    recovered: BTreeMap<String, Time>,
}

impl Probes {
    pub fn new(scene: &Scene) -> Self {
        let probe = json!({
            "name": "port", "tcpSocket": {"port": 1}, "conditionType": "PortClosed",
            "period": "3s", "timeout": "1s", "startupGrace": "0s",
            "remediation": {"action": "Replace", "after": "10s"},
        });
        let spec = json!({"probes": [probe], "maxUnhealthy": scene.max_unhealthy});
        let policy =
            object("HealthProbePolicy", "default", spec).with(json!({"apiVersion": "tidegate.dev/v1"}));
        let policy = Arc::new(parse(policy).expect("a valid policy"));
        Self { policy, broken: BTreeMap::new(), recovered: BTreeMap::new() }
    }

    pub fn is_broken(&self, node: &str) -> bool {
        self.broken.contains_key(node)
    }

    pub fn has_ever_broken(&self, node: &str) -> bool {
        self.is_broken(node) || self.recovered.contains_key(node)
    }
}

/// What a leader's probes have found. No reading is older than the leader's term.
struct Findings<'a> {
    probes: &'a Probes,
    leading_since: Time,
}

impl Readings for Findings<'_> {
    fn reading(&self, key: &Key) -> Option<Reading> {
        let (state, since) = match self.probes.broken.get(key.node.as_str()) {
            Some((since, _)) => (ProbeState::Failing, *since),
            None => (
                ProbeState::Passing,
                self.probes.recovered.get(key.node.as_str()).copied().unwrap_or(key.created),
            ),
        };
        Some(Reading {
            state,
            since: since.max(self.leading_since),
            message: format!("{state:?}"),
            reason: None,
        })
    }
}

impl Simulation {
    /// Every node recovers in the end, so that the final checks need not ask why one could not be replaced.
    pub(super) fn break_nodes(&mut self) {
        let now = self.world.now;
        if self.chance(50) {
            let names: Vec<_> = self.world.cluster.nodes().map(|(node, _)| node.name.to_string()).collect();
            if let Some(name) = self.rng.choice(names).filter(|it| !self.probes.is_broken(it)) {
                let lasts = pick(&[15, 40, 300, 300], &mut self.rng);
                self.probes.broken.insert(name.clone(), (now, self.after(lasts)));
                self.operator.survey_due = Some(now);
                self.note("node: broke", name);
            }
        }
        for (name, _) in Vec::from_iter(self.probes.broken.extract_if(.., |_, (_, until)| *until <= now)) {
            self.probes.recovered.insert(name.clone(), now);
            self.operator.survey_due = Some(now);
            if self.world.cluster.node(&name).is_some() {
                self.act("node: recovered", name);
            }
        }
    }

    pub(super) fn survey_health(&mut self) {
        let (now, leading_since, cluster) =
            (self.world.now, self.operator.leading_since, &self.world.cluster);
        let Some(plan) = &self.operator.plan else { return };
        let findings = Findings { probes: &self.probes, leading_since };
        let policies = PolicySet::new([self.probes.policy.clone()], BTreeSet::new(), leading_since)
            .after(&self.operator.survey, now);
        let (survey, _) = policies.survey(cluster, plan, &findings, now);
        let mut patches = Vec::new();
        for name in &survey.outdated {
            let (node, status) =
                (cluster.node(name).expect("a surveyed node"), &cluster.node_status[name.as_str()]);
            let health = policies.node_health(node, status, plan.ending.contains(name), &findings, now);
            let diagnosis = health.diagnosis(&survey.halted);
            let mut patch = self.condition_patch(name, health.condition_changes());
            if health.needs_taint_change(diagnosis.as_ref()) {
                let annotation = diagnosis.as_ref().map(|it| json!(it).to_string());
                patch = patch
                    .with(self.taint_patch(name, &[UNHEALTHY], diagnosis.map(|_| taint(UNHEALTHY))))
                    .with(json!({"metadata": {"annotations": {}}}));
                patch["metadata"]["annotations"][UNHEALTHY] = json!(annotation);
            }
            patches.push((name.clone(), patch));
        }
        self.operator.survey_due = if patches.is_empty() { survey.next } else { Some(now) };
        self.operator.survey = survey;
        for (name, patch) in patches {
            let was_tainted = self.world.cluster.node(&name).is_some_and(|node| node.has_taint(UNHEALTHY));
            if self.delivery(10) != Delivery::Failed {
                self.change_node(&name, patch);
            }
            if !was_tainted && self.world.cluster.node(&name).is_some_and(|node| node.has_taint(UNHEALTHY)) {
                assert!(self.probes.is_broken(&name), "{name} works, and gets the health taint");
                self.act("node: tainted as unhealthy", name);
            }
        }
    }

    fn condition_patch(&self, node: &str, changes: Vec<ConditionChange>) -> Value {
        let mut conditions =
            self.world.node_object(node)["status"]["conditions"].as_array().cloned().unwrap_or_default();
        for change in changes {
            let (ConditionChange::Set { kind, .. } | ConditionChange::Remove(kind)) = &change;
            conditions.retain(|it| it["type"] != *kind);
            if let ConditionChange::Set { kind, state, message, since, .. } = change {
                let status = ConditionStatus::from(state);
                conditions.push(
                    json!({"type": kind, "status": status, "message": message, "lastTransitionTime": since}),
                );
            }
        }
        json!({"status": {"conditions": conditions}})
    }
}
