//! The ways in which Cluster API is told to leave a group alone. It then ends no machine, whatever the size says.

use kube::api::ObjectMeta;

use super::{
    management::Management,
    objects::{Scalable, has_condition},
    reading::Related,
};
use crate::{api::is_object_name, cloud::node_groups::Result, cluster::api_code, model::decode::annotation};

impl Management {
    /// Whether a Machine or a MachineSet is paused by itself.
    pub(super) fn has_pause_annotation(&self, metadata: &ObjectMeta) -> bool {
        annotation(metadata, &self.key("paused")).is_some()
    }

    /// Whether the group is paused through another object. Its own annotation is read with its other annotations.
    pub(super) async fn is_paused(&self, scalable: &Scalable, related: &mut Related) -> Result<bool> {
        if has_condition(&scalable.status, "Paused", "True")
            || self
                .live_sets(scalable, related)
                .into_iter()
                .any(|set| self.has_pause_annotation(&set.metadata))
        {
            return Ok(true);
        }
        let Some(name) = scalable.cluster_name.as_ref().filter(|name| is_object_name(name)) else {
            return Ok(false);
        };
        if !related.paused_clusters.contains_key(name) {
            let is_paused = self.is_cluster_paused(scalable.namespace(), name).await;
            related.paused_clusters.insert(name.clone(), is_paused);
        }
        related.paused_clusters[name].clone()
    }

    async fn is_cluster_paused(&self, namespace: &str, name: &str) -> Result<bool> {
        match self.api("Cluster", Some(namespace)).await?.get(name).await {
            Ok(cluster) => Ok(cluster.data["spec"]["paused"] == true),
            // Without permission, the group's condition tells of the pause, as soon as Cluster API has seen it.
            Err(error) if matches!(api_code(&error), Some(403 | 404)) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }
}
