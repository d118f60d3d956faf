//! Which nodes are ordered for pending pods, and how open orders are counted.

use proptest::prelude::*;
use tidegate::planner::{Access, Action};

use crate::prelude::*;

pub fn sized(name: &str, cpu: u32, price: f64) -> Value {
    template(name).with_spec(json!({"hourlyPrice": price, "expectedNode": {"allocatable": {"cpu": cpu, "memory": format!("{}Gi", cpu * 4)}}}))
}

fn general() -> World {
    let mut world = World::new(policy());
    world.add_template(template("general"));
    world
}

#[test]
fn each_strategy_picks_its_group() {
    for (strategy, expected) in
        [("Cheapest", ("cheap", 2)), ("LeastWaste", ("snug", 4)), ("FewestNodes", ("huge", 1))]
    {
        let mut world = World::new(policy().with_spec(json!({"scaleUp": {"strategy": strategy}})));
        world
            .add_template(sized("snug", 3, 1.0))
            .add_template(sized("cheap", 8, 1.0))
            .add_template(sized("huge", 32, 9.0));
        world.pend(4, pod("web", "3"));
        assert_eq!(world.pass().ordered(), [expected], "{strategy}");
    }
}

#[test]
fn each_of_several_open_orders_serves_the_pods_that_it_was_for() {
    let mut world = World::new(policy());
    world.add_template(with_cpu(template("g"), 10));
    // First fit would need a third node for the pods of each order.
    for batch in ["first", "second", "third"] {
        world.pend(2, pod(&format!("{batch}-large"), "4"));
        world.pend(4, pod(&format!("{batch}-small"), "3"));
        assert_eq!(world.pass().ordered(), [("g", 2)]);
        world.advance(1);
    }
    assert_eq!(world.pass().ordered(), []);
}

#[test]
fn one_larger_node_is_taken_where_it_costs_less_than_two() {
    let mut world = World::new(policy());
    world.add_template(sized("small", 4, 1.0)).add_template(sized("medium", 6, 1.6));
    world.pend(5, pod("web", "1"));
    assert_eq!(world.pass().ordered(), [("medium", 1)]);
}

#[test]
fn priority_beats_price_and_the_rest_falls_through_in_the_same_pass() {
    let mut world = World::new(policy());
    world
        .add_template(sized("preferred", 4, 9.0).with_spec(json!({"priority": 1, "maxSize": 2})))
        .add_template(sized("cheap", 4, 1.0));
    world.pend(5, pod("web", "3"));
    assert_eq!(world.pass().ordered(), [("cheap", 3), ("preferred", 2)]);
}

#[test]
fn similar_groups_grow_smallest_first() {
    let zoned = |zone: &str| {
        template(zone).with_spec(
            json!({"expectedNode": {"labels": {"topology.kubernetes.io/zone": zone, "pool": zone}}}),
        )
    };
    let balanced = vec![("a", 1), ("b", 3), ("c", 3)];
    let cases = [
        (json!({"balanceIgnoreLabels": ["pool"]}), balanced),
        (json!({}), vec![("a", 7)]),
        (json!({"balanceIgnoreLabels": ["pool"], "balanceSimilarGroups": false}), vec![("a", 7)]),
    ];
    for (settings, expected) in cases {
        let mut world = World::new(policy().with_spec(json!({"scaleUp": settings})));
        for zone in ["a", "b", "c"] {
            world.add_template(zoned(zone));
        }
        for name in ["a1", "a2"] {
            world.join("a", node(name));
            world.bind(name, pod(name, "4"));
        }
        world.pend(7, pod("web", "3"));
        assert_eq!(world.pass().ordered(), expected, "{settings}");
    }
}

#[test]
fn limits_count_nodes_on_order_across_groups() {
    let mut world = World::new(policy().with_spec(json!({"limits": {"nodes": 3}})));
    world
        .add_template(template("a").with_spec(json!({"maxSize": 2})))
        .add_template(template("b").with_spec(json!({"priority": -1})));
    world.pend(2, pod("first", "3"));
    assert_eq!(world.pass().ordered(), [("a", 2)]);
    world.advance(1);
    world.pend(2, pod("second", "3"));
    let decisions = world.pass();
    assert_eq!(decisions.ordered(), [("b", 1)]);
    assert_eq!(
        (decisions.reason("a"), decisions.reason("b")),
        ("at its max size of 2", "the policy's limit of 3 nodes is reached")
    );
}

#[test]
fn nodes_on_order_serve_their_pods_across_a_restart_and_later_pods_take_what_is_left() {
    let mut world = general();
    world.pend(3, pod("web", "3"));
    assert_eq!(world.pass().ordered(), [("general", 3)]);
    world.restart();
    world.advance(60);
    world.pend(3, pod("small", "1"));
    assert_eq!(world.pass().ordered(), []);
    world.pend(4, pod("small", "1"));
    assert_eq!(world.pass().ordered(), [("general", 1)]);
}

#[test]
fn an_order_in_doubt_is_settled_by_reading_and_not_sent_again() {
    let mut world = general();
    world.pend(2, pod("web", "3"));
    world.pass();
    world.group("general").group.size = 0;
    world.advance(9);
    assert_eq!(world.pass().ordered(), [], "it may still land");
    world.advance(1);
    assert_eq!(world.pass().ordered(), [("general", 2)], "it never did");
    world.pass();
    assert!(world.group("general").ledger.orders.iter().map(|order| order.confirmed).eq([true]));
}

#[test]
fn a_later_order_does_not_restart_an_earlier_ones_timeout() {
    let mut world = general();
    world.group("general").group.can_cancel = true;
    world.pend(1, pod("first", "3"));
    world.pass();
    world.pass();
    world.advance(14 * 60);
    world.pend(1, pod("second", "3"));
    assert_eq!(world.pass().ordered(), [("general", 1)]);
    world.advance(60);
    let change = world.pass().changes.remove(0);
    assert!(
        matches!(change.action, Some(Action::Cancel { size: 0 }))
            && change.notices[0].reason == "ScaleUpTimedOut"
    );
}

#[test]
fn only_pods_that_a_node_would_help_trigger_one() {
    let unschedulable = |pod: Value| {
        let mut world = general();
        world.pend(1, pod);
        world.pass().ordered().len()
    };
    let web = || pod("web", "1");
    assert_eq!(unschedulable(web().with_spec(json!({"priority": -10, "schedulerName": "other"}))), 1);
    assert_eq!(unschedulable(web().with_spec(json!({"priority": -11}))), 0);
    assert_eq!(unschedulable(web().with_spec(json!({"schedulingGates": [{"name": "quota"}]}))), 0);
    assert_eq!(
        unschedulable(web().with(json!({"metadata": {"deletionTimestamp": "2030-01-01T00:00:30Z"}}))),
        0
    );
    assert_eq!(unschedulable(owned_by(web(), "apps/v1", "DaemonSet", "agent")), 0);
    assert_eq!(unschedulable(web().annotated("autoscaling.x-k8s.io/consume-provisioning-request", "job")), 0);
}

#[test]
fn pods_that_the_scheduler_has_not_reached_count_once_their_shape_is_refused() {
    let mut world = general();
    world.add_pod(pod("queued-alike", "3"));
    world.add_pod(pod("queued-other", "2"));
    assert_eq!(world.pass().ordered(), []);
    world.pend(1, pod("refused", "3"));
    assert_eq!(world.pass().ordered(), [("general", 2)]);
}

#[test]
fn a_nominated_pod_holds_its_room_and_an_expendable_one_holds_none() {
    let mut world = general();
    world.join("general", node("n"));
    world.bind("n", pod("filler", "4").with_spec(json!({"priority": -100})));
    world.pend(1, pod("web", "3"));
    assert_eq!(world.pass().ordered(), []);
    world.add_pod(pod("preemptor", "2").with(json!({"status": {"nominatedNodeName": "n"}})));
    assert_eq!(world.pass().ordered(), [("general", 1)]);
}

#[test]
fn a_pods_own_delay_can_only_lengthen_the_policys() {
    let mut world = World::new(policy().with_spec(json!({"scaleUp": {"newPodDelay": "10s"}})));
    world.add_template(template("general"));
    for delay in ["1s", "30s"] {
        world
            .pend(1, pod(delay, "3").annotated("cluster-autoscaler.kubernetes.io/pod-scale-up-delay", delay));
    }
    let decisions = world.pass();
    assert_eq!(
        (decisions.ordered(), decisions.plan.next_pass),
        (vec![], Some(world.now + std::time::Duration::from_secs(10)))
    );
    for wait in [10, 20] {
        world.advance(wait);
        assert_eq!(world.pass().ordered(), [("general", 1)]);
    }
}

#[test]
fn a_stale_group_is_not_changed_but_its_orders_still_count() {
    let mut world = general();
    world.add_template(template("fallback").with_spec(json!({"priority": -1})));
    world.pend(1, pod("first", "3"));
    world.pass();
    world.group("general").access = Access::Stale;
    assert_eq!(world.pass().ordered(), []);
    world.pend(1, pod("second", "2"));
    assert_eq!(world.pass().ordered(), [("fallback", 1)]);
}

#[test]
fn the_template_overrides_tags_and_tags_override_a_live_node() {
    let mut world = World::new(policy());
    world.add_template(template("g").with_spec(json!({"expectedNode": {"labels": {"a": "template"}}})));
    world.group("g").group.tagged =
        serde_json::from_value(json!({"labels": {"a": "tag", "b": "tag"}})).unwrap();
    let live = |name, taints| {
        labelled(node(name), json!({"a": "node", "b": "node", "c": "node"}))
            .with_spec(json!({"taints": taints}))
    };
    world.join("g", live("one", json!([taint("shared")])));
    world.join(
        "g",
        live(
            "two",
            json!([
                taint("shared"),
                taint("by-hand"),
                taint("status-taint.cluster-autoscaler.kubernetes.io/x")
            ]),
        ),
    );

    let report = world.pass().plan.templates.remove("g").unwrap();
    let expected = &report.groups[0].0.expected_node;
    assert_eq!(["a", "b", "c"].map(|key| expected.labels[key].value.as_str()), ["template", "tag", "node"]);
    assert!(!expected.labels.contains_key("kubernetes.io/hostname"));
    assert_eq!(json!(expected.taints), json!([{"value": "shared:NoSchedule", "source": "LiveNode"}]));
}

#[test]
fn spread_pods_get_nodes_only_where_they_can_go() {
    let mut world = World::new(policy());
    for zone in ["a", "b"] {
        world.add_template(template(zone).with_spec(json!({"expectedNode": {"labels": {"zone": zone}}})));
        world.join(zone, labelled(node(zone), json!({"zone": zone})));
    }
    let spread = json!({"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {"matchLabels": {"app": "web"}}});
    let web = |name: &str| {
        labelled(pod(name, "200m"), json!({"app": "web"}))
            .with_spec(json!({"topologySpreadConstraints": [spread]}))
    };
    (0..20).for_each(|index| world.bind("a", web(&format!("old-{index}"))));
    world.bind("b", pod("full", "4"));
    world.pend(20, web("new"));
    assert_eq!(world.pass().ordered(), [("b", 1)]);
}

#[test]
fn absurd_sizes_neither_panic_nor_harm_another_group() {
    let mut world = general();
    world.add_template(template("huge").with_spec(
        json!({"priority": -1, "expectedNode": {"allocatable": {"cpu": "9e30", "memory": "8Ei"}}}),
    ));
    world.group("huge").group.size = u32::MAX;
    world.join("general", node("n"));
    (0..3).for_each(|index| world.bind("n", pod(&format!("greedy-{index}"), "9e18")));
    world.pend(1, pod("absurd", "1e40").with_spec(json!({"nodeSelector": {"no": "where"}})));
    world.pend(1, pod("web", "1").with_spec(json!({"nodeSelector": {"kubernetes.io/os": "linux"}})));
    let decisions = world.pass();
    assert_eq!((decisions.plan.pending_pods, decisions.plan.unplaced_pods), (2, 1));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, ..crate::seeded() })]

    #[test]
    fn a_plan_is_repeatable_keeps_its_bounds_and_is_not_ordered_twice(
        groups in prop::collection::vec((2..16u32, 1..9u32, 0..6u32, 0..2i32), 1..4),
        shapes in prop::collection::vec((100..9000u32, 1..12usize), 1..6),
        limit in 1..20u32,
    ) {
        let build = |reversed: bool| {
            let mut world = World::new(policy().with_spec(json!({"limits": {"nodes": limit}})));
            for (index, (cpu, price, max, priority)) in groups.iter().enumerate() {
                world.add_template(sized(&index.to_string(), *cpu, (*price).into()).with_spec(json!({"maxSize": max, "priority": priority})));
            }
            let mut shapes: Vec<_> = shapes.iter().enumerate().collect();
            if reversed {
                shapes.reverse();
            }
            shapes.into_iter().for_each(|(index, (millis, count))| world.pend(*count, pod(&format!("p{index}"), &format!("{millis}m"))));
            world
        };
        let mut world = build(false);
        let (decisions, reversed) = (world.pass(), build(true).pass());
        prop_assert_eq!(decisions.ordered(), reversed.ordered());
        prop_assert!(decisions.ordered().iter().map(|(_, nodes)| nodes).sum::<u32>() <= limit);
        prop_assert!(decisions.ordered().iter().all(|(name, nodes)| *nodes <= groups[name.parse::<usize>().unwrap()].2));
        world.restart();
        let again = world.pass();
        prop_assert_eq!((again.ordered(), again.plan.unplaced_pods), (vec![], decisions.plan.unplaced_pods));
    }
}

#[test]
fn a_larger_node_wins_where_small_ones_are_barely_cheaper() {
    for (price, expected) in [(4.02, ("large", 2)), (4.2, ("small", 8))] {
        let mut world = World::new(policy());
        world.add_template(sized("small", 1, 1.0)).add_template(sized("large", 4, price));
        world.pend(8, pod("web", "1"));
        assert_eq!(world.pass().ordered(), [expected]);
    }
}
