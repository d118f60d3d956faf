//! Tidegate adds nodes for pending pods, and removes them without losing work.
//!
//! Dependencies point one way: `cli`; then `controllers`, `agent`, `machines`, `webhook`, `preview`, `import` and `manifests`;
//! then `queue`, `fleet`, `providers`, `balancers`, `probes`, `cloud`, `files` and `cluster`, over `telemetry` and `tls`; then
//! `planner`, `simulator`, `model` and `api`. Those last four are pure: they have no client, runtime or clock.

pub mod agent;
pub mod api;
pub mod balancers;
pub mod cli;
pub mod cloud;
pub mod cluster;
pub mod controllers;
mod files;
pub mod fleet;
pub mod import;
pub mod machines;
pub mod manifests;
pub mod model;
pub mod planner;
pub mod preview;
pub mod probes;
pub mod providers;
pub mod queue;
pub mod simulator;
pub mod telemetry;
pub mod tls;
pub mod webhook;
