//! Writes the templates for the groups that are to replace a NodePool, and says which groups the user must make.

use serde_json::{Value, json};

use super::{Import, controller::Controller, keeps_spot_nodes, node_pool::NodePool};
use crate::{api::NodeGroupTemplate, cli::import::groups::TAG_PREFIX};

/// The tag that assigns a group to a template. Karpenter's own tags will not do, because it terminates the instances
/// that have those and no NodeClaim.
const TEMPLATE_TAG: &str = "tidegate.dev/template";

/// Where the new groups are to be discovered.
pub(in crate::cli::import) struct Location {
    pub region: Option<String>,
    pub cluster_name: Option<String>,
}

impl Location {
    /// Takes what the command line leaves out from Karpenter's Deployment.
    pub(super) fn complete(&mut self, controller: &Controller) {
        self.region = self.region.take().or(controller.region.clone());
        self.cluster_name = self.cluster_name.take().or(controller.cluster_name.clone());
    }

    /// The region and the cluster's name, or the flags that would give them.
    fn known(&self) -> Result<(&str, &str), &'static str> {
        match (&self.region, &self.cluster_name) {
            (Some(region), Some(cluster)) => Ok((region, cluster)),
            (Some(_), None) => Err("--cluster-name"),
            (None, Some(_)) => Err("--region"),
            (None, None) => Err("--region and --cluster-name"),
        }
    }
}

/// Where a template looks for groups.
struct Search<'a> {
    provider: &'a str,
    region: &'a str,
    cluster: &'a str,
}

/// The field of a template's `provider` for the NodePool's cloud, if Tidegate can discover groups there.
fn provider_of(pool: &NodePool) -> Option<&'static str> {
    match pool.spec.template.spec.node_class_ref.kind.as_deref() {
        // `NodeClass` is the kind in EKS Auto Mode.
        None | Some("EC2NodeClass" | "NodeClass") => Some("aws"),
        Some("ECSNodeClass") => Some("alibabaCloud"),
        Some(_) => None,
    }
}

/// The fields of a template that come from the NodePool.
fn template_spec(pool: &NodePool, policy: &str) -> Value {
    let (labels, node) = (&pool.spec.template.metadata.labels, &pool.spec.template.spec);
    let mut spec = json!({"policyName": policy});
    if !labels.is_empty() {
        spec["expectedNode"]["labels"] = json!(labels);
    }
    for (field, taints) in [("taints", &node.taints), ("startupTaints", &node.startup_taints)] {
        if !taints.is_empty() {
            spec["expectedNode"][field] = json!(taints);
        }
    }
    if let Some(weight) = pool.spec.weight {
        spec["priority"] = weight.into();
    }
    if let Some(replicas) = pool.spec.replicas {
        (spec["minSize"], spec["maxSize"]) = (replicas.into(), replicas.into());
    }
    spec
}

impl Import {
    pub(super) fn pool_templates(
        &mut self,
        pool: &NodePool,
        policy: &str,
        location: &Location,
        controller: &Controller,
    ) {
        let mut spec = template_spec(pool, policy);
        // A spot template of its own lets on-demand nodes be swapped while spot nodes are not.
        let splits = pool.consolidates_fully()
            && pool.allows_capacity_type("on-demand")
            && keeps_spot_nodes(pool, controller);
        self.note_machines(pool);
        let advice = match (provider_of(pool), location.known()) {
            (Some(provider), Ok((region, cluster))) => {
                let search = Search { provider, region, cluster };
                let groups = if splits { "on-demand groups" } else { "groups" };
                self.add_discovering(pool, policy, spec.clone(), &search, groups);
                if splits {
                    spec["scaleDown"]["replaceWithCheaper"] = false.into();
                    let name = self.unused_name(&format!("{policy}-spot"));
                    let groups = "spot groups, whose nodes are not swapped for cheaper ones,";
                    self.add_discovering(pool, &name, spec, &search, groups);
                }
                return;
            }
            (Some(_), Err(flags)) => format!("add {flags} to get one, or write one"),
            (None, _) => "write one for the groups' provider".into(),
        };
        self.note_on(
            pool,
            format!("its policy does nothing without a NodeGroupTemplate: {advice} with {spec}"),
        );
        if splits {
            self.note("Karpenter by default swaps no spot node for a cheaper one: set scaleDown.replaceWithCheaper to false on the templates of spot groups");
        }
    }

    /// Adds a template that discovers the groups tagged with its name. `groups` says in the note which those are.
    fn add_discovering(
        &mut self,
        pool: &NodePool,
        name: &str,
        mut spec: Value,
        search: &Search<'_>,
        groups: &str,
    ) {
        let Search { provider, region, cluster } = *search;
        let discover = json!({"clusterName": cluster, "tags": {TEMPLATE_TAG: name}});
        spec["provider"][provider] = json!({"region": region, "discover": discover});
        if self.add::<NodeGroupTemplate>(json!({"name": name}), spec) {
            let tags = format!("{TAG_PREFIX}enabled, {TAG_PREFIX}{cluster} and {TEMPLATE_TAG}={name}");
            self.note_on(pool, format!("tag its {groups} with {tags}"));
        }
    }

    /// Says what the new groups must launch.
    fn note_machines(&mut self, pool: &NodePool) {
        let (labels, node) = (&pool.spec.template.metadata.labels, &pool.spec.template.spec);
        let mut note = match pool.spec.replicas {
            Some(replicas) => format!(
                "make one node group, which keeps {replicas} nodes and cannot add one more during a roll"
            ),
            None => "make a node group for each size of machine that it should use".into(),
        };
        if let Some(class) = &node.node_class_ref.name {
            note += &format!(", set up as in the node class {class}");
        }
        if !(labels.is_empty() && node.taints.is_empty() && node.startup_taints.is_empty()) {
            note += ", with the NodePool's labels and taints, which a template only predicts";
        }
        if !node.requirements.is_empty() {
            let requirements = Vec::from_iter(node.requirements.iter().map(ToString::to_string));
            note += &format!(
                ". Its requirements are not carried over, so choose by them: {}",
                requirements.join("; ")
            );
        }
        self.note_on(pool, note);
    }
}
