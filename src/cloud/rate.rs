use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

/// A token bucket that goes into debt, so that calls are served in the order in which they came.
pub struct Rate {
    per_second: f64,
    burst: f64,
    tokens: Mutex<(f64, Instant)>,
}

impl Rate {
    pub fn new(per_second: f64, burst: f64) -> Self {
        Self { per_second, burst, tokens: Mutex::new((burst, Instant::now())) }
    }

    /// Half of AWS's default for an account and region. The provider and the bindings each have one.
    pub fn ec2() -> Self {
        Self::new(10.0, 50.0)
    }

    /// The share of its burst that is left. Below zero, calls are waiting.
    pub fn left(&self) -> f64 {
        self.spend(0.0) / self.burst
    }

    /// Returns what is left.
    fn spend(&self, amount: f64) -> f64 {
        let (tokens, counted) = &mut *self.tokens.lock();
        let earned = std::mem::replace(counted, Instant::now()).elapsed().as_secs_f64() * self.per_second;
        *tokens = (*tokens + earned).min(self.burst) - amount;
        *tokens
    }

    pub async fn turn(&self) {
        let debt = -self.spend(1.0);
        if debt > 0.0 {
            sleep(Duration::from_secs_f64(debt / self.per_second)).await;
        }
    }
}
