//! Infers groups from files alone. Each template gets one group, with the nodes that match the template.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use kube::ResourceExt;

use super::{Scenario, counted, first_few};
use crate::{
    api::{ClusterApiKind, NodeGroupTemplate, ProviderKind, names},
    cli::files::{Object, Packed},
    cloud,
    model::{Group, GroupId, Instance, InstanceState, decode::NodeObject},
    planner::{Access, GroupState},
};

impl Scenario {
    pub(super) fn infer_groups(&mut self, objects: &[Packed]) {
        let mut members = BTreeMap::<&str, Vec<Instance>>::new();
        let mut unmatched = Vec::new();
        for object in objects.iter().filter(|object| object.is::<NodeObject>()).map(Packed::unpack) {
            let matches = self
                .templates
                .iter()
                .filter_map(|(name, template)| Some((match_strength(template, &object)?, name)));
            match (matches.min_by_key(|(strength, _)| Reverse(*strength)), self.cluster.node(object.name())) {
                (Some((_, template)), Some(node)) => members.entry(template).or_default().push(Instance {
                    id: object.name().into(),
                    provider_id: None,
                    node_name: Some(object.name().into()),
                    launched: node.created,
                    state: InstanceState::Alive,
                    protected: false,
                    drift: None,
                }),
                _ => unmatched.push(object.name().to_owned()),
            }
        }
        for (name, template) in &self.templates {
            let provider = template.spec.provider.kind().unwrap_or(ProviderKind::Simulated);
            let id = GroupId::named_by(template).unwrap_or(GroupId { provider, name: name.clone() });
            let instances = members.remove(name.as_str()).unwrap_or_default();
            let empty = cloud::describe_offline(&id).unwrap_or_else(|| {
                self.notes.push(format!(
                    "template {name} counts as one group, without what its provider would say: --live asks it"
                ));
                // An atomic group would grow to whatever maximum is assumed here.
                Group { max_size: (!template.spec.atomic).then_some(100_000), ..Group::new(id) }
            });
            let group = Group { size: instances.len() as u32, instances, ..empty };
            let state = GroupState { group: Arc::new(group), ledger: Arc::default(), access: Access::Fresh };
            self.groups.insert(name.clone(), vec![state]);
        }
        self.unmatched_nodes = unmatched.len();
        if !unmatched.is_empty() && !self.templates.is_empty() {
            let (count, names) = (counted(unmatched.len(), "node"), first_few(&unmatched));
            self.notes.push(format!(
                "no template matches {count} ({names}): list a group's labels in spec.expectedNode.labels"
            ));
        }
    }
}

/// How strongly the node matches the template. What a provider wrote on the node beats any number of labels.
fn match_strength(template: &NodeGroupTemplate, node: &Object) -> Option<usize> {
    let metadata = &node.value["metadata"];
    let says = |field: &str, key: &str| metadata[field][key].as_str();
    let simulated =
        node.text("/spec/providerID").and_then(|id| id.strip_prefix("simulated://")?.split('/').next());
    if let Some(group) = simulated.or(says("labels", names::SIMULATED_GROUP)) {
        return (group == template.name_any()).then_some(usize::MAX);
    }
    let named = template.spec.provider.cluster_api.as_ref().filter(|spec| spec.name.is_some());
    if let (Some(spec), Some(owner)) = (named, says("annotations", "cluster.x-k8s.io/owner-name")) {
        // A MachineDeployment's sets are named after it.
        let group = match spec.kind {
            None | Some(ClusterApiKind::MachineDeployment) => owner.rsplit_once('-').map(|(group, _)| group),
            Some(_) => Some(owner),
        };
        let namespace =
            says("annotations", "cluster.x-k8s.io/cluster-namespace").or(spec.namespace.as_deref());
        if (group, namespace) == (spec.name.as_deref(), spec.namespace.as_deref()) {
            return Some(usize::MAX);
        }
    }
    let labels = &template.spec.expected_node.as_ref()?.labels;
    let has_all = labels.iter().all(|(key, value)| says("labels", key) == Some(value));
    (has_all && !labels.is_empty()).then_some(labels.len())
}
