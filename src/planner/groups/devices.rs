//! Waits for a new node's device plugins and DRA drivers. A node that never lists a device is still a working node.

use std::{
    cell::OnceCell,
    collections::{BTreeMap, BTreeSet},
};

use super::{
    config::GroupConfig,
    inventory::{Inventory, MachineState},
    slices,
    update::GroupUpdate,
};
use crate::{
    api::names,
    model::{BufferSource, CapacityBuffer, Cluster, Node, Resource, Resources, Symbol},
    planner::clock::Clock,
};

/// A young node that lacks a device counts as starting, and an older one is reported.
///
/// Neither holds for a node that runs pods while nothing asks for the device. Such pods may reach it in another way.
pub(super) fn follow(
    config: &GroupConfig<'_>,
    machines: &mut Inventory<'_>,
    update: &mut GroupUpdate,
    cluster: &Cluster,
    clock: &Clock,
) {
    let (declared, gpu_labels) = (declared_devices(config), names::GPU_LABELS.map(Symbol::from));
    let (requested, is_claimed) = (OnceCell::new(), OnceCell::new());
    let (devices, definition) = (&cluster.devices, &update.ledger.definition);
    let drivers = slices::expected_drivers(config, definition);
    for machine in machines.iter_mut().filter(|machine| machine.state == MachineState::Ready) {
        let Some(node) = machine.node else { continue };
        let missing_driver = slices::missing_driver(node, &drivers, devices);
        if let Some(driver) =
            missing_driver.filter(|_| definition.made(node.created) && devices.has_classes())
        {
            let is_wanted = || *is_claimed.get_or_init(|| are_claimed(config, cluster));
            // An idle node may be meant for a running pod, which would need the driver only if it holds a device.
            let may_succeed = || is_idle(node, cluster) && is_in_use(driver, cluster);
            if (is_wanted() || may_succeed()) && !machine.hold_back(config, clock) {
                update
                    .problems
                    .push(format!("node {} has no complete ResourceSlices of {driver}", node.name));
            }
            continue;
        }
        let has_gpu =
            || node.allocatable.has_gpu() || devices.local_pools(&node.name).any(|it| it.is_of_gpus());
        // MIG and time-slicing list a GPU under other names, so any GPU resource stands for the declared one.
        let lacks = |device: &&Resource| {
            if device.is_gpu() {
                !has_gpu()
            } else {
                node.allocatable.get(device) == 0 && !(devices.serves(device) && devices.reach(node))
            }
        };
        let device = declared.iter().filter(|_| definition.made(node.created)).find(lacks);
        let has_gpu_label = || gpu_labels.iter().any(|label| node.labels.get(label).is_some());
        if device.is_none() && (!has_gpu_label() || has_gpu()) {
            continue;
        }
        let is_missing = |other: &Resource| match device {
            Some(device) if !device.is_gpu() => other == device,
            _ => other.is_gpu(),
        };
        let is_wanted = || {
            !cluster.requests.is_empty()
                || *is_claimed.get_or_init(|| are_claimed(config, cluster))
                || requested.get_or_init(|| requested_devices(config, cluster)).iter().any(is_missing)
        };
        if (is_idle(node, cluster) || is_wanted()) && !machine.hold_back(config, clock) {
            update.problems.push(match device {
                Some(device) => format!("node {} lists no {device}", node.name),
                None => format!("node {} has a GPU label and lists no GPU", node.name),
            });
        }
    }
}

/// Whether a waiting pod or a placeholder may need a DRA driver's device.
fn are_claimed(config: &GroupConfig<'_>, cluster: &Cluster) -> bool {
    let headroom = config.policy.spec.headroom.iter().flat_map(|entry| entry.requests.keys());
    cluster.devices.has_classes()
        && (!cluster.requests.is_empty()
            || cluster.buffers.values().any(|buffer| may_claim(buffer, cluster))
            || headroom.into_iter().any(|name| cluster.devices.serves(&name.as_str().into()))
            || cluster.unbound_pods().any(|pod| cluster.devices.are_needed_by(&pod.shape)))
}

fn may_claim(buffer: &CapacityBuffer, cluster: &Cluster) -> bool {
    let template = match &buffer.source {
        Some(BufferSource::PodTemplate(name)) => {
            cluster.pod_templates.get(&format!("{}/{name}", buffer.namespace))
        }
        Some(BufferSource::Scalable(it)) if cluster.idle_templates.contains_key(it.key.as_str()) => {
            cluster.idle_templates.get(it.key.as_str())
        }
        _ => return cluster.devices.pools().any(|pool| !pool.usage.holdings().is_empty()),
    };
    let pod = template.and_then(|it| it.admitted(cluster.admission()));
    pod.is_some_and(|pod| cluster.devices.are_needed_by(&pod.shape))
}

fn is_in_use(driver: &str, cluster: &Cluster) -> bool {
    cluster.devices.pools().any(|pool| pool.id.driver.as_str() == driver && !pool.usage.holdings().is_empty())
}

fn is_idle(node: &Node, cluster: &Cluster) -> bool {
    !cluster.pods_on(&node.name).iter().any(|pod| pod.is_workload())
}

fn declared_devices(config: &GroupConfig<'_>) -> Vec<Resource> {
    let mut declared = BTreeMap::new();
    config.descriptions().rev().for_each(|description| declared.extend(description.allocatable.clone()));
    Resources::from(&declared).devices().collect()
}

/// The devices that waiting pods or the policy's headroom ask for.
fn requested_devices(config: &GroupConfig<'_>, cluster: &Cluster) -> BTreeSet<Resource> {
    let mut devices: BTreeSet<_> =
        cluster.unbound_pods().flat_map(|pod| pod.shape.requests.devices()).collect();
    for entry in &config.policy.spec.headroom {
        devices.extend(Resources::from(&entry.requests).devices());
    }
    devices
}
