//! Which devices a new node is expected to have.

use super::{join_with_gpus, run_on_gpu, world};
use crate::prelude::*;

/// How many GPUs the status expects of a new node, and from which source.
fn expected(decisions: &Decisions) -> Value {
    let (status, _) = &decisions.plan.templates["gpu"].groups[0];
    let devices = &json!(status)["expectedNode"]["devices"][GPU_DRIVER];
    json!([devices["value"], devices["source"]])
}

fn empty(world: &mut World, name: &str) {
    world.cluster.remove_node(name);
    world.remove("ResourceSlice", name);
    world.group("gpu").group.instances.clear();
    world.group("gpu").group.size = 0;
}

/// A group that must keep its nodes.
fn with_gpu_group(template: Value) -> World {
    let mut world = world();
    world.set_policy(json!({"scaleDown": {"unneededFor": "10h"}}));
    world.add_template(template);
    world
}

#[test]
fn what_two_real_nodes_have_published_beats_the_template_and_is_remembered_at_zero() {
    let mut world = with_gpu_group(gpu_template("gpu", 4));
    assert_eq!(expected(&world.pass()), json!(["4", "Template"]));
    ["m", "n"].iter().for_each(|name| join_with_gpus(&mut world, "gpu", name, 2));
    assert_eq!(expected(&world.pass()), json!(["2", "LiveNode"]));
    ["m", "n"].iter().for_each(|name| empty(&mut world, name));
    world.restart();

    let h100 = selectors(&["device.attributes['gpu.example.com'].model == 'h100'"]);
    world.add(claim_template("h100", gpus(json!({"selectors": h100}))));
    world.pend(3, claiming(pod("p", "1"), "h100"));
    let decisions = world.pass();
    assert_eq!((decisions.ordered(), expected(&decisions)), (vec![("gpu", 2)], json!(["2", "Learned"])));
}

#[test]
fn a_device_that_has_failed_on_one_node_is_still_expected_of_the_next() {
    let mut world = with_gpu_group(template("gpu"));
    join_with_gpus(&mut world, "gpu", "n", 8);
    world.pass();
    world.add(gpu_slice("n", 7, json!({})));
    assert_eq!(expected(&world.pass()), json!(["8", "Learned"]));
}

#[test]
fn a_pod_that_asks_for_one_very_device_gets_no_new_node() {
    let mut world = with_gpu_group(template("gpu"));
    world.join("gpu", node("n"));
    world.add(gpu_slice("n", 1, json!({"attributes": {"uuid": {"string": "GPU-1"}}})));
    run_on_gpu(&mut world, "first", "n", 0);
    let that_one = selectors(&["device.attributes['gpu.example.com'].uuid == 'GPU-1'"]);
    world.add(claim_template("that-one", gpus(json!({"selectors": that_one}))));
    world.pend(1, claiming(pod("p", "1"), "that-one"));
    assert_eq!(world.pass().ordered(), []);
}

#[test]
fn a_ready_node_is_waited_for_until_its_slices_are_complete() {
    let mut world = world();
    world.add_template(gpu_template("gpu", 1));
    world.pend(1, claiming(pod("p", "1"), "one"));
    assert_eq!(world.pass().ordered(), [("gpu", 1)]);
    world.join("gpu", node("n"));
    for slices in [None, Some(2)] {
        let part =
            |count| gpu_slice("n", 1, json!({})).with_spec(json!({"pool": {"resourceSliceCount": count}}));
        slices.into_iter().for_each(|count| world.add(part(count)));
        for _ in 0..10 {
            world.advance(20);
            let decisions = world.pass();
            assert_eq!((decisions.ordered(), decisions.removed()), (vec![], vec![]));
        }
    }
}

#[test]
fn a_driver_that_never_publishes_wastes_two_nodes_and_is_named() {
    let mut world = with_gpu_group(gpu_template("gpu", 1));
    world.pend(1, claiming(pod("p", "1"), "one"));
    for _ in 0..360 {
        world.pass();
        while world.group("gpu").group.unfilled() > 0 {
            let name = format!("n{}", world.group("gpu").group.launched());
            world.join("gpu", node(&name));
        }
        world.advance(20);
    }
    assert_eq!(world.group("gpu").group.size, 2);
    assert!(world.pass().reason("gpu").ends_with("a node has 0"));
}

#[test]
fn a_pool_that_nodes_reach_by_their_labels_limits_how_many_are_ordered() {
    let mut world = with_gpu_group(in_zone(template("gpu"), "a").with_spec(json!({"hourlyPrice": 3})));
    let term = json!({"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["a"]}]});
    let fabric = json!({"nodeName": null, "nodeSelector": {"nodeSelectorTerms": [term]}});
    world.add(gpu_slice("fabric", 3, json!({})).with_spec(fabric));
    world.pend(8, claiming(pod("p", "3"), "one"));
    let decisions = world.pass();
    assert_eq!((decisions.ordered(), decisions.plan.unplaced_pods), (vec![("gpu", 3)], 5));
}

#[test]
fn one_node_with_a_failed_gpu_does_not_overrule_the_template_and_is_named() {
    for shown in [3, 0] {
        let mut world = with_gpu_group(gpu_template("gpu", 4));
        join_with_gpus(&mut world, "gpu", "n", shown);
        world.add(claim_template("four", gpus(json!({"count": 4}))));
        let problem = format!("it publishes {shown} devices of {GPU_DRIVER}, not 4");
        assert!(format!("{:?}", world.pass().plan.templates["gpu"]).contains(&problem));
        empty(&mut world, "n");
        world.pend(1, claiming(pod("p", "1"), "four"));
        assert_eq!(world.pass().ordered(), [("gpu", 1)], "{shown}");
    }
}

/// How many nodes are launched in 50 minutes, if `join` brings each and it goes after 12.
fn nodes_wasted(world: &mut World, join: fn(&mut World, &str)) -> usize {
    let mut launched = 0;
    for tick in 1..=150 {
        world.pass();
        if world.group("gpu").group.unfilled() > 0 {
            launched += 1;
            join(world, &format!("n{launched}"));
        } else if tick % 36 == 0 {
            empty(world, &format!("n{launched}"));
        }
        world.advance(20);
    }
    launched
}

#[test]
fn nodes_that_keep_coming_with_fewer_devices_lower_the_count_until_an_hour_at_zero() {
    let mut world = with_gpu_group(template("gpu"));
    join_with_gpus(&mut world, "gpu", "first", 4);
    world.pass();
    empty(&mut world, "first");
    world.add(claim_template("four", gpus(json!({"count": 4}))));
    world.pend(1, claiming(pod("p", "1"), "four"));
    assert_eq!(nodes_wasted(&mut world, |world, name| join_with_gpus(world, "gpu", name, 2)), 2);
    world.restart();
    assert!(world.pass().reason("gpu").ends_with("a node has 2"));

    world.advance(3600);
    assert_eq!(world.pass().ordered(), [("gpu", 1)]);
}

#[test]
fn so_do_nodes_whose_device_plugin_keeps_listing_fewer() {
    fn join(world: &mut World, name: &str, count: u32) {
        world.join("gpu", node(name).with(json!({"status": {"allocatable": {"nvidia.com/gpu": count}}})));
    }
    let mut world = with_gpu_group(template("gpu"));
    join(&mut world, "first", 4);
    world.pass();
    empty(&mut world, "first");
    world.pend(1, pod_with("p", json!({"limits": {"nvidia.com/gpu": 4}})));
    assert_eq!(nodes_wasted(&mut world, |world, name| join(world, name, 2)), 2);
}

#[test]
fn a_node_is_not_kept_waiting_for_a_driver_that_nothing_uses() {
    let mut world = with_gpu_group(gpu_template("gpu", 1));
    world.set_policy(json!({"capacityBuffers": {"podsPerNamespace": 1}}));
    world.add(pod_template(pod("spare", "3")));
    world.add(capacity_buffer("b", json!({"replicas": 1})));
    world.join("gpu", node("n"));
    let decisions = world.pass();
    assert!(format!("{:?}", decisions.plan.buffers["default/b"].conditions).contains("room for 1 of"));
}

#[test]
fn gpus_that_are_both_listed_and_stated_as_devices_count_once() {
    let mut world = world();
    world.add(device_class("gpu").with_spec(json!({"extendedResourceName": "nvidia.com/gpu"})));
    let listed = json!({"expectedNode": {"allocatable": {"nvidia.com/gpu": 4}}});
    world.add_template(gpu_template("gpu", 4).with_spec(listed));
    world.pend(4, claiming(pod("claims", "100m"), "one"));
    world.pend(4, pod_with("asks", json!({"limits": {"nvidia.com/gpu": 1}})));
    assert_eq!(world.pass().ordered(), [("gpu", 2)]);
}
