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

use super::workloads::{FEWEST_NODES, GROUPS, NODE_BUDGET, WEB_PODS};
use crate::harness::{Api, manifests::name_of};

#[derive(Default)]
pub struct Findings {
    /// The number of nodes at each look.
    sizes: Vec<usize>,
    most_leaving: usize,
    most_web_pods_down: usize,
    looks_without_the_last_replica: u32,
    /// The pods that had started at the last look, each with its node.
    started_pods: BTreeMap<String, String>,
    /// The pods that are known to have started before their machine was ended, since a later look still found it running.
    early_pods: BTreeSet<String>,
    /// Those of them that were still there after the machine was ended, each with its node and the time of its binding.
    lost_pods: BTreeMap<String, String>,
    /// The other pods on ended machines. A scheduler whose view is out of date binds them, and a kubelet may start them.
    misplaced_pods: BTreeMap<String, String>,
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
        assert!(self.most_leaving <= NODE_BUDGET && self.most_web_pods_down <= 1, "a budget was exceeded");
        assert!(self.lost_pods.is_empty(), "a machine was ended under its pods");
        assert_eq!(self.looks_without_the_last_replica, 0, "a workload was down");
        assert!(self.sizes.iter().all(|size| *size >= FEWEST_NODES), "the cluster was too small");
    }

    fn add(&mut self, Look { ended_machines, nodes, pods }: &Look) {
        self.follow_pods(pods, ended_machines);
        let serving =
            |app| pods.iter().filter(|pod| name_of(pod).starts_with(app) && is_serving(pod)).count();
        self.most_web_pods_down = self.most_web_pods_down.max(WEB_PODS.saturating_sub(serving("web")));
        self.looks_without_the_last_replica += u32::from(serving("single") == 0);
        self.sizes.push(nodes.len());

        let leaving =
            Vec::from_iter(nodes.iter().filter_map(|node| Some((removal_reason(node)?, name_of(node)))));
        // An empty node may go beside a slow removal for any reason, so only the others must always keep to the budget.
        let occupied = BTreeSet::from_iter(pods.iter().filter_map(node_of));
        let mut draining = 0;
        for (reason, node) in leaving {
            if occupied.contains(node) && reason != "Empty" {
                self.drained_nodes.insert(node.into());
            }
            draining += usize::from(self.drained_nodes.contains(node));
            self.removals.entry(reason).or_default().insert(node.into());
        }
        self.most_leaving = self.most_leaving.max(draining);
    }

    fn follow_pods(&mut self, pods: &[Value], ended_machines: &BTreeSet<String>) {
        let earlier = std::mem::take(&mut self.started_pods).into_iter();
        self.early_pods
            .extend(earlier.filter(|(_, node)| !ended_machines.contains(node)).map(|(pod, _)| pod));
        for pod in pods {
            let (name, Some(node)) = (name_of(pod), node_of(pod)) else { continue };
            if ended_machines.contains(node) {
                let bound =
                    condition(pod, "PodScheduled").map_or(&Value::Null, |it| &it["lastTransitionTime"]);
                if self.early_pods.contains(name) { &mut self.lost_pods } else { &mut self.misplaced_pods }
                    .insert(
                        name.into(),
                        format!("{node} at {}", bound.as_str().unwrap_or("an unknown time")),
                    );
            } else if pod["status"]["phase"] != "Pending" {
                self.started_pods.insert(name.into(), node.into());
            }
        }
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (fewest, most) = (self.sizes.iter().min().unwrap_or(&0), self.sizes.iter().max().unwrap_or(&0));
        writeln!(f, "{fewest} to {most} nodes in {} looks", self.sizes.len())?;
        let removals = BTreeMap::from_iter(self.removals.iter().map(|(reason, nodes)| (reason, nodes.len())));
        writeln!(f, "at most {} nodes with pods leaving at once; removals: {removals:?}", self.most_leaving)?;
        writeln!(f, "pods that were bound to an ending machine: {:?}", self.misplaced_pods)?;
        write!(
            f,
            "at most {} web pods down; {} looks without the last replica; lost pods: {:?}",
            self.most_web_pods_down, self.looks_without_the_last_replica, self.lost_pods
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

fn node_of(pod: &Value) -> Option<&str> {
    pod["spec"]["nodeName"].as_str()
}

fn condition<'p>(pod: &'p Value, kind: &str) -> Option<&'p Value> {
    pod["status"]["conditions"].as_array()?.iter().find(|it| it["type"] == kind)
}

fn is_serving(pod: &Value) -> bool {
    pod["metadata"]["deletionTimestamp"].is_null()
        && condition(pod, "Ready").is_some_and(|it| it["status"] == "True")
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
