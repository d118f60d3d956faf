//! Tests of the built operator on a real control plane. Only machines and clouds are stand-ins.
//!
//! Waits that are minutes or hours in production are seconds here.

#[allow(dead_code, reason = "the other tests and the benchmarks use the rest")]
#[path = "../harness/mod.rs"]
mod harness;

mod ahead;
#[cfg(feature = "aws")]
mod bindings;
mod buffers;
mod claims;
#[cfg(all(feature = "aws", feature = "alibaba", feature = "grpc"))]
mod clouds;
mod cluster_api;
mod cluster_autoscaler;
mod crashes;
mod differential;
#[cfg(feature = "aws")]
mod gitops;
mod health;
mod history;
mod install;
mod jobs;
mod launch_failures;
mod manual;
mod messy;
#[cfg(feature = "aws")]
mod monitoring;
mod outages;
mod plan_files;
mod preview;
mod provider_contract;
mod requests;
mod resources;
mod retries;
mod rolls;
mod savings;
mod scale_down;
mod scale_up;
mod steering;
mod surges;
mod tenants;
mod volumes;
mod whole_machine;

mod prelude {
    pub use serde_json::{Value, json};

    pub use crate::harness::{devices::*, manifests::*, *};

    pub const POLICY: &str = "AutoscalingPolicy";
    pub const HEALTH: &str = "HealthProbePolicy";
    pub const TEMPLATE: &str = "NodeGroupTemplate";
}
