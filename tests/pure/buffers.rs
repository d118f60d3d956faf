//! CapacityBuffers: spare room that a team asks for, within an administrator's limits.

use crate::{
    prelude::*,
    preview::{manifest, plan_of},
};

/// A policy that serves buffers, a group with room for one pod of the PodTemplate `spare` on each node.
fn serving(limits: Value) -> World {
    let limits = json!({"podsPerNamespace": 100}).with(limits);
    let mut world = World::new(eager_policy().with_spec(json!({"capacityBuffers": limits})));
    world.add_template(template("general").with_spec(json!({"maxSize": 100})));
    world.add(pod_template(pod("spare", "3")));
    world
}

fn nodes(decisions: &Decisions) -> u32 {
    decisions.ordered().iter().map(|(_, nodes)| nodes).sum()
}

/// Whether the buffer's condition holds, with its reason and its message.
fn condition<'d>(decisions: &'d Decisions, buffer: &str, kind: &str) -> (bool, &'d str, &'d str) {
    let conditions = &decisions.plan.buffers[&format!("default/{buffer}")].conditions;
    conditions.iter().find(|it| it.kind == kind).map(|it| (it.holds, it.reason, it.message.as_str())).unwrap()
}

fn of_deployment(spec: Value) -> Value {
    let source = json!({"podTemplateRef": null, "scalableRef": {"apiGroup": "apps", "kind": "Deployment", "name": "web"}});
    capacity_buffer("b", spec).with_spec(source)
}

#[test]
fn a_buffer_gets_nodes_keeps_them_and_gives_them_up_when_it_goes() {
    let mut world = serving(json!({}));
    world.add(capacity_buffer("b", json!({"replicas": 1})));
    let decisions = world.pass();
    assert_eq!((nodes(&decisions), decisions.plan.buffers["default/b"].status.replicas), (1, Some(1)));
    assert_eq!(condition(&decisions, "b", "Provisioning").1, "FakePodsInjected");
    world.join("general", node("n"));
    let settle = |world: &mut World| {
        (0..3).for_each(|_| (world.decide(), world.advance(6)).1);
        world.pass()
    };
    settle(&mut world);
    assert_eq!(settle(&mut world).fate("n"), "HoldsHeadroom");
    world.remove("CapacityBuffer", "default/b");
    assert_eq!(settle(&mut world).fate("n"), "Removed");
}

#[test]
fn buffers_are_left_alone_until_a_policy_serves_them_and_dry_run_writes_nothing() {
    for spec in [json!({"capacityBuffers": null}), json!({"mode": "DryRun"})] {
        let mut world = serving(json!({}));
        world.set_policy(spec);
        world.add(capacity_buffer("b", json!({"replicas": 2})));
        let decisions = world.pass();
        assert_eq!((nodes(&decisions), decisions.plan.buffers.len()), (0, 0));
    }
}

#[test]
fn a_namespaces_buffers_together_stay_within_the_policy_and_the_quota() {
    let quota = json!({"kind": "ResourceQuota", "metadata": {"name": "team", "namespace": "default"}, "status": {"hard": {"requests.cpu": "20"}, "used": {"requests.cpu": "4"}}});
    let cases = [
        (json!({"podsPerNamespace": 4}), None, 4, "podsPerNamespace of AutoscalingPolicy default allows 1"),
        (
            json!({"resourcesPerNamespace": {"cpu": 10}}),
            None,
            3,
            "resourcesPerNamespace.cpu of AutoscalingPolicy default allows 0",
        ),
        (json!({}), Some(quota), 5, "the cpu of ResourceQuota default/team allows 2"),
    ];
    for (limits, quota, expected, message) in cases {
        let mut world = serving(limits);
        quota.into_iter().for_each(|quota| world.add(quota));
        world.add(capacity_buffer("a", json!({"replicas": 3})));
        world.add(capacity_buffer("b", json!({"replicas": i32::MAX})));
        let decisions = world.pass();
        let (is_limited, _, said) = condition(&decisions, "b", "LimitedByQuotas");
        assert!(nodes(&decisions) == expected && is_limited && said.ends_with(message), "{said}");
        assert!(!condition(&decisions, "a", "LimitedByQuotas").0);
    }
}

#[test]
fn claimed_devices_count_against_a_limit_under_the_name_that_their_class_serves() {
    let mut world = serving(json!({"resourcesPerNamespace": {"nvidia.com/gpu": 5}}));
    world.add_template(gpu_template("gpu", 2));
    world.add(device_class("gpu").with_spec(json!({"extendedResourceName": "nvidia.com/gpu"})));
    world.add(claim_template("two", gpus(json!({"count": 2}))));
    world.add(pod_template(claiming(pod("spare", "100m"), "two")));
    world.add(capacity_buffer("b", json!({"replicas": 9})));
    assert_eq!(world.pass().ordered(), [("gpu", 2)]);
}

#[test]
fn the_count_is_the_larger_of_replicas_and_percentage_within_the_limits() {
    let cases = [
        (json!({"percentage": 21}), 3),
        (json!({"percentage": 21, "replicas": 4}), 4),
        (json!({"percentage": 90, "limits": {"cpu": "7", "memory": "1Gi"}}), 2),
        (json!({"limits": {"cpu": "16"}}), 5),
    ];
    for (spec, expected) in cases {
        let mut world = serving(json!({}));
        world.add(in_namespace(deployment(10, pod("web", "1")), "default"));
        let set = object("ReplicaSet", "web-1", json!({"replicas": 12}))
            .with(json!({"metadata": {"uid": "web-1", "namespace": "default"}}));
        let owner = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "uid": "web", "controller": true});
        world.add(set.with(json!({"metadata": {"ownerReferences": [owner]}})));
        // A webhook has made the pod larger than its template.
        world.set_node(node("outside"));
        world.bind("outside", owned_by(pod("web-1-a", "3"), "apps/v1", "ReplicaSet", "web-1"));
        world.add(of_deployment(spec.clone()));
        assert_eq!(nodes(&world.pass()), expected, "{spec}");
    }
}

#[test]
fn a_deployment_at_zero_is_read_by_its_template() {
    let mut world = serving(json!({}));
    world.add(in_namespace(deployment(0, pod("web", "3")), "default"));
    world.add(of_deployment(json!({"replicas": 2})));
    assert_eq!(nodes(&world.pass()), 2);
}

#[test]
fn a_buffer_that_gets_no_room_says_why() {
    let two = || capacity_buffer("b", json!({"replicas": 2}));
    let cases = [
        (json!({"namespaces": ["other"]}), two(), "NotServed", "spec.capacityBuffers"),
        (
            json!({}),
            two().with_spec(json!({"podTemplateRef": {"name": "typo"}})),
            "NotFound",
            "no PodTemplate typo",
        ),
        (json!({}), of_deployment(json!({"replicas": 2})), "NotFound", "no pod of Deployment default/web"),
        (json!({}), capacity_buffer("b", json!({"percentage": 10})), "InvalidSpec", "Set spec.replicas"),
        (
            json!({}),
            two().with_spec(json!({"podTemplateRef": {"name": "huge"}})),
            "CapacityIsNotFound",
            "needs 64 cpu",
        ),
    ];
    for (limits, buffer, reason, text) in cases {
        let mut world = serving(limits);
        world.add(pod_template(pod("huge", "64")));
        world.add(buffer);
        let decisions = world.pass();
        let found = condition(&decisions, "b", "Provisioning");
        assert!(
            nodes(&decisions) == 0 && !found.0 && found.1 == reason && found.2.contains(text),
            "{found:?}"
        );
    }
}

#[test]
fn plan_shows_the_buffer_of_a_deployment_that_is_only_in_files() {
    let policy = policy().with_spec(json!({"capacityBuffers": {"podsPerNamespace": 10}}));
    let objects = [
        policy,
        template("general"),
        deployment(4, pod("web", "3")),
        of_deployment(json!({"percentage": 50})),
    ];
    let plan = plan_of(manifest(&objects)).expect("a plan");
    assert_eq!(
        (plan["addNodes"].as_array().map(Vec::len), &plan["capacityBuffers"][0]["replicas"]),
        (Some(6), &json!(2))
    );
}

#[test]
fn a_limit_on_a_class_counts_named_claims_and_only_the_largest_alternative() {
    let choice = |name: &str| json!({"name": name, "deviceClassName": "gpu"});
    let alternatives = json!({"requests": [{"name": "gpu", "firstAvailable": [choice("a"), choice("b")]}]});
    let cases = [(sharing(pod("spare", "1"), "named"), 0), (claiming(pod("spare", "1"), "any"), 2)];
    for (spare, limit) in cases {
        let limits = json!({"deviceclass.resource.kubernetes.io/gpu": limit});
        let mut world = serving(json!({"resourcesPerNamespace": limits}));
        world.add(device_class("gpu"));
        world.add(resource_claim("named", gpus(json!({}))));
        world.add(claim_template("any", alternatives.clone()));
        world.add(pod_template(spare));
        world.add(capacity_buffer("b", json!({"replicas": 5})));
        let decisions = world.pass();
        assert_eq!(decisions.plan.buffers["default/b"].status.replicas, Some(limit));
        assert_eq!(condition(&decisions, "b", "Provisioning").1 == "BufferIsEmpty", limit == 0);
    }
}

#[test]
fn a_buffers_anti_affinity_spreads_its_own_room_and_spares_that_of_other_namespaces() {
    let mut world = serving(json!({}));
    world.add_template(in_zone(template("general"), "a").with_spec(json!({"maxSize": 100})));
    let term = json!({"labelSelector": {}, "namespaceSelector": {}, "topologyKey": ZONE});
    let rule = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    world.add(in_namespace(pod_template(pod("spare", "3").with_spec(json!({"affinity": rule}))), "a-team"));
    world.add(in_namespace(capacity_buffer("b", json!({"replicas": 5})), "a-team"));
    world.add(capacity_buffer("b", json!({"replicas": 3})));
    assert_eq!(nodes(&world.pass()), 4);
}

#[test]
fn a_plan_counts_a_quota_that_was_written_by_hand_and_has_no_note_on_buffers() {
    let policy = policy().with_spec(json!({"capacityBuffers": {"podsPerNamespace": 100}}));
    let quota = in_namespace(object("ResourceQuota", "q", json!({"hard": {"requests.cpu": "6"}})), "default");
    let buffer = capacity_buffer("b", json!({"replicas": 5}));
    let plan = plan_of(manifest(&[policy, template("g"), pod_template(pod("spare", "3")), quota, buffer]));
    let plan = plan.expect("a plan");
    assert_eq!(plan["addNodes"].as_array().map(Vec::len), Some(2));
    assert!(!plan["notes"].to_string().contains("CapacityBuffer"), "{plan}");
}
