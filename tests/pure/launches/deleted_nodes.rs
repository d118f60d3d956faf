//! A machine whose Node is deleted may still run pods.

use super::*;

/// Deletes the Node, and counts the passes that would terminate its machine over the next hour.
fn terminations_after_deleting(world: &mut World, name: &str) -> usize {
    world.cluster.remove_node(name);
    let later = |seconds| {
        world.advance(seconds);
        terminations_planned(world)
    };
    [0, 180, 900, 2700].map(later).iter().sum()
}

fn problems(world: &mut World) -> Vec<String> {
    world.pass().plan.templates["general"].groups[0].0.problems.clone()
}

#[test]
fn a_machine_whose_node_is_deleted_is_left_running_at_any_age_and_across_a_restart() {
    for (age, restarts) in [(1, false), (1, true), (3600, false), (3600, true)] {
        let mut world = with_fallback();
        world.launch("general", "n");
        world.pass();
        world.set_node(node("n"));
        world.pass();
        world.advance(age);
        world.pass();
        if restarts {
            world.restart();
        }
        assert_eq!(terminations_after_deleting(&mut world, "n"), 0, "{age} {restarts}");
        assert!(problems(&mut world)[0].contains("may still run pods"));
    }
}

#[test]
fn a_machine_whose_node_has_just_gone_is_reported_only_once_its_provider_has_had_time_to_drop_it() {
    let mut world = with_fallback();
    world.join("general", node("n"));
    world.pass();
    world.advance(3600);
    world.pass();
    world.cluster.remove_node("n");
    assert_eq!(problems(&mut world), [""; 0]);
    world.advance(59);
    assert_eq!(problems(&mut world), [""; 0]);
    world.advance(1);
    assert_eq!(problems(&mut world).len(), 1);
    world.restart();
    assert_eq!(problems(&mut world).len(), 1, "a restart clears no problem");
}

#[test]
fn a_node_that_came_and_went_while_its_ledger_could_not_be_written_is_remembered() {
    let mut world = with_fallback();
    world.launch("general", "n");
    world.pass();
    world.group("general").access = Access::Stale;
    world.set_node(node("n"));
    world.pass();
    world.advance(3600);
    world.pass();
    assert_eq!(terminations_after_deleting(&mut world, "n"), 0);
    world.group("general").access = Access::Fresh;
    assert_eq!(terminations_planned(&mut world), 0);
    world.restart();
    assert_eq!(terminations_after_deleting(&mut world, "n"), 0);
}

#[test]
fn a_machine_that_booted_while_no_operator_ran_may_have_been_a_node() {
    let mut world = with_fallback();
    world.join("general", node("n"));
    world.advance(600);
    world.restart();
    assert_eq!(terminations_after_deleting(&mut world, "n"), 0);
}

#[test]
fn a_machine_that_is_still_booting_after_a_long_outage_is_waited_for() {
    let mut world = with_fallback();
    world.pend(1, pod("web", "3"));
    world.pass();
    world.launch("general", "n");
    world.advance(600);
    world.restart();
    assert_eq!(world.pass().ordered(), []);
}

#[test]
fn a_machine_that_never_registered_is_still_ended_after_a_restart() {
    let mut world = with_fallback();
    lose_instance(&mut world);
    world.restart();
    assert_eq!(terminations_planned(&mut world), 0);
    world.advance(120);
    assert_eq!(terminations_planned(&mut world), 1);
}

#[test]
fn no_machine_is_ended_while_running_pods_are_bound_to_a_node_that_is_gone() {
    let mut world = with_fallback();
    lose_instance(&mut world);
    let running = json!({"status": {"phase": "Running", "startTime": world.now}});
    world.bind("unseen", pod("web", "1").with(running));
    assert_eq!(terminations_planned(&mut world), 0);
    world.cluster.remove_pod("web");
    // Anyone can create a pod that names a missing node. No kubelet has run this one, so it does not count.
    world.bind("made-up", pod("odd", "1"));
    assert_eq!(terminations_planned(&mut world), 1);
}

#[test]
fn a_former_node_is_not_terminated_when_its_provider_reports_a_failed_launch() {
    let mut world = with_fallback();
    world.join("general", node("n"));
    world.pass();
    world.group("general").group.instances[0].state = InstanceState::Failed("an extension failed".into());
    assert_eq!(terminations_after_deleting(&mut world, "n"), 0);
}

#[test]
fn pods_do_not_wait_for_a_young_machine_whose_node_was_deleted() {
    let mut world = with_fallback();
    world.join("general", node("n"));
    world.pass();
    world.cluster.remove_node("n");
    world.pend(1, pod("web", "3"));
    assert_eq!(world.pass().ordered(), [("general", 1)]);
}

#[test]
fn the_ledger_of_thousands_of_machines_stays_small_and_is_not_rewritten() {
    let mut world = with_fallback();
    for index in 0..3000 {
        world.join("general", node(&format!("{index}-{}", "x".repeat(200))));
    }
    let bytes = |world: &mut World| json!(world.group("general").ledger).to_string().len();
    world.pass();
    assert!(bytes(&mut world) < 64 << 10);
    world.advance(60);
    assert!(world.pass().changes.is_empty());
    world.advance(900);
    world.pass();
    assert!(bytes(&mut world) < 1 << 10);
}
