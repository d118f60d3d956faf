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
fn what_a_real_node_has_published_beats_the_template_and_is_remembered_at_zero() {
    let mut world = with_gpu_group(gpu_template("gpu", 4));
    assert_eq!(expected(&world.pass()), json!(["4", "Template"]));
    join_with_gpus(&mut world, "gpu", "n", 2);
    assert_eq!(expected(&world.pass()), json!(["2", "LiveNode"]));
    empty(&mut world, "n");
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
