//! The size of a new node in a group of several instance types.

use super::*;

#[test]
fn pod_slots_and_disk_are_learned_upward_from_the_least_that_any_node_has() {
    let mut world = one_group(json!({"expectedNode": null}));
    let estimate = json!({"cpu": 2, "memory": "7Gi", "pods": 29, "ephemeral-storage": "16Gi"});
    world.group("g").group.instance_type = typed(
        json!({"allocatable": estimate, "labels": {"node.kubernetes.io/instance-type": "{large,xlarge}"}}),
    );
    world.pass();
    for (name, pods) in [("a", 110), ("b", 250)] {
        world.advance(1);
        let size = json!({"status": {"allocatable": {"pods": pods, "ephemeral-storage": "90Gi"}}});
        join_full(&mut world, node(name).with(size));
    }
    let size = |world: &mut World| {
        let allocatable = status(world).expected_node.allocatable;
        ["cpu", "pods", "ephemeral-storage"].map(|resource| allocatable[resource].value.clone())
    };
    assert_eq!(size(&mut world), ["2", "110", "90Gi"]);
    scale_to_zero(&mut world);
    assert_eq!(size(&mut world), ["2", "110", "90Gi"]);
}

/// The group `g` of two instance types with at least these resources, and a full node that lists `listed`.
fn two_types(least: Value, listed: Value) -> World {
    let mut world = one_group(json!({"expectedNode": null}));
    let estimate = json!({"cpu": 4, "memory": "15Gi", "pods": 29}).with(least);
    world.group("g").group.instance_type = typed(
        json!({"allocatable": estimate, "labels": {"node.kubernetes.io/instance-type": "{large,xlarge}"}}),
    );
    world.pass();
    join_full(&mut world, node("n").with(json!({"status": {"allocatable": listed}})));
    world.pass();
    world
}

#[test]
fn older_nodes_give_the_pod_slots_until_a_new_launch_configuration_has_had_a_node() {
    let mut world = two_types(json!({}), json!({"pods": 110}));
    change_image(&mut world);
    world.pend(110, pod("tiny", "10m"));
    assert_eq!(world.pass().ordered(), [("g", 1)]);
}

#[test]
fn a_device_that_all_nodes_list_is_expected_even_at_zero_unless_the_next_type_may_have_no_gpu() {
    for (least, device, nodes) in [
        (json!({}), "vpc.amazonaws.com/pod-eni", vec![("g", 2)]),
        (json!({"nvidia.com/gpu": 1}), "nvidia.com/gpu.shared", vec![("g", 2)]),
        (json!({}), "nvidia.com/gpu.shared", vec![]),
    ] {
        let mut world = two_types(least, json!({device: 4}));
        let job = pod_with("job", json!({"requests": {"cpu": "500m", device: 1}}));
        world.pend(8, job);
        assert_eq!(world.decide().0.ordered(), nodes, "{device}");
        scale_to_zero(&mut world);
        assert_eq!(
            world.group("g").group.size,
            nodes.iter().map(|(_, nodes)| nodes).sum::<u32>(),
            "{device}"
        );
    }
}

#[test]
fn time_sliced_gpus_count_as_nodes_list_them_unless_the_template_says_otherwise() {
    const GPU: &str = "nvidia.com/gpu";
    let one_gpu = json!({"allocatable": {GPU: 1}});
    for (spec, is_at_zero, nodes) in
        [(json!({}), false, 2), (json!({}), true, 2), (json!({"expectedNode": one_gpu}), false, 8)]
    {
        let mut world = one_group(spec);
        world.group("g").group.tagged = typed(one_gpu.clone());
        world.pass();
        join_full(&mut world, node("n").with(json!({"status": {"allocatable": {GPU: 4}}})));
        world.pass();
        if is_at_zero {
            scale_to_zero(&mut world);
        }
        world.pend(8, pod_with("job", json!({"requests": {"cpu": "500m", GPU: 1}})));
        assert_eq!(world.pass().ordered(), [("g", nodes)]);
    }
}
