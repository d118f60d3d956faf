//! What a remote provider remembers between calls: answers that rarely change, and the machines that it was told to end.

use std::{
    collections::{BTreeMap, HashMap},
    hash::Hash,
    sync::Arc,
    time::Duration,
};

use chrono::Utc;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::{ProviderError, Result};
use crate::{
    api::Time,
    cloud::{self, CloudError},
    model::{Fault, Group, InstanceState},
};

/// How long an error is repeated before the cloud is asked again: one that may pass, and any other.
const ERROR_LASTS: [Duration; 2] = [Duration::from_secs(5), Duration::from_secs(60)];
/// How long a call whose reply never came may still take effect.
pub const IN_DOUBT_FOR: Duration = Duration::from_secs(10);
/// How long a provider may go on listing a machine as running after it has agreed to end it.
const LISTING_LAG: Duration = Duration::from_secs(300);

type Slot<V> = Arc<tokio::sync::Mutex<Option<(cloud::Result<V>, Instant)>>>;

/// Answers by key, each asked for once at a time. Their lives vary, so that they do not all end together.
pub struct Memo<K, V> {
    life: Duration,
    /// With when each was last wanted.
    slots: Mutex<HashMap<K, (Slot<V>, Instant)>>,
    /// Once one key is throttled, no other is asked for for a while.
    throttled: Mutex<Option<(CloudError, Instant)>>,
}

impl<K: Eq + Hash, V: Clone> Memo<K, V> {
    /// Each answer lasts between `life` and twice that.
    pub fn lasting(life: Duration) -> Self {
        Self { life, slots: Mutex::default(), throttled: Mutex::default() }
    }

    /// An old answer serves on through an error that may pass.
    pub async fn get(&self, key: K, ask: impl Future<Output = cloud::Result<V>>) -> cloud::Result<V> {
        let slot = self.slot(key);
        let mut slot = slot.lock().await;
        if let Some((known, _)) = slot.as_ref().filter(|(_, until)| Instant::now() < *until) {
            return known.clone();
        }
        let (answer, life) = match (self.unless_throttled(ask).await, slot.take()) {
            (Ok(answer), _) => (Ok(answer), self.life.mul_f64(1.0 + fastrand::f64())),
            (Err(error), Some((Ok(old), _))) if error.may_pass() => (Ok(old), ERROR_LASTS[1]),
            (Err(error), _) => (Err(error.clone()), ERROR_LASTS[usize::from(!error.may_pass())]),
        };
        slot.insert((answer, Instant::now() + life)).0.clone()
    }

    async fn unless_throttled(&self, ask: impl Future<Output = cloud::Result<V>>) -> cloud::Result<V> {
        if let Some((error, _)) =
            self.throttled.lock().clone().filter(|(_, at)| at.elapsed() < ERROR_LASTS[0])
        {
            return Err(error);
        }
        ask.await.inspect_err(|error| {
            if matches!(error, CloudError::Throttled(_)) {
                *self.throttled.lock() = Some((error.clone(), Instant::now()));
            }
        })
    }

    fn slot(&self, key: K) -> Slot<V> {
        let mut slots = self.slots.lock();
        if !slots.contains_key(&key) {
            slots.retain(|_, (_, wanted)| wanted.elapsed() < self.life + LISTING_LAG);
        }
        let (slot, wanted) = slots.entry(key).or_insert_with(|| (Slot::default(), Instant::now()));
        *wanted = Instant::now();
        slot.clone()
    }
}

/// Takes part of a group's description. Where that cannot be read for now, the group must wait; where never, it does without.
pub fn or_note<T>(group: &mut Group, what: &str, result: cloud::Result<T>) -> Option<T> {
    let note = |error: &CloudError| {
        let problem = format!("{what} cannot be read: {error}");
        group.fault = group.fault.take().or(error.may_pass().then(|| Fault::Unreadable(problem.clone())));
        group.warnings.push(problem);
    };
    result.inspect_err(note).ok()
}

/// A group's machines that we have asked to end, by id. Asking twice could lower its size twice.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Endings(BTreeMap<String, Ending>);

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Ending {
    /// Until when it is in doubt, or else taken to be leaving.
    until: Time,
    size_before: u32,
    is_confirmed: bool,
}

impl Endings {
    /// An unknown outcome is settled by the size, so nothing else may change that meanwhile.
    pub fn require_settled(&self) -> Result<()> {
        match self.0.iter().find(|(_, it)| !it.is_confirmed && Utc::now() < it.until) {
            Some((id, _)) => {
                Err(ProviderError::NotNow(format!("it is not known yet whether {id} is being ended")))
            }
            None => Ok(()),
        }
    }

    /// Before a call that may take this long.
    pub fn begin(&mut self, group: &Group, instance: &str, deadline: Duration) {
        let ending = Ending {
            until: Utc::now() + deadline + IN_DOUBT_FOR,
            size_before: group.size,
            is_confirmed: false,
        };
        self.0.insert(instance.into(), ending);
    }

    pub fn conclude(&mut self, instance: &str, result: &Result<()>) {
        match (result, self.0.get_mut(instance)) {
            (Ok(()), Some(ending)) => ending.confirm(),
            (Err(ProviderError::Unknown(_)), Some(ending)) => {
                ending.until = ending.until.max(Utc::now() + IN_DOUBT_FOR)
            }
            _ => _ = self.0.remove(instance),
        }
    }

    /// Shows them as leaving in a group that has just been read, and forgets those that are over.
    pub fn apply(&mut self, group: &mut Group) {
        self.0.retain(|id, ending| {
            let Some(instance) = group.instances.iter_mut().find(|it| it.id == *id) else { return false };
            if !ending.is_confirmed
                && (group.size < ending.size_before || instance.state == InstanceState::Leaving)
            {
                ending.confirm();
            }
            let is_current = Utc::now() < ending.until;
            if is_current && ending.is_confirmed {
                instance.state = InstanceState::Leaving;
            }
            is_current
        });
    }
}

impl Ending {
    fn confirm(&mut self) {
        (self.is_confirmed, self.until) = (true, Utc::now() + LISTING_LAG);
    }
}
