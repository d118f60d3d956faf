//! What a new node of a group will be like.

use std::{cmp::Reverse, collections::BTreeMap, slice, time::Duration};

use super::{
    config::GroupConfig,
    daemons::expected_daemons,
    inventory::{Inventory, MachineState},
    learning::{SAME_FOR_ALL_TYPES, VaryingLabels, learn_from, least_of},
    slices::{self, ExpectedPools},
    taints::shared_first_taints,
    update::GroupUpdate,
    zones::Zones,
};
use crate::{
    api::{NodeDescription, Source, Time, names},
    model::{
        Cluster, DEFAULT_POD_SLOTS, Definition, Node, NodeFeature, Resource, Resources, Role, Symbol, Taint,
    },
    simulator::{CsiDrivers, NewNode},
};

/// A node of this age is assumed to have all the labels that its CSI drivers add.
const DRIVER_STARTUP: Duration = Duration::from_secs(300);

#[derive(Default)]
pub(crate) struct ExpectedNode {
    pub allocatable: BTreeMap<Resource, (i64, Source)>,
    pub labels: BTreeMap<Symbol, (Symbol, Source)>,
    /// The labels that only older nodes vouch for, and that the last node of the present definition did not have.
    pub doubtful_labels: Vec<Symbol>,
    pub taints: Vec<(Taint, Source)>,
    pub volume_limits: BTreeMap<Symbol, (u32, Source)>,
    pub pools: ExpectedPools,
    /// `None` while no source gives the node's CPU and memory.
    pub node: Option<NewNode>,
    /// `None` unless the group spans zones.
    pub zones: Option<Zones>,
    /// The hourly price, for reports. Decisions use the group's steady price.
    pub price: f64,
}

/// Sources are applied from strongest to weakest, and each fills in only what is still unknown.
impl ExpectedNode {
    pub(super) fn of(
        config: &GroupConfig<'_>,
        machines: &Inventory<'_>,
        update: &mut GroupUpdate,
        cluster: &Cluster,
        now: Time,
    ) -> Self {
        let live: Vec<_> = machines.nodes_in(MachineState::Ready).map(|node| &**node).collect();
        let sample = live.iter().copied().max_by_key(|node| (node.created, &node.name));
        let definition = &mut update.ledger.definition;
        let current: Vec<_> = live.iter().copied().filter(|node| definition.made(node.created)).collect();
        let varying = VaryingLabels::of(config, &live, definition);
        if let Some(node) = sample.filter(|node| definition.made(node.created)) {
            learn_from(node, now < node.created + DRIVER_STARTUP, &current, &varying, cluster, definition);
            update.problems.extend(difference(config, node, cluster));
        }
        let mut expected = Self::from_layers(config, definition, &varying, &live, &current, sample);

        let (is_mixed, devices) = (varying.has(names::INSTANCE_TYPE), &cluster.devices);
        expected.pools = slices::expect(config, [&live, &current], is_mixed, devices, definition);
        let pools = slices::to_pools(&expected.pools);
        if pools.iter().any(|pool| pool.is_of_gpus()) {
            // The GPUs that the instance type promises come from a DRA driver.
            let is_listed = |it: &Resource| definition.allocatable.contains_key(it.name());
            expected.allocatable.retain(|it, _| !(it.is_gpu() && devices.serves(it)) || is_listed(it));
        }
        let mut features = NodeFeature::SCHEDULED_BY.to_vec();
        features.retain(|it| !definition.missing_features.contains(it));
        features.push(NodeFeature::Other);

        let on_sample = sample.map_or(&[][..], |node| cluster.pods_on(&node.name));
        let static_pods = on_sample.iter().filter(|pod| pod.handling.role == Role::Mirror).cloned().collect();
        let csi = CsiDrivers {
            drivers: expected
                .volume_limits
                .iter()
                .map(|(driver, (limit, _))| (driver.clone(), Some(*limit)))
                .collect(),
            awaits_labels: sample.is_none_or(|node| now < node.created + DRIVER_STARTUP),
        };
        expected.node = expected.to_node().map(|node| {
            let node = Node { features, ..node };
            let daemons = expected_daemons(&node, sample, cluster, now);
            update.problems.extend(daemons.problems);
            NewNode::new(node, static_pods, daemons.pods.into_iter()).with(csi).with_pools(pools, devices)
        });
        expected.zones = expected.node.as_ref().and_then(|new| Zones::of(new, machines));
        expected
    }

    /// A new node in each zone that it may be in. There is none while the node's size is unknown.
    pub(crate) fn in_each_zone(&self) -> &[NewNode] {
        match (&self.zones, &self.node) {
            (Some(zones), _) => &zones.nodes,
            (None, node) => node.as_ref().map_or(&[], slice::from_ref),
        }
    }

    /// `live` are the group's ready nodes, `current` are those of its present definition, and `sample` is the newest.
    fn from_layers(
        config: &GroupConfig<'_>,
        learned: &Definition,
        varying: &VaryingLabels,
        live: &[&Node],
        current: &[&Node],
        sample: Option<&Node>,
    ) -> Self {
        let proved = Resources::from(&learned.allocatable);

        let mut expected = Self::default();
        config
            .template
            .spec
            .expected_node
            .iter()
            .for_each(|stated| expected.describe(stated, Source::Template));
        expected.describe(&config.cloud.tagged, Source::Provider);
        expected.labels.retain(|key, _| !learned.wrong_labels.contains(key.as_str()));
        let seen = sample.map(|node| varying.generalize(node)).unwrap_or_default();
        for (key, value, source) in varying.0.iter().cloned().chain(seen) {
            expected.label(key, value, source);
        }
        for (key, value, source) in outvoting_labels(current, varying) {
            expected.label(key, value, source);
        }
        for (key, value) in learned.labels.iter().filter(|_| sample.is_none()) {
            expected.label(key.as_str().into(), value.as_str().into(), Source::Learned);
        }
        if current.is_empty() && learned.sampled.is_some() {
            let doubtful = expected.labels.iter().filter(|(key, (value, source))| {
                *source == Source::LiveNode
                    && learned.labels.get(key.as_str()).is_none_or(|shown| shown != value.as_str())
            });
            expected.doubtful_labels = doubtful.map(|(key, _)| key.clone()).collect();
        }
        expected.inherit_taints(learned, live, sample);
        let is_mixed = varying.has(names::INSTANCE_TYPE);
        if is_mixed {
            let mut shared = Resources::default();
            for resource in &SAME_FOR_ALL_TYPES {
                // Until the present definition has launched a node, the older nodes are the best guide.
                let older = || least_of(resource, live).unwrap_or(0);
                shared.set(resource, Some(proved.get(resource)).filter(|it| *it > 0).unwrap_or_else(older));
            }
            expected.size(&shared, Source::Learned);
        } else {
            sample.iter().for_each(|node| expected.size(&node.allocatable, Source::LiveNode));
            expected.size(&proved, Source::Learned);
        }
        expected.describe(&config.cloud.instance_type, Source::InstanceType);
        if is_mixed {
            expected.inherit_shared_resources(config, live, &proved);
        }
        expected.raise_gpus(current, (!is_mixed).then_some(&proved));
        expected.allocatable.entry(Resource::Pods).or_insert((DEFAULT_POD_SLOTS, Source::Default));
        expected.label(names::OS.into(), "linux".into(), Source::Default);
        expected.label(names::ARCH.into(), "amd64".into(), Source::Default);
        if proved != Resources::default() {
            expected.cap(&proved, learned);
        }
        expected.cap_volumes(&learned.volume_limits);
        let is_startup = |key: &str| config.is_startup_taint(key) || learned.startup_taints.contains(key);
        expected.taints.retain(|(taint, _)| !is_startup(&taint.key));
        expected
    }

    /// For a group of mixed instance types, adds each resource that all nodes have, in the smallest amount seen.
    fn inherit_shared_resources(&mut self, config: &GroupConfig<'_>, live: &[&Node], proved: &Resources) {
        // MIG and time-slicing list a GPU under other names. Those count only if the next type is sure to have a GPU.
        let has_gpu = Resources::from(&config.cloud.instance_type.allocatable).has_gpu();
        let (seen, source) =
            live.first().map_or((proved, Source::Learned), |node| (&node.allocatable, Source::LiveNode));
        for (resource, amount) in seen.iter().filter(|(resource, _)| has_gpu || !resource.is_gpu()) {
            let least = least_of(&resource, live).unwrap_or(amount);
            if least > 0 {
                self.allocatable.entry(resource).or_insert((least, source));
            }
        }
    }

    /// Time-slicing lists each GPU several times under its own name, which neither tags nor instance types know.
    fn raise_gpus(&mut self, current: &[&Node], proved: Option<&Resources>) {
        let gpus = self
            .allocatable
            .iter_mut()
            .filter(|(it, (_, source))| it.is_gpu() && *source != Source::Template);
        for (resource, entry) in gpus {
            let live = least_of(resource, current).map(|least| (least, Source::LiveNode));
            let shown = live.or_else(|| Some((proved?.get(resource), Source::Learned)));
            if let Some(shown) = shown.filter(|(amount, _)| entry.0 > 0 && *amount > entry.0) {
                *entry = shown;
            }
        }
    }

    /// Adds the taints that the group's nodes are born with.
    fn inherit_taints(&mut self, learned: &Definition, live: &[&Node], sample: Option<&Node>) {
        let is_live = |taint: &Taint| sample.is_some_and(|node| node.taints.contains(taint));
        for taint in learned.taints.iter().map(Taint::from) {
            let source = if is_live(&taint) { Source::LiveNode } else { Source::Learned };
            self.taint(taint, source);
        }
        // Until the present definition has launched a node, the older nodes are the best guide. They say nothing of a
        // taint that the earlier definition listed, or that a script gave them before this process first saw them.
        let may_remain =
            |taint: &&Taint| is_live(taint) && learned.unlisted_taints.contains(taint.key.as_str());
        for taint in shared_first_taints(live).filter(|_| learned.sampled.is_none()).filter(may_remain) {
            self.taint(taint.clone(), Source::LiveNode);
        }
    }

    fn describe(&mut self, description: &NodeDescription, source: Source) {
        for (name, quantity) in &description.allocatable {
            let resource = Resource::from(name.as_str());
            let amount = resource.amount(*quantity);
            self.allocatable.entry(resource).or_insert((amount, source));
        }
        for (key, value) in &description.labels {
            self.label(key.as_str().into(), value.as_str().into(), source);
        }
        description.taints.iter().for_each(|taint| self.taint(taint.into(), source));
        for (driver, limit) in &description.volume_limits {
            self.volume_limits.entry(driver.as_str().into()).or_insert((u32::from(*limit), source));
        }
    }

    fn size(&mut self, resources: &Resources, source: Source) {
        for (resource, amount) in resources.iter() {
            self.allocatable.entry(resource).or_insert((amount, source));
        }
    }

    fn label(&mut self, key: Symbol, value: Symbol, source: Source) {
        if key.as_str() != names::HOSTNAME {
            self.labels.entry(key).or_insert((value, source));
        }
    }

    fn taint(&mut self, taint: Taint, source: Source) {
        if !taint.is_transient() && !self.taints.iter().any(|(known, _)| known.is_same_as(&taint)) {
            self.taints.push((taint, source));
        }
    }

    fn cap(&mut self, proved: &Resources, learned: &Definition) {
        for (resource, entry) in &mut self.allocatable {
            // A device that one node does not list may only have failed there.
            let is_unknown = resource.is_device()
                && proved.get(resource) == 0
                && !proved.has_other_gpu_than(resource)
                && !learned.absent_devices.contains(resource.name());
            if proved.get(resource) < entry.0 && !is_unknown {
                *entry = (proved.get(resource), Source::Learned);
            }
            if let Some(fewer) =
                learned.fewer_devices.get(resource.name()).filter(|it| (**it as i64) < entry.0)
            {
                *entry = (*fewer as i64, Source::Learned);
            }
        }
    }

    /// Lowers each volume limit to the one that a real node has shown, and adds the limits that were unknown.
    fn cap_volumes(&mut self, proved: &BTreeMap<String, u32>) {
        for (driver, limit) in proved {
            let entry = self.volume_limits.entry(driver.as_str().into()).or_insert((*limit, Source::Learned));
            if *limit < entry.0 {
                *entry = (*limit, Source::Learned);
            }
        }
    }

    /// What a new node takes of its policy's limits.
    pub(crate) fn resources(&self) -> Resources {
        self.node.as_ref().map_or_else(|| self.listed(), |new| new.node().allocatable.clone())
    }

    /// What a new node's price is estimated from. Several classes may select one GPU, which still counts once.
    pub(super) fn hardware(&self) -> Resources {
        let mut resources = self.listed();
        let pools = self.node.iter().flat_map(|new| &new.devices().pools).filter(|pool| pool.is_of_gpus());
        if !resources.has_gpu() {
            let gpus: usize = pools.map(|pool| pool.whole_devices()).sum();
            resources.set(&Resource::from("resource.k8s.io/gpu"), gpus as i64);
        }
        resources
    }

    /// What a new node will list as allocatable.
    fn listed(&self) -> Resources {
        let mut resources = Resources::default();
        self.allocatable.iter().for_each(|(resource, (amount, _))| resources.set(resource, *amount));
        resources
    }

    fn to_node(&self) -> Option<Node> {
        let allocatable = self.listed();
        (allocatable.get(&Resource::Cpu) > 0 && allocatable.get(&Resource::Memory) > 0).then(|| Node {
            labels: self.labels.iter().map(|(key, (value, _))| (key.clone(), value.clone())).collect(),
            taints: self.taints.iter().map(|(taint, _)| taint.clone()).collect(),
            allocatable,
            ..Node::default()
        })
    }
}

/// The labels that the two nodes before the newest share. The agent that adds one may only have failed on the newest.
fn outvoting_labels(current: &[&Node], varying: &VaryingLabels) -> Vec<(Symbol, Symbol, Source)> {
    if current.len() < 3 {
        return Vec::new();
    }
    let mut nodes = current.to_vec();
    let (newer, third, _) = nodes.select_nth_unstable_by_key(2, |node| Reverse((node.created, &node.name)));
    let second = newer.iter().min_by_key(|node| (node.created, &node.name));
    let (mut labels, others) =
        (varying.generalize(third), second.map(|it| varying.generalize(it)).unwrap_or_default());
    labels.retain(|label| others.contains(label));
    labels
}

/// The first way in which a real node falls short of `spec.expectedNode`.
fn difference(config: &GroupConfig<'_>, node: &Node, cluster: &Cluster) -> Option<String> {
    let stated = config.template.spec.expected_node.as_ref()?;
    let size = Resources::from(&stated.allocatable).iter().find_map(|(resource, amount)| {
        let real = node.allocatable.get(&resource);
        // Whether a missing device matters is decided in `devices`.
        (real < amount && (real > 0 || !resource.is_device()))
            .then(|| format!("it has {} {resource}, not {}", resource.show(real), resource.show(amount)))
    });
    let label = || {
        let mut labels = stated.labels.iter().filter(|(key, _)| *key != names::HOSTNAME);
        let (key, value) =
            labels.find(|(key, value)| node.labels.named(key).is_none_or(|real| real.as_str() != *value))?;
        Some(format!("it lacks the label {key}={value}"))
    };
    let taint = || {
        let taint = stated.taints.iter().map(Taint::from).find(|taint| {
            !taint.is_transient() && !config.is_startup_taint(&taint.key) && !node.taints.contains(taint)
        })?;
        Some(format!("it lacks the taint {taint}"))
    };
    let how =
        size.or_else(|| slices::shortfall(stated, node, &cluster.devices)).or_else(label).or_else(taint)?;
    Some(format!("node {} differs from spec.expectedNode: {how}", node.name))
}
