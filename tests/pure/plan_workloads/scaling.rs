//! HorizontalPodAutoscalers.

use super::*;

pub(super) fn autoscaler(kind: &str, min: u32, max: u32) -> Value {
    let spec =
        json!({"scaleTargetRef": {"kind": kind, "name": "web"}, "minReplicas": min, "maxReplicas": max});
    object("HorizontalPodAutoscaler", "web", spec)
}

#[test]
fn replicas_stay_within_an_autoscalers_bounds_unless_they_are_zero() {
    for kind in ["Deployment", "StatefulSet", "ReplicaSet"] {
        for (replicas, pods) in [(Some(1), 10), (None, 10), (Some(12), 12), (Some(90), 20), (Some(0), 0)] {
            let web = workload(kind, pod("web", "1")).with_spec(json!({"replicas": replicas}));
            assert_eq!(waiting(&plan(&[web, autoscaler(kind, 10, 20)])), pods, "{kind} {replicas:?}");
        }
    }
}

#[test]
fn the_flag_plans_for_the_maximum_of_whatever_the_autoscaler_scales() {
    let group = json!({"leaderWorkerTemplate": {"size": 3, "workerTemplate": pod_template("1")}});
    let cases = [
        (deployment(1, pod("web", "1")), 5),
        (workload("Rollout", pod("web", "1")).with(json!({"apiVersion": "argoproj.io/v1alpha1"})), 5),
        (custom("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "web", group), 15),
        (custom("monitoring.coreos.com/v1", "Prometheus", "web", json!({"replicas": 2})), 10),
    ];
    for (workload, pods) in cases {
        let objects = [autoscaler(workload["kind"].as_str().unwrap(), 2, 5), workload];
        assert_eq!(waiting(&try_plan(&objects, &["--hpa-max"]).unwrap()), pods, "{}", objects[1]);
    }
}

#[test]
fn an_autoscaler_without_a_workload_is_noted_and_one_with_crossed_bounds_is_refused() {
    let notes = plan(&[autoscaler("Deployment", 1, 2)])["notes"].to_string();
    assert!(notes.contains("HorizontalPodAutoscaler default/web is left out"), "{notes}");
    let error = try_plan(&[autoscaler("Deployment", 3, 2)], &[]).unwrap_err();
    assert!(error.contains("web: spec.maxReplicas: write at least minReplicas"), "{error}");
}
