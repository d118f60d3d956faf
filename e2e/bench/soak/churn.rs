//! What people and machines do to the cluster meanwhile.

use std::{collections::VecDeque, fs, time::Duration};

use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tidegate::api::names::RETIRE;
use tokio::time::{sleep, timeout};

use super::workloads::{AGENT_LABEL, FLEET_NODES, RESIZED};
use crate::harness::{Api, Process, manifests::*};

const STEP: Duration = Duration::from_secs(8);
const STEPS_FOR_AN_IMAGE: u32 = 60;
/// Older agents are stopped, since their nodes have been replaced by then.
const MOST_AGENTS: usize = 4;

pub struct Churn<'a> {
    api: &'a Api,
    kubeconfig: std::path::PathBuf,
    dice: fastrand::Rng,
    agents: VecDeque<(Process, NamedTempFile)>,
}

pub async fn set_broken(api: &Api, node: &str, status: &str) -> Option<Value> {
    let patch = json!({"status": {"conditions": [{"type": "Broken", "status": status}]}});
    let path = format!("{}/{node}/status", api.path("Node"));
    api.send(http::Method::PATCH, &path, "application/strategic-merge-patch+json", &patch).await.ok()
}

impl<'a> Churn<'a> {
    pub fn new(api: &'a Api, kubeconfig: std::path::PathBuf) -> Self {
        Self { api, kubeconfig, dice: fastrand::Rng::with_seed(2), agents: VecDeque::new() }
    }

    /// Never returns. A step that meets an outage is lost.
    pub async fn run(mut self) {
        for step in 0.. {
            _ = timeout(Duration::from_secs(5), self.step(step / STEPS_FOR_AN_IMAGE + 1)).await;
            sleep(STEP).await;
        }
    }

    async fn step(&mut self, image: u32) -> Option<()> {
        let launching = json!({"spec": simulated(json!({"image": format!("v{image}")}))});
        self.api.try_patch("NodeGroupTemplate", "fleet", launching).await.ok()?;
        let (name, replicas) = match RESIZED.get(self.dice.usize(..=RESIZED.len())) {
            Some((name, most)) => (*name, self.dice.u32(..=*most)),
            None => ("fleet", FLEET_NODES + self.dice.u32(..=20)),
        };
        self.api.try_patch("Deployment", name, json!({"spec": {"replicas": replicas}})).await.ok()?;

        let pods = self.api.try_list("Pod").await.ok()?;
        let mut node_of = |app: &str| {
            let pods = Vec::from_iter(pods.iter().filter(|pod| name_of(pod).starts_with(app)));
            Some(self.dice.choice(pods)?["spec"]["nodeName"].as_str()?.to_owned())
        };
        let (single, web, any) = (node_of("single")?, node_of("web")?, node_of("")?);
        // The last replica may go down on a broken node, so that node is only ever retired.
        let breakable = Some(if self.dice.bool() { web } else { any }).filter(|node| *node != single);
        match self.dice.u8(..12) {
            0 => _ = set_broken(self.api, &breakable?, "True").await,
            1 => self.log_a_kernel_fault(&breakable?).await?,
            2 => _ = self.api.try_patch("Node", &single, json!({}).annotated(RETIRE, "soak")).await,
            _ => {}
        }
        Some(())
    }

    async fn log_a_kernel_fault(&mut self, node: &str) -> Option<()> {
        let log = NamedTempFile::new().expect("a temporary file");
        fs::write(&log, "2,1,1,-;EXT4-fs (sda1): Remounting filesystem read-only\n").expect("a record");
        let arguments = ["agent", "--node-name", node, "--kernel-log", &log.path().to_string_lossy()];
        let agent = Process::start(&self.kubeconfig, &arguments);
        self.agents.push_front((agent, log));
        self.agents.truncate(MOST_AGENTS);
        self.api
            .try_patch("Node", node, json!({"metadata": {"labels": {AGENT_LABEL: "true"}}}))
            .await
            .ok()?;
        Some(())
    }
}
