//! Nodes that are Ready before they can take their pods, or that never list the expected devices.

use super::*;

const GPU: &str = "nvidia.com/gpu";

fn listing(node: Value, resource: &str) -> Value {
    node.with(json!({"status": {"allocatable": {resource: 1}}}))
}

/// Orders a node for the pod, which then comes as `node`.
fn ordered_for(mut world: World, pod: Value, node: Value) -> World {
    world.pend(1, pod);
    assert_eq!(world.pass().ordered(), [("g", 1)]);
    world.advance(60);
    world.join("g", node);
    world
}

fn gpu_group() -> World {
    one_group(json!({"expectedNode": {"allocatable": {GPU: 1}}}))
}

fn assert_is_waited_for(world: &mut World, seconds: u64) {
    assert_eq!(ordered_within(world, seconds), 0);
    assert_eq!(status(world).problems, [""; 0]);
}

#[test]
fn a_node_is_given_time_to_lose_a_taint_that_nobody_declared() {
    let mut world = ordered_for(one_group(json!({})), pod("web", "3"), tainted(node("n"), &["booting"]));
    world.add_template(template("fallback").with_spec(json!({"priority": -1})));
    assert_is_waited_for(&mut world, 600);
    assert_eq!(ordered_within(&mut world, 600), 1, "the wait ends with maxProvisionTime");
}

#[test]
fn an_empty_node_is_not_called_unused_while_the_scheduler_may_be_backing_its_pod_off() {
    let mut world = ordered_for(one_group(json!({})), pod("web", "3"), node("n"));
    assert_is_waited_for(&mut world, 15);
    ordered_within(&mut world, 15);
    assert!(status(&mut world).problems[0].contains("the scheduler put none there"));
}

#[test]
fn a_node_is_given_time_to_list_a_device_that_only_older_nodes_have_shown() {
    let mut world = one_group(json!({}));
    join_full(&mut world, listing(node("old"), "example.com/fpga"));
    world.pass();
    let pod = pod_with("job", json!({"requests": {"cpu": "1", "example.com/fpga": 1}}));
    assert_is_waited_for(&mut ordered_for(world, pod, node("n")), 600);
}

#[test]
fn a_node_is_given_time_for_a_missing_label_but_not_for_a_different_one() {
    for (labels, nodes) in [(json!({}), 0), (json!({"disk": "hdd"}), 1)] {
        let world = one_group(json!({"expectedNode": {"labels": {"disk": "ssd"}}}));
        let pod = pod("db", "3").with_spec(json!({"nodeSelector": {"disk": "ssd"}}));
        let mut world = ordered_for(world, pod, labelled(node("n"), labels));
        let ssd = json!({"priority": -1, "expectedNode": {"labels": {"disk": "ssd"}}});
        world.add_template(template("fallback").with_spec(ssd));
        assert_eq!(ordered_within(&mut world, 100), nodes);
    }
}

#[test]
fn a_stated_label_that_new_nodes_disprove_is_not_ordered_for_again() {
    for (labels, wasted) in [(json!({"disk": "hdd"}), 1), (json!({}), 2)] {
        let mut world = one_group(json!({"expectedNode": {"labels": {"disk": "ssd"}}}));
        world.pend(1, pod("db", "3").with_spec(json!({"nodeSelector": {"disk": "ssd"}})));
        assert_eq!(
            nodes_in_an_hour(&mut world, |world, name| world.join("g", labelled(node(name), labels.clone()))),
            wasted
        );
        assert_eq!(world.pass().reason("g"), "node selector disk=ssd does not match");
    }
}

#[test]
fn a_node_is_not_called_unused_while_its_pods_volume_is_being_made() {
    let mut world = one_group(json!({}));
    world.add(storage_class("disks"));
    world.add(claim("data", "disks"));
    let mut world = ordered_for(world, mounting(pod("db", "3"), &["data"]), node("n"));
    world.add(attach_limit("n", 25));
    world.add(claim("data", "disks").annotated("volume.kubernetes.io/selected-node", "n"));
    assert_is_waited_for(&mut world, 600);
}

#[test]
fn a_gpu_node_that_runs_its_pod_is_ready_whatever_it_lists() {
    for lists in ["nvidia.com/mig-1g.5gb", "nvidia.com/gpu.shared", "hugepages-2Mi"] {
        let node = labelled(listing(node("n"), lists), json!({"k8s.amazonaws.com/accelerator": "a100"}));
        let mut world = ordered_for(gpu_group(), pod("job", "3"), node);
        world.bind("n", pod("job-0", "3"));
        for seconds in [10, 1200] {
            assert_is_waited_for(&mut world, seconds);
            let status = status(&mut world);
            assert!(status.nodes.ready == 1 && status.launch_backoff.is_none(), "{lists}");
        }
    }
}

#[test]
fn a_group_is_grown_for_the_gpu_resources_that_its_nodes_really_list() {
    const SHARED: &str = "nvidia.com/gpu.shared";
    let mut world = gpu_group();
    join_full(&mut world, listing(node("n"), GPU));
    world.pass();
    world.change_node("n", json!({"status": {"allocatable": {GPU: 0, SHARED: 4}}}));
    world.pend(1, gpu_pod("whole"));
    assert_eq!(world.pass().reason("g"), "needs 1 nvidia.com/gpu, a node has 0");
    world.pend(1, pod_with("slice", json!({"requests": {"cpu": 1, SHARED: 1}})));
    assert_eq!(world.pass().ordered(), [("g", 1)]);
}

#[test]
fn one_node_whose_gpu_never_shows_is_reported_and_does_not_condemn_its_group() {
    let mut world = ordered_for(gpu_group(), gpu_pod("job"), node("n"));
    world.bind("n", pod("small", "100m"));
    assert_eq!((ordered_within(&mut world, 890), status(&mut world).nodes.starting), (0, 1));
    assert_eq!(ordered_within(&mut world, 60), 1);
    assert_eq!(status(&mut world).problems[0], "node n lists no nvidia.com/gpu");
}

#[test]
fn a_declared_gpu_that_no_node_has_ever_listed_is_given_up_after_two_orders() {
    let mut world = gpu_group();
    world.pend(1, gpu_pod("job"));
    assert_eq!(nodes_in_an_hour(&mut world, |world, name| world.join("g", node(name))), 2);
    assert_eq!(world.pass().reason("g"), "needs 1 nvidia.com/gpu, a node has 0");
}

#[test]
fn the_wait_for_a_label_begins_once_the_node_has_lost_its_undeclared_taint() {
    let world = one_group(json!({"expectedNode": {"labels": {"disk": "ssd"}}}));
    let pod = pod("db", "3").with_spec(json!({"nodeSelector": {"disk": "ssd"}}));
    let mut world = ordered_for(world, pod, tainted(node("n"), &["booting"]));
    assert_eq!(ordered_within(&mut world, 200), 0);
    set_taints(&mut world, "n", &[]);
    assert_eq!(ordered_within(&mut world, 100), 0);
}

#[test]
fn a_node_that_goes_before_it_is_labelled_does_not_make_its_group_forget_the_label() {
    let mut world = one_group(json!({}));
    for node in [labelled(node("labelled"), json!({"feature": "avx"})), node("brief")] {
        join_full(&mut world, node);
        world.pass();
        scale_to_zero(&mut world);
    }
    world.pend(1, pod("web", "3").with_spec(json!({"nodeSelector": {"feature": "avx"}})));
    assert_eq!(world.pass().ordered(), [("g", 1)]);
}
