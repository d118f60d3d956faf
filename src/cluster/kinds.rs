//! How each watched kind enters the model.

use std::{collections::BTreeMap, convert::identity, sync::Arc};

use k8s_openapi::api::{
    apps::v1::ReplicaSet,
    batch::v1::Job,
    core::v1::{Namespace, ReplicationController},
};
use kube::{Resource, ResourceExt, api::ObjectMeta};
use serde::de::DeserializeOwned;

use super::watch::{ABSENT_RETRY, Availability, Collection, RARE_RETRY, Received, Tolerance};
use crate::model::{
    Change, Cluster, Labels, OwnerKind, Pod,
    decode::{
        BudgetObject, BufferObject, DaemonSetObject, DeploymentObject, LimitRangeObject, NodeObject,
        OwnerObject, PodGroupObject, PodObject, PodTemplateObject, PriorityClassObject, QuotaObject,
        RequestObject, RuntimeClassObject, Slim, StatefulSetObject, Unreadable, capacity_buffer,
        closed_budget, controller, decode, default_requests, deployment,
        devices::{
            self, ClaimTemplateObject, DeviceClaimObject, DeviceClassObject, ResourceSliceObject,
            TaintRuleObject,
        },
        disruption_budget, gang_size, idle_template, key_in, quota, stateful_set_controller,
        storage::{
            self, AttachmentObject, CapacityObject, ClaimObject, ClassObject, CsiNodeObject, DriverObject,
            VolumeObject,
        },
    },
};

/// What a kind is read for, which decides what happens if we may not read it.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Nothing is decided without the kind.
    Essential,
    /// Without the kind, volumes are not simulated.
    Storage,
    /// Without the kind, a template's pods are taken as they are written.
    Admission,
    /// Without Deployments no successor starts first, and without ResourceQuotas one may be refused.
    Surge,
    /// Without the kind, no ProvisioningRequest is met. The API server need not serve it.
    Provisioning,
    /// Without the kind, resource claims are not simulated. The API server need not serve it.
    Devices,
    /// Few clusters serve the kind, and without it there is nothing of that kind to take into account.
    Rare,
}

impl Purpose {
    pub(super) fn tolerance(self) -> Tolerance {
        let absent = match self {
            Self::Provisioning => Some(ABSENT_RETRY),
            Self::Devices | Self::Rare => Some(RARE_RETRY),
            _ => None,
        };
        Tolerance { absent, forbidden: self != Self::Essential }
    }
}

/// The pods whose bindings a change to the model may concern.
pub enum Affected {
    Pod(Arc<Pod>),
    /// A node has changed, and these are its pods.
    Node(Vec<Arc<Pod>>),
}

/// Does something for each kind that the model is made of.
pub trait KindVisitor {
    fn visit<K: ModelObject>(&mut self);
}

pub fn each_kind(visitor: &mut impl KindVisitor) {
    macro_rules! visit {
        ($($kind:ty),*) => {$(visitor.visit::<$kind>();)*};
    }
    visit!(PodObject, NodeObject, DaemonSetObject, BudgetObject, Slim<Namespace>);
    visit!(OwnerObject<ReplicaSet>, OwnerObject<ReplicationController>);
    visit!(OwnerObject<Job>, StatefulSetObject);
    visit!(ClaimObject, VolumeObject, ClassObject, AttachmentObject);
    visit!(CsiNodeObject, DriverObject, CapacityObject);
    visit!(LimitRangeObject, RuntimeClassObject, PriorityClassObject);
    visit!(DeploymentObject, QuotaObject);
    visit!(RequestObject, PodTemplateObject, BufferObject, PodGroupObject);
    visit!(DeviceClassObject, ResourceSliceObject, DeviceClaimObject, ClaimTemplateObject, TaintRuleObject);
}

/// A kind that the model is made of. To add one, implement this trait and name the kind in [`each_kind`].
pub trait ModelObject: Resource<DynamicType = ()> + DeserializeOwned + Send + 'static {
    const PURPOSE: Purpose = Purpose::Essential;
    /// A field selector for the objects that matter.
    const FIELDS: Option<&str> = None;
    /// Whether the probes must hear of every change, even of one that changes no plan.
    const IS_PROBED: bool = false;
    /// Whether the API server need only send the metadata.
    const IS_METADATA_ONLY: bool = false;

    fn key(metadata: &ObjectMeta) -> String {
        key_in(metadata)
    }

    /// What takes the place of an object that cannot be decoded. Most kinds need nothing, since a pod whose owner,
    /// claim or volume is missing keeps its node.
    fn stand_in(_object: &Unreadable) -> Option<Self> {
        None
    }

    /// Stores the stand-in for an object, and names the object among the unreadable ones.
    fn set_unreadable(cluster: &mut Cluster, object: &Unreadable) -> Change {
        let (kind, key) = (Self::kind(&()), Self::key(&object.metadata));
        let change = Self::set(cluster, &key, Self::stand_in(object));
        let problem = Some(format!("{kind} {object}"));
        change.max(put(cluster.unreadable.entry(kind.into()).or_default(), &key, problem))
    }

    /// The pods whose bindings a change to this object may concern.
    fn affected(_cluster: &Cluster, _key: &str) -> Option<Affected> {
        None
    }

    /// Stores an object in the model, or removes it when given `None`.
    fn set(cluster: &mut Cluster, key: &str, object: Option<Self>) -> Change;

    fn keys(cluster: &Cluster) -> Vec<String>;
}

/// Puts a decoded object into the model, under the given key.
pub(super) type StoreObject = Box<dyn FnOnce(&mut Cluster, &str) -> Change + Send>;

type Decoded = Result<(Received, StoreObject), Box<Unreadable>>;

/// A [`ModelObject`] kind as a value, so that the code that lists and watches is compiled once for all kinds.
pub(super) struct ModelKind {
    pub name: String,
    pub plural: String,
    pub collection: Collection,
    pub purpose: Purpose,
    pub is_probed: bool,
    pub key: fn(&ObjectMeta) -> String,
    pub decode: fn(&str) -> serde_json::Result<Decoded>,
    pub set_unreadable: fn(&mut Cluster, &Unreadable) -> Change,
    pub remove: fn(&mut Cluster, &str) -> Change,
    pub keys: fn(&Cluster) -> Vec<String>,
    pub affected: fn(&Cluster, &str) -> Option<Affected>,
}

impl ModelKind {
    pub(super) fn all() -> Vec<Self> {
        let mut kinds = Vec::new();
        each_kind(&mut kinds);
        kinds
    }

    /// Records whether the kind can be read. Only the kinds of storage and of devices need that record.
    pub(crate) fn set_availability(&self, cluster: &mut Cluster, availability: Availability) -> Change {
        let unavailable = match self.purpose {
            Purpose::Storage => &mut cluster.unreadable_storage,
            Purpose::Devices => &mut cluster.devices.unavailable,
            _ => return Change::None,
        };
        match availability {
            Availability::Readable => unavailable.remove(&self.plural).into(),
            Availability::Absent | Availability::Forbidden => unavailable.insert(self.plural.clone()).into(),
        }
    }
}

impl KindVisitor for Vec<ModelKind> {
    fn visit<K: ModelObject>(&mut self) {
        self.push(ModelKind {
            name: K::kind(&()).into(),
            plural: K::plural(&()).into(),
            collection: Collection {
                path: K::url_path(&(), None),
                label_selector: None,
                field_selector: K::FIELDS.map(Into::into),
                is_metadata_only: K::IS_METADATA_ONLY,
            },
            purpose: K::PURPOSE,
            is_probed: K::IS_PROBED,
            key: K::key,
            decode: decode_for_model::<K>,
            set_unreadable: K::set_unreadable,
            remove: |cluster, key| K::set(cluster, key, None),
            keys: K::keys,
            affected: K::affected,
        });
    }
}

fn decode_for_model<K: ModelObject>(json: &str) -> serde_json::Result<Decoded> {
    Ok(match decode::<K>(json)? {
        Ok(object) => {
            let received = Received::readable(K::key(object.meta()), object.meta());
            Ok((received, Box::new(|cluster, key| K::set(cluster, key, Some(object)))))
        }
        Err(unreadable) => Err(unreadable),
    })
}

/// Stores or removes a value, and reports whether that changed the map.
fn put<V: PartialEq>(map: &mut BTreeMap<String, V>, key: &str, value: Option<V>) -> Change {
    let changed = map.get(key) != value.as_ref();
    match value {
        Some(value) => map.insert(key.into(), value),
        None => map.remove(key),
    };
    changed.into()
}

impl ModelObject for PodObject {
    const FIELDS: Option<&str> = Some("status.phase!=Succeeded,status.phase!=Failed");

    fn key(metadata: &ObjectMeta) -> String {
        metadata.uid.clone().unwrap_or_default()
    }

    fn stand_in(object: &Unreadable) -> Option<Self> {
        Some(Self::standing_in(object))
    }

    fn affected(cluster: &Cluster, key: &str) -> Option<Affected> {
        cluster.pod(key).cloned().map(Affected::Pod)
    }

    fn set(cluster: &mut Cluster, key: &str, object: Option<Self>) -> Change {
        match object.and_then(|object| object.to_pod()) {
            Some(pod) => cluster.set_pod(pod),
            None => cluster.remove_pod(key),
        }
    }

    fn keys(cluster: &Cluster) -> Vec<String> {
        cluster.pod_uids().map(ToString::to_string).collect()
    }
}

impl ModelObject for NodeObject {
    const IS_PROBED: bool = true;

    fn stand_in(object: &Unreadable) -> Option<Self> {
        Some(Self::standing_in(object))
    }

    fn affected(cluster: &Cluster, key: &str) -> Option<Affected> {
        Some(Affected::Node(cluster.pods_on(key).to_vec()))
    }

    fn set(cluster: &mut Cluster, key: &str, object: Option<Self>) -> Change {
        put(&mut cluster.node_status, key, object.as_ref().map(NodeObject::to_node_status));
        match object {
            Some(object) => cluster.set_node(object.to_node()),
            None => cluster.remove_node(key),
        }
    }

    fn keys(cluster: &Cluster) -> Vec<String> {
        cluster.nodes().map(|(node, _)| node.name.to_string()).collect()
    }
}

impl ModelObject for DaemonSetObject {
    fn stand_in(object: &Unreadable) -> Option<Self> {
        Some(Self::standing_in(object))
    }

    fn set(cluster: &mut Cluster, key: &str, object: Option<Self>) -> Change {
        cluster.admit_daemon_set(key, object)
    }

    fn keys(cluster: &Cluster) -> Vec<String> {
        cluster.daemon_set_names().cloned().collect()
    }
}

impl ModelObject for BudgetObject {
    fn stand_in(object: &Unreadable) -> Option<Self> {
        Some(closed_budget(object))
    }

    fn set(cluster: &mut Cluster, key: &str, object: Option<Self>) -> Change {
        put(&mut cluster.budgets, key, object.as_ref().map(disruption_budget))
    }

    fn keys(cluster: &Cluster) -> Vec<String> {
        cluster.budgets.keys().cloned().collect()
    }
}

impl ModelObject for Slim<Namespace> {
    const IS_METADATA_ONLY: bool = true;

    fn set(cluster: &mut Cluster, key: &str, object: Option<Self>) -> Change {
        put(&mut cluster.namespaces, key, object.map(|object| Labels::from(object.labels())))
    }

    fn keys(cluster: &Cluster) -> Vec<String> {
        cluster.namespaces.keys().cloned().collect()
    }
}

impl ModelObject for RequestObject {
    const PURPOSE: Purpose = Purpose::Provisioning;

    fn set(cluster: &mut Cluster, key: &str, object: Option<Self>) -> Change {
        let request = object.and_then(Self::into_request).map(Arc::new);
        let is_new = request.as_ref().is_some_and(|request| request.conditions.is_empty());
        put(&mut cluster.requests, key, request).max(if is_new { Change::Urgent } else { Change::None })
    }

    fn keys(cluster: &Cluster) -> Vec<String> {
        cluster.requests.keys().cloned().collect()
    }
}

impl ModelObject for PodTemplateObject {
    const PURPOSE: Purpose = Purpose::Provisioning;

    fn set(cluster: &mut Cluster, key: &str, object: Option<Self>) -> Change {
        cluster.pod_templates.remove(key);
        cluster.pod_templates.extend(object.map(|object| (key.into(), object)));
        (!cluster.requests.is_empty() || !cluster.buffers.is_empty()).into()
    }

    fn keys(cluster: &Cluster) -> Vec<String> {
        cluster.pod_templates.keys().cloned().collect()
    }
}

impl ModelObject for BufferObject {
    const PURPOSE: Purpose = Purpose::Rare;

    fn set(cluster: &mut Cluster, key: &str, object: Option<Self>) -> Change {
        put(&mut cluster.buffers, key, object.and_then(capacity_buffer).map(Arc::new))
    }

    fn keys(cluster: &Cluster) -> Vec<String> {
        cluster.buffers.keys().cloned().collect()
    }
}

impl ModelObject for DeploymentObject {
    const PURPOSE: Purpose = Purpose::Surge;

    fn set(cluster: &mut Cluster, key: &str, object: Option<Self>) -> Change {
        let was_idle = cluster.idle_templates.remove(key).is_some();
        cluster.idle_templates.extend(object.as_ref().and_then(idle_template).map(|it| (key.into(), it)));
        let may_change_buffer = was_idle && !cluster.buffers.is_empty();
        put(&mut cluster.deployments, key, object.map(deployment)).max(may_change_buffer.into())
    }

    fn keys(cluster: &Cluster) -> Vec<String> {
        cluster.deployments.keys().cloned().collect()
    }
}

macro_rules! owners {
    ($($object:ty => $kind:ident by $convert:path),*) => {$(
        impl ModelObject for $object {
            fn key(metadata: &ObjectMeta) -> String {
                metadata.uid.clone().unwrap_or_default()
            }

            fn set(cluster: &mut Cluster, key: &str, object: Option<Self>) -> Change {
                let (owners, new) = (cluster.owners.entry(OwnerKind::$kind).or_default(), object.map($convert));
                let old = owners.remove(key);
                owners.extend(new.clone().map(|new| (key.into(), new)));
                (old != new).into()
            }

            fn keys(cluster: &Cluster) -> Vec<String> {
                let owners = cluster.owners.get(&OwnerKind::$kind).into_iter().flatten();
                owners.map(|(uid, _)| uid.to_string()).collect()
            }
        }
    )*};
}

owners!(
    OwnerObject<ReplicaSet> => ReplicaSet by controller,
    OwnerObject<ReplicationController> => ReplicationController by controller,
    OwnerObject<Job> => Job by controller,
    StatefulSetObject => StatefulSet by stateful_set_controller
);

/// Implements the trait for kinds that are kept in a plain map of the cluster.
macro_rules! mapped {
    ($purpose:ident: $($kind:ty => $($field:ident).+ by $convert:path),*) => {$(
        impl ModelObject for $kind {
            const PURPOSE: Purpose = Purpose::$purpose;

            fn set(cluster: &mut Cluster, key: &str, object: Option<Self>) -> Change {
                put(&mut cluster.$($field).+, key, object.map($convert))
            }

            fn keys(cluster: &Cluster) -> Vec<String> {
                cluster.$($field).+.keys().cloned().collect()
            }
        }
    )*};
}

mapped!(Storage:
    ClaimObject => storage.claims by storage::claim,
    VolumeObject => storage.volumes by storage::volume,
    ClassObject => storage.classes by storage::storage_class,
    AttachmentObject => storage.attachments by storage::attachment,
    CsiNodeObject => storage.drivers by storage::drivers,
    DriverObject => storage.tracks_capacity by storage::tracks_capacity,
    CapacityObject => storage.capacities by storage::capacity
);

mapped!(Surge: QuotaObject => quotas by quota);
mapped!(Devices: ClaimTemplateObject => devices.templates by devices::claim_template);
mapped!(Rare: TaintRuleObject => devices.taint_rules by devices::taint_rule, PodGroupObject => gang_sizes by gang_size);

/// Implements the trait for the kinds of `resource.k8s.io` that the model indexes.
macro_rules! indexed {
    ($($kind:ty => $set:ident by $convert:path, $keys:ident),*) => {$(
        impl ModelObject for $kind {
            const PURPOSE: Purpose = Purpose::Devices;

            fn set(cluster: &mut Cluster, key: &str, object: Option<Self>) -> Change {
                cluster.devices.$set(key, object.map($convert))
            }

            fn keys(cluster: &Cluster) -> Vec<String> {
                cluster.devices.$keys().map(ToString::to_string).collect()
            }
        }
    )*};
}

indexed!(
    DeviceClassObject => set_class by devices::device_class, class_names,
    ResourceSliceObject => set_slice by devices::resource_slice, slice_names,
    DeviceClaimObject => set_claim by devices::device_claim, claim_keys
);

macro_rules! admission {
    ($($kind:ty => $field:ident by $convert:path),*) => {$(
        impl ModelObject for $kind {
            const PURPOSE: Purpose = Purpose::Admission;

            fn set(cluster: &mut Cluster, key: &str, object: Option<Self>) -> Change {
                cluster.edit_admission(|admission| put(&mut admission.$field, key, object.map($convert)))
            }

            fn keys(cluster: &Cluster) -> Vec<String> {
                cluster.admission().$field.keys().cloned().collect()
            }
        }
    )*};
}

admission!(
    LimitRangeObject => limit_ranges by default_requests,
    RuntimeClassObject => runtime_classes by identity,
    PriorityClassObject => priority_classes by identity
);
