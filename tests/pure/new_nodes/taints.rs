//! Which taints a new node is born with, and which of those it loses.

use super::*;

const CILIUM: &str = "node.cilium.io/agent-not-ready";

fn listing_taint(key: &str, spec: Value) -> World {
    let mut world = one_group(spec);
    world.group("g").group.tagged = typed(json!({"taints": [{"key": key, "effect": "NoExecute"}]}));
    world.pass();
    world
}

#[test]
fn a_group_grows_although_it_lists_a_common_startup_taint() {
    for key in
        [CILIUM, "ebs.csi.aws.com/agent-not-ready", "cni.istio.io/not-ready", "readiness.k8s.io/network"]
    {
        let mut world = listing_taint(key, json!({}));
        world.pend(1, pod("web", "3"));
        assert_eq!(world.pass().ordered(), [("g", 1)], "{key}");
        world.join("g", tainted(node("n"), &[key]));
        assert_eq!((ordered_within(&mut world, 300), status(&mut world).nodes.starting), (0, 1), "{key}");
    }
}

#[test]
fn a_declared_startup_taint_matches_by_key_in_every_source() {
    let mut world = listing_taint("booting", json!({"expectedNode": {"startupTaints": [taint("booting")]}}));
    world.pend(1, pod("web", "3"));
    assert_eq!(world.pass().ordered(), [("g", 1)]);
    world.join("g", node("n").with_spec(json!({"taints": [{"key": "booting", "effect": "NoExecute"}]})));
    assert_eq!(status(&mut world).nodes.starting, 1);
}

#[test]
fn a_listed_taint_that_a_node_loses_no_longer_stops_the_group_even_at_zero() {
    let mut world = listing_taint("booting", json!({}));
    join_full(&mut world, tainted(node("n"), &["booting"]));
    world.pass();
    set_taints(&mut world, "n", &[]);
    world.pass();
    scale_to_zero(&mut world);
    world.pend(1, pod("web", "3"));
    assert_eq!(world.pass().ordered(), [("g", 1)]);
}

#[test]
fn a_taint_that_was_taken_off_one_node_by_hand_wastes_one_order() {
    let mut world = listing_taint("dedicated", json!({}));
    join_full(&mut world, node("untainted"));
    world.advance(3600);
    world.pend(1, pod("web", "3"));
    assert_eq!(world.pass().ordered(), [("g", 1)]);
    world.join("g", tainted(node("n"), &["dedicated"]));
    assert_eq!(ordered_within(&mut world, 3600), 0);
    assert_eq!(status(&mut world).nodes.ready, 2);
    assert!(world.pass().reason("g").contains("taint dedicated"));
}

#[test]
fn a_taint_that_a_script_gives_every_node_is_not_the_groups() {
    for (has_planned, restarts) in [(false, false), (true, false), (true, true)] {
        let mut world = one_group(json!({}));
        ["a", "b"].into_iter().for_each(|name| join_full(&mut world, node(name)));
        if has_planned {
            world.pass();
        }
        for name in ["a", "b"] {
            set_taints(&mut world, name, &["maintenance"]);
            if restarts {
                // A new process first sees the node as it is now.
                world.cluster.remove_node(name);
                world.change_node(name, json!({}));
                world.restart();
            }
        }
        world.pend(1, pod("web", "3"));
        assert_eq!(world.pass().ordered(), [("g", 1)], "{has_planned} {restarts}");
    }
}

#[test]
fn labels_and_taints_are_remembered_at_zero_until_the_launch_configuration_changes() {
    let mut world = one_group(json!({}));
    join_full(&mut world, tainted(labelled(node("n"), json!({"disk": "ssd"})), &["dedicated"]));
    world.pass();
    scale_to_zero(&mut world);
    world.pend(1, pod("web", "3"));
    assert_eq!(world.pass().reason("g"), "taint dedicated:NoSchedule is not tolerated");
    world.cluster.remove_pod("web-0");

    let needs = json!({"nodeSelector": {"disk": "ssd"}, "tolerations": [{"operator": "Exists"}]});
    world.pend(1, pod("db", "3").with_spec(needs));
    assert_eq!(world.decide().0.ordered(), [("g", 1)]);
    world.group("g").group.launch_config = "new".into();
    assert_eq!(world.pass().reason("g"), "node selector disk=ssd does not match");
}

#[test]
fn a_taint_that_a_controller_gives_each_new_node_is_learned_from_the_orders_that_miss() {
    let mut world = one_group(json!({}));
    world.pend(1, pod("web", "3"));
    let nodes = nodes_in_an_hour(&mut world, |world, name| {
        world.join("g", node(name));
        set_taints(world, name, &["dedicated"]);
    });
    assert_eq!(nodes, 2);
    assert!(world.pass().reason("g").contains("taint dedicated"));
}

#[test]
fn one_odd_node_does_not_speak_for_its_group() {
    for (usual, odd, nodes) in [(&[][..], &["listed"][..], vec![("g", 1)]), (&["listed"], &[], vec![])] {
        let mut world = listing_taint("listed", json!({}));
        for (name, taints) in [("a", usual), ("b", usual), ("newest", odd)] {
            world.advance(1);
            join_full(&mut world, tainted(node(name), taints));
        }
        world.advance(3600);
        world.pend(1, pod("web", "3"));
        assert_eq!(world.pass().ordered(), nodes);
    }
}

#[test]
fn a_group_whose_only_node_never_finished_starting_is_tried_again() {
    let mut world = one_group(json!({}));
    world.join("g", tainted(node("n"), &["booting"]));
    world.pass();
    scale_to_zero(&mut world);
    world.pend(1, pod("web", "3"));
    assert_eq!(world.pass().ordered(), [("g", 1)]);
}

#[test]
fn a_pod_whose_new_node_a_script_has_tainted_gets_another_without_a_long_pause() {
    let mut world = one_group(json!({}));
    world.pend(1, pod("web", "3"));
    world.pass();
    world.join("g", node("n"));
    world.bind("n", pod("small", "100m"));
    set_taints(&mut world, "n", &["maintenance"]);
    assert_eq!(ordered_within(&mut world, 130), 1);
}

#[test]
fn what_was_learned_outlasts_a_time_when_some_of_the_groups_tags_cannot_be_read() {
    let mut world = listing_taint("listed", json!({}));
    join_full(&mut world, tainted(node("n"), &["listed", "unlisted"]));
    world.pass();
    scale_to_zero(&mut world);
    let group = &mut world.group("g").group;
    (group.tagged, group.is_partly_tagged) = (Default::default(), true);
    assert_eq!(status(&mut world).expected_node.taints.len(), 2);
    world.group("g").group.launch_config = "new".into();
    assert_eq!(status(&mut world).expected_node.taints.len(), 0);
}

#[test]
fn a_listed_taint_is_still_known_to_go_after_the_launch_configuration_changes() {
    for is_at_zero in [false, true] {
        let mut world = listing_taint("booting", json!({}));
        join_full(&mut world, node("n"));
        world.pass();
        if is_at_zero {
            scale_to_zero(&mut world);
        }
        change_image(&mut world);
        world.pend(1, pod("web", "3"));
        assert_eq!(world.pass().ordered(), [("g", 1)], "{is_at_zero}");
    }
}

#[test]
fn one_node_that_never_loses_a_listed_startup_taint_does_not_stop_its_group_for_good() {
    let mut world = listing_taint("booting", json!({}));
    join_full(&mut world, node("n"));
    world.pass();
    scale_to_zero(&mut world);
    world.join("g", tainted(node("stuck"), &["booting"]));
    ordered_within(&mut world, 1200);
    scale_to_zero(&mut world);
    world.pend(1, pod("web", "3"));
    assert_eq!(world.pass().ordered(), [("g", 1)]);
}

#[test]
fn older_nodes_speak_for_a_new_definition_only_with_the_unlisted_taints_that_they_were_born_with() {
    let mut world = listing_taint("listed", json!({}));
    join_full(&mut world, tainted(node("n"), &["listed", "unlisted"]));
    world.pass();
    set_taints(&mut world, "n", &["listed", "unlisted", "maintenance"]);
    // A new process first sees the node as it is now.
    world.cluster.remove_node("n");
    world.change_node("n", json!({}));
    world.restart();
    world.group("g").group.tagged = Default::default();
    change_image(&mut world);
    world.pend(1, pod("web", "3"));
    assert_eq!(world.pass().reason("g"), "taint unlisted:NoSchedule is not tolerated");
    world.pend(
        1,
        pod("web", "3").with_spec(json!({"tolerations": [{"key": "unlisted", "operator": "Exists"}]})),
    );
    assert_eq!(world.pass().ordered(), [("g", 1)]);
}

#[test]
fn a_taint_that_came_after_the_scheduler_had_used_the_node_is_not_the_groups() {
    for (tolerations, nodes) in [(json!([]), 1), (json!([{"key": "upgrade", "operator": "Exists"}]), 0)] {
        // The taint is on every node when they are first seen, as after a restart or at adoption.
        let mut world = one_group(json!({}));
        world.join("g", tainted(node("n"), &["upgrade"]));
        world.bind("n", replicated(pod("earlier", "4")).with_spec(json!({"tolerations": tolerations})));
        world.advance(3600);
        world.pend(1, pod("web", "3"));
        assert_eq!(ordered_within(&mut world, 5), nodes);
    }
}

#[test]
fn a_startup_taint_that_is_put_back_on_running_nodes_is_still_one() {
    let mut world = one_group(json!({}));
    world.join("g", tainted(node("n"), &["driver"]));
    world.pass();
    set_taints(&mut world, "n", &[]);
    world.bind("n", replicated(pod("earlier", "4")));
    world.pass();
    world.advance(3600);
    set_taints(&mut world, "n", &["driver"]);
    world.pend(1, pod("web", "3"));
    assert_eq!(ordered_within(&mut world, 5), 1);
}
