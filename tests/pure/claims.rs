//! Pods whose devices come from resource claims.

mod allocation;
mod files;
mod new_nodes;
mod removals;

use crate::prelude::*;

/// The class `gpu`, the claim template `one` for one of its devices, and a cheap group `plain` without any.
fn world() -> World {
    let mut world = World::new(eager_policy().with_spec(json!({"scaleDown": {"unneededFor": "0s"}})));
    world.add_template(template("plain").with_spec(json!({"hourlyPrice": 1})));
    world.add(device_class("gpu"));
    world.add(claim_template("one", gpus(json!({}))));
    world
}

/// A claim that holds these GPUs of a node's pool for these pods.
fn allocated(claim: Value, node: &str, devices: &[usize], pods: &[&str]) -> Value {
    let result = |index| json!({"request": "gpu", "driver": GPU_DRIVER, "pool": node, "device": format!("gpu-{index}")});
    let term = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
    let results: Vec<_> = devices.iter().map(result).collect();
    let allocation = json!({"devices": {"results": results}, "nodeSelector": {"nodeSelectorTerms": [term]}});
    let consumers: Vec<_> =
        pods.iter().map(|pod| json!({"resource": "pods", "name": pod, "uid": pod})).collect();
    claim.with(json!({"status": {"allocation": allocation, "reservedFor": consumers}}))
}

fn own_claim(pod: &str) -> Value {
    made_for(resource_claim(&format!("{pod}-gpu"), gpus(json!({}))), pod, pod, "gpu")
}

/// Binds a small pod of a ReplicaSet that holds one GPU by the template `one`.
fn run_on_gpu(world: &mut World, name: &str, node: &str, device: usize) {
    world.bind(node, replicated(claiming(pod(name, "100m"), "one")));
    world.add(allocated(own_claim(name), node, &[device], &[name]));
}

fn join_with_gpus(world: &mut World, group: &str, name: &str, count: usize) {
    world.join(group, node(name));
    world.add(gpu_slice(name, count, json!({"attributes": {"model": {"string": "h100"}}})));
}

#[test]
fn a_small_pod_whose_claim_finds_no_free_device_gets_a_node_like_the_live_one() {
    let mut world = world();
    world.add_template(template("gpu").with_spec(json!({"hourlyPrice": 3})));
    join_with_gpus(&mut world, "gpu", "n", 1);
    run_on_gpu(&mut world, "first", "n", 0);
    world.pend(1, claiming(pod("second", "100m"), "one"));
    assert_eq!(world.pass().ordered(), [("gpu", 1)]);
    world.restart();
    assert_eq!(world.pass().ordered(), []);
}

#[test]
fn claims_are_packed_like_the_same_extended_resources() {
    let cost = |as_claims: bool| {
        let mut world = world();
        for (name, count, price) in [("two", 2, 2.2), ("eight", 8, 8.0)] {
            let listed =
                template(name).with_spec(json!({"expectedNode": {"allocatable": {"nvidia.com/gpu": count}}}));
            let group = if as_claims { gpu_template(name, count) } else { listed };
            world.add_template(group.with_spec(json!({"hourlyPrice": price, "maxSize": 100})));
        }
        for (count, pods) in [(1, 31), (2, 9), (3, 11), (5, 4)] {
            let name = format!("of-{count}");
            world.add(claim_template(&name, gpus(json!({"count": count}))));
            let listed =
                pod_with(&name, json!({"requests": {"cpu": "100m"}, "limits": {"nvidia.com/gpu": count}}));
            world.pend(pods, if as_claims { claiming(pod(&name, "100m"), &name) } else { listed });
        }
        let decisions = world.pass();
        (world.cost(&decisions), decisions.plan.unplaced_pods)
    };
    assert_eq!(cost(true), cost(false));
}

#[test]
fn each_group_says_why_it_has_no_device_for_a_pod() {
    let cases = [
        (gpus(json!({"count": 3})), "claims 3 matching devices of class gpu, a node has 2"),
        (gpus(json!({"deviceClassName": "tpu"})), "DeviceClass tpu does not exist"),
        (
            gpus(json!({"selectors": selectors(&["device.attributes['gpu.example.com'].cores > 1"])})),
            "a device selector fails: No such key: cores",
        ),
    ];
    for (devices, reason) in cases {
        let mut world = world();
        world.add_template(gpu_template("gpu", 2));
        world.add(claim_template("odd", devices));
        world.pend(1, claiming(pod("p", "1"), "odd"));
        let decisions = world.pass();
        assert_eq!((decisions.ordered(), decisions.reason("gpu")), (vec![], reason));
    }
}

#[test]
fn pods_that_share_a_claim_share_one_device_and_its_node() {
    let mut world = world();
    world.add_template(gpu_template("gpu", 1));
    world.add(resource_claim("shared", gpus(json!({}))));
    world.pend(6, sharing(pod("p", "1"), "shared"));
    let decisions = world.pass();
    assert_eq!((decisions.ordered(), decisions.plan.unplaced_pods), (vec![("gpu", 1)], 2));
    assert!(decisions.reason("gpu").contains("ResourceClaim default/shared holds devices"));
}

#[test]
fn pods_whose_claims_were_never_made_do_not_count_with_a_refused_one() {
    let mut world = world();
    world.add_template(gpu_template("gpu", 1));
    (0..5).for_each(|index| world.add_pod(claiming(pod(&format!("over-quota-{index}"), "1"), "one")));
    world.add_pod(claiming(pod("queued", "1"), "one"));
    world.add(own_claim("queued"));
    world.pend(1, claiming(pod("refused", "1"), "one"));
    assert_eq!(world.pass().ordered(), [("gpu", 2)]);
}

#[test]
fn a_waiting_pod_is_planned_by_its_own_claim_when_the_template_has_changed_since() {
    let mut world = world();
    world.add_template(gpu_template("gpu", 2));
    world.add(claim_template("one", gpus(json!({"count": 4}))));
    world.pend(2, claiming(pod("p", "1"), "one"));
    world.add(own_claim("p-0"));
    let decisions = world.pass();
    assert_eq!((decisions.ordered(), decisions.plan.unplaced_pods), (vec![("gpu", 1)], 1));
}

#[test]
fn an_extended_resource_that_a_class_serves_takes_the_same_devices_as_claims() {
    let mut world = world();
    world.add(device_class("gpu").with_spec(json!({"extendedResourceName": "nvidia.com/gpu"})));
    world.add_template(template("gpu").with_spec(json!({"hourlyPrice": 3})));
    join_with_gpus(&mut world, "gpu", "n", 2);
    run_on_gpu(&mut world, "first", "n", 0);
    world.pend(1, gpu_pod("p"));
    assert_eq!(world.pass().ordered(), []);
    world.pend(4, gpu_pod("p"));
    assert_eq!(world.pass().ordered(), [("gpu", 2)]);
}

#[test]
fn limits_and_headroom_count_devices_by_class() {
    let devices = "deviceclass.resource.kubernetes.io/gpu";
    let mut world = world();
    world.add_template(gpu_template("gpu", 2));
    join_with_gpus(&mut world, "gpu", "n", 2);
    let headroom = json!({"name": "spare", "replicas": 9, "requests": {devices: 1}});
    world.set_policy(json!({"limits": {"resources": {devices: 7}}, "headroom": [headroom]}));
    let decisions = world.pass();
    let status = &decisions.plan.policies["default"].headroom[0];
    assert_eq!((decisions.ordered(), status.available, status.coming), (vec![("gpu", 2)], 2, 4));
}

#[test]
fn a_provisioning_request_with_claims_gets_its_nodes() {
    let mut world = world();
    world.add_template(gpu_template("gpu", 2));
    world.add(pod_template(claiming(pod("job", "100m"), "one")));
    world.add(provisioning_request("five", ATOMIC_SCALE_UP, 5));
    assert_eq!(world.pass().ordered(), [("gpu", 3)]);
}

#[test]
fn one_teams_costly_selectors_do_not_keep_another_teams_pods_from_their_node() {
    let mut world = world();
    world.add_template(gpu_template("gpu", 1));
    for index in 0..60 {
        let list = format!("[{}]", ["1"; 200].join(","));
        let endless = format!("{list}.all(a, {list}.all(b, {list}.all(c, a + b + c > -{index})))");
        let name = format!("costly-{index}");
        world.add(in_namespace(
            claim_template(&name, gpus(json!({"selectors": selectors(&[&endless])}))),
            "other",
        ));
        world.pend(1, in_namespace(claiming(pod(&name, "2"), &name), "other"));
    }
    world.pend(1, claiming(pod("p", "1"), "one"));
    let decisions = world.pass();
    assert_eq!((decisions.ordered(), decisions.plan.unplaced_pods), (vec![("gpu", 1)], 60));
    assert!(decisions.reason("gpu").contains("too many steps"), "{}", decisions.reason("gpu"));
}
