//! Swapping nodes for cheaper or preferred ones, without flapping afterwards.

use tidegate::planner::{Preview, Verdict};

use crate::prelude::*;

const AWAITING: Verdict = Verdict::Hold("a new node to take its pods");

fn priced(name: &str, cpu: u32, price: f64) -> Value {
    with_cpu(template(name), cpu).with_spec(json!({"hourlyPrice": price}))
}

/// Three 1-CPU pods on a node of 32 CPUs that costs 1.
fn oversized(scale_down: Value, small: Value) -> World {
    let scale_down = json!({"replaceWithCheaper": true}).with(scale_down);
    let mut world = World::new(eager_policy().with_spec(json!({"scaleDown": scale_down})));
    world.add_template(priced("large", 32, 1.0)).add_template(priced("small", 4, 0.2).with_spec(small));
    world.join("large", with_cpu(node("old"), 32));
    (0..3).for_each(|index| {
        world.bind("old", labelled(replicated(pod(&format!("web-{index}"), "1")), json!({"app": "web"})))
    });
    world
}

fn pass_after_wait(world: &mut World) -> Decisions {
    world.pass();
    world.advance(6);
    world.pass()
}

#[test]
fn the_new_node_is_ordered_once_and_is_ready_before_the_drain() {
    let mut world = oversized(json!({}), json!({}));
    let decisions = pass_after_wait(&mut world);
    assert_eq!((decisions.removed(), decisions.plan.policies["default"].hourly_savings), (vec!["old"], 0.8));
    assert_eq!(world.pass().ordered(), [("small", 1)]);
    world.restart();
    let decisions = pass_after_wait(&mut world);
    assert_eq!((decisions.verdict("old"), decisions.ordered()), (&AWAITING, vec![]));

    world.join("small", node("new").with_spec(json!({"taints": [taint("node.kubernetes.io/not-ready")]})));
    assert_eq!(*pass_after_wait(&mut world).verdict("old"), AWAITING);
    world.change_node("new", json!({"spec": {"taints": []}}));
    let decisions = pass_after_wait(&mut world);
    assert_eq!((decisions.verdict("old"), decisions.fate("new")), (&Verdict::Proceed, "AwaitsPods"));
}

#[test]
fn a_swap_needs_its_settings_a_stated_price_and_enough_savings() {
    let cases = [
        (json!({"minSavingsPercent": 80}), json!({}), true),
        (json!({"minSavingsPercent": 81}), json!({}), false),
        (json!({"minSavingsPercent": 0}), json!({"hourlyPrice": 1.0}), false),
        (json!({"replaceWithCheaper": false}), json!({}), false),
        (json!({"utilizationThresholdPercent": 5}), json!({}), false),
        (json!({"enabled": false}), json!({}), false),
        (json!({}), json!({"hourlyPrice": null}), false),
        (json!({}), json!({"priority": -1}), false),
        (json!({}), json!({"priority": 1}), true),
        (json!({}), json!({"maxSize": 0}), false),
        (json!({}), json!({"atomic": true, "maxSize": 1}), false),
    ];
    for (scale_down, small, swaps) in cases {
        let removed = pass_after_wait(&mut oversized(scale_down.clone(), small.clone())).plan.removals.len();
        assert_eq!(removed, usize::from(swaps), "{scale_down} {small}");
    }
}

#[test]
fn what_keeps_a_node_keeps_it_from_a_swap() {
    let blockers: [fn(&mut World); 5] = [
        |world| world.set_policy(json!({"budgets": [{"nodes": 0, "reasons": ["Replaced"]}]})),
        |world| world.set_policy(json!({"limits": {"nodes": 1}})),
        |world| world.add_budget("web", "web", 0),
        |world| world.bind("old", pod("bare", "100m")),
        |world| world.group("large").group.min_size = 1,
    ];
    for (index, block) in blockers.into_iter().enumerate() {
        let mut world = oversized(json!({}), json!({}));
        block(&mut world);
        assert_eq!(pass_after_wait(&mut world).removed(), [""; 0], "{index}");
    }
}

#[test]
fn a_plan_names_the_budget_or_limit_that_allows_no_swap() {
    let cases = [
        (json!({"budgets": [{"nodes": 0, "reasons": ["Replaced"]}]}), "a budget allows no swap now"),
        (json!({"limits": {"nodes": 1}}), "the policy's limits have no room for a swap's new node"),
    ];
    for (policy, why) in cases {
        let mut world = oversized(json!({}), json!({}));
        world.set_policy(policy);
        let stay = world.with_inputs(|inputs, _| Preview::of(inputs).stays).remove(0).1.remove(0);
        assert_eq!(stay.reason(), "NoPlaceToMovePods");
        assert!(stay.to_string().ends_with(&format!("fits on no other node, and {why}")), "{stay}");
    }
}

#[test]
fn a_saving_is_sought_at_each_higher_priority() {
    let mut world = oversized(json!({}), json!({"priority": 5}));
    world.add_template(priced("top", 1, 0.4).with_spec(json!({"priority": 10})));
    assert_eq!(pass_after_wait(&mut world).removed(), ["old"]);
    assert_eq!(world.pass().ordered(), [("small", 1)]);
}

/// A policy that may swap any node, however full.
fn swapping_any_node() -> World {
    let scale_down = json!({"replaceWithCheaper": true, "utilizationThresholdPercent": 100});
    World::new(eager_policy().with_spec(json!({"scaleDown": scale_down})))
}

/// Adds a node of this many CPUs, with one pod of the same name.
fn occupy(world: &mut World, group: &str, name: &str, cpu: u32, request: &str) {
    world.join(group, with_cpu(node(name), cpu));
    world.bind(name, replicated(pod(name, request)));
}

/// Nodes `a`, `b` and `c` cost 0.4 each, and one at 0.9 would hold their pods.
fn scattered() -> World {
    let mut world = swapping_any_node();
    world.add_template(priced("small", 4, 0.4)).add_template(priced("large", 10, 0.9));
    ["a", "b", "c"].into_iter().for_each(|name| occupy(&mut world, "small", name, 4, "3"));
    world
}

#[test]
fn several_nodes_go_for_one_where_none_would_alone() {
    let mut world = scattered();
    assert_eq!(pass_after_wait(&mut world).removed(), ["a", "b", "c"]);
    assert_eq!(world.pass().ordered(), [("large", 1)]);
}

#[test]
fn a_node_of_the_group_that_would_grow_does_not_stand_in_the_way() {
    let mut world = scattered();
    occupy(&mut world, "large", "full", 10, "8");
    assert_eq!(pass_after_wait(&mut world).removed(), ["a", "b", "c"]);
}

#[test]
fn a_node_whose_pod_can_go_nowhere_does_not_stand_in_the_way() {
    let mut world = scattered();
    world.join("small", labelled(node("anchor"), json!({"disk": "local"})));
    world.bind("anchor", replicated(pod("db", "3")).with_spec(json!({"nodeSelector": {"disk": "local"}})));
    assert_eq!(pass_after_wait(&mut world).removed(), ["a", "b", "c"]);
}

#[test]
fn sets_of_three_and_of_all_that_the_budget_allows_are_tried() {
    for (nodes, budget, paying) in [(4, 100, 3), (9, 5, 5)] {
        let mut world = swapping_any_node();
        world.set_policy(json!({"budgets": [{"nodes": budget}]}));
        let large = priced("large", 3 * paying, 0.33 * f64::from(paying));
        world.add_template(priced("small", 4, 0.4)).add_template(large);
        (0..nodes).for_each(|index| occupy(&mut world, "small", &format!("n{index}"), 4, "3"));
        assert_eq!(pass_after_wait(&mut world).removed().len(), paying as usize);
    }
}

#[test]
fn nodes_of_different_groups_go_for_one() {
    let mut world = swapping_any_node();
    world.add_template(priced("small", 4, 0.4)).add_template(priced("medium", 8, 0.7));
    world.add_template(priced("large", 10, 0.9));
    occupy(&mut world, "small", "a", 4, "3");
    occupy(&mut world, "medium", "b", 8, "7");
    assert_eq!(pass_after_wait(&mut world).removed(), ["a", "b"]);
}

#[test]
fn a_group_does_not_both_shrink_and_grow_in_one_swap() {
    // The nodes whose unused room costs the most are swapped first.
    for (dear, expected) in [(10.0, ["a", "b"]), (1.0, ["c", "d"])] {
        let mut world = swapping_any_node();
        world.add_template(priced("dear", 8, dear)).add_template(priced("fair", 8, 0.5));
        world.add_template(priced("small", 5, 0.3));
        ["a", "b"].into_iter().for_each(|name| occupy(&mut world, "dear", name, 8, "7"));
        ["c", "d"].into_iter().for_each(|name| occupy(&mut world, "fair", name, 8, "5"));
        assert_eq!(pass_after_wait(&mut world).removed(), expected);
    }
}

#[test]
fn a_swap_that_has_lost_a_node_and_no_longer_pays_is_called_off() {
    let mut world = scattered();
    pass_after_wait(&mut world);
    world.pass();
    world.undo_removal("c");
    world.bind("c", pod("bare", "1"));
    world.join("large", with_cpu(node("new"), 10));
    let decisions = pass_after_wait(&mut world);
    assert!(["a", "b"].into_iter().all(|name| matches!(decisions.verdict(name), Verdict::CallOff(_))));
}

#[test]
fn a_swap_is_checked_again_before_anything_is_evicted() {
    let surprises: [fn(&mut World); 4] = [
        |world| world.set_policy(json!({"budgets": [{"nodes": 0}]})),
        |world| world.bind("new", pod("intruder", "4")),
        |world| world.bind("old", pod("bare", "100m")),
        |world| world.set_policy(json!({"scaleDown": {"replaceWithCheaper": false}})),
    ];
    for (index, surprise) in surprises.into_iter().enumerate() {
        let mut world = oversized(json!({}), json!({"hourlyPrice": 0.5}));
        pass_after_wait(&mut world);
        world.pass();
        world.join("small", node("new"));
        surprise(&mut world);
        let decisions = pass_after_wait(&mut world);
        assert!(matches!(decisions.verdict("old"), Verdict::CallOff(_)), "{index}");
        assert_eq!(decisions.ordered(), []);
    }
}

#[test]
fn work_returns_to_a_preferred_group_once_that_has_stock() {
    let scale_down =
        json!({"replaceWithCheaper": false, "returnToPreferred": true, "utilizationThresholdPercent": 0});
    let mut world = oversized(scale_down, json!({"priority": 1, "hourlyPrice": 5.0}));
    assert_eq!(pass_after_wait(&mut world).removed(), ["old"]);
    assert_eq!(world.pass().ordered(), [("small", 1)]);
    world.group("small").group.launch_error = Some("out of stock".into());
    assert!(matches!(world.pass().verdict("old"), Verdict::CallOff(_)));

    world.undo_removal("old");
    let group = &mut world.group("small").group;
    (group.size, group.launch_error) = (0, None);
    assert_eq!(pass_after_wait(&mut world).removed(), [""; 0]);
    world.advance(30);
    assert_eq!(world.pass().removed(), ["old"]);
}

#[test]
fn headroom_moves_with_the_pods() {
    let mut world = oversized(json!({}), json!({}));
    world.set_policy(json!({"headroom": [{"name": "burst", "replicas": 1, "requests": {"cpu": 3}}]}));
    assert_eq!(pass_after_wait(&mut world).removed(), ["old"]);
    assert_eq!(world.pass().ordered(), [("small", 2)]);
    assert_eq!(world.pass().ordered(), []);

    let mut world = oversized(json!({}), json!({}));
    world.set_policy(json!({"headroom": [{"name": "burst", "replicas": 1, "requests": {"cpu": 20}}]}));
    assert_eq!(pass_after_wait(&mut world).fate("old"), "NoPlaceToMovePods");
}

#[test]
fn dry_run_shows_the_old_nodes_the_new_nodes_and_the_costs() {
    let mut world = oversized(json!({}), json!({}));
    world.set_policy(json!({"mode": "DryRun"}));
    pass_after_wait(&mut world);
    let decisions = world.pass();
    let report = &decisions.plan.policies["default"];
    assert_eq!(json!(report.would_remove), json!([{"node": "old", "reason": "Replaced"}]));
    assert_eq!((report.would_add["small"], report.hourly_cost, report.hourly_savings), (1, 1.0, 0.8));
    assert_eq!((decisions.removed().len(), decisions.changes.len()), (0, 0));
}

#[test]
fn the_costliest_reason_to_stay_comes_first() {
    let mut world = oversized(json!({"replaceWithCheaper": false}), json!({}));
    for name in ["a", "b"] {
        world.join("small", node(name));
        world.bind(name, pod(name, "4"));
    }
    let expected = json!([
        {"reason": "NoPlaceToMovePods", "nodes": 1, "hourlyCost": 1.0, "example": "old"},
        {"reason": "NotUnderutilized", "nodes": 2, "hourlyCost": 0.4, "example": "a"},
    ]);
    assert_eq!(json!(world.pass().plan.policies["default"].reasons_to_stay), expected);
}

#[test]
fn a_node_from_an_unplanned_scale_up_is_left_alone_for_an_hour_even_after_a_restart() {
    let mut world = World::new(eager_policy());
    world.add_template(template("general"));
    ["a", "b"].into_iter().for_each(|name| world.join("general", node(name)));
    world.bind("a", pod("anchor", "1"));
    world.bind("b", replicated(pod("web-0", "2")));
    assert_eq!(pass_after_wait(&mut world).removed(), ["b"]);
    world.set_phase("b", "Draining");
    world.pass();

    world.bind("a", pod("intruder", "2"));
    world.pend(1, replicated(pod("web", "2")));
    assert_eq!(world.pass().ordered(), [("general", 1)]);
    world.join("general", node("c"));
    world.bind("c", replicated(pod("web-0", "2")));
    pass_after_wait(&mut world);
    world.cluster.remove_pod("intruder");
    world.restart();
    assert_eq!(pass_after_wait(&mut world).fate("c"), "TookOverspill");
    world.advance(3600);
    assert_eq!(pass_after_wait(&mut world).removed(), ["c"]);
}

#[test]
fn nodes_are_not_swapped_for_fewer_of_their_own_kind() {
    let mut world = swapping_any_node();
    world.add_template(priced("general", 12, 1.0)).add_template(priced("twin", 12, 1.0));
    ["a", "b", "c"].into_iter().for_each(|name| world.join("general", with_cpu(node(name), 12)));
    // Two nodes would do, if the scheduler kept the small pods off the new one.
    for (name, cpu) in [("a", "6"), ("a", "2"), ("b", "6"), ("b", "2"), ("c", "8")] {
        world.bind(name, replicated(pod(&format!("{name}-{cpu}"), cpu)));
    }
    assert_eq!(pass_after_wait(&mut world).removed(), [""; 0]);
}

/// The swap of `old` has caused an unplanned scale-up, and `next` could be swapped too.
fn after_unplanned_scale_up() -> World {
    let mut world = oversized(json!({}), json!({}));
    pass_after_wait(&mut world);
    world.pass();
    world.join("small", node("new"));
    world.set_phase("old", "Draining");
    pass_after_wait(&mut world);
    world.bind("new", pod("intruder", "4"));
    world.pend(3, replicated(pod("web", "1")));
    assert_eq!(world.pass().ordered(), [("small", 1)]);
    world.set_phase("old", "Terminating");
    world.join("small", node("extra"));
    (0..3).for_each(|index| world.bind("extra", replicated(pod(&format!("web-{index}"), "1"))));
    world.join("large", with_cpu(node("next"), 32));
    world.bind("next", replicated(pod("api", "3")));
    world.pass();
    world
}

#[test]
fn an_unplanned_scale_up_after_a_swap_pauses_the_groups_swaps_for_an_hour_even_after_a_restart() {
    let mut world = after_unplanned_scale_up();
    let until = world.now + std::time::Duration::from_secs(3600);
    world.restart();
    let decisions = pass_after_wait(&mut world);
    let paused = |group: &str| decisions.plan.templates[group].groups[0].0.swaps_paused_until;
    assert_eq!(decisions.removed(), [""; 0]);
    assert_eq!((paused("large"), paused("small")), (Some(until), None));
    let problems = world.with_inputs(|inputs, _| Preview::of(inputs).problems).join("\n");
    assert!(problems.contains("swaps for savings are paused until 2030-01-01T01:00:12Z"), "{problems}");
    world.now = until;
    assert_eq!(pass_after_wait(&mut world).removed(), ["next"]);
}

#[test]
fn a_workload_that_grows_before_the_drain_pauses_no_swaps() {
    let mut world = oversized(json!({}), json!({}));
    pass_after_wait(&mut world);
    world.pass();
    world.pend(2, replicated(pod("more", "4")));
    assert_ne!(world.pass().ordered(), []);
    world.advance(1);
    world.set_phase("old", "Draining");
    world.pass();
    assert_eq!(world.pass().plan.templates["large"].groups[0].0.swaps_paused_until, None);
}

#[test]
fn work_returns_to_a_preferred_group_while_swaps_for_savings_are_paused() {
    let mut world = after_unplanned_scale_up();
    world.add_template(priced("spot", 4, 5.0).with_spec(json!({"priority": 1})));
    world.set_policy(json!({"scaleDown": {"returnToPreferred": true}}));
    assert_eq!(pass_after_wait(&mut world).removed(), ["next"]);
}

#[test]
fn a_node_is_left_alone_after_its_second_called_off_removal() {
    let mut world = World::new(eager_policy());
    world.add_template(template("general"));
    ["a", "b"].into_iter().for_each(|name| world.join("general", node(name)));
    world.bind("a", pod("anchor", "1"));
    world.bind("b", replicated(pod("web", "2")));
    for _ in 0..2 {
        assert_eq!(pass_after_wait(&mut world).removed(), ["b"]);
        world.bind("a", pod("intruder", "2"));
        assert!(matches!(pass_after_wait(&mut world).verdict("b"), Verdict::CallOff(_)));
        world.undo_removal("b");
        world.cluster.remove_pod("intruder");
    }
    assert_eq!(pass_after_wait(&mut world).fate("b"), "CalledOffLately");
}

#[test]
fn a_preferred_group_whose_nodes_do_not_suit_is_not_grown_without_end() {
    let scale_down = json!({"replaceWithCheaper": false, "returnToPreferred": true});
    let mut world = oversized(scale_down, json!({"priority": 1, "expectedNode": {"labels": {ZONE: "b"}}}));
    world.bind("old", replicated(pod("picky", "100m")).with_spec(json!({"nodeSelector": {ZONE: "b"}})));
    pass_after_wait(&mut world);
    assert_eq!(world.pass().ordered(), [("small", 1)]);
    world.join("small", node("new"));
    assert_eq!(world.pass().ordered(), [], "the label may yet come");
    world.advance(120);
    let decisions = world.pass();
    assert!(decisions.ordered().is_empty() && matches!(decisions.verdict("old"), Verdict::CallOff(_)));
}

#[test]
fn a_swap_limits_how_many_nodes_wait_on_one_disruption_budget() {
    let mut world = swapping_any_node();
    world
        .add_template(priced("dear", 4, 1.0))
        .add_template(priced("cheap", 4, 0.5))
        .add_budget("web", "web", 1);
    for name in (0..10).map(|index| format!("node-{index}")) {
        world.join("dear", node(&name));
        world.bind(&name, labelled(replicated(pod(&name, "3")), json!({"app": "web"})));
    }
    assert_eq!(pass_after_wait(&mut world).removed().len(), 4);
}

#[test]
fn a_swap_and_an_ordinary_drain_take_turns() {
    let mut world = oversized(json!({"utilizationThresholdPercent": 100}), json!({}));
    world.change_node("old", json!({"spec": {"taints": [taint("web")]}}));
    world.bind("old", replicated(pod("heavy", "4")));
    world.join("small", node("spare"));
    world.bind("spare", replicated(pod("mover", "3500m")));
    world.join("large", with_cpu(node("anchor"), 32));
    world.bind("anchor", pod("anchor", "28500m"));
    assert_eq!(pass_after_wait(&mut world).removed(), ["spare"]);
    assert_eq!(world.pass().fate("old"), "NoPlaceToMovePods");
    world.set_phase("spare", "Terminating");
    assert_eq!(world.pass().removed(), ["old"]);
    world.join("small", node("late").with_spec(json!({"taints": [taint("web")]})));
    world.bind("late", replicated(pod("light", "100m")));
    world.cluster.remove_pod("mover");
    assert_eq!(pass_after_wait(&mut world).fate("late"), "AwaitsSwap");
}
