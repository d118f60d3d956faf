//! ProvisioningRequests, including the waits that are too long to test on a real control plane.

use tidegate::planner::Preview;

use crate::prelude::*;

const WEEK: u64 = 7 * 24 * 3600;

fn with_nodes(names: &[&str]) -> World {
    let mut world = World::new(eager_policy());
    world.add_template(template("general")).add(pod_template(pod("job", "3")));
    names.iter().for_each(|name| world.join("general", node(name)));
    world
}

fn submit(world: &mut World, request: Value) {
    world.add(json!({"metadata": {"creationTimestamp": world.now}}).with(request));
}

/// The request with a condition that became true just now.
fn with_condition(world: &World, request: Value, condition: &str) -> Value {
    let condition = json!({"type": condition, "status": "True", "reason": "Any", "message": "", "lastTransitionTime": world.now});
    request.with(json!({"status": {"conditions": [condition]}}))
}

/// The last condition that the plan sets on the request, such as `Provisioned=true/CapacityIsFound`.
fn last_condition(decisions: &Decisions, name: &str) -> String {
    let last =
        decisions.plan.replies.get(&format!("default/{name}")).and_then(|reply| reply.conditions.last());
    last.map(|it| format!("{}={}/{}", it.kind, it.holds, it.reason)).unwrap_or_default()
}

#[test]
fn a_booking_holds_its_room_before_the_status_shows_it() {
    let mut world = with_nodes(&["a"]);
    submit(&mut world, provisioning_request("second", CHECK_CAPACITY, 1));
    assert_eq!(last_condition(&world.pass(), "second"), "Provisioned=true/CapacityIsFound");
    submit(&mut world, provisioning_request("first", CHECK_CAPACITY, 1));
    let decisions = world.pass();
    assert_eq!(last_condition(&decisions, "first"), "Provisioned=false/CapacityIsNotFound");
    assert_eq!(
        (last_condition(&decisions, "second").as_str(), decisions.ordered()),
        ("Provisioned=true/CapacityIsFound", vec![])
    );
}

#[test]
fn a_booking_keeps_its_nodes_for_ten_minutes() {
    let mut world = with_nodes(&["a"]);
    let request = with_condition(&world, provisioning_request("r", CHECK_CAPACITY, 1), "Provisioned");
    submit(&mut world, request);
    world.advance(599);
    let decisions = world.pass();
    assert_eq!((decisions.fate("a"), last_condition(&decisions, "r").as_str()), ("Booked", ""));
    world.advance(1);
    let decisions = world.pass();
    assert_eq!(last_condition(&decisions, "r"), "BookingExpired=true/CapacityReservationTimeExpired");
    assert_eq!(decisions.fate("a"), "NotUnneededLongEnough");
}

#[test]
fn a_bound_consumer_is_not_counted_beside_its_placeholder() {
    let mut world = with_nodes(&["a", "b"]);
    let request = with_condition(&world, provisioning_request("r", ATOMIC_SCALE_UP, 2), "Provisioned");
    submit(&mut world, request);
    world.bind("a", consuming(pod("job-0", "3"), "r"));
    world.pend(1, consuming(pod("late", "3"), "r"));
    let decisions = world.pass();
    assert_eq!(
        (decisions.ordered(), decisions.fate("b"), last_condition(&decisions, "r").as_str()),
        (vec![], "Booked", "")
    );
}

#[test]
fn a_booking_whose_room_is_taken_gets_a_new_node() {
    let mut world = with_nodes(&["a"]);
    let request = with_condition(&world, provisioning_request("r", ATOMIC_SCALE_UP, 1), "Provisioned");
    submit(&mut world, request);
    world.bind("a", pod("intruder", "3"));
    assert_eq!(world.pass().ordered(), [("general", 1)]);
    assert_eq!(world.pass().ordered(), []);
}

#[test]
fn a_request_whose_nodes_are_sold_out_is_not_provisioned() {
    let mut world = with_nodes(&[]);
    submit(&mut world, provisioning_request("r", ATOMIC_SCALE_UP, 2));
    assert_eq!(world.pass().ordered(), [("general", 2)]);
    world.launch("general", "a");
    let decisions = world.pass();
    assert_eq!(
        (last_condition(&decisions, "r").as_str(), decisions.ordered()),
        ("Provisioned=false/CapacityIsOrdered", vec![])
    );
    world.group("general").group.launch_error = Some("out of stock".into());
    assert_eq!(last_condition(&world.pass(), "r"), "Provisioned=false/CapacityIsNotFound");
}

#[test]
fn a_request_is_provisioned_only_once_all_its_nodes_are_usable() {
    let mut world = with_nodes(&[]);
    submit(&mut world, provisioning_request("r", ATOMIC_SCALE_UP, 2));
    assert_eq!(world.pass().ordered(), [("general", 2)]);
    ["a", "b"].into_iter().for_each(|name| world.launch("general", name));
    let starting = node("b").with(json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}}));
    for next in [node("a"), starting, node("b")] {
        for _ in 0..3 {
            let decisions = world.pass();
            assert_eq!(last_condition(&decisions, "r"), "Provisioned=false/CapacityIsOrdered");
            assert_eq!((decisions.ordered(), decisions.removed()), (vec![], vec![]));
            world.advance(60);
        }
        world.set_node(next.with(json!({"metadata": {"creationTimestamp": world.now}})));
    }
    assert_eq!(last_condition(&world.pass(), "r"), "Provisioned=true/CapacityIsProvisioned");
}

#[test]
fn a_consumer_that_outlives_its_request_gets_a_node_like_any_pod() {
    let mut world = with_nodes(&[]);
    world.pend(1, consuming(pod("job", "3"), "deleted"));
    world.advance(59);
    assert_eq!(world.pass().ordered(), [], "its request may yet be applied");
    world.advance(1);
    assert_eq!(world.pass().ordered(), [("general", 1)]);
    assert_eq!(world.pass().ordered(), []);
}

#[test]
fn a_refused_request_leaves_nothing_behind_for_the_next() {
    let mut world = with_nodes(&[]);
    submit(&mut world, provisioning_request("huge", ATOMIC_SCALE_UP, 11));
    submit(&mut world, provisioning_request("modest", ATOMIC_SCALE_UP, 10));
    let decisions = world.pass();
    assert_eq!(decisions.ordered(), [("general", 10)]);
    let refusal = &decisions.plan.replies["default/huge"].conditions[1].message;
    assert_eq!(
        refusal,
        "Only 10 of its 11 pods would have room, so no node is ordered: general: at its max size of 10"
    );
}

#[test]
fn each_kind_of_invalid_or_refused_request_gets_its_reason() {
    let parameters = |parameters| {
        provisioning_request("r", CHECK_CAPACITY, 1).with_spec(json!({"parameters": parameters}))
    };
    let elsewhere = json!({"podSets": [{"podTemplateRef": {"name": "absent"}, "count": 1}]});
    let cases = [
        (parameters(json!({"noRetry": "true"})), "Failed=true/CapacityIsNotFound"),
        (parameters(json!({"ValidUntilSeconds": "0"})), "Failed=true/Expired"),
        (parameters(json!({"ValidUntilSeconds": "soon"})), "Failed=true/InvalidParameter"),
        (parameters(json!({"processorInstance": "other"})), ""),
        (provisioning_request("r", "queued-provisioning.gke.io", 1), ""),
        (provisioning_request("r", ATOMIC_SCALE_UP, u32::MAX), "Failed=true/FailedToCreatePods"),
        (
            provisioning_request("r", ATOMIC_SCALE_UP, 1).with_spec(elsewhere),
            "Provisioned=false/FailedToCheckCapacity",
        ),
    ];
    for (request, expected) in cases {
        let mut world = with_nodes(&[]);
        submit(&mut world, request.clone());
        let decisions = world.pass();
        assert_eq!(
            (last_condition(&decisions, "r").as_str(), decisions.ordered()),
            (expected, vec![]),
            "{request}"
        );
    }
}

#[test]
fn a_request_fails_after_a_week_and_is_deleted_a_week_after_that() {
    let mut world = with_nodes(&[]);
    submit(&mut world, provisioning_request("r", CHECK_CAPACITY, 1));
    world.advance(WEEK);
    assert_eq!(last_condition(&world.pass(), "r"), "Failed=true/Expired");
    let request = with_condition(&world, provisioning_request("r", CHECK_CAPACITY, 1), "Failed");
    submit(&mut world, request);
    world.advance(WEEK - 1);
    assert!(world.pass().plan.replies.is_empty());
    world.advance(1);
    assert!(world.pass().plan.replies["default/r"].is_obsolete);
}

#[test]
fn dry_run_shows_its_nodes_and_answers_nothing() {
    let mut world = with_nodes(&[]);
    world.set_policy(json!({"mode": "DryRun"}));
    submit(&mut world, provisioning_request("r", ATOMIC_SCALE_UP, 6));
    let Decisions { changes, plan, .. } = world.pass();
    assert_eq!((changes.len(), plan.replies.len(), plan.policies["default"].would_add["general"]), (0, 0, 6));
}

#[test]
fn a_consumer_that_outlives_its_booking_gets_a_node_like_any_pod() {
    for (class, orders) in [(ATOMIC_SCALE_UP, 1), (CHECK_CAPACITY, 0)] {
        let mut world = with_nodes(&[]);
        let request = with_condition(&world, provisioning_request("r", class, 1), "BookingExpired");
        submit(&mut world, request);
        world.pend(1, consuming(pod("job", "3"), "r"));
        assert_eq!(world.pass().ordered().len(), orders, "{class}");
    }
}

#[test]
fn a_check_capacity_booking_has_the_first_choice_of_nodes() {
    let mut world = with_nodes(&["b"]);
    world.join("general", labelled(node("a"), json!({"disk": "ssd"})));
    world.add(pod_template(pod("picky", "3").with_spec(json!({"nodeSelector": {"disk": "ssd"}}))));
    let picky = json!({"podSets": [{"podTemplateRef": {"name": "picky"}, "count": 1}]});
    for request in [
        provisioning_request("any", ATOMIC_SCALE_UP, 1),
        provisioning_request("ssd", CHECK_CAPACITY, 1).with_spec(picky),
    ] {
        let request = with_condition(&world, request, "Provisioned");
        submit(&mut world, request);
    }
    let decisions = world.pass();
    assert_eq!((decisions.fate("a"), decisions.fate("b")), ("Booked", "Booked"));
}

#[test]
fn a_plan_says_that_it_leaves_requests_to_later_passes() {
    let mut world = with_nodes(&[]);
    (0..40)
        .for_each(|index| submit(&mut world, provisioning_request(&format!("r{index}"), CHECK_CAPACITY, 1)));
    let expected = "ProvisioningRequests left to later passes, whose nodes are not shown: 8";
    assert_eq!(world.with_inputs(|inputs, _| Preview::of(inputs).problems), [expected]);
}
