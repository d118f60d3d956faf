//! Random node groups, which misdescribe their nodes and start them late.

use fastrand::Rng;

use super::pick;
use crate::prelude::*;

pub const GPU: &str = "nvidia.com/gpu";
pub const DEDICATED: &str = "dedicated";
pub const ZONES: [&str; 2] = ["a", "b"];
const CILIUM: &str = "node.cilium.io/agent-not-ready";

#[derive(Debug)]
pub struct Group {
    pub name: String,
    pub real: Node,
    /// What Tidegate is told. It errs only by promising too much, since nothing would make Tidegate try a group that
    /// claims to be useless.
    pub stated: Node,
    pub launch: Launch,
    startup_taint: Option<&'static str>,
    /// How long a new node keeps its startup taint, and hides its GPU.
    startup_seconds: u32,
    priority: i32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Node {
    pub cpu: u32,
    pub zone: &'static str,
    pub has_ssd: bool,
    pub has_gpu: bool,
    pub is_dedicated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Launch {
    Quick,
    Slow,
    FirstNeverJoins,
    /// The cloud has only one such machine.
    Scarce,
}

impl Node {
    fn description(self) -> Value {
        json!({
            "allocatable": {"cpu": self.cpu, "memory": "16Gi", GPU: u32::from(self.has_gpu)},
            "labels": {ZONE: self.zone, "disk": if self.has_ssd { "ssd" } else { "hdd" }},
            "taints": Vec::from_iter(self.is_dedicated.then(|| taint(DEDICATED))),
            "volumeLimits": {EBS: 25},
        })
    }
}

impl Group {
    pub fn random(index: u32, rng: &mut Rng) -> Self {
        let real = Node {
            cpu: pick(rng, &[2, 4, 8]),
            zone: pick(rng, &ZONES),
            has_ssd: rng.bool(),
            has_gpu: rng.u32(..3) == 0,
            is_dedicated: rng.u32(..3) == 0,
        };
        let descriptions = [
            real,
            Node { cpu: 2 * real.cpu, ..real },
            Node { has_ssd: true, ..real },
            Node { has_gpu: true, ..real },
            Node { is_dedicated: false, ..real },
        ];
        let launches = [Launch::Quick, Launch::Quick, Launch::Slow, Launch::FirstNeverJoins, Launch::Scarce];
        Self {
            name: format!("group{index}"),
            real,
            stated: pick(rng, &descriptions),
            launch: pick(rng, &launches),
            startup_taint: pick(rng, &[None, Some(CILIUM), Some("example.com/starting")]),
            startup_seconds: pick(rng, &[0, 2, 8]),
            priority: rng.i32(0..2),
        }
    }

    pub fn manifest(&self) -> Value {
        let startup_taints = Vec::from_iter(self.startup_taint.map(taint));
        let real = self.real.description().with(json!({"startupTaints": startup_taints}));
        let mut stated = self.stated.description();
        // Cilium has its users list its taint among the group's own. The other startup taint is declared nowhere.
        let listed = self.startup_taint.filter(|key| *key == CILIUM).map(taint);
        stated["taints"].as_array_mut().expect("a list").extend(listed);
        let launch = match self.launch {
            Launch::Quick => json!({}),
            Launch::Slow => json!({"bootTime": "8s"}),
            Launch::FirstNeverJoins => json!({"neverJoin": [1]}),
            Launch::Scarce => json!({"stock": 1}),
        };
        let machines =
            json!({"node": real, "startupTime": format!("{}s", self.startup_seconds)}).with(launch);
        template(&self.name)
            .with_spec(simulated(machines))
            .with_spec(json!({"maxSize": 40, "priority": self.priority, "expectedNode": stated}))
    }
}
