//! After an outage of the API server, the scheduler may see neither new taints nor new nodes for a while.

use tidegate::planner::Verdict;

use crate::prelude::*;

fn after_an_outage(mut world: World) -> World {
    world.last_outage_ended = Some(world.now);
    world
}

#[test]
fn no_drain_begins_until_the_scheduler_has_had_two_minutes_to_see_the_taint() {
    let mut world = after_an_outage(World::surplus(&["n"]));
    // The wait must not use up the drain's timeout either.
    world.set_policy(json!({"drain": {"timeout": "1m"}}));
    world.pass();
    for seconds in [5, 114] {
        let verdict = world.verdict_after("n", seconds);
        assert!(matches!(&verdict, Verdict::ReportedHold(what) if what.contains("outage")), "{verdict:?}");
    }
    assert_eq!(world.verdict_after("n", 1), Verdict::Hold("bindings in flight"));
    assert_eq!(world.verdict_after("n", 5), Verdict::Proceed);
}

#[test]
fn an_outage_long_ago_leaves_the_usual_wait() {
    let mut world = after_an_outage(World::surplus(&["n"]));
    world.advance(3600);
    world.pass();
    assert_eq!(world.verdict_after("n", 4), Verdict::Hold("bindings in flight"));
    assert_eq!(world.verdict_after("n", 1), Verdict::Proceed);
}

#[test]
fn a_drain_that_began_before_the_outage_goes_on() {
    let mut world = World::surplus(&["n"]);
    world.pass();
    world.set_phase("n", "Draining");
    assert_eq!(after_an_outage(world).verdict_after("n", 1), Verdict::Proceed);
}

#[test]
fn an_interrupted_node_does_not_wait_for_the_scheduler() {
    let mut world = after_an_outage(World::surplus(&["n"]));
    world.set_policy(json!({"interruptionTaints": ["example.com/ending"]}));
    world.change_node(
        "n",
        json!({"spec": {"taints": [{"key": "example.com/ending", "effect": "NoSchedule"}]}}),
    );
    world.pass();
    assert_eq!(world.verdict_after("n", 1), Verdict::Proceed);
}

#[test]
fn a_repair_does_not_wait_for_the_scheduler() {
    let mut world = after_an_outage(World::surplus(&["n"]));
    let now = world.now;
    let diagnosis = json!({"policy": "p", "probe": "a", "action": "Replace", "since": now, "confirmed": now});
    world.change_node("n", json!({}).annotated("tidegate.dev/unhealthy", &diagnosis.to_string()));
    assert_eq!(world.pass().removed(), ["n"]);
    assert_eq!(world.verdict_after("n", 5), Verdict::Proceed);
}

#[test]
fn pods_are_not_backed_off_for_a_new_node_that_the_scheduler_may_not_have_seen() {
    let seconds_until_backoff = |mut world: World| {
        world.add_template(template("g"));
        world.pend(1, pod("p", "3"));
        assert_eq!(world.pass().ordered(), [("g", 1)]);
        world.join("g", node("n"));
        (0..300).step_by(5).find(|_| {
            world.pass();
            world.advance(5);
            !world.group("g").ledger.shape_backoffs.is_empty()
        })
    };
    assert_eq!(seconds_until_backoff(World::new(policy())), Some(20));
    assert_eq!(seconds_until_backoff(after_an_outage(World::new(policy()))), Some(140));
}

#[test]
fn removals_that_wait_for_the_scheduler_do_not_pile_up_beyond_the_budget() {
    let mut world = after_an_outage(World::surplus(&["a", "b", "c"]));
    world.set_policy(json!({"budgets": [{"nodes": 1}]}));
    assert_eq!(world.pass().removed().len(), 1);
    for _ in 0..4 {
        world.advance(31);
        assert_eq!(world.pass().removed(), [""; 0]);
    }
}
