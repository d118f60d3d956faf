//! The propagation delay of each protocol, and the condition `RolloutSafe`.

use tidegate::planner::targets::{RolloutSafety, propagation_delay, rollout_safety};

use super::prelude::*;

/// A gated pod with a container for each of these sleeps. Zero stands for no hook.
fn sleeping(sleeps: &[u32]) -> Value {
    let hook = |seconds: &u32| (*seconds > 0).then(|| json!({"preStop": {"sleep": {"seconds": seconds}}}));
    let containers = Vec::from_iter(sleeps.iter().map(|it| json!({"name": "c", "lifecycle": hook(it)})));
    object("Pod", "p", json!({"containers": containers, "terminationGracePeriodSeconds": 300})).with(gated())
}

fn safety(spec: Value, protocol: Option<&str>, pod: Value) -> Option<RolloutSafety> {
    rollout_safety(&binding("web", spec), protocol, &[&Arc::new(to_pod(pod))])
}

fn reason(protocol: &str, pod: Value) -> &'static str {
    safety(json!({}), Some(protocol), pod).expect("the group is known").reason
}

#[test]
fn the_default_propagation_delay_goes_by_protocol() {
    let delay = |spec: Value, protocol| propagation_delay(&binding("web", spec).spec, protocol).to_string();
    assert_eq!(["HTTP", "HTTPS"].map(|it| delay(json!({}), Some(it))), ["15s"; 2]);
    assert_eq!(["TCP", "TLS", "UDP", "TCP_UDP", "GENEVE"].map(|it| delay(json!({}), Some(it))), ["2m"; 5]);
    assert_eq!(delay(json!({}), None), "2m");
    assert_eq!(delay(json!({"targetGroupProtocol": "HTTPS"}), None), "15s");
    assert_eq!(delay(json!({"propagationDelay": "40s"}), Some("TCP")), "40s");
}

#[test]
fn the_record_tells_other_replicas_the_groups_type_and_protocol() {
    let record = Scene::serving(1).aws.record.unwrap().unwrap();
    assert_eq!((record.target_type, record.protocol.as_deref()), (Some(TargetType::Ip), Some("HTTP")));
}

#[test]
fn a_sleep_that_suits_an_application_load_balancer_is_too_short_for_a_network_one() {
    assert_eq!(reason("HTTP", sleeping(&[15])), "RolloutSafe");
    assert_eq!(reason("TCP", sleeping(&[15])), "PodsExitTooSoon");
    assert_eq!(reason("TCP", sleeping(&[120])), "RolloutSafe");
    let cut_short = sleeping(&[120]).with_spec(json!({"terminationGracePeriodSeconds": 30}));
    assert_eq!(reason("TCP", cut_short), "PodsExitTooSoon");
    assert_eq!(reason("TCP", sleeping(&[120]).with_spec(json!({"readinessGates": null}))), "PodsWithoutGate");
}

#[test]
fn a_sleep_in_another_container_does_not_hide_one_that_is_too_short() {
    assert_eq!(reason("HTTP", sleeping(&[5, 20])), "PodsExitTooSoon");
    assert_eq!(reason("HTTP", sleeping(&[20, 0])), "RolloutSafe");
    let sidecars = sleeping(&[20])["spec"]["containers"].take();
    assert_eq!(
        reason("HTTP", sleeping(&[0]).with_spec(json!({"initContainers": sidecars}))),
        "PodsExitTooSoon"
    );
}

#[test]
fn a_delay_below_the_protocols_default_is_believed_and_pointed_out() {
    let short =
        |protocol| safety(json!({"propagationDelay": "15s"}), Some(protocol), sleeping(&[15])).unwrap();
    assert!(short("TCP").is_safe && short("TCP").message.ends_with("the default for a TCP group is 2m"));
    assert!(!short("HTTP").message.contains("default"));
}

#[test]
fn a_sleep_is_not_judged_before_the_delay_is_known() {
    assert!(safety(json!({}), None, sleeping(&[15])).is_none());
    assert!(safety(json!({"propagationDelay": "15s"}), None, sleeping(&[15])).is_some_and(|it| it.is_safe));
}
