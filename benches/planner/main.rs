//! Measures the planner with no cluster, beside its peers' own benchmarks if `--peer` names their test binaries.
//! docs/performance.md has the commands and the results.

mod large;
mod measure;
mod peer;
mod scenes;

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../e2e/harness/devices.rs"]
mod devices;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../e2e/harness/manifests.rs"]
mod manifests;
#[allow(dead_code, reason = "the other benchmarks use the rest")]
#[path = "../../e2e/bench/trace.rs"]
mod trace;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/pure/world.rs"]
mod world;

use std::{path::PathBuf, process::Command};

use clap::{Parser, Subcommand, ValueEnum};

use self::{measure::Figures, scenes::Work, trace::Trace};

#[derive(Parser)]
struct Arguments {
    #[command(subcommand)]
    benchmark: Benchmark,
    /// Cargo passes this
    #[arg(long, global = true, hide = true)]
    bench: bool,
}

#[derive(Subcommand)]
enum Benchmark {
    /// The work of the peers' benchmarks
    Speed {
        /// A Go test binary. Those of the four benchmarks that it has are run
        #[arg(long)]
        peer: Vec<PathBuf>,
    },
    /// The same at ten times the size, and with every pod different
    Growth,
    /// One new pod among 5,000 nodes and 150,000 pods, and memory while those are replaced
    Large,
    /// What the plan for a production workload costs
    Cost(Trace),
    /// The same workload with its GPUs as extended resources, and as resource claims
    Claims {
        #[command(flatten)]
        trace: Trace,
        /// A Go test binary that has BenchmarkProductionClaims
        #[arg(long)]
        peer: Vec<PathBuf>,
    },
    /// Prints the figures of one piece of work as JSON
    #[command(hide = true)]
    One {
        work: Work,
        scale: usize,
        #[arg(action = clap::ArgAction::Set)]
        distinct: bool,
    },
}

/// Each measurement has a process of its own, so that its memory is its own.
fn apart(work: Work, scale: usize, distinct: bool) -> Figures {
    let name = work.to_possible_value().expect("a name");
    let mut command = Command::new(std::env::current_exe().expect("this program"));
    let output = command.args(["one", name.get_name(), &scale.to_string(), &distinct.to_string()]).output();
    serde_json::from_slice(&output.expect("it runs").stdout).expect("figures")
}

fn main() {
    match Arguments::parse().benchmark {
        Benchmark::Speed { peer } => {
            for &work in Work::value_variants() {
                let ours = apart(work, 1, false);
                println!("{work:?}: {ours}");
                peer.iter().for_each(|program| peer::compare(program, work.peer_benchmark(), &ours));
            }
        }
        Benchmark::Growth => {
            for &work in Work::value_variants() {
                for (scale, distinct) in [(1, false), (10, false), (1, true), (10, true)] {
                    let pods = if distinct { ", every pod different" } else { "" };
                    println!("{work:?} x{scale}{pods}: {}", apart(work, scale, distinct));
                }
            }
        }
        Benchmark::Large => large::run(),
        Benchmark::Cost(trace) => {
            let figures = measure::run(scenes::production(&trace), 3);
            println!("{figures}\n{:.4} times the bound", figures.cost / trace.bound);
        }
        Benchmark::Claims { trace, peer } => {
            let [listed, claimed] = [scenes::production, scenes::production_with_claims]
                .map(|scene| measure::run(scene(&trace), 7));
            println!("Extended resources: {listed}\nClaims: {claimed}");
            let (cost, time) = (claimed.cost / listed.cost, claimed.pass_seconds / listed.pass_seconds);
            println!("{cost:.4} times the cost, and {time:.2} times the pass");
            peer.iter().for_each(|program| peer::compare(program, "BenchmarkProductionClaims", &claimed));
        }
        Benchmark::One { work, scale, distinct } => {
            let figures =
                measure::run(work.scene(scale, distinct), if scale > 1 && distinct { 1 } else { 7 });
            println!("{}", serde_json::json!(figures));
        }
    }
}
