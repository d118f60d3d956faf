//! HealthProbePolicies, on a real control plane.

mod agent;
mod conditions;
mod kernel_log;
mod kube_proxy;
mod repairs;

use crate::prelude::{responder::*, *};

const PROXY: &str = "KubeProxyUnhealthy";
const UNHEALTHY: &str = "tidegate.dev/unhealthy";
/// Where a [`Responder`] listens, and where it does not.
const SOUND: &str = "127.0.0.1";
const BROKEN: &str = "127.0.0.2";

impl Api {
    /// Nodes by hand, named `hand-1` and so on.
    async fn add_probed_nodes(&self, count: usize) {
        for number in 1..=count {
            self.add_node_by_hand(number).await;
            self.set_address(&format!("hand-{number}"), SOUND).await;
        }
    }

    async fn set_address(&self, node: &str, address: &str) {
        let status = json!({"status": {"addresses": [{"type": "InternalIP", "address": address}]}});
        self.patch("Node", &format!("{node}/status"), status).await;
    }

    async fn await_node_condition(&self, node: &str, kind: &str, status: &str) -> Value {
        let look =
            async || Some(self.condition("Node", node, kind).await).filter(|it| it["status"] == status);
        found(&format!("{kind} is {status} on {node}"), look).await
    }

    /// Healthy, unhealthy, unknown and muted.
    async fn await_counts(&self, [healthy, unhealthy, unknown, muted]: [u32; 4]) {
        let counts = json!({"healthy": healthy, "unhealthy": unhealthy, "unknown": unknown, "muted": muted});
        eventually(&format!("the nodes are {counts}"), async || {
            self.status(HEALTH, "default").await["nodes"] == counts
        })
        .await;
    }

    /// Waits until the policy says this of its oldest failure.
    async fn await_remediation(&self, text: &str) {
        let says = async || {
            let status = self.status(HEALTH, "default").await;
            status["failing"][0]["remediation"].as_str().is_some_and(|it| it.contains(text))
        };
        eventually(&format!("the remediation says {text:?}"), says).await;
    }

    async fn has_health_taint(&self, node: &str) -> bool {
        taint_keys(&self.get("Node", node).await).contains(&UNHEALTHY)
    }
}
