//! How each watched kind enters the model.

use std::{collections::BTreeMap, convert::identity, fmt::Debug, sync::Arc};

use k8s_openapi::api::{
    apps::v1::{ReplicaSet, StatefulSet},
    batch::v1::Job,
    core::v1::{LimitRange, Namespace, PersistentVolume, PersistentVolumeClaim, ReplicationController},
    node::v1::RuntimeClass,
    policy::v1::PodDisruptionBudget,
    scheduling::v1::PriorityClass,
    storage::v1::{CSIDriver, CSINode, CSIStorageCapacity, StorageClass, VolumeAttachment},
};
use kube::{Resource, ResourceExt, api::PartialObjectMeta};
use serde::de::DeserializeOwned;

use super::key_of;
use crate::model::{
    Change, Cluster, Labels, OwnerKind, Pod,
    decode::{
        DaemonSetObject, NodeObject, PodObject, PodTemplateObject, RequestObject, default_requests,
        disruption_budget, storage,
    },
};

/// What a kind is read for, and so what happens where we may not read it.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Nothing is decided without it.
    Essential,
    /// Without it, volumes are not simulated.
    Storage,
    /// Without it, a template's pods are taken as they are written.
    Admission,
    /// Without it, no ProvisioningRequest is met. The API server need not serve it.
    Provisioning,
}

pub enum Bearing {
    Pod(Arc<Pod>),
    /// With its pods.
    Node(Vec<Arc<Pod>>),
}

/// Does something for each kind that the model is made of.
pub trait KindVisitor {
    fn visit<K: Modelled>(&mut self);
}

pub fn each_kind(visitor: &mut impl KindVisitor) {
    macro_rules! visit {
        ($($kind:ty),*) => {$(visitor.visit::<$kind>();)*};
    }
    visit!(PodObject, NodeObject, DaemonSetObject, PodDisruptionBudget, PartialObjectMeta<Namespace>);
    visit!(PartialObjectMeta<ReplicaSet>, PartialObjectMeta<ReplicationController>);
    visit!(PartialObjectMeta<Job>, PartialObjectMeta<StatefulSet>);
    visit!(PersistentVolumeClaim, PersistentVolume, StorageClass, VolumeAttachment);
    visit!(CSINode, CSIDriver, CSIStorageCapacity);
    visit!(LimitRange, RuntimeClass, PriorityClass);
    visit!(RequestObject, PodTemplateObject);
}

pub trait Modelled:
    Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + Sync + 'static
{
    const PURPOSE: Purpose = Purpose::Essential;
    /// A field selector for the objects that matter.
    const FIELDS: Option<&str> = None;
    /// Whether the probes must hear of every change, even of one that changes no plan.
    const IS_PROBED: bool = false;

    fn key(&self) -> String {
        key_of(self)
    }

    /// What a change to this object means to the bindings.
    fn bearing(_cluster: &Cluster, _key: &str) -> Option<Bearing> {
        None
    }

    fn set(cluster: &mut Cluster, key: &str, object: Option<Self>) -> Change;

    fn keys(cluster: &Cluster) -> Vec<String>;

    /// Records whether we may read a kind that is not essential.
    fn set_readable(cluster: &mut Cluster, is_readable: bool) -> Change {
        let (kinds, kind) = (&mut cluster.unreadable_storage, Self::plural(&()).into_owned());
        (Self::PURPOSE == Purpose::Storage
            && if is_readable { kinds.remove(&kind) } else { kinds.insert(kind) })
        .into()
    }
}

fn put<V: PartialEq>(map: &mut BTreeMap<String, V>, key: &str, value: Option<V>) -> Change {
    let changed = map.get(key) != value.as_ref();
    match value {
        Some(value) => map.insert(key.into(), value),
        None => map.remove(key),
    };
    changed.into()
}

impl Modelled for PodObject {
    const FIELDS: Option<&str> = Some("status.phase!=Succeeded,status.phase!=Failed");

    fn key(&self) -> String {
        self.uid().unwrap_or_default()
    }

    fn bearing(cluster: &Cluster, key: &str) -> Option<Bearing> {
        cluster.pod(key).cloned().map(Bearing::Pod)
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

impl Modelled for NodeObject {
    const IS_PROBED: bool = true;

    fn bearing(cluster: &Cluster, key: &str) -> Option<Bearing> {
        Some(Bearing::Node(cluster.pods_on(key).to_vec()))
    }

    fn set(cluster: &mut Cluster, key: &str, object: Option<Self>) -> Change {
        put(&mut cluster.vitals, key, object.as_ref().map(NodeObject::to_vitals));
        match object {
            Some(object) => cluster.set_node(object.to_node()),
            None => cluster.remove_node(key),
        }
    }

    fn keys(cluster: &Cluster) -> Vec<String> {
        cluster.nodes().map(|(node, _)| node.name.to_string()).collect()
    }
}

impl Modelled for DaemonSetObject {
    fn set(cluster: &mut Cluster, key: &str, object: Option<Self>) -> Change {
        cluster.admit_daemon_set(key, object)
    }

    fn keys(cluster: &Cluster) -> Vec<String> {
        cluster.daemon_set_names().cloned().collect()
    }
}

impl Modelled for PodDisruptionBudget {
    fn set(cluster: &mut Cluster, key: &str, object: Option<Self>) -> Change {
        put(&mut cluster.budgets, key, object.as_ref().map(disruption_budget))
    }

    fn keys(cluster: &Cluster) -> Vec<String> {
        cluster.budgets.keys().cloned().collect()
    }
}

impl Modelled for PartialObjectMeta<Namespace> {
    fn set(cluster: &mut Cluster, key: &str, object: Option<Self>) -> Change {
        put(&mut cluster.namespaces, key, object.map(|object| Labels::from(object.labels())))
    }

    fn keys(cluster: &Cluster) -> Vec<String> {
        cluster.namespaces.keys().cloned().collect()
    }
}

impl Modelled for RequestObject {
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

impl Modelled for PodTemplateObject {
    const PURPOSE: Purpose = Purpose::Provisioning;

    fn set(cluster: &mut Cluster, key: &str, object: Option<Self>) -> Change {
        cluster.pod_templates.remove(key);
        cluster.pod_templates.extend(object.map(|object| (key.into(), object)));
        (!cluster.requests.is_empty()).into()
    }

    fn keys(cluster: &Cluster) -> Vec<String> {
        cluster.pod_templates.keys().cloned().collect()
    }
}

/// Of a controller, decisions need to know only that it exists.
macro_rules! owners {
    ($($kind:ident),*) => {$(
        impl Modelled for PartialObjectMeta<$kind> {
            fn key(&self) -> String {
                self.uid().unwrap_or_default()
            }

            fn set(cluster: &mut Cluster, key: &str, object: Option<Self>) -> Change {
                let uids = cluster.owners.entry(OwnerKind::$kind).or_default();
                if object.is_some() { uids.insert(key.into()) } else { uids.remove(key) }.into()
            }

            fn keys(cluster: &Cluster) -> Vec<String> {
                cluster.owners.get(&OwnerKind::$kind).into_iter().flatten().map(ToString::to_string).collect()
            }
        }
    )*};
}

owners!(ReplicaSet, ReplicationController, Job, StatefulSet);

macro_rules! storage {
    ($($kind:ty => $field:ident by $convert:path),*) => {$(
        impl Modelled for $kind {
            const PURPOSE: Purpose = Purpose::Storage;

            fn set(cluster: &mut Cluster, key: &str, object: Option<Self>) -> Change {
                put(&mut cluster.storage.$field, key, object.map($convert))
            }

            fn keys(cluster: &Cluster) -> Vec<String> {
                cluster.storage.$field.keys().cloned().collect()
            }
        }
    )*};
}

storage!(
    PersistentVolumeClaim => claims by storage::claim,
    PersistentVolume => volumes by storage::volume,
    StorageClass => classes by storage::storage_class,
    VolumeAttachment => attachments by storage::attachment,
    CSINode => drivers by storage::drivers,
    CSIDriver => tracks_capacity by storage::tracks_capacity,
    CSIStorageCapacity => capacities by storage::capacity
);

macro_rules! admission {
    ($($kind:ty => $field:ident by $convert:path),*) => {$(
        impl Modelled for $kind {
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
    LimitRange => limit_ranges by default_requests,
    RuntimeClass => runtime_classes by identity,
    PriorityClass => priority_classes by identity
);
