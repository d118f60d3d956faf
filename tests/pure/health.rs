//! From probe readings to node conditions and health taints.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use rustc_hash::FxHashMap;
use tidegate::{
    api::{ConditionStatus, HealthCounts, ProbeState, ProbeState::*, Reading, Remedy, Scheme, Time, parse},
    planner::{
        Plan,
        health::{Check, ConditionChange, Key, PolicySet, ProbeFlaw, Readings, Sample, Survey},
    },
    probes::Thresholds,
};

use crate::prelude::*;

const UNHEALTHY: &str = "tidegate.dev/unhealthy";

#[derive(Default)]
struct Found(FxHashMap<(String, String), Reading>);

impl Readings for Found {
    fn reading(&self, key: &Key) -> Option<Reading> {
        self.0.get(&(key.node.to_string(), key.probe.to_string())).cloned()
    }
}

/// The nodes `n0` to `n4`, an hour old, and a policy with the default periods.
struct Scene {
    world: World,
    policy: Value,
    found: Found,
    began: Time,
    last: Survey,
}

fn probe(name: &str, action: &str) -> Value {
    json!({"name": name, "tcpSocket": {"port": 1}, "conditionType": "Bad", "remediation": {"action": action}})
}

fn addressed(address: &str) -> Value {
    json!({"status": {"addresses": [{"type": "Hostname", "address": "n"}, {"type": "InternalIP", "address": address}]}})
}

impl Scene {
    fn new(probes: &[Value]) -> Self {
        Self::with_nodes(5, probes)
    }

    fn with_nodes(count: usize, probes: &[Value]) -> Self {
        let mut world = World::new(policy());
        for number in 0..count {
            let born = json!({"metadata": {"creationTimestamp": world.now, "annotations": {}}});
            world.set_node(node(&format!("n{number}")).with(born).with(addressed("10.0.0.1")));
        }
        world.advance(3600);
        let policy = object("HealthProbePolicy", "p", json!({"probes": probes}));
        Self { began: world.now, world, policy, found: Found::default(), last: Survey::default() }
    }

    fn policies(&self) -> PolicySet {
        let policy =
            parse(self.policy.clone().with(json!({"apiVersion": "tidegate.dev/v1"}))).expect("valid");
        PolicySet::new([Arc::new(policy)], BTreeSet::new(), self.began).after(&self.last, self.world.now)
    }

    fn find(&mut self, node: &str, probe: &str, state: ProbeState) {
        let reading = Reading { state, since: self.world.now, message: format!("{state:?}"), reason: None };
        self.found.0.insert((node.into(), format!("p/{probe}")), reading);
    }

    fn restart(&mut self) {
        self.world.advance(1);
        (self.found, self.began) = (Found::default(), self.world.now);
    }

    /// Writes what the controller would, and returns the survey from before that.
    fn survey(&mut self) -> Survey {
        let (policies, now) = (self.policies(), self.world.now);
        let (survey, _) = policies.survey(&self.world.cluster, &Plan::default(), &self.found, now);
        for name in &survey.outdated {
            let cluster = &self.world.cluster;
            let health = policies.node_health(
                cluster.node(name).unwrap(),
                &cluster.node_status[name.as_str()],
                false,
                &self.found,
                now,
            );
            let diagnosis = health.diagnosis(&survey.halted);
            let mut conditions =
                self.world.node_object(name)["status"]["conditions"].as_array().unwrap().clone();
            for change in health.condition_changes() {
                let (ConditionChange::Set { kind, .. } | ConditionChange::Remove(kind)) = &change;
                conditions.retain(|it| it["type"] != *kind);
                if let ConditionChange::Set { kind, state, reason, message, since, .. } = change {
                    let status = ConditionStatus::from(state);
                    conditions.push(json!({"type": kind, "status": status, "reason": reason, "message": message, "lastTransitionTime": since}));
                }
            }
            let patch = json!({
                "metadata": {"annotations": {UNHEALTHY: diagnosis.as_ref().map(|it| json!(it).to_string())}},
                "spec": {"taints": diagnosis.map(|_| [taint(UNHEALTHY)])},
                "status": {"conditions": conditions},
            });
            self.world.change_node(name, patch);
        }
        let (settled, _) = policies.survey(&self.world.cluster, &Plan::default(), &self.found, now);
        assert!(settled.outdated.is_empty(), "one write is enough");
        self.last = settled;
        survey
    }

    /// A condition of the node as it is stored, or null.
    fn condition(&self, node: &str, kind: &str) -> Value {
        let conditions = self.world.node_object(node)["status"]["conditions"].as_array().unwrap();
        conditions.iter().find(|it| it["type"] == kind).cloned().unwrap_or_default()
    }

    fn is_any_tainted(&self) -> bool {
        self.world.cluster.nodes().any(|(node, _)| node.has_taint(UNHEALTHY) || node.diagnosis.is_some())
    }

    /// Replaces the node's conditions with an agent's report of these readings, which holds for a day.
    fn report(&mut self, node: &str, readings: Value) {
        let report = json!({"until": self.world.now + Duration::from_secs(86400), "readings": readings});
        let condition = json!({"type": "TidegateAgent", "status": "False", "message": report.to_string()});
        self.world.change_node(node, json!({"status": {"conditions": [condition]}}));
    }

    /// The condition and the remedy of `n0`, this much later.
    fn after(&mut self, seconds: u64) -> (Option<ProbeState>, Option<Remedy>) {
        self.world.advance(seconds);
        self.survey();
        let cluster = &self.world.cluster;
        let condition = cluster.node_status["n0"].condition("Bad").map(|it| it.status.into());
        (condition, cluster.node("n0").unwrap().diagnosis.as_ref().map(|it| it.action))
    }
}

#[test]
fn the_worst_probe_wins_a_shared_condition_and_it_clears_only_when_all_have_passed() {
    let mut scene = Scene::new(&[probe("a", "None"), probe("b", "None")]);
    let steps = [
        ("a", Passing, None),
        ("b", Passing, Some(Passing)),
        ("a", Unknown, Some(Unknown)),
        ("b", Failing, Some(Failing)),
        ("a", Passing, Some(Failing)),
    ];
    for (probe, state, condition) in steps {
        scene.find("n0", probe, state);
        assert_eq!(scene.after(1), (condition, None), "{probe} is {state:?}");
    }
    scene.restart();
    scene.find("n0", "a", Passing);
    assert_eq!(scene.after(1).0, Some(Failing));
    scene.find("n0", "b", Passing);
    assert_eq!(scene.after(1).0, Some(Passing));
}

#[test]
fn a_young_node_raises_no_alarm_and_its_wait_starts_when_the_grace_ends() {
    let mut scene = Scene::new(&[probe("a", "Replace")]);
    scene.world.change_node("n0", json!({"metadata": {"creationTimestamp": scene.world.now}}));
    scene.find("n0", "a", Failing);
    assert_eq!(scene.after(119), (None, None));
    assert_eq!(scene.survey().reports["p"].nodes.muted, 1);
    assert_eq!(scene.after(1), (Some(Failing), None));
    assert_eq!(scene.after(299).1, None);
    assert_eq!(scene.after(1).1, Some(Remedy::Replace));
    assert!(scene.world.cluster.node("n0").unwrap().replace_diagnosis().unwrap().born_broken);
}

#[test]
fn the_wait_survives_a_restart_but_each_leader_probes_for_itself() {
    let mut scene = Scene::new(&[probe("a", "Replace")]);
    scene.find("n0", "a", Failing);
    assert_eq!(scene.after(0), (Some(Failing), None));
    scene.restart();
    assert_eq!(scene.after(600), (Some(Failing), None));
    scene.find("n0", "a", Failing);
    assert_eq!(scene.after(12).1, None, "the others have a period and a timeout to fail too");
    assert_eq!(scene.after(1).1, Some(Remedy::Replace));

    let diagnosis = |scene: &Scene| scene.world.cluster.node("n0").unwrap().diagnosis.clone().unwrap();
    let first = diagnosis(&scene);
    scene.restart();
    scene.after(60);
    assert_eq!((diagnosis(&scene), first.born_broken), (first.clone(), false));
    scene.find("n0", "a", Failing);
    scene.after(13);
    assert_eq!((diagnosis(&scene).since, diagnosis(&scene).confirmed), (first.since, scene.world.now));
}

#[test]
fn any_doubt_stops_a_replacement_and_only_a_pass_lifts_the_taint() {
    let to_be_replaced = || {
        let mut scene = Scene::new(&[probe("a", "Replace")]);
        scene.find("n0", "a", Failing);
        scene.find("n4", "a", Passing);
        assert_eq!(scene.after(300).1, Some(Remedy::Replace));
        scene
    };
    let mut scene = to_be_replaced();
    scene.find("n0", "a", Unknown);
    assert_eq!(scene.after(3600), (Some(Unknown), Some(Remedy::Taint)));
    scene.find("n0", "a", Passing);
    assert_eq!(scene.after(0), (Some(Passing), None));

    let mut scene = to_be_replaced();
    scene.find("n1", "a", Failing);
    assert_eq!(scene.after(3600).1, Some(Remedy::Taint), "two of five are too many");
    assert_eq!(scene.world.cluster.node("n1").unwrap().diagnosis, None);
    scene.find("n1", "a", Passing);
    scene.survey();
    assert_eq!(scene.after(299).1, Some(Remedy::Taint), "it may be the next to recover");
    assert_eq!(scene.after(1).1, Some(Remedy::Replace));

    for spec in [
        json!({"mode": "DryRun"}),
        json!({"probes": []}),
        json!({"nodeSelector": {"matchLabels": {"a": "b"}}}),
    ] {
        let mut scene = to_be_replaced();
        scene.policy = scene.policy.with_spec(spec.clone());
        assert_eq!(scene.after(0), (None, None), "{spec}");
    }
}

#[test]
fn what_an_unreadable_policy_wrote_stays_but_replaces_nothing() {
    let mut scene = Scene::new(&[probe("a", "Replace")]);
    scene.find("n0", "a", Failing);
    scene.after(300);
    let (policies, cluster) = (PolicySet::new([], ["p".into()].into(), scene.began), &scene.world.cluster);
    let health = policies.node_health(
        cluster.node("n0").unwrap(),
        &cluster.node_status["n0"],
        false,
        &scene.found,
        scene.world.now,
    );
    assert_eq!(health.condition_changes(), []);
    assert_eq!(health.diagnosis(&Default::default()).map(|it| it.action), Some(Remedy::Taint));
}

#[test]
fn only_an_address_that_a_node_can_have_is_called() {
    let mut scene = Scene::new(&[probe("a", "None")]);
    let special = [
        "169.254.169.254",
        "::ffff:169.254.169.254",
        "100.100.100.200",
        "fd00:ec2::254",
        "fe80::1",
        "0.0.0.0",
        "224.0.0.1",
    ];
    for address in special.into_iter().chain(["example.com", "10.0.0.1", "fd00::1"]) {
        scene.world.change_node("n0", addressed(address));
        let (_, assignments) =
            scene.policies().survey(&scene.world.cluster, &Plan::default(), &scene.found, scene.world.now);
        match (&assignments[0].1.check, ["10.0.0.1", "fd00::1"].contains(&address)) {
            (Check::Tcp(called), true) => assert_eq!(called.ip().to_string(), address),
            (Check::Known(sample), false) => assert_eq!(sample.state, Unknown),
            (check, _) => panic!("{address}: {check:?}"),
        }
    }
}

#[test]
fn an_agent_outside_the_nodes_network_cannot_tell() {
    let scene = Scene::new(&[json!({"name": "a", "component": "Kubelet"}), probe("b", "None")]);
    let checks = |has_network| {
        let work = scene.policies().for_agent(scene.world.cluster.node("n0").unwrap(), has_network);
        Vec::from_iter(work.assignments.into_iter().map(|(_, it)| it.check))
    };
    let address = ([127, 0, 0, 1], 10248).into();
    assert_eq!(
        checks(true),
        [Check::Http { scheme: Scheme::Http, address, path: "/healthz".into(), fallback: None }]
    );
    assert!(
        matches!(&checks(false)[..], [Check::Known(it)] if it.state == Unknown && it.message.contains("hostNetwork"))
    );
}

#[test]
fn a_condition_probe_never_acts_on_another_probes_unknown() {
    let watcher = json!({"name": "b", "nodeCondition": {"type": "Bad", "statuses": ["True", "Unknown"]}});
    let mut scene = Scene::new(&[probe("a", "None"), watcher]);
    for state in [Unknown, Failing, Passing] {
        scene.find("n0", "a", state);
        scene.survey();
        let (_, assignments) =
            scene.policies().survey(&scene.world.cluster, &Plan::default(), &scene.found, scene.world.now);
        assert!(matches!(&assignments[1].1.check, Check::Known(it) if it.state == state), "{state:?}");
    }
}

#[test]
fn a_probe_that_can_tell_almost_nowhere_has_no_remedy() {
    let mut scene = Scene::new(&[probe("a", "Replace")]);
    scene.find("n0", "a", Failing);
    ["n1", "n2", "n3", "n4"].iter().for_each(|node| scene.find(node, "a", Unknown));
    assert_eq!(scene.after(3600), (Some(Failing), None));
}

#[test]
fn a_node_that_is_switched_off_is_not_taken_for_one_that_is_being_removed() {
    let mut scene = Scene::new(&[probe("a", "None")]);
    scene
        .world
        .change_node("n0", json!({"spec": {"taints": [taint("node.cloudprovider.kubernetes.io/shutdown")]}}));
    scene.find("n0", "a", Failing);
    assert_eq!(scene.after(0).0, Some(Failing));
}

#[test]
fn a_slow_probe_still_tells_a_node_that_was_born_broken() {
    let mut scene = Scene::new(&[probe("a", "Replace").with(json!({"period": "30m"}))]);
    scene.find("n0", "a", Failing);
    scene.after(3600);
    assert!(scene.world.cluster.node("n0").unwrap().replace_diagnosis().unwrap().born_broken);
}

#[test]
fn a_condition_and_its_taint_outlast_a_restart_and_a_slow_first_check() {
    let mut scene = Scene::new(&[probe("a", "Taint")]);
    scene.find("n0", "a", Failing);
    assert_eq!(scene.after(300), (Some(Failing), Some(Remedy::Taint)));
    let raised = scene.world.node_object("n0").clone();

    scene.restart();
    let (_, assignments) =
        scene.policies().survey(&scene.world.cluster, &Plan::default(), &scene.found, scene.world.now);
    let mut thresholds = Thresholds::default();
    // The attempts that end between one survey and the next.
    for attempts in [&[][..], &[Unknown], &[Failing; 3], &[Failing], &[Failing]] {
        scene.world.advance(10);
        for state in attempts {
            thresholds.count(Sample::new(*state, format!("{state:?}")), &assignments[0].1, scene.world.now);
        }
        scene.found.0.extend(thresholds.reading().map(|it| (("n0".into(), "p/a".into()), it.clone())));
        scene.survey();
        assert_eq!(scene.world.node_object("n0")["status"], raised["status"], "after {attempts:?}");
        assert_eq!(scene.world.node_object("n0")["spec"], raised["spec"], "after {attempts:?}");
    }
    assert_eq!(scene.survey().reports["p"].nodes.unhealthy, 1);
}

#[test]
fn a_node_that_anyone_removes_raises_no_alarm() {
    let mut scene = Scene::with_nodes(4, &[probe("a", "None")]);
    let nodes = ["n0", "n1", "n2", "n3"];
    nodes.iter().for_each(|node| scene.find(node, "a", Passing));
    scene.survey();
    scene.world.change_node("n0", json!({"spec": {"taints": [taint("ToBeDeletedByClusterAutoscaler")]}}));
    scene.world.change_node("n1", json!({"spec": {"taints": [taint("karpenter.sh/disrupted")]}}));
    scene.world.change_node("n2", json!({"metadata": {"deletionTimestamp": scene.world.now}}));
    nodes.iter().for_each(|node| scene.find(node, "a", Failing));

    let counts = HealthCounts { unhealthy: 1, muted: 3, ..HealthCounts::default() };
    assert_eq!(scene.survey().reports["p"].nodes, counts);
    assert_eq!(
        nodes.map(|node| scene.condition(node, "Bad")["status"].take()),
        ["False", "False", "False", "True"]
    );
    scene.world.change_node("n0", json!({"spec": {"taints": null}}));
    assert_eq!(scene.after(0).0, Some(Failing));
}

#[test]
fn no_node_is_tainted_when_all_turn_unhealthy_within_one_period_even_without_a_wait() {
    let eager = json!({"period": "10s", "failureThreshold": 1, "remediation": {"after": "0s"}});
    let mut scene = Scene::with_nodes(10, &[probe("a", "Replace").with(eager)]);
    (0..10).for_each(|number| scene.find(&format!("n{number}"), "a", Passing));
    assert_eq!(scene.survey().reports["p"].nodes.healthy, 10);
    for second in 0..60 {
        if second < 10 {
            scene.find(&format!("n{second}"), "a", Failing);
        }
        scene.after(1);
        assert!(!scene.is_any_tainted(), "after {second}s");
    }
    let report = &scene.survey().reports["p"];
    assert_eq!((report.nodes.unhealthy, report.broken), (10, (10, 2)));
    assert_eq!(report.failing[0].remediation.as_deref(), Some("held back: too many nodes are unhealthy"));
}

#[test]
fn broken_tooling_on_all_nodes_is_unknown_and_repairs_nothing_even_where_all_may_be_unhealthy() {
    let probes = [("kubelet", "Kubelet"), ("runtime", "ContainerRuntime")].map(|(name, component)| {
        json!({"name": name, "component": component, "remediation": {"action": "Replace", "after": "0s"}})
    });
    let mut scene = Scene::with_nodes(20, &probes);
    scene.policy = scene.policy.with_spec(json!({"maxUnhealthy": "100%"}));
    let nodes: Vec<_> = (0..20).map(|number| format!("n{number}")).collect();
    let since = scene.world.now;
    let reading = |state| Reading { state, since, message: String::new(), reason: None };
    for node in &nodes {
        scene.report(node, json!({"p/kubelet": reading(Passing), "p/runtime": reading(Unknown)}));
    }
    scene.after(3600);
    for node in &nodes {
        let runtime = scene.condition(node, "ContainerRuntimeUnhealthy");
        assert_eq!(
            (&runtime["status"], &runtime["reason"]),
            (&json!("Unknown"), &json!("ProbeInconclusive"))
        );
        assert_eq!(scene.condition(node, "KubeletUnhealthy")["status"], "False");
    }
    assert_eq!(scene.survey().reports["p"].nodes.unknown, 20);
    assert!(!scene.is_any_tainted());
}

/// As earlier releases have stored it.
const AGENT_MISSING: &str = "no agent reports from this node: run the DaemonSet of `tidegate agent` there";

#[test]
fn a_missing_agent_is_reported_and_a_new_leader_reads_that_from_the_condition() {
    let mut scene = Scene::with_nodes(1, &[json!({"name": "a", "component": "Kubelet"})]);
    let (_, assignments) =
        scene.policies().survey(&scene.world.cluster, &Plan::default(), &scene.found, scene.world.now);
    assert_eq!(assignments[0].1.check, Check::Known(Sample::new(Unknown, AGENT_MISSING)));
    let reading =
        Reading { state: Unknown, since: scene.world.now, message: AGENT_MISSING.into(), reason: None };
    scene.found.0.insert(("n0".into(), "p/a".into()), reading);
    for _ in 0..2 {
        assert_eq!(Vec::from_iter(scene.survey().reports["p"].flaws.keys()), [&ProbeFlaw::AgentMissing]);
        let condition = scene.condition("n0", "KubeletUnhealthy");
        assert_eq!(condition["reason"], "AgentMissing");
        assert_eq!(condition["message"], format!("HealthProbePolicy p, probe a: {AGENT_MISSING}"));
        scene.restart();
    }
}

#[test]
fn a_kernel_fault_from_before_a_reboot_leads_to_no_remedy() {
    for (boot, outcome) in [("old", (Some(Failing), Some(Remedy::Taint))), ("new", (Some(Unknown), None))] {
        let gpu = json!({"name": "a", "kernelLog": {"builtIn": "GPUFault"}, "conditionType": "Bad", "remediation": {"action": "Taint"}});
        let mut scene = Scene::with_nodes(1, &[gpu]);
        let now = scene.world.now;
        let report = json!({
            "until": now + Duration::from_secs(3600),
            "readings": {"p/a": {"state": "Failing", "since": now, "message": "m"}},
            "kernelFaults": {"p/a": {"boot": "old", "rule": "0", "text": "m", "since": now, "sequence": 1, "last": now}},
        });
        let condition = json!({"type": "TidegateAgent", "status": "True", "message": report.to_string()});
        scene
            .world
            .change_node("n0", json!({"status": {"conditions": [condition], "nodeInfo": {"bootID": boot}}}));
        assert_eq!(scene.after(600), outcome);
    }
}

/// Adds an agent's report to `n0`, in which the probe `a`, as the policy has it now, has just started to fail.
fn report_failure(scene: &mut Scene) {
    let (policies, now) = (scene.policies(), scene.world.now);
    let work = policies.for_agent(scene.world.cluster.node("n0").unwrap(), true);
    let report = json!({
        "until": now + Duration::from_secs(86400),
        "readings": {"p/a": {"state": "Failing", "since": now, "message": "m"}},
        "failingChecks": work.check_digests,
    });
    let mut conditions = scene.world.node_object("n0")["status"]["conditions"].as_array().unwrap().clone();
    conditions.retain(|it| it["type"] != "TidegateAgent");
    conditions.push(json!({"type": "TidegateAgent", "status": "True", "message": report.to_string()}));
    scene.world.change_node("n0", json!({"status": {"conditions": conditions}}));
}

fn kernel_rule(pattern: &str) -> Value {
    json!({"kernelLog": {"rules": [{"reason": "Bad", "pattern": pattern}]}})
}

#[test]
fn a_failure_of_a_check_that_has_been_changed_leads_to_no_remedy_until_the_agent_confirms_it() {
    let script = |argument| json!({"script": {"file": "check", "args": [argument]}});
    let port = |port| json!({"tcpSocket": {"port": port}, "prober": "Agent"});
    for (old, new) in [(kernel_rule("a"), kernel_rule("b")), (script("a"), script("b")), (port(1), port(2))] {
        let named = json!({"name": "a", "conditionType": "Bad"});
        let mut scene = Scene::with_nodes(1, &[old.with(named.clone())]);
        report_failure(&mut scene);
        assert_eq!(scene.after(600), (Some(Failing), None));
        scene.policy["spec"]["probes"] =
            json!([new.with(named).with(json!({"remediation": {"action": "Taint"}}))]);
        assert_eq!(scene.after(600), (Some(Unknown), None));
        report_failure(&mut scene);
        assert_eq!(scene.after(0), (Some(Failing), None));
        assert_eq!(scene.after(600), (Some(Failing), Some(Remedy::Taint)));
    }
}

#[test]
fn a_new_kernel_rules_fault_waits_its_own_time_although_the_condition_was_true_before() {
    let named = json!({"name": "a", "conditionType": "Bad"});
    let mut scene = Scene::with_nodes(1, &[kernel_rule("a").with(named.clone())]);
    report_failure(&mut scene);
    scene.after(0);
    scene.after(600);
    let remedy = json!({"remediation": {"action": "Taint", "after": "1m"}});
    scene.policy["spec"]["probes"] = json!([kernel_rule("b").with(named).with(remedy)]);
    report_failure(&mut scene);
    assert_eq!([scene.after(59).1, scene.after(1).1], [None, Some(Remedy::Taint)]);
}
