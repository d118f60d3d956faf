//! A user asks for a node to go.

use super::*;

const RETIRE: &str = "tidegate.dev/retire";

fn retiring(nodes: &[&str]) -> World {
    let mut world = cluster(json!({}), json!({}), "3");
    nodes.iter().for_each(|name| world.change_node(name, json!({}).annotated(RETIRE, "bad disk")));
    world
}

#[test]
fn a_full_node_gets_room_first_although_scale_down_is_off() {
    let mut world = retiring(&["c"]);
    let decisions = world.pass();
    assert_eq!((decisions.removed(), reasons(&decisions)), (vec!["c"], vec![RemovalReason::Requested]));
    assert_eq!(world.pass().ordered(), [("g", 1)]);
    assert_eq!(*later(&mut world).verdict("c"), AWAITS_NODE);
    world.join("g", node("new"));
    assert_eq!(*later(&mut world).verdict("c"), Verdict::Proceed);
}

#[test]
fn no_node_is_bought_where_there_is_room() {
    let mut world = retiring(&["c"]);
    world.set_node(node("outside"));
    world.pass();
    let decisions = later(&mut world);
    assert_eq!((decisions.verdict("c"), world.group("g").group.size), (&Verdict::Proceed, 4));
}

#[test]
fn taking_the_annotation_off_calls_the_removal_off() {
    for phase in ["Tainted", "Draining"] {
        let mut world = retiring(&["c"]);
        world.pass();
        world.set_phase("c", phase);
        world.change_node("c", json!({"metadata": {"annotations": {RETIRE: null}}}));
        assert_eq!(call_off(&world.pass(), "c"), "its removal is no longer asked for");
    }
}

#[test]
fn requests_keep_to_the_budget() {
    let decisions = retiring(&OLD[..3]).pass();
    assert_eq!((decisions.removed(), decisions.fate("c")), (vec!["a", "b"], "BudgetSpent"));
}

#[test]
fn a_cordoned_or_dead_node_can_be_retired() {
    let dead = json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}});
    for change in [json!({"spec": {"unschedulable": true}}), dead] {
        let mut world = retiring(&["c"]);
        world.change_node("c", change.clone());
        assert_eq!(reasons(&world.pass()), [RemovalReason::Requested], "{change}");
    }
}

#[test]
fn a_node_of_no_group_says_so() {
    let mut world = retiring(&[]);
    world.set_node(node("outside").annotated(RETIRE, ""));
    assert_eq!(world.pass().fate("outside"), "NotManaged");
}

#[test]
fn no_further_node_is_retired_while_an_evicted_pod_has_no_successor() {
    let mut world = cluster(json!({}), json!({}), "1");
    let owner = json!({"metadata": {"uid": "replica-set"}, "spec": {"replicas": 4}});
    world.add(workload("ReplicaSet", pod("web", "1")).with(owner));
    world.change_node("b", json!({}).annotated("tidegate.dev/retire", "now"));
    world.cluster.remove_pod("on-a");
    assert_eq!(world.pass().fate("b"), "SuccessorCannotRun");
    world.bind("a", ready(web("successor", "1")));
    assert_eq!(world.pass().removed(), ["b"]);
}
