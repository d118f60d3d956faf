//! A real control plane per test, the operator as a process, and ways to get between the two.

mod api;
pub mod bindings;
pub mod chart;
#[cfg(all(feature = "aws", feature = "alibaba", feature = "grpc"))]
pub mod clouds;
pub mod cluster_api;
mod control_plane;
mod counts;
pub mod devices;
pub mod elb;
pub mod kueue;
pub mod long_search;
pub mod manifests;
pub mod moto;
mod process;
mod proxy;
mod real_controller;
mod relay;
pub mod responder;
pub mod rollouts;
pub mod scenario;
mod traffic;

use std::time::Duration;

pub use api::Api;
pub use control_plane::{Cluster, Options, next_port};
pub use elb::FakeElb;
use manifests::name_of;
pub use process::Process;
pub use proxy::{Call, Proxy};
pub use relay::Relay;
pub use scenario::{phase_of, taint_keys};
use tokio::time::{Instant, sleep};
pub use traffic::Traffic;

/// The deadline is generous, because no test is about speed.
const PATIENCE: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(100);

/// Waits until `holds` returns true.
pub async fn eventually(what: &str, holds: impl AsyncFn() -> bool) {
    found(what, async || holds().await.then_some(())).await;
}

/// Waits until `look` finds something, and returns that.
pub async fn found<T>(what: &str, look: impl AsyncFn() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = look().await {
            return value;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        // Polls are much of what the tests' API servers do, so a long wait polls less often.
        sleep((start.elapsed() / 10).clamp(POLL, 4 * POLL)).await;
    }
}

/// Checks that `holds` keeps returning true for this many seconds.
pub async fn throughout(seconds: u64, what: &str, holds: impl AsyncFn() -> bool) {
    let end = Instant::now() + Duration::from_secs(seconds);
    while Instant::now() < end {
        assert!(holds().await, "it stopped being true that {what}");
        sleep(2 * POLL).await;
    }
}
