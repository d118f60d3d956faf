//! No team's objects can inflate scaling for the other teams.

use crate::{
    prelude::*,
    preview::{manifest, plan_of},
};

/// Claims are not simulated here, so a pod with one stands for any pod whose need the planner cannot see.
fn group_of_up_to(max_size: u32) -> World {
    let mut world = World::new(policy()).without_claims_api();
    world.add_template(template("g").with_spec(json!({"maxSize": max_size})));
    world
}

/// A DaemonSet of 3.5 CPUs, which has pods on `current` of the `desired` nodes.
fn hog(desired: u32, current: u32) -> Value {
    let status = json!({"desiredNumberScheduled": desired, "currentNumberScheduled": current});
    workload("DaemonSet", pod("hog", "3500m")).with(json!({"status": status}))
}

fn hog_pod(name: &str) -> Value {
    owned_by(pod(name, "3500m"), "apps/v1", "DaemonSet", "hog")
}

#[test]
fn a_daemon_set_whose_pods_are_refused_takes_no_room() {
    let mut world = group_of_up_to(30);
    world.set_node(node("outside").with_spec(json!({"taints": [taint("other")]})));
    world.add_daemon_set(hog(1, 0));
    world.pend(24, pod("web", "500m"));
    assert_eq!(world.pass().ordered(), [("g", 3)]);
}

#[test]
fn a_daemon_set_that_no_longer_reaches_new_nodes_takes_no_room_on_them() {
    let mut world = group_of_up_to(30);
    world.join("g", node("old"));
    world.bind("old", hog_pod("hog-old"));
    world.advance(3600);
    world.join("g", node("new"));
    world.add_daemon_set(hog(2, 1));
    world.pass();
    world.advance(60);
    world.bind("new", pod("filler", "4"));
    world.pend(25, pod("web", "500m"));
    assert_eq!(world.pass().ordered(), [("g", 3)]);
}

#[test]
fn a_daemon_set_whose_new_pods_are_refused_counts_neither_beside_a_young_node_nor_at_zero() {
    for has_young_node in [true, false] {
        let mut world = group_of_up_to(30);
        world.set_node(node("old"));
        world.bind("old", hog_pod("hog-old"));
        world.bind("old", pod("filler", "500m"));
        world.add_daemon_set(hog(2, 1));
        if has_young_node {
            world.join("g", node("young"));
            world.bind("young", pod("large", "4"));
        }
        world.pend(24, pod("web", "500m"));
        assert_eq!(world.pass().ordered(), [("g", 3)]);
    }
}

/// A group whose first nodes have just joined, and a DaemonSet that has had no node to run on so far.
fn first_nodes_beside_an_unproven_daemon_set() -> World {
    let mut world = group_of_up_to(30);
    world.add_daemon_set(hog(0, 0));
    world.pend(24, pod("web", "500m"));
    assert_eq!(world.pass().ordered(), [("g", 3)], "the nodes that are needed even without it");
    assert_eq!(world.pass().ordered(), []);
    ["a", "b", "c"].into_iter().for_each(|name| world.join("g", node(name)));
    world
}

#[test]
fn a_large_daemon_set_that_has_never_run_inflates_no_order() {
    let mut world = first_nodes_beside_an_unproven_daemon_set();
    world.add_daemon_set(hog(3, 0));
    assert_eq!(world.pass().ordered(), []);
}

#[test]
fn a_daemon_set_that_has_never_run_keeps_no_pod_off_new_nodes() {
    let mut world = group_of_up_to(30);
    let repelling = pod("hog", "1m").with_spec(required("podAntiAffinity", &json!({}), HOST));
    world.add_daemon_set(
        workload("DaemonSet", repelling).with(json!({"status": {"desiredNumberScheduled": 0}})),
    );
    world.pend(1, pod("web", "1"));
    assert_eq!(world.pass().ordered(), [("g", 1)]);
}

#[test]
fn the_rest_is_ordered_once_the_daemon_set_runs() {
    let mut world = first_nodes_beside_an_unproven_daemon_set();
    ["a", "b", "c"].into_iter().for_each(|name| world.bind(name, hog_pod(&format!("hog-{name}"))));
    world.add_daemon_set(hog(3, 3));
    for (index, name) in ["a", "b", "c"].into_iter().enumerate() {
        world.bind(name, pod(&format!("web-{index}"), "500m"));
    }
    world.pass();
    world.advance(6);
    assert_eq!(world.pass().ordered(), [("g", 21)]);
}

#[test]
fn pods_that_wait_for_another_scheduler_do_not_count_with_a_refused_one() {
    let mut world = group_of_up_to(30);
    for index in 0..10 {
        world.add_pod(pod(&format!("typo-{index}"), "3").with_spec(json!({"schedulerName": "defualt"})));
    }
    world.add_pod(pod("queued", "3").with_spec(json!({"schedulerName": "default-scheduler"})));
    world.pend(1, pod("web", "3"));
    assert_eq!(world.pass().ordered(), [("g", 2)]);
}

#[test]
fn pods_that_the_scheduler_never_queues_do_not_count_with_another_teams_refused_one() {
    let gang = |name: &str| pod(name, "3").with_spec(json!({"schedulingGroup": {"podGroupName": "train"}}));
    let kinds: [&dyn Fn(&str) -> Value; 2] = [&|name| claiming(pod(name, "3"), "gpu"), &gang];
    for kind in kinds {
        let mut world = group_of_up_to(30);
        (0..10).for_each(|index| world.add_pod(in_namespace(kind(&format!("held-{index}")), "other")));
        world.pend(1, kind("train"));
        assert_eq!(world.pass().ordered(), [("g", 1)]);
    }
}

/// The group's size after this many seconds, if a small pod takes each new node and the pending pods are never bound.
fn nodes_ordered_while_small_pods_take_them(world: &mut World, seconds: u64) -> u32 {
    for _ in 0..seconds / 3 {
        world.pass();
        while world.group("g").group.unfilled() > 0 {
            let name = format!("n{}", world.group("g").group.launched());
            world.join("g", node(&name));
            world.bind(&name, replicated(pod(&format!("small-{name}"), "1500m")));
        }
        world.advance(3);
    }
    world.group("g").group.size
}

#[test]
fn a_pod_that_no_node_can_run_wastes_only_one_node_even_if_other_pods_fill_it() {
    let mut world = group_of_up_to(30);
    world.pend(1, claiming(pod("train", "3"), "missing"));
    assert_eq!(nodes_ordered_while_small_pods_take_them(&mut world, 840), 1);
    assert!(world.pass().reason("g").contains("default/train-0"));
}

#[test]
fn a_pod_whose_node_lacks_the_expected_label_wastes_only_one_node_even_if_other_pods_fill_it() {
    let mut world = World::new(policy());
    world.add_template(template("g").with_spec(json!({"expectedNode": {"labels": {"disk": "ssd"}}})));
    world.pend(1, pod("db", "1").with_spec(json!({"nodeSelector": {"disk": "ssd"}})));
    assert_eq!(nodes_ordered_while_small_pods_take_them(&mut world, 840), 1);
}

#[test]
fn a_pod_that_lost_its_node_to_others_gets_a_second_at_once_and_then_waits() {
    let mut world = group_of_up_to(30);
    world.pend(1, pod("large", "3"));
    assert_eq!(nodes_ordered_while_small_pods_take_them(&mut world, 21), 2);
    assert_eq!(nodes_ordered_while_small_pods_take_them(&mut world, 90), 2);
    assert_eq!(nodes_ordered_while_small_pods_take_them(&mut world, 60), 3);
}

#[test]
fn one_teams_hopeless_claim_does_not_back_off_anothers() {
    let mut world = group_of_up_to(30);
    world.pend(1, claiming(pod("hopeless", "3"), "gpu"));
    nodes_ordered_while_small_pods_take_them(&mut world, 30);
    world.pend(1, in_namespace(claiming(pod("sound", "3"), "gpu"), "other"));
    assert_eq!(world.pass().ordered(), [("g", 1)]);
}

#[test]
fn a_mistyped_limit_is_reported() {
    for (key, is_reported) in [("cpus", true), ("nvidia.com/gpus", true), ("cpu", false)] {
        let mut world = group_of_up_to(30);
        world.set_policy(json!({"limits": {"resources": {key: "1"}}}));
        let report = world.pass().plan.policies["default"].concerns.idle_limit.clone().unwrap_or_default();
        assert_eq!(report.contains(&format!("limits.resources.{key}")), is_reported, "{report}");
    }
}

#[test]
fn a_limit_on_no_resource_that_can_exist_is_refused_in_a_file() {
    let typo = policy().with_spec(json!({"limits": {"resources": {"cpus": "1"}}}));
    let error = plan_of(manifest(&[typo])).expect_err("the limit caps nothing");
    assert!(error.contains("spec.limits.resources.cpus") && error.contains("write cpu"), "{error}");
}

#[test]
fn a_shape_backoff_ends_once_a_waiting_pod_runs_on_the_group_after_all() {
    let mut world = group_of_up_to(30);
    let created = json!({"metadata": {"creationTimestamp": world.now}});
    world.pend(1, claiming(pod("train", "3"), "late"));
    nodes_ordered_while_small_pods_take_them(&mut world, 60);
    let started = json!({"status": {"startTime": world.now}});
    world.bind("n0", claiming(pod("train-0", "3"), "late").with(created).with(started));
    world.pend(1, claiming(pod("next", "3"), "late"));
    assert_eq!(world.pass().ordered(), [("g", 1)]);
}

#[test]
fn one_teams_hopeless_volume_does_not_back_off_anothers_pod() {
    let mut world = group_of_up_to(30);
    world.add(storage_class("broken"));
    world.add(claim("data", "broken"));
    world.pend(1, mounting(pod("hopeless", "3"), &["data"]));
    nodes_ordered_while_small_pods_take_them(&mut world, 300);
    world.pend(1, in_namespace(pod("sound", "3"), "other"));
    assert_eq!(world.pass().ordered(), [("g", 1)]);
}

#[test]
fn a_shape_backoff_ends_when_the_launch_configuration_changes() {
    let mut world = group_of_up_to(30);
    world.pend(1, claiming(pod("train", "3"), "gpu"));
    nodes_ordered_while_small_pods_take_them(&mut world, 60);
    world.group("g").group.launch_config = "with a driver".into();
    assert_eq!(world.pass().ordered(), [("g", 1)]);
}

#[test]
fn a_hopeless_pod_that_is_replaced_before_each_node_comes_is_backed_off_too() {
    let mut world = group_of_up_to(30);
    for round in 0..10 {
        world.pend(1, claiming(pod(&format!("train-{round}"), "3"), "missing"));
        world.cluster.remove_pod(&format!("train-{}-0", round - 1));
        nodes_ordered_while_small_pods_take_them(&mut world, 6);
    }
    assert_eq!(world.group("g").group.size, 2, "the second pod comes before the first order is judged");
}
