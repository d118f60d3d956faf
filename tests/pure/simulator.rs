//! The simulator's filters, one at a time, and its undo log.

use std::sync::Arc;

use proptest::prelude::*;
use tidegate::{
    model::{Labels, Resource},
    simulator::{HostId, Misfit, NewNode, Simulation},
};

use crate::prelude::*;

/// Nodes a1 and a2 in zone a, b1 in zone b, and one with no zone.
fn zoned() -> World {
    let mut world = World::new(policy());
    for (name, zone) in [("a1", "a"), ("a2", "a"), ("b1", "b")] {
        world.set_node(labelled(node(name), json!({ZONE: zone})));
    }
    world.set_node(node("nowhere"));
    world
}

fn check(world: &World, pod: Value, node: &str) -> Result<(), Misfit> {
    let (mut simulation, pod) = (Simulation::new(&world.cluster, |_| i32::MIN), to_pod(pod));
    let rules = simulation.rules(&pod);
    simulation.check(&pod, &rules, simulation.find(node).expect("the node"))
}

fn fitting(world: &World, pod: Value) -> Vec<String> {
    let names = world.cluster.nodes().map(|(node, _)| node.name.to_string());
    names.filter(|name| check(world, pod.clone(), name).is_ok()).collect()
}

fn web(name: &str) -> Value {
    labelled(pod(name, "100m"), json!({"app": "web"}))
}

fn term(app: &str, key: &str) -> Value {
    json!({"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key})
}

fn with_rule(pod: Value, kind: &str, required: Value) -> Value {
    pod.with_spec(json!({"affinity": {kind: {"requiredDuringSchedulingIgnoredDuringExecution": required}}}))
}

fn spreading(pod: Value, more: Value) -> Value {
    let rule = term("web", ZONE).with(json!({"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"})).with(more);
    pod.with_spec(json!({"topologySpreadConstraints": [rule]}))
}

#[test]
fn requests_count_init_containers_sidecars_overhead_and_the_pod_level() {
    let container = |cpu: &str| json!({"resources": {"requests": {"cpu": cpu}}});
    let sidecar = |cpu| container(cpu).with(json!({"restartPolicy": "Always"}));
    let cases = [
        (json!({"containers": [container("1"), container("500m")]}), 1500),
        (json!({"containers": [container("1")], "initContainers": [container("3"), container("2")]}), 3000),
        (json!({"containers": [container("1")], "initContainers": [sidecar("500m")]}), 1500),
        (json!({"containers": [container("1")], "initContainers": [sidecar("500m"), container("2")]}), 2500),
        (json!({"containers": [container("1")], "initContainers": [container("2"), sidecar("500m")]}), 2000),
        (json!({"containers": [container("1")], "overhead": {"cpu": "250m"}}), 1250),
        (
            json!({"containers": [container("1")], "resources": {"requests": {"cpu": 3}}, "overhead": {"cpu": "250m"}}),
            3250,
        ),
        (json!({"containers": [{"resources": {"limits": {"cpu": "2"}}}]}), 2000),
    ];
    for (spec, millis) in cases {
        assert_eq!(
            to_pod(object("Pod", "p", spec.clone())).shape.requests.get(&Resource::Cpu),
            millis,
            "{spec}"
        );
    }
}

#[test]
fn resources_include_pod_slots_and_extended_ones() {
    let mut world = World::new(policy());
    world.set_node(node("one-slot").with(json!({"status": {"allocatable": {"pods": 1}}})));
    world.set_node(node("gpu").with(json!({"status": {"allocatable": {"nvidia.com/gpu": 1}}})));
    assert_eq!(fitting(&world, gpu_pod("p")), ["gpu"]);
    world.bind("one-slot", pod("resident", "0"));
    world.bind("gpu", pod("overcommitted", "5"));
    assert_eq!(fitting(&world, pod("p", "0")), ["gpu"], "what a pod does not request cannot be short");
    assert_eq!(fitting(&world, pod("p", "1m")), [""; 0]);
}

#[test]
fn node_affinity_ors_its_terms_and_ands_with_the_selector() {
    let mut world = zoned();
    world.change_node("a2", labelled(json!({}), json!({"cores": "16"})));
    let rule = |key, operator, values: &[&str]| json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]});
    let fits = |terms: Value| {
        fitting(&world, with_rule(web("p"), "nodeAffinity", json!({"nodeSelectorTerms": terms})))
    };
    assert_eq!(fits(json!([rule(ZONE, "In", &["b"]), rule("cores", "Gt", &["8"])])), ["a2", "b1"]);
    assert_eq!(fits(json!([rule(ZONE, "NotIn", &["a"])])), ["b1", "nowhere"]);
    assert_eq!(fits(json!([rule(ZONE, "DoesNotExist", &[])])), ["nowhere"]);
    assert_eq!(fits(json!([rule("cores", "Lt", &["16"]), {}])), [""; 0]);
    assert_eq!(
        fits(json!([{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a1"]}]}])),
        ["a1"]
    );
    let both =
        with_rule(web("p"), "nodeAffinity", json!({"nodeSelectorTerms": [rule("cores", "Exists", &[])]}));
    assert_eq!(fitting(&world, both.with_spec(json!({"nodeSelector": {ZONE: "b"}}))), [""; 0]);
}

#[test]
fn taints_and_cordons_repel_what_does_not_tolerate_them() {
    let mut world = World::new(policy());
    world.set_node(node("cordoned").with_spec(json!({"unschedulable": true})));
    world
        .set_node(node("soft").with_spec(json!({"taints": [{"key": "team", "effect": "PreferNoSchedule"}]})));
    world.set_node(
        node("team").with_spec(json!({"taints": [{"key": "team", "value": "ml", "effect": "NoExecute"}]})),
    );
    let fits = |toleration: Value| fitting(&world, web("p").with_spec(json!({"tolerations": [toleration]})));
    assert_eq!(fits(json!({"key": "team", "value": "ml"})), ["soft", "team"]);
    assert_eq!(fits(json!({"key": "team"})), ["soft"]);
    assert_eq!(fits(json!({"key": "team", "operator": "Exists", "effect": "NoSchedule"})), ["soft"]);
    assert_eq!(fits(json!({"operator": "Exists"})), ["cordoned", "soft", "team"]);
}

#[test]
fn host_ports_conflict_by_protocol_and_address() {
    let on = |name, port: Value| {
        object("Pod", name, json!({"containers": [{"ports": [json!({"hostPort": 80}).with(port)]}]}))
    };
    let mut world = zoned();
    world.bind("a1", on("resident", json!({"hostIP": "127.0.0.2"})));
    assert_eq!(check(&world, on("p", json!({})), "a1"), Err(Misfit::HostPort));
    assert_eq!(
        check(&world, on("p", json!({"hostIP": "127.0.0.2", "protocol": "TCP"})), "a1"),
        Err(Misfit::HostPort)
    );
    assert_eq!(check(&world, on("p", json!({"hostIP": "127.0.0.3"})), "a1"), Ok(()));
    assert_eq!(check(&world, on("p", json!({"protocol": "UDP"})), "a1"), Ok(()));
}

#[test]
fn spread_counts_per_domain_among_the_nodes_that_the_pod_could_use() {
    let mut world = zoned();
    world.bind("a1", web("resident"));
    world.bind("b1", web("elsewhere").with(json!({"metadata": {"namespace": "other"}})));
    assert_eq!(fitting(&world, spreading(web("p"), json!({}))), ["b1"]);
    assert_eq!(fitting(&world, spreading(web("p"), json!({"maxSkew": 2}))), ["a1", "a2", "b1"]);
    assert_eq!(fitting(&world, spreading(web("p"), json!({"whenUnsatisfiable": "ScheduleAnyway"}))).len(), 4);

    let in_a = web("p").with_spec(json!({"nodeSelector": {ZONE: "a"}}));
    assert_eq!(fitting(&world, spreading(in_a.clone(), json!({}))), ["a1", "a2"]);
    assert_eq!(fitting(&world, spreading(in_a.clone(), json!({"nodeAffinityPolicy": "Ignore"}))), [""; 0]);
    assert_eq!(fitting(&world, spreading(in_a, json!({"minDomains": 2}))), [""; 0]);
    let next_version = labelled(web("p"), json!({"version": "2"}));
    assert_eq!(
        fitting(&world, spreading(next_version, json!({"matchLabelKeys": ["version"]}))),
        ["a1", "a2", "b1"]
    );
}

#[test]
fn affinity_needs_a_match_nearby_unless_the_pod_is_the_first_of_its_kind() {
    let mut world = zoned();
    let near = |app| with_rule(web("p"), "podAffinity", json!([term(app, ZONE)]));
    assert_eq!(fitting(&world, near("db")), [""; 0]);
    assert_eq!(fitting(&world, near("web")), ["a1", "a2", "b1"]);
    world.bind("a1", web("resident"));
    assert_eq!(fitting(&world, near("web")), ["a1", "a2"]);
}

#[test]
fn anti_affinity_works_both_ways_and_across_selected_namespaces() {
    let mut world = zoned();
    world.bind(
        "a1",
        with_rule(
            labelled(pod("db", "0"), json!({"app": "db"})),
            "podAntiAffinity",
            json!([term("web", ZONE)]),
        ),
    );
    assert_eq!(fitting(&world, web("p")), ["b1", "nowhere"]);

    let stranger = |term: Value| {
        with_rule(pod("p", "0"), "podAntiAffinity", json!([term]))
            .with(json!({"metadata": {"namespace": "other"}}))
    };
    let across = term("db", HOST).with(json!({"namespaceSelector": {"matchLabels": {"tier": "data"}}}));
    assert_eq!(check(&world, stranger(term("db", HOST)), "a1"), Ok(()));
    assert_eq!(check(&world, stranger(across.clone()), "a1"), Ok(()));
    world.cluster.namespaces.insert("default".into(), Labels::from_iter([("tier", "data")]));
    assert_eq!(check(&world, stranger(across), "a1"), Err(Misfit::AntiAffinity));
}

#[test]
fn a_namespace_selector_that_only_excludes_is_read_as_each_version_reads_it() {
    let mut world = zoned();
    world.cluster.namespaces.insert("default".into(), Labels::from_iter([("tier", "data")]));
    world.bind("a1", web("old"));
    let untiered =
        json!({"namespaceSelector": {"matchExpressions": [{"key": "tier", "operator": "DoesNotExist"}]}});
    let shy = with_rule(pod("p", "0"), "podAntiAffinity", json!([term("web", HOST).with(untiered)]));
    for (version, is_repelled) in
        [(None, false), (Some(33), false), (Some(34), true), (Some(36), true), (Some(37), false)]
    {
        world.cluster.minor_version = version;
        assert_eq!(check(&world, shy.clone(), "a1").is_err(), is_repelled, "{version:?}");
    }
}

#[test]
fn a_new_node_has_its_own_hostname_and_the_daemons_that_tolerate_it() {
    let mut world = World::new(policy());
    world.add_daemon_set(workload(
        "DaemonSet",
        pod("everywhere", "500m").with_spec(json!({"tolerations": [{"operator": "Exists"}]})),
    ));
    world.add_daemon_set(workload("DaemonSet", pod("intolerant", "1")));
    world.set_node(node("sample").with_spec(json!({"taints": [taint("team")]})));
    let new = NewNode::new(
        (**world.cluster.node("sample").unwrap()).clone(),
        Vec::new(),
        world.cluster.daemon_sets().map(|set| &set.pod),
    );
    assert_eq!(new.available().get(&Resource::Cpu), 3500);

    let tolerant = web("p").with_spec(json!({"tolerations": [{"operator": "Exists"}]}));
    let loner = Arc::new(to_pod(with_rule(tolerant, "podAntiAffinity", json!([term("web", HOST)]))));
    let mut simulation = Simulation::new(&world.cluster, |_| i32::MIN);
    let (first, second, rules) = (simulation.open(&new), simulation.open(&new), simulation.rules(&loner));
    simulation.place(&loner, first);
    assert_eq!(
        [first, second].map(|host| simulation.check(&loner, &rules, host)),
        [Err(Misfit::AntiAffinity), Ok(())]
    );
}

fn kinds() -> Vec<Value> {
    vec![
        web("plain"),
        spreading(web("spread"), json!({})),
        with_rule(web("loner"), "podAntiAffinity", json!([term("web", HOST)])),
        with_rule(pod("follower", "1"), "podAffinity", json!([term("web", ZONE)])),
        object("Pod", "port", json!({"containers": [{"ports": [{"hostPort": 80}]}]})),
    ]
}

proptest! {
    #![proptest_config(crate::seeded())]

    /// Counters that are updated step by step must agree with a fresh count of the same cluster.
    #[test]
    fn an_overlay_agrees_with_a_rebuilt_cluster_and_rolls_back(
        kept in prop::collection::vec((0..5usize, 0..4usize), 0..6),
        undone in prop::collection::vec((0..7usize, 0..4usize), 0..8),
    ) {
        let (world, mut rebuilt) = (zoned(), zoned());
        let pods: Vec<_> = kinds().into_iter().map(|kind| Arc::new(to_pod(kind))).collect();
        let mut simulation = Simulation::new(&world.cluster, |_| i32::MIN);
        pods.iter().for_each(|pod| simulation.introduce(pod));
        let rules: Vec<_> = pods.iter().map(|pod| simulation.rules(pod)).collect();
        for (index, &(kind, host)) in kept.iter().enumerate() {
            simulation.place(&pods[kind], HostId(host));
            let copy = kinds()[kind].clone().with(json!({"metadata": {"name": format!("kept-{index}")}}));
            rebuilt.bind(&simulation.host(HostId(host)).node.name, copy);
        }
        let checkpoint = simulation.checkpoint();
        let new = NewNode::new((**world.cluster.node("b1").unwrap()).clone(), Vec::new(), world.cluster.daemon_sets().map(|set| &set.pod));
        for (step, host) in undone {
            match step {
                5 => simulation.close(HostId(host)),
                6 => drop(simulation.open(&new)),
                kind => simulation.place(&pods[kind], HostId(host)),
            }
        }
        simulation.roll_back(checkpoint);

        prop_assert_eq!(simulation.host_count(), 4);
        for (kind, host) in (0..5).flat_map(|kind| (0..4).map(move |host| (kind, HostId(host)))) {
            let fresh = check(&rebuilt, kinds()[kind].clone(), &simulation.host(host).node.name);
            prop_assert_eq!(simulation.check(&pods[kind], &rules[kind], host), fresh);
        }
    }
}

#[test]
fn a_toleration_may_compare_a_taints_number() {
    let mut world = World::new(policy());
    for (name, value) in [("high", "990"), ("low", "900"), ("padded", "0990"), ("text", "gold")] {
        world.set_node(node(name).with_spec(json!({"taints": [taint("sla").with(json!({"value": value}))]})));
    }
    let tolerating = |operator: &str, value: &str| {
        fitting(
            &world,
            web("p")
                .with_spec(json!({"tolerations": [{"key": "sla", "operator": operator, "value": value}]})),
        )
    };
    assert_eq!([tolerating("Gt", "900"), tolerating("Lt", "990")], [["high"], ["low"]]);
    assert!(tolerating("Gt", "+1").is_empty());
}

#[test]
fn a_pod_needs_a_node_that_declares_its_features_where_the_scheduler_checks_them() {
    let mut world = World::new(policy());
    let declaring = |name, feature| node(name).with(json!({"status": {"declaredFeatures": [feature]}}));
    world.set_node(declaring("able", "UserNamespacesHostNetworkSupport"));
    world.set_node(declaring("other", "ExtendWebSocketsToKubelet"));
    world.set_node(node("silent"));
    let pod = web("p").with_spec(json!({"hostNetwork": true, "hostUsers": false}));
    world.cluster.minor_version = Some(35);
    assert_eq!(fitting(&world, pod.clone()), ["able", "silent"]);
    world.cluster.minor_version = Some(36);
    assert_eq!(fitting(&world, pod.clone()), ["able"]);

    let mut world = World::new(policy());
    world.add_template(template("old")).add_template(template("unknown"));
    world.join("old", declaring("other", "ExtendWebSocketsToKubelet"));
    world.pend(1, pod.clone());
    assert_eq!(world.decide().0.ordered(), [("unknown", 1)]);
    world.groups.remove("unknown");
    assert!(world.pass().reason("old").ends_with("the feature UserNamespacesHostNetworkSupport"));
}
