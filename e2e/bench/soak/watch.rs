//! Looks twice a second, whenever the API server answers.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    fmt,
    time::Duration,
};

use serde_json::Value;
use tidegate::cloud::simulated::CloudGroup;
use tokio::time::{sleep, timeout};

use super::{
    ended_machines::EndedMachines,
    workloads::{FEWEST_NODES, GROUPS, NODE_BUDGET, WEB_PODS},
};
use crate::harness::{Api, manifests::name_of, scenario::is_ready_pod};

#[derive(Default)]
pub struct Findings {
    /// The number of nodes at each look.
    sizes: Vec<usize>,
    /// The most nodes that were leaving at once, of those that had pods.
    most_draining: usize,
    /// The most nodes that were leaving at once for a reason other than `Empty`, whether they had pods or not.
    most_leaving: usize,
    most_web_pods_down: usize,
    looks_without_the_last_replica: u32,
    ended_machines: EndedMachines,
    /// The nodes that were seen with a pod while they were leaving.
    drained_nodes: BTreeSet<String>,
    /// The nodes that were seen leaving, by their reason.
    removals: BTreeMap<String, BTreeSet<String>>,
}

struct Look {
    ended_machines: BTreeSet<String>,
    nodes: Vec<Value>,
    pods: Vec<Value>,
}

impl Findings {
    pub fn require_none(&self) {
        assert!(self.most_draining <= NODE_BUDGET && self.most_web_pods_down <= 1, "a budget was exceeded");
        assert!(!self.ended_machines.has_lost_a_pod(), "a machine was ended under its pods");
        assert_eq!(self.looks_without_the_last_replica, 0, "a workload was down");
        assert!(self.sizes.iter().all(|size| *size >= FEWEST_NODES), "the cluster was too small");
    }

    fn add(&mut self, Look { ended_machines, nodes, pods }: &Look) {
        self.ended_machines.add(ended_machines, pods);
        let serving = |app| pods.iter().filter(|pod| is_ready_pod(pod, app)).count();
        self.most_web_pods_down = self.most_web_pods_down.max(WEB_PODS.saturating_sub(serving("web")));
        self.looks_without_the_last_replica += u32::from(serving("single") == 0);
        self.sizes.push(nodes.len());

        let leaving =
            Vec::from_iter(nodes.iter().filter_map(|node| Some((removal_reason(node)?, name_of(node)))));
        self.most_leaving = self.most_leaving.max(leaving.iter().filter(|(it, _)| it != "Empty").count());
        // An empty node may go beside a slow removal for any reason, so only the others must always keep to the budget.
        let occupied = BTreeSet::from_iter(pods.iter().filter_map(|pod| pod["spec"]["nodeName"].as_str()));
        let mut draining = 0;
        for (reason, node) in leaving {
            if occupied.contains(node) && reason != "Empty" {
                self.drained_nodes.insert(node.into());
            }
            draining += usize::from(self.drained_nodes.contains(node));
            self.removals.entry(reason).or_default().insert(node.into());
        }
        self.most_draining = self.most_draining.max(draining);
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (fewest, most) = (self.sizes.iter().min().unwrap_or(&0), self.sizes.iter().max().unwrap_or(&0));
        writeln!(f, "{fewest} to {most} nodes in {} looks", self.sizes.len())?;
        let removals = BTreeMap::from_iter(self.removals.iter().map(|(reason, nodes)| (reason, nodes.len())));
        writeln!(
            f,
            "at most {} nodes with pods leaving at once, and {} for a reason other than Empty; removals: {removals:?}",
            self.most_draining, self.most_leaving
        )?;
        writeln!(f, "{}", self.ended_machines)?;
        write!(
            f,
            "at most {} web pods down; {} looks without the last replica",
            self.most_web_pods_down, self.looks_without_the_last_replica
        )
    }
}

pub async fn forever(api: &Api, findings: &RefCell<Findings>) {
    loop {
        if let Ok(Some(look)) = timeout(Duration::from_secs(3), look(api)).await {
            findings.borrow_mut().add(&look);
        }
        sleep(Duration::from_millis(500)).await;
    }
}

fn removal_reason(node: &Value) -> Option<String> {
    let record = node["metadata"]["annotations"]["tidegate.dev/retirement"].as_str()?;
    Some(serde_json::from_str::<Value>(record).ok()?["reason"].as_str()?.into())
}

async fn look(api: &Api) -> Option<Look> {
    // The clouds come first, so that no pod that was evicted meanwhile looks lost.
    let mut ended_machines = BTreeSet::new();
    for group in GROUPS {
        let cloud = CloudGroup::read(&api.client, group).await.ok()?;
        let runs = |number: &u32| cloud.machines.iter().any(|it| it.number == *number && !it.terminating);
        ended_machines.extend(
            (1..=cloud.launches).filter(|number| !runs(number)).map(|number| format!("{group}-{number}")),
        );
    }
    Some(Look {
        ended_machines,
        nodes: api.try_list("Node").await.ok()?,
        pods: api.try_list("Pod").await.ok()?,
    })
}
