//! One region's prices. They are read in the background, so that no read or resize of a group waits for them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use chrono::Utc;
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::{task::JoinSet, time::Instant};

use crate::{
    api::Time,
    cloud::{CloudError, Result},
    model::{Group, PriceList, Pricing, Purchase},
};

const PURCHASES: [Purchase; 2] = [Purchase::OnDemand, Purchase::Spot];
const ON_DEMAND_TTL: Duration = Duration::from_secs(12 * 3600);
const SPOT_TTL: Duration = Duration::from_secs(15 * 60);
/// The bounds of the pause after a failed read. It doubles with each failure.
const MIN_PAUSE: Duration = Duration::from_secs(10);
const MAX_PAUSE: Duration = Duration::from_secs(600);
const READS_AT_ONCE: usize = 4;

/// A cloud's price APIs for one region.
#[async_trait]
pub(crate) trait PriceApi: Send + Sync {
    /// The present prices of these instance types. A type that the cloud does not sell in this way is left out.
    async fn read(&self, purchase: Purchase, types: &[String]) -> Result<PriceList>;

    /// How many types one call takes.
    fn batch_size(&self, _purchase: Purchase) -> usize {
        1
    }

    fn permission(&self, purchase: Purchase) -> &'static str;
}

pub(crate) struct PriceCache {
    api: Arc<dyn PriceApi>,
    state: Arc<Mutex<State>>,
    /// Dropping the cache ends its reads.
    reads: Mutex<JoinSet<()>>,
}

#[derive(Default)]
struct State {
    prices: PriceList,
    /// By purchase option, and then by instance type.
    entries: BTreeMap<Purchase, BTreeMap<String, Entry>>,
}

struct Entry {
    /// `None` while a read is under way.
    due: Option<Instant>,
    /// When the type was first asked for, until an answer or an error has come.
    awaited_since: Option<Time>,
    /// The last error, and how many reads in a row have failed.
    failure: Option<(CloudError, u32)>,
}

impl PriceCache {
    pub(crate) fn new(api: Arc<dyn PriceApi>) -> Self {
        Self { api, state: Arc::default(), reads: Mutex::default() }
    }

    /// Gives the groups the prices that are known, and starts to read those that are missing or old.
    pub(crate) fn fill(&self, groups: &mut [Group]) {
        let (state, reads) = (&mut *self.state.lock(), &mut *self.reads.lock());
        while reads.try_join_next().is_some() {}
        for purchase in PURCHASES {
            let pricings = groups.iter().filter_map(|group| group.pricing.as_ref());
            let due =
                state.begin_reads(purchase, pricings.flat_map(|it| it.types_bought(purchase)).collect());
            if !due.is_empty() {
                reads.spawn(read(self.api.clone(), self.state.clone(), purchase, due));
            }
        }
        for pricing in groups.iter_mut().filter_map(|group| group.pricing.as_mut()) {
            PURCHASES.into_iter().for_each(|purchase| state.copy_to(pricing, purchase, &*self.api));
        }
    }
}

impl State {
    /// Marks the wanted types that are due as being read, and returns them.
    fn begin_reads(&mut self, purchase: Purchase, wanted: BTreeSet<&str>) -> Vec<String> {
        let (entries, now) = (self.entries.entry(purchase).or_default(), Instant::now());
        let new = || Entry { due: Some(now), awaited_since: Some(Utc::now()), failure: None };
        let is_due = |name: &String| {
            entries.entry(name.clone()).or_insert_with(new).due.take_if(|due| *due <= now).is_some()
        };
        wanted.into_iter().map(String::from).filter(is_due).collect()
    }

    fn end_reads(&mut self, purchase: Purchase, types: &[String], result: &Result<PriceList>) {
        result.iter().for_each(|prices| self.prices.update(prices));
        let entries = self.entries.entry(purchase).or_default();
        for (_, entry) in entries.iter_mut().filter(|(name, _)| types.contains(name)) {
            let failures = entry.failure.as_ref().map_or(0, |(_, count)| *count);
            let pause = match (result, purchase) {
                (Ok(_), Purchase::OnDemand) => ON_DEMAND_TTL,
                (Ok(_), Purchase::Spot) => SPOT_TTL,
                (Err(_), _) => MIN_PAUSE.saturating_mul(2_u32.saturating_pow(failures)).min(MAX_PAUSE),
            };
            let failure = result.as_ref().err().map(|error| (error.clone(), failures.saturating_add(1)));
            *entry = Entry { due: Some(Instant::now() + pause), awaited_since: None, failure };
        }
    }

    fn copy_to(&self, pricing: &mut Pricing, purchase: Purchase, api: &dyn PriceApi) {
        let types: BTreeSet<_> = pricing.types_bought(purchase).collect();
        let running = pricing.machines.values().filter_map(|it| it.zone.as_deref());
        // An on-demand price is found under any zone, even for a group whose zones are unknown.
        let zones: BTreeSet<_> =
            pricing.mix.zones.iter().map(String::as_str).chain(running).chain([""]).collect();
        let mut prices = PriceList::new(&self.prices.currency);
        for (name, zone) in types.iter().flat_map(|name| zones.iter().map(move |zone| (name, zone))) {
            if let Some(price) = self.prices.get(purchase, name, zone) {
                prices.set(purchase, name, zone, price);
            }
        }
        let entries = Vec::from_iter(types.iter().filter_map(|name| self.entries.get(&purchase)?.get(*name)));
        let note = entries.iter().find_map(|entry| entry.failure.as_ref()).map(|(error, _)| match error {
            CloudError::Denied(_) => {
                format!("{purchase} prices need the permission {}: {error}", api.permission(purchase))
            }
            _ => format!("{purchase} prices cannot be read: {error}"),
        });
        pricing.prices.update(&prices);
        pricing.awaited_since =
            entries.iter().map(|it| it.awaited_since).fold(pricing.awaited_since, Ord::max);
        pricing.note = pricing.note.take().into_iter().chain(note).reduce(|a, b| format!("{a}; {b}"));
    }
}

async fn read(api: Arc<dyn PriceApi>, state: Arc<Mutex<State>>, purchase: Purchase, types: Vec<String>) {
    // Only a refusal can concern one type alone. After any other error, the remaining calls are not made.
    let outage = Mutex::new(None::<CloudError>);
    let read_batch = |batch: Vec<String>| {
        let (api, state, outage) = (&api, &state, &outage);
        async move {
            let known = outage.lock().clone();
            let result = match known {
                Some(error) => Err(error),
                None => api.read(purchase, &batch).await,
            };
            if let Some(error) = result.as_ref().err().filter(|it| !matches!(it, CloudError::Refused(_))) {
                *outage.lock() = Some(error.clone());
            }
            state.lock().end_reads(purchase, &batch, &result);
        }
    };
    let batches = Vec::from_iter(types.chunks(api.batch_size(purchase)).map(<[_]>::to_vec));
    stream::iter(batches).for_each_concurrent(READS_AT_ONCE, read_batch).await;
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;
    use crate::model::{GroupId, Mix};

    /// Gives every type one price, after a second.
    struct Scripted {
        answer: Mutex<Result<f64>>,
        calls: Mutex<usize>,
    }

    #[async_trait]
    impl PriceApi for Scripted {
        async fn read(&self, purchase: Purchase, types: &[String]) -> Result<PriceList> {
            *self.calls.lock() += 1;
            sleep(Duration::from_secs(1)).await;
            let mut prices = PriceList::new("USD");
            prices.set(purchase, &types[0], "a", self.answer.lock().clone()?);
            Ok(prices)
        }

        fn permission(&self, _: Purchase) -> &'static str {
            "prices:Read"
        }
    }

    fn cache(answer: Result<f64>) -> (Arc<Scripted>, PriceCache) {
        let api = Arc::new(Scripted { answer: Mutex::new(answer), calls: Mutex::new(0) });
        (api.clone(), PriceCache::new(api))
    }

    /// Polls two spot groups of these types every 20 s, and returns what the last poll says of one.
    async fn poll(cache: &PriceCache, types: usize, times: usize) -> Pricing {
        let types = (0..types).map(|it| format!("type-{it}")).collect();
        let mix = Mix { types, zones: vec!["a".into()], spot_percent: 100, ..Mix::default() };
        let pricing = Some(Pricing { mix, ..Pricing::default() });
        let mut groups = Vec::new();
        for _ in 0..times {
            groups = vec![Group { pricing: pricing.clone(), ..Group::new(GroupId::simulated("g")) }; 2];
            cache.fill(&mut groups);
            sleep(Duration::from_secs(20)).await;
        }
        groups.remove(0).pricing.unwrap()
    }

    fn price(pricing: &Pricing) -> Option<f64> {
        pricing.prices.get(Purchase::Spot, "type-0", "a")
    }

    #[tokio::test(start_paused = true)]
    async fn a_price_is_read_once_for_all_groups_is_refreshed_and_outlasts_an_outage() {
        let (api, cache) = cache(Ok(0.07));
        let first = poll(&cache, 1, 1).await;
        assert!(first.awaited_since.is_some() && price(&first).is_none());
        *api.answer.lock() = Ok(0.09);
        let read = poll(&cache, 1, 40).await;
        assert_eq!((price(&read), read.awaited_since, *api.calls.lock()), (Some(0.07), None, 1));
        assert_eq!(price(&poll(&cache, 1, 10).await), Some(0.09));

        *api.answer.lock() = Err(CloudError::Unknown("no route".into()));
        let stale = poll(&cache, 1, 60).await;
        assert_eq!((price(&stale), stale.awaited_since), (Some(0.09), None));
        assert_eq!(stale.note.as_deref(), Some("spot prices cannot be read: no route"));
        *api.answer.lock() = Ok(0.05);
        let fresh = poll(&cache, 1, 40).await;
        assert_eq!((price(&fresh), fresh.note), (Some(0.05), None));
    }

    #[tokio::test(start_paused = true)]
    async fn a_missing_permission_is_named_and_costs_few_calls() {
        let (api, cache) = cache(Err(CloudError::Denied("no".into())));
        let note = poll(&cache, 50, 180).await.note;
        assert_eq!(note.as_deref(), Some("spot prices need the permission prices:Read: no"));
        assert!(*api.calls.lock() <= 12 * READS_AT_ONCE, "{} calls in an hour", api.calls.lock());
    }
}
