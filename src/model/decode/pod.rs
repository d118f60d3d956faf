//! From a Pod, or a pod template, to the model's pod.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use serde::Deserialize;

use super::{
    Condition, Unreadable, annotation, controller_of, created, metadata,
    pod_spec::PodSpec,
    requests::{ContainerStatus, Granted},
    serving::{PodIp, serving},
    time,
};
use crate::{
    api::{SurgeRecord, Time, is_label_value, names},
    model::{
        Handling, Identity, Interned, Labels, NodeFilter, Owner, OwnerKind, Pod, Protection, Resource, Role,
        SafeToEvict, Scheduling, Shape, Symbol, recent::Recent,
    },
};

/// A pod's owner can write the webhook's annotation too, and must not escape `drain.maxPodGracePeriod` by it.
const MAX_ADDED_GRACE_SECONDS: i64 = 300;

thread_local! {
    static IDENTITIES: Recent<Identity> = const { Recent::new() };
    static SHAPES: Recent<Shape> = const { Recent::new() };
    static HANDLINGS: Recent<Handling> = const { Recent::new() };
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct PodObject {
    #[serde(deserialize_with = "metadata")]
    pub metadata: ObjectMeta,
    pub(super) spec: PodSpec,
    status: PodStatus,
    #[serde(skip)]
    is_unreadable: bool,
}

/// A pod template. The API server does not check the rest of its metadata, and no controller copies that.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Template {
    metadata: TemplateMetadata,
    pub spec: PodSpec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct TemplateMetadata {
    labels: Option<BTreeMap<String, String>>,
    annotations: Option<BTreeMap<String, String>>,
}

impl Template {
    /// A pod with the name and the namespace of the object that holds the template.
    pub(crate) fn into_pod(self, holder: &ObjectMeta) -> PodObject {
        let TemplateMetadata { labels, annotations } = self.metadata;
        let (name, namespace) = (holder.name.clone(), holder.namespace.clone());
        let metadata = ObjectMeta { name, namespace, labels, annotations, ..ObjectMeta::default() };
        PodObject { metadata, spec: self.spec, ..PodObject::default() }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct PodStatus {
    phase: String,
    conditions: Vec<Condition>,
    nominated_node_name: Option<Symbol>,
    #[serde(rename = "podIPs")]
    pod_ips: Vec<PodIp>,
    start_time: Option<Time>,
    container_statuses: Vec<ContainerStatus>,
    init_container_statuses: Vec<ContainerStatus>,
}

impl PodObject {
    /// Stands in for a pod that cannot be decoded. Its size is unknown, so it fills its node.
    pub(crate) fn standing_in(pod: &Unreadable) -> Self {
        let mut spec = PodSpec::default();
        spec.node_name.clone_from(&pod.spec.node_name);
        let status = PodStatus { phase: pod.status.phase.clone(), ..PodStatus::default() };
        Self { metadata: pod.metadata.clone(), spec, status, is_unreadable: true }
    }

    /// The pod, or `None` if it has finished, since a finished pod holds no resources and blocks no removal.
    pub fn to_pod(&self) -> Option<Pod> {
        if ["Succeeded", "Failed"].contains(&self.status.phase.as_str()) {
            return None;
        }
        let metadata = &self.metadata;
        let identity = identity(metadata);
        let name = metadata.name.as_deref().unwrap_or_default();
        let (handling, scheduling) = (self.handling(&identity), self.scheduling());
        let mut shape = self.spec.shape(&identity, &self.granted());
        // Each DaemonSet pod names its own node, and would otherwise have a shape to itself.
        if handling.role == Role::Daemon && matches!(scheduling, Scheduling::Bound(_)) {
            shape.nodes = NodeFilter::default();
        }
        if self.is_unreadable {
            shape.requests.set(&Resource::Pods, i32::MAX.into());
        }
        let mounts = self.spec.volumes.iter().filter_map(|volume| volume.mount(&identity.namespace, name));
        let owner = handling.owner.as_ref().map(|owner| owner.uid.address());
        let size = (shape.requests.get(&Resource::Cpu), shape.requests.get(&Resource::Memory));
        Some(Pod {
            name: name.into(),
            uid: metadata
                .uid
                .as_deref()
                .map_or_else(|| format!("{}/{name}", identity.namespace).into(), Into::into),
            shape: SHAPES.with(|recent| recent.intern((owner, size), shape)),
            mounts: mounts.collect(),
            identity,
            handling: HANDLINGS.with(|recent| recent.intern(owner, handling)),
            scheduling,
            serving: serving(
                metadata,
                &self.spec,
                &self.status.phase,
                &self.status.conditions,
                &self.status.pod_ips,
            ),
            created: created(metadata),
            started: self.status.start_time,
            deadline: metadata.deletion_timestamp.as_ref().map(|deadline| time(deadline.0)),
        })
    }

    fn granted(&self) -> Granted<'_> {
        let status = &self.status;
        let is_infeasible =
            |it: &Condition| it.kind.as_str() == "PodResizePending" && it.reason.as_str() == "Infeasible";
        Granted {
            containers: [&status.container_statuses, &status.init_container_statuses],
            is_final: status.conditions.iter().any(is_infeasible),
        }
    }

    fn scheduling(&self) -> Scheduling {
        let named = |node: &Option<Symbol>| node.clone().filter(|node| !node.is_empty());
        let is_unschedulable = |condition: &Condition| {
            condition.kind.as_str() == "PodScheduled"
                && condition.status.as_str() == "False"
                && condition.reason.as_str() == "Unschedulable"
        };
        if let Some(node) = named(&self.spec.node_name) {
            Scheduling::Bound(node)
        } else if !self.spec.scheduling_gates.is_empty() {
            Scheduling::Gated
        } else if let Some(node) =
            named(&self.status.nominated_node_name).filter(|_| self.our_nomination().is_none())
        {
            Scheduling::Nominated(node)
        } else if self.status.conditions.iter().any(is_unschedulable) {
            Scheduling::Unschedulable
        } else {
            Scheduling::Queued
        }
    }

    fn our_nomination(&self) -> Option<&Symbol> {
        let is_ours = |node: &&Symbol| annotation(&self.metadata, names::NOMINATED) == Some(node);
        self.status.nominated_node_name.as_ref().filter(is_ours).filter(|_| self.spec.node_name.is_none())
    }

    fn handling(&self, identity: &Identity) -> Handling {
        let annotation = |key| annotation(&self.metadata, key).map(str::trim);
        let surge = annotation(names::SURGE).and_then(|text| surge(text, identity));
        let mut owners = self.metadata.owner_references.iter().flatten().map(owner);
        let former = || owners.find(|owner| surge.is_some() && owner.kind == OwnerKind::ReplicaSet);
        let owner = controller_of(&self.metadata).map(owner).or_else(former);
        let is_daemon = owner.as_ref().is_some_and(|owner| owner.kind == OwnerKind::DaemonSet)
            || annotation(names::DAEMON_POD) == Some("true");
        let expendable = annotation(names::SAFE_TO_EVICT_VOLUMES).unwrap_or_default();
        let mut local_volumes = self.spec.volumes.iter().filter(|volume| volume.is_on_local_disk());
        let request = names::CONSUMES_PROVISIONING_REQUEST.into_iter().find_map(annotation);
        let grace_seconds =
            self.metadata.deletion_grace_period_seconds.or(self.spec.termination_grace_period_seconds);
        let original_grace = annotation(names::ORIGINAL_GRACE_PERIOD).and_then(|text| text.parse().ok());
        let added_grace = self.spec.termination_grace_period_seconds.zip(original_grace);
        Handling {
            role: match annotation(names::MIRROR_POD) {
                Some(_) => Role::Mirror,
                None if is_daemon => Role::Daemon,
                None => Role::Workload,
            },
            owner,
            surge,
            is_in_gang: self.spec.scheduling_group(identity).is_some(),
            pod_group: self.spec.pod_group().map(|name| format!("{}/{name}", identity.namespace).into()),
            is_unreadable: self.is_unreadable,
            safe_to_evict: annotation(names::SAFE_TO_EVICT).and_then(safe_to_evict),
            do_not_disrupt: annotation(names::DO_NOT_DISRUPT).and_then(protection),
            local_volume: local_volumes
                .find(|volume| expendable.split(',').all(|name| name.trim() != volume.name))
                .map(|volume| volume.name.as_str().into()),
            evict_daemon: annotation(names::ENABLE_DAEMON_EVICTION).and_then(|text| text.parse().ok()),
            grace_seconds: grace_seconds.unwrap_or(30).clamp(0, u32::MAX.into()) as u32,
            added_grace_seconds: added_grace.map_or(0, |(now, original)| {
                now.saturating_sub(original).clamp(0, MAX_ADDED_GRACE_SECONDS) as u32
            }),
            scale_up_delay: annotation(names::POD_SCALE_UP_DELAY)
                .and_then(|text| text.parse().ok())
                .unwrap_or_default(),
            request: request.map(Symbol::from),
            has_preferences: self.spec.node_name.is_none() && self.spec.has_preferences(),
            nomination: self.our_nomination().cloned(),
            cleared_nomination: annotation(names::NOMINATED)
                .filter(|_| self.spec.node_name.is_none() && self.status.nominated_node_name.is_none())
                .map(Symbol::from),
        }
    }
}

fn identity(metadata: &ObjectMeta) -> Interned<Identity> {
    let namespace = metadata.namespace.as_deref().unwrap_or("default");
    let labels = metadata.labels.as_ref().unwrap_or(const { &BTreeMap::new() });
    let is_equal =
        |known: &Identity| known.namespace.as_str() == namespace && known.labels.are_those_of(labels);
    let build = || Identity { namespace: namespace.into(), labels: Labels::from(labels) };
    IDENTITIES.with(|recent| recent.intern_with((namespace, labels), is_equal, build))
}

/// Other projects have kinds with these names too, so the API group must match.
fn owner(reference: &OwnerReference) -> Owner {
    let group = reference.api_version.split_once('/').map_or("", |(group, _)| group);
    let kind = match (group, reference.kind.as_str()) {
        ("apps", "ReplicaSet") => OwnerKind::ReplicaSet,
        ("apps", "StatefulSet") => OwnerKind::StatefulSet,
        ("apps", "DaemonSet") => OwnerKind::DaemonSet,
        ("batch", "Job") => OwnerKind::Job,
        ("", "ReplicationController") => OwnerKind::ReplicationController,
        _ => OwnerKind::Custom,
    };
    Owner { kind, uid: reference.uid.as_str().into() }
}

/// A surge is over once the pod has its label again, whoever put that back.
fn surge(text: &str, identity: &Identity) -> Option<Box<SurgeRecord>> {
    let is_out = identity.labels.named(names::POD_TEMPLATE_HASH).is_none();
    serde_json::from_str(text)
        .ok()
        .filter(|record: &SurgeRecord| is_out && is_label_value(&record.template_hash))
        .map(Box::new)
}

/// Only the exact values allow an eviction, while "false" forbids one in any letter case.
fn safe_to_evict(text: &str) -> Option<SafeToEvict> {
    match text {
        "true" => Some(SafeToEvict::Yes),
        "on-completion" => Some(SafeToEvict::OnCompletion),
        _ => text.eq_ignore_ascii_case("false").then_some(SafeToEvict::No),
    }
}

/// Whoever set the annotation wanted protection, so a value that we cannot read protects the pod too.
fn protection(text: &str) -> Option<Protection> {
    (!text.eq_ignore_ascii_case("false")).then(|| text.parse().map_or(Protection::Always, Protection::For))
}
