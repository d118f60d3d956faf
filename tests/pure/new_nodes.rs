//! What a group's nodes teach about its next node, and when a new node counts as usable.

mod late_starts;
mod sizes;
mod taints;
mod zones;

use tidegate::api::GroupStatus;

use crate::prelude::*;

/// The group `g`, under a policy that removes nothing within a test.
fn one_group(spec: Value) -> World {
    let mut world = World::new(policy().with_spec(json!({"scaleDown": {"enabled": false}})));
    world.add_template(template("g").with_spec(spec));
    world.pass();
    world
}

fn tainted(node: Value, keys: &[&str]) -> Value {
    node.with_spec(json!({"taints": keys.iter().map(|key| taint(key)).collect::<Vec<_>>()}))
}

fn set_taints(world: &mut World, node: &str, keys: &[&str]) {
    world.change_node(node, tainted(json!({}), keys));
}

/// Adds a node to `g` that has no room left.
fn join_full(world: &mut World, node: Value) {
    let name = name_of(&node).to_owned();
    world.join("g", node);
    world.bind(&name, pod(&format!("on-{name}"), "4"));
}

fn scale_to_zero(world: &mut World) {
    let group = &mut world.group("g").group;
    group.size = 0;
    for instance in std::mem::take(&mut group.instances) {
        world.cluster.remove_node(&instance.id);
        world.cluster.remove_pod(&format!("on-{}", instance.id));
    }
    world.advance(3600);
    world.restart();
    world.pass();
}

fn change_image(world: &mut World) {
    world.advance(3600);
    world.group("g").group.launch_config = "new".into();
    world.pass();
}

/// Runs a pass every 5 s, and returns how many nodes those passes order.
fn ordered_within(world: &mut World, seconds: u64) -> u32 {
    let mut nodes = 0;
    for _ in 0..seconds / 5 {
        nodes += world.pass().ordered().iter().map(|(_, nodes)| nodes).sum::<u32>();
        world.advance(5);
    }
    nodes
}

/// Has `launch` fill each order for an hour, and returns how many there were.
fn nodes_in_an_hour(world: &mut World, launch: impl Fn(&mut World, &str)) -> u32 {
    let mut nodes = 0;
    for _ in 0..720 {
        for _ in 0..ordered_within(world, 5) {
            nodes += 1;
            launch(world, &format!("n{nodes}"));
        }
    }
    nodes
}

fn status(world: &mut World) -> GroupStatus {
    world.pass().plan.templates["g"].groups[0].0.clone()
}

#[test]
fn what_is_learned_is_stored_whole() {
    let time = "2030-01-01T00:00:00Z";
    let learned = json!({"digest": "00ff", "labels": {ZONE: "{a,b}"}, "taints": [taint("a")], "startupTaints": ["a"], "disputedTaints": ["b"], "unlistedTaints": ["a"], "wrongLabels": ["disk"], "hasServed": true, "untaggedDigest": "ff00", "absentDevices": ["nvidia.com/gpu"], "fewerDevices": {"gpu.nvidia.com": 2}, "sampled": time});
    let layouts = json!([{"nodes": 1, "pods": {}, "zone": "a"}]);
    let order = json!({"before": 0, "wanted": 1, "at": time, "confirmed": true, "layouts": layouts});
    let stored = json!({"template": "uid", "definition": learned, "orders": [order]});
    assert_eq!(json!(typed::<tidegate::model::Ledger>(stored.clone())), stored);
}

#[test]
fn a_file_of_templates_is_applied_whole_before_a_node_is_ordered() {
    let mut world = World::new(policy());
    world.pend(2, pod("web", "3"));
    let created = json!({"metadata": {"creationTimestamp": world.now}});
    world.add_template(template("first").with(created.clone()));
    assert_eq!(world.pass().ordered(), []);
    world.add_template(template("preferred").with(created).with_spec(json!({"priority": 1})));
    world.group("preferred").is_read = false;
    world.advance(5);
    assert_eq!(world.pass().ordered(), [], "the preferred group's provider has yet to answer");
    world.group("preferred").is_read = true;
    assert_eq!(world.pass().ordered(), [("preferred", 2)]);
}

#[test]
fn a_new_template_holds_up_neither_an_older_group_nor_any_for_long() {
    for (age, wait) in [(60, 0), (0, 15)] {
        let mut world = World::new(policy());
        world.add_template(template("g").with(json!({"metadata": {"creationTimestamp": world.now}})));
        world.advance(age);
        world.add_template(template("unread").with(json!({"metadata": {"creationTimestamp": world.now}})));
        world.group("unread").is_read = false;
        world.pend(1, pod("web", "3"));
        world.advance(wait);
        assert_eq!(world.pass().ordered(), [("g", 1)], "{age}");
    }
}

#[test]
fn a_pod_that_never_preempts_gets_a_node_of_its_own() {
    let mut world = one_group(json!({}));
    world.join("g", node("n"));
    world.bind("n", pod("filler", "3").with_spec(json!({"priority": -100})));
    world.pend(1, pod("web", "3").with_spec(json!({"preemptionPolicy": "Never"})));
    assert_eq!(world.pass().ordered(), [("g", 1)]);
}

#[test]
fn a_pod_that_is_nominated_for_a_vanished_node_gets_another() {
    let mut world = one_group(json!({}));
    world.set_node(node("n"));
    world.pend(1, pod("web", "3").with(json!({"status": {"nominatedNodeName": "n"}})));
    assert_eq!(world.pass().ordered(), []);
    world.cluster.remove_node("n");
    assert_eq!(world.pass().ordered(), [("g", 1)]);
}

#[test]
fn pods_do_not_wait_for_a_young_machine_whose_provider_names_a_deleted_node() {
    let mut world = one_group(json!({}));
    join_full(&mut world, node("n"));
    let group = &mut world.group("g").group;
    (group.names_nodes, group.instances[0].node_name) = (true, Some("n".into()));
    world.pass();
    world.cluster.remove_node("n");
    world.pend(1, pod("web", "3"));
    assert_eq!(ordered_within(&mut world, 15), 1);
}

#[test]
fn a_pod_that_is_nominated_for_a_dead_node_gets_another() {
    let mut world = one_group(json!({}));
    let dead = tainted(node("n"), &["node.kubernetes.io/unreachable"]);
    world.set_node(dead.with(json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}})));
    world.pend(1, pod("web", "3").with(json!({"status": {"nominatedNodeName": "n"}})));
    assert_eq!(world.pass().ordered(), [("g", 1)]);
}

#[test]
fn a_pod_of_another_scheduler_is_not_expected_to_preempt() {
    let mut world = one_group(json!({}));
    world.join("g", node("n"));
    world.bind("n", pod("filler", "3").with_spec(json!({"priority": -100})));
    world.pend(1, pod("web", "3").with_spec(json!({"schedulerName": "volcano"})));
    assert_eq!(world.pass().ordered(), [("g", 1)]);
}

#[test]
fn one_node_that_lacks_a_label_does_not_speak_for_its_group() {
    let mut world = one_group(json!({}));
    for (name, labels) in [("a", json!({"cpu": "avx"})), ("b", json!({"cpu": "avx"})), ("odd", json!({}))] {
        world.advance(60);
        join_full(&mut world, labelled(node(name), labels));
    }
    world.advance(3600);
    world.pend(1, pod("web", "3").with_spec(json!({"nodeSelector": {"cpu": "avx"}})));
    assert_eq!(world.pass().ordered(), [("g", 1)]);
}
