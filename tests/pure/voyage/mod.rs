//! The whole loop on a paused clock: a storm of chance events, then calm, with the promises checked at every step.
//!
//! The planner is the real one. The cloud, the scheduler, the group writer and the removal's steps are stand-ins that
//! guard nothing themselves. `VOYAGES=5000` runs more seeds, and `VOYAGE=7` runs one and tells its story.

mod cloud;
mod operator;
mod scene;
mod workloads;

use std::{collections::BTreeMap, panic::catch_unwind};

use fastrand::Rng;
use tidegate::{api::Time, planner::Plan};

use self::{cloud::Cloud, scene::Scene, workloads::App};
use crate::prelude::*;

/// The seconds from one step to the next.
const STEP: u64 = 3;
const STORM_STEPS: usize = 200;
/// It has settled once no machine has come, gone or been tainted for this many.
const STILL_STEPS: usize = 240;
const MAX_CALM_STEPS: usize = 1100;

struct Voyage {
    dice: Rng,
    scene: Scene,
    world: World,
    clouds: Vec<Cloud>,
    apps: Vec<App>,
    is_stormy: bool,
    plan: Plan,
    /// Whether something has happened that a watch would wake a pass for.
    is_dirty: bool,
    last_action: Time,
    /// How often each kind of thing has happened.
    tally: BTreeMap<String, u32>,
    is_told: bool,
}

impl Voyage {
    fn new(seed: u64, is_told: bool) -> Self {
        let mut dice = Rng::with_seed(seed);
        let scene = Scene::roll(&mut dice);
        let world = scene.world();
        if is_told {
            println!("{scene:#?}");
        }
        Self {
            clouds: scene.groups.iter().map(Cloud::new).collect(),
            apps: (0..dice.usize(1..6)).map(|index| App::roll(index, &mut dice)).collect(),
            last_action: world.now,
            dice,
            scene,
            world,
            is_stormy: true,
            plan: Plan::default(),
            is_dirty: true,
            tally: BTreeMap::new(),
            is_told,
        }
    }

    fn note(&mut self, kind: &str, detail: impl std::fmt::Debug) {
        if self.is_told {
            println!("{} {kind} {detail:?}", self.world.now.time());
        }
        *self.tally.entry(kind.into()).or_default() += 1;
        self.is_dirty = true;
    }

    /// Notes what the operator has done.
    fn act(&mut self, kind: &str, detail: impl std::fmt::Debug) {
        self.note(kind, detail);
        self.last_action = self.world.now;
    }

    /// True once in this many times, in a storm.
    fn chance(&mut self, times: u32) -> bool {
        self.is_stormy && self.dice.u32(..times) == 0
    }

    fn step(&mut self) {
        self.world.advance(STEP);
        self.run_clouds();
        self.run_workloads();
        self.run_operator();
        self.check_limits();
    }

    fn sail(mut self) -> BTreeMap<String, u32> {
        (0..STORM_STEPS).for_each(|_| self.step());
        (self.is_stormy, self.last_action) = (false, self.world.now);
        let is_still =
            |it: &Self| (it.world.now - it.last_action).num_seconds() as u64 >= STEP * STILL_STEPS as u64;
        let settles = (0..MAX_CALM_STEPS).any(|_| {
            self.step();
            is_still(&self)
        });
        assert!(settles, "it does not settle");
        self.check_outcome();
        self.tally
    }

    fn check_limits(&self) {
        let sizes = || self.clouds.iter().zip(&self.scene.groups).map(|(cloud, group)| (cloud.size(), group));
        sizes().for_each(|(size, group)| assert!(size <= group.max, "{} is over its max size", group.name));
        assert!(
            sizes().map(|(size, _)| size).sum::<u32>() <= self.scene.max_nodes,
            "the limit on nodes is broken"
        );
        assert!(self.cpus() <= self.scene.max_cpu, "the limit on CPU is broken");
    }

    fn cpus(&self) -> u32 {
        self.clouds.iter().zip(&self.scene.groups).map(|(cloud, group)| cloud.size() * group.cpu).sum()
    }

    fn may_grow(&self, index: usize) -> bool {
        let (group, size) = (&self.scene.groups[index], self.clouds[index].size());
        let step = if group.is_atomic { group.max - size } else { 1 };
        size < group.max
            && self.clouds.iter().map(Cloud::size).sum::<u32>() + step <= self.scene.max_nodes
            && self.cpus() + step * group.cpu <= self.scene.max_cpu
    }

    fn check_outcome(&self) {
        for (index, group) in self.scene.groups.iter().enumerate() {
            let (name, size) = (&group.name, self.clouds[index].size());
            let nodes: Vec<_> =
                self.world.cluster.nodes().filter(|(node, _)| node.name.starts_with(name)).collect();
            assert_eq!(nodes.len() as u32, size, "{name} has machines that are no nodes");
            assert!(
                nodes.iter().all(|(node, _)| node.retirement.is_none()),
                "{name} has a removal that is stuck"
            );
            if self.may_grow(index) {
                assert!(!group.is_atomic || size == 0, "{name} is not whole");
                assert!(size >= group.min, "{name} is below its min size");
                let placeable = self.world.cluster.unbound_pods().find(|pod| self.app_of(pod).suits(group));
                assert_eq!(placeable.map(|pod| &pod.name), None, "{name} could take this pod");
                let is_short =
                    self.plan.policies["default"].headroom.iter().any(|it| it.available < it.wanted);
                assert!(!is_short, "{name} could make up the headroom");
            }
        }
    }
}

#[test]
fn no_storm_breaks_a_promise_and_every_calm_settles() {
    let number = |name: &str| std::env::var(name).ok().map(|text| text.parse::<u64>().expect("a number"));
    if let Some(seed) = number("VOYAGE") {
        Voyage::new(seed, true).sail();
        return;
    }
    let (mut tally, mut wrecks) = (BTreeMap::<_, u32>::new(), Vec::new());
    for seed in 0..number("VOYAGES").unwrap_or(40) {
        match catch_unwind(|| Voyage::new(seed, false).sail()) {
            Ok(counts) => {
                counts.into_iter().for_each(|(kind, count)| *tally.entry(kind).or_default() += count)
            }
            Err(_) => wrecks.push(seed),
        }
    }
    println!("{tally:?}");
    assert_eq!(wrecks, [0; 0], "these seeds fail");
    let expected = [
        "Empty",
        "Underutilized",
        "Replaced",
        "Interrupted",
        "Unhealthy",
        "lost reply",
        "restart",
        "stock-out",
    ];
    expected.into_iter().for_each(|kind| assert!(tally.contains_key(kind), "no voyage met {kind}"));
}
