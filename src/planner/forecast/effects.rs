//! What one pass changes, once all of its machines have come and gone.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Forecast, volumes};
use crate::{
    api::names,
    model::{Drivers, Group, GroupId, Instance, InstanceState, Ledger, Node, Pod, Role, Scheduling, Symbol},
    planner::{
        Access,
        context::PassContext,
        draft::Draft,
        groups::{GroupView, MachineState},
        scale_down::Decisions,
    },
    simulator::{HostId, NewDevices, allocate_claims},
};

/// A new machine counts as this old, so that it is not taken to be still starting.
const MACHINE_AGE: Duration = Duration::from_secs(24 * 3600);

pub(super) struct Effects {
    groups: BTreeMap<GroupId, GroupEffects>,
    gone: FxHashSet<Symbol>,
    /// The pods that go to a node that exists.
    bindings: Vec<(Arc<Pod>, Symbol)>,
}

struct GroupEffects {
    /// The group without the machines that go.
    group: Group,
    is_resized: bool,
    ledger: Ledger,
    new_nodes: Vec<NewNode>,
}

struct NewNode {
    node: Arc<Node>,
    drivers: Drivers,
    devices: Arc<NewDevices>,
    /// DaemonSet pods too.
    pods: Vec<Arc<Pod>>,
}

impl Effects {
    pub(super) fn of(context: &PassContext<'_>, draft: &Draft<'_>, decisions: &Decisions) -> Self {
        let nodes = context.cluster.nodes().map(|(node, _)| node);
        let leaving = nodes.filter(|node| context.inputs.is_leaving(node));
        let ending = context.groups.iter().flat_map(|group| group.machines.nodes_in(MachineState::Leaving));
        let removed = decisions.removals.iter().map(|(_, removal)| &removal.node);
        let mut gone: FxHashSet<_> =
            leaving.chain(ending).chain(removed).map(|node| node.name.clone()).collect();
        // The draft has a planned host in the place of a node that is still starting.
        let arriving = draft.arrivals().iter().filter(|it| !draft.is_real(it.host));
        let starting = arriving.clone().filter_map(|it| Some(it.arrival(&context.groups).node?.name.clone()));
        let (starting, arriving): (FxHashSet<_>, Vec<_>) =
            (starting.collect(), arriving.map(|it| it.host).collect());

        // The draft has also moved the pods of unneeded nodes that may not go yet.
        let pods_on = |host: HostId| -> Vec<_> {
            let has_no_node =
                |pod: &Pod| pod.node().is_none_or(|it| gone.contains(it) || starting.contains(it));
            let placed = draft.simulation.host(host).placed().iter().filter(|pod| !pod.is_placeholder());
            placed.filter(|pod| pod.handling.role != Role::Workload || has_no_node(pod)).cloned().collect()
        };
        let real = (0..draft.simulation.host_count()).map(HostId).filter(|host| draft.is_real(*host));
        let bindings = real.flat_map(|host| {
            let name = &draft.simulation.host(host).node.name;
            pods_on(host)
                .into_iter()
                .filter(|_| !gone.contains(name))
                .map(|pod| (pod, name.clone()))
                .collect::<Vec<_>>()
        });
        let groups = context.groups.iter().map(|group| {
            let arriving = arriving.iter().filter(|host| draft.group_of(**host) == Some(group.index));
            let drivers = group.expected.node.as_ref().map(|new| &new.csi().drivers);
            let new_nodes =
                draft.additions(group).all().iter().flatten().chain(arriving).map(|host| NewNode {
                    node: draft.simulation.host(*host).node.clone(),
                    drivers: drivers.cloned().unwrap_or_default(),
                    devices: group
                        .expected
                        .node
                        .as_ref()
                        .map(|new| new.devices().clone())
                        .unwrap_or_default(),
                    pods: pods_on(*host),
                });
            (group.cloud.id.clone(), GroupEffects::of(group, new_nodes.collect(), &gone, draft))
        });
        let (groups, bindings) = (groups.collect(), bindings.collect());
        gone.extend(starting);
        Self { groups, gone, bindings }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.gone.is_empty()
            && self.bindings.is_empty()
            && self.groups.values().all(|it| it.new_nodes.is_empty() && !it.is_resized)
    }

    pub(super) fn apply(mut self, forecast: &mut Forecast) {
        let mut displaced = FxHashMap::default();
        for name in &self.gone {
            for pod in forecast.cluster.pods_on(name).to_vec() {
                forecast.cluster.remove_pod(&pod.uid);
                forecast.cluster.devices.release_claims_of(&pod.uid);
                displaced.extend(pod.is_workload().then(|| (pod.uid.clone(), pod)));
            }
            forecast.cluster.remove_node(name);
            forecast.cluster.devices.remove_slices_of(name);
        }
        forecast.moved_pods.extend(displaced.keys().cloned());
        for effects in self.groups.values_mut() {
            for new in std::mem::take(&mut effects.new_nodes) {
                let name = add_node(&new, &mut effects.group, forecast);
                self.bindings.extend(new.pods.into_iter().map(|pod| (pod, name.clone())));
            }
        }
        for (pod, node) in self.bindings {
            displaced.remove(&pod.uid);
            // All new nodes of a group share one DaemonSet pod in the draft.
            let is_shared = pod.handling.role != Role::Workload;
            let uid = if is_shared { format!("{}/{node}", pod.uid).into() } else { pod.uid.clone() };
            let pod = Pod { uid, scheduling: Scheduling::Bound(node), ..Pod::clone(&pod) };
            volumes::provision(&pod, &mut forecast.cluster);
            forecast.cluster.devices.release_claims_of(&pod.uid);
            forecast.cluster.set_pod(pod);
        }
        allocate_claims(&mut forecast.cluster);
        for pod in displaced.into_values() {
            forecast.cluster.set_pod(Pod { scheduling: Scheduling::Unschedulable, ..Pod::clone(&pod) });
        }
        for state in forecast.groups_mut() {
            if let Some(effects) = self.groups.get(&state.group.id) {
                (state.group, state.ledger) =
                    (Arc::new(effects.group.clone()), Arc::new(effects.ledger.clone()));
                state.access = if state.access == Access::Changing { Access::Fresh } else { state.access };
            }
        }
    }
}

impl GroupEffects {
    fn of(
        view: &GroupView<'_>,
        new_nodes: Vec<NewNode>,
        gone: &FxHashSet<Symbol>,
        draft: &Draft<'_>,
    ) -> Self {
        let (mut instances, mut size) = (Vec::new(), draft.planned_size(view));
        let is_replaced = |node: &Node| {
            view.arrivals.iter().any(|it| !it.is_usable && it.node.is_some_and(|it| it.name == node.name))
        };
        for machine in view.machines.iter() {
            if machine.state == MachineState::Lost
                || machine.node.is_some_and(|node| gone.contains(&node.name))
            {
                size = size.saturating_sub(machine.counts_toward_size().into());
            } else if machine.node.is_some_and(|node| !is_replaced(node)) {
                instances.extend(machine.instance.cloned());
            }
        }
        let group = Group { size, instances, launch_error: None, other_rollout: None, ..view.cloud.clone() };
        let ledger = Ledger {
            orders: Vec::new(),
            last_scale_up: None,
            unplanned_pause: None,
            swap_pause: None,
            ..view.ledger.clone()
        };
        Self { is_resized: size != view.cloud.size, group, ledger, new_nodes }
    }
}

/// Returns the node's name.
fn add_node(new: &NewNode, group: &mut Group, forecast: &mut Forecast) -> Symbol {
    forecast.added_nodes += 1;
    // A real node's name has no space, and a planned host's begins with "new".
    let id = format!("added node {}", forecast.added_nodes);
    let name = Symbol::from(id.as_str());
    let mut node =
        Node { name: name.clone(), uid: id.clone(), created: forecast.start, ..Node::clone(&new.node) };
    node.labels.set(names::HOSTNAME.into(), name.clone());
    node.allocatable -= &new.devices.counts;
    forecast.cluster.set_node(node);
    forecast.cluster.devices.add_slices_of(&name, &new.devices.pools);
    forecast.cluster.storage.drivers.insert(id.clone(), new.drivers.clone());
    group.instances.push(Instance {
        id: id.clone(),
        provider_id: None,
        node_name: Some(id),
        launched: forecast.start - MACHINE_AGE,
        state: InstanceState::Alive,
        protected: false,
        drift: None,
    });
    name
}
