//! How long a node and its pods wait for their load balancers.

use std::sync::Arc;

use tidegate::{
    api::{Phase, Release, TargetType, names},
    model::{Endpoint, Services, Target, TargetHealth, TargetState, decode::service},
    planner::{
        Verdict,
        removal::{AwsBindingView, BindingView, TargetsRead},
    },
};

use super::scene::*;
use crate::prelude::*;

/// The pod `a` has just been marked.
fn marked() -> Scene {
    let mut scene = Scene::serving(&[web("a")]);
    assert_eq!(scene.reconcile(), ["enter Draining", "dry-run a", "mark a"]);
    scene
}

/// The node is a target, and has just got the exclude label.
fn node_target(pods: &[Value], is_local: bool) -> Scene {
    let mut scene = Scene::new(pods);
    scene.bindings.ours.push(BindingView {
        key: BINDING.into(),
        targets_nodes: true,
        is_local,
        ..Default::default()
    });
    scene.reconcile();
    scene
}

#[test]
fn a_binding_must_answer_only_for_what_can_be_its_targets() {
    let metadata = json!({"namespace": "default", "labels": {"kubernetes.io/service-name": "web"}});
    let endpoint = |uid| json!({"addresses": ["10.0.0.1"], "targetRef": {"kind": "Pod", "uid": uid}});
    let slice = json!({"metadata": metadata, "addressType": "IPv4", "endpoints": [endpoint("a"), endpoint("foreign")]});
    let mut services = Services::default();
    services.set_slice("default/web-1", service::slice(typed(slice)));
    let pods = [web("a"), web("no-endpoint"), in_namespace(web("foreign"), "other")]
        .map(|pod| Arc::new(to_pod(pod)));

    for (target_type, policy, marked_pods, targets_nodes) in [
        ("ip", "Cluster", &["a"][..], false),
        ("instance", "Cluster", &[], true),
        ("instance", "Local", &["a"], true),
    ] {
        let spec = json!({"serviceRef": {"name": "web", "port": 80}, "targetGroupName": "web", "targetType": target_type});
        let binding = typed(json!({"metadata": {"name": "web", "namespace": "default"}, "spec": spec}));
        let spec = json!({"ports": [{"port": 80, "nodePort": 30000}], "externalTrafficPolicy": policy});
        let service = service::service(typed(json!({"spec": spec})));
        let view = BindingView::new(&binding, &service, &services, &pods).expect("it bears on the node");
        assert_eq!(Vec::from_iter(view.pods.iter().map(|uid| &**uid)), marked_pods, "{target_type} {policy}");
        assert_eq!(
            (view.key.as_str(), view.targets_nodes),
            (BINDING, targets_nodes),
            "{target_type} {policy}"
        );
    }
}

#[test]
fn a_marked_pod_is_evicted_only_once_its_binding_lets_it_go() {
    for (answer, awaited) in [
        (None, "be deregistered from"),
        (Some(Release::Needed), "have a healthy successor in"),
        (Some(Release::Draining), "drain from"),
    ] {
        let mut scene = marked();
        answer.into_iter().for_each(|answer| scene.answer("a", answer));
        assert_eq!(scene.reconcile(), NOTHING);
        assert_eq!(scene.waiting(), format!("waiting for pod default/a to {awaited} binding default/web"));
        scene.answer("a", Release::Drained);
        assert_eq!(scene.reconcile(), ["evict a"]);
    }
}

#[test]
fn the_only_target_is_evicted_with_a_warning() {
    let mut scene = marked();
    scene.answer("a", Release::Last);
    let eviction = "evict a, LastTarget: it is the last target of binding default/web, so it stays registered until it stops";
    assert_eq!(scene.reconcile(), [eviction]);
}

#[test]
fn no_saving_evicts_a_registered_target_unless_the_user_has_shortened_the_timeout() {
    for (reason, timeout, is_evicted) in [
        ("Underutilized", "6m", false),
        ("Underutilized", "7m", false),
        ("Underutilized", "5m", true),
        ("Unhealthy", "6m", true),
    ] {
        let mut scene = marked();
        scene.change_record(json!({"reason": reason}));
        scene.set_drain(json!({"loadBalancerTimeout": timeout}));
        scene.world.advance(20 * 60);
        let steps = scene.reconcile();
        if is_evicted {
            assert!(steps[0].starts_with("evict a, LoadBalancerTimedOut"), "{steps:?}");
        } else {
            assert_eq!(steps, ["save"]);
            assert_eq!(scene.waiting(), "pod default/a has yet to be deregistered from binding default/web");
            scene.world.advance(3600);
            assert!(scene.reconcile()[0].starts_with("undo: evictions were refused"));
        }
    }
}

#[test]
fn a_saving_takes_no_pod_from_a_node_that_a_stalled_binding_keeps() {
    let mut scene = Scene::serving(&[web("a")]);
    scene.add_pod("n", web("bystander"));
    scene.bindings.ours[0].is_suspended = true;
    assert_eq!(scene.reconcile(), ["enter Draining", "save"]);
    assert_eq!(
        scene.waiting(),
        "pod default/a has to leave its load balancers, and binding default/web is stalled"
    );
    scene.change_record(json!({"reason": "Unhealthy"}));
    assert_eq!(scene.reconcile(), ["dry-run a", "mark a", "evict bystander", "save"]);
}

#[test]
fn a_mark_from_before_the_drain_or_from_the_future_is_written_anew() {
    for mark in ["2029-12-31T23:59:59Z", "2030-01-01T00:02:00Z"] {
        let mut scene = Scene::serving(&[web("a").annotated(names::LEAVING, mark)]);
        scene.answer("a", Release::Drained);
        assert_eq!(scene.reconcile(), ["enter Draining", "dry-run a", "mark a"], "{mark}");
        assert_eq!(scene.reconcile(), NOTHING, "the answer to the other mark counted");
    }
}

#[test]
fn a_timeout_of_zero_marks_nothing_and_a_delay_holds_the_first_eviction() {
    let mut scene = Scene::serving(&[web("a")]);
    scene.set_drain(json!({"loadBalancerTimeout": "0s", "loadBalancerDelay": "10s"}));
    assert_eq!(scene.reconcile(), ["enter Draining"]);
    assert_eq!(scene.waiting(), "waiting for 10s after the exclude label (drain.loadBalancerDelay)");
    scene.world.advance(10);
    assert_eq!(scene.reconcile(), ["evict a"]);
}

#[test]
fn a_call_off_takes_the_label_and_the_marks_off() {
    let mut scene = marked();
    scene.permit.verdict = Verdict::CallOff("no room".into());
    assert_eq!(scene.reconcile(), ["undo: no room", "clear mark of a", "report the call-off"]);
    assert_eq!(scene.node().labels.named(names::EXCLUDE_FROM_BALANCERS), None);
}

#[test]
fn a_machine_ends_only_once_its_node_has_drained_however_long_its_group_takes() {
    let mut scene = node_target(&[], false);
    scene.answer("n", Release::Draining);
    scene.world.advance(20 * 60);
    assert_eq!(scene.reconcile(), NOTHING);
    assert_eq!(scene.waiting(), "waiting for the node to drain from binding default/web");
    scene.answer("n", Release::Drained);
    assert_eq!(scene.reconcile(), ENDING);
}

#[test]
fn a_node_goes_on_after_a_fixed_timeout_with_one_warning() {
    let mut scene = node_target(&[web("a")], false);
    scene.set_drain(json!({"loadBalancerTimeout": "4s"}));
    scene.answer("n", Release::Draining);
    scene.world.advance(3);
    assert_eq!(scene.reconcile(), NOTHING);
    scene.world.advance(1);
    let warning = "LoadBalancerTimedOut: gave up waiting for it to drain from binding default/web (drain.loadBalancerTimeout is 4s); going on";
    assert_eq!(scene.reconcile(), ["save", warning, "evict a"]);
    scene.remove_pod("a");
    assert_eq!(scene.reconcile(), ENDING);
}

#[test]
fn a_local_services_binding_holds_the_machine_but_not_the_workloads() {
    let mut scene = node_target(&[web("a")], true);
    assert_eq!(scene.steps.last().map(String::as_str), Some("evict a"));
    scene.remove_pod("a");
    assert_eq!(scene.reconcile(), ["save"]);
    scene.answer("n", Release::Drained);
    assert_eq!(scene.reconcile(), ENDING);
}

#[test]
fn no_daemon_is_evicted_until_all_have_left_their_load_balancers() {
    let mut scene = Scene::serving(&[daemon("ingress")]);
    scene.add_pod("n", daemon("cni"));
    assert_eq!(scene.reconcile(), ["enter Draining", "mark ingress"]);
    scene.answer("ingress", Release::Drained);
    assert_eq!(scene.reconcile(), ["evict cni", "evict ingress"]);
}

#[test]
fn a_new_leader_evicts_nothing_until_it_knows_the_bindings_or_the_timeout_has_passed() {
    let mut scene = node_target(&[web("a")], false);
    scene.world.advance(3600);
    (scene.bindings.is_stale, scene.bindings.watched_since) = (true, scene.world.now);
    scene.bindings.ours.clear();
    assert_eq!(scene.reconcile(), NOTHING);
    scene.world.advance(6 * 60);
    assert_eq!(scene.reconcile(), ["evict a"]);
}

#[test]
fn the_group_of_an_aws_binding_is_read_after_the_evictions_and_awaited_while_a_target_drains() {
    let listed = |id: &str, state| {
        TargetsRead::Listed(Arc::new([(Target::new(id, 80), TargetHealth::after_call(state, None))].into()))
    };
    // What the group says, and whether the removal waits at first and after the default timeout.
    for (targets, waits) in [
        (listed("10.0.0.1", TargetState::Draining), [true, true]),
        (listed("10.0.0.1", TargetState::Healthy), [true, false]),
        (TargetsRead::Failed("throttled".into()), [true, false]),
        (listed("10.0.0.2", TargetState::Draining), [false, false]),
        (TargetsRead::Unavailable, [false, false]),
    ] {
        let mut scene = Scene::new(&[web("a")]);
        let endpoint = Endpoint { address: [10, 0, 0, 1].into(), pod_uid: Some("a".into()), is_ready: true };
        let binding = AwsBindingView {
            key: BINDING.into(),
            target_type: Some(TargetType::Ip),
            endpoints: vec![endpoint],
        };
        (scene.bindings.aws, scene.targets) = (vec![binding], targets);
        scene.reconcile();
        assert_eq!(scene.steps, ["list pods", "enter Draining", "evict a"]);
        scene.remove_pod("a");
        for waits in waits {
            scene.reconcile();
            assert_eq!(scene.record().phase == Phase::Draining, waits, "{:?}", scene.targets);
            scene.world.advance(6 * 60);
        }
    }
}
