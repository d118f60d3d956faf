//! A region's groups as they were last read. However many templates ask, they share one listing.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::{Listed, Region, Selection};
use crate::{
    cloud::{
        self, CloudError,
        calls::CALL_DEADLINE,
        node_groups::{AfterTermination, Result, prices::PriceCache, terminations::Terminations},
    },
    model::{Group, InstanceState},
};

/// How old the reading of a group may be, at rest and while machines are being launched or terminated.
const MAX_AGE: Duration = Duration::from_secs(20);
const MAX_AGE_WHILE_CHANGING: Duration = Duration::from_millis(2500);
/// How long after an error every template gets that error, without a call.
const ERROR_TTL: Duration = Duration::from_secs(3);
/// A group that nobody has asked about for this long is left out of polls.
const FORGET_AFTER: Duration = Duration::from_secs(120);

pub(super) struct Listing {
    pub region: Box<dyn Region>,
    pub prices: PriceCache,
    /// Held during a fetch, so that an older result never replaces a newer one.
    fetching: tokio::sync::Mutex<()>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    entries: BTreeMap<String, Entry>,
    /// By tag keys: the names of the groups that had them, and when that search began.
    searches: BTreeMap<Vec<String>, (Vec<String>, Instant)>,
    /// The latest failed poll, by the tag keys that were searched for. A poll by names has no keys.
    failures: BTreeMap<Vec<String>, (CloudError, Instant)>,
}

struct Entry {
    /// `None` for a group that does not exist.
    listed: Option<Listed>,
    /// When the read of `listed` began. A write resets this to `None`.
    read: Option<Instant>,
    asked_at: Instant,
    written: Option<Instant>,
    terminations: Terminations,
}

impl Entry {
    /// The age of the reading as a share of the age that it may have.
    fn staleness(&self) -> f64 {
        let Some(at) = self.read else { return f64::INFINITY };
        let is_changing = self.listed.as_ref().is_some_and(|Listed { group, .. }| {
            let is_filling = group.unfilled() > 0 && group.launch_error.is_none();
            group.fault.is_none()
                && (is_filling || group.instances.iter().any(|it| it.state == InstanceState::Leaving))
        });
        at.elapsed().div_duration_f64(if is_changing { MAX_AGE_WHILE_CHANGING } else { MAX_AGE })
    }
}

impl State {
    fn entry(&mut self, name: &str) -> &mut Entry {
        let new = || Entry {
            listed: None,
            read: None,
            asked_at: Instant::now(),
            written: None,
            terminations: Terminations::default(),
        };
        self.entries.entry(name.into()).or_insert_with(new)
    }
}

impl Listing {
    pub(super) fn new(region: Box<dyn Region>) -> Self {
        Self {
            prices: PriceCache::new(region.price_api()),
            region,
            fetching: Default::default(),
            state: Mutex::default(),
        }
    }

    pub(super) async fn named(&self, name: &str) -> cloud::Result<Option<Group>> {
        Ok(self.recent(&[name.into()]).await?.pop().map(|listed| listed.group))
    }

    pub(super) async fn tagged(&self, keys: &[String]) -> cloud::Result<Vec<Listed>> {
        let found = || {
            let state = self.state.lock();
            state.searches.get(keys).filter(|(_, at)| at.elapsed() < MAX_AGE).map(|(names, _)| names.clone())
        };
        let names = {
            let _fetching = self.fetching.lock().await;
            match found() {
                Some(names) => names,
                None => {
                    let (began, names) = (Instant::now(), self.poll(Selection::Tagged(keys), keys).await?);
                    self.state.lock().searches.insert(keys.into(), (names.clone(), began));
                    names
                }
            }
        };
        self.recent(&names).await
    }

    /// Reads one group for its writer. The reading is at most `max_age` old, and a cached error is never returned.
    pub(super) async fn read(&self, name: &str, max_age: Duration) -> cloud::Result<Option<Group>> {
        let asked = Instant::now();
        let _fetching = self.fetching.lock().await;
        let is_recent = |entry: &mut Entry| entry.read.is_some_and(|at| at + max_age > asked);
        if !is_recent(self.state.lock().entry(name)) {
            self.fetch(Selection::Names(&[name.into()])).await?;
        }
        Ok(self.state.lock().entry(name).listed.clone().map(|listed| listed.group))
    }

    /// If one of these groups must be read again, the same call reads every other group that would soon be due.
    async fn recent(&self, names: &[String]) -> cloud::Result<Vec<Listed>> {
        let stalest = || {
            let state = &mut *self.state.lock();
            names.iter().for_each(|name| state.entry(name).asked_at = Instant::now());
            names.iter().map(|name| state.entry(name).staleness()).fold(0.0, f64::max)
        };
        let fetching = if stalest() >= 1.0 { Some(self.fetching.lock().await) } else { None };
        if fetching.is_some() && stalest() >= 1.0 {
            let due: Vec<_> = {
                let entries = &mut self.state.lock().entries;
                entries.retain(|_, entry| {
                    entry.written.unwrap_or(entry.asked_at).max(entry.asked_at).elapsed() < FORGET_AFTER * 5
                });
                let wanted = entries
                    .iter()
                    .filter(|(_, it)| it.asked_at.elapsed() < FORGET_AFTER && it.staleness() >= 0.5);
                wanted.map(|(name, _)| name.clone()).collect()
            };
            self.poll(Selection::Names(&due), &[]).await?;
        }
        let state = &mut *self.state.lock();
        Ok(names.iter().filter_map(|name| state.entry(name).listed.clone()).collect())
    }

    async fn poll(&self, selection: Selection<'_>, keys: &[String]) -> cloud::Result<Vec<String>> {
        if let Some((error, _)) =
            self.state.lock().failures.get(keys).filter(|(_, at)| at.elapsed() < ERROR_TTL)
        {
            return Err(error.clone());
        }
        let note = |error: &CloudError| {
            _ = self.state.lock().failures.insert(keys.into(), (error.clone(), Instant::now()))
        };
        self.fetch(selection).await.inspect_err(note)
    }

    /// Returns the names of the groups that were found. The caller must hold `fetching`.
    async fn fetch(&self, selection: Selection<'_>) -> cloud::Result<Vec<String>> {
        let began = Instant::now();
        let found = self.region.list(selection).await?;
        let mut found: BTreeMap<_, _> =
            found.into_iter().map(|it| (it.group.id.parts().1.to_owned(), it)).collect();
        let names = Vec::from_iter(found.keys().cloned());
        let asked = if let Selection::Names(asked) = selection { asked } else { &[] };
        let state = &mut *self.state.lock();
        for name in BTreeSet::from_iter(names.iter().chain(asked)) {
            let (entry, mut listed) = (state.entry(name), found.remove(name));
            if let Some(Listed { group, .. }) = &mut listed {
                group.instances.sort_by(|a, b| (a.launched, &a.id).cmp(&(b.launched, &b.id)));
                entry.terminations.apply(group);
            }
            (entry.listed, entry.read) = (listed, Some(began).filter(|_| Some(began) > entry.written));
        }
        Ok(names)
    }

    pub(crate) fn require_settled(&self, name: &str) -> Result<()> {
        self.state.lock().entry(name).terminations.require_settled()
    }

    /// Makes a call, after which no earlier reading of the group is used.
    pub(super) async fn write(
        &self,
        group: &Group,
        call: impl Future<Output = cloud::Result<()>>,
    ) -> Result<()> {
        let result = call.await;
        let state = &mut *self.state.lock();
        let entry = state.entry(group.id.parts().1);
        (entry.written, entry.read) = (Some(Instant::now()), None);
        Ok(result?)
    }

    pub(super) async fn terminate(
        &self,
        group: &Group,
        instance: &str,
        then: AfterTermination,
    ) -> Result<()> {
        let name = group.id.parts().1;
        self.state.lock().entry(name).terminations.begin(group, instance, CALL_DEADLINE);
        let result = self.write(group, self.region.remove(group, instance, then)).await;
        self.state.lock().entry(name).terminations.conclude(instance, &result);
        result
    }
}
