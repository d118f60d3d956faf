//! Tests that need no cluster.

mod access;
mod atomic;
mod binding;
mod buffers;
mod chart;
mod claims;
mod cluster_autoscaler;
mod command_line;
mod decoding;
mod dry_run;
mod events;
mod explain;
mod files;
mod forecast;
mod formats;
mod gangs;
mod headroom;
mod health;
mod history;
mod import;
mod import_detector;
mod injection;
mod interruptions;
mod jobs;
mod karpenter;
mod kernel_log;
mod launches;
mod mix;
mod model_updates;
mod new_nodes;
mod outages;
mod pauses;
mod plan_workloads;
mod preview;
mod prices;
mod probes;
mod queue;
mod removal;
mod repairs;
mod requests;
mod rolls;
mod scale_down;
mod scale_up;
mod scripts;
mod short_passes;
mod simulation;
mod simulator;
mod slow_removals;
mod stalled_drains;
mod steering;
mod successors;
mod swaps;
mod tags;
mod targets;
mod tenants;
mod volumes;
mod windows;
mod world;
mod writer;

#[allow(dead_code, reason = "the end-to-end tests use the rest")]
#[path = "../../e2e/harness/manifests.rs"]
mod manifests;

#[allow(dead_code, reason = "the end-to-end tests use the rest")]
#[path = "../../e2e/harness/devices.rs"]
mod devices;

#[allow(dead_code, reason = "the end-to-end tests use the rest")]
#[path = "../../e2e/harness/responder.rs"]
mod responder;

mod prelude {
    pub use serde_json::{Value, json};

    pub use crate::{devices::*, manifests::*, world::*};
}

/// Property tests try the same cases on every run.
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(7);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
