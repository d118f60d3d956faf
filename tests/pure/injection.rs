//! What the webhook adds to a new pod.

use std::sync::Arc;

use tidegate::{
    api::TargetType,
    planner::targets::{Injection, inject, rollout_safety},
};

use crate::{binding::scene::binding, prelude::*};

const GATE: &str = "target-health.tidegate.dev/web";

fn injection(name: &str, spec: Value, protocol: &str) -> Injection {
    Injection::of(&binding(name, spec), Some(TargetType::Ip), Some(protocol)).expect("it registers pods")
}

fn injected_with(pod: Value, injections: &[Injection], minor_version: Option<u32>) -> Value {
    let mut pod = typed(pod.with(json!({"apiVersion": "v1"})));
    inject(&mut pod, injections, minor_version);
    json!(pod)
}

/// The pod behind one binding to an HTTP group.
fn injected(pod: Value) -> Value {
    injected_with(pod, &[injection("web", json!({}), "HTTP")], Some(34))
}

fn web(spec: Value) -> Value {
    pod("web", "1").with_spec(spec)
}

fn containers(pod: &Value) -> &[Value] {
    pod["spec"]["containers"].as_array().expect("containers")
}

/// Each container's sleep, and the grace period.
fn timing(pod: &Value) -> (Vec<Option<i64>>, Option<i64>) {
    let sleep = |container: &Value| container["lifecycle"]["preStop"]["sleep"]["seconds"].as_i64();
    (containers(pod).iter().map(sleep).collect(), pod["spec"]["terminationGracePeriodSeconds"].as_i64())
}

fn gates(pod: &Value) -> Vec<&str> {
    let gates = pod["spec"]["readinessGates"].as_array().into_iter().flatten();
    gates.filter_map(|gate| gate["conditionType"].as_str()).collect()
}

#[test]
fn a_pod_gets_a_gate_and_a_sleep_and_keeps_its_whole_grace_period_for_shutdown() {
    let pod = injected(web(json!({})));
    assert_eq!((gates(&pod), timing(&pod)), (vec![GATE], (vec![Some(20)], Some(50))));
    for (own, extended) in [(1, 21), (600, 620), (i64::MAX, i64::MAX)] {
        let pod = injected(web(json!({"terminationGracePeriodSeconds": own})));
        assert_eq!(timing(&pod), (vec![Some(20)], Some(extended)));
    }
}

#[test]
fn an_injected_pod_is_safe_to_roll_out_and_has_the_same_scheduling_shape() {
    for protocol in ["HTTP", "TCP"] {
        let pod = to_pod(injected_with(web(json!({})), &[injection("web", json!({}), protocol)], Some(30)));
        assert_eq!(pod.shape, to_pod(web(json!({}))).shape);
        let safety = rollout_safety(&binding("web", json!({})), Some(protocol), &[&Arc::new(pod)]);
        assert!(safety.is_some_and(|it| it.is_safe), "{protocol}");
    }
}

#[test]
fn a_pod_behind_several_bindings_gets_each_gate_and_the_longest_sleep() {
    let injections = [injection("web", json!({}), "HTTP"), injection("tcp", json!({}), "TCP")];
    let pod = injected_with(web(json!({})), &injections, Some(34));
    assert_eq!(gates(&pod), [GATE, "target-health.tidegate.dev/tcp"]);
    assert_eq!(timing(&pod), (vec![Some(125)], Some(155)));
}

#[test]
fn a_stated_propagation_delay_is_rounded_up_and_zero_means_no_sleep() {
    for (delay, sleep) in [("1m", Some(65)), ("1500ms", Some(7)), ("0s", None)] {
        let injections = [injection("web", json!({"propagationDelay": delay}), "TCP")];
        let pod = injected_with(web(json!({})), &injections, Some(34));
        assert_eq!((gates(&pod), timing(&pod).0), (vec![GATE], vec![sleep]), "{delay}");
    }
}

#[test]
fn only_an_active_binding_that_may_register_pods_needs_anything() {
    let needs = |spec: Value, kind| Injection::of(&binding("web", spec), kind, None).is_some();
    assert!(needs(json!({}), None) && needs(json!({}), Some(TargetType::Ip)));
    assert!(!needs(json!({"mode": "DryRun"}), Some(TargetType::Ip)));
    assert!(!needs(json!({"targetType": "instance"}), None) && !needs(json!({}), Some(TargetType::Instance)));
}

#[test]
fn each_container_without_a_hook_sleeps_and_other_hooks_and_init_containers_stay() {
    let hook = json!({"exec": {"command": ["drain"]}});
    let own = json!({"name": "own", "lifecycle": {"preStop": hook}});
    let init = json!([{"name": "setup"}, {"name": "sidecar", "restartPolicy": "Always"}]);
    let app = json!({"name": "app", "lifecycle": {"postStart": hook}});
    let pod = injected(web(json!({"containers": [app, own, {"name": "proxy"}], "initContainers": init})));
    assert_eq!(timing(&pod), (vec![Some(20), None, Some(20)], Some(50)));
    assert_eq!((&containers(&pod)[0]["lifecycle"]["postStart"], &containers(&pod)[1]), (&hook, &own));
    assert_eq!(pod["spec"]["initContainers"], init);

    let pod = injected(web(json!({"containers": [own], "terminationGracePeriodSeconds": 40})));
    assert_eq!((gates(&pod), timing(&pod)), (vec![GATE], (vec![None], Some(40))));
}

#[test]
fn a_probes_own_grace_period_is_extended_too() {
    let app =
        json!({"name": "app", "livenessProbe": {"terminationGracePeriodSeconds": 3}, "startupProbe": {}});
    let pod = injected(injected(web(json!({"containers": [app]}))));
    assert_eq!(containers(&pod)[0]["livenessProbe"]["terminationGracePeriodSeconds"], 23);
    assert_eq!(containers(&pod)[0]["startupProbe"], json!({}));
}

#[test]
fn a_pod_that_must_not_linger_gets_only_its_gate() {
    for spec in [
        json!({"terminationGracePeriodSeconds": 0}),
        json!({"restartPolicy": "Never", "terminationGracePeriodSeconds": 30}),
        json!({"restartPolicy": "OnFailure", "terminationGracePeriodSeconds": 30}),
    ] {
        let pod = injected(web(spec.clone()));
        assert_eq!((gates(&pod), timing(&pod)), (vec![GATE], timing(&web(spec))));
    }
}

#[test]
fn a_mirror_pod_gets_nothing_and_a_windows_pod_everything() {
    let mirror = injected(web(json!({})).annotated("kubernetes.io/config.mirror", "hash"));
    assert_eq!((gates(&mirror), timing(&mirror)), (vec![], (vec![None], None)));
    assert_eq!(timing(&injected(web(json!({"os": {"name": "windows"}})))).0, [Some(20)]);
}

#[test]
fn an_api_server_that_may_lack_the_sleep_action_is_sent_none() {
    for minor_version in [None, Some(28), Some(29)] {
        let pod = injected_with(web(json!({})), &[injection("web", json!({}), "HTTP")], minor_version);
        assert_eq!((gates(&pod), timing(&pod)), (vec![GATE], (vec![None], None)));
    }
}

#[test]
fn a_second_call_covers_a_new_sidecar_and_extends_nothing_twice() {
    let first = injected(web(json!({})));
    assert_eq!(injected(first.clone()), first);
    let with_sidecar = json!({"containers": [{"name": "mesh"}, containers(&first)[0]]});
    let second = injected(first.with_spec(with_sidecar));
    assert_eq!((gates(&second), timing(&second)), (vec![GATE], (vec![Some(20); 2], Some(50))));
}

#[test]
fn a_second_call_mends_what_would_get_the_pod_refused() {
    let first = injected(web(json!({})));
    let shortened = first.clone().with_spec(json!({"terminationGracePeriodSeconds": 10}));
    assert_eq!(timing(&injected(shortened)), (vec![Some(20)], Some(30)));

    let emptied = containers(&first)[0].clone().with(json!({"lifecycle": {"preStop": {"sleep": null}}}));
    assert_eq!(injected(first.clone().with_spec(json!({"containers": [emptied]}))), first);
}
