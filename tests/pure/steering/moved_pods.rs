//! A removal records where each pod's successor has room, and the webhook points the successor there.

use tidegate::{
    api::{PlannedSuccessors, names},
    model::OwnerKind,
    planner::{Verdict, steering::SuccessorSteering},
};

use crate::prelude::*;

/// Begins to remove `n`, whose two pods of 1 CPU have room on `x` and `y`, one on each.
fn moving(replicas: u32) -> World {
    let mut world = World::new(eager_policy().with_spec(json!({"scaleDown": {"unneededFor": "0s"}})));
    world.add_template(template("g").with_spec(json!({"minSize": 2})));
    ["n", "x", "y"].into_iter().for_each(|name| world.join("g", node(name)));
    ["x", "y"].into_iter().for_each(|name| world.bind(name, pod(&format!("on-{name}"), "3")));
    ["web-0", "web-1"].into_iter().for_each(|name| world.bind("n", replicated(pod(name, "1"))));
    assert_eq!(world.pass().removed(), ["n"]);
    let controllers = world.cluster.owners.get_mut(&OwnerKind::ReplicaSet).unwrap();
    controllers.get_mut("replica-set").unwrap().replicas = Some(replicas);
    world
}

fn nodes(successors: &PlannedSuccessors) -> Vec<(&str, &str)> {
    successors.iter().map(|(pod, successor)| (pod.as_str(), successor.node.as_str())).collect()
}

fn successor() -> Value {
    replicated(pod("", "1"))
}

/// The hostnames that the pod would prefer, the planned one first.
fn admit(steering: &mut SuccessorSteering, world: &World, pod: Value) -> Vec<String> {
    let preference = steering.admit(&to_pod(pod), &world.cluster, |_| true);
    let hostnames = preference.into_iter().flat_map(|it| [it.planned].into_iter().chain(it.alternatives));
    hostnames.map(|hostname| hostname.to_string()).collect()
}

#[test]
fn later_passes_keep_the_recorded_places_for_as_long_as_they_have_room() {
    let mut world = moving(2);
    let planned = [("default/web-0", "x"), ("default/web-1", "y")];
    assert_eq!(nodes(&world.cluster.node("n").unwrap().removal_record.as_ref().unwrap().successors), planned);
    // First fit would put both pods on this node.
    world.set_node(node("a"));
    for phase in ["Tainted", "Draining"] {
        world.set_phase("n", phase);
        world.restart();
        assert_eq!(nodes(&world.pass().plan.permits["n"].successors), planned);
    }
    world.bind("x", pod("newcomer", "1"));
    assert_eq!(nodes(&world.pass().plan.permits["n"].successors), [("default/web-0", "a"), planned[1]]);
}

#[test]
fn pods_are_planned_onto_a_node_that_must_stay_rather_than_one_that_can_go_too() {
    let mut world = World::new(eager_policy().with_spec(json!({"scaleDown": {"unneededFor": "0s"}})));
    world.add_template(template("g"));
    ["a", "b", "kept"].into_iter().for_each(|name| world.join("g", node(name)));
    ["a", "b"].into_iter().for_each(|name| world.bind(name, replicated(pod(&format!("on-{name}"), "200m"))));
    world.bind("kept", pod("bare", "100m"));
    let decisions = world.pass();
    assert_eq!((decisions.removed(), decisions.fate("kept")), (vec!["a", "b"], "NotReplicated"));
}

#[test]
fn a_pending_pod_takes_a_recorded_place_before_a_node_is_added_for_it() {
    let mut world = moving(2);
    world.pend(1, pod("urgent", "1"));
    let decisions = world.pass();
    assert!(decisions.ordered().is_empty() && matches!(decisions.verdict("n"), Verdict::CallOff(_)));
}

#[test]
fn a_swap_plans_its_successors_on_the_new_node() {
    let mut world = World::new(eager_policy().with_spec(json!({"scaleDown": {"replaceWithCheaper": true}})));
    world.add_template(with_cpu(template("large"), 32).with_spec(json!({"hourlyPrice": 1})));
    world.add_template(template("small").with_spec(json!({"hourlyPrice": 0.2})));
    world.join("large", with_cpu(node("old"), 32));
    world.bind("old", replicated(pod("web", "1")));
    for _ in 0..3 {
        world.pass();
        world.advance(6);
    }
    assert_eq!(nodes(&world.pass().plan.permits["old"].successors), []);
    world.join("small", node("new"));
    assert_eq!(nodes(&world.pass().plan.permits["old"].successors), [("default/web", "new")]);
}

#[test]
fn each_place_is_handed_out_once_beginning_with_that_of_an_evicted_pod() {
    let (mut world, mut steering) = (moving(10), SuccessorSteering::default());
    world.cluster.remove_pod("web-1");
    assert_eq!(admit(&mut steering, &world, successor()), ["y", "x"]);
    assert_eq!(admit(&mut steering, &world, successor()), ["x", "y"]);
    // The API server has refused the second pod, and its controller tries again.
    world.bind("y", replicated(pod("web-2", "1")));
    assert_eq!(admit(&mut steering, &world, successor()), ["x"]);
    world.bind("x", replicated(pod("web-3", "1")));
    assert_eq!(admit(&mut steering, &world, successor()), [""; 0]);
}

#[test]
fn a_place_that_another_replica_has_handed_out_is_not_handed_out_again() {
    let mut world = moving(10);
    ["web-0", "web-1"].into_iter().for_each(|pod| _ = world.cluster.remove_pod(pod));
    world.bind("x", replicated(pod("web-2", "1")));
    assert_eq!(admit(&mut SuccessorSteering::default(), &world, successor()), ["y"]);
}

#[test]
fn a_successor_with_the_old_pods_name_gets_that_pods_place() {
    let (world, mut steering) = (moving(10), SuccessorSteering::default());
    for _ in 0..2 {
        assert_eq!(admit(&mut steering, &world, replicated(pod("web-1", "1")))[0], "y");
    }
}

#[test]
fn steering_never_gathers_more_than_half_of_a_workload_on_one_node() {
    for (replicas, first) in [(2, "y"), (3, "x")] {
        let mut world = moving(replicas);
        let long_ago = json!({"metadata": {"creationTimestamp": "2020-01-01T00:00:00Z"}});
        world.bind("x", replicated(pod("web-2", "0")).with(long_ago));
        assert_eq!(admit(&mut SuccessorSteering::default(), &world, successor())[0], first);
    }
}

#[test]
fn steering_never_gathers_more_than_half_of_a_workload_in_one_zone() {
    for (replicas, expected) in [(3, vec!["y"]), (5, vec!["x", "y"])] {
        let mut world = moving(replicas);
        world.set_node(node("z"));
        for (name, zone) in [("n", "b"), ("y", "b"), ("x", "a"), ("z", "a")] {
            world.change_node(name, labelled(json!({}), json!({names::ZONE: zone})));
        }
        let ready =
            json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
        ["web-2", "web-3"]
            .into_iter()
            .for_each(|name| world.bind("z", replicated(pod(name, "0")).with(ready.clone())));
        assert_eq!(admit(&mut SuccessorSteering::default(), &world, successor()), expected);
    }
}

#[test]
fn only_a_successor_without_a_wish_of_its_own_is_steered() {
    let terms = json!({"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": {}}]});
    for pod in [
        pod("bare", "1"),
        owned_by(pod("other", "1"), "apps/v1", "ReplicaSet", "other"),
        in_namespace(successor(), "other"),
        successor().with_spec(json!({"nodeName": "x"})),
        successor().with_spec(json!({"affinity": {"nodeAffinity": terms}})),
        labelled(successor(), json!({names::STEERING: "disabled"})),
    ] {
        assert_eq!(admit(&mut SuccessorSteering::default(), &moving(2), pod.clone()), [""; 0], "{pod}");
    }
    assert_eq!(SuccessorSteering::default().admit(&to_pod(successor()), &moving(2).cluster, |_| false), None);
}

#[test]
fn the_webhook_sees_only_the_namespaces_whose_pods_are_moving() {
    let mut world = moving(2);
    world.bind("x", in_namespace(pod("staying", "0"), "other"));
    assert_eq!(SuccessorSteering::namespaces(&world.cluster, |_| true), Some(["default".into()].into()));
    world.undo_removal("n");
    assert_eq!(SuccessorSteering::namespaces(&world.cluster, |_| true), None);
}
