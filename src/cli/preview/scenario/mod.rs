//! What `plan` and `explain` plan for: a cluster, files, or files applied to a cluster.

mod assumptions;
mod claims;
mod flags;
mod groups;
mod live;
mod load;
mod owners;
mod pods;
mod workloads;

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use anyhow::Context;
use kube::{Config, ResourceExt};
use serde_json::Value;

use self::owners::Owners;
pub(super) use self::{flags::Input, workloads::workload_kinds};
use super::{counted, first_few};
use crate::{
    api::{AutoscalingPolicy, NodeGroupTemplate},
    cli::{files, operator_namespace::connect},
    model::{Cluster, Pod},
    planner::GroupState,
};

/// Where to read from. With both files and a cluster, the files count as applied to the cluster.
struct Sources {
    /// Files, folders, or `-` for standard input.
    pub paths: Vec<PathBuf>,
    pub cluster: Option<Config>,
    /// Where the operator keeps its ConfigMaps. By default, every namespace is searched for them.
    pub operator_namespace: Option<String>,
    /// Whether each HorizontalPodAutoscaler counts as being at its maximum.
    pub hpa_max: bool,
}

/// The cluster, policies, templates and groups to plan for.
#[derive(Default)]
pub(super) struct Scenario {
    pub cluster: Cluster,
    pub policies: BTreeMap<String, AutoscalingPolicy>,
    pub templates: BTreeMap<String, NodeGroupTemplate>,
    /// By template.
    pub groups: BTreeMap<String, Vec<GroupState>>,
    /// What had to be assumed or left out.
    pub notes: Vec<String>,
    /// How many pods of new or changed DaemonSets do not fit on their nodes. No new node would help those.
    pub unfit_daemon_pods: usize,
    /// How many nodes of the files match no template.
    pub unmatched_nodes: usize,
    owners: Owners,
    /// The pods that went because their workloads have changed or shrunk.
    removed_pods: Vec<Arc<Pod>>,
}

impl Scenario {
    async fn read(sources: Sources) -> anyhow::Result<Self> {
        let objects = files::read_packed(&sources.paths)?;
        let mut scenario = Self::default();
        match sources.cluster {
            Some(config) => {
                let client = connect(config, sources.operator_namespace).await?;
                scenario.read_cluster(&client).await.context("cannot read the cluster")?;
                let workloads = scenario.read_workloads(&client, &objects, sources.hpa_max).await?;
                scenario.load(objects, Some(workloads), sources.hpa_max)?;
                scenario.read_groups(client).await;
            }
            None => scenario.load(objects, None, sources.hpa_max)?,
        }
        if scenario.templates.is_empty() {
            scenario.notes.push("there is no NodeGroupTemplate, so no node can be added or removed".into());
        }
        Ok(scenario)
    }

    /// A manifest has no status, and leaves the policy the one that it has.
    fn add_policy(&mut self, mut policy: AutoscalingPolicy, status: &Value) {
        let known = self.policies.remove(&policy.name_any()).and_then(|known| known.status);
        policy.status = serde_json::from_value(status.clone()).ok().or(known);
        self.policies.insert(policy.name_any(), policy);
    }
}
