//! Checks the simulator against the real kube-scheduler. On random clusters, both must give the same answer for each
//! pod and node.
//!
//! `DIFFERENTIAL_CLUSTERS` says how many clusters to try. Each is seeded with its number.

mod claims;
mod dice;
mod oracle;
mod pods;
mod scene;
mod volumes;

use std::collections::BTreeMap;

use futures::{StreamExt, stream};
use http::Method;
use tidegate::{cluster::snapshot::snapshot, simulator::Simulation};

use self::{
    oracle::Oracle,
    scene::{Filter, NAMESPACES, Scene},
};
use crate::prelude::*;

/// For each filter, both "fits" and "does not fit" must make up at least this share of the cases.
const COMMON: f64 = 0.1;

#[tokio::test]
async fn the_simulator_agrees_with_kube_scheduler_on_every_pod_and_node() {
    let clusters = std::env::var("DIFFERENTIAL_CLUSTERS").map_or(6, |text| text.parse().expect("a number"));
    let mut cluster = Cluster::start().await;
    cluster.stop_controllers().await;
    let oracle = Oracle::start(&cluster, "").await;
    create_all(&cluster, scene::fixtures()).await;

    let mut answers = BTreeMap::<Filter, [usize; 2]>::new();
    let (mut pods, mut disagreements) = (0, Vec::new());
    for seed in 0..clusters {
        let scene = Scene::random(seed);
        build(&cluster, &scene).await;
        let feasible = oracle.feasible_nodes(&cluster).await;
        let model = snapshot(&cluster.client).await.expect("the cluster is readable");
        for pod in model.unbound_pods() {
            let mut simulation = Simulation::new(&model, |_| i32::MIN);
            let (rules, (filter, manifest)) = (simulation.rules(pod), &scene.probes[&*pod.name]);
            for (node, _) in model.nodes() {
                let ours = simulation.check(pod, &rules, simulation.host_of(&node.name).expect("a host"));
                let fits = feasible.get(&*pod.name).is_some_and(|nodes| nodes.contains(node.name.as_str()));
                if ours.is_ok() != fits {
                    disagreements.push(format!("on {}, we say {ours:?} of {manifest}", node.name));
                } else if ours.err().is_none_or(|misfit| filter.gives(misfit)) {
                    answers.entry(*filter).or_default()[usize::from(fits)] += 1;
                }
            }
            pods += 1;
        }
        clear(&cluster).await;
    }

    println!("{pods} pods on {} nodes each; {} disagreements", scene::NODES, disagreements.len());
    answers.iter().for_each(|(filter, [no, yes])| println!("{filter:?}: {yes} yes, {no} no"));
    assert!(disagreements.is_empty(), "{}", disagreements[..disagreements.len().min(8)].join("\n"));
    assert_eq!((pods, answers.len()), (clusters as usize * scene::PROBES, Filter::ALL.len()));
    for (filter, [no, yes]) in answers {
        assert!(no.min(yes) as f64 >= COMMON * (no + yes) as f64, "one answer is rare for {filter:?}");
    }
}

async fn create_all(cluster: &Cluster, objects: Vec<Value>) -> Vec<Value> {
    let (namespaces, others): (Vec<_>, Vec<_>) =
        objects.into_iter().partition(|it| it["kind"] == "Namespace");
    let create = |objects: Vec<Value>| {
        stream::iter(objects).map(|it| cluster.create(it)).buffered(8).collect::<Vec<_>>()
    };
    create(namespaces).await;
    create(others).await
}

async fn build(cluster: &Cluster, scene: &Scene) {
    let probes = scene.probes.values().map(|(_, pod)| pod);
    let created = create_all(cluster, scene.objects.iter().chain(probes).cloned().collect()).await;
    // Admission taints a new node as not ready.
    for node in scene.objects.iter().filter(|object| object["kind"] == "Node") {
        cluster.patch_spec("Node", name_of(node), json!({"taints": node["spec"]["taints"]})).await;
    }
    let owned = scene.ephemeral.iter().map(|(pod, claim)| {
        let uid = &created.iter().find(|it| name_of(it) == pod).expect("the pod")["metadata"]["uid"];
        let owner = json!({"apiVersion": "v1", "kind": "Pod", "name": pod, "uid": uid, "controller": true});
        claim.clone().with(json!({"metadata": {"ownerReferences": [owner]}}))
    });
    create_all(cluster, owned.collect()).await;
    // No kubelet or controller finishes these deletions, so the objects stay terminating.
    for object in &scene.deleting {
        let (kind, namespace) =
            (object["kind"].as_str().expect("a kind"), object["metadata"]["namespace"].as_str());
        let path = format!("{}/{}", cluster.path_in(namespace.unwrap_or("default"), kind), name_of(object));
        cluster.send(Method::DELETE, &path, "application/json", &Value::Null).await.expect("it is deleted");
    }
}

/// Deletes the pods and nodes. Claims and volumes stay, under names that no later cluster uses.
async fn clear(cluster: &Cluster) {
    for namespace in NAMESPACES {
        let path = format!("{}?gracePeriodSeconds=0", cluster.path_in(namespace, "Pod"));
        cluster.send(Method::DELETE, &path, "application/json", &Value::Null).await.expect("the pods go");
    }
    for kind in ["Node", "CSINode", "VolumeAttachment", "CSIStorageCapacity"] {
        cluster.delete(kind, "").await;
    }
}
