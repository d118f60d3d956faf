//! One random cluster of devices, of which claims hold some.

use std::collections::BTreeMap;

use super::{
    Gates,
    probes::{Feature, Probe},
};
use crate::{
    differential::dice::{Dice, tidy},
    prelude::*,
};

pub const NODES: usize = 8;
pub const PROBES: usize = 130;
pub const MODELS: [&str; 3] = ["a100", "h100", "t4"];
pub const NUMA: &str = "example.com/numa";

/// `gpu` and `nic` are local, `fpga` is on the network, `mig` has partitions, and `link` can be shared.
pub fn fixtures() -> Vec<Value> {
    let is_large = "device.capacity['gpu.example.com'].memory.compareTo(quantity('40Gi')) >= 0";
    let large = json!({"selectors": selectors(&["device.driver == 'gpu.example.com'", is_large]), "extendedResourceName": "example.com/large"});
    let gpu = device_class("gpu").with_spec(json!({"extendedResourceName": "example.com/gpu"}));
    let others = ["nic", "fpga", "mig", "link"].map(device_class);
    [gpu, object("DeviceClass", "large", large)].into_iter().chain(others).collect()
}

pub struct Scene {
    pub objects: Vec<Value>,
    pub probes: BTreeMap<String, Probe>,
    pub(super) dice: Dice,
    gates: Gates,
    /// The names of the claims that hold devices.
    pub(super) allocated: Vec<String>,
    seed: u64,
    names: usize,
}

impl Scene {
    pub fn random(seed: u64, gates: Gates) -> Self {
        let (objects, probes, allocated) = Default::default();
        let dice = Dice::new(seed * 3 + gates as u64);
        let mut scene = Self { objects, probes, dice, gates, allocated, seed, names: 0 };
        let nodes: Vec<_> = (0..NODES).map(|_| scene.add_node()).collect();
        (0..2).for_each(|_| scene.add_network_pool(&nodes));
        for feature in Feature::under(gates).iter().cycle().take(PROBES) {
            let name = scene.name("probe");
            let probe = scene.probe(&name, *feature);
            scene.probes.insert(name, probe);
        }
        scene
    }

    /// The objects that name a node, and those of the network's pools.
    pub fn about(&self, node: &str) -> String {
        let texts =
            self.objects.iter().filter(|it| it["kind"] != "ResourceClaimTemplate").map(Value::to_string);
        texts
            .filter(|it| it.contains(&format!("\"{node}\"")) || it.contains("fpga."))
            .collect::<Vec<_>>()
            .join("\n")
    }

    pub(super) fn name(&mut self, stem: &str) -> String {
        self.names += 1;
        format!("{stem}-{}-{}", self.seed, self.names)
    }

    pub(super) fn add(&mut self, object: Value) {
        self.objects.push(tidy(object));
    }

    fn add_node(&mut self) -> String {
        let name = self.name("node");
        let dice = &self.dice;
        let size = json!({"cpu": 8, "memory": "8Gi", "pods": 110, "example.com/gpu": dice.maybe(25, dice.number(1..=2))});
        let labels = json!({"rack": dice.pick(&["r1", "r2", "r3"])});
        let node = object("Node", &name, json!({})).with(json!({"metadata": {"labels": labels}}));
        let (gpus, nics) = (dice.several(0..=6, |_| self.gpu()), dice.several(0..=3, |_| self.nic()));
        self.add(node.with(json!({"status": {"capacity": size, "allocatable": size}})));
        let local = json!({"nodeName": name});
        self.add_pool("gpu", &name, &local, gpus);
        self.add_pool("nic", &name, &local, nics);
        match self.gates {
            Gates::Default => {}
            Gates::TaintsPartitionsAndExtendedResources => self.add_partitions(&name),
            Gates::ConsumableCapacity => self.add_shareable(&name),
        }
        name
    }

    fn gpu(&self) -> Value {
        let dice = &self.dice;
        let attributes = json!({
            "model": {"string": dice.pick(&MODELS)},
            "driverVersion": {"version": dice.pick(&["1.9.0", "1.10.0", "2.0.0-rc.1", "2.0.0"])},
            "ecc": dice.maybe(60, json!({"bool": dice.chance(50)})),
            NUMA: dice.maybe(90, json!({"int": dice.number(0..=1)})),
        });
        let taint = json!({"key": dice.pick(&["repair", "hot"]), "value": dice.pick(&["", "x"]), "effect": dice.pick(&["NoSchedule", "NoExecute"])});
        json!({
            "attributes": attributes,
            "capacity": {"memory": {"value": dice.pick(&["16Gi", "40Gi", "40960Mi", "80G"])}},
            "taints": dice.maybe(if self.gates == Gates::TaintsPartitionsAndExtendedResources { 25 } else { 0 }, [taint]),
        })
    }

    fn nic(&self) -> Value {
        json!({"attributes": {NUMA: {"int": self.dice.number(0..=1)}}})
    }

    /// Adds a pool in one or two slices, sometimes beside a slice of an earlier generation, and claims on some devices.
    fn add_pool(&mut self, class: &str, pool: &str, reach: &Value, devices: Vec<Value>) {
        let named =
            devices.into_iter().enumerate().map(|(index, it)| it.with(json!({"name": format!("d{index}")})));
        let devices: Vec<_> = named.collect();
        let parts: Vec<_> = devices.chunks(self.dice.pick(&[3, 6])).collect();
        for part in &parts {
            self.add_slice(
                class,
                pool,
                reach,
                json!({"devices": part, "pool": {"resourceSliceCount": parts.len()}}),
            );
        }
        if !parts.is_empty() && reach["perDeviceNodeSelection"].is_null() && self.dice.chance(20) {
            self.add_slice(
                class,
                pool,
                reach,
                json!({"devices": [self.gpu().with(json!({"name": "old"}))], "pool": {"generation": 1}}),
            );
        }
        for device in &devices {
            if self.dice.chance(22) {
                let own_reach = if reach["perDeviceNodeSelection"] == true { device } else { reach };
                let admin = json!({"adminAccess": self.dice.maybe(15, true)});
                self.hold(class, pool, own_reach, &device["name"], admin);
            }
        }
    }

    fn add_slice(&mut self, class: &str, pool: &str, reach: &Value, more: Value) {
        let spec = json!({"driver": format!("{class}.example.com"), "pool": {"name": pool, "generation": 2, "resourceSliceCount": 1}});
        let name = self.name("slice");
        self.add(object("ResourceSlice", &name, spec.with(reach.clone()).with(more)));
    }

    /// Adds a claim that holds a device, for a pod that the cluster does not show.
    fn hold(&mut self, class: &str, pool: &str, reach: &Value, device: &Value, more: Value) {
        let name = self.name("held");
        let result = json!({"request": "gpu", "driver": format!("{class}.example.com"), "pool": pool, "device": device});
        let by_name = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [reach["nodeName"]]}]});
        let nodes = if reach["nodeName"].is_null() {
            reach["nodeSelector"].clone()
        } else {
            json!({"nodeSelectorTerms": [by_name]})
        };
        let claim = resource_claim(
            &name,
            gpus(json!({"deviceClassName": class, "adminAccess": more["adminAccess"]})),
        );
        let allocation = json!({"devices": {"results": [result.with(more)]}, "nodeSelector": nodes});
        let consumer = json!({"resource": "pods", "name": "other", "uid": "other"});
        self.add(claim.with(json!({"status": {"allocation": allocation, "reservedFor": [consumer]}})));
        self.allocated.push(name);
    }

    fn add_network_pool(&mut self, nodes: &[String]) {
        let (pool, dice) = (self.name("fabric"), &self.dice);
        let in_rack = || {
            let rule = json!({"key": "rack", "operator": dice.pick(&["In", "In", "NotIn"]), "values": [dice.pick(&["r1", "r2", "r3"])]});
            json!({"nodeSelector": {"nodeSelectorTerms": [{"matchExpressions": [rule]}]}})
        };
        // Kubernetes 1.34 takes a pool for incomplete on a node that only some of its slices reach, so this is one slice.
        let (reach, devices) = if self.gates == Gates::TaintsPartitionsAndExtendedResources && dice.chance(50)
        {
            let device = |_| if dice.chance(50) { in_rack() } else { json!({"nodeName": dice.pick(nodes)}) };
            (json!({"perDeviceNodeSelection": true}), dice.several(2..=3, device))
        } else {
            (
                if dice.chance(25) { json!({"allNodes": true}) } else { in_rack() },
                dice.several(1..=3, |_| json!({})),
            )
        };
        self.add_pool("fpga", &pool, &reach, devices);
    }

    /// One GPU of four cores, which can be had whole, in halves or in quarters. A claim may hold one partition.
    fn add_partitions(&mut self, node: &str) {
        let counters = |cores: std::ops::Range<usize>| -> Value {
            cores.map(|it| (format!("core-{it}"), json!({"value": "1"}))).collect()
        };
        let part = |(start, size): (usize, usize)| {
            let taken = json!([{"counterSet": "gpu", "counters": counters(start..start + size)}]);
            json!({"name": format!("at-{start}-of-{size}"), "attributes": {"size": {"int": size}}, "consumesCounters": taken})
        };
        let all = [(0, 4), (0, 2), (2, 2), (0, 1), (1, 1), (2, 1), (3, 1)];
        let devices: Vec<_> =
            all.into_iter().filter(|(_, size)| *size == 2 || self.dice.chance(80)).map(part).collect();
        let local = json!({"nodeName": node});
        self.add_slice(
            "mig",
            node,
            &local,
            json!({"devices": devices, "sharedCounters": [{"name": "gpu", "counters": counters(0..4)}]}),
        );
        if self.dice.chance(60) {
            self.hold("mig", node, &local, &self.dice.pick(&devices)["name"], json!({}));
        }
    }

    /// One or two links of 10 lanes that claims can share. Some lanes of the first may be taken.
    fn add_shareable(&mut self, node: &str) {
        let policy = self.dice.pick(&[
            Value::Null,
            json!({"default": "2", "validRange": {"min": "2", "step": "2", "max": "8"}}),
            json!({"default": "1", "validValues": ["1", "3", "6"]}),
        ]);
        let device = |port| json!({"name": format!("link-{port}"), "attributes": {"port": {"int": port}}, "allowMultipleAllocations": true, "capacity": {"lanes": {"value": "10", "requestPolicy": policy}}});
        let local = json!({"nodeName": node});
        // Kubernetes 1.34 checks the capacity of a slice's first device, whichever it picks, so each link has a slice.
        let links = self.dice.several(1..=2, device);
        for link in &links {
            self.add_slice(
                "link",
                node,
                &local,
                json!({"devices": [link], "pool": {"resourceSliceCount": links.len()}}),
            );
        }
        for share in 0..self.dice.number(0..=2) {
            let id = format!("00000000-0000-4000-8000-00000000000{share}");
            let held =
                json!({"shareID": id, "consumedCapacity": {"lanes": self.dice.number(2..=5).to_string()}});
            self.hold("link", node, &local, &json!("link-0"), held);
        }
    }
}
