//! How many pods one node's devices serve. The differential test compares single pods with the real scheduler.

use std::sync::Arc;

use tidegate::simulator::Simulation;

use super::world;
use crate::prelude::*;

/// How many of ten pods with this claim fit the node `n`, beside these objects.
fn room(objects: &[Value], devices: Value) -> usize {
    let mut world = world();
    world.set_node(node("n"));
    objects.iter().for_each(|object| world.add(object.clone()));
    world.add(claim_template("wanted", devices));
    let pod = Arc::new(to_pod(claiming(pod("p", "0"), "wanted")));
    let mut simulation = Simulation::new(&world.cluster, |_| i32::MIN);
    let (rules, host, start) =
        (simulation.rules(&pod), simulation.find("n").unwrap(), simulation.checkpoint());
    let fill = |simulation: &mut Simulation<'_>| {
        let mut place = || simulation.check(&pod, &rules, host).map(|()| simulation.place(&pod, host));
        (0..10).take_while(|_| place().is_ok()).count()
    };
    let placed = fill(&mut simulation);
    simulation.roll_back(start);
    assert_eq!(fill(&mut simulation), placed, "a roll-back frees the devices");
    placed
}

#[test]
fn selectors_have_the_functions_that_kubernetes_gives_them() {
    let attributes = json!({"model": {"string": "A100"}, "version": {"version": "8.1.0+build"}, "other.io/numa": {"int": 1}});
    let slice =
        [gpu_slice("n", 1, json!({"attributes": attributes, "capacity": {"memory": {"value": "40Gi"}}}))];
    let selects = |text: &str| {
        let text = format!(
            "cel.bind(a, device.attributes['gpu.example.com'], cel.bind(c, device.capacity['gpu.example.com'], {text}))"
        );
        room(&slice, gpus(json!({"selectors": selectors(&[&text])}))) == 1
    };
    for text in [
        "a.model.lowerAscii().matches('^a[0-9]+$')",
        "c.memory.compareTo(quantity('40960Mi')) == 0 && c.memory == quantity('40Gi')",
        "c.memory.sub(quantity('41Gi')).isLessThan(quantity('-1M')) && sign(c.memory.add(1)) == 1",
        "c.memory.isInteger() && c.memory.asInteger() > 1 && quantity('500m').asApproximateFloat() == 0.5",
        "a.version == semver('8.1.0') && a.version.isGreaterThan(semver('8.1.0-rc.1')) && a.version.minor() == 1",
        "a.version.isLessThan(semver('v8.02', true)) && !isSemver('8.2') && isQuantity('1k')",
        "device.attributes['other.io'].numa in [0, 1] && !has(device.attributes['absent.io'].numa)",
        "a.?cores.orValue(2) == 2 && !('absent.io' in device.attributes) && a.exists(name, name == 'model')",
    ] {
        assert!(selects(text), "{text}");
        assert!(!selects(&format!("!({text})")), "not {text}");
    }
    let nested = ["!(!(".repeat(20), "true".into(), "))".repeat(20)].concat();
    assert!(
        selects(&nested)
            && selects(&format!("{} == 80", ["1"; 80].join("+")))
            && selects(&["true"; 1000].join("&&"))
    );
    let deep = ["(".repeat(2000), "true".into(), ")".repeat(2000)].concat();
    for broken in [
        "a.model",
        "a.model >",
        "nothing(1)",
        "a.cores > 1",
        &deep,
        &["1"; 4000].join("+"),
        &["a"; 4000].join("."),
        &"[0]".repeat(3000),
    ] {
        assert!(!selects(broken), "{broken}");
    }
}

#[test]
fn partitions_of_one_gpu_share_its_counters() {
    let part = |name: &str, memory: &str| {
        let counters = json!([{"counterSet": "whole", "counters": {"memory": {"value": memory}}}]);
        json!({"name": name, "capacity": {"memory": {"value": memory}}, "consumesCounters": counters})
    };
    let devices = [part("half-0", "20Gi"), part("half-1", "20Gi"), part("all", "40Gi")];
    let sets = json!([{"name": "whole", "counters": {"memory": {"value": "40Gi"}}}]);
    let slice = [gpu_slice("n", 0, json!({})).with_spec(json!({"devices": devices, "sharedCounters": sets}))];
    assert_eq!(room(&slice, gpus(json!({}))), 2);
    assert_eq!(room(&slice, gpus(json!({"capacity": {"requests": {"memory": "30Gi"}}}))), 1);
    assert_eq!(room(&slice, gpus(json!({"count": 3}))), 0);
}

#[test]
fn a_shareable_device_hands_out_its_capacity_in_steps() {
    let policy = json!({"default": "2", "validRange": {"min": "2", "step": "2", "max": "6"}});
    let fields = json!({"allowMultipleAllocations": true, "capacity": {"lanes": {"value": "12", "requestPolicy": policy}}});
    let slice = [gpu_slice("n", 1, fields)];
    let lanes = |count: u32| room(&slice, gpus(json!({"capacity": {"requests": {"lanes": count}}})));
    assert_eq!([room(&slice, gpus(json!({}))), lanes(3), lanes(6), lanes(7)], [6, 3, 2, 0]);
}

#[test]
fn a_taint_rule_keeps_claims_off_the_devices_that_it_selects() {
    let rule = json!({"deviceSelector": {"pool": "n", "device": "gpu-1"}, "taint": {"key": "repair", "effect": "NoSchedule"}});
    let objects = [gpu_slice("n", 3, json!({})), object("DeviceTaintRule", "repair", rule)];
    assert_eq!(room(&objects, gpus(json!({}))), 2);
    assert_eq!(room(&objects, gpus(json!({"tolerations": [{"key": "repair", "operator": "Exists"}]}))), 3);
}

#[test]
fn a_constraint_over_many_devices_is_met_without_trying_every_combination() {
    let device = |index: usize| json!({"name": format!("vf-{index}"), "attributes": {"numa": {"int": (index / 24).min(3)}}});
    let slice =
        [gpu_slice("n", 0, json!({}))
            .with_spec(json!({"devices": (0..100).map(device).collect::<Vec<_>>()}))];
    let together = |count: u32| {
        gpus(json!({"count": count}))
            .with(json!({"constraints": [{"matchAttribute": "gpu.example.com/numa"}]}))
    };
    assert_eq!(
        [room(&slice, together(12)), room(&slice, together(25)), room(&slice, together(29))],
        [8, 1, 0]
    );
}

#[test]
fn distinct_attributes_hold_among_all_the_devices_of_a_request() {
    let device =
        |(index, numa)| json!({"name": format!("gpu-{index}"), "attributes": {"numa": {"int": numa}}});
    let devices: Vec<_> = [0, 1, 0, 1, 0].into_iter().enumerate().map(device).collect();
    let slice = [gpu_slice("n", 0, json!({})).with_spec(json!({"devices": devices}))];
    let apart = |count: u32| {
        gpus(json!({"count": count}))
            .with(json!({"constraints": [{"distinctAttribute": "gpu.example.com/numa"}]}))
    };
    assert_eq!([room(&slice, apart(2)), room(&slice, apart(3))], [2, 0]);
}

#[test]
fn a_pool_counts_only_once_all_slices_of_its_newest_generation_exist() {
    let part = |name: &str, generation: u32, slices: u32| {
        let spec = json!({"pool": {"generation": generation, "resourceSliceCount": slices}, "devices": [{"name": name}]});
        gpu_slice("n", 0, json!({})).with_spec(spec).with(json!({"metadata": {"name": name}}))
    };
    let slices = [part("old", 1, 1), part("a", 2, 2), part("b", 2, 2)];
    assert_eq!([1, 2, 3].map(|count| room(&slices[..count], gpus(json!({})))), [1, 0, 2]);
}
