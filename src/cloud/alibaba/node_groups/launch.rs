//! What a group launches, and where.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use serde_json::Value;

use super::{
    api::part,
    objects::{Configuration, InstanceType, Pattern, ScalingGroup},
};
use crate::cloud::{
    CloudError, Result,
    alibaba::client::{Client, Product},
    calls::field,
    node_groups::{
        cache::Cache,
        drift::LaunchSources,
        hardware::{DEFAULT_PODS, MachineType},
    },
};

/// How long to cache what cannot be edited.
const LONG_TTL: Duration = Duration::from_secs(12 * 3600);
/// How long to cache a launch template, which takes a call of its own.
const SHORT_TTL: Duration = Duration::from_secs(300);

pub(super) struct Catalogue {
    client: Arc<Client>,
    templates: Cache<(String, String), Configuration>,
    types: Cache<String, MachineType>,
    zones: Cache<String, String>,
}

fn mib(gib: f64) -> u32 {
    (gib * 1024.0) as u32
}

/// `configuration` is the group's, if that could be read.
pub(super) fn sources(group: &ScalingGroup, configuration: Option<&Configuration>) -> LaunchSources {
    let has_alias =
        !group.launch_template_id.is_empty() && group.launch_template_version.parse::<u64>().is_err();
    LaunchSources {
        current: configuration.map(|it| it.scaling_configuration_id.clone()).into_iter().collect(),
        lag: if has_alias { 2 * SHORT_TTL } else { Duration::ZERO },
    }
}

impl Catalogue {
    pub(super) fn new(client: Arc<Client>) -> Self {
        Self {
            client,
            templates: Cache::new(SHORT_TTL),
            types: Cache::new(LONG_TTL),
            zones: Cache::new(LONG_TTL),
        }
    }

    /// A launch template is read as the configuration that it amounts to.
    pub(crate) async fn configuration(
        &self,
        group: &ScalingGroup,
        known: &Result<Vec<Configuration>>,
    ) -> Result<Configuration> {
        let id = &group.active_scaling_configuration_id;
        if group.launch_template_id.is_empty() {
            let found =
                known.as_ref().map_err(Clone::clone)?.iter().find(|it| it.scaling_configuration_id == *id);
            return found
                .cloned()
                .ok_or_else(|| CloudError::Refused("it has no active scaling configuration".into()));
        }
        let (id, version) = (&group.launch_template_id, &group.launch_template_version);
        let mut template =
            self.templates.get((id.clone(), version.clone()), self.template(id, version)).await?;
        let overrides = &group.launch_template_overrides;
        template.instance_types = overrides.iter().map(|it| it.instance_type.clone()).collect();
        template.weighted_capacities = overrides.iter().filter_map(|it| it.weighted_capacity).collect();
        Ok(template)
    }

    async fn template(&self, id: &str, version: &str) -> Result<Configuration> {
        let choice = match version {
            "Latest" => field("PageSize", 50),
            "Default" | "" => field("DefaultVersion", true),
            number => field("LaunchTemplateVersion.1", number),
        };
        // A template has at most 30 versions.
        let (action, fields) = ("DescribeLaunchTemplateVersions", [field("LaunchTemplateId", id), choice]);
        let reply: Value = self.client.call(Product::Compute, action, &fields).await?;
        let versions: Vec<Value> =
            part(action, &reply, "/LaunchTemplateVersionSets/LaunchTemplateVersionSet")?;
        let missing = || CloudError::Refused(format!("launch template {id} has no version {version}"));
        let newest = versions.iter().max_by_key(|it| it["VersionNumber"].as_u64()).ok_or_else(missing)?;
        let data = &newest["LaunchTemplateData"];
        let disk = data["SystemDisk"]["Size"].as_u64().or(data["SystemDisk.Size"].as_u64());
        Ok(Configuration {
            scaling_configuration_id: format!("{id}:{}", newest["VersionNumber"]),
            instance_type: data["InstanceType"].as_str().unwrap_or_default().into(),
            system_disk_size: disk.and_then(|size| size.try_into().ok()),
            spot_strategy: data["SpotStrategy"].as_str().unwrap_or_default().into(),
            tags: part::<Option<_>>(action, data, "/Tags/InstanceTag")?.unwrap_or_default(),
            ..Configuration::default()
        })
    }

    pub(super) async fn types(&self, configuration: &Configuration) -> Result<Vec<MachineType>> {
        let Configuration { instance_type, instance_types, instance_pattern_infos, cpu, memory, .. } =
            configuration;
        let least = |it: &Pattern| {
            MachineType::at_least(
                it.cores.unwrap_or(it.minimum_cpu_core_count),
                mib(it.memory.unwrap_or(it.minimum_memory_size)),
            )
        };
        let mut types = Vec::from_iter(instance_pattern_infos.iter().map(least));
        let names =
            if instance_types.is_empty() { std::slice::from_ref(instance_type) } else { instance_types };
        for name in names.iter().filter(|name| !name.is_empty()) {
            types.push(self.types.get(name.clone(), self.machine_type(name)).await?);
        }
        types.extend(types.is_empty().then(|| MachineType::at_least(*cpu, mib(*memory))));
        Ok(types)
    }

    async fn machine_type(&self, name: &str) -> Result<MachineType> {
        let action = "DescribeInstanceTypes";
        let reply: Value =
            self.client.call(Product::Compute, action, &[field("InstanceTypes.1", name)]).await?;
        let found: Vec<InstanceType> = part(action, &reply, "/InstanceTypes/InstanceType")?;
        let found =
            found.first().ok_or_else(|| CloudError::Refused(format!("there is no instance type {name}")))?;
        let gpu = if found.gpu_spec.contains("AMD") { "amd.com/gpu" } else { "nvidia.com/gpu" };
        Ok(MachineType {
            name: name.into(),
            cpus: found.cpu_core_count,
            memory_mib: mib(found.memory_size),
            devices: BTreeMap::from([(gpu, found.gpu_amount)]),
            architecture: Some(if found.cpu_architecture.eq_ignore_ascii_case("arm") {
                "arm64"
            } else {
                "amd64"
            }),
            pods: DEFAULT_PODS,
        })
    }

    pub(super) async fn zones(&self, group: &ScalingGroup) -> Result<Vec<String>> {
        let mut zones = Vec::new();
        for switch in group.v_switch_ids.iter().chain([&group.v_switch_id]).filter(|it| !it.is_empty()) {
            let fetch = async {
                let action = "DescribeVSwitchAttributes";
                let reply: Value =
                    self.client.call(Product::Network, action, &[field("VSwitchId", switch)]).await?;
                let zone = reply["ZoneId"].as_str().filter(|zone| !zone.is_empty());
                zone.map(Into::into)
                    .ok_or_else(|| CloudError::Refused(format!("there is no vSwitch {switch}")))
            };
            zones.push(self.zones.get(switch.clone(), fetch).await?);
        }
        Ok(zones)
    }
}
