//! The settings for retrying failed reconciles and failed launches, and the status that reports a retry.

use std::time;

use garde::Validate;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Duration, Time,
    validation::{positive, positive_rule},
};

/// How soon Tidegate tries again after failing to reconcile this resource. The
/// delay starts at initialDelay, and doubles with each failure up to maxDelay.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
#[serde(rename_all = "camelCase", default)]
pub struct RetryPolicy {
    /// How long Tidegate waits after the first failed reconcile before trying
    /// again. The delay doubles with each further failure. The default is 200ms.
    #[garde(custom(positive))]
    #[schemars(extend("x-kubernetes-validations" = positive_rule()))]
    pub initial_delay: Duration,
    /// The longest delay between attempts to reconcile, including jitter. This
    /// limit also applies to initialDelay. The default is 30s.
    #[garde(custom(positive))]
    #[schemars(extend("x-kubernetes-validations" = positive_rule()))]
    pub max_delay: Duration,
}

impl Default for RetryPolicy {
    fn default() -> Self {
        Self { initial_delay: Duration::millis(200), max_delay: Duration::seconds(30) }
    }
}

impl RetryPolicy {
    /// The delay after this many failures in a row.
    pub fn delay(&self, failures: u32) -> time::Duration {
        doubled(self.initial_delay, self.max_delay, failures)
    }
}

/// How long Tidegate stops growing a node group after the group fails to launch
/// a node. Tidegate tries other groups at once.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
#[serde(rename_all = "camelCase", default)]
pub struct LaunchRetry {
    /// How long Tidegate stops growing a node group after the group's first failed
    /// launch. The pause doubles with each further failure. The default is 30s.
    #[garde(custom(positive))]
    #[schemars(extend("x-kubernetes-validations" = positive_rule()))]
    pub initial_delay: Duration,
    /// The longest time for which Tidegate stops growing a node group after a
    /// failed launch. This limit also applies to initialDelay. The default is 10m.
    #[garde(custom(positive))]
    #[schemars(extend("x-kubernetes-validations" = positive_rule()))]
    pub max_delay: Duration,
}

impl Default for LaunchRetry {
    fn default() -> Self {
        Self { initial_delay: Duration::seconds(30), max_delay: Duration::minutes(10) }
    }
}

impl LaunchRetry {
    /// The pause after this many failures in a row.
    pub fn delay(&self, failures: u32) -> time::Duration {
        doubled(self.initial_delay, self.max_delay, failures)
    }
}

fn doubled(initial: Duration, ceiling: Duration, failures: u32) -> time::Duration {
    let factor = 2u32.saturating_pow(failures.saturating_sub(1));
    initial.get().saturating_mul(factor).min(ceiling.get())
}

/// The state of Tidegate's retries, present only while reconciling this
/// resource fails. Tidegate updates this field when the error changes, and
/// otherwise at most every 30 seconds.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RetryStatus {
    /// The number of consecutive attempts to reconcile this resource that have
    /// failed.
    pub attempts: u32,
    /// When the next attempt to reconcile was due, as of the last status update.
    /// The time may be in the past, because not every attempt updates the status.
    pub next_attempt_time: Time,
    /// The error from the most recent failed reconcile, as of the last status
    /// update.
    pub last_error: String,
}
