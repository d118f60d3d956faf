//! `tidegate retire`: asks the operator to remove a node, and follows the removal.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{anyhow, bail};
use clap::Args;
use k8s_openapi::api::core::v1::Event;
use kube::{Api, Client, ResourceExt, api::ListParams};
use tokio::time::{Instant, sleep};

use super::{block_on, kubeconfig::Kubeconfig, print, printable};
use crate::{
    api::{self, is_object_name, names},
    cluster::{Trimmed, api_code, describe, nodes, standalone},
    model::Node,
};

const POLL_PERIOD: Duration = Duration::from_secs(1);

#[derive(Args)]
pub(crate) struct Retire {
    /// The node to remove. Taking its annotation tidegate.dev/retire off again calls the removal off
    #[arg(value_name = "node/NAME", value_parser = node_name)]
    node: String,
    /// Why the node is to go. It shows in the node's events
    #[arg(long, value_name = "TEXT", default_value = "requested with tidegate retire")]
    reason: String,
    /// Waits until the node is gone, and prints the operator's events meanwhile
    #[arg(long)]
    wait: bool,
    /// Gives up waiting after this long, such as 30m. The removal goes on
    #[arg(long, value_name = "DURATION", requires = "wait")]
    timeout: Option<api::Duration>,
    #[command(flatten)]
    kubeconfig: Kubeconfig,
}

fn node_name(text: &str) -> Result<String, &'static str> {
    match text.split_once('/') {
        Some(("node" | "nodes" | "no", name)) if is_object_name(name) => Ok(name.into()),
        _ => Err("write node/NAME, with a name that `kubectl get nodes` shows"),
    }
}

impl Retire {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        block_on(self.request())
    }

    async fn request(self) -> anyhow::Result<()> {
        let name = &self.node;
        let client =
            standalone(self.kubeconfig.read().await?).map_err(|error| anyhow!("{}", describe(&error)))?;
        let earlier = if self.wait { events(&client, name).await } else { Vec::new() };
        let node = match nodes::request_removal(&client, name, &self.reason).await {
            Ok(object) => object.to_node(),
            Err(error) if api_code(&error) == Some(404) => bail!("there is no node {name}"),
            Err(error) => bail!("cannot annotate node {name}: {}", describe(&error)),
        };
        print(&format!(
            "Node {name} is to be removed. `tidegate explain node/{name}` says what that waits for.\n"
        ))?;
        if self.wait {
            self.follow(&client, &node, earlier.iter().map(ResourceExt::name_any).collect()).await
        } else {
            Ok(())
        }
    }

    /// `seen` are the names of the events that are not to be printed.
    async fn follow(&self, client: &Client, node: &Node, mut seen: BTreeSet<String>) -> anyhow::Result<()> {
        let (name, began) = (&self.node, Instant::now());
        loop {
            for event in events(client, name).await.into_iter().filter(|event| seen.insert(event.name_any()))
            {
                print(&printable(&format!(
                    "{}: {}\n",
                    event.reason.unwrap_or_default(),
                    event.message.unwrap_or_default()
                )))?;
            }
            match nodes::get(client, name)
                .await
                .map(|object| object.map(|it| it.to_node()).filter(|it| it.uid == node.uid))
            {
                Ok(None) => return print(&format!("Node {name} is gone.\n")),
                Ok(Some(node)) if node.retire_reason.is_none() => {
                    bail!("the annotation {} has been taken off", names::RETIRE)
                }
                Err(error) if matches!(api_code(&error), Some(401 | 403)) => {
                    bail!("cannot read node {name}: {}", describe(&error))
                }
                // The API server may be restarting, and the removal does not depend on this command.
                _ => {}
            }
            if let Some(timeout) = self.timeout.filter(|timeout| began.elapsed() >= timeout.get()) {
                bail!("node {name} is still there after {timeout}, and is still to be removed");
            }
            sleep(POLL_PERIOD).await;
        }
    }
}

/// The operator's events on the node, oldest first. They are only a help, so a user who may not read them gets none.
async fn events(client: &Client, node: &str) -> Vec<Event> {
    let fields =
        format!("involvedObject.kind=Node,involvedObject.name={node},reportingComponent={}", names::MANAGER);
    let listed =
        Api::<Trimmed<Event>>::all(client.clone()).list(&ListParams::default().fields(&fields)).await;
    let mut events = Vec::from_iter(listed.into_iter().flatten().map(|event| event.0));
    events.sort_by_key(|event| event.event_time.as_ref().map(|time| time.0));
    events
}
