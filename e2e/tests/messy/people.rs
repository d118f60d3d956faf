//! What people and their scripts do to a running cluster.

use fastrand::Rng;

use super::{Scene, workloads::Kind};
use crate::prelude::*;

/// Does one thing at random. Returns what was done, and how many more machines that may cost.
pub async fn meddle(cluster: &Cluster, scene: &Scene, rng: &mut Rng) -> (String, u32) {
    let (nodes, pods) = (cluster.list("Node").await, cluster.list("Pod").await);
    let (action, draw) = (rng.u32(..4), rng.usize(..1000));
    let Some(node) = nodes.get(draw % nodes.len().max(1)).map(name_of) else { return ("nothing".into(), 0) };
    // The pods that were about to use a node need another.
    let pending = pods.iter().filter(|pod| pod["spec"]["nodeName"].is_null()).count() as u32;
    // A write may fail because Tidegate has just changed or removed the node. The script then moves on.
    match action {
        0 => {
            for node in nodes.iter().filter(|node| !taint_keys(node).contains(&"maintenance")) {
                let mut taints = node["spec"]["taints"].as_array().cloned().unwrap_or_default();
                taints.push(taint("maintenance"));
                let version = &node["metadata"]["resourceVersion"];
                let patch = json!({"metadata": {"resourceVersion": version}, "spec": {"taints": taints}});
                _ = cluster.try_patch("Node", name_of(node), patch).await;
            }
            ("a script taints every node".into(), pending)
        }
        1 => {
            _ = cluster.try_patch("Node", node, json!({"spec": {"unschedulable": true}})).await;
            (format!("someone cordons {node}"), pending)
        }
        2 => {
            cluster.delete("Node", node).await;
            (format!("someone deletes the Node {node}, which then registers again"), pending)
        }
        _ => {
            let workload = &scene.workloads[draw % scene.workloads.len()];
            for pod in pods.iter().map(name_of) {
                if pod.starts_with(&workload.name) && workload.kind != Kind::Job {
                    cluster.delete("Pod", pod).await;
                }
            }
            (format!("someone deletes the pods of {}", workload.name), workload.replicas)
        }
    }
}
