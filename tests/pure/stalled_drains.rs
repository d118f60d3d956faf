//! Drains that would stall, and nodes that would wait for no good reason.

use tidegate::planner::Verdict;

use crate::prelude::*;

fn web(name: &str) -> Value {
    labelled(replicated(pod(name, "100m")), json!({"app": "web"}))
}

fn spread_by_host(more: Value) -> World {
    let mut world = World::surplus(&["a", "b", "c"]);
    world.cluster.remove_node("outside");
    let mut rule = spread(&json!({"app": "web"}), HOST);
    rule["topologySpreadConstraints"][0] = rule["topologySpreadConstraints"][0].take().with(more);
    for (index, node) in ["a", "a", "b", "b", "c", "c"].into_iter().enumerate() {
        world.bind(node, web(&format!("web-{index}")).with_spec(rule.clone()));
    }
    world
}

#[test]
fn a_draining_node_still_counts_as_a_domain_unless_the_spread_rule_honours_taints() {
    assert_eq!(spread_by_host(json!({})).pass().fate("a"), "NoPlaceToMovePods");
    for lenient in [json!({"maxSkew": 3}), json!({"nodeTaintsPolicy": "Honor"})] {
        assert!(!spread_by_host(lenient).pass().removed().is_empty());
    }
}

#[test]
fn no_node_is_added_for_pods_that_only_a_draining_nodes_domain_keeps_pending() {
    let mut world = spread_by_host(json!({"nodeTaintsPolicy": "Honor"}));
    world.set_policy(json!({"budgets": [{"nodes": 1}]}));
    let node = world.pass().removed()[0].to_owned();
    world.set_phase(&node, "Draining");
    world.pend(20, web("more").with_spec(spread(&json!({"app": "web"}), HOST)));
    assert_eq!(world.pass().ordered(), []);
}

#[test]
fn a_broken_node_whose_spread_pods_leave_in_turn_gets_the_nodes_that_the_scheduler_will_need() {
    for (has_budget, nodes) in [(true, vec![("g", 2)]), (false, vec![])] {
        let mut world = spread_by_host(json!({}));
        if has_budget {
            world.add_budget("web", "web", 1);
        }
        let now = world.now;
        let diagnosis =
            json!({"policy": "p", "probe": "a", "action": "Replace", "since": now, "confirmed": now});
        world.change_node("a", json!({}).annotated("tidegate.dev/unhealthy", &diagnosis.to_string()));
        assert_eq!(world.pass().ordered(), nodes);
    }
}

/// The node `n` is being drained, and the successor of its first pod is pending although it seems to have room.
fn with_pending_successor() -> World {
    let mut world = World::surplus(&["n"]);
    world.bind("n", web("first"));
    world.bind("n", replicated(pod("second", "100m")));
    world.pass();
    world.set_phase("n", "Draining");
    world.pass();
    world.cluster.remove_pod("first");
    world.pend(1, web("successor"));
    world
}

#[test]
fn a_drain_is_called_off_and_not_repeated_when_a_successor_stays_pending() {
    let mut world = with_pending_successor();
    assert_eq!(world.verdict_after("n", 10), Verdict::Proceed);
    assert!(matches!(world.verdict_after("n", 30), Verdict::CallOff(why) if why.contains("successor-0")));
    world.undo_removal("n");
    world.cluster.remove_pod("successor-0");
    assert_eq!(world.pass().fate("n"), "CalledOffLately");
}

#[test]
fn a_successor_may_wait_while_its_predecessor_stops() {
    let mut world = with_pending_successor();
    world.bind("n", web("first").with(json!({"metadata": {"deletionTimestamp": "2030-01-01T01:00:00Z"}})));
    assert_eq!(world.verdict_after("n", 600), Verdict::Proceed);
    world.cluster.remove_pod("first");
    assert_eq!(world.verdict_after("n", 10), Verdict::Proceed);
}

#[test]
fn nodes_under_one_disruption_budget_wait_together_and_are_drained_in_turn() {
    let mut world = World::surplus(&["a", "b", "c"]);
    world.set_policy(json!({"scaleDown": {"unneededFor": "10m"}}));
    ["a", "b", "c"].into_iter().for_each(|node| world.bind(node, web(node)));
    world.add_budget("web", "web", 1);
    world.pass();
    world.advance(600);
    for _ in 0..3 {
        let [node] =
            world.pass().removed().iter().map(ToString::to_string).collect::<Vec<_>>().try_into().unwrap();
        world.cluster.remove_pod(&node);
        world.add_budget("web", "web", 0);
        world.advance(10);
        assert!(world.pass().removed().is_empty());
        world.add_budget("web", "web", 1);
    }
}

#[test]
fn a_node_whose_budget_never_allows_an_eviction_holds_no_room_for_its_pods() {
    let mut world = World::surplus(&["kept", "other"]);
    world.bind("outside", pod("anchor", "2"));
    world.bind("kept", labelled(replicated(pod("kept", "1900m")), json!({"app": "web"})));
    world.bind("other", replicated(pod("other", "2")));
    world.add_budget("web", "web", 0);
    let decisions = world.pass();
    assert_eq!((decisions.fate("kept"), decisions.fate("other")), ("NotEnoughPdb", "Removed"));
}

#[test]
fn an_unready_pod_keeps_its_node_only_if_the_eviction_api_would_refuse_it() {
    for (policy, ready, healthy, age, expected) in [
        ("AlwaysAllow", "False", 0, 0, "Removed"),
        ("AlwaysAllow", "True", 0, 0, "NotEnoughPdb"),
        ("IfHealthyBudget", "False", 1, 3600, "NotEnoughPdb"),
        ("IfHealthyBudget", "False", 2, 3600, "Removed"),
        // A young pod is probably starting, and its budget is waiting for it.
        ("IfHealthyBudget", "False", 2, 10, "NotEnoughPdb"),
    ] {
        let mut world = World::surplus(&["n"]);
        world.bind(
            "n",
            web("p").with(json!({"status": {"conditions": [{"type": "Ready", "status": ready}]}})),
        );
        let status = json!({"disruptionsAllowed": 0, "currentHealthy": healthy, "desiredHealthy": 2});
        let budget = in_namespace(disruption_budget("web", 1), "default").with(json!({"status": status}));
        world.add(budget.with_spec(json!({"unhealthyPodEvictionPolicy": policy})));
        world.advance(age);
        assert_eq!(world.pass().fate("n"), expected, "{policy} {ready} {healthy} {age}");
    }
}

#[test]
fn what_is_lost_with_a_dead_node_does_not_keep_it() {
    let volume =
        |source: Value| web("p").with_spec(json!({"volumes": [json!({"name": "tmp"}).with(source)]}));
    for (pod, expected) in [
        (volume(json!({"emptyDir": {}})), "Removed"),
        (in_namespace(web("p"), "kube-system"), "Removed"),
        (owned_by(web("p"), "example.com/v1", "Thing", "custom"), "Removed"),
        (web("p").with_spec(json!({"resourceClaims": [{"name": "gpu"}]})), "Removed"),
        (pod("p", "100m"), "NotReplicated"),
        (web("p").annotated(SAFE_TO_EVICT, "false"), "NotSafeToEvictAnnotation"),
    ] {
        let mut world = World::surplus(&["n"]).without_claims_api();
        world.set_policy(json!({"scaleDown": {"unreadyFor": "0s"}}));
        world.change_node("n", json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}));
        world.bind("n", pod.clone());
        assert_eq!(world.pass().fate("n"), expected, "{pod}");
    }
}

#[test]
fn a_pod_that_has_long_failed_to_start_needs_nothing_of_its_budget() {
    for (age, expected) in [(10, "NotEnoughPdb"), (3600, "Removed")] {
        let mut world = World::surplus(&["n"]);
        let status = json!({"phase": "Pending", "conditions": [{"type": "Ready", "status": "False"}]});
        world.bind("n", web("p").with(json!({"status": status})));
        world.add_budget("web", "web", 0);
        world.advance(age);
        assert_eq!(world.pass().fate("n"), expected);
    }
}

#[test]
fn a_pending_successor_ends_the_drain_after_a_restart_too_and_when_it_is_gated() {
    let mut world = with_pending_successor();
    world.add(object("ReplicaSet", "other", json!({})).with(json!({"metadata": {"uid": "other"}})));
    world.bind("n", owned_by(pod("second", "100m"), "apps/v1", "ReplicaSet", "other"));
    world.restart();
    assert!(matches!(world.verdict_after("n", 40), Verdict::CallOff(why) if why.contains("successor-0")));

    let mut world = with_pending_successor();
    world.add_pod(web("successor-0").with_spec(json!({"schedulingGates": [{"name": "example.com/queue"}]})));
    assert!(matches!(world.verdict_after("n", 40), Verdict::CallOff(why) if why.contains("successor-0")));
}

#[test]
fn a_dead_node_is_no_domain_that_its_spread_pods_must_wait_for() {
    let mut world = World::surplus(&["n"]);
    world.set_policy(json!({"scaleDown": {"unreadyFor": "0s"}}));
    world.change_node("n", json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}));
    for node in ["n", "outside"] {
        world.bind(node, web(node).with_spec(spread(&json!({"app": "web"}), HOST)));
    }
    assert_eq!(world.pass().fate("n"), "Removed");
}

#[test]
fn pods_that_must_share_a_node_keep_it_if_they_cannot_leave_together() {
    let ready = json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}});
    let cases = [
        (false, json!({}), "Removed"),
        (true, json!({}), "SuccessorCannotRun"),
        (false, ready, "SuccessorCannotRun"),
    ];
    for (has_budget, status, fate) in cases {
        let mut world = World::surplus(&["n"]);
        let together = required("podAffinity", &json!({"app": "web"}), HOST);
        ["p", "q"]
            .into_iter()
            .for_each(|name| world.bind("n", web(name).with_spec(together.clone()).with(status.clone())));
        if has_budget {
            world.add_budget("web", "web", 1);
        }
        assert_eq!(world.pass().fate("n"), fate);
    }
}
