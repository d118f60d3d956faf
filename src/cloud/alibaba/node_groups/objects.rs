//! The fields of Alibaba Cloud's replies that are read.

use chrono::NaiveDateTime;
use serde::Deserialize;

use crate::{api::Time, cloud::node_groups::drift::LaunchSources};

/// Every field may be null or missing.
macro_rules! objects {
    ($($name:ident { $($(#[$more:meta])* $field:ident: $kind:ty,)* })*) => {$(
        #[derive(Clone, Default, Deserialize)]
        #[serde(rename_all = "PascalCase", default)]
        pub(crate) struct $name {
            $($(#[$more])* #[serde(deserialize_with = "or_default")] pub $field: $kind,)*
        }
    )*};
}

fn or_default<'de, D: serde::Deserializer<'de>, T: Deserialize<'de> + Default>(
    reader: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(reader)?.unwrap_or_default())
}

objects! {
    ScalingGroup {
        scaling_group_id: String,
        lifecycle_state: String,
        min_size: u32,
        max_size: u32,
        enable_desired_capacity: bool,
        desired_capacity: u32,
        active_capacity: u32,
        pending_capacity: u32,
        pending_wait_capacity: u32,
        init_capacity: u32,
        protected_capacity: u32,
        standby_capacity: u32,
        active_scaling_configuration_id: String,
        launch_template_id: String,
        launch_template_version: String,
        launch_template_overrides: Vec<Override>,
        suspended_processes: Vec<String>,
        #[serde(rename = "MultiAZPolicy")]
        multi_az_policy: String,
        on_demand_base_capacity: u32,
        on_demand_percentage_above_base_capacity: Option<u32>,
        compensate_with_on_demand: bool,
        allocation_strategy: String,
        spot_allocation_strategy: String,
        spot_instance_pools: u32,
        v_switch_id: String,
        v_switch_ids: Vec<String>,
        tags: Vec<Tag>,
    }
    Override {
        instance_type: String,
        weighted_capacity: Option<u32>,
    }
    Tag {
        #[serde(alias = "TagKey")]
        key: String,
        #[serde(alias = "TagValue")]
        value: String,
    }
    Configuration {
        scaling_configuration_id: String,
        image_id: String,
        instance_type: String,
        instance_types: Vec<String>,
        instance_pattern_infos: Vec<Pattern>,
        weighted_capacities: Vec<u32>,
        cpu: u32,
        memory: f64,
        system_disk_size: Option<u32>,
        spot_strategy: String,
        tags: Vec<Tag>,
    }
    Pattern {
        cores: Option<u32>,
        memory: Option<f64>,
        minimum_cpu_core_count: u32,
        minimum_memory_size: f64,
    }
    ScalingInstance {
        instance_id: String,
        scaling_group_id: String,
        lifecycle_state: String,
        creation_type: String,
        scaling_configuration_id: String,
        launch_template_id: String,
        launch_template_version: String,
        created_time: String,
        creation_time: String,
        spot_strategy: String,
        zone_id: String,
    }
    SpotPrice {
        zone_id: String,
        timestamp: String,
        spot_price: f64,
    }
    Activity {
        scaling_activity_id: String,
        status_code: String,
        error_code: String,
        error_message: String,
        status_message: String,
        description: String,
        total_capacity: serde_json::Value,
    }
    InstanceType {
        cpu_core_count: u32,
        memory_size: f64,
        #[serde(rename = "GPUAmount")]
        gpu_amount: u32,
        #[serde(rename = "GPUSpec")]
        gpu_spec: String,
        cpu_architecture: String,
    }
}

impl ScalingGroup {
    /// The number of machines, without those that are being removed.
    pub(super) fn counted(&self) -> u32 {
        let coming = [self.pending_capacity, self.pending_wait_capacity, self.init_capacity];
        let there = [self.active_capacity, self.protected_capacity, self.standby_capacity];
        coming.into_iter().chain(there).fold(0, u32::saturating_add)
    }
}

impl ScalingInstance {
    /// The scaling configuration or the version of a template that the instance was launched from.
    pub(super) fn source(&self) -> Option<String> {
        if self.launch_template_id.is_empty() {
            return Some(self.scaling_configuration_id.clone()).filter(|id| !id.is_empty());
        }
        LaunchSources::template(&self.launch_template_id, &self.launch_template_version)
    }

    /// Of the two time fields, only one has seconds. An instance with neither counts as old, so it is never
    /// terminated for failing to register.
    pub(super) fn launched(&self) -> Time {
        let minute =
            || NaiveDateTime::parse_from_str(&self.creation_time, "%Y-%m-%dT%H:%MZ").map(|it| it.and_utc());
        self.created_time.parse().or_else(|_| minute()).unwrap_or_default()
    }
}

impl Activity {
    pub(super) fn is_running(&self) -> bool {
        self.status_code == "InProgress"
    }

    /// The size that the group should have after this activity.
    pub(super) fn target(&self) -> Option<u32> {
        let text = self.total_capacity.as_str().map_or_else(|| self.total_capacity.to_string(), Into::into);
        text.parse().ok()
    }

    pub(super) fn failure(&self) -> Option<String> {
        let why = [&self.error_message, &self.status_message, &self.description]
            .into_iter()
            .find(|it| !it.is_empty());
        let code = if self.error_code.is_empty() { &self.status_code } else { &self.error_code };
        ["Failed", "Rejected", "Warning"]
            .contains(&self.status_code.as_str())
            .then(|| format!("{code}: {}", why.map_or("", |it| it)))
    }
}
