//! When the next pass runs.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::{CLUSTER, Capacity};
use crate::{
    model::Change,
    queue::{Controller, Queue},
};

/// Changes that leave no pod waiting share one pass in this time.
const ROUTINE_DELAY: Duration = Duration::from_secs(1);
/// Orders to several groups finish together, and share one pass in this time.
const FLEET_DELAY: Duration = Duration::from_millis(20);
/// A batch closes after this many windows, however its pods keep coming.
const MAX_WINDOWS: u32 = 20;

pub struct Trigger {
    queue: Queue,
    /// The first and the last arrival since the last pass.
    batch: Mutex<Option<(Instant, Instant)>>,
}

impl Trigger {
    pub fn new(queue: Queue) -> Self {
        Self { queue, batch: Mutex::default() }
    }

    pub fn now(&self) {
        self.queue.wake(Capacity::NAME, CLUSTER);
    }

    /// Something has come that others are likely to follow: a pending pod, or a template.
    pub fn arrival(&self) {
        let now = Instant::now();
        let mut batch = self.batch.lock();
        let first = batch.map(|(first, _)| first);
        *batch = Some((first.unwrap_or(now), now));
        if first.is_none() {
            self.now();
        }
    }

    pub fn model_changed(&self, change: Change) {
        match change {
            Change::None => {}
            Change::Routine => self.queue.wake_after(Capacity::NAME, CLUSTER, ROUTINE_DELAY),
            Change::Urgent => self.arrival(),
        }
    }

    pub fn fleet_changed(&self, change: Change) {
        match change {
            Change::Urgent => self.queue.wake_after(Capacity::NAME, CLUSTER, FLEET_DELAY),
            change => self.model_changed(change),
        }
    }

    /// Closes the batch, or says how much longer it stays open.
    pub(super) fn close_batch(&self, window: Duration) -> Result<(), Duration> {
        let mut batch = self.batch.lock();
        let closes = batch.map(|(first, last)| (last + window).min(first + window * MAX_WINDOWS));
        match closes.and_then(|closes| closes.checked_duration_since(Instant::now())) {
            Some(left) if !left.is_zero() => Err(left),
            _ => {
                *batch = None;
                Ok(())
            }
        }
    }
}
