//! Makes a provider of any cloud that has regions of tagged groups. It batches the reads and guards the writes.

mod listing;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use tokio::sync::Mutex;

use self::listing::Listing;
use super::{AfterTermination, PollPeriods, Provider, ProviderError, Result, prices::PriceApi, tags::Tags};
use crate::{
    api::{Discovery, NodeGroupTemplate, ProviderSpec},
    cloud,
    model::{Group, GroupId, InstanceState},
};

#[async_trait]
pub(crate) trait RegionalCloud: Send + Sync {
    /// The region and the rule, for a template that discovers its groups.
    fn discovery<'a>(&self, spec: &'a ProviderSpec) -> Option<(&'a str, &'a Discovery)>;

    /// Called when a region is first needed.
    async fn connect(&self, region: &str) -> cloud::Result<Box<dyn Region>>;
}

/// One region of one cloud. A group is identified by its name in the region.
#[async_trait]
pub(crate) trait Region: Send + Sync {
    /// Reads every page. A group that does not exist is left out.
    async fn list(&self, selection: Selection<'_>) -> cloud::Result<Vec<Listed>>;

    async fn resize(&self, group: &Group, size: u32) -> cloud::Result<()>;

    /// Cancels the machines that were not launched. It is called only for a group with `can_cancel`.
    async fn cancel(&self, group: &Group, size: u32) -> cloud::Result<()> {
        self.resize(group, size).await
    }

    async fn remove(&self, group: &Group, instance: &str, then: AfterTermination) -> cloud::Result<()>;

    /// Where the prices come from for the groups that `list` gives a `pricing`.
    fn price_api(&self) -> Arc<dyn PriceApi>;
}

#[derive(Clone, Copy)]
pub(crate) enum Selection<'a> {
    Names(&'a [String]),
    /// The groups with all of these tags, whatever their values.
    Tagged(&'a [String]),
}

#[derive(Clone)]
pub(crate) struct Listed {
    pub group: Group,
    pub tags: Tags,
}

/// A provider for a [`RegionalCloud`].
pub(crate) struct Regional {
    cloud: Box<dyn RegionalCloud>,
    regions: Mutex<BTreeMap<String, Arc<Listing>>>,
}

impl Regional {
    pub(crate) fn new(cloud: impl RegionalCloud + 'static) -> Self {
        Self { cloud: Box::new(cloud), regions: Mutex::default() }
    }

    async fn listing(&self, region: &str) -> Result<Arc<Listing>> {
        let mut regions = self.regions.lock().await;
        if !regions.contains_key(region) {
            regions.insert(region.into(), Arc::new(Listing::new(self.cloud.connect(region).await?)));
        }
        Ok(regions[region].clone())
    }

    async fn discover(&self, region: &str, discovery: &Discovery) -> Result<Vec<Group>> {
        let has = |tags: &Tags, (key, value): (&String, &String)| {
            tags.get(key).is_some_and(|it| value.is_empty() || it == value)
        };
        let listing = self.listing(region).await?;
        let mut listed = listing.tagged(&discovery.keys()).await?;
        listed.retain(|it| discovery.tags.iter().all(|tag| has(&it.tags, tag)));
        let mut groups = Vec::from_iter(listed.into_iter().map(|it| it.group));
        listing.prices.fill(&mut groups);
        Ok(groups)
    }

    /// Reads the group again just before a write, and fails while a termination is in doubt.
    async fn recheck(&self, id: &GroupId) -> Result<(Arc<Listing>, Option<Group>)> {
        let (region, name) = id.parts();
        let listing = self.listing(region).await?;
        let group = listing.read(name, Duration::from_secs(1)).await?;
        listing.require_settled(name)?;
        Ok((listing, group))
    }
}

#[async_trait]
impl Provider for Regional {
    async fn groups(&self, template: &NodeGroupTemplate) -> Result<Vec<Group>> {
        match (GroupId::named_by(template), self.cloud.discovery(&template.spec.provider)) {
            (Some(id), _) => {
                let (region, name) = id.parts();
                let missing = || ProviderError::Refused(format!("there is no group {name} in {region}"));
                let listing = self.listing(region).await?;
                let mut groups = vec![listing.named(name).await?.ok_or_else(missing)?];
                listing.prices.fill(&mut groups);
                Ok(groups)
            }
            (None, Some((region, discovery))) => self.discover(region, discovery).await,
            _ => Ok(Vec::new()),
        }
    }

    async fn read(&self, id: &GroupId) -> Result<Option<Group>> {
        let (region, name) = id.parts();
        let listing = self.listing(region).await?;
        let mut group = listing.read(name, Duration::ZERO).await?;
        listing.prices.fill(group.as_mut_slice());
        Ok(group)
    }

    async fn grow(&self, group: &Group, size: u32) -> Result<()> {
        let (listing, now) = self.recheck(&group.id).await?;
        let now = now.filter(|now| now.size == group.size).ok_or(ProviderError::Outdated)?;
        // The call sets an absolute size. A size below the number of machines would have the cloud terminate some.
        if size <= now.size.max(now.launched()) {
            return Err(ProviderError::NotNow("it already has that many machines".into()));
        }
        listing.write(&now, listing.region.resize(&now, size)).await
    }

    async fn cancel(&self, group: &Group, size: u32) -> Result<()> {
        let (listing, now) = self.recheck(&group.id).await?;
        match now.filter(|now| now.can_cancel && size.max(now.launched()) < now.size) {
            Some(now) => listing.write(&now, listing.region.cancel(&now, size.max(now.launched()))).await,
            None => Ok(()),
        }
    }

    async fn terminate(&self, group: &Group, instance: &str, then: AfterTermination) -> Result<()> {
        let (listing, now) = self.recheck(&group.id).await?;
        match now.filter(|now| now.instance(instance).is_some_and(|it| it.state != InstanceState::Leaving)) {
            Some(now) => listing.terminate(&now, instance, then).await,
            None => Ok(()),
        }
    }

    async fn spare(&self, group: &Group, _: &str) -> Result<()> {
        let (region, name) = group.id.parts();
        self.listing(region).await?.require_settled(name)
    }

    fn poll_periods(&self) -> PollPeriods {
        PollPeriods { busy: Duration::from_secs(3), idle: Duration::from_secs(20) }
    }
}
