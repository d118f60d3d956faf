//! Reads a group's bounds, node description and settings from its annotations and its Machine template.

use std::{collections::BTreeMap, fmt::Display, str::FromStr};

use super::objects::{Infrastructure, ScalableSpec};
use crate::{
    api::{
        DeviceAttribute, MAX_SLICE_DEVICES, NodeDescription, NodeDevices, NodeTaint, Quantity, is_label_key,
        is_label_value, names,
    },
    cloud::node_groups::tags,
    model::{Fault, Group, IGNORED},
};

const CAPACITY: &str = "capacity.cluster-autoscaler.kubernetes.io/";
pub(super) const MAX_SIZE: &str = "cluster-api-autoscaler-node-group-max-size";
const MIN_SIZE: &str = "cluster-api-autoscaler-node-group-min-size";

/// Reads annotations strictly, and keeps a warning for each rejected one.
pub(super) struct Annotations<'a> {
    /// The API group, which prefixes most keys.
    pub api_group: &'a str,
    pub values: &'a BTreeMap<String, String>,
    pub warnings: Vec<String>,
}

impl Annotations<'_> {
    pub(super) fn describe(mut self, group: &mut Group, spec: &ScalableSpec) {
        if let Err(problem) = self.bounds(group) {
            group.fault = Some(Fault::Invalid(problem));
        } else if self.values.contains_key(&format!("{}/paused", self.api_group)) {
            group.fault = Some(Fault::Paused);
        }
        group.before_unsetting_size = self.before_unsetting_size(group);
        group.tagged = self.node(spec);
        self.options(group);
        group.warnings.append(&mut self.warnings);
    }

    fn bounds(&self, group: &mut Group) -> Result<(), String> {
        let bound = |name| {
            let key = format!("{}/{name}", self.api_group);
            let parse = |text: &String| {
                text.trim()
                    .parse()
                    .map_err(|_| format!("annotation {key} is {text:?}: make it a whole number"))
            };
            self.values.get(&key).map(parse).transpose()
        };
        let (min, max): (u32, Option<u32>) = (bound(MIN_SIZE)?.unwrap_or(0), bound(MAX_SIZE)?);
        if let Some(max) = max.filter(|max| *max < min) {
            return Err(format!("its min-size annotation, {min}, is above its max-size annotation, {max}"));
        }
        (group.min_size, group.max_size) = (min, max);
        Ok(())
    }

    /// What the user must do before removing `replicas` from a manifest. Cluster API keeps the old value only if
    /// the min-size and max-size annotations are both set, and the value is between them.
    fn before_unsetting_size(&self, group: &Group) -> Option<String> {
        let keys = [MIN_SIZE, MAX_SIZE].map(|name| format!("{}/{name}", self.api_group));
        let missing: Vec<_> = keys.iter().filter(|key| !self.values.contains_key(*key)).cloned().collect();
        let (step, size) = match missing.len() {
            0 => {
                (format!("raise the annotation {}", keys[1]), group.max_size.filter(|max| *max < group.size)?)
            }
            1 => (format!("add the annotation {}", missing[0]), 1),
            _ => (format!("add the annotations {}", missing.join(" and ")), 1),
        };
        Some(format!(
            "{step}, or Cluster API sets a missing replicas to {size} and deletes the other Machines"
        ))
    }

    fn parse<T: FromStr<Err: Display>>(&mut self, key: &str) -> Option<T> {
        let parsed = self.values.get(key)?.trim().parse();
        parsed.inspect_err(|error| self.warnings.push(format!("annotation {key} {IGNORED}: {error}"))).ok()
    }

    fn items<T>(&mut self, name: &str, parse: impl Fn(&str) -> Result<T, String>) -> Vec<T> {
        let key = format!("{CAPACITY}{name}");
        let items = self.values.get(&key).into_iter().flat_map(|list| list.split(',')).map(str::trim);
        let mut reject =
            |error: &String| self.warnings.push(format!("an item of annotation {key} {IGNORED}: {error}"));
        items
            .filter(|item| !item.is_empty())
            .filter_map(|item| parse(item).inspect_err(&mut reject).ok())
            .collect()
    }

    fn node(&mut self, spec: &ScalableSpec) -> NodeDescription {
        let mut node = NodeDescription::default();
        let gpu = self.values.get(&format!("{CAPACITY}gpu-type")).map(|name| name.trim());
        let driver = self.values.get(&format!("{CAPACITY}dra-driver")).map(|name| name.trim());
        let driver = driver.filter(|name| !name.is_empty());
        if gpu.is_none() && driver.is_none() && self.values.contains_key(&format!("{CAPACITY}gpu-count")) {
            self.warnings.push(format!(
                "annotation {CAPACITY}gpu-count {IGNORED}: it needs {CAPACITY}gpu-type or {CAPACITY}dra-driver"
            ));
        }
        node.devices.extend(driver.and_then(|driver| self.gpus(driver)));
        let sizes = [
            ("cpu", "cpu"),
            ("memory", "memory"),
            ("ephemeral-disk", "ephemeral-storage"),
            ("maxPods", "pods"),
        ];
        for (name, resource) in sizes.into_iter().chain(gpu.map(|resource| ("gpu-count", resource))) {
            node.allocatable.extend(
                self.parse::<Quantity>(&format!("{CAPACITY}{name}")).map(|size| (resource.into(), size)),
            );
        }
        node.labels = spec.template.metadata.labels.clone();
        node.labels.retain(|key, _| self.reaches_nodes(key));
        node.labels.extend(self.items("labels", label));
        node.taints = self.items("taints", NodeTaint::from_str);
        node.taints.extend(spec.template.spec.taints.iter().cloned());
        node.volume_limits.extend(self.items("csi-driver", volume_limit));
        node
    }

    /// The GPUs of a DRA driver. As in Cluster Autoscaler, their only attribute is `type`.
    fn gpus(&mut self, driver: &str) -> Option<NodeDevices> {
        let key = format!("{CAPACITY}gpu-count");
        if !self.values.contains_key(&key) {
            self.warnings.push(format!("annotation {CAPACITY}dra-driver {IGNORED}: it needs {key}"));
        }
        let count = self.parse::<Quantity>(&key)?.units().min(MAX_SLICE_DEVICES.into()) as u8;
        let kind = DeviceAttribute { string: Some("gpu".into()), ..DeviceAttribute::default() };
        let attributes = [("type".into(), kind)].into();
        (count > 0).then(|| NodeDevices {
            driver: driver.into(),
            count,
            attributes,
            capacity: BTreeMap::new(),
        })
    }

    /// Cluster API copies a Machine's label to its Node only under these domains.
    fn reaches_nodes(&self, key: &str) -> bool {
        let domain = key.split('/').next().unwrap_or_default();
        let is_under = |parent: &str| {
            domain.strip_suffix(parent).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
        };
        domain == "node-role.kubernetes.io"
            || is_under("node-restriction.kubernetes.io")
            || is_under(&format!("node.{}", self.api_group))
    }

    fn options(&mut self, group: &mut Group) {
        let prefix = format!("{}/autoscaling-options-", self.api_group);
        for (key, value) in self.values {
            if let Some(Err(problem)) =
                key.strip_prefix(&prefix).map(|name| tags::set_option(group, name, value.trim()))
            {
                self.warnings.push(format!("annotation {key} {IGNORED}: {problem}"));
            }
        }
    }
}

fn label(item: &str) -> Result<(String, String), String> {
    let pair = item.split_once('=').filter(|(key, value)| is_label_key(key) && is_label_value(value));
    pair.map(|(key, value)| (key.into(), value.into()))
        .ok_or_else(|| format!("{item:?} is not a label: write key=value"))
}

fn volume_limit(text: &str) -> Result<(String, u16), String> {
    let parsed =
        text.split_once('=').and_then(|(driver, limit)| Some((driver.to_owned(), limit.parse().ok()?)));
    parsed
        .filter(|(driver, _)| is_label_key(driver))
        .ok_or_else(|| format!("{text:?} is not a limit: write driver=25"))
}

impl From<Infrastructure> for NodeDescription {
    fn from(Infrastructure { capacity, node_info }: Infrastructure) -> Self {
        let labels = [(names::ARCH, node_info.architecture), (names::OS, node_info.operating_system)];
        let labels = labels.into_iter().filter_map(|(key, value)| Some((key.into(), value?))).collect();
        Self { allocatable: capacity, labels, ..Self::default() }
    }
}
