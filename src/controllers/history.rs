//! Reads the history once in a term, stores it when it has changed, and serves its totals as metrics.
//!
//! Passes and writers edit the copy in memory, and never wait for it to be stored.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use chrono::Utc;
use tokio::time::Instant;

use super::{CLUSTER, Context, capacity::Trigger, policy::Policies};
use crate::{
    api::{History, HistoryPage, Time},
    cluster::{
        describe,
        history::{self, PAGE_ENTRIES, PAGES},
        records::Version,
    },
    planner::round_price,
    queue::{Controller, Outcome},
    telemetry::METRICS,
};

const WRITE_PERIOD: Duration = Duration::from_secs(1);
/// The sums of money grow with time alone.
const METRICS_PERIOD: Duration = Duration::from_secs(10);

/// The history of this term.
#[derive(Default)]
pub(super) enum SharedHistory {
    #[default]
    Unread,
    /// The read has failed, and is being retried. Nothing is recorded meanwhile.
    Unreadable,
    Read {
        history: History,
        at: Time,
    },
}

impl Context {
    /// Edits the history, unless it could not be read. `edit` is also given the time of that read.
    pub(super) fn edit_history(&self, edit: impl FnOnce(&mut History, Time)) {
        if let SharedHistory::Read { history, at } = &mut *self.history.lock() {
            edit(history, *at);
            // While no page can be stored, the entries in memory must not grow without end.
            let excess = history.entries.len().saturating_sub(PAGES as usize * PAGE_ENTRIES);
            history.entries.drain(..excess);
            self.queue.wake_unless_failing(HistoryWriter::NAME, CLUSTER);
        }
    }

    /// By policy.
    pub(super) fn realized_savings(&self) -> Option<BTreeMap<String, f64>> {
        let SharedHistory::Read { history, .. } = &*self.history.lock() else { return None };
        let mut savings = BTreeMap::<_, f64>::new();
        for totals in history.totals.values() {
            let sum = savings.entry(totals.policy.clone()).or_default();
            *sum = round_price(*sum + totals.realized_hourly_savings);
        }
        Some(savings)
    }
}

pub(super) struct HistoryWriter {
    context: Arc<Context>,
    trigger: Arc<Trigger>,
    published: tokio::sync::Mutex<Published>,
}

#[derive(Default)]
struct Published {
    stored: History,
    /// `None` after a write that failed, which may have taken effect all the same.
    version: Option<Version>,
    last_write: Option<Instant>,
    savings: Option<BTreeMap<String, f64>>,
    series: BTreeSet<[String; 3]>,
}

impl HistoryWriter {
    pub(super) fn new(context: Arc<Context>, trigger: Arc<Trigger>) -> Self {
        Self { context, trigger, published: Default::default() }
    }

    fn in_memory<T>(&self, read: impl FnOnce(&mut History) -> T) -> Option<T> {
        match &mut *self.context.history.lock() {
            SharedHistory::Read { history, .. } => Some(read(history)),
            _ => None,
        }
    }

    async fn load(&self, published: &mut Published) -> Result<(), String> {
        let read = history::record(&self.context.term.client).read::<History>().await;
        let read =
            read.map_err(|error| describe(&error)).and_then(|(history, version)| Ok((history?, version)));
        let (history, version) =
            read.inspect_err(|_| *self.context.history.lock() = SharedHistory::Unreadable)?;
        (published.stored, published.version) = (history.clone(), Some(version));
        *self.context.history.lock() = SharedHistory::Read { history, at: Utc::now() };
        self.trigger.now();
        Ok(())
    }

    async fn store(&self, published: &mut Published) -> kube::Result<()> {
        let client = &self.context.term.client;
        let full_page = |it: &mut History| {
            Some(HistoryPage { number: it.pages, entries: it.entries.get(..PAGE_ENTRIES)?.to_vec() })
        };
        while let Some(page) = self.in_memory(full_page).flatten() {
            history::write_page(client, &page).await?;
            self.in_memory(|history| {
                history.entries.drain(..PAGE_ENTRIES);
                history.pages += 1;
            });
        }
        let (record, newest) = (history::record(client), self.in_memory(|it| it.clone()).unwrap_or_default());
        // Only the leader writes the record, so the copy in memory holds all that a stored one does.
        let version = match published.version.take() {
            Some(version) => version,
            None => record.read::<History>().await?.1,
        };
        published.version = Some(record.write(&newest, version, None).await?);
        (published.stored, published.last_write) = (newest, Some(Instant::now()));
        Ok(())
    }

    fn report(&self, published: &mut Published) {
        let totals = self.in_memory(|history| history.totals_at(Utc::now())).unwrap_or_default();
        let series =
            totals.iter().map(|it| [&it.policy, &it.template, &it.group].map(String::clone)).collect();
        published.series.difference(&series).for_each(|labels| METRICS.totals.remove(labels));
        published.series = series;
        totals.iter().for_each(|totals| METRICS.totals.set(totals));
        let savings = self.context.realized_savings();
        if published.savings != savings {
            published.savings = savings;
            self.context.queue.wake_all(Policies::NAME);
        }
    }
}

#[async_trait]
impl Controller for HistoryWriter {
    const NAME: &'static str = "history";
    const WORKERS: usize = 1;

    async fn names(&self) -> Vec<String> {
        vec![CLUSTER.into()]
    }

    async fn reconcile(&self, _: &str) -> Outcome {
        let published = &mut *self.published.lock().await;
        if self.in_memory(|_| ()).is_none()
            && let Err(problem) = self.load(published).await
        {
            return Outcome::failed("HistoryNotRead", problem);
        }
        self.report(published);
        if self.in_memory(|history| *history != published.stored || history.entries.len() >= PAGE_ENTRIES)
            == Some(true)
        {
            if let Some(wait) = published.last_write.and_then(|last| WRITE_PERIOD.checked_sub(last.elapsed()))
            {
                return Outcome::POSTPONED.again_in(wait);
            } else if let Err(error) = self.store(published).await {
                return Outcome::failed("HistoryNotStored", describe(&error));
            }
        }
        if published.series.is_empty() { Outcome::DONE } else { Outcome::DONE.again_in(METRICS_PERIOD) }
    }
}
