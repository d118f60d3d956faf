//! When the capacity pass starts a removal, and the removal's steps under the permits that the pass gives.

use tidegate::planner::Permit;

use super::scene::*;
use crate::prelude::*;

/// Runs a pass each second, with a reconcile of `n` after each. Returns the writes of all the reconciles.
pub fn run(scene: &mut Scene, seconds: u32) -> Vec<String> {
    let mut writes = Vec::new();
    for _ in 0..seconds {
        if let Some(permit) = scene.world.pass().plan.permits.get("n") {
            scene.permit = Permit::clone(permit);
            writes.extend(scene.reconcile());
        }
        scene.world.advance(1);
    }
    writes
}

#[test]
fn a_freeze_holds_a_node_until_its_window_closes() {
    let mut scene = Scene::around(World::surplus(&["n"]));
    // The world starts at midnight UTC.
    let window = json!({"cron": "0 9 * * *", "duration": "8s", "timeZone": "Asia/Tokyo"});
    scene.world.set_policy(json!({"budgets": [{"nodes": 0, "window": window}]}));
    assert_eq!(run(&mut scene, 7), NOTHING);
    let decisions = scene.world.pass();
    scene.world.advance(1);
    assert_eq!((decisions.fate("n"), decisions.plan.next_pass), ("BudgetSpent", Some(scene.world.now)));
    assert_eq!(run(&mut scene, 7)[1..], ENDING);
}

#[test]
fn a_drain_records_new_places_and_keeps_those_of_evicted_pods() {
    let mut scene = Scene::new(&[replicated(pod("web", "1"))]);
    let place = |node: &str| json!({"owner": "replica-set", "node": node});
    scene.change_record(json!({"successors": {"default/evicted": place("a"), "default/web": place("a")}}));
    scene.permit.successors = typed(json!({"default/web": place("b")}));
    scene.reconcile();
    assert_eq!(
        json!(scene.record().successors),
        json!({"default/evicted": place("a"), "default/web": place("b")})
    );
}

#[test]
fn nothing_is_removed_while_too_many_nodes_are_unready() {
    let mut scene = Scene::around(World::surplus(&["n", "a", "b", "c", "d"]));
    let ready = |status: &str| json!({"status": {"conditions": [{"type": "Ready", "status": status}]}});
    for name in ["n", "a", "b", "c"] {
        scene.world.change_node(name, ready("Unknown"));
    }
    scene.world.set_policy(json!({"scaleDown": {"unreadyFor": "1s"}}));
    scene.world.advance(3600);
    assert_eq!(run(&mut scene, 8), NOTHING);
    let decisions = scene.world.pass();
    assert_eq!(decisions.plan.policies["default"].unhealthy, Some((4, 6)));
    assert!(scene.world.cluster.nodes().all(|(node, _)| node.removal_record.is_none()));

    scene.world.change_node("a", ready("True"));
    assert_eq!(run(&mut scene, 8)[1..4], ENDING);
    assert_eq!(scene.world.cluster.nodes().filter(|(node, _)| node.removal_record.is_some()).count(), 5);
}

#[test]
fn one_groups_growth_does_not_keep_anothers_idle_node() {
    let mut world = World::surplus(&["n"]);
    world.add_template(template("gpu"));
    world.join("gpu", node("gpu-1"));
    world.group("gpu").ledger.last_scale_up = Some(world.now);
    world.set_policy(json!({"scaleDown": {"delayAfterScaleUp": "10m"}}));
    let decisions = world.pass();
    assert_eq!((decisions.fate("n"), decisions.fate("gpu-1")), ("Removed", "RecentScaleUp"));
}

#[test]
fn a_groups_last_node_stays_at_its_minimum() {
    let mut world = World::new(eager_policy());
    world.add_template(template("g").with_spec(json!({"minSize": 1})));
    world.join("g", node("n"));
    let mut scene = Scene::around(world);
    assert_eq!(run(&mut scene, 10), NOTHING);
    assert!(scene.node().removal_record.is_none());
}

#[test]
fn a_pod_that_waits_for_its_claim_gets_no_node_and_is_told_why() {
    let mut world = World::new(policy());
    world.add_template(template("g"));
    world.add(storage_class("at-once").with(json!({"volumeBindingMode": "Immediate"})));
    world.add(claim("data", "at-once"));
    world.pend(1, mounting(pod("db", "1"), &["data"]));
    world.advance(10);
    let decisions = world.pass();
    assert_eq!(decisions.ordered(), []);
    assert_eq!(
        decisions.plan.unplaced[0].to_string(),
        "g: claim default/data is not bound yet, and does not wait for a node"
    );
}
