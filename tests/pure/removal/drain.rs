//! Permits, the order of evictions, volumes, and calling off.

use tidegate::{
    api::{Phase, Remedy, RemovalReason, names},
    planner::{
        Verdict,
        removal::{EvictionResult, NodeEdit, RemovalOutcome},
        writer::ProviderError,
    },
};

use super::scene::*;
use crate::prelude::*;

#[test]
fn an_empty_node_goes_in_one_reconcile_with_each_phase_recorded_first() {
    let mut scene = Scene::new(&[]);
    scene.reconcile();
    let steps = [
        "list pods",
        "enter Draining",
        "enter Terminating",
        "lock group",
        "list pods",
        "read node",
        "terminate and Shrink",
        "enter Terminated",
    ];
    assert_eq!(scene.steps, steps);
    assert_eq!(scene.record().taints, [names::RETIRING_TAINT, names::TO_BE_DELETED_TAINT]);
    assert_eq!(scene.record().labels, [names::EXCLUDE_FROM_BALANCERS]);
}

#[test]
fn the_largest_pod_is_evicted_first_and_the_machine_outlives_the_pods() {
    let mut scene = Scene::new(&[web("a"), replicated(pod("big", "2"))]);
    scene.reconcile();
    assert_eq!(scene.steps, ["list pods", "enter Draining", "evict big", "evict a"]);
    scene.remove_pod("big");
    assert_eq!(scene.reconcile(), NOTHING);
    assert_eq!(
        scene.waiting(),
        "waiting for its pods to stop: pod default/a has a grace period until 2030-01-01T00:00:30Z"
    );
    scene.remove_pod("a");
    assert_eq!(scene.reconcile(), ENDING);
}

#[test]
fn a_pod_that_outlives_its_grace_period_is_waited_for_only_a_little() {
    let mut scene = Scene::new(&[web("a")]);
    scene.reconcile();
    scene.world.advance(59);
    assert_eq!(scene.reconcile(), NOTHING);
    scene.world.advance(1);
    assert_eq!(scene.reconcile(), ENDING);
}

#[test]
fn nothing_is_written_without_a_permit_that_covers_this_node_and_all_its_pods() {
    let cases: [(&str, Change); 6] = [
        ("a hold", |it| it.permit.verdict = Verdict::Hold("a new node")),
        ("a wait for a Job", |it| it.permit.verdict = Verdict::ReportedHold("a pod".into())),
        ("a lapsed plan", |it| it.is_plan_current = false),
        ("a plan that lapses during the list", |it| {
            it.before = Some(("list pods", |it| it.is_plan_current = false))
        }),
        ("a permit for an earlier Node of this name", |it| it.permit.node_uid = "earlier".into()),
        ("a pod that the plan has not seen", |it| it.unseen.push(web("late"))),
    ];
    for (case, change) in cases {
        for phase in ["Tainted", "Draining", "Terminating"] {
            let mut scene = Scene::new(&[]);
            scene.world.set_phase("n", phase);
            change(&mut scene);
            assert_eq!(scene.reconcile(), NOTHING, "{case} in {phase}");
        }
    }
}

#[test]
fn a_permit_that_lapses_during_a_reconcile_stops_its_marks_and_evictions() {
    for (mut scene, step) in
        [(Scene::new(&[web("a")]), "enter Draining"), (Scene::serving(&[web("a")]), "lock budgets")]
    {
        scene.before = Some((step, |it| it.is_plan_current = false));
        assert_eq!(scene.reconcile(), ["enter Draining"]);
    }
}

#[test]
fn no_pod_is_evicted_unless_the_drain_is_recorded() {
    for error in [ProviderError::Outdated, ProviderError::Unknown("no reply".into())] {
        let mut scene = Scene::new(&[web("a")]);
        scene.failing = Some(("enter Draining", error.clone()));
        assert_eq!(scene.reconcile(), ["enter Draining"]);
        assert_eq!(scene.outcome, RemovalOutcome::after(&error));
    }
}

#[test]
fn each_objection_calls_the_removal_off_before_any_eviction() {
    let cases: [(&str, Change); 5] = [
        ("no room", |it| it.permit.verdict = Verdict::CallOff("no room".into())),
        ("its providerID has changed", |it| it.change_record(json!({"providerID": "other"}))),
        (names::SCALE_DOWN_DISABLED, |it| it.annotate_node(names::SCALE_DOWN_DISABLED, "true")),
        ("pod default/late has the annotation", |it| {
            it.unseen.push(web("late").annotated(names::DO_NOT_DISRUPT, "true"))
        }),
        ("pod default/a was bound to it", |it| it.change_record(json!({"reason": "Empty"}))),
    ];
    for (why, change) in cases {
        let mut scene = Scene::new(&[web("a")]);
        change(&mut scene);
        let steps = scene.reconcile();
        assert!(
            matches!(&steps[..], [undo, report] if undo.contains(why) && report == "report the call-off"),
            "{steps:?}"
        );
        assert_eq!((scene.node().removal_record, scene.node().taints), (None, Vec::new()), "{why}");
    }
}

#[test]
fn a_call_off_undoes_only_what_the_removal_added() {
    let mut scene = Scene::new(&[web("a")]);
    let taints = [names::RETIRING_TAINT, names::TO_BE_DELETED_TAINT, "theirs"].map(taint);
    let theirs = labelled(json!({"spec": {"taints": taints}}), json!({names::EXCLUDE_FROM_BALANCERS: "yes"}));
    scene.world.change_node("n", theirs);
    scene.reconcile();
    assert_eq!((scene.record().taints, scene.record().labels), (vec![names::RETIRING_TAINT.into()], vec![]));

    // A kubelet can write its node's annotations.
    scene.change_record(json!({"taints": [names::RETIRING_TAINT, "theirs"], "labels": [HOST]}));
    let expected = NodeEdit { remove_taints: vec![names::RETIRING_TAINT], ..NodeEdit::default() };
    assert_eq!(NodeEdit::undoing(&scene.node(), &scene.record()), expected);
}

#[test]
fn a_repair_that_is_called_off_must_be_asked_for_anew() {
    let mut scene = Scene::new(&[]);
    let now = scene.world.now;
    let diagnosis =
        json!({"policy": "default", "probe": "proxy", "action": "Replace", "since": now, "confirmed": now});
    scene.annotate_node(names::UNHEALTHY, &diagnosis.to_string());
    let action =
        |scene: &Scene| NodeEdit::undoing(&scene.node(), &scene.record()).diagnosis.map(|it| it.action);
    assert_eq!(action(&scene), None);
    scene.change_record(json!({"reason": "Unhealthy", "repair": "Shrink"}));
    assert_eq!(action(&scene), Some(Remedy::Taint));
}

#[test]
fn a_call_off_is_reported_even_if_its_pods_cannot_be_listed() {
    let mut scene = Scene::new(&[]);
    scene.permit.verdict = Verdict::CallOff("no room".into());
    scene.failing = Some(("list pods", ProviderError::Unknown("no reply".into())));
    assert_eq!(scene.reconcile(), ["undo: no room", "report the call-off"]);
    assert_eq!(scene.outcome, RemovalOutcome::Done);
}

#[test]
fn evictions_that_stay_refused_call_the_drain_off_but_only_while_nothing_moves() {
    for refusal in [EvictionResult::RefusedByBudget, EvictionResult::TryLater, EvictionResult::Failed] {
        let mut scene = Scene::new(&[web("a"), web("b")]);
        scene.set_drain(json!({"timeout": "6s"}));
        scene.evictions.insert("b", refusal("no".into()));
        assert_eq!(scene.reconcile(), ["enter Draining", "evict a", "evict b"]);
        scene.world.advance(20);
        assert_eq!(scene.reconcile(), ["evict b"], "the timeout ran while a pod was stopping");

        scene.remove_pod("a");
        assert_eq!(scene.reconcile(), ["evict b", "save"]);
        scene.world.advance(5);
        assert_eq!(scene.reconcile(), ["evict b"]);
        scene.world.advance(1);
        assert_eq!(
            scene.reconcile()[1],
            "undo: evictions were refused for 6s: pod default/b cannot be evicted: no"
        );
    }
}

#[test]
fn daemons_are_evicted_last_and_once_and_grace_periods_are_capped() {
    let brief = web("brief").with_spec(json!({"terminationGracePeriodSeconds": 2}));
    let mut scene = Scene::new(&[daemon("agent"), brief, slow_to_stop(web("slow"), "3h")]);
    scene.set_drain(json!({"maxPodGracePeriod": "4s"}));
    assert_eq!(scene.reconcile(), ["enter Draining", "evict brief", "evict slow within 4s"]);
    scene.remove_pod("brief");
    assert_eq!(scene.reconcile(), NOTHING, "the daemon must outlive the pods that it serves");
    scene.remove_pod("slow");
    assert_eq!(scene.reconcile(), ["evict agent within 4s"]);

    scene.remove_pod("agent");
    scene.world.advance(1);
    scene.add_pod("n", daemon("agent-again"));
    assert_eq!(scene.reconcile(), ENDING);
}

#[test]
fn a_daemon_keeps_its_node_only_under_a_disruption_budget() {
    // The reason, whether the daemon has a budget, whether its eviction is tried, and the phase after a refusal.
    for (reason, has_budget, is_tried, phase) in [
        ("Empty", false, false, Phase::Terminated),
        ("Underutilized", false, true, Phase::Terminated),
        ("Empty", true, true, Phase::Draining),
    ] {
        let mut scene = Scene::new(&[daemon("agent")]);
        scene.change_record(json!({"reason": reason}));
        scene.evictions.insert("agent", EvictionResult::Failed("no".into()));
        if has_budget {
            scene.world.add_budget("agent", "agent", 1);
        }
        let steps = scene.reconcile();
        assert_eq!(
            (steps.contains(&"evict agent".into()), scene.record().phase),
            (is_tried, phase),
            "{steps:?}"
        );
    }
}

/// The volume `data` is still attached, and only the CSI daemon is left.
fn detaching() -> Scene {
    let mut scene = Scene::new(&[daemon("csi")]);
    scene.set_drain(json!({"volumeDetachTimeout": "3s"}));
    scene.world.add(attachment("data", "n"));
    scene
}

#[test]
fn a_machine_and_its_csi_pod_live_until_the_volume_is_detached() {
    let mut scene = detaching();
    assert_eq!(scene.reconcile(), ["enter Draining", "save"]);
    scene.world.advance(2);
    assert_eq!(scene.reconcile(), NOTHING);
    assert_eq!(scene.waiting(), "waiting for volume data to be detached");
    scene.world.cluster.storage.attachments.clear();
    assert_eq!(scene.reconcile(), ["evict csi"]);
}

#[test]
fn the_wait_for_a_volume_is_bounded() {
    let mut scene = detaching();
    scene.reconcile();
    scene.world.advance(3);
    let warning =
        "VolumeDetachTimedOut: volume data is still attached after 3s (drain.volumeDetachTimeout); going on";
    assert_eq!(scene.reconcile(), [warning, "evict csi"]);
    scene.remove_pod("csi");
    assert_eq!(scene.reconcile()[1..], ENDING);
}

#[test]
fn some_volumes_are_not_waited_for() {
    let cases: [(&str, Change); 3] = [
        ("the wait is off", |it| it.set_drain(json!({"volumeDetachTimeout": "0s"}))),
        ("it is on another node", |it| it.world.add(attachment("data", "outside"))),
        ("the daemon uses it", |it| {
            it.world.add(bound_claim("data"));
            it.change_pod("csi", mounting(json!({}), &["data"]));
        }),
    ];
    for (case, change) in cases {
        let mut scene = detaching();
        change(&mut scene);
        assert_eq!(scene.reconcile(), ["enter Draining", "evict csi"], "{case}");
    }
}

#[test]
fn an_interrupted_node_only_leaves_its_load_balancers_whatever_its_budgets_say() {
    let mut scene = Scene::serving(&[web("a"), web("b")]);
    scene.world.add_budget("web", "web", 0);
    scene.permit.is_interrupted = true;
    assert_eq!(scene.reconcile(), ["save", "mark a", "mark b"]);
    assert_eq!((scene.record().reason, scene.record().phase), (RemovalReason::Interrupted, Phase::Tainted));
    scene.world.advance(3600);
    assert_eq!(scene.reconcile(), NOTHING);

    scene.permit.is_interrupted = false;
    assert_eq!(scene.reconcile(), NOTHING, "a permit from before the interruption drains nothing");
}

#[test]
fn a_long_grace_period_that_began_before_the_drain_is_cut_by_the_cap_or_by_a_dead_kubelet() {
    let week = json!({"deletionTimestamp": "2030-01-08T00:00:00Z", "deletionGracePeriodSeconds": 604_800});
    for (ready, settings, ends_after) in [
        ("True", json!({"maxPodGracePeriod": "5m"}), Some(330)),
        ("Unknown", json!({"maxPodGracePeriod": "10s"}), Some(40)),
        ("Unknown", json!({}), Some(90)),
        ("True", json!({}), None),
    ] {
        let mut scene = Scene::new(&[web("a").with(json!({"metadata": week}))]);
        scene.change_record(json!({"reason": "Unhealthy"}));
        scene.world.change_node("n", json!({"status": {"conditions": [{"type": "Ready", "status": ready}]}}));
        scene.set_drain(settings);
        scene.reconcile();
        scene.world.advance(ends_after.unwrap_or(86_400) - 1);
        assert_eq!(scene.reconcile(), NOTHING);
        scene.world.advance(1);
        assert_eq!(scene.reconcile() == ENDING, ends_after.is_some(), "{ready} {ends_after:?}");
    }
}

#[test]
fn the_cap_on_grace_periods_leaves_out_the_webhooks_sleep_within_reason() {
    for (grace, eviction) in [(725, "evict a within 185s"), (86_400, "evict a within 360s")] {
        let pod = web("a").with_spec(json!({"terminationGracePeriodSeconds": grace}));
        let mut scene = Scene::new(&[pod.annotated("tidegate.dev/original-grace-period", "600")]);
        scene.set_drain(json!({"maxPodGracePeriod": "1m"}));
        assert_eq!(scene.reconcile(), ["enter Draining", eviction]);
    }
}
