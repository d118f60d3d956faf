//! What `plan` makes of claims in files.

use crate::{
    prelude::*,
    preview::{manifest, plan_of},
};

fn plan(more: &[Value]) -> Value {
    let workload = deployment(5, claiming(pod("model", "100m"), "one"));
    let objects = [gpu_template("gpu", 2), claim_template("one", gpus(json!({}))), workload];
    plan_of(manifest(&[&objects, more].concat())).expect("a plan")
}

#[test]
fn a_forecast_keeps_the_nodes_whose_devices_it_has_handed_out() {
    let plan = plan(&[device_class("gpu")]);
    assert_eq!(plan["addNodes"].as_array().map(Vec::len), Some(3));
    assert_eq!((&plan["settled"]["hourlyCost"], &plan["settled"]["movedPods"]), (&json!(9.0), &json!(0)));
}

#[test]
fn a_bound_pod_that_was_written_by_hand_holds_a_device() {
    let running = claiming(pod("running", "1"), "one").with_spec(json!({"nodeName": "n"}));
    let plan = plan(&[device_class("gpu"), node("n"), gpu_slice("n", 3, json!({})), running]);
    assert_eq!((plan["addNodes"].as_array().map(Vec::len), &plan["podsWithRoom"]), (Some(2), &json!(2)));
}

#[test]
fn without_a_class_or_with_an_older_api_claims_are_left_out_with_a_note() {
    let older = claim_template("old", json!({})).with(json!({"apiVersion": "resource.k8s.io/v1beta1"}));
    for more in [&[][..], &[device_class("gpu"), older]] {
        let plan = plan(more);
        assert_eq!(plan["addNodes"].as_array().map(Vec::len), Some(1));
        assert!(plan["notes"].to_string().contains("resource claims are not simulated"), "{plan}");
    }
}

#[test]
fn a_claim_template_with_a_level_missing_is_refused_with_the_fix() {
    let request = json!({"name": "gpu", "deviceClassName": "gpu"});
    let cases = [
        (json!({"spec": null, "devices": gpus(json!({}))}), "write spec.spec.devices"),
        (json!({"spec": {"devices": {"requests": [request]}}}), "under exactly"),
    ];
    for (spec, fix) in cases {
        let objects = [device_class("gpu"), claim_template("odd", json!({})).with_spec(spec)];
        let error = plan_of(manifest(&objects)).unwrap_err();
        assert!(error.contains("odd") && error.contains(fix), "{error}");
    }
}
