//! Choosing the cheapest mix of nodes for many pods at once, and the order in which those nodes come.

use proptest::prelude::*;
use tidegate::{
    model::{Resources, ShapeId},
    planner::Action,
};

use crate::{prelude::*, scale_up::sized};

fn roomy(template: Value) -> Value {
    template.with_spec(json!({"maxSize": 5000}))
}

fn app(pod: Value) -> Value {
    let labels = json!({"app": name_of(&pod)});
    labelled(pod, labels)
}

#[test]
fn pods_are_paired_so_that_nothing_is_left_over() {
    let mut world = World::new(policy());
    world.add_template(roomy(sized("g", 10, 1.0)));
    // Packing the largest pods first gives 4+4 and 3+3+3, which takes 117 nodes.
    world.pend(100, pod("four", "4"));
    world.pend(200, pod("three", "3"));
    assert_eq!(world.pass().ordered(), [("g", 100)]);
}

#[test]
fn a_scarce_group_is_kept_for_the_pods_that_can_go_nowhere_else() {
    let mut world = World::new(policy());
    world.add_template(in_zone(sized("scarce", 4, 1.0), "a")).add_template(roomy(sized("dear", 4, 2.0)));
    world.pend(30, pod("any", "4"));
    world.pend(20, pod("picky", "2").with_spec(json!({"nodeSelector": {ZONE: "a"}})));
    let decisions = world.pass();
    assert_eq!((decisions.ordered(), decisions.plan.unplaced_pods), (vec![("dear", 30), ("scarce", 10)], 0));
}

#[test]
fn under_a_limit_on_nodes_larger_ones_are_taken_so_that_every_pod_runs() {
    let mut world = World::new(policy().with_spec(json!({"limits": {"nodes": 20}})));
    world.add_template(roomy(sized("small", 2, 1.0))).add_template(roomy(sized("large", 8, 5.0)));
    world.pend(50, pod("web", "2"));
    assert_eq!(world.pass().ordered(), [("large", 10), ("small", 10)]);
}

#[test]
fn pods_that_must_be_apart_share_their_nodes_with_others() {
    let mut world = World::new(policy());
    world.add_template(roomy(sized("small", 2, 1.0))).add_template(roomy(sized("large", 16, 7.0)));
    world.pend(
        40,
        app(pod("loner", "1")).with_spec(required("podAntiAffinity", &json!({"app": "loner"}), HOST)),
    );
    world.pend(40, pod("web", "1"));
    assert_eq!(world.pass().ordered(), [("small", 40)]);
}

#[test]
fn spread_pods_get_full_nodes_in_each_zone_whatever_it_costs_there() {
    let mut world = World::new(policy());
    for (zone, price) in [("a", 1.0), ("b", 2.0), ("c", 3.0)] {
        world.add_template(roomy(in_zone(sized(zone, 8, price), zone)));
        world.add_template(roomy(in_zone(sized(&format!("{zone}-tiny"), 1, price / 4.0), zone)));
        world.set_node(labelled(node(zone), json!({ZONE: zone})));
        world.bind(zone, pod(zone, "4"));
    }
    world.pend(240, app(pod("web", "1")).with_spec(spread(&json!({"app": "web"}), ZONE)));
    assert_eq!(world.pass().ordered(), [("a", 10), ("b", 10), ("c", 10)]);
}

#[test]
fn too_many_sizes_to_tell_apart_are_still_packed_closely() {
    let mut world = World::new(policy());
    world.add_template(roomy(sized("g", 16, 1.0)));
    let sizes: Vec<u32> = (0..1500).map(|index| 500 + index * 7919 % 2500).collect();
    sizes.iter().for_each(|millis| world.pend(1, pod(&format!("p{millis}"), &format!("{millis}m"))));
    let (decisions, least) = (world.pass(), f64::from(sizes.iter().sum::<u32>()) / 16_000.0);
    assert!(
        decisions.plan.unplaced_pods == 0 && world.cost(&decisions) <= 1.03 * least,
        "{:?}",
        decisions.ordered()
    );
}

#[test]
fn a_node_has_room_for_the_pod_that_must_join_its_first() {
    let mut world = World::new(policy());
    world.add_template(roomy(sized("small", 3, 1.0))).add_template(roomy(sized("large", 4, 1.5)));
    let cache = json!({"app": "cache"});
    world.pend(20, app(pod("cache", "2")).with_spec(required("podAntiAffinity", &cache, HOST)));
    world.pend(20, pod("web", "2").with_spec(required("podAffinity", &cache, HOST)));
    let decisions = world.pass();
    assert_eq!((decisions.ordered(), decisions.plan.unplaced_pods), (vec![("large", 20)], 0));
}

#[test]
fn a_group_is_not_planned_at_the_capacity_of_a_similar_group_that_holds_less() {
    let size = |name, size: Value| {
        roomy(sized(name, 4, 1.0)).with_spec(json!({"expectedNode": {"allocatable": size}}))
    };
    let disk = json!({"ephemeral-storage": "100Gi"});
    for twin in [json!({}), disk.clone().with(json!({"cpu": "3900m"}))] {
        let mut world = World::new(policy());
        world.add_template(size("own", disk.clone())).add_template(size("twin", twin));
        world.add_template(size("dear", disk.clone()).with_spec(json!({"hourlyPrice": 1.2})));
        world.pend(80, pod_with("web", json!({"requests": {"cpu": 1, "ephemeral-storage": "1Gi"}})));
        assert_eq!(world.pass().ordered(), [("own", 20)]);
    }
}

#[test]
fn pods_with_one_port_number_but_different_protocols_share_nodes() {
    let mut world = World::new(policy());
    world.add_template(roomy(template("g")));
    for protocol in ["TCP", "UDP"] {
        world.pend(
            20,
            object(
                "Pod",
                protocol,
                json!({"containers": [{"ports": [{"hostPort": 53, "protocol": protocol}]}]}),
            ),
        );
    }
    assert_eq!(world.pass().ordered(), [("g", 20)]);
}

#[test]
fn among_many_groups_the_next_cheapest_follows_one_that_runs_out() {
    let mut world = World::new(policy());
    for index in 0..70 {
        let size = json!({"maxSize": if index == 0 { 1 } else { 10 }});
        world.add_template(sized(&format!("g{index:02}"), 4, 1.1f64.powi(index)).with_spec(size));
    }
    world.pend(3, app(pod("web", "1")).with_spec(required("podAntiAffinity", &json!({"app": "web"}), HOST)));
    assert_eq!(world.pass().ordered(), [("g00", 1), ("g01", 2)]);
}

#[test]
fn a_large_plan_is_ordered_at_once() {
    let mut world = World::new(policy());
    world.add_template(roomy(sized("small", 4, 1.0))).add_template(roomy(sized("large", 16, 8.0)));
    world.pend(400, pod("web", "1"));
    world.pend(5, pod("db", "16"));
    assert_eq!(world.pass().ordered(), [("large", 5), ("small", 100)]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 6, ..crate::seeded() })]

    /// The pods are made by cutting up whole nodes. Price is proportional to size, so those nodes are an optimal plan.
    #[test]
    fn a_plan_is_within_three_percent_of_a_planted_optimum_and_overfills_no_node(seed: u64) {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut world = World::new(policy());
        let types = [(16, 32), (16, 128), (32, 128), (64, 128), (64, 512)];
        let price = |(cpu, memory): (u32, u32)| 0.032 * f64::from(cpu) + 0.004 * f64::from(memory);
        for (index, (cpu, memory)) in types.into_iter().enumerate() {
            let node = json!({"allocatable": {"cpu": cpu, "memory": format!("{memory}Gi")}, "labels": {"type": format!("t{index}")}});
            let spec = json!({"hourlyPrice": price((cpu, memory)), "expectedNode": node});
            world.add_template(roomy(template(&index.to_string())).with_spec(spec));
        }
        let mut optimum = 0.0;
        for layout in 0..12 {
            let (kind, copies, pods) = (random.usize(..types.len()), random.usize(5..40), random.usize(2..6));
            let mut cut = |whole: u32| {
                let mut cuts: Vec<_> = (1..pods).map(|_| random.u32(1..whole)).chain([0, whole]).collect();
                cuts.sort_unstable();
                cuts.windows(2).map(|pair| pair[1] - pair[0]).collect::<Vec<_>>()
            };
            for (index, (cpu, memory)) in cut(types[kind].0 * 1000).into_iter().zip(cut(types[kind].1 * 1024)).enumerate() {
                let requests = json!({"requests": {"cpu": format!("{cpu}m"), "memory": format!("{memory}Mi")}});
                let selector = (index % 3 == 0).then(|| json!({"type": format!("t{kind}")}));
                world.pend(copies, pod_with(&format!("p{layout}-{index}"), requests).with_spec(json!({"nodeSelector": selector})));
            }
            optimum += price(types[kind]) * copies as f64;
        }
        let decisions = world.pass();
        let ratio = world.cost(&decisions) / optimum;
        prop_assert!(decisions.plan.unplaced_pods == 0 && (0.999_999..=1.03).contains(&ratio), "{ratio}");
        for change in &decisions.changes {
            let Some(Action::Grow { order, pods, .. }) = &change.action else { continue };
            let requests = |id: &ShapeId| &pods.iter().find(|pod| pod.shape.id() == *id).unwrap().shape.requests;
            let size = Resources::from(&world.groups[&change.template].template.spec.expected_node.as_ref().unwrap().allocatable);
            for layout in &order.layouts {
                let mut free = size.clone();
                layout.pods.iter().for_each(|(id, count)| free -= &requests(id).times((*count).into()));
                prop_assert!(free.iter().all(|(resource, left)| left > 0 || resource.name() == "pods"));
            }
        }
    }
}
