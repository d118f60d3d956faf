//! Alibaba Cloud's scaling groups (ESS) as node groups.

mod api;
mod launch;
mod objects;
mod prices;
mod progress;

use std::{collections::HashMap, mem, sync::Arc};

use async_trait::async_trait;
use futures::{StreamExt, stream};
use parking_lot::Mutex;

use self::{
    api::{activities, describe, is_refreshing, start},
    launch::Catalogue,
    objects::{Activity, Configuration, ScalingGroup, ScalingInstance},
    progress::Progress,
};
use crate::{
    api::{Discovery, ProviderKind, ProviderSpec, is_label_key, is_label_value},
    cloud::{
        CloudError, Result,
        alibaba::{Environment, client::Client},
        calls::{Field, field, numbered},
        node_groups::{
            AfterTermination, Provider,
            cache::Cache,
            drift::{LaunchSources, ROLLOUT_TTL, may_be_rolled, other_rollout},
            hardware, or_warn,
            prices::PriceApi,
            regional::{Listed, Region, Regional, RegionalCloud, Selection},
            tags::{self, Tags},
        },
    },
    model::{Fault, Group, GroupId, Instance, InstanceState, Mix, Pricing, digest},
};

const GROUPS_PER_CALL: usize = 20;
const CONFIGURATIONS_PER_CALL: usize = 10;
const GROUPS_AT_ONCE: usize = 8;
/// The most machines that one activity adds.
const MAX_STEP: u32 = 1000;

pub fn provider(environment: Environment) -> impl Provider {
    Regional::new(environment)
}

#[async_trait]
impl RegionalCloud for Environment {
    fn discovery<'a>(&self, spec: &'a ProviderSpec) -> Option<(&'a str, &'a Discovery)> {
        let spec = spec.alibaba_cloud.as_ref()?;
        Some((&spec.region, spec.discover.as_ref()?))
    }

    async fn connect(&self, region: &str) -> Result<Box<dyn Region>> {
        let client = Arc::new(Client::new(region, self.clone())?);
        Ok(Box::new(Scaling {
            catalogue: Catalogue::new(client.clone()),
            client,
            progress: Mutex::default(),
            is_refreshing: Cache::new(ROLLOUT_TTL),
        }))
    }
}

struct Scaling {
    client: Arc<Client>,
    catalogue: Catalogue,
    /// By group.
    progress: Mutex<HashMap<String, Progress>>,
    /// By group.
    is_refreshing: Cache<String, bool>,
}

impl Scaling {
    async fn convert(
        &self,
        raw: &ScalingGroup,
        instances: &[ScalingInstance],
        configurations: &Result<Vec<Configuration>>,
    ) -> Listed {
        let region = &self.client.region;
        let configuration = self.catalogue.configuration(raw, configurations).await;
        let sources = launch::sources(raw, configuration.as_ref().ok());
        let own = instances
            .iter()
            .filter(|it| it.scaling_group_id == raw.scaling_group_id && it.lifecycle_state != "Stopped");
        let machines = own.clone().map(|it| (it.instance_id.clone(), prices::offering(it))).collect();
        let mut group = Group {
            size: if raw.enable_desired_capacity { raw.desired_capacity } else { raw.counted() },
            min_size: raw.min_size,
            max_size: Some(raw.max_size),
            instances: own
                .filter(|it| !it.instance_id.is_empty())
                .map(|it| instance(it, region, &sources))
                .collect(),
            removes_by_name: true,
            fault: (raw.lifecycle_state != "Active").then_some(Fault::Paused),
            ..Group::new(GroupId::at(ProviderKind::AlibabaCloud, region, &raw.scaling_group_id))
        };
        if !raw.enable_desired_capacity {
            group.size = group.size.max(group.launched());
        }
        // A machine may launch just as a desired capacity falls, and the cloud would then pick another to terminate.
        group.can_cancel = !raw.enable_desired_capacity || group.launched() == 0;
        let activities = self.read_activities(raw, &mut group).await;
        or_warn(&mut group, "its activities", activities);
        if may_be_rolled(&group) {
            let id = &raw.scaling_group_id;
            let answer = self.is_refreshing.get(id.clone(), is_refreshing(&self.client, id)).await;
            group.other_rollout = other_rollout("an instance refresh", answer);
        }

        let configuration = or_warn(&mut group, "what it launches", configuration);
        let types = match &configuration {
            Some(configuration) => {
                or_warn(&mut group, "its instance types", self.catalogue.types(configuration).await)
            }
            None => None,
        };
        let zones = or_warn(&mut group, "its zones", self.catalogue.zones(raw).await).unwrap_or_default();
        let (configuration, types) = (configuration.unwrap_or_default(), types.unwrap_or_default());
        group.instance_type = hardware::describe(&types, configuration.system_disk_size, region, &zones);
        let mix = Mix { types: hardware::named_types(&types), zones, ..prices::mix(raw, &configuration) };
        group.pricing = Some(Pricing { mix, machines, ..Pricing::default() });
        group.launch_config =
            format!("{} {}", configuration.scaling_configuration_id, configuration.image_id);
        if configuration.weighted_capacities.iter().any(|weight| *weight != 1) {
            group.fault =
                Some(Fault::Invalid("its capacity does not count machines: remove its weights".into()));
        }

        let tags = read_tags(raw, &configuration, &mut group);
        Listed { group, tags }
    }

    /// Reads the group's activities if a change may be under way, and applies them to the group.
    async fn read_activities(&self, raw: &ScalingGroup, group: &mut Group) -> Result<()> {
        let id = &raw.scaling_group_id;
        let progress = self.edit(id, |progress| progress.clone());
        let is_needed = group.unfilled() > 0 || progress.requested_size.is_some() || !progress.is_idle;
        let is_needed = is_needed
            && !(raw.enable_desired_capacity && group.unfilled() == 0 && progress.removal.is_none());
        let all = if is_needed { activities(&self.client, id).await? } else { Vec::new() };
        self.edit(id, |now| {
            now.has_desired_capacity = raw.enable_desired_capacity;
            if is_needed
                && (&now.last_before_resize, now.requested_size)
                    == (&progress.last_before_resize, progress.requested_size)
            {
                now.apply(&all, group);
            }
            group.warnings.extend(
                now.removal
                    .iter()
                    .filter_map(|(_, why)| Some(format!("a removal failed: {}", why.as_ref()?))),
            );
        });
        if group.unfilled() > 0 && raw.suspended_processes.iter().any(|it| it == "ScaleOut") {
            group.launch_error = Some("its ScaleOut process is suspended".into());
        }
        Ok(())
    }

    /// For more than a few groups, listing the whole region takes fewer calls. If that fails, each group is listed.
    async fn instances(&self, groups: &[ScalingGroup]) -> Result<Vec<ScalingInstance>> {
        let list = |scope| describe(&self.client, "ScalingInstances", scope);
        if groups.len() > 4
            && let Ok(all) = list(Vec::new()).await
        {
            return Ok(all);
        }
        let mut all = Vec::new();
        for group in groups {
            all.extend(list(vec![field("ScalingGroupId", &group.scaling_group_id)]).await?);
        }
        Ok(all)
    }

    fn edit<T>(&self, id: &str, edit: impl FnOnce(&mut Progress) -> T) -> T {
        edit(self.progress.lock().entry(id.into()).or_default())
    }

    /// Returns the latest activities if another may start. No change has been sent yet, so an error means no effect.
    async fn require_idle(&self, id: &str) -> Result<Vec<Activity>> {
        let no_effect = |error: CloudError| {
            if error.is_transient() { CloudError::Throttled(error.to_string()) } else { error }
        };
        let all = activities(&self.client, id).await.map_err(no_effect)?;
        self.edit(id, |progress| {
            match all.iter().find(|it| it.is_running() && !progress.has_desired_capacity) {
                Some(running) => Err(CloudError::Throttled(format!(
                    "its activity {} has yet to finish",
                    running.scaling_activity_id
                ))),
                None => Ok(all),
            }
        })
    }
}

/// Describes the group by its configuration's tags and its own, and returns its own.
fn read_tags(raw: &ScalingGroup, configuration: &Configuration, group: &mut Group) -> Tags {
    let pairs =
        |tags: &[objects::Tag]| Tags::from_iter(tags.iter().map(|it| (it.key.clone(), it.value.clone())));
    let (tags, mut hints) = (pairs(&raw.tags), pairs(&configuration.tags));
    // Cluster Autoscaler takes each of a configuration's tags for a label, and groups are set up to suit that.
    let plain = hints.iter().filter(|(key, value)| is_label_key(key) && is_label_value(value));
    group.instance_type.labels = plain
        .map(|(key, value)| (key.clone(), value.clone()))
        .chain(mem::take(&mut group.instance_type.labels))
        .collect();
    hints.extend(tags.clone());
    tags::read(&hints, group);
    tags
}

/// An instance that was attached by hand counts as protected, because a removal would leave it running.
fn instance(raw: &ScalingInstance, region: &str, sources: &LaunchSources) -> Instance {
    let state = raw.lifecycle_state.as_str();
    Instance {
        id: raw.instance_id.clone(),
        provider_id: Some(format!("{region}.{}", raw.instance_id)),
        node_name: None,
        launched: raw.launched(),
        state: if state.starts_with("Removing") { InstanceState::Leaving } else { InstanceState::Alive },
        protected: ["Protected", "Standby"].contains(&state) || raw.creation_type == "Attached",
        drift: sources.drift(raw.source().as_deref(), raw.launched()),
    }
}

/// An idempotency token. A repeated call has the same token until an activity finishes, and so has no second effect.
fn token(what: &str, activities: &[Activity]) -> Field {
    let finished = activities.iter().find(|it| !it.is_running()).map_or("", |it| &it.scaling_activity_id);
    field("ClientToken", digest(format!("{what} {finished}")))
}

#[async_trait]
impl Region for Scaling {
    async fn list(&self, selection: Selection<'_>) -> Result<Vec<Listed>> {
        let (client, mut groups) = (&*self.client, Vec::<ScalingGroup>::new());
        match selection {
            Selection::Tagged(keys) => {
                groups = describe(client, "ScalingGroups", numbered("Tags.#.Key", keys)).await?;
                groups.retain(|group| keys.iter().all(|key| group.tags.iter().any(|tag| tag.key == *key)));
            }
            Selection::Names(ids) => {
                for ids in ids.chunks(GROUPS_PER_CALL) {
                    groups
                        .extend(describe(client, "ScalingGroups", numbered("ScalingGroupIds.#", ids)).await?);
                }
            }
        }
        let instances = self.instances(&groups).await?;
        let ids =
            groups.iter().map(|it| it.active_scaling_configuration_id.clone()).filter(|id| !id.is_empty());
        let ids = Vec::from_iter(ids);
        let scope = if ids.len() > CONFIGURATIONS_PER_CALL {
            Vec::new()
        } else {
            numbered("ScalingConfigurationIds.#", &ids)
        };
        let configurations = if ids.is_empty() {
            Ok(Vec::new())
        } else {
            describe(client, "ScalingConfigurations", scope).await
        };
        let conversions: Vec<_> =
            groups.iter().map(|it| self.convert(it, &instances, &configurations)).collect();
        Ok(stream::iter(conversions).buffered(GROUPS_AT_ONCE).collect().await)
    }

    async fn resize(&self, group: &Group, size: u32) -> Result<()> {
        let (id, size) = (group.id.parts().1, size.min(group.size.saturating_add(MAX_STEP)));
        let before = self.require_idle(id).await?;
        let fields = [
            field("ScalingGroupId", id),
            field("AdjustmentType", "TotalCapacity"),
            field("AdjustmentValue", size),
            field("SyncActivity", true),
            token(&format!("{id} {} {size}", group.size), &before),
        ];
        let result = start(&self.client, "ScaleWithAdjustment", &fields).await;
        self.edit(id, |progress| {
            (progress.last_before_resize, progress.is_idle) =
                (before.first().map(|it| it.scaling_activity_id.clone()), false);
            progress.requested_size = Some(size).filter(|_| result.is_ok() && !progress.has_desired_capacity);
        });
        match result {
            Err(error) if error.has_code("IncorrectCapacity.NoChange") => {
                Err(CloudError::Throttled(error.to_string()))
            }
            result => Ok(result.map(drop)?),
        }
    }

    /// A group without a desired capacity does not retry a failed launch, so there is nothing to cancel in the cloud.
    async fn cancel(&self, group: &Group, size: u32) -> Result<()> {
        let has_desired_capacity = self.edit(group.id.parts().1, |progress| {
            progress.requested_size = None;
            progress.has_desired_capacity
        });
        if has_desired_capacity { self.resize(group, size).await } else { Ok(()) }
    }

    async fn remove(&self, group: &Group, instance: &str, then: AfterTermination) -> Result<()> {
        let id = group.id.parts().1;
        let before = self.require_idle(id).await?;
        let fields = [
            field("ScalingGroupId", id),
            field("InstanceIds.1", instance),
            field("DecreaseDesiredCapacity", then == AfterTermination::Shrink),
            token(instance, &before),
        ];
        self.edit(id, |progress| (progress.is_idle, progress.requested_size) = (false, None));
        let activity = start(&self.client, "RemoveInstances", &fields).await?;
        self.edit(id, |progress| progress.removal = activity.clone().map(|activity| (activity, None)));
        // The call only starts an activity, and some activities fail at once.
        let after = activities(&self.client, id).await.unwrap_or_default();
        let failure = after
            .iter()
            .find(|it| Some(&it.scaling_activity_id) == activity.as_ref())
            .and_then(Activity::failure);
        failure.map_or(Ok(()), |why| Err(CloudError::Refused(format!("RemoveInstances: {why}"))))
    }

    fn price_api(&self) -> Arc<dyn PriceApi> {
        Arc::new(prices::Prices(self.client.clone()))
    }
}
