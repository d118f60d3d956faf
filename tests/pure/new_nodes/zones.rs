//! One group over several zones, whose cloud chooses each new node's zone.

use tidegate::simulator::{HostId, Simulation};

use super::*;

/// The group `g` over the zones a, b and c, with a full node in each of these.
fn three_zones(full: &str) -> World {
    let mut world = one_group(json!({"maxSize": 50}));
    world.group("g").group.instance_type = typed(json!({"labels": {ZONE: "{a,b,c}"}}));
    world.pass();
    for (index, zone) in full.chars().enumerate() {
        join_full(&mut world, labelled(node(&format!("old-{index}")), json!({ZONE: zone})));
    }
    world.advance(3600);
    world
}

/// Plays the cloud and the scheduler until no pod waits, or for an hour. The cloud launches in the zone with the fewest
/// nodes, and prefers the zones in this order. Returns the nodes added, the pods left, and the minutes that passed.
fn play(world: &mut World, zones: &str) -> (u32, usize, u32) {
    let (mut added, mut seconds) = (0, 0);
    while world.cluster.unbound_pods().next().is_some() && seconds < 3600 {
        for _ in 0..ordered_within(world, 5) {
            let nodes_in = |zone: &char| {
                let zones = world.cluster.nodes().filter_map(|(node, _)| node.labels.named(ZONE));
                zones.filter(|it| it.starts_with(*zone)).count()
            };
            let zone = zones.chars().min_by_key(nodes_in).expect("a zone");
            assert_eq!(world.pass().ordered(), [], "nodes on order are not ordered again");
            added += 1;
            world.join("g", labelled(node(&format!("new-{added}")), json!({ZONE: zone})));
            world.add(attach_limit(&format!("new-{added}"), 25));
        }
        while bind_one(world).is_some() {}
        seconds += 5;
    }
    (added, world.cluster.unbound_pods().count(), seconds / 60)
}

fn bind_one(world: &mut World) -> Option<()> {
    let mut simulation = Simulation::new(&world.cluster, |_| i32::MIN);
    let bound = world.cluster.unbound_pods().find_map(|pod| {
        let rules = simulation.rules(pod);
        let host =
            (0..simulation.host_count()).map(HostId).find(|it| simulation.check(pod, &rules, *it).is_ok())?;
        let on_node = to_pod(
            crate::prelude::pod("p", "1")
                .with_spec(json!({"nodeName": simulation.host(host).node.name.as_str()})),
        );
        Some(tidegate::model::Pod { scheduling: on_node.scheduling, ..(**pod).clone() })
    })?;
    world.cluster.set_pod(bound);
    Some(())
}

fn web(rule: Value) -> Value {
    labelled(pod("web", "3"), json!({"app": "web"})).with_spec(rule)
}

fn with_volume_in(world: &mut World, zone: &str) {
    world.add(only_where(volume("data"), ZONE, zone));
    world.add(bound_claim("data"));
    world.pend(1, mounting(pod("db", "3"), &["data"]));
}

#[test]
fn pods_that_spread_over_zones_get_all_their_nodes_in_one_order() {
    for full in ["", "a", "abc"] {
        let mut world = three_zones(full);
        world.pend(6, web(spread(&json!({"app": "web"}), ZONE)));
        let (added, left, minutes) = play(&mut world, "cab");
        assert!((6..=7).contains(&added) && (left, minutes) == (0, 0), "{full}: {added} {left} {minutes}");
    }
    let mut world = three_zones("abc");
    world.pend(6, web(spread(&json!({"app": "web"}), ZONE)));
    assert_eq!(world.pass().ordered(), [("g", 6)]);
}

#[test]
fn no_node_is_added_for_a_pod_that_every_zone_repels() {
    let mut world = three_zones("");
    world.pend(5, web(required("podAntiAffinity", &json!({"app": "web"}), ZONE)));
    let (added, left, _) = play(&mut world, "bca");
    assert_eq!((added, left), (3, 2));
}

#[test]
fn a_pod_whose_volume_is_in_one_zone_gets_a_node_there_whichever_zone_the_cloud_prefers() {
    for (zone, order) in [("a", "abc"), ("a", "cba"), ("b", "acb"), ("c", "abc"), ("c", "cba")] {
        let mut world = three_zones("abc");
        with_volume_in(&mut world, zone);
        let (added, left, minutes) = play(&mut world, order);
        assert!(added <= 3 && left == 0 && minutes <= 2, "{zone} {order}: {added} {left} {minutes}");
    }
}

#[test]
fn a_group_in_the_pods_own_zone_comes_before_one_that_may_launch_elsewhere() {
    let mut world = three_zones("abc");
    world.add_template(in_zone(template("zonal"), "a").with_spec(json!({"priority": -1})));
    with_volume_in(&mut world, "a");
    assert_eq!(world.pass().ordered(), [("zonal", 1)]);
}

#[test]
fn only_a_few_nodes_are_wasted_on_the_way_to_one_zone() {
    let mut world = three_zones("aaaaaaaa");
    with_volume_in(&mut world, "a");
    assert!(world.pass().reason("g").starts_with("it spans the zones {a,b,c}"));

    let mut world = three_zones("");
    world.pend(20, web(json!({"nodeSelector": {ZONE: "a"}})));
    let (added, left, _) = play(&mut world, "abc");
    assert_eq!(added as usize - (20 - left), 6);
}

#[test]
fn a_zone_that_is_sold_out_wastes_only_a_few_nodes() {
    let mut world = three_zones("abc");
    with_volume_in(&mut world, "a");
    let (added, left, _) = play(&mut world, "bc");
    assert!((1..=7).contains(&added) && left == 1, "{added} {left}");
}

#[test]
fn many_pods_in_a_zone_that_is_sold_out_waste_one_order() {
    let mut world = three_zones(&"bc".repeat(10));
    world.pend(10, web(json!({"nodeSelector": {ZONE: "a"}})));
    assert_eq!(play(&mut world, "bc"), (10, 10, 60));
}

#[test]
fn pods_in_different_zones_are_not_ordered_for_again_while_their_nodes_come_one_by_one() {
    for order in ["abc", "cab", "bca"] {
        let mut world = three_zones("abc");
        for zone in ["a", "b", "c"] {
            world.add(only_where(volume(zone), ZONE, zone));
            world.add(bound_claim(zone));
            world.pend(1, mounting(pod(zone, "3"), &[zone]));
        }
        assert_eq!(world.pass().ordered(), [("g", 3)]);
        for zone in order.chars().map(String::from) {
            world.join("g", labelled(node(&zone), json!({ZONE: zone})));
            world.add(attach_limit(&zone, 25));
            assert_eq!(ordered_within(&mut world, 5), 0, "{order} {zone}");
            bind_one(&mut world).expect("a pod fits");
            assert_eq!(ordered_within(&mut world, 30), 0, "{order} {zone}");
        }
    }
}

#[test]
fn a_group_is_known_to_span_zones_once_its_nodes_do() {
    let mut world = one_group(json!({}));
    for zone in ["a", "b"] {
        world.advance(1);
        join_full(&mut world, labelled(node(zone), json!({ZONE: zone})));
    }
    world.pass();
    scale_to_zero(&mut world);
    with_volume_in(&mut world, "a");
    assert_eq!(play(&mut world, "ab"), (1, 0, 0));
}

#[test]
fn a_group_whose_nodes_span_zones_still_does_after_its_launch_configuration_changes() {
    let mut world = one_group(json!({}));
    for zone in ["a", "b"] {
        world.advance(1);
        join_full(&mut world, labelled(node(zone), json!({ZONE: zone})));
    }
    change_image(&mut world);
    with_volume_in(&mut world, "a");
    assert_eq!(play(&mut world, "ab"), (1, 0, 0));
}

#[test]
fn spread_pods_whose_zone_is_sold_out_waste_a_bounded_number_of_nodes() {
    let mut world = three_zones("abc");
    world.pend(6, web(spread(&json!({"app": "web"}), ZONE)));
    let mut added = 0;
    for _ in 0..720 {
        for _ in 0..ordered_within(&mut world, 5) {
            added += 1;
            world.join("g", labelled(node(&format!("new-{added}")), json!({ZONE: (["b", "c"][added % 2])})));
        }
        while bind_one(&mut world).is_some() {}
    }
    assert_eq!(world.cluster.unbound_pods().count(), 4);
    assert!(added <= 12, "{added} nodes");
}
