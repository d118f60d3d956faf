//! The same comparison for resource claims. `CLAIM_CLUSTERS` says how many clusters each test tries.

mod probes;
mod scene;

use std::collections::BTreeMap;

use http::Method;
use tidegate::{
    cluster::snapshot::snapshot,
    simulator::{Misfit, Simulation},
};

use self::scene::{Scene, fixtures};
use super::{COMMON, create_all, oracle::Oracle};
use crate::prelude::*;

/// The scheduler's feature gates. Those that 1.34 has as alpha are on by default from Kubernetes 1.36.
#[derive(Clone, Copy, PartialEq)]
pub enum Gates {
    Default,
    TaintsPartitionsAndExtendedResources,
    /// With this gate, kube-scheduler 1.34.3 can crash on a request for several devices, so it is tried apart.
    ConsumableCapacity,
}

#[tokio::test]
async fn claims_are_allocated_as_kube_scheduler_does_by_default() {
    compare(Gates::Default, "").await;
}

#[tokio::test]
async fn claims_are_allocated_as_kube_scheduler_does_with_taints_partitions_and_extended_resources() {
    let flag = "DRADeviceTaints=true,DRAPartitionableDevices=true,DRAExtendedResource=true";
    compare(Gates::TaintsPartitionsAndExtendedResources, flag).await;
}

#[tokio::test]
async fn claims_are_allocated_as_kube_scheduler_does_with_consumable_capacity() {
    compare(Gates::ConsumableCapacity, "DRAConsumableCapacity=true").await;
}

async fn compare(gates: Gates, feature_gates: &'static str) {
    let clusters = std::env::var("CLAIM_CLUSTERS").map_or(1, |text| text.parse().expect("a number"));
    let mut cluster = Cluster::start_with(Options { feature_gates, ..Options::default() }).await;
    cluster.stop_controllers().await;
    let oracle = Oracle::start(&cluster, feature_gates).await;
    let admin = json!({"metadata": {"labels": {"resource.kubernetes.io/admin-access": "true"}}});
    cluster.patch("Namespace", "default", admin).await;
    create_all(&cluster, fixtures()).await;

    let (mut answers, mut pods, mut disagreements) = (BTreeMap::<_, [usize; 2]>::new(), 0, Vec::new());
    for seed in 0..clusters {
        let scene = Scene::random(seed, gates);
        build(&cluster, &scene).await;
        let model = snapshot(&cluster.client).await.expect("the cluster is readable");
        assert!(model.unreadable.is_empty(), "{:?}", model.unreadable);
        let feasible = oracle.feasible_nodes(&cluster).await;
        for pod in model.unbound_pods() {
            let mut simulation = Simulation::new(&model, |_| i32::MIN);
            let (rules, probe) = (simulation.rules(pod), &scene.probes[&*pod.name]);
            let check = |name| simulation.check(pod, &rules, simulation.host_of(name).expect("a host"));
            let verdicts: Vec<_> = model.nodes().map(|(node, _)| (&node.name, check(&node.name))).collect();
            // A selector that fails on one node ends the scheduler's attempt on all.
            let is_aborted = verdicts.iter().any(|(_, ours)| *ours == Err(Misfit::DeviceSelector));
            for (node, ours) in verdicts {
                let fits = feasible.get(&*pod.name).is_some_and(|nodes| nodes.contains(node.as_str()));
                if (ours.is_ok() && !is_aborted) == fits {
                    answers.entry(probe.feature).or_default()[usize::from(fits)] += 1;
                } else {
                    disagreements
                        .push(format!("on {node}, we say {ours:?} of {probe}\n{}", scene.about(node)));
                }
            }
            pods += 1;
        }
        clear(&cluster).await;
    }

    println!("{pods} pods on {} nodes each; {} disagreements", scene::NODES, disagreements.len());
    answers.iter().for_each(|(feature, [no, yes])| println!("{feature:?}: {yes} yes, {no} no"));
    assert!(disagreements.is_empty(), "{}", disagreements[..disagreements.len().min(8)].join("\n\n"));
    assert_eq!(pods, clusters as usize * scene::PROBES);
    for (feature, [no, yes]) in answers {
        assert!(no.min(yes) as f64 >= COMMON * (no + yes) as f64, "one answer is rare for {feature:?}");
    }
}

async fn build(cluster: &Cluster, scene: &Scene) {
    create_all(cluster, scene.objects.clone()).await;
    let pods = create_all(cluster, scene.probes.values().map(|probe| probe.pod.clone()).collect()).await;
    let claims = scene.probes.values().zip(&pods).flat_map(|(probe, pod)| {
        let uid = pod["metadata"]["uid"].as_str().expect("a UID");
        probe.own_claims.iter().map(move |(entry, claim)| made_for(claim.clone(), name_of(pod), uid, entry))
    });
    create_all(cluster, claims.collect()).await;
}

async fn clear(cluster: &Cluster) {
    let path = format!("{}?gracePeriodSeconds=0", cluster.path("Pod"));
    cluster.send(Method::DELETE, &path, "application/json", &Value::Null).await.expect("the pods go");
    for kind in ["Node", "ResourceSlice", "ResourceClaim", "ResourceClaimTemplate"] {
        cluster.delete(kind, "").await;
    }
}
