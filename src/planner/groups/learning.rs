//! Records the size and the labels of a group's real nodes, so that they are known while the group is at zero.

use std::{collections::BTreeSet, time::Duration};

use super::config::GroupConfig;
use crate::{
    api::{NodeTaint, Source, Time, names},
    model::{
        Cluster, Definition, Ledger, Node, NodeFeature, Pod, Resource, Resources, Symbol, alternatives,
        digest, one_of,
    },
    planner::clock::Clock,
};

/// These depend on how a group's nodes are set up more than on their instance type.
pub(super) const SAME_FOR_ALL_TYPES: [Resource; 2] = [Resource::Pods, Resource::Storage];
/// Keeps a ledger far below a ConfigMap's 1 MiB.
const MAX_LABELS: usize = 256;
/// How long after its creation one odd node can keep a group that is at zero from being tried again.
const DOUBTFUL_FOR: Duration = Duration::from_secs(3600);

/// Forgets what was learned from real nodes when the group's launch configuration or description changes.
pub(super) fn follow_definition(config: &GroupConfig<'_>, ledger: &mut Ledger, now: Time) {
    let (spec, cloud) = (&config.template.spec, config.cloud);
    let simulated = spec.provider.simulated.as_ref().and_then(|simulated| simulated.node.as_ref());
    let parts = (&spec.expected_node, simulated, &cloud.tagged, &cloud.instance_type, &cloud.launch_config);
    let untagged = (&spec.expected_node, simulated, &cloud.instance_type, &cloud.launch_config);
    let untagged_digest = Some(digest(serde_json::to_vec(&untagged).unwrap_or_default()));
    let digest = digest(serde_json::to_vec(&parts).unwrap_or_default());
    let definition = &mut ledger.definition;
    if definition.digest == digest {
        definition.untagged_digest = untagged_digest;
    } else if !cloud.is_partly_tagged || definition.untagged_digest != untagged_digest {
        let since = (!definition.digest.is_empty()).then_some(now);
        // A listed taint that is taken to last stops the group from launching the node that would show it to go. So
        // startup taints are kept, unless the template states them.
        let mut startup_taints = std::mem::take(&mut definition.startup_taints);
        startup_taints.append(&mut definition.disputed_taints);
        startup_taints.retain(|key| !config.states_taint(key));
        let unlisted_taints = std::mem::take(&mut definition.unlisted_taints);
        *definition = Definition {
            digest,
            untagged_digest,
            since,
            startup_taints,
            unlisted_taints,
            ..Definition::default()
        };
        ledger.shape_backoffs.clear();
        ledger.first_misses.clear();
    }
}

/// For a group without nodes, forgets what keeps it from growing and may have been an accident: the labels and devices
/// that were missed, and the taints of a node that never ran a workload. No other node would be launched to correct them.
pub(super) fn forget_doubtful(definition: &mut Definition, clock: &Clock) {
    let Definition {
        taints,
        startup_taints,
        disputed_taints,
        wrong_labels,
        absent_devices,
        fewer_devices,
        sampled,
        has_served,
        ..
    } = definition;
    if *has_served {
        disputed_taints.clear();
    }
    let is_certain = |taint: &NodeTaint| *has_served || startup_taints.contains(&taint.key);
    let has_doubts = !(wrong_labels.is_empty() && absent_devices.is_empty() && taints.iter().all(is_certain));
    let has_doubts = has_doubts || !disputed_taints.is_empty() || !fewer_devices.is_empty();
    if has_doubts && sampled.is_some_and(|sampled| clock.has_passed(sampled + DOUBTFUL_FOR)) {
        taints.retain(is_certain);
        startup_taints.append(disputed_taints);
        wrong_labels.clear();
        absent_devices.clear();
        fewer_devices.clear();
    }
}

/// The labels that list several values, of which each node has one. One node's value says nothing about the next node's.
pub(super) struct VaryingLabels(pub Vec<(Symbol, Symbol, Source)>);

impl VaryingLabels {
    /// `live` are the group's ready nodes.
    pub(super) fn of(config: &GroupConfig<'_>, live: &[&Node], learned: &Definition) -> Self {
        let by_type = config.cloud.instance_type.labels.iter().filter(|(_, it)| alternatives(it).is_some());
        let mut labels: Vec<_> = by_type
            .map(|(key, value)| (key.as_str().into(), value.as_str().into(), Source::InstanceType))
            .collect();
        if config.descriptions().all(|description| !description.labels.contains_key(names::ZONE)) {
            labels.extend(zones_seen(live, learned).map(|it| (names::ZONE.into(), it, Source::Learned)));
        }
        Self(labels)
    }

    pub(super) fn has(&self, key: &str) -> bool {
        self.0.iter().any(|(known, ..)| known.as_str() == key)
    }

    /// The labels of a live node that would hold for the group's next node too.
    pub(super) fn generalize(&self, node: &Node) -> Vec<(Symbol, Symbol, Source)> {
        // Storage drivers repeat a node's name in labels of their own. A new node must not inherit those labels.
        let own_names = [Some(&node.name), node.labels.named(names::HOSTNAME)];
        let labels = node.labels.iter().filter(|(_, value)| !own_names.contains(&Some(value)));
        let generalized = labels.filter_map(|(key, value)| {
            match self.0.iter().find(|(varying, ..)| node.labels.get(varying) == Some(value)) {
                Some((_, any, source)) => Some((key.clone(), any.clone(), *source)),
                None if key.ends_with("/zone-id") && self.has(names::ZONE) => None,
                None => Some((key.clone(), value.clone(), Source::LiveNode)),
            }
        });
        generalized.collect()
    }
}

/// The zones that the group's nodes are or have been in, if there are several.
fn zones_seen(live: &[&Node], learned: &Definition) -> Option<Symbol> {
    let key = Symbol::from(names::ZONE);
    let zones_of = |is_current: bool| -> BTreeSet<_> {
        let nodes = live.iter().filter(|node| learned.made(node.created) == is_current);
        nodes.filter_map(|it| Some(it.labels.get(&key)?.as_str())).collect()
    };
    let (mut zones, older) = (zones_of(true), zones_of(false));
    // A group that spanned zones probably still does, whereas one that had a single zone may have been moved.
    if older.len() > 1 {
        zones.extend(older);
    }
    if let Some(before) = learned.labels.get(names::ZONE) {
        zones.extend(alternatives(before).map_or_else(|| vec![before.as_str()], Vec::from_iter));
    }
    one_of(zones).filter(|zones| alternatives(zones).is_some()).map(Symbol::from)
}

pub(super) fn least_of(resource: &Resource, nodes: &[&Node]) -> Option<i64> {
    nodes.iter().map(|node| node.allocatable.get(resource)).min()
}

/// Records what `newest`, the newest of the `current` nodes, shows.
pub(super) fn learn_from(
    newest: &Node,
    is_young: bool,
    current: &[&Node],
    varying: &VaryingLabels,
    cluster: &Cluster,
    definition: &mut Definition,
) {
    let (mut proved, before) = (newest.allocatable.clone(), Resources::from(&definition.allocatable));
    for device in before.devices().filter(|device| !newest.allocatable.has_other_gpu_than(device)) {
        // A device that has failed on one node says nothing about the next node, so keep the larger count.
        proved.set(&device, before.get(&device).max(proved.get(&device)));
    }
    if varying.has(names::INSTANCE_TYPE) {
        // A device that only some types have, such as a network adapter, must not be expected at zero.
        let devices: Vec<_> = proved.devices().filter(|device| !device.is_gpu()).collect();
        for resource in SAME_FOR_ALL_TYPES.iter().chain(&devices) {
            proved.set(resource, least_of(resource, current).unwrap_or(0));
        }
    }
    definition.allocatable = proved.to_quantities();
    definition
        .fewer_devices
        .retain(|name, count| newest.allocatable.get(&name.as_str().into()) <= *count as i64);
    let is_missing = |it: &NodeFeature| cluster.missing_feature(&[*it], newest).is_some();
    definition.missing_features = NodeFeature::SCHEDULED_BY.into_iter().filter(is_missing).collect();
    definition.has_served |= cluster.pods_on(&newest.name).iter().any(|pod| pod.is_workload());

    let labels = varying.0.iter().cloned().chain(varying.generalize(newest)).take(MAX_LABELS);
    let labels = labels.map(|(key, value, _)| (key.to_string(), value.to_string())).collect();
    let earlier = std::mem::replace(&mut definition.labels, labels);
    // A node may be taken away before its agents have labelled it.
    for (key, value) in earlier.into_iter().take_while(|_| is_young) {
        if definition.labels.len() < MAX_LABELS {
            definition.labels.entry(key).or_insert(value);
        }
    }

    let drivers = cluster.storage.drivers.get(newest.name.as_str()).into_iter().flatten();
    let limits = drivers.filter_map(|(driver, limit)| Some((driver.to_string(), (*limit)?)));
    definition.volume_limits.extend(limits);
}

/// Records why a new node rejects the pod that it was ordered for. An absent label or device, or an added taint, may
/// be an accident of one node, so those count only if an earlier order has missed too.
pub(super) fn learn_from_miss(
    pod: &Pod,
    node: &Node,
    is_repeat: bool,
    config: &GroupConfig<'_>,
    definition: &mut Definition,
) {
    if !definition.made(node.created) {
        return;
    }
    pod.shape.repelling_taints(node).filter(|_| is_repeat).for_each(|taint| definition.add_taint(taint));
    let unproven = pod.shape.requests.devices().filter(|it| !definition.allocatable.contains_key(it.name()));
    definition.absent_devices.extend(unproven.filter(|_| is_repeat).map(|device| device.to_string()));
    for device in pod.shape.requests.devices().filter(|_| is_repeat) {
        let listed = node.allocatable.get(&device);
        if (1..pod.shape.requests.get(&device)).contains(&listed) {
            definition.fewer_devices.insert(device.to_string(), listed as usize);
        }
    }
    for rule in pod.shape.nodes.label_rules() {
        let value = node.labels.get(&rule.key);
        if value.is_none() {
            definition.labels.remove(rule.key.as_str());
        }
        let is_stated = config.descriptions().any(|it| it.labels.contains_key(rule.key.as_str()));
        if is_stated && !rule.operator.admits(value) && (is_repeat || value.is_some()) {
            definition.wrong_labels.insert(rule.key.to_string());
        }
    }
}
