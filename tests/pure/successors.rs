//! A pod is not evicted if its replacement could run nowhere else, and a node is not removed while a pod is on its way
//! to it.

use tidegate::planner::Verdict;

use crate::prelude::*;

/// Adds a controller of this kind with this pod template, and returns a pod that it owns.
fn owned(world: &mut World, kind: &str, template: Value, more: Value) -> Value {
    world.add(workload(kind, template).with(json!({"metadata": {"uid": "owner"}})).with(more));
    owned_by(pod("p", "1"), "apps/v1", kind, "owner")
}

#[test]
fn a_pod_whose_template_names_its_node_keeps_it() {
    for annotation in ["unrelated", SAFE_TO_EVICT] {
        let mut world = World::surplus(&["n"]);
        let pinned = pod("p", "1").with_spec(json!({"nodeName": "n"}));
        let pod = owned(&mut world, "ReplicaSet", pinned, json!({}));
        world.bind("n", pod.annotated(annotation, "true"));
        assert!(world.pass().why("n").contains("spec.nodeName"));
    }
}

#[test]
fn a_pod_whose_controller_cannot_create_pods_keeps_its_node() {
    let mut world = World::surplus(&["n"]);
    let failing = json!({"status": {"conditions": [{"type": "ReplicaFailure", "status": "True"}]}});
    let pod = owned(&mut world, "ReplicaSet", pod("p", "1"), failing);
    world.bind("n", pod);
    assert_eq!(world.pass().fate("n"), "SuccessorCannotRun");
}

#[test]
fn an_outdated_statefulset_pod_needs_room_for_the_new_revision() {
    let selective = pod("p", "1").with_spec(json!({"nodeSelector": {"disk": "ssd"}}));
    let cases = [
        (pod("p", "64"), "old", "NoPlaceToMovePods"),
        (selective, "old", "NoPlaceToMovePods"),
        (pod("p", "2"), "old", "Removed"),
        // A webhook may have made a current pod smaller than its template, and will do so again.
        (pod("p", "64"), "new", "Removed"),
    ];
    for (template, revision, expected) in cases {
        let mut world = World::surplus(&["n"]);
        let pod =
            owned(&mut world, "StatefulSet", template.clone(), json!({"status": {"updateRevision": "new"}}));
        world.bind("n", labelled(pod, json!({"controller-revision-hash": revision})));
        assert_eq!(world.pass().fate("n"), expected, "{template}");
    }
}

#[test]
fn a_pod_that_may_not_preempt_does_not_count_on_the_room_of_expendable_ones() {
    for (policy, expected) in [("Never", "NoPlaceToMovePods"), ("PreemptLowerPriority", "Removed")] {
        let mut world = World::surplus(&["n"]);
        world.bind("outside", pod("filler", "4").with_spec(json!({"priority": -100})));
        world.bind("n", replicated(pod("p", "1")).with_spec(json!({"preemptionPolicy": policy})));
        assert_eq!(world.pass().fate("n"), expected);
    }
}

#[test]
fn a_pod_does_not_count_on_the_room_of_higher_priorities_that_another_policy_calls_expendable() {
    let mut world = World::surplus(&["n"]);
    world.cluster.remove_node("outside");
    world.set_policy_named("strict", json!({"scaleUp": {"expendableBelowPriority": 1000}}));
    world.add_template(template("other").with_spec(json!({"policyName": "strict", "minSize": 1})));
    world.join("other", node("full"));
    world.bind("full", pod("filler", "4").with_spec(json!({"priority": 100})));
    world.bind("n", replicated(pod("p", "1")));
    assert_eq!(world.pass().fate("n"), "NoPlaceToMovePods");
}

#[test]
fn a_pod_keeps_its_node_while_no_scheduler_takes_its_sibling() {
    let mut world = World::surplus(&["n"]);
    let web = |name: &str| replicated(pod(name, "1")).with_spec(json!({"schedulerName": "gone"}));
    world.bind("n", web("running"));
    world.add_pod(web("sibling"));
    world.advance(120);
    assert!(world.pass().why("n").contains("default/sibling"));
    world.cluster.remove_pod("sibling");
    assert_eq!(world.pass().removed(), ["n"]);
}

/// Each of these sends a pod to the empty node `n`.
const INBOUND_PODS: [fn(&mut World); 4] = [
    |world| {
        world.add(storage_class("late"));
        world.add(claim("data", "late").annotated("volume.kubernetes.io/selected-node", "n"));
        world.add_pod(mounting(pod("coming", "1"), &["data"]));
    },
    |world| {
        world.add(only_where(volume("data"), HOST, "n"));
        world.add(bound_claim("data"));
        world.add_pod(mounting(pod("coming", "1"), &["data"]));
    },
    |world| {
        let spec = json!({"nodeSelector": {HOST: "n"}, "schedulingGates": [{"name": "admission"}]});
        world.add_pod(pod("coming", "1").with_spec(spec));
    },
    |world| world.add_pod(pod("coming", "1").with(json!({"status": {"nominatedNodeName": "n"}}))),
];

#[test]
fn a_node_stays_while_a_pod_is_on_its_way_to_it() {
    for (index, send) in INBOUND_PODS.iter().enumerate() {
        let mut world = World::surplus(&["n"]);
        send(&mut world);
        assert_ne!(world.pass().fate("n"), "Removed", "way {index}");
        world.cluster.remove_pod("coming");
        assert_eq!(world.pass().fate("n"), "Removed", "way {index}");
    }
}

#[test]
fn a_removal_is_called_off_for_a_pod_on_its_way() {
    for (index, send) in INBOUND_PODS.iter().enumerate() {
        let mut world = World::surplus(&["n"]);
        world.pass();
        send(&mut world);
        let verdict = world.pass().verdict("n").clone();
        assert!(
            matches!(&verdict, Verdict::CallOff(why) if why.contains("default/coming")),
            "{index}: {verdict:?}"
        );
    }
}

#[test]
fn a_pending_pod_does_not_keep_a_node_that_it_names_but_cannot_fit() {
    let mut world = World::surplus(&["n"]);
    world.pend(1, pod("huge", "64").with_spec(json!({"nodeSelector": {HOST: "n"}})));
    assert_eq!(world.pass().removed(), ["n"]);
}

#[test]
fn an_expendable_pod_that_is_tied_to_its_node_keeps_it() {
    let expendable = |pod: Value| pod.with_spec(json!({"priority": -100}));
    let mut world = World::surplus(&["a", "b"]);
    let pinned =
        owned(&mut world, "ReplicaSet", pod("p", "1").with_spec(json!({"nodeName": "a"})), json!({}));
    world.bind("a", expendable(pinned));
    world.add(only_where(volume("data"), HOST, "b"));
    world.add(bound_claim("data"));
    world.bind("b", expendable(mounting(replicated(pod("db", "1")), &["data"])));
    let decisions = world.pass();
    assert_eq!((decisions.fate("a"), decisions.fate("b")), ("SuccessorCannotRun", "LocalStorageRequested"));
}

#[test]
fn an_expendable_pod_that_selects_its_node_keeps_it() {
    let mut world = World::surplus(&["n"]);
    world.bind(
        "n",
        replicated(pod("p", "1")).with_spec(json!({"priority": -100, "nodeSelector": {HOST: "n"}})),
    );
    assert_eq!(world.pass().fate("n"), "SuccessorCannotRun");
}

#[test]
fn a_restarting_pod_with_a_local_volume_keeps_its_node() {
    let mut world = World::surplus(&["n"]);
    world.add(only_where(volume("data"), HOST, "n"));
    world.add(bound_claim("data"));
    let db = mounting(owned(&mut world, "StatefulSet", pod("p", "1"), json!({})), &["data"]);
    world.bind("n", db.with(json!({"metadata": {"deletionTimestamp": "2030-01-01T01:00:00Z"}})));
    assert_eq!(world.pass().fate("n"), "LocalStorageRequested");
}

#[test]
fn pods_that_share_a_disk_are_not_moved_apart() {
    for (mode, expected) in [("ReadWriteOnce", "SuccessorCannotRun"), ("ReadWriteMany", "Removed")] {
        let mut world = World::surplus(&["n"]);
        world.add(volume("data"));
        world.add(bound_claim("data").with_spec(json!({"accessModes": [mode]})));
        ["p", "q"]
            .into_iter()
            .for_each(|name| world.bind("n", mounting(replicated(pod(name, "1")), &["data"])));
        assert_eq!(world.pass().fate("n"), expected);
    }
}

#[test]
fn a_successor_does_not_count_on_a_toleration_that_its_revision_has_dropped() {
    let mut world = World::surplus(&["n"]);
    world.set_node(node("outside").with_spec(json!({"taints": [taint("db")]})));
    let old = owned(&mut world, "StatefulSet", pod("p", "1"), json!({"status": {"updateRevision": "new"}}));
    let old = old.with_spec(json!({"tolerations": [{"key": "db", "operator": "Exists"}]}));
    world.bind("n", labelled(old, json!({"controller-revision-hash": "old"})));
    assert_eq!(world.pass().fate("n"), "NoPlaceToMovePods");
}

#[test]
fn a_pod_keeps_its_node_while_its_controller_has_yet_to_create_another() {
    for kind in ["ReplicaSet", "StatefulSet"] {
        let mut world = World::surplus(&["n"]);
        let spec = json!({"spec": {"replicas": 2}});
        let first = owned(&mut world, kind, pod("p", "1"), spec).annotated(SAFE_TO_EVICT, "true");
        world.bind("n", ready(first));
        assert!(world.pass().why("n").contains("has only 1 of its 2 pods"), "{kind}");
        world.add_pod(owned_by(pod("second", "100m"), "apps/v1", kind, "owner"));
        assert_eq!(world.pass().removed(), ["n"], "{kind}");
    }
}

/// A StatefulSet of three pods with this spec. The first of `pods` is on the node `n`, and the others are outside.
fn stateful_set(spec: Value, pods: &[Value]) -> World {
    let mut world = World::surplus(&["n"]);
    owned(&mut world, "StatefulSet", pod("db", "100m"), json!({"spec": json!({"replicas": 3}).with(spec)}));
    for (index, pod) in pods.iter().enumerate() {
        let node = if index == 0 { "n" } else { "outside" };
        world.bind(node, owned_by(pod.clone(), "apps/v1", "StatefulSet", "owner"));
    }
    world
}

fn db(ordinal: u32) -> Value {
    pod(&format!("db-{ordinal}"), "100m")
}

#[test]
fn a_statefulset_that_waits_for_an_unready_pod_keeps_no_node_for_the_pods_after_it() {
    assert_eq!(stateful_set(json!({}), &[db(0)]).pass().fate("n"), "Removed");
    assert_eq!(stateful_set(json!({}), &[db(1), ready(db(0))]).pass().fate("n"), "Removed");
    let parallel = json!({"podManagementPolicy": "Parallel"});
    assert_eq!(stateful_set(parallel, &[db(0)]).pass().fate("n"), "SuccessorCannotRun");
}

#[test]
fn a_pod_keeps_its_node_while_its_statefulset_would_wait_for_an_earlier_pod() {
    let pods = [ready(db(2)), ready(db(0)), db(1)];
    let why = stateful_set(json!({}), &pods).pass().why("n");
    assert!(why.contains("would not be replaced while pod db-1 is not ready"), "{why}");
    let unready = [db(2), ready(db(0)), db(1)];
    assert_eq!(stateful_set(json!({}), &unready).pass().fate("n"), "SuccessorCannotRun", "db-1 may need it");
    let from_five = [ready(db(6)), db(5), ready(db(7))];
    assert!(stateful_set(json!({"ordinals": {"start": 5}}), &from_five).pass().why("n").contains("pod db-5"));

    let may_move = [
        (json!({"podManagementPolicy": "Parallel"}), pods.clone()),
        (json!({}), [ready(db(0)), db(1), ready(db(2))]),
        (json!({}), [ready(db(2)).annotated(SAFE_TO_EVICT, "true"), ready(db(0)), db(1)]),
        (json!({"ordinals": {"start": 5}}), [ready(db(6)), ready(db(5)), db(7)]),
    ];
    for (spec, pods) in may_move {
        assert_eq!(stateful_set(spec.clone(), &pods).pass().fate("n"), "Removed", "{spec} {}", pods[0]);
    }
}

#[test]
fn a_pod_keeps_its_node_while_its_statefulset_would_wait_for_min_ready_seconds() {
    let fate = |first, available| {
        let mut world =
            stateful_set(json!({}), &[first, (first + 1) % 3, (first + 2) % 3].map(|it| ready(db(it))));
        let status = json!({"readyReplicas": 3, "availableReplicas": available});
        owned(
            &mut world,
            "StatefulSet",
            pod("db", "100m"),
            json!({"spec": {"replicas": 3}, "status": status}),
        );
        world.pass().fate("n")
    };
    assert_eq!([fate(1, 2), fate(1, 3), fate(0, 2)], ["SuccessorCannotRun", "Removed", "Removed"]);
}

#[test]
fn a_removal_waits_with_its_evictions_while_an_earlier_pod_has_turned_unready() {
    let mut world = stateful_set(json!({}), &[ready(db(1)), ready(db(0)), ready(db(2))]);
    assert_eq!(world.pass().removed(), ["n"]);
    let mut verdict_with = |earlier: Value, seconds| {
        world.bind("outside", owned_by(earlier, "apps/v1", "StatefulSet", "owner"));
        world.pass();
        world.advance(seconds);
        world.pass().verdict("n").clone()
    };
    let wait = verdict_with(db(0), 10);
    assert!(
        matches!(&wait, Verdict::ReportedHold(what) if what.contains("pod db-0 is not ready")),
        "{wait:?}"
    );
    assert_eq!(verdict_with(ready(db(0)), 10), Verdict::Proceed);
    assert!(matches!(verdict_with(db(0), 3600), Verdict::CallOff(_)));
}
