//! Converts Cluster API's objects into groups.

use std::collections::{BTreeMap, HashMap};

use chrono::Utc;
use kube::{
    ResourceExt,
    api::ListParams,
    core::{Selector, SelectorExt},
};

use super::{
    annotations::Annotations,
    machine::Machine,
    management::Management,
    objects::{Infrastructure, Object, Reference, Scalable, ScalableSpec, field, is_owned_by},
};
use crate::{
    api::{ClusterApiKind, names},
    cloud::node_groups::{ProviderError, Result},
    model::{Fault, Group, GroupId, Instance, InstanceState, decode::annotation},
};

const REVISION: &str = "machinedeployment.clusters.x-k8s.io/revision";
/// Cluster API's AWS provider passes a pool's size on to AWS, and never reads `delete-machine`.
const POOLS_THAT_IGNORE_DELETE_MACHINE: [&str; 3] =
    ["AWSMachinePool", "AWSManagedMachinePool", "ROSAMachinePool"];

/// The Machines, MachineSets, infrastructure templates and Clusters of one group, or of all groups in a namespace.
#[derive(Default)]
pub(super) struct Related {
    machines: Vec<Machine>,
    sets: Vec<Object>,
    infrastructure: HashMap<Reference, Result<Infrastructure>>,
    /// By the name of a Cluster: whether it is paused.
    pub paused_clusters: HashMap<String, Result<bool>>,
}

impl Management {
    /// Selects a group's Machines. An empty selector would match every Machine, so the name label replaces it.
    pub(super) fn selector(&self, scalable: &Scalable) -> Selector {
        let stated =
            scalable.spec.as_ref().ok().and_then(|spec| Selector::try_from(spec.selector.clone()).ok());
        let stated = stated.filter(|selector| !selector.selects_all());
        stated.unwrap_or_else(|| {
            Selector::from_iter([(self.name_label(scalable.kind), scalable.name().to_owned())])
        })
    }

    fn name_label(&self, kind: ClusterApiKind) -> String {
        self.key(match kind {
            ClusterApiKind::MachineDeployment => "deployment-name",
            ClusterApiKind::MachineSet => "set-name",
            ClusterApiKind::MachinePool => "pool-name",
        })
    }

    pub(super) async fn related(&self, namespace: &str, selector: Option<&Selector>) -> Result<Related> {
        let machines = selector.map_or_else(ListParams::default, |it| ListParams::default().labels_from(it));
        Ok(Related {
            machines: self.machines(Some(namespace)).await?.list(&machines).await?.items,
            sets: self.list("MachineSet", Some(namespace), &ListParams::default()).await?,
            ..Related::default()
        })
    }

    /// Selectors may overlap, so a Machine that names another group as its own is left out.
    pub(super) fn members<'a>(&self, scalable: &Scalable, related: &'a Related) -> Vec<&'a Machine> {
        let (selector, label) = (self.selector(scalable), self.name_label(scalable.kind));
        let is_member = |machine: &&Machine| {
            // A name too long for a label's value is stored as a hash.
            let named = machine.labels().get(&label).filter(|_| scalable.name().len() <= 63);
            machine.metadata.namespace.as_deref() == Some(scalable.namespace())
                && selector.matches(machine.labels())
                && named.is_none_or(|name| name == scalable.name())
                && is_owned_by(&machine.metadata, scalable.kind.as_str(), scalable.name()) != Some(false)
        };
        related.machines.iter().filter(is_member).collect()
    }

    /// One group, with the objects that it was made from.
    pub(super) async fn read_one(&self, scalable: &Scalable) -> Result<(Group, Related)> {
        let mut related = self.related(scalable.namespace(), Some(&self.selector(scalable))).await?;
        Ok((self.group(scalable, &mut related).await?, related))
    }

    pub(super) async fn group(&self, scalable: &Scalable, related: &mut Related) -> Result<Group> {
        let id = GroupId::cluster_api(scalable.kind, scalable.namespace(), scalable.name());
        let mut group = Group::new(id.through_secret(self.secret.as_deref()));
        let spec = match &scalable.spec {
            Ok(spec) => spec,
            Err(problem) => return Ok(Group { fault: Some(Fault::Invalid(problem.clone())), ..group }),
        };
        let infrastructure =
            self.infrastructure(scalable.namespace(), &spec.template.spec.infrastructure_ref, related).await;
        self.list_instances(&mut group, scalable, spec, related);
        group.size_manager = Some(scalable.size_manager());
        group.shrink_blocker = group.shrink_blocker.take().or_else(|| self.rollout(scalable, related));
        let machine = &spec.template.spec;
        let kind = machine.infrastructure_ref.kind.as_str();
        if POOLS_THAT_IGNORE_DELETE_MACHINE.contains(&kind) {
            let why = format!(
                "its {kind} lets AWS choose which machine goes, so it only grows: use a MachineDeployment to have nodes removed"
            );
            group.warnings.push(group.shrink_blocker.insert(why).clone());
        }
        self.allow_shrinking(&mut group, scalable, related);
        let bootstrap =
            machine.bootstrap.pointer("/configRef/name").and_then(|name| name.as_str()).unwrap_or_default();
        group.launch_config = format!("{} {bootstrap} {}", machine.infrastructure_ref.name, machine.version);
        let unreadable = infrastructure.map(|it| group.instance_type = it.into()).err();
        let none = BTreeMap::new();
        let values = scalable.metadata.annotations.as_ref().unwrap_or(&none);
        Annotations { api_group: &self.api_group, values, warnings: Vec::new() }.describe(&mut group, spec);
        let pause = match self.is_paused(scalable, related).await {
            Ok(is_paused) => is_paused.then_some(Fault::Paused),
            Err(error) => Some(Fault::Unreadable(format!("its Cluster cannot be read: {error}"))),
        };
        group.fault = group.fault.take().or(pause);
        if let Some(error) = unreadable {
            let problem = format!("its infrastructure template cannot be read: {error}");
            let is_transient = !matches!(error, ProviderError::Refused(_));
            // Without permission to read the template, the annotations or a live node can describe the node.
            let is_needed = group.size == 0 && !group.tagged.allocatable.contains_key("cpu");
            group.warnings.extend((is_transient || is_needed).then(|| problem.clone()));
            group.fault = group.fault.take().or(is_transient.then_some(Fault::Unreadable(problem)));
        }
        if scalable.metadata.deletion_timestamp.is_some() {
            group.fault = Some(Fault::Paused);
        } else if scalable.belongs_to_deployment() {
            group.fault = Some(Fault::Invalid(
                "this MachineSet belongs to a MachineDeployment: name that instead".into(),
            ));
        }
        Ok(group)
    }

    /// A MachineSet ends marked Machines first, then unhealthy ones and those without a node, and only then the rest.
    /// So if a Machine is created just as its order is cancelled, no healthy node goes in its place. What a MachinePool
    /// ends is up to its infrastructure provider.
    fn allow_shrinking(&self, group: &mut Group, scalable: &Scalable, related: &Related) {
        let (now, machines) = (Utc::now(), self.members(scalable, related));
        let is_predictable = scalable.kind != ClusterApiKind::MachinePool
            && group.shrink_blocker.is_none()
            && !machines.iter().any(|it| it.is_preferred_for_deletion(now));
        group.shrinks_by_count = true;
        // A Machine that is being deleted keeps its place in the size, so its successor is not missing yet.
        let is_deleting = machines.iter().any(|it| it.metadata.deletion_timestamp.is_some());
        (group.can_cancel, group.overlaps_terminations) = (is_predictable && !is_deleting, is_predictable);
    }

    fn list_instances(&self, group: &mut Group, scalable: &Scalable, spec: &ScalableSpec, related: &Related) {
        let machines = self.members(scalable, related);
        // Cluster API does not finish deleting a paused Machine.
        let listed = |machine: &&Machine| Instance {
            protected: self.has_pause_annotation(&machine.metadata),
            ..machine.to_instance()
        };
        group.instances = machines.iter().map(listed).collect();
        group.names_nodes = true;
        if machines.is_empty() && !spec.provider_ids.is_empty() {
            group.names_nodes = false;
            group.instances = self.bare_instances(group, &spec.provider_ids);
            group.shrink_blocker =
                Some("its MachinePool has no Machines, so the one to remove cannot be named".into());
        }
        let is_foreign = |machine: &&&Machine| {
            machine.metadata.deletion_timestamp.is_none()
                && self.delete_annotation(machine).is_some_and(|by| by != names::MANAGER)
        };
        if let Some(machine) = machines.iter().find(is_foreign) {
            group.shrink_blocker =
                Some(format!("Machine {} is marked for deletion, and would go instead", machine.name_any()));
        }
        group.size = spec.replicas.unwrap_or(group.launched());
        // Once the size is lowered, the annotated Machines count as leaving, even before Cluster API deletes them.
        let surplus = group.launched().saturating_sub(group.size) as usize;
        let is_ours = |machine: &Machine| self.delete_annotation(machine) == Some(names::MANAGER);
        let annotated = group
            .instances
            .iter_mut()
            .zip(machines)
            .filter(|(it, machine)| it.state != InstanceState::Leaving && is_ours(machine));
        for (instance, _) in annotated.take(surplus) {
            instance.state = InstanceState::Leaving;
            group.awaiting_termination.insert(instance.id.clone());
        }
    }

    /// A pool without Machines records no launch times, so each instance counts as launched when it was first seen.
    fn bare_instances(&self, group: &Group, provider_ids: &[String]) -> Vec<Instance> {
        let mut first_seen = self.first_seen.lock();
        let known = first_seen.entry(group.id.clone()).or_default();
        known.retain(|id, _| provider_ids.contains(id));
        let instance = |id: &String| Instance {
            id: id.clone(),
            provider_id: Some(id.clone()),
            node_name: None,
            launched: *known.entry(id.clone()).or_insert_with(Utc::now),
            state: InstanceState::Alive,
            protected: true,
            drift: None,
        };
        provider_ids.iter().map(instance).collect()
    }

    /// The MachineSets of a MachineDeployment that have replicas.
    pub(super) fn live_sets<'a>(&self, scalable: &Scalable, related: &'a Related) -> Vec<&'a Object> {
        if scalable.kind != ClusterApiKind::MachineDeployment {
            return Vec::new();
        }
        let selector = self.selector(scalable);
        let is_own = |set: &&Object| {
            is_owned_by(&set.metadata, scalable.kind.as_str(), scalable.name())
                .unwrap_or_else(|| selector.matches(set.labels()))
        };
        let has_replicas = |set: &&Object| {
            ["spec", "status"].iter().any(|part| set.data[part]["replicas"].as_u64() > Some(0))
        };
        related.sets.iter().filter(is_own).filter(has_replicas).collect()
    }

    /// In mid-rollout, Cluster API decides which MachineSet a lower size shrinks.
    fn rollout(&self, scalable: &Scalable, related: &Related) -> Option<String> {
        let live = self.live_sets(scalable, related);
        let revision = annotation(&scalable.metadata, REVISION);
        let is_old = |set: &&Object| {
            annotation(&set.metadata, REVISION).zip(revision).is_some_and(|(its, ours)| its != ours)
        };
        (live.len() > 1 || live.iter().any(is_old)).then(|| "its MachineDeployment is in mid-rollout".into())
    }

    async fn infrastructure(
        &self,
        namespace: &str,
        reference: &Reference,
        related: &mut Related,
    ) -> Result<Infrastructure> {
        if reference.name.is_empty() {
            return Ok(Infrastructure::default());
        }
        if !related.infrastructure.contains_key(reference) {
            let read = async {
                let object = self.api_for(reference, namespace).await?.get(&reference.name).await?;
                field(&object, "status").map_err(ProviderError::Refused)
            };
            related.infrastructure.insert(reference.clone(), read.await);
        }
        related.infrastructure[reference].clone()
    }
}
