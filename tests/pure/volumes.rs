//! Volumes on nodes that do not exist yet, and volumes of pods that move. The differential test cannot cover these.

use crate::prelude::*;

fn zones() -> World {
    let mut world = World::new(eager_policy());
    for zone in ["a", "b"] {
        world.add_template(in_zone(template(zone), zone));
    }
    world
}

fn add_bound(world: &mut World, volume: Value) {
    world.add(bound_claim(name_of(&volume)));
    world.add(volume);
}

fn add_pending(world: &mut World, name: &str, claim: &str) {
    world.add_pod(unschedulable(mounting(pod(name, "100m"), &[claim])));
}

fn removable(mut world: World) -> Decisions {
    world.pass();
    world.advance(1);
    world.pass()
}

#[test]
fn pods_of_one_shape_with_volumes_in_different_zones_are_not_served_by_each_others_nodes() {
    let mut world = zones();
    for (name, zone) in [("first", "c"), ("second", "b")] {
        add_bound(&mut world, only_where(volume(name), EBS_ZONE, zone));
        world.add_pod(unschedulable(mounting(pod(name, "3"), &[name])));
    }
    let decisions = world.pass();
    assert_eq!(decisions.ordered(), [("b", 1)]);
    assert_eq!(
        decisions.reason("a"),
        "claim default/first needs a node with topology.ebs.csi.aws.com/zone=c"
    );
    assert_eq!(world.pass().ordered(), []);
}

#[test]
fn a_drivers_label_is_no_longer_expected_of_a_group_whose_nodes_never_get_it() {
    let ordered_at = |age| {
        let mut world = zones();
        world.join("b", labelled(node("old"), json!({ZONE: "b"})));
        world.advance(age);
        add_bound(&mut world, only_where(volume("data"), EBS_ZONE, "b"));
        add_pending(&mut world, "db", "data");
        world.pass().ordered().len()
    };
    assert_eq!([ordered_at(10), ordered_at(3600)], [1, 0]);
}

#[test]
fn a_class_decides_where_a_volume_that_waits_for_its_pod_can_be_made() {
    let mut world = zones();
    let allowed = json!([{"matchLabelExpressions": [{"key": EBS_ZONE, "values": ["b"]}]}]);
    world.add(storage_class("late").with(json!({"allowedTopologies": allowed})));
    world.add(claim("data", "late"));
    add_pending(&mut world, "db", "data");
    assert_eq!(world.pass().ordered(), [("b", 1)]);
}

#[test]
fn a_stated_attach_limit_counts_each_volume_once() {
    for (volumes, nodes) in [(60, 3), (20, 1)] {
        let mut world = World::new(policy());
        world.add_template(template("g").with_spec(json!({"expectedNode": {"volumeLimits": {EBS: 25}}})));
        for index in 0..60 {
            let name = format!("data-{}", index % volumes);
            add_bound(&mut world, volume(&name));
            world.add_pod(unschedulable(mounting(pod(&format!("db-{index}"), "10m"), &[&name])));
        }
        assert_eq!(world.pass().ordered(), [("g", nodes)], "{volumes} volumes");
    }
}

#[test]
fn two_pods_get_one_node_for_a_claim_that_only_one_may_use() {
    let mut world = zones();
    add_bound(&mut world, volume("data"));
    world.add(bound_claim("data").with_spec(json!({"accessModes": ["ReadWriteOncePod"]})));
    world.pend(2, mounting(pod("db", "3"), &["data"]));
    let decisions = world.pass();
    assert_eq!((decisions.ordered(), decisions.plan.unplaced_pods), (vec![("a", 1)], 1));
    assert!(decisions.reason("a").contains("ReadWriteOncePod"));
}

#[test]
fn an_existing_volume_is_bound_to_one_claim_only() {
    let mut world = zones();
    world.add(storage_class("manual").with(json!({"provisioner": "kubernetes.io/no-provisioner"})));
    let disk = volume("disk")
        .with(json!({"spec": {"storageClassName": "manual"}, "status": {"phase": "Available"}}));
    world.add(only_where(disk, ZONE, "b"));
    for name in ["one", "two"] {
        world.add(claim(name, "manual"));
        add_pending(&mut world, name, name);
    }
    let decisions = world.pass();
    assert_eq!((decisions.ordered(), decisions.plan.unplaced_pods), (vec![("b", 1)], 1));
}

/// What becomes of a node whose only pod uses this volume through the claim `db-data`, while another node stays.
fn fate(source: Value, volume: Value, more: &[Value]) -> &'static str {
    let mut world = zones();
    ["going", "staying"]
        .into_iter()
        .for_each(|name| world.join("a", labelled(node(name), json!({ZONE: "a"}))));
    world.bind("staying", pod("anchor", "1"));
    world.add(volume);
    world.add(storage_class("late"));
    world.add(
        bound_claim("db-data")
            .with_spec(json!({"accessModes": ["ReadWriteOncePod"], "storageClassName": "late"})),
    );
    more.iter().for_each(|object| world.add(object.clone()));
    world.bind(
        "going",
        replicated(pod("db", "1")).with_spec(json!({"volumes": [source.with(json!({"name": "data"}))]})),
    );
    removable(world).fate("going")
}

#[test]
fn a_node_goes_only_if_its_pods_volumes_can_follow() {
    let data = || volume("db-data");
    let claimed = |volume, more: &[Value]| {
        fate(json!({"persistentVolumeClaim": {"claimName": "db-data"}}), volume, more)
    };
    assert_eq!(claimed(only_where(data(), ZONE, "a"), &[attach_limit("staying", 1)]), "Removed");
    assert_eq!(claimed(data(), &[attach_limit("staying", 0)]), "NoPlaceToMovePods");
    assert_eq!(claimed(only_where(data(), "rack", "its own"), &[]), "NoPlaceToMovePods");
    assert_eq!(claimed(only_where(data(), HOST, "going"), &[]), "LocalStorageRequested");
    assert_eq!(
        claimed(data().with_spec(json!({"csi": null, "hostPath": {"path": "/data"}})), &[]),
        "LocalStorageRequested"
    );
}

#[test]
fn an_ephemeral_volume_is_made_anew_unless_its_driver_may_run_out_of_space() {
    let ephemeral = |more: &[Value]| {
        fate(json!({"ephemeral": {}}), only_where(volume("db-data"), "rack", "its own"), more)
    };
    let space = json!({"kind": "CSIStorageCapacity", "metadata": {"name": "all"}, "storageClassName": "late", "nodeTopology": {}, "capacity": "1Gi"});
    assert_eq!(ephemeral(&[]), "Removed");
    assert_eq!(
        ephemeral(&[object("CSIDriver", EBS, json!({"storageCapacity": true})), space]),
        "NoPlaceToMovePods"
    );
}

#[test]
fn a_new_node_does_not_inherit_a_label_that_names_a_live_one() {
    let mut world = zones();
    world.join("a", labelled(node("full"), json!({"topology.topolvm.io/node": "full"})));
    world.bind("full", pod("filler", "4"));
    add_bound(&mut world, only_where(volume("data"), "topology.topolvm.io/node", "full"));
    add_pending(&mut world, "db", "data");
    assert_eq!(world.pass().ordered(), []);
}

#[test]
fn a_pod_that_can_go_anywhere_leaves_an_ordered_node_to_the_one_that_cannot() {
    let mut world = zones();
    world.add_template(in_zone(template("a"), "a").with_spec(json!({"hourlyPrice": 9})));
    world.add_template(in_zone(template("b"), "b").with_spec(json!({"hourlyPrice": 1})));
    world.add(storage_class("late"));
    world.add(claim("first", "late"));
    add_bound(&mut world, only_where(volume("second"), ZONE, "a"));
    for name in ["first", "second"] {
        world.add_pod(unschedulable(mounting(pod(name, "3"), &[name])));
        world.advance(1);
    }
    assert_eq!(world.pass().ordered(), [("a", 1), ("b", 1)]);
    assert_eq!(world.pass().ordered(), []);
}

#[test]
fn a_new_node_does_not_wait_for_the_driver_of_a_pod_that_it_is_not_for() {
    let mut world = zones();
    add_bound(&mut world, only_where(volume("data"), ZONE, "c"));
    add_pending(&mut world, "stuck", "data");
    world.pend(1, pod("web", "3"));
    assert_eq!(world.pass().ordered(), [("a", 1)]);
    world.join("a", node("new"));
    world.bind("new", pod("thief", "2"));
    world.pass();
    world.advance(6);
    assert_eq!(world.pass().ordered().len(), 1);
}

#[test]
fn a_daemon_counts_as_large_as_most_of_its_running_pods_are() {
    let mut world = zones();
    world.add_daemon_set(workload("DaemonSet", pod("agent", "100m")));
    for (index, cpu) in ["1500m", "1500m", "3"].into_iter().enumerate() {
        world.bind(
            "elsewhere",
            owned_by(pod(&format!("agent-{index}"), cpu), "apps/v1", "DaemonSet", "agent"),
        );
    }
    world.pend(1, pod("web", "3"));
    assert_eq!(world.pass().reason("a"), "needs 3 cpu, a node has 2.5");
}
