//! The steps of a binding's round, without a cluster.

mod deletion;
pub mod driver;
mod gates;
mod ownership;
mod port_ranges;
mod removals;
mod rollout;
mod rules;
pub mod scene;
mod sync;

mod prelude {
    pub use std::{sync::Arc, time::Duration};

    pub use tidegate::{
        api::{ConditionStatus, Release, TargetType},
        model::TargetState,
        planner::targets::{Obstacle, Reply, RoundError, RoundOutcome, Step, Urgency},
    };

    pub use super::scene::*;
    pub use crate::prelude::*;
}
