//! Every node group: polls its provider, keeps its ledger, and hands out its one serial writer.
//!
//! [`crate::planner::writer`] makes a writer's decisions. This module performs the reads and writes.

mod known;
mod writer;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use kube::{Client, ResourceExt};
use parking_lot::Mutex;
use tokio::{
    sync::OnceCell,
    time::{Instant, sleep},
};
pub(crate) use writer::Writer;

use self::known::{KnownGroups, Poll};
use crate::{
    api::{NodeGroupTemplate, ProviderKind},
    cloud::node_groups::{PollPeriods, Providers, Result},
    cluster::{
        SharedModel,
        records::{self, Record},
    },
    model::{Change, Group, GroupId, Ledger},
    planner::{Access, GroupChange, TemplateState, writer::CachedGroup},
    telemetry::METRICS,
};

/// The kind of record that a ledger is stored as.
const LEDGER: &str = "ledger";
/// How often a template is polled while its first prices are being read. Such a poll is answered from caches.
pub(crate) const PRICE_POLL_PERIOD: Duration = Duration::from_millis(250);
/// How long a command that reads the groups only once waits for one template's prices.
const PREVIEW_PRICE_WAIT: Duration = Duration::from_secs(15);

/// A fleet lives for one term, so a new leader starts from what is stored and from nothing else.
pub(crate) struct Fleet {
    client: Client,
    providers: Providers,
    /// A writer looks here for a machine's node once more, before it ends the machine for having none.
    model: SharedModel,
    known: Mutex<KnownGroups>,
    /// A writer holds its group's lock.
    turns: Mutex<BTreeMap<GroupId, Arc<tokio::sync::Mutex<()>>>>,
    has_listed_ledgers: OnceCell<()>,
    /// How long a refresh waits for prices that are being read.
    price_wait: Duration,
    notify: Box<dyn Fn(Change) + Send + Sync>,
}

impl Fleet {
    /// `notify` hears of each change that a pass should see.
    pub(crate) fn for_term(
        client: Client,
        model: SharedModel,
        notify: impl Fn(Change) + Send + Sync + 'static,
    ) -> Self {
        Self {
            providers: Providers::new(&client),
            client,
            model,
            known: Mutex::default(),
            turns: Mutex::default(),
            has_listed_ledgers: OnceCell::new(),
            price_wait: Duration::ZERO,
            notify: Box::new(notify),
        }
    }

    /// For a command that reads the groups once, and never asks for a writer.
    pub(crate) fn for_preview(client: Client) -> Self {
        Self { price_wait: PREVIEW_PRICE_WAIT, ..Self::for_term(client, SharedModel::default(), |_| {}) }
    }

    pub(crate) fn poll_periods(&self, provider: ProviderKind) -> PollPeriods {
        self.providers.get(provider).poll_periods()
    }

    /// Reads a template's groups. If the read fails, what was known of them is kept, as stale.
    pub(crate) async fn refresh(&self, template: &NodeGroupTemplate, provider: ProviderKind) -> Result<()> {
        let deadline = Instant::now() + self.price_wait;
        self.refresh_once(template, provider).await?;
        while Instant::now() < deadline && self.awaits_prices(&template.name_any()) {
            sleep(PRICE_POLL_PERIOD).await;
            self.refresh_once(template, provider).await?;
        }
        Ok(())
    }

    async fn refresh_once(&self, template: &NodeGroupTemplate, provider: ProviderKind) -> Result<()> {
        let began = self.known.lock().tick();
        let (has_ledgers, poll) = tokio::join!(self.list_ledgers(), self.poll(template, provider));
        let result = poll.as_ref().map(drop).map_err(Clone::clone);
        let change = self.known.lock().observe(template, poll, has_ledgers, began);
        (self.notify)(change);
        result
    }

    async fn poll(&self, template: &NodeGroupTemplate, provider: ProviderKind) -> Poll {
        let mut polled = Vec::new();
        for group in counted(provider, "read", self.providers.get(provider).groups(template)).await? {
            let needs_ledger = self.known.lock().groups.get(&group.id).is_none_or(CachedGroup::needs_ledger);
            let ledger =
                if needs_ledger { Some(ledger_record(&self.client, &group.id).read().await?) } else { None };
            polled.push((group, ledger));
        }
        Ok(polled)
    }

    /// Reads every ledger, once in a term. Returns false if the read has failed.
    async fn list_ledgers(&self) -> bool {
        let list = async || {
            let ledgers = records::by_subject::<Ledger>(&self.client, LEDGER).await?;
            let known = &mut *self.known.lock();
            for (subject, ledger) in ledgers {
                let (provider, name) = subject.split_once('/').unwrap_or_default();
                let provider = ProviderKind::ALL.into_iter().find(|kind| kind.as_str() == provider);
                let id = provider.map(|provider| GroupId { provider, name: name.into() });
                known.unread.extend(id.map(|id| (id, Arc::new(ledger))));
            }
            Ok::<_, kube::Error>(())
        };
        self.has_listed_ledgers.get_or_try_init(list).await.is_ok()
    }

    /// The valid templates with their groups, and stand-ins for the templates that exist and are invalid.
    pub(crate) fn snapshot(
        &self,
        templates: BTreeMap<String, Arc<NodeGroupTemplate>>,
        exists: impl Fn(&str) -> bool,
    ) -> Vec<TemplateState> {
        self.turns.lock().retain(|_, turn| Arc::strong_count(turn) > 1);
        let known = &mut *self.known.lock();
        known.prune(&exists);
        let invalid = known.stand_ins(|name| !templates.contains_key(name) && exists(name));
        templates.into_iter().map(|(name, template)| known.state_of(&name, template)).chain(invalid).collect()
    }

    /// The group as it was last read, unless that read is stale or no template lists the group.
    pub(crate) fn fresh_group(&self, id: &GroupId) -> Option<Arc<Group>> {
        self.known.lock().groups.get(id)?.fresh_group()
    }

    /// Whether the template may have machines on order that no read of this term has shown.
    pub(crate) fn may_hide_orders(&self, template: &str) -> bool {
        self.known.lock().may_hide_orders(template)
    }

    /// How many groups the template's provider lists for it, whichever template they belong to.
    pub(crate) fn listed_groups(&self, template: &str) -> usize {
        self.known.lock().listed_by(template).count()
    }

    /// Whether a price for one of the template's groups was being read for the first time at the last poll.
    pub(crate) fn awaits_prices(&self, template: &str) -> bool {
        let known = self.known.lock();
        let mut groups = known.listed_by(template).filter_map(CachedGroup::fresh_group);
        groups.any(|group| group.pricing.as_ref().is_some_and(|it| it.awaited_since.is_some()))
    }

    /// Why the last change to one of the template's groups failed, until one succeeds or none is wanted.
    pub(crate) fn write_error(&self, template: &str) -> Option<String> {
        self.known.lock().write_error(template)
    }

    /// Reserves the groups for these changes, so that the next pass counts on them. Returns the changes that still hold.
    pub(crate) fn reserve(
        &self,
        mut changes: Vec<GroupChange>,
        planned: &[TemplateState],
    ) -> Vec<GroupChange> {
        let groups = &mut self.known.lock().groups;
        for state in
            planned.iter().flat_map(|it| it.groups.iter().flatten()).filter(|it| it.access == Access::Fresh)
        {
            let needs_no_change = changes.iter().all(|change| change.group != state.group.id);
            if let Some(cached) = groups.get_mut(&state.group.id).filter(|_| needs_no_change) {
                cached.forget_write_error();
            }
        }
        let count_actions = |changes: &[GroupChange]| changes.iter().filter(|it| it.action.is_some()).count();
        let planned_actions = count_actions(&changes);
        changes.retain(|change| groups.get_mut(&change.group).is_some_and(|cached| cached.reserve(change)));
        // An action that was planned on an outdated ledger is planned again at once, since pods may wait for it.
        if count_actions(&changes) < planned_actions {
            (self.notify)(Change::Urgent);
        }
        changes
    }

    /// Waits for the group's turn to be written.
    pub(crate) async fn writer(&self, id: &GroupId) -> Writer<'_> {
        let turn = self.turns.lock().entry(id.clone()).or_default().clone();
        Writer::new(self, id.clone(), turn.lock_owned().await)
    }
}

fn ledger_record(client: &Client, id: &GroupId) -> Record {
    Record::new(client, LEDGER, &format!("{}/{}", id.provider.as_str(), id.name))
}

/// Counts a call to a provider in the metrics.
async fn counted<T>(
    provider: ProviderKind,
    call: &str,
    future: impl Future<Output = Result<T>>,
) -> Result<T> {
    let result = future.await;
    let label = if result.is_ok() { "ok" } else { "error" };
    METRICS.provider_calls.with_label_values(&[provider.as_str(), call, label]).inc();
    result
}
