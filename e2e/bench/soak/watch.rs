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
    /// Pods that had started on a machine that was being ended or was gone.
    lost_pods: BTreeSet<String>,
    /// Pods that were bound to such a machine, and never started. A scheduler does that while its view is out of date.
    misplaced_pods: BTreeSet<String>,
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
        let has_ended = |node: &str| ended_machines.contains(node);
        for pod in pods.iter().filter(|pod| pod["spec"]["nodeName"].as_str().is_some_and(has_ended)) {
            let has_started = pod["status"]["phase"] != "Pending";
            if has_started { &mut self.lost_pods } else { &mut self.misplaced_pods }
                .insert(name_of(pod).into());
        }
        let serving =
            |app| pods.iter().filter(|pod| name_of(pod).starts_with(app) && is_serving(pod)).count();
        self.most_web_pods_down = self.most_web_pods_down.max(WEB_PODS.saturating_sub(serving("web")));
        self.looks_without_the_last_replica += u32::from(serving("single") == 0);
        self.sizes.push(nodes.len());

        let leaving =
            Vec::from_iter(nodes.iter().filter_map(|node| Some((removal_reason(node)?, name_of(node)))));
        // Empty nodes may go beside a slow removal, so only the others must keep to the budget at every moment.
        self.most_leaving =
            self.most_leaving.max(leaving.iter().filter(|(reason, _)| reason != "Empty").count());
        for (reason, node) in leaving {
            self.removals.entry(reason).or_default().insert(node.into());
        }
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (fewest, most) = (self.sizes.iter().min().unwrap_or(&0), self.sizes.iter().max().unwrap_or(&0));
        writeln!(f, "{fewest} to {most} nodes in {} looks", self.sizes.len())?;
        let removals = BTreeMap::from_iter(self.removals.iter().map(|(reason, nodes)| (reason, nodes.len())));
        writeln!(f, "at most {} nodes leaving at once, of these: {removals:?}", self.most_leaving)?;
        writeln!(f, "{} pods were bound to an ended machine", self.misplaced_pods.len())?;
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

fn is_serving(pod: &Value) -> bool {
    let mut conditions = pod["status"]["conditions"].as_array().into_iter().flatten();
    pod["metadata"]["deletionTimestamp"].is_null()
        && conditions.any(|it| it["type"] == "Ready" && it["status"] == "True")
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
