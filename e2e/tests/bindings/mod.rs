//! TargetGroupBindings, against the stand-in for Elastic Load Balancing and against moto.

mod cutover;
mod gates;
mod moto;
mod ownership;
mod removal;
mod rollouts;
mod targets;
mod webhook;

mod prelude {
    pub use std::time::Duration;

    pub use http::Method;

    pub use crate::prelude::{bindings::*, elb::*, rollouts::*, *};
}
