//! Orders and machines that do not turn out as planned.

use tidegate::{
    api::ProviderKind,
    model::GroupId,
    planner::{Access, Action},
};

use crate::prelude::*;

fn with_fallback() -> World {
    let mut world = World::new(policy());
    world
        .add_template(template("general"))
        .add_template(template("fallback").with_spec(json!({"priority": -1})));
    world.pass();
    world
}

/// Adds an instance whose node is missing, and lets its time run out.
fn lose_instance(world: &mut World) {
    world.join("general", node("lost"));
    world.cluster.remove_node("lost");
    world.pass();
    world.advance(16 * 60);
}

fn endings(world: &mut World) -> usize {
    world.pass().changes.iter().filter(|change| matches!(change.action, Some(Action::End(_)))).count()
}

#[test]
fn an_instance_that_never_became_a_node_is_ended_unless_it_is_protected() {
    let mut world = with_fallback();
    lose_instance(&mut world);
    world.group("general").group.instances[0].protected = true;
    assert_eq!(endings(&mut world), 0);
    world.group("general").group.instances[0].protected = false;
    assert_eq!(endings(&mut world), 1);
}

#[test]
fn an_instance_whose_node_has_vanished_is_left_running() {
    let mut world = with_fallback();
    lose_instance(&mut world);
    world.group("general").group.instances[0].node_name = Some("lost".into());
    assert_eq!(endings(&mut world), 0);
}

#[test]
fn no_instance_is_ended_while_too_many_nodes_are_unready() {
    let mut world = with_fallback();
    for name in ["a", "b", "c", "d"] {
        world.set_node(node(name).with(json!({"status": {"conditions": []}})));
    }
    lose_instance(&mut world);
    assert_eq!(endings(&mut world), 0);
}

#[test]
fn an_order_that_was_taken_counts_even_if_the_read_after_it_failed() {
    let mut world = with_fallback();
    world.pend(2, pod("web", "3"));
    world.pass();
    let general = world.group("general");
    (general.ledger.orders[0].confirmed, general.group.size, general.access) = (true, 0, Access::Stale);
    assert_eq!(world.pass().ordered(), []);
}

#[test]
fn a_group_whose_orders_keep_getting_lost_is_backed_off() {
    let mut world = with_fallback();
    world.pend(1, pod("web", "3"));
    for expected in ["general", "general", "fallback"] {
        assert_eq!(world.pass().ordered(), [(expected, 1)]);
        world.group("general").group.size = 0;
        world.advance(10);
    }
}

#[test]
fn a_cancel_stops_at_the_templates_min_size() {
    let mut world = World::new(policy());
    world.add_template(template("general").with_spec(json!({"minSize": 2})));
    let group = &mut world.group("general").group;
    (group.size, group.can_cancel, group.launch_error) = (3, true, Some("out of stock".into()));
    assert!(matches!(world.pass().changes[0].action, Some(Action::Cancel { size: 2 })));
}

#[test]
fn a_huge_minimum_is_reached_in_bounded_steps() {
    let mut world = World::new(policy());
    world.add_template(template("general").with_spec(json!({"minSize": 20_000, "maxSize": 20_000})));
    assert_eq!(world.pass().ordered(), [("general", 1000)]);
}

#[test]
fn a_named_group_is_not_taken_over_while_its_template_is_unread() {
    let cluster_api = |name, spec: Value| {
        template(name).with_spec(json!({"provider": {"simulated": null, "clusterAPI": spec}}))
    };
    let mut world = World::new(policy());
    world
        .add_template(cluster_api("naming", json!({"namespace": "default", "name": "workers"})))
        .add_template(cluster_api("finding", json!({})));
    world.group("naming").is_read = false;
    world.group("finding").group.id =
        GroupId { provider: ProviderKind::ClusterApi, name: "MachineDeployment/default/workers".into() };
    assert!(world.pass().changes.is_empty());
}
