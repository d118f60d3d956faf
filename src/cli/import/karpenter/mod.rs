//! Imports each of Karpenter's NodePools as a policy, with templates for the groups that are to replace it.
//!
//! Where Tidegate has no exact match for a setting, the import chooses what disrupts less, and says so in a note.

mod budgets;
mod controller;
mod node_pool;
mod policy;
mod templates;

use std::{collections::BTreeMap, fmt::Display};

use serde_json::json;

pub(super) use self::templates::Location;
use self::{controller::Controller, node_pool::NodePool};
use super::Import;
use crate::{
    api::{AutoscalingPolicy, is_object_name},
    cli::files::Object,
};

const API_VERSIONS: [&str; 2] = ["karpenter.sh/v1", "karpenter.sh/v1beta1"];

fn is_node_pool(object: &Object) -> bool {
    object.kind == "NodePool" && object.text("/apiVersion").is_some_and(|it| API_VERSIONS.contains(&it))
}

/// Whether the object is of Karpenter, of one of its providers or of EKS Auto Mode, or could be mistaken for one.
fn is_related(object: &Object) -> bool {
    object.group().contains("karpenter") || object.kind == "NodePool" || object.kind.ends_with("NodeClass")
}

impl Import {
    pub(super) fn karpenter(&mut self, objects: &[Object], mut location: Location) {
        let controller = self.karpenter_controller(objects);
        let pools = self.node_pools(objects);
        if let Some(controller) = &controller {
            location.complete(controller);
            if !objects.iter().any(is_node_pool) {
                self.note("Karpenter's settings are in its NodePools: add the output of `kubectl get nodepools.karpenter.sh -o yaml`");
            }
        }
        let controller = controller.unwrap_or_default();
        if !pools.is_empty() {
            self.note_cut_over();
        }
        for pool in &pools {
            let name = self.unused_name(&pool.metadata.name);
            let spec = self.pool_policy(pool, &controller);
            if self.add::<AutoscalingPolicy>(json!({"name": name}), spec) {
                self.pool_templates(pool, &name, &location, &controller);
            }
        }
        self.note_related_objects(objects);
    }

    fn note_cut_over(&mut self) {
        if self.resources.iter().any(|it| it.spec["provider"]["aws"]["discover"].is_object()) {
            self.note("Cluster Autoscaler's discovery may find the groups that replace a NodePool too, and a group belongs to one template: narrow that discovery by a tag");
        }
        self.note("Tidegate resizes node groups and launches no machine itself, so it does not take over the nodes that Karpenter launched");
        self.note("Tidegate does not stand back for Karpenter, and both would add nodes for the same pods: set a NodePool's limits.cpu to 0, or a static one's limits.nodes, as you make its policy Active");
        self.note("the new groups' nodes lack Karpenter's labels, such as karpenter.sh/nodepool and karpenter.sh/capacity-type: give the groups those that your pods select on");
    }

    /// The NodePools that can be read. Of several with one name, the last counts, as with `kubectl apply`.
    fn node_pools(&mut self, objects: &[Object]) -> Vec<NodePool> {
        let mut by_name = BTreeMap::new();
        for object in objects.iter().filter(|it| is_node_pool(it)) {
            if by_name.insert(object.name(), object).is_some() {
                let (name, file) = (object.name(), &object.file);
                self.note(format!("NodePool {name} is given more than once: the last, in {file}, counts"));
            }
        }
        let decode = |object: &Object| {
            if is_object_name(object.name()) {
                object.decode::<NodePool>()
            } else {
                Err(object.error("metadata.name: write a name of lower-case letters, digits, '-' and '.'"))
            }
        };
        let pools = by_name.into_values().map(decode);
        pools
            .filter_map(|it| it.map_err(|error| self.note(format!("{error}. It is left out"))).ok())
            .collect()
    }

    /// This name, or one like it if another resource of the import has it already.
    fn unused_name(&self, name: &str) -> String {
        let mut name = name.to_owned();
        while self.resources.iter().any(|it| it.metadata["name"] == name.as_str()) {
            name.insert_str(0, "karpenter-");
        }
        name
    }

    fn note_on(&mut self, pool: &NodePool, note: impl Display) {
        self.note(format!("NodePool {}: {note}", pool.metadata.name));
    }

    fn note_related_objects(&mut self, objects: &[Object]) {
        for object in objects.iter().filter(|it| is_related(it) && !is_node_pool(it)) {
            let what = format!("{} {}", object.kind, object.name());
            self.note(match object.kind.as_str() {
                "NodeClaim" | "Machine" => format!(
                    "{}s are not carried over: their nodes stay Karpenter's, so keep it running until they are gone",
                    object.kind
                ),
                "Provisioner" => format!(
                    "{what} is not carried over: convert it to a NodePool with karpenter-convert, and import that"
                ),
                "NodeOverlay" => format!(
                    "{what} is not carried over: set hourlyPrice or expectedNode.allocatable on the templates"
                ),
                kind if kind.ends_with("NodeClass") || kind == "AWSNodeTemplate" => format!(
                    "{what} is not carried over: put its image, role, subnets, security groups, disks, kubelet settings and user data in the new groups and their launch templates"
                ),
                _ => format!(
                    "{what} of {} is not carried over: import reads the kind NodePool of {}",
                    object.text("/apiVersion").unwrap_or_default(),
                    API_VERSIONS.join(" and ")
                ),
            });
        }
    }
}

/// Whether the NodePool may have spot nodes that Karpenter does not replace with cheaper ones, as it does not by default.
fn keeps_spot_nodes(pool: &NodePool, controller: &Controller) -> bool {
    pool.allows_capacity_type("spot") && !controller.gate("SpotToSpotConsolidation").unwrap_or(false)
}
