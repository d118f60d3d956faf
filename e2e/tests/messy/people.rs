//! What people and their scripts do to a running cluster.

use fastrand::Rng;

use super::scene::{Kind, Scene};
use crate::prelude::*;

/// Does one thing at random, and returns how many pods may need a new node because of it.
pub async fn meddle(cluster: &Cluster, scene: &Scene, rng: &mut Rng) -> u32 {
    let nodes = cluster.list("Node").await;
    let (action, draw) = (rng.u32(..4), rng.usize(..1000));
    let Some(node) = nodes.get(draw % nodes.len().max(1)).map(name_of) else { return 0 };
    // A write may fail because Tidegate has just changed or removed the node. The script then moves on.
    match action {
        0 => {
            println!("a script taints every node");
            for node in nodes.iter().filter(|node| !taint_keys(node).contains(&"maintenance")) {
                let mut taints = node["spec"]["taints"].as_array().cloned().unwrap_or_default();
                taints.push(taint("maintenance"));
                let version = &node["metadata"]["resourceVersion"];
                let patch = json!({"metadata": {"resourceVersion": version}, "spec": {"taints": taints}});
                _ = cluster.try_patch("Node", name_of(node), patch).await;
            }
        }
        1 => {
            println!("someone cordons {node}");
            _ = cluster.try_patch("Node", node, json!({"spec": {"unschedulable": true}})).await;
        }
        2 => {
            println!("someone deletes the Node {node}, which then registers again");
            cluster.delete("Node", node).await;
        }
        _ => {
            let workload = &scene.workloads[draw % scene.workloads.len()];
            println!("someone deletes the pods of {}", workload.name);
            for pod in cluster.names("Pod").await {
                if pod.starts_with(&workload.name) && workload.kind != Kind::Job {
                    cluster.delete("Pod", &pod).await;
                }
            }
            return workload.replicas;
        }
    }
    // The pods that were about to use those nodes need others.
    let pods = cluster.list("Pod").await;
    pods.iter().filter(|pod| pod["spec"]["nodeName"].is_null()).count().min(nodes.len() * 4) as u32
}
