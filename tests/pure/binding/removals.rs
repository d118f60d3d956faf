//! What a round answers to a removal while something is wrong.

use super::prelude::*;

/// The pod `p1` is marked, and `p2` stays.
fn with_a_marked_pod() -> Scene {
    let mut scene = Scene::serving(1);
    scene.pod(2, "i-2", true, json!({}));
    scene.settle();
    scene.drain("i-1");
    scene.pod(1, "i-1", true, scene.mark());
    scene
}

#[test]
fn a_target_is_deregistered_before_the_answer_which_carries_the_groups_delay() {
    let mut scene = with_a_marked_pod();
    assert_eq!(scene.answers(), [Release::Draining]);
    assert_eq!(scene.trace(), "CheckRateLimit ReadHealth Deregister ReadDeregistrationDelay Answer");
    assert_eq!(json!(scene.acknowledgements.values().next())["deregistrationDelay"], "30s");
    scene.round();
    assert!(!scene.did("ReadDeregistrationDelay") && !scene.did("Answer"));
}

#[test]
fn a_drained_target_is_released_only_after_the_propagation_delay_of_its_protocol() {
    for (protocol, seconds) in [("HTTP", 15), ("TCP", 120)] {
        let mut scene = with_a_marked_pod();
        scene.aws.group.as_mut().unwrap().protocol = protocol.into();
        scene.restart();
        scene.settle();
        scene.world.now += Duration::from_secs(seconds - 1);
        assert_eq!(scene.answers(), [Release::Draining], "{protocol}");
        scene.world.now += Duration::from_secs(1);
        assert_eq!(scene.answers(), [Release::Drained], "{protocol}");
    }
}

#[test]
fn a_delay_that_cannot_be_read_holds_up_no_answer() {
    let mut scene = with_a_marked_pod();
    let conclusion = scene.round_failing("ReadDeregistrationDelay", throttled());
    assert!(matches!(conclusion.verdict, RoundOutcome::InSync { .. }) && scene.did("Answer"));
}

#[test]
fn a_binding_that_cannot_take_its_target_out_gives_no_answer() {
    for kind in ["ReadHealth", "Deregister"] {
        let mut scene = with_a_marked_pod();
        scene.round_failing(kind, throttled());
        assert!(!scene.did("Answer"), "{kind}");
    }
    let mut scene = with_a_marked_pod();
    scene.peers.obstacle = Some(Obstacle::NotAllowed("no rule".into()));
    scene.peers.is_suspended = true;
    assert_eq!(scene.answers(), []);
}

#[test]
fn a_binding_without_targets_keeps_no_removal_waiting() {
    let mut scene = with_a_marked_pod();
    scene.aws.group = None;
    assert_eq!(scene.answers(), [Release::Drained]);

    let mut scene = with_a_marked_pod();
    scene.has_finalizer = false;
    scene.restart();
    scene.round_failing("FindGroup", throttled());
    assert_eq!(scene.acknowledgements.values().next().unwrap().state, Release::Drained);
}
