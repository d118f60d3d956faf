//! When a node whose pods hold devices can go.

use super::{allocated, join_with_gpus, own_claim, run_on_gpu, world};
use crate::prelude::*;

/// The node `n` of a group, with a pod on one of its four GPUs, and a node outside the group with one GPU.
fn one_pod_to_move() -> World {
    let mut world = world();
    world.add_template(template("gpu"));
    join_with_gpus(&mut world, "gpu", "n", 4);
    run_on_gpu(&mut world, "p", "n", 0);
    world.set_node(node("outside"));
    world.add(gpu_slice("outside", 1, json!({})));
    world
}

#[test]
fn a_node_goes_only_if_its_pods_find_free_devices_elsewhere() {
    assert_eq!(one_pod_to_move().pass().fate("n"), "Removed");
    let mut world = one_pod_to_move();
    run_on_gpu(&mut world, "other", "outside", 0);
    assert_eq!(world.pass().fate("n"), "NoPlaceToMovePods");
}

#[test]
fn where_claims_cannot_be_read_a_pod_that_has_one_keeps_its_node() {
    assert_eq!(one_pod_to_move().without_claims_api().pass().fate("n"), "NotSimulated");
}

#[test]
fn a_node_stays_if_the_template_of_its_pods_claim_is_gone() {
    let mut world = one_pod_to_move();
    world.remove("ResourceClaimTemplate", "default/one");
    assert_eq!(world.pass().fate("n"), "NoPlaceToMovePods");
}

#[test]
fn a_node_stays_if_its_pods_selector_fails_on_a_free_device_of_any_node() {
    let mut world = one_pod_to_move();
    let by_model = selectors(&["device.attributes['gpu.example.com'].model == 'h100'"]);
    world.add(claim_template("one", gpus(json!({"selectors": by_model}))));
    world.set_node(node("a-good-one"));
    world.add(gpu_slice("a-good-one", 1, json!({"attributes": {"model": {"string": "h100"}}})));
    assert_eq!(world.decide().0.fate("n"), "NoPlaceToMovePods");
    world.remove("ResourceSlice", "outside");
    assert_eq!(world.pass().fate("n"), "Removed");
}

#[test]
fn a_node_with_published_gpus_is_as_utilized_as_they_are() {
    let mut world = one_pod_to_move();
    world.set_policy(json!({"scaleDown": {"utilizationThresholdPercent": 50}}));
    (1..3).for_each(|device| run_on_gpu(&mut world, &format!("p{device}"), "n", device));
    assert!(world.pass().why("n").contains(GPU_DRIVER));
}

#[test]
fn pods_that_share_a_claim_on_a_nodes_device_keep_the_node_and_a_single_one_does_not() {
    for (pods, fate) in [(&["a"][..], "Removed"), (&["a", "b"], "SuccessorCannotRun")] {
        let mut world = one_pod_to_move();
        world.cluster.remove_pod("p");
        world.remove("ResourceClaim", "default/p-gpu");
        pods.iter().for_each(|name| world.bind("n", replicated(sharing(pod(name, "100m"), "shared"))));
        world.add(allocated(resource_claim("shared", gpus(json!({}))), "n", &[0], pods));
        let decisions = world.pass();
        assert_eq!(decisions.fate("n"), fate);
        assert!(pods.len() == 1 || decisions.why("n").contains("shares ResourceClaim default/shared"));
    }
}

#[test]
fn a_pod_takes_the_only_device_of_a_network_pool_along() {
    let mut world = world();
    world.join("plain", node("n"));
    world.set_node(node("outside"));
    world.add(gpu_slice("fabric", 1, json!({})).with_spec(json!({"nodeName": null, "allNodes": true})));
    world.bind("n", replicated(claiming(pod("p", "100m"), "one")));
    let anywhere = json!({"status": {"allocation": {"nodeSelector": null}}});
    world.add(allocated(own_claim("p"), "fabric", &[0], &["p"]).with(anywhere));
    assert_eq!(world.pass().fate("n"), "Removed");
}

#[test]
fn a_node_with_idle_gpus_is_swapped_for_one_with_fewer() {
    let mut world = world();
    world.set_policy(json!({"scaleDown": {"replaceWithCheaper": true}}));
    world.add_template(gpu_template("gpu", 4).with_spec(json!({"hourlyPrice": 12})));
    world.add_template(gpu_template("small", 1));
    join_with_gpus(&mut world, "gpu", "n", 4);
    run_on_gpu(&mut world, "p", "n", 0);
    let mut ordered = Vec::new();
    for _ in 0..10 {
        world.advance(120);
        ordered.extend(world.pass().ordered().into_iter().map(|(group, nodes)| (group.to_owned(), nodes)));
        if !ordered.is_empty() {
            break;
        }
    }
    assert_eq!(ordered, [("small".to_owned(), 1)]);
}
