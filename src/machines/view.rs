//! What the simulated machines see of the cluster.

use std::{collections::HashMap, sync::Arc};

use async_trait::async_trait;
use k8s_openapi::api::core::v1::{ConfigMap, Node, Pod};
use kube::{Api, Client, Resource, ResourceExt, api::DynamicObject, runtime::watcher::Config};
use parking_lot::RwLock;

use super::{
    cloud::Cloud,
    kubelet::{Kubelet, PodView},
    node::{NodeView, Nodes},
};
use crate::{
    api::NodeGroupTemplate,
    cluster::{
        Connection, Freshness, Mirror, Store, Stored, Term, follow,
        records::{KIND_LABEL, Record, SUBJECT_ANNOTATION},
    },
    providers::simulated::{CloudGroup, RECORD_KIND},
    queue::{Controller, Queue},
};

pub struct View {
    pub client: Client,
    pub freshness: Freshness,
    pub templates: Table<NodeGroupTemplate>,
    pub clouds: Table<CloudGroup>,
    pub nodes: Table<NodeView>,
    pub pods: Table<PodView>,
}

pub fn cloud_records() -> Config {
    Config::default().labels(&format!("{KIND_LABEL}={RECORD_KIND}"))
}

impl View {
    pub fn watch(connection: &Connection, term: &Term, queue: &Queue) -> Self {
        let view = Self {
            client: term.client.clone(),
            freshness: Freshness::new(connection.clone()),
            templates: Table::default(),
            clouds: Table::default(),
            nodes: Table::default(),
            pods: Table::default(),
        };
        let template = |object: DynamicObject| {
            Stored::<NodeGroupTemplate>::from(object).resource.ok().map(Arc::unwrap_or_clone)
        };
        let templates = view.templates.feed(queue, Cloud::NAME, ResourceExt::name_any, template);
        term.spawn_endless(follow(
            &view.freshness,
            "nodegrouptemplates",
            Store::<NodeGroupTemplate>::api,
            Config::default(),
            templates,
        ));

        let subject =
            |map: &ConfigMap| map.annotations().get(SUBJECT_ANNOTATION).cloned().unwrap_or_default();
        let clouds =
            view.clouds.feed(queue, Cloud::NAME, subject, |map| Record::parse(&map, RECORD_KIND).ok());
        term.spawn_endless(follow(
            &view.freshness,
            "configmaps",
            Api::default_namespaced,
            cloud_records(),
            clouds,
        ));

        let nodes = view.nodes.feed(queue, Nodes::NAME, Node::name_any, |node| Some(NodeView::from(node)));
        term.spawn_endless(follow(&view.freshness, "nodes", Api::all, Config::default(), nodes));

        let pod_key = |pod: &Pod| format!("{}/{}", pod.namespace().unwrap_or_default(), pod.name_any());
        let pods = view.pods.feed(queue, Kubelet::NAME, pod_key, PodView::needing_work);
        term.spawn_endless(follow(
            &view.freshness,
            "pods",
            Api::all,
            Config::default().fields("spec.nodeName!="),
            pods,
        ));
        view
    }
}

/// A summary of each object of one kind.
pub struct Table<V>(Arc<RwLock<HashMap<String, Arc<V>>>>);

impl<V> Default for Table<V> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<V> Table<V> {
    pub fn get(&self, key: &str) -> Option<Arc<V>> {
        self.0.read().get(key).cloned()
    }

    pub fn keys(&self) -> Vec<String> {
        self.0.read().keys().cloned().collect()
    }

    fn feed<K>(
        &self,
        queue: &Queue,
        controller: &'static str,
        key: fn(&K) -> String,
        summary: fn(K) -> Option<V>,
    ) -> Feed<K, V> {
        Feed { table: Self(self.0.clone()), queue: queue.clone(), controller, key, summary }
    }
}

/// Fills a table, and wakes a controller for each object that changes.
struct Feed<K, V> {
    table: Table<V>,
    queue: Queue,
    controller: &'static str,
    key: fn(&K) -> String,
    summary: fn(K) -> Option<V>,
}

#[async_trait]
impl<K: Resource + Send + 'static, V: Send + Sync + 'static> Mirror<K> for Feed<K, V> {
    fn key(&self, object: &K) -> String {
        (self.key)(object)
    }

    async fn set(&self, key: &str, object: Option<K>) {
        match object.and_then(self.summary) {
            Some(summary) => self.table.0.write().insert(key.into(), Arc::new(summary)),
            None => self.table.0.write().remove(key),
        };
        self.queue.wake(self.controller, key);
    }

    async fn keys(&self) -> Vec<String> {
        self.table.keys()
    }

    fn freshness_changed(&self) {
        self.queue.wake_all(Cloud::NAME);
    }
}
