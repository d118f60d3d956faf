//! What the stand-ins for the clouds have in common: groups, their machines, and faults to switch on.

use std::{collections::BTreeMap, time::Duration};

use chrono::{DateTime, Utc};
use serde_json::Value;

use super::prices::PriceApi;

pub const HINT: &str = "k8s.io/cluster-autoscaler/node-template/";
pub const NO_STOCK: &str = "there is no capacity in this zone";

#[derive(Clone)]
pub struct FakeGroup {
    pub tags: BTreeMap<String, String>,
    /// On Alibaba Cloud, these are the tags of the scaling configuration.
    pub configuration_tags: BTreeMap<String, String>,
    /// The last letter of each zone's name.
    pub zones: &'static str,
    /// The group launches the first of these instance types.
    pub types: Vec<&'static str>,
    pub is_spot: bool,
    /// This applies only on Alibaba Cloud.
    pub has_desired_capacity: bool,
    pub has_launch_template: bool,
    /// Whether the group names its template's version by number, and not as the latest.
    pub pins_version: bool,
    /// On AWS, a terminated machine keeps running until its hook is completed.
    pub has_termination_hook: bool,
    pub stock: usize,
    /// The time from a resize until any count shows it.
    pub lag: Duration,
    pub boot_time: Duration,
    /// These fields are merged into each of the group's nodes.
    pub node: Value,

    pub size: usize,
    pub machines: Vec<Machine>,
    /// The machines that have left `machines`, and wait for their termination hook.
    pub held: Vec<Machine>,
    /// How often the group has been given something new to launch.
    pub revision: usize,
    /// The status of the latest instance refresh.
    pub refresh: Option<&'static str>,
    /// The newest activity comes first.
    pub activities: Vec<Activity>,
    /// The sizes that the group was asked for.
    pub resizes: Vec<usize>,
    /// The machines that went only because the size fell.
    pub victims: usize,
}

#[derive(Clone)]
pub struct Machine {
    pub id: String,
    pub provider_id: String,
    pub launched: DateTime<Utc>,
    /// The group's revision at the launch.
    pub revision: usize,
}

#[derive(Clone)]
pub struct Activity {
    pub id: String,
    pub target: usize,
    pub began: DateTime<Utc>,
    /// Whether the activity succeeded, once it is over.
    pub result: Option<bool>,
}

impl Default for FakeGroup {
    fn default() -> Self {
        let discoverable =
            ["enabled", "prod"].map(|it| (format!("k8s.io/cluster-autoscaler/{it}"), "true".into()));
        Self {
            tags: discoverable.into(),
            configuration_tags: BTreeMap::new(),
            zones: "a",
            types: vec!["m5.xlarge"],
            is_spot: false,
            has_desired_capacity: true,
            has_launch_template: true,
            pins_version: false,
            has_termination_hook: false,
            stock: usize::MAX,
            lag: Duration::ZERO,
            boot_time: Duration::ZERO,
            node: serde_json::json!({}),
            size: 0,
            machines: Vec::new(),
            held: Vec::new(),
            revision: 0,
            refresh: None,
            activities: Vec::new(),
            resizes: Vec::new(),
            victims: 0,
        }
    }
}

impl FakeGroup {
    /// Adds a tag under Cluster Autoscaler's prefix.
    pub fn hinting(mut self, hint: &str, value: &str) -> Self {
        self.tags.insert(format!("{HINT}{hint}"), value.into());
        self
    }

    /// The group's `node-template` tags of one kind, by key.
    pub fn hints(&self, kind: &str) -> impl Iterator<Item = (&str, &str)> {
        let prefix = format!("{HINT}{kind}/");
        let tags = self.configuration_tags.iter().chain(&self.tags);
        tags.filter_map(move |(key, value)| Some((key.strip_prefix(&prefix)?, value.as_str())))
    }

    pub fn running(&self) -> impl Iterator<Item = &Machine> {
        self.machines.iter().chain(&self.held)
    }

    /// Plays the worst case: a machine launches just as the size falls, and the oldest machines are terminated.
    pub fn resize(&mut self, size: usize) {
        self.resizes.push(size);
        if size < self.size {
            self.victims += (self.machines.len() + 1).saturating_sub(size).min(self.machines.len());
        }
        self.size = size;
        self.begin(None);
    }

    pub fn begin(&mut self, result: Option<bool>) -> String {
        let id = format!("asa-{}", self.activities.len());
        self.activities.insert(0, Activity { id: id.clone(), target: self.size, began: Utc::now(), result });
        id
    }

    /// Finishes the activities that are due, and returns how many machines the group should then have.
    pub fn settle(&mut self) -> usize {
        let running = self.activities.iter_mut().filter(|it| it.result.is_none());
        for activity in running.filter(|it| it.began + self.lag <= Utc::now()) {
            activity.result = Some(self.size <= self.stock);
        }
        if self.activities.iter().any(|it| it.result.is_none()) {
            return self.machines.len();
        } else if !self.has_desired_capacity {
            self.size = self.size.min(self.stock);
        }
        self.size.min(self.stock)
    }
}

#[derive(Default)]
pub struct State {
    pub groups: BTreeMap<String, FakeGroup>,
    pub is_throttling: bool,
    pub is_down: bool,
    pub price_api: PriceApi,
    /// On AWS, the action that the caller has no permission for.
    pub denied: Option<&'static str>,
    /// The next writes take effect, and are answered with an error.
    pub replies_to_lose: usize,
    /// The most items on a page, whatever is asked for.
    pub page_size: Option<usize>,
    /// The calls so far, named as permissions name them.
    pub calls: Vec<String>,
    launches: usize,
}

impl State {
    pub fn group(&mut self, name: &str) -> &mut FakeGroup {
        self.groups.get_mut(name).expect("a known group")
    }

    pub fn count(&self, call: &str) -> usize {
        self.calls.iter().filter(|it| *it == call).count()
    }

    pub fn loses_reply(&mut self) -> bool {
        let loses = self.replies_to_lose > 0;
        self.replies_to_lose -= usize::from(loses);
        loses
    }

    /// Launches the machines that are due, for the clouds that moto does not play.
    pub fn advance(&mut self, id_prefix: &str) {
        for group in self.groups.values_mut() {
            for _ in group.machines.len()..group.settle() {
                self.launches += 1;
                let id = format!("i-{:04}", self.launches);
                group.machines.push(Machine {
                    provider_id: format!("{id_prefix}{id}"),
                    id,
                    launched: Utc::now(),
                    revision: group.revision,
                });
            }
        }
    }
}
