//! How each watched kind enters the model.

use std::collections::BTreeMap;

use k8s_openapi::api::{
    apps::v1::{ReplicaSet, StatefulSet},
    batch::v1::Job,
    core::v1::{Namespace, ReplicationController},
    policy::v1::PodDisruptionBudget,
};
use kube::{Resource, ResourceExt, api::PartialObjectMeta};

use crate::model::{
    Change, Cluster, Labels, OwnerKind,
    decode::{DaemonSetObject, NodeObject, PodObject, disruption_budget},
};

pub(super) trait Modelled: Resource + Sized {
    fn key(&self) -> String {
        match self.namespace() {
            Some(namespace) => format!("{namespace}/{}", self.name_any()),
            None => self.name_any(),
        }
    }

    fn set(cluster: &mut Cluster, key: &str, object: Option<Self>) -> Change;

    fn keys(cluster: &Cluster) -> Vec<String>;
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
    fn key(&self) -> String {
        self.uid().unwrap_or_default()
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
    fn set(cluster: &mut Cluster, key: &str, object: Option<Self>) -> Change {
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
        cluster
            .set_daemon_set(key, object.and_then(|object| Some((object.uid()?.into(), object.into_pod()?))))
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
