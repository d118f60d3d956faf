//! One new node proves itself before the roll goes on.

use std::sync::Arc;

use tidegate::api::parse;

use super::*;

fn probed(mut world: World) -> World {
    let probe = json!({"name": "port", "tcpSocket": {"port": 1}, "conditionType": "PortClosed"});
    let policy = health_policy(&[probe]).with(json!({"apiVersion": "tidegate.dev/v1"}));
    world.health_policies = vec![Arc::new(parse(policy).expect("a valid policy"))];
    world
}

fn report_probe(world: &mut World, node: &str, is_closed: &str) {
    let conditions =
        json!([{"type": "Ready", "status": "True"}, {"type": "PortClosed", "status": is_closed}]);
    world.change_node(node, json!({"status": {"conditions": conditions}}));
}

#[test]
fn the_roll_widens_to_its_budget_once_moved_pods_have_stayed_ready() {
    let mut world = with_moved_pod(web("moved", "3"));
    let decisions = later(&mut world);
    assert_eq!((decisions.removed(), held_by(&decisions)), (vec![], ""));
    assert_eq!(json!(roll(&decisions))["waitingFor"], "pod default/moved to be ready on node new");
    world.bind("new", ready(web("moved", "3")));
    assert_eq!(later(&mut world).removed(), NONE);
    world.advance(30);
    let decisions = world.pass();
    assert_eq!((decisions.removed(), stage(&decisions)), (vec!["b", "c"], RollStage::Rolling));
    world.restart();
    let decisions = world.pass();
    assert_eq!((decisions.ordered(), decisions.fate("d")), (vec![("g", 2)], "BudgetSpent"));
}

#[test]
fn a_pod_that_never_turns_ready_stops_the_roll_until_the_image_changes() {
    let mut world = with_moved_pod(web("moved", "3"));
    world.advance(601);
    let decisions = world.pass();
    assert_eq!((stage(&decisions), decisions.fate("b")), (RollStage::Stopped, "RollStopped"));
    assert!(held_by(&decisions).starts_with("pod default/moved did not turn ready on node new"));

    world.cluster.remove_pod("moved");
    end(&mut world, "new");
    world.restart();
    world.advance(7 * 24 * 3600);
    assert_eq!(stage(&later(&mut world)), RollStage::Stopped);
    change_image(&mut world, "v3");
    assert_eq!(world.pass().removed(), ["b"]);
}

#[test]
fn the_command_in_the_status_resumes_a_stopped_roll() {
    let mut world = with_moved_pod(web("moved", "3"));
    world.advance(601);
    let decisions = world.pass();
    let (key, value) = held_by(&decisions).rsplit(' ').next().and_then(|it| it.split_once('=')).unwrap();
    for (value, removed) in [("2020-01-01T00:00:00Z", 0), (value, 1)] {
        let template = Arc::make_mut(&mut world.group("g").template);
        template.metadata.annotations = Some([(key.to_owned(), value.to_owned())].into());
        assert_eq!(world.pass().removed().len(), removed, "{value}");
    }
}

#[test]
fn no_pod_moves_before_the_new_node_passes_its_probes() {
    let mut world = with_new_node(probed(drifted(json!({}))));
    assert_eq!(*later(&mut world).verdict("a"), Verdict::Hold("a new node to pass its probes"));
    report_probe(&mut world, "new", "False");
    assert_eq!(*later(&mut world).verdict("a"), Verdict::Proceed);
}

#[test]
fn a_new_node_that_fails_a_probe_stops_the_roll_and_no_other_is_bought() {
    let mut world = with_new_node(probed(drifted(json!({}))));
    report_probe(&mut world, "new", "True");
    let decisions = world.pass();
    assert!(call_off(&decisions, "a").contains("new node new fails probe default/port"));
    assert_eq!(decisions.ordered(), []);
    world.undo_removal("a");
    world.advance(3600);
    let decisions = later(&mut world);
    assert_eq!(
        (decisions.removed(), decisions.ordered(), stage(&decisions)),
        (vec![], vec![], RollStage::Stopped)
    );
}

#[test]
fn a_machine_that_never_joins_stops_the_roll() {
    let mut world = drifted(json!({}));
    world.pass();
    world.pass();
    world.launch("g", "lost");
    world.advance(3600);
    let decisions = world.pass();
    assert!(call_off(&decisions, "a").contains("new instance lost did not become a node"));
}

#[test]
fn a_node_launched_just_before_the_image_changes_again_does_not_stop_the_roll() {
    let mut world = with_new_node(drifted(json!({})));
    world.now += std::time::Duration::from_millis(500);
    change_image(&mut world, "v3");
    assert_eq!(stage(&later(&mut world)), RollStage::Trial);
}

#[test]
fn a_roll_that_cannot_converge_stops() {
    let mut world = with_new_node(drifted(json!({})));
    change_image(&mut world, "v2");
    assert!(call_off(&world.pass(), "a").contains("new node new must be replaced too"));
}

#[test]
fn a_workload_that_was_broken_before_does_not_stop_the_roll() {
    let broken = |name| owned_by(pod(name, "100m"), "apps/v1", "ReplicaSet", "broken");
    let mut world = drifted(json!({}));
    world.add(object("ReplicaSet", "broken", json!({})).with(json!({"metadata": {"uid": "broken"}})));
    world.bind("a", broken("before"));
    let mut world = with_new_node(world);
    later(&mut world);
    world.cluster.remove_pod("before");
    end(&mut world, "a");
    world.bind("new", broken("after"));
    world.bind("new", ready(web("moved", "3")));
    world.pass();
    world.advance(601);
    assert_eq!(stage(&world.pass()), RollStage::Rolling);
}

#[test]
fn pods_that_can_have_no_successor_first_move_one_at_a_time() {
    let mut world = drifted(json!({}));
    world.bind("a", ready(web("second", "500m")));
    let mut world = with_new_node(world);
    let next = |world: &mut World| later(world).plan.permits["a"].next_in_trial.as_deref().map(str::to_owned);
    assert_eq!(next(&mut world).as_deref(), Some("on-a"));
    world.set_phase("a", "Draining");
    world.cluster.remove_pod("on-a");
    world.bind("new", web("moved", "3"));
    assert_eq!(next(&mut world), None);
    world.bind("new", ready(web("moved", "3")));
    assert_eq!(next(&mut world).as_deref(), Some("second"));
}

#[test]
fn the_last_node_of_a_group_is_tried_like_any_other() {
    let mut world = drifted(json!({}));
    world.set_node(with_cpu(node("outside"), 1));
    world.bind("outside", ready(web("sibling", "1")));
    OLD[1..].iter().for_each(|name| end(&mut world, name));
    let mut world = moving_to_new_node(world, web("moved", "3"));
    assert_eq!(stage(&world.pass()), RollStage::Trial);
    world.advance(601);
    assert_eq!(stage(&world.pass()), RollStage::Stopped);
}

#[test]
fn a_successor_must_turn_ready_wherever_it_goes() {
    let places: [fn(&mut World); 3] = [
        |world| world.bind("outside", web("second", "1")),
        |world| world.bind("b", web("second", "1")),
        |world| world.add_pod(unschedulable(web("second", "1"))),
    ];
    for (index, place) in places.into_iter().enumerate() {
        let mut world = with_moved_pod(ready(web("moved", "3")));
        world.set_node(node("outside"));
        place(&mut world);
        world.pass();
        world.advance(60);
        assert_eq!(world.pass().removed(), NONE, "{index}");
        world.advance(541);
        assert_eq!(stage(&world.pass()), RollStage::Stopped, "{index}");
    }
}

#[test]
fn a_pod_that_has_long_been_ready_may_restart() {
    let mut world = with_new_node(drifted(json!({})));
    later(&mut world);
    world.set_phase("a", "Draining");
    let moved = web("moved", "3").with(json!({"metadata": {"creationTimestamp": world.now}}));
    world.bind("new", ready(moved.clone()));
    world.pass();
    world.advance(900);
    world.bind("new", moved);
    assert_eq!(stage(&later(&mut world)), RollStage::Trial);
}

#[test]
fn a_pending_expendable_pod_does_not_hold_the_trial() {
    let filler = |name| {
        owned_by(pod(name, "900m"), "apps/v1", "ReplicaSet", "filler").with_spec(json!({"priority": -100}))
    };
    let mut world = drifted(json!({}));
    world.add(object("ReplicaSet", "filler", json!({})).with(json!({"metadata": {"uid": "filler"}})));
    world.bind("a", ready(filler("before")));
    let mut world = with_new_node(world);
    later(&mut world);
    world.set_phase("a", "Draining");
    world.cluster.remove_pod("before");
    world.add_pod(unschedulable(filler("after")));
    assert_eq!(later(&mut world).plan.permits["a"].next_in_trial.as_deref(), Some("on-a"));
}

#[test]
fn a_trial_that_can_get_no_proof_ends() {
    let mut world = drifted(json!({}));
    world.cluster.remove_pod("on-a");
    OLD[1..].iter().for_each(|name| world.bind(name, pod(&format!("bare-{name}"), "100m")));
    assert_eq!(world.pass().removed(), ["a"]);
    world.pass();
    end(&mut world, "a");
    world.pass();
    assert!(world.group("g").ledger.trial.is_some());
    world.advance(601);
    world.pass();
    assert_eq!(world.group("g").ledger.trial, None);
}

#[test]
fn a_retirement_gets_its_room_during_a_trial() {
    let mut world = drifted(json!({}));
    world.change_node("c", json!({}).annotated("tidegate.dev/retire", "a bad disk"));
    assert_eq!(world.pass().removed(), ["a", "c"]);
    let decisions = world.pass();
    assert_eq!((decisions.verdict("c"), decisions.ordered()), (&AWAITS_NODE, vec![("g", 2)]));
}
