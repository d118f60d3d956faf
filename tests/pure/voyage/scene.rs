//! The policy and the groups of one voyage.

use fastrand::Rng;

use crate::prelude::*;

#[derive(Debug)]
pub struct Scene {
    pub groups: Vec<GroupSpec>,
    pub max_nodes: u32,
    pub max_cpu: u32,
    /// How many nodes may be leaving at once.
    pub budget: u32,
    scale_down: Value,
    headroom: u32,
}

#[derive(Clone, Debug)]
pub struct GroupSpec {
    pub name: String,
    pub cpu: u32,
    pub zone: &'static str,
    pub min: u32,
    pub max: u32,
    pub is_atomic: bool,
    priority: i32,
    price: f64,
}

pub fn pick<T: Copy>(choices: &[T], dice: &mut Rng) -> T {
    choices[dice.usize(..choices.len())]
}

impl Scene {
    pub fn roll(dice: &mut Rng) -> Self {
        let groups = (0..dice.usize(1..5)).map(|index| GroupSpec::roll(index, dice)).collect();
        let scale_down = json!({
            "utilizationThresholdPercent": pick(&[50, 80, 100], dice),
            "unneededFor": pick(&["5s", "30s"], dice),
            "unreadyFor": "30s",
            "delayAfterScaleUp": pick(&["0s", "30s"], dice),
            "replaceWithCheaper": dice.u8(..4) > 0,
            "minSavingsPercent": pick(&[0, 2, 15], dice),
            "returnToPreferred": dice.bool(),
        });
        Self {
            groups,
            max_nodes: pick(&[4, 10, 100], dice),
            max_cpu: pick(&[40, 100, 10_000], dice),
            budget: pick(&[0, 1, 1, 2, 3, 100], dice),
            scale_down,
            headroom: pick(&[0, 0, 1, 5], dice),
        }
    }

    pub fn world(&self) -> World {
        let mut world = World::new(policy().with_spec(json!({
            "limits": {"nodes": self.max_nodes, "resources": {"cpu": self.max_cpu}},
            "scaleUp": {"maxProvisionTime": "90s"},
            "scaleDown": self.scale_down,
            "budgets": [{"nodes": self.budget}],
            "drain": {"timeout": "150s"},
            "headroom": [{"name": "spare", "replicas": self.headroom, "requests": {"cpu": "1500m"}}],
        })));
        for group in &self.groups {
            world.add_template(in_zone(with_cpu(template(&group.name), group.cpu), group.zone).with_spec(json!({
                "minSize": group.min, "maxSize": group.max, "atomic": group.is_atomic, "priority": group.priority,
                "hourlyPrice": group.price, "launchRetry": {"initialDelay": "10s", "maxDelay": "40s"},
            })));
        }
        world
    }
}

impl GroupSpec {
    fn roll(index: usize, dice: &mut Rng) -> Self {
        let (cpu, is_atomic) = (pick(&[2, 4, 4, 8, 16], dice), dice.u8(..6) == 0);
        Self {
            name: format!("g{index}"),
            cpu,
            zone: pick(&["a", "b"], dice),
            min: pick(&[0, 0, 0, 1, 2], dice),
            max: if is_atomic { 3 } else { pick(&[2, 5, 20], dice) },
            is_atomic,
            priority: pick(&[0, 0, 1], dice),
            price: f64::from(cpu) * (0.5 + dice.f64()),
        }
    }
}
