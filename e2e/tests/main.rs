//! Tests of the built operator on a real control plane. Only machines and clouds are stand-ins.
//!
//! Waits that are minutes or hours in production are seconds here.

#[path = "../harness/mod.rs"]
mod harness;

mod cluster_api;
mod crashes;
mod launch_failures;
mod outages;
mod provider_contract;
mod resources;
mod retries;
mod scale_down;
mod scale_up;

mod prelude {
    pub use serde_json::{Value, json};

    pub use crate::harness::{manifests::*, *};

    pub const POLICY: &str = "AutoscalingPolicy";
    pub const TEMPLATE: &str = "NodeGroupTemplate";
}
