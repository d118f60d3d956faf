use std::{fmt, fs, time::Instant};

use serde::{Deserialize, Serialize};

use crate::scenes::Scene;

#[derive(Deserialize, Serialize)]
pub struct Figures {
    /// From decoded objects into an empty model, and then a whole pass.
    pub seconds: f64,
    /// The pass alone. The operator keeps its model between passes.
    pub pass_seconds: f64,
    /// How far the model and the pass raised the peak resident size.
    mebibytes: f64,
    added: usize,
    removed: usize,
    unplaced: u32,
    pub cost: f64,
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { mebibytes, added, removed, unplaced, cost, .. } = self;
        write!(
            f,
            "{:.1} ms, of which the pass {:.1} ms; {mebibytes:.0} MiB; ",
            self.seconds * 1e3,
            self.pass_seconds * 1e3
        )?;
        write!(f, "adds {added} nodes at {cost:.1} an hour, removes {removed}, leaves {unplaced} pods")
    }
}

/// A field of this process's status, such as `VmRSS`, in MiB. Linux only.
pub fn memory(field: &str) -> f64 {
    let status = fs::read_to_string("/proc/self/status").expect("Linux");
    let line = status.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB"));
    line.and_then(|it| it.trim_matches([':', ' ', '\t']).parse::<f64>().ok()).expect("the field") / 1024.0
}

/// The run with the median time.
pub fn run(Scene { mut world, nodes, pods }: Scene, runs: usize) -> Figures {
    fs::write("/proc/self/clear_refs", "5").expect("the peak is reset");
    let (before, mut mebibytes) = (memory("VmRSS"), None);
    let without_pods = world.cluster.clone();
    let mut run = || {
        world.cluster = without_pods.clone();
        world.restart();
        let start = Instant::now();
        nodes.iter().for_each(|node| _ = world.cluster.set_node(node.to_node()));
        pods.iter().filter_map(|pod| pod.to_pod()).for_each(|pod| _ = world.cluster.set_pod(pod));
        let loading = start.elapsed();
        let (decisions, [up, down]) = world.decide();
        Figures {
            seconds: (loading + up + down).as_secs_f64(),
            pass_seconds: (up + down).as_secs_f64(),
            mebibytes: *mebibytes.get_or_insert_with(|| memory("VmHWM") - before),
            added: decisions.ordered().iter().map(|(_, nodes)| *nodes as usize).sum(),
            removed: decisions.plan.removals.len(),
            unplaced: decisions.plan.unplaced_pods,
            cost: world.cost(&decisions),
        }
    };
    let mut all: Vec<_> = (0..runs).map(|_| run()).collect();
    all.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    all.swap_remove(runs / 2)
}
