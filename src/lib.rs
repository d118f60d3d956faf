//! Tidegate adds nodes for pending pods, and removes them without losing work.
//!
//! Dependencies point one way: `cli`, then `controllers`, `agent`, `webhook` and `preview`, then `queue`, `fleet`,
//! `providers`, `balancers`, `probes`, `cloud` and `cluster`, then `planner`, `simulator`, `model` and `api`. Those last four
//! are pure: they have no client, runtime or clock.

pub mod agent;
pub mod api;
pub mod balancers;
pub mod cli;
pub mod cloud;
pub mod cluster;
pub mod controllers;
pub mod fleet;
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
