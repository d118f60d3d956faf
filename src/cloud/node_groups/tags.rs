//! Reads Cluster Autoscaler's `node-template` tags and Tidegate's own, in the same way for every cloud. A rejected tag gets a warning.

use std::{collections::BTreeMap, fmt::Display, str::FromStr};

use crate::{
    api::{
        Duration, GroupOverrides, NodeDescription, NodeTaint, Quantity, is_label_key, is_label_value, names,
    },
    model::{Group, IGNORED, Resource},
};

pub type Tags = BTreeMap<String, String>;

pub const PREFIX: &str = "k8s.io/cluster-autoscaler/node-template/";

/// Adds what the tags say to the group's description, settings and warnings. The group's instance type must already be set.
pub fn read(tags: &Tags, group: &mut Group) {
    let hints =
        || tags.iter().filter_map(|(key, value)| Some((key, key.trim().strip_prefix(PREFIX)?, value.trim())));
    let mut options = Vec::new();
    for (key, hint, value) in hints() {
        match hint.strip_prefix("autoscaling-options/") {
            Some(name) => options.push((key, name, value)),
            None => {
                if let Err(problem) = describe(&mut group.tagged, hint, value) {
                    group.warnings.push(format!("tag {key} {IGNORED}: {problem}"));
                }
            }
        }
    }
    read_choice(tags, group);
    // Options come last, because the resources decide which utilization threshold applies.
    for (key, name, value) in options {
        if let Err(problem) = set_option(group, name, value) {
            group.warnings.push(format!("tag {key} {IGNORED}: {problem}"));
        }
    }
}

/// Reads the tags that say how the group ranks against others.
fn read_choice(tags: &Tags, group: &mut Group) {
    let mut reject = |key: &str, wanted: &str| {
        let value = tags.get(key).into_iter();
        group.warnings.extend(value.map(|value| format!("tag {key} {IGNORED}: {value:?} is not {wanted}")));
    };
    let text = |key: &str| tags.get(key).map(|value| value.trim());
    let price =
        text(names::HOURLY_PRICE_TAG).and_then(|it| it.parse().ok()).filter(|it| (0.0..=1e9).contains(it));
    if price.is_none() {
        reject(names::HOURLY_PRICE_TAG, "a price such as 0.19");
    }
    let priority = text(names::PRIORITY_TAG).and_then(|it| it.parse().ok());
    if priority.is_none() {
        reject(names::PRIORITY_TAG, "a whole number");
    }
    group.tagged_choice = GroupOverrides { hourly_price: price.map(f64::abs), priority };
}

fn describe(node: &mut NodeDescription, hint: &str, value: &str) -> Result<(), String> {
    let (kind, key) = hint.split_once('/').unwrap_or((hint, ""));
    match kind {
        "label" | "taint" | "resources" if !is_label_key(key) => {
            return Err(format!("{key:?} is not a valid name"));
        }
        "label" if !is_label_value(value) => {
            return Err(format!(
                "{value:?} is not a label's value: use up to 63 letters, digits, '-', '_' or '.'"
            ));
        }
        "label" => _ = node.labels.insert(key.into(), value.into()),
        "taint" => {
            let parts = value.rsplit_once(':').filter(|(value, _)| is_label_value(value));
            let (value, effect) =
                parts.ok_or_else(|| format!("{value:?} is not a taint: write value:Effect, or :Effect"))?;
            let taint = NodeTaint { key: key.into(), value: value.into(), effect: effect.parse()? };
            node.taints.retain(|old| (&old.key, old.effect) != (&taint.key, taint.effect));
            node.taints.push(taint);
        }
        "resources" => _ = node.allocatable.insert(key.into(), parse::<Quantity>(value)?),
        _ => return Err(format!("{kind:?} is not label, taint, resources or autoscaling-options")),
    }
    Ok(())
}

/// Applies one of Cluster Autoscaler's options for a group.
pub(in crate::cloud) fn set_option(group: &mut Group, name: &str, value: &str) -> Result<(), String> {
    let has_gpu = has_gpu(group);
    let (up, down) = (&mut group.overrides.scale_up, &mut group.overrides.scale_down);
    match name.to_ascii_lowercase().as_str() {
        name @ ("scaledownutilizationthreshold" | "scaledowngpuutilizationthreshold") => {
            let percent = value
                .parse()
                .ok()
                .and_then(percent)
                .ok_or_else(|| format!("{value:?} is not a number from 0 to 1"))?;
            if name.contains("gpu") == has_gpu {
                down.utilization_threshold_percent = Some(percent);
            }
        }
        "scaledownunneededtime" => down.unneeded_for = Some(parse(value)?),
        "scaledownunreadytime" => down.unready_for = Some(parse(value)?),
        "ignoredaemonsetsutilization" => {
            down.ignore_daemon_set_utilization = Some(parse(&value.to_ascii_lowercase())?)
        }
        "maxnodeprovisiontime" => {
            up.max_provision_time = Some(parse(value)?).filter(|time| *time > Duration::ZERO)
        }
        "maxnodestartuptime" => return Err("maxnodeprovisiontime covers start-up too".into()),
        _ => return Err(format!("there is no option {name:?}")),
    }
    Ok(())
}

pub(in crate::cloud) fn has_gpu(group: &Group) -> bool {
    let mut resources =
        [&group.tagged, &group.instance_type].into_iter().flat_map(|it| it.allocatable.keys());
    resources.any(|name| Resource::from(name.as_str()).is_gpu())
}

pub(in crate::cloud) fn percent(share: f64) -> Option<u32> {
    (0.0..=1.0).contains(&share).then(|| (share * 100.0).round() as u32)
}

fn parse<T: FromStr<Err: Display>>(text: &str) -> Result<T, String> {
    text.parse().map_err(|error: T::Err| error.to_string())
}
