//! A stream of watch events for a large cluster, replayed into the model.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tidegate::model::decode::{NodeObject, PodObject};

use crate::{manifests::*, measure::memory, world::*};

const GROUPS: usize = 10;
const NODES: usize = 5000;
const PODS: usize = 150_000;
const REPLICAS: usize = 30;
const GENERATIONS: usize = 13;

fn node_name(generation: usize, index: usize) -> String {
    format!("node-{generation}-{}", index % NODES)
}

/// Every tenth application keeps its pods apart, together or spread.
fn application(generation: usize, app: usize, name: &str, cpu: &str) -> Value {
    let own = json!({"app": format!("app-{generation}-{app}")});
    let rules = match app % 30 {
        0 => required("podAntiAffinity", &own, HOST),
        10 => required("podAffinity", &own, ZONE),
        20 => spread(&own, ZONE),
        _ => json!({}),
    };
    let pod = pod_with(name, json!({"requests": {"cpu": cpu, "memory": format!("{}Mi", 64 + app % 256)}}));
    let metadata =
        json!({"uid": format!("{name:0>36}"), "namespace": format!("team-{}", app % 50), "labels": own});
    labelled(
        replicated(pod).with(json!({"metadata": metadata})).with_spec(rules),
        json!({"tier": "web", "version": "1"}),
    )
}

/// Brings in one generation of nodes and pods, each in place of one of the generation before.
fn replace_everything(world: &mut World, generation: usize) {
    world.groups.values_mut().for_each(|it| it.group.instances.clear());
    let previous = generation.wrapping_sub(1);
    for index in 0..NODES {
        let (name, group) = (node_name(generation, index), index % GROUPS);
        let event = labelled(node(&name), json!({ZONE: format!("zone-{}", group % 3)})).to_string();
        world.launch(&format!("group-{group}"), &name);
        world.cluster.remove_node(&node_name(previous, index));
        world.cluster.set_node(serde_json::from_str::<NodeObject>(&event).expect("a node").to_node());
    }
    for index in 0..PODS {
        let pod = application(generation, index / REPLICAS, &format!("pod-{generation}-{index}"), "120m");
        let event = pod.with_spec(json!({"nodeName": node_name(generation, index)})).to_string();
        world.cluster.remove_pod(&format!("{:0>36}", format!("pod-{previous}-{index}")));
        world
            .cluster
            .set_pod(serde_json::from_str::<PodObject>(&event).expect("a pod").to_pod().expect("running"));
    }
}

pub fn run() {
    let mut world = World::new(policy());
    for group in 0..GROUPS {
        let node = json!({"labels": {ZONE: format!("zone-{}", group % 3)}});
        world.add_template(
            template(&format!("group-{group}")).with_spec(json!({"maxSize": 1000, "expectedNode": node})),
        );
    }
    replace_everything(&mut world, 0);
    world.pass();
    for (what, app) in [("no rules", 1), ("anti-affinity", 0), ("affinity", 10), ("spread", 20)] {
        let pod: PodObject = typed(unschedulable(application(0, app, "new", "2")));
        let mut plan = || {
            let start = Instant::now();
            world.cluster.set_pod(pod.to_pod().expect("pending"));
            let loading = start.elapsed();
            let (decisions, [up, down]) = world.decide();
            assert_eq!(decisions.ordered().len(), 1, "it gets a node");
            world.cluster.remove_pod(&format!("{:0>36}", "new"));
            (loading + up, down)
        };
        let mut times: Vec<(Duration, Duration)> = (0..21).map(|_| plan()).collect();
        times.sort();
        println!(
            "one pod with {what}: ordered after {:.1?}; the rest of the pass takes {:.1?}",
            times[10].0, times[10].1
        );
    }
    println!("peak resident size: {:.0} MiB", memory("VmHWM"));
    for generation in 1..GENERATIONS {
        replace_everything(&mut world, generation);
        world.pass();
        println!("after replacing every node and pod {generation} times: {:.1} MiB", memory("VmRSS"));
    }
}
