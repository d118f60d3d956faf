//! EC2 Auto Scaling groups as node groups.

mod activities;
mod eks;
mod images;
mod instances;
mod launch;
mod mix;
mod objects;
mod prices;
mod refreshes;
#[cfg(test)]
mod tests;

use std::{collections::HashMap, sync::Arc};

use async_trait::async_trait;
use aws_config::ConfigLoader;
use futures::{StreamExt, stream};
use roxmltree::Node;

use self::{
    activities::Activities, eks::ManagedGroups, instances::LaunchTimes, launch::Catalogue,
    objects::AutoScalingGroup, prices::Prices, refreshes::Refreshes,
};
use super::{
    client::{Client, Session},
    endpoints::Service,
    xml::{child, items},
};
use crate::{
    api::{Discovery, ProviderKind, ProviderSpec, names},
    cloud::{
        CloudError, Result,
        calls::{field, numbered},
        node_groups::{
            AfterTermination, Provider,
            drift::may_be_rolled,
            hardware, or_warn,
            prices::PriceApi,
            regional::{Listed, Region, Regional, RegionalCloud, Selection},
        },
    },
    model::{Fault, Group, GroupId},
};

const PAGE_SIZE: usize = 100;
const GROUPS_AT_ONCE: usize = 8;

/// `loader` is called when a region is first needed.
pub fn provider(loader: impl Fn() -> ConfigLoader + Send + Sync + 'static) -> impl Provider {
    Regional::new(Aws(Box::new(loader)))
}

struct Aws(Box<dyn Fn() -> ConfigLoader + Send + Sync>);

#[async_trait]
impl RegionalCloud for Aws {
    fn discovery<'a>(&self, spec: &'a ProviderSpec) -> Option<(&'a str, &'a Discovery)> {
        let spec = spec.aws.as_ref()?;
        Some((&spec.region, spec.discover.as_ref()?))
    }

    async fn connect(&self, region: &str) -> Result<Box<dyn Region>> {
        let session = Session::load(self.0(), region).await;
        let client = session.client(Service::AutoScaling, None)?;
        let ec2 = session.client(Service::Ec2, Some(super::ec2_rate()))?;
        Ok(Box::new(AutoScaling {
            region: region.into(),
            catalogue: Catalogue::new(client.clone(), ec2.clone()),
            prices: Arc::new(Prices::new(&session, region, ec2.clone())),
            launch_times: LaunchTimes::new(ec2),
            managed_groups: ManagedGroups::new(session.client(Service::Eks, None)?),
            activities: Activities::new(client.clone()),
            refreshes: Refreshes::new(client.clone()),
            client,
        }))
    }
}

struct AutoScaling {
    region: String,
    client: Client,
    catalogue: Catalogue,
    launch_times: LaunchTimes,
    managed_groups: ManagedGroups,
    activities: Activities,
    refreshes: Refreshes,
    prices: Arc<Prices>,
}

impl AutoScaling {
    async fn describe(&self, names: &[String], tag_keys: &[String]) -> Result<Vec<AutoScalingGroup>> {
        let fields = [
            vec![field("MaxRecords", PAGE_SIZE)],
            numbered("AutoScalingGroupNames.member.#", names),
            numbered("Filters.member.#.Name", &vec!["tag-key"; tag_keys.len()]),
            numbered("Filters.member.#.Values.member.1", tag_keys),
        ];
        let mut groups = Vec::new();
        let read_page = |page: Node<'_, '_>| {
            // A reply without the list must not read as if the groups were gone.
            child(page, "AutoScalingGroups").ok_or_else(|| {
                CloudError::Unknown("DescribeAutoScalingGroups: the reply has no list".into())
            })?;
            for group in items(page, "AutoScalingGroups") {
                groups.push(AutoScalingGroup::read(group)?);
            }
            Ok(())
        };
        self.client.pages("DescribeAutoScalingGroups", &fields.concat(), read_page).await?;
        Ok(groups)
    }

    async fn convert(&self, raw: &AutoScalingGroup) -> Listed {
        let mut group = Group {
            size: raw.desired_capacity.unwrap_or(0),
            min_size: raw.min_size,
            max_size: Some(raw.max_size),
            instances: self.launch_times.instances(raw),
            removes_by_name: true,
            fault: fault(raw),
            ..Group::new(GroupId::at(ProviderKind::Aws, &self.region, &raw.name))
        };
        // A machine may launch just as the size falls, and AWS would then pick another to terminate.
        group.can_cancel = group.launched() == 0;

        let launch = self.catalogue.launch(raw).await;
        let launch = or_warn(&mut group, "what it launches", launch).unwrap_or_default();
        group.instance_type = hardware::describe(&launch.types, launch.disk_gib, &self.region, &raw.zones);
        group.launch_config = launch.sources.current.join(" ");
        let sources =
            HashMap::<_, _>::from_iter(raw.instances.iter().map(|it| (&it.id, it.source.as_deref())));
        for instance in &mut group.instances {
            instance.drift =
                launch.sources.drift(sources.get(&instance.id).copied().flatten(), instance.launched);
        }
        if may_be_rolled(&group) {
            group.other_rollout = match self.managed_groups.update(&raw.tags).await {
                None => self.refreshes.of(&raw.name).await,
                update => update,
            };
        }
        self.managed_groups.describe(&raw.tags, &mut group).await;
        group.pricing = Some(mix::pricing(raw, &launch, &group, &self.launch_times));
        if let Some(error) = launch.architecture_error {
            // A group that is described without its architecture for a moment would forget what its nodes have shown.
            if error.is_transient() || !group.tagged.labels.contains_key(names::ARCH) {
                or_warn::<()>(&mut group, "the architecture of its image", Err(error));
            }
        }

        if group.unfilled() > 0 && raw.has_suspended("Launch") {
            group.launch_error = Some("its Launch process is suspended".into());
        } else if group.unfilled() > 0 {
            let error = self.activities.launch_error(&raw.name).await;
            group.launch_error = or_warn(&mut group, "its activities", error).flatten();
        }
        group.warnings.extend(rebalancing_warning(raw).into_iter().chain(self.launch_times.warning()));
        Listed { group, tags: raw.tags.clone() }
    }
}

fn rebalancing_warning(raw: &AutoScalingGroup) -> Option<String> {
    // EKS drains a managed group's node first, but ends it after 15 minutes whatever its disruption budgets say.
    let how =
        if raw.tags.contains_key(eks::NAME_TAG) { "despite disruption budgets" } else { "without a drain" };
    (raw.zones.len() > 1 && !raw.has_suspended("AZRebalance")).then(|| {
        format!("AWS may end its nodes {how}, to balance its zones: suspend its AZRebalance process")
    })
}

fn fault(raw: &AutoScalingGroup) -> Option<Fault> {
    let has_weights = raw.overrides.iter().filter_map(|it| it.weight.as_ref()).any(|weight| weight != "1");
    if raw.is_being_deleted {
        Some(Fault::Paused)
    } else if raw.desired_capacity.is_none() {
        Some(Fault::Unreadable("it has no desired capacity".into()))
    } else if has_weights || raw.capacity_type.as_ref().is_some_and(|it| it != "units") {
        Some(Fault::Invalid(
            "its capacity does not count machines: remove its weights, and set its capacity type to units"
                .into(),
        ))
    } else {
        None
    }
}

#[async_trait]
impl Region for AutoScaling {
    async fn list(&self, selection: Selection<'_>) -> Result<Vec<Listed>> {
        let mut groups = Vec::new();
        match selection {
            Selection::Tagged(keys) => groups = self.describe(&[], keys).await?,
            Selection::Names(names) => {
                for names in names.chunks(PAGE_SIZE) {
                    groups.extend(self.describe(names, &[]).await?);
                }
            }
        }
        self.launch_times.learn(&groups, &self.activities).await?;
        let conversions: Vec<_> = groups.iter().map(|group| self.convert(group)).collect();
        Ok(stream::iter(conversions).buffered(GROUPS_AT_ONCE).collect().await)
    }

    async fn resize(&self, group: &Group, size: u32) -> Result<()> {
        let name = group.id.parts().1;
        // The resize has not been sent, so the caller may be told that nothing happened.
        if let Some(error) = self.activities.note_resize(name).await.err().filter(CloudError::is_transient) {
            return Err(CloudError::Throttled(error.to_string()));
        }
        let fields = [
            field("AutoScalingGroupName", name),
            field("DesiredCapacity", size),
            field("HonorCooldown", false),
        ];
        Ok(self.client.write("SetDesiredCapacity", &fields).await?)
    }

    async fn remove(&self, _: &Group, instance: &str, then: AfterTermination) -> Result<()> {
        let fields = [
            field("InstanceId", instance),
            field("ShouldDecrementDesiredCapacity", then == AfterTermination::Shrink),
        ];
        match self.client.write("TerminateInstanceInAutoScalingGroup", &fields).await.map_err(Into::into) {
            // AWS gives every refusal of this call the code ValidationError. Only its text says that the instance is gone.
            Err(CloudError::Refused(why)) if why.contains("Instance Id not found") => Ok(()),
            result => result,
        }
    }

    fn price_api(&self) -> Arc<dyn PriceApi> {
        self.prices.clone()
    }
}
