//! Replacing working nodes: because they are out of date or too old, or because someone has asked.

mod drift;
mod requests;
mod room;
mod stops;
mod trial;

use tidegate::{
    api::{RemovalReason, RollStage, RollStatus},
    planner::Verdict,
};

use crate::prelude::*;

const OLD: [&str; 4] = ["a", "b", "c", "d"];
const NONE: [&str; 0] = [];
const AWAITS_NODE: Verdict = Verdict::Hold("a new node to take its pods");

fn web(name: &str, cpu: &str) -> Value {
    labelled(replicated(pod(name, cpu)), json!({"app": "web"}))
}

/// The group `g` with four nodes, each of which has one ready pod of this size. Two may leave at once.
fn cluster(refresh: Value, group: Value, cpu: &str) -> World {
    let spec = json!({"scaleDown": {"enabled": false}, "budgets": [{"nodes": 2}], "refresh": refresh});
    let mut world = World::new(policy().with_spec(spec));
    world.add_template(template("g").with_spec(group));
    for name in OLD {
        world.join("g", node(name));
        world.bind(name, ready(web(&format!("on-{name}"), cpu)));
    }
    world.pass();
    world.advance(3600);
    world
}

/// Full nodes that are all out of date, under a policy that replaces them.
fn drifted(group: Value) -> World {
    let mut world = cluster(json!({"onDrift": true}), group, "3");
    change_image(&mut world, "v2");
    world
}

fn change_image(world: &mut World, image: &str) {
    let group = &mut world.group("g").group;
    group.launch_config = image.into();
    group.instances.iter_mut().for_each(|it| it.drift = Some("its image is old".into()));
}

fn roll(decisions: &Decisions) -> Option<&RollStatus> {
    decisions.plan.templates["g"].groups[0].0.roll.as_ref()
}

fn held_by(decisions: &Decisions) -> &str {
    roll(decisions).and_then(|it| it.held_by.as_deref()).unwrap_or_default()
}

fn reasons(decisions: &Decisions) -> Vec<RemovalReason> {
    decisions.plan.removals.iter().map(|it| it.removal_record.reason).collect()
}

/// A pass that comes after the wait of a removal that has just begun.
fn later(world: &mut World) -> Decisions {
    world.pass();
    world.advance(6);
    world.pass()
}

fn call_off(decisions: &Decisions, node: &str) -> String {
    match decisions.verdict(node) {
        Verdict::CallOff(why) => why.clone(),
        other => panic!("the removal of {node} goes on: {other:?}"),
    }
}

fn end(world: &mut World, node: &str) {
    world.cluster.remove_pod(&format!("on-{node}"));
    world.cluster.remove_node(node);
    let group = &mut world.group("g").group;
    group.instances.retain(|it| it.id != node);
    group.size -= 1;
}

fn stage(decisions: &Decisions) -> RollStage {
    roll(decisions).expect("a roll").stage
}

/// The node `a` is tainted, and the node that was ordered for its pod has joined.
fn with_new_node(mut world: World) -> World {
    assert_eq!(world.pass().removed(), ["a"]);
    world.pass();
    world.advance(60);
    world.join("g", node("new"));
    world
}

/// The pod of `a` has moved to the new node, and `a` has gone.
fn with_moved_pod(pod: Value) -> World {
    moving_to_new_node(drifted(json!({})), pod)
}

fn moving_to_new_node(world: World, pod: Value) -> World {
    let mut world = with_new_node(world);
    later(&mut world);
    world.set_phase("a", "Draining");
    world.pass();
    world.bind("new", pod);
    end(&mut world, "a");
    world.pass();
    world
}

fn stopped() -> World {
    let mut world = with_moved_pod(web("moved", "3"));
    world.advance(601);
    world.pass();
    world
}

/// Plays the cloud and the removals of empty nodes for three hours. Returns how many nodes were bought.
fn purchases(mut world: World, launch: impl Fn(&str) -> Value) -> usize {
    world.set_policy(json!({"scaleDown": {"enabled": true}}));
    let mut bought = 0;
    for _ in 0..360 {
        for (name, permit) in &world.pass().plan.permits {
            match permit.verdict {
                Verdict::CallOff(_) => world.undo_removal(name),
                Verdict::Proceed if world.cluster.pods_on(name).is_empty() => end(&mut world, name),
                _ => {}
            }
        }
        world.advance(30);
        while world.group("g").group.unfilled() > 0 {
            bought += 1;
            world.join("g", launch(&format!("new-{bought}")));
        }
    }
    bought
}
