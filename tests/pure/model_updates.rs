//! The model's indexes, under any order of watch events.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;
use tidegate::model::{Cluster, decode::NodeObject};

use crate::{manifests::*, world::*};

#[test]
fn finds_every_pod_and_node_after_any_order_of_events() {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut cluster, mut pods, mut nodes) = (Cluster::default(), BTreeMap::new(), BTreeSet::new());
    for _ in 0..3000 {
        let (name, host) = (format!("pod-{}", random.u8(..40)), format!("node-{}", random.u8(..12)));
        match random.u8(..6) {
            0 => _ = (cluster.set_node(typed::<NodeObject>(node(&host)).to_node()), nodes.insert(host)),
            1 => _ = (cluster.remove_node(&host), nodes.remove(&host)),
            2 | 3 => _ = (cluster.remove_pod(&name), pods.remove(&name)),
            _ => {
                let host = random.bool().then_some(host);
                cluster.set_pod(to_pod(pod(&name, "1").with_spec(json!({"nodeName": host}))));
                pods.insert(name, host);
            }
        }
        assert!(cluster.nodes().map(|(node, _)| node.name.as_str()).eq(&nodes));
        assert_eq!(cluster.pods().count(), pods.len());
        assert_eq!(cluster.unbound_pods().count(), pods.values().filter(|host| host.is_none()).count());
        for (name, host) in &pods {
            let pod = cluster.pod(name).expect("the pod is found");
            assert_eq!((&*pod.name, pod.node().map(|it| it.as_str())), (name.as_str(), host.as_deref()));
            assert!(host.iter().all(|host| cluster.pods_on(host).contains(pod)));
        }
    }
}

#[test]
fn gives_pods_that_arrive_together_their_own_labels_and_needs() {
    for index in 0..600 {
        let (app, namespace) = (format!("app-{}", index % 300), format!("team-{}", index % 7));
        let object = in_namespace(labelled(pod("p", "1"), json!({"app": app})), &namespace);
        let pod =
            to_pod(object.with_spec(json!({"priority": index, "terminationGracePeriodSeconds": index})));
        assert_eq!(pod.identity.labels.named("app").map(|it| it.as_str()), Some(app.as_str()));
        assert_eq!(pod.identity.namespace.as_str(), namespace);
        assert_eq!((pod.shape.priority, pod.handling.grace_seconds as i32), (index, index));
    }
}
