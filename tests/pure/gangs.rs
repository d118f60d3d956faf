//! Pods that the scheduler binds together or not at all.

use crate::prelude::*;

fn up_to(nodes: u32) -> World {
    let mut world = World::new(policy());
    world.add_template(template("g").with_spec(json!({"maxSize": nodes})));
    world
}

fn member(gang: &str) -> Value {
    pod(gang, "3").with_spec(json!({"schedulingGroup": {"podGroupName": gang}}))
}

/// Adds a PodGroup with this `minCount`, and this many pending pods that each need a node.
fn add_gang(world: &mut World, name: &str, min_count: u32, pods: usize) {
    let spec = json!({"schedulingPolicy": {"gang": {"minCount": min_count}}});
    world.add(in_namespace(object("PodGroup", name, spec), "default"));
    world.pend(pods, member(name));
}

#[test]
fn a_gang_that_cannot_have_all_its_nodes_gets_none_and_says_why() {
    let mut world = up_to(5);
    add_gang(&mut world, "train", 6, 6);
    world.pend(1, pod("web", "2"));
    let decisions = world.pass();
    assert_eq!((decisions.ordered(), decisions.plan.unplaced_pods), (vec![("g", 1)], 6));
    assert_eq!(
        decisions.plan.unplaced[0].to_string(),
        "PodGroup default/train needs room for 6 pods at once, and only 4 would have it; g: at its max size of 5"
    );
}

#[test]
fn a_gang_needs_room_only_for_its_minimum_and_its_bound_pods_count() {
    let mut world = up_to(5);
    add_gang(&mut world, "train", 6, 8);
    world.set_node(node("outside"));
    world.bind("outside", member("train"));
    assert_eq!(world.pass().ordered(), [("g", 5)]);
}

#[test]
fn of_two_gangs_that_do_not_both_fit_one_gets_its_nodes() {
    let mut world = up_to(5);
    add_gang(&mut world, "a-endless", 50, 50);
    add_gang(&mut world, "b", 4, 4);
    add_gang(&mut world, "c", 4, 4);
    assert_eq!(world.pass().ordered(), [("g", 4)]);
}

#[test]
fn a_long_queue_of_gangs_with_a_leader_each_fills_the_nodes_that_there_can_be() {
    for gangs in [3, 14, 40] {
        let mut world = up_to(9);
        for name in (0..gangs).map(|index| format!("job-{index}")) {
            add_gang(&mut world, &name, 4, 3);
            let in_gang = json!({"schedulingGroup": {"podGroupName": name}});
            world.pend(1, pod(&format!("{name}-leader"), "3500m").with_spec(in_gang));
        }
        assert_eq!(world.pass().ordered(), [("g", 8)], "{gangs} gangs");
    }
}

#[test]
fn gangs_with_a_pod_that_fits_nowhere_do_not_hold_up_the_queue() {
    let mut world = up_to(5);
    for name in (0..20).map(|index| format!("a-{index}")) {
        add_gang(&mut world, &name, 2, 1);
        let in_gang = json!({"schedulingGroup": {"podGroupName": name}});
        world.pend(1, pod(&format!("{name}-huge"), "64").with_spec(in_gang));
    }
    add_gang(&mut world, "b", 4, 4);
    add_gang(&mut world, "c", 4, 4);
    assert_eq!(world.pass().ordered(), [("g", 4)]);
}

#[test]
fn a_gang_with_fewer_pods_than_its_minimum_gets_no_node() {
    let mut world = up_to(10);
    add_gang(&mut world, "train", 8, 3);
    let decisions = world.pass();
    assert_eq!(decisions.ordered(), []);
    assert_eq!(
        decisions.plan.unplaced[0].to_string(),
        "PodGroup default/train needs room for 8 pods at once, and only 3 exist"
    );
}
