//! A removal never takes a workload's last ready pod away. These tests run the capacity pass and the removal together.

use tidegate::planner::{removal::BindingView, restorations};

use super::{scene::*, with_planner::run};
use crate::prelude::*;

const SURGE: &str = "tidegate.dev/surge";
const HASH: &str = "pod-template-hash";
const UNTIL_DRAINING: u32 = 7;

/// A ready pod of the Deployment `web`.
fn replica(name: &str) -> Value {
    ready(labelled(web(name), json!({HASH: "abc"})))
}

fn stateful(name: &str) -> Value {
    ready(owned_by(web(name), "apps/v1", "StatefulSet", "db"))
}

fn replica_set(change: Value) -> Value {
    let set = object("ReplicaSet", "web-abc", json!({"replicas": 1}))
        .with(json!({"metadata": {"uid": "replica-set"}, "status": {"availableReplicas": 1}}));
    owned_by(set, "apps/v1", "Deployment", "web").with(change)
}

fn namespaced(kind: &str, spec: Value) -> Value {
    in_namespace(object(kind, "owner", spec), "default")
}

fn budget(spec: Value, pods: u32, allowed: u32) -> Value {
    let status = json!({"expectedPods": pods, "currentHealthy": pods, "desiredHealthy": pods - allowed, "disruptionsAllowed": allowed});
    namespaced("PodDisruptionBudget", spec.with(json!({"selector": {"matchLabels": {"app": "web"}}})))
        .with(json!({"status": status}))
}

fn quota(resource: &str, hard: &str, used: &str) -> Value {
    let status = json!({"hard": {resource: hard}, "used": {resource: used}});
    namespaced("ResourceQuota", json!({})).with(json!({"status": status}))
}

/// The node `n` has these pods, and is not needed.
fn scene(pods: &[Value]) -> Scene {
    let mut scene = Scene::around(World::surplus(&["n"]));
    scene.world.add(replica_set(json!({})));
    scene.world.add(namespaced("Deployment", json!({})));
    scene.world.add(object("StatefulSet", "db", json!({})).with(json!({"metadata": {"uid": "db"}})));
    pods.iter().for_each(|pod| scene.add_pod("n", pod.clone()));
    scene
}

/// The writes to pods, and the end of the removal.
fn moves(scene: &mut Scene, seconds: u32) -> Vec<String> {
    let is_move = |step: &String| ["surge", "mark", "evict", "undo"].iter().any(|it| step.starts_with(it));
    run(scene, seconds).into_iter().filter(is_move).collect()
}

fn surging() -> Scene {
    let mut scene = scene(&[replica("old")]);
    assert_eq!(moves(&mut scene, UNTIL_DRAINING), ["surge old"]);
    scene
}

fn restored(scene: &Scene) -> Vec<(String, bool)> {
    restorations(&scene.world.cluster)
        .iter()
        .map(|it| (it.pod.name.to_string(), it.is_deregistered))
        .collect()
}

#[test]
fn a_single_replica_is_evicted_only_once_its_successor_is_available() {
    let mut scene = surging();
    scene.world.add(replica_set(json!({"status": {"availableReplicas": 0}})));
    scene.add_pod("outside", web("new"));
    assert_eq!(moves(&mut scene, 60), NOTHING);
    assert_eq!(scene.waiting(), "pod default/old stays until a successor is ready");
    scene.change_pod("new", replica("new"));
    assert_eq!(moves(&mut scene, 5), NOTHING, "minReadySeconds has not passed");
    scene.world.add(replica_set(json!({})));
    assert_eq!(moves(&mut scene, 1), ["evict old"]);
    assert_eq!(restored(&scene), []);
}

#[test]
fn a_single_replica_stays_in_its_load_balancers_until_its_successor_is_ready() {
    let mut scene = scene(&[replica("old")]);
    scene.bindings.ours.push(BindingView {
        key: BINDING.into(),
        pods: vec!["old".into()],
        ..Default::default()
    });
    assert_eq!(moves(&mut scene, 20), ["surge old"]);
    scene.add_pod("outside", replica("new"));
    assert_eq!(moves(&mut scene, 5), ["mark old"]);

    scene.answer("old", tidegate::api::Release::Draining);
    scene.annotate_node("cluster-autoscaler.kubernetes.io/scale-down-disabled", "true");
    run(&mut scene, 1);
    assert_eq!(restored(&scene), [("old".into(), true)], "the ReplicaSet must keep the registered pod");
}

#[test]
fn a_pod_in_a_surge_needs_no_room_beside_its_successor() {
    let big = |name| replica(name).with_spec(pod(name, "1900m")["spec"].clone());
    let mut scene = scene(&[big("old")]);
    scene.add_pod("outside", pod("filler", "2"));
    assert_eq!(moves(&mut scene, UNTIL_DRAINING), ["surge old"]);
    scene.add_pod("outside", big("new"));
    assert_eq!(scene.world.pass().ordered(), []);
    assert_eq!(moves(&mut scene, 1), ["evict old"]);
}

#[test]
fn of_replicas_that_share_the_node_one_stays_until_a_successor_is_ready() {
    let mut scene = scene(&["a", "b", "c"].map(replica));
    assert_eq!(moves(&mut scene, 20), ["evict a", "evict b", "surge c"]);

    let mut scene = self::scene(&["a", "b", "c"].map(stateful));
    assert_eq!(moves(&mut scene, 20), ["evict a", "evict b"]);
    scene.add_pod("outside", stateful("a2"));
    assert_eq!(moves(&mut scene, 1), ["evict c"]);
}

#[test]
fn only_a_ready_pod_on_a_working_node_that_stays_lets_its_sibling_go() {
    let changes = [
        (json!({}), "evict old"),
        (json!({"spec": {"taints": [taint("ToBeDeletedByClusterAutoscaler")]}}), "surge old"),
        (json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}), "surge old"),
    ];
    for (change, expected) in changes {
        let mut scene = scene(&[replica("old")]);
        assert_eq!(moves(&mut scene, 1), NOTHING);
        scene.world.set_node(node("other").with(change));
        scene.add_pod("other", replica("sibling"));
        assert_eq!(moves(&mut scene, UNTIL_DRAINING - 1), [expected]);
    }
}

#[test]
fn two_nodes_that_leave_together_agree_on_which_pod_goes_last() {
    for (here, there, expected) in [("a", "b", vec!["evict a"]), ("b", "a", vec![])] {
        let mut scene = scene(&[stateful(here)]);
        scene.world.join("g", node("m"));
        scene.add_pod("m", stateful(there));
        assert_eq!(moves(&mut scene, UNTIL_DRAINING), expected);
        assert!(scene.world.cluster.node("m").is_some_and(|node| node.removal_record.is_some()));
    }
}

#[test]
fn a_last_replica_that_cannot_run_twice_keeps_its_node_and_says_why() {
    let strategy = |strategy: Value| namespaced("Deployment", json!({"strategy": strategy}));
    let by_zone = required("podAntiAffinity", &json!({"app": "web"}), ZONE);
    let cases = [
        (stateful("p"), vec![], "it belongs to a StatefulSet"),
        (ready(web("p")), vec![], "it belongs to no Deployment"),
        (replica("p"), vec![strategy(json!({"type": "Recreate"}))], "the strategy Recreate"),
        (replica("p"), vec![strategy(json!({"rollingUpdate": {"maxSurge": 0}}))], "maxSurge: 0"),
        (replica("p"), vec![strategy(json!({"rollingUpdate": {"maxSurge": "0%"}}))], "maxSurge: 0"),
        (mounting(replica("p"), &["data"]), vec![bound_claim("data"), volume("data")], "claim default/data"),
        (replica("p").with_spec(by_zone), vec![], "its anti-affinity"),
        (
            replica("p").with_spec(required("podAffinity", &json!({"app": "web"}), HOST)),
            vec![],
            "its affinity",
        ),
        (replica("p"), vec![quota("count/pods", "1", "1")], "ResourceQuota default/owner"),
        (replica("p"), vec![quota("requests.cpu", "1", "950m")], "ResourceQuota default/owner"),
    ];
    let consents: [Change; 3] = [
        |scene| scene.change_pod("p", json!({}).annotated(SAFE_TO_EVICT, "true")),
        |scene| scene.world.add(budget(json!({"maxUnavailable": 1}), 1, 1)),
        |scene| scene.world.set_policy(json!({"drain": {"blockOn": {"lastReplica": false}}})),
    ];
    for ((pod, objects, why), consent) in cases.iter().flat_map(|case| consents.map(|it| (case, it))) {
        let mut scene = scene(std::slice::from_ref(pod));
        objects.iter().for_each(|object| scene.world.add(object.clone()));
        let decisions = scene.world.pass();
        assert_eq!(decisions.fate("n"), "LastReplica", "{why}");
        assert!(decisions.why("n").contains(why), "{}", decisions.why("n"));
        consent(&mut scene);
        assert_eq!(moves(&mut scene, UNTIL_DRAINING), ["evict p"], "{why}");
    }
}

#[test]
fn consent_to_downtime_does_not_cause_any_that_a_surge_avoids() {
    let mut scene = scene(&[replica("p").annotated(SAFE_TO_EVICT, "true")]);
    scene.world.add(budget(json!({"maxUnavailable": 1}), 1, 1));
    scene.world.add(quota("requests.cpu", "1", "900m"));
    assert_eq!(moves(&mut scene, 20), ["surge p"]);
}

#[test]
fn without_surges_a_single_replica_keeps_its_node() {
    let mut scene = scene(&[replica("p")]);
    scene.world.set_policy(json!({"drain": {"surge": false}}));
    assert!(scene.world.pass().why("n").contains("drain.surge is false"));
}

#[test]
fn a_budget_that_needs_every_pod_is_met_by_a_surge_unless_it_says_never() {
    let cases = [
        (json!({"minAvailable": 1}), "Removed"),
        (json!({"minAvailable": "50%"}), "Removed"),
        (json!({"minAvailable": "100%"}), "NotEnoughPdb"),
        (json!({"maxUnavailable": 0}), "NotEnoughPdb"),
        (json!({"maxUnavailable": "0%"}), "NotEnoughPdb"),
    ];
    for (spec, fate) in cases {
        let mut scene = scene(&[replica("p")]);
        scene.world.add(budget(spec.clone(), 1, 0));
        assert_eq!(scene.world.pass().fate("n"), fate, "{spec}");
    }

    let mut scene = scene(&[replica("a")]);
    scene.add_pod("outside", replica("b"));
    let available =
        |count| replica_set(json!({"spec": {"replicas": 2}, "status": {"availableReplicas": count}}));
    scene.world.add(available(2));
    // A budget counts finished pods among those that it expects.
    scene.world.add(budget(json!({"minAvailable": 2}), 2, 0).with(json!({"status": {"expectedPods": 3}})));
    assert_eq!(moves(&mut scene, UNTIL_DRAINING), ["surge a"]);
    scene.world.add(available(1));
    assert_eq!(moves(&mut scene, 5), NOTHING, "the sibling is no successor");
    scene.world.add(available(2));
    assert_eq!(moves(&mut scene, 5), NOTHING, "the count may still include the released pod");
    scene.add_pod("outside", replica("c"));
    assert_eq!(moves(&mut scene, 1), ["evict a"]);

    let mut scene = self::scene(&[stateful("p")]);
    scene.world.add(budget(json!({"minAvailable": 1}), 1, 0));
    assert_eq!(scene.world.pass().fate("n"), "NotEnoughPdb");
}

#[test]
fn a_budget_that_says_never_calls_off_a_surge_that_it_would_now_let_pass() {
    let mut scene = surging();
    scene.add_pod("outside", replica("new"));
    scene.world.add(budget(json!({"maxUnavailable": 0}), 2, 1));
    assert!(moves(&mut scene, 1)[0].starts_with("undo: pod default/old is covered by disruption budget"));
}

#[test]
fn a_successor_that_never_turns_ready_calls_the_removal_off_and_the_node_rests() {
    let mut scene = surging();
    scene.world.add(namespaced("Deployment", json!({"progressDeadlineSeconds": 60})));
    scene.add_pod("outside", web("new"));
    assert_eq!((moves(&mut scene, 55), restored(&scene)), (vec![], vec![]));
    assert!(moves(&mut scene, 10)[0].contains("has no ready successor within"));
    assert_eq!(restored(&scene), [("old".into(), false)]);

    scene.change_pod("old", replica("old").with(json!({"metadata": {"annotations": {SURGE: null}}})));
    assert_eq!((scene.world.pass().fate("n"), restored(&scene)), ("CalledOffLately", vec![]));
}

#[test]
fn a_pod_goes_back_into_a_replica_set_that_is_scaled_to_zero_and_is_not_taken_out_again() {
    let mut scene = surging();
    scene.world.add(replica_set(json!({"spec": {"replicas": 0}})));
    assert_eq!(restored(&scene), [("old".into(), false)]);
    scene.change_pod("old", replica("old"));
    assert_eq!(moves(&mut scene, 1), ["evict old"]);
}

#[test]
fn a_quota_with_room_for_one_more_pod_lets_surges_take_turns() {
    let other =
        owned_by(replica("other"), "apps/v1", "ReplicaSet", "second").annotated(SAFE_TO_EVICT, "true");
    let mut scene = scene(&[replica("old"), other]);
    scene.world.add(replica_set(json!({"metadata": {"uid": "second"}})));
    scene.world.add(quota("pods", "3", "2"));
    assert_eq!(moves(&mut scene, 20), ["surge old"]);
    scene.world.add(quota("pods", "3", "3"));
    scene.add_pod("outside", replica("new"));
    assert_eq!(moves(&mut scene, 5), ["evict old"]);
    scene.world.add(quota("pods", "3", "2"));
    scene.remove_pod("old");
    assert_eq!(moves(&mut scene, 1), ["surge other"]);
}

#[test]
fn a_pod_that_becomes_the_last_before_the_drain_calls_it_off() {
    let mut scene = scene(&[stateful("a")]);
    scene.add_pod("outside", stateful("b"));
    assert_eq!(moves(&mut scene, 2), NOTHING);
    scene.remove_pod("b");
    assert!(moves(&mut scene, 1)[0].starts_with("undo: pod default/a is its workload's only ready pod"));
}

#[test]
fn a_dead_node_does_not_wait_for_a_successor() {
    let mut scene = scene(&[stateful("p")]);
    scene.world.set_policy(json!({"scaleDown": {"unreadyFor": "1s"}}));
    scene.world.change_node("n", json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}));
    scene.world.advance(3600);
    assert_eq!(moves(&mut scene, 10), ["evict p"]);
}

#[test]
fn a_node_that_the_cloud_takes_starts_the_successors_of_its_last_replicas_at_once() {
    let mut scene = scene(&[replica("old"), stateful("db")]);
    scene
        .world
        .change_node("n", json!({"spec": {"taints": [taint("aws-node-termination-handler/spot-itn")]}}));
    assert_eq!(moves(&mut scene, 2), ["surge old"]);
}

#[test]
fn the_node_of_a_successor_stays_until_the_old_pod_is_evicted() {
    let mut scene = surging();
    scene.world.join("g", node("m"));
    scene.add_pod("m", replica("new"));
    assert_eq!(scene.world.pass().fate("m"), "TakesOtherNodesPods");
    assert_eq!(moves(&mut scene, 1), ["evict old"]);
    assert_eq!(scene.world.pass().fate("m"), "Removed");
}

#[test]
fn a_denied_surge_calls_the_removal_off_at_once_unless_the_pod_may_go_down() {
    let mut scene = scene(&[replica("p")]);
    scene.denies_surges = true;
    let refusal = "undo: pod default/p cannot be taken out of its ReplicaSet: hands off";
    assert_eq!(moves(&mut scene, 60), ["surge p", refusal]);
    assert_eq!(scene.world.pass().fate("n"), "CalledOffLately");

    let mut scene = self::scene(&[replica("p").annotated(SAFE_TO_EVICT, "true")]);
    scene.denies_surges = true;
    assert_eq!(moves(&mut scene, 60), ["surge p", "evict p"]);
}

#[test]
fn a_denied_surge_keeps_no_pod_of_an_interrupted_node_registered() {
    let mut scene = scene(&[replica("a"), stateful("b")]);
    let pods = vec!["a".into(), "b".into()];
    scene.bindings.ours.push(BindingView { key: BINDING.into(), pods, ..Default::default() });
    scene.denies_surges = true;
    scene
        .world
        .change_node("n", json!({"spec": {"taints": [taint("aws-node-termination-handler/spot-itn")]}}));
    assert_eq!(moves(&mut scene, 2), ["mark a", "mark b", "surge a"]);
}

/// The node `n` is up, and fails a probe whose remedy is to replace it.
fn broken(pod: Value) -> Scene {
    let mut scene = scene(&[pod]);
    scene.world.set_policy(json!({"scaleDown": {"enabled": false}}));
    scene.world.advance(3600);
    let now = scene.world.now;
    let diagnosis = json!({"policy": "p", "probe": "a", "action": "Replace", "since": now, "confirmed": now});
    scene.annotate_node("tidegate.dev/unhealthy", &diagnosis.to_string());
    scene
}

#[test]
fn a_broken_node_without_room_is_relaunched_only_if_its_last_replica_may_go_down() {
    let mut scene = broken(replica("p"));
    scene.add_pod("outside", pod("filler", "4"));
    let template = std::sync::Arc::make_mut(&mut scene.world.group("g").template);
    template.spec.max_size = Some(1);
    assert_eq!(moves(&mut scene, 20), NOTHING);
    assert_eq!(scene.world.pass().fate("n"), "NoPlaceToMovePods");
    scene.change_pod("p", json!({}).annotated(SAFE_TO_EVICT, "true"));
    assert_eq!(moves(&mut scene, 20), ["evict p"]);
}

#[test]
fn a_broken_node_rests_too_after_a_surge_has_failed() {
    let mut scene = broken(replica("p"));
    scene.world.add(namespaced("Deployment", json!({"progressDeadlineSeconds": 10})));
    assert_eq!(moves(&mut scene, 20).len(), 2, "a surge and its call-off");
    scene.change_pod("p", replica("p"));
    assert_eq!(moves(&mut scene, 20), NOTHING);
    assert_eq!(scene.world.pass().fate("n"), "CalledOffLately");
}

#[test]
fn no_consent_takes_the_operators_last_pod_down() {
    let own = |pod: Value| {
        labelled(pod, json!({"app.kubernetes.io/name": "tidegate"})).annotated(SAFE_TO_EVICT, "true")
    };
    let mut surging = scene(&[own(replica("old"))]);
    assert_eq!(moves(&mut surging, 20), ["surge old"]);

    let mut stuck = scene(&[own(replica("old"))]);
    stuck.world.set_policy(allowing_downtime(policy())["spec"].take());
    assert_eq!(moves(&mut stuck, 20), NOTHING);
}

#[test]
fn a_denied_surge_evicts_nothing_onto_an_untried_image() {
    let mut scene = scene(&["a", "b"].map(|name| replica(name).annotated(SAFE_TO_EVICT, "true")));
    scene.world.set_policy(json!({"refresh": {"onDrift": true}}));
    scene.world.group("g").group.instances[0].drift = Some("its image is old".into());
    scene.denies_surges = true;
    let moves = moves(&mut scene, 20);
    assert!(matches!(&moves[..], [_, last] if last.ends_with("hands off")), "{moves:?}");
}
