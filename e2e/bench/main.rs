//! Measures the built operator on a real control plane, beside Cluster Autoscaler if `--peer` names its binary.
//! docs/performance.md has the commands and the results.

mod agent;
mod calls;
mod consolidation;
mod contender;
mod gates;
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../harness/mod.rs"]
mod harness;
mod idle;
mod interruptions;
mod probes;
mod reaction;
mod retries;
mod search;
mod soak;
mod trace;
mod workload;

use agent::Detector;
use clap::{Parser, Subcommand};
use contender::Contender;
use gates::Binder;
use harness::manifests;
use workload::Setup;

#[derive(Parser)]
struct Arguments {
    /// A Cluster Autoscaler binary with its clusterapi provider
    #[arg(long, global = true)]
    peer: Option<String>,
    #[command(subcommand)]
    benchmark: Benchmark,
    /// Cargo passes this
    #[arg(long, global = true, hide = true)]
    bench: bool,
}

#[derive(Subcommand)]
enum Benchmark {
    /// From creating a pod that fits nowhere to the resize
    Latency,
    /// What a long search for savings adds to a resize and to a readiness gate
    Search,
    /// From the API server's return to the resize
    Recovery,
    /// From a spot warning on moto's queue to the resize, and until the node's pods have left
    Interruptions,
    /// Retry ceilings, and a healthy template among a thousand failing ones
    Retries,
    /// A production workload, from zero nodes and back
    Workload(Setup),
    /// The same pods, arriving one after another
    Stream(Setup),
    /// The same pods as Deployments, of which half go: what the rest come to cost
    Consolidation(consolidation::Arguments),
    /// Memory and CPU beside 1,000 nodes and 30,000 pods, while nothing happens
    Idle,
    /// Probes of 5,000 nodes, a tenth of which hang. It needs `ulimit -n 10000`
    Probes,
    /// The agent's memory, CPU and delay on the kernel's log. Here the peer is node-problem-detector
    Agent {
        /// The peer's kernel-monitor.json
        #[arg(long, requires = "peer")]
        peer_config: Option<String>,
    },
    /// Two replicas, while the API server, the leader and the cloud fail at random
    Soak {
        #[arg(long, default_value_t = 30)]
        minutes: u64,
    },
    /// The calls that 200 idle groups cost on each cloud
    Calls,
    /// From ready containers to an open readiness gate. Here the peer is aws-load-balancer-controller
    Gates {
        /// The peer's file of CRDs
        #[arg(long, requires = "peer")]
        peer_crds: Option<String>,
    },
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let Arguments { peer, benchmark, .. } = Arguments::parse();
    let peer_scanning =
        |scan_interval| peer.clone().map(|program| Contender::Peer { program, scan_interval });
    let both = [Some(Contender::Tidegate), peer_scanning("10s")].into_iter().flatten();
    match benchmark {
        Benchmark::Latency => reaction::latency(both.chain(peer_scanning("1s"))).await,
        Benchmark::Recovery => reaction::recovery(both).await,
        Benchmark::Interruptions => interruptions::run().await,
        Benchmark::Search => search::run().await,
        Benchmark::Retries => retries::run().await,
        Benchmark::Workload(setup) if peer.is_some() => workload::compare(&setup, both).await,
        Benchmark::Workload(setup) => workload::there_and_back(&setup).await,
        Benchmark::Stream(setup) => workload::as_a_stream(&setup).await,
        Benchmark::Consolidation(arguments) => consolidation::run(&arguments).await,
        Benchmark::Idle => idle::run(both).await,
        Benchmark::Probes => probes::run().await,
        Benchmark::Agent { peer_config } => {
            let peer =
                peer.clone().zip(peer_config).map(|(program, config)| Detector::Peer { program, config });
            agent::run([Detector::Tidegate].into_iter().chain(peer).collect()).await;
        }
        Benchmark::Soak { minutes } => soak::run(minutes).await,
        Benchmark::Calls => calls::run().await,
        Benchmark::Gates { peer_crds } => {
            let peer = peer.clone().zip(peer_crds).map(|(program, crds)| Binder::Peer { program, crds });
            gates::run([Binder::Tidegate].into_iter().chain(peer)).await;
        }
    }
}
