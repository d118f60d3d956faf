//! The pods that `plan` makes, replaces and removes for the workloads in files.

mod changes;
mod operators;
mod scaling;
mod settling;

use crate::{
    prelude::*,
    preview::{manifest, tidegate},
};

/// Plans with a group of up to 200 nodes of 4 CPUs.
fn try_plan(objects: &[Value], flags: &[&str]) -> Result<Value, String> {
    let group = template("general").with_spec(json!({"maxSize": 200}));
    let arguments = [&["plan", "-f", "-", "-o", "json"], flags].concat();
    let output = tidegate(&arguments, manifest(&[&[group], objects].concat()).as_bytes())?;
    Ok(serde_json::from_str(&output).expect("JSON"))
}

fn plan(objects: &[Value]) -> Value {
    try_plan(objects, &[]).expect("a plan")
}

fn list<'a>(plan: &'a Value, field: &str) -> &'a [Value] {
    plan[field].as_array().expect("a list")
}

/// The names of the pods that get a new node, sorted.
fn placed(plan: &Value) -> Vec<&str> {
    let pods = list(plan, "addNodes").iter().flat_map(|node| list(node, "pods"));
    let mut names: Vec<_> = pods.filter_map(|pod| Some(pod.as_str()?.split_once('/')?.1)).collect();
    names.sort_unstable();
    names
}

/// How many pods wait for a node, whether or not they get one.
fn waiting(plan: &Value) -> usize {
    placed(plan).len()
        + list(plan, "unplaced").len()
        + plan["podsWithRoom"].as_u64().expect("a count") as usize
}

fn custom(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    object(kind, name, spec).with(json!({"apiVersion": api_version}))
}

fn pod_template(cpu: &str) -> Value {
    json!({"spec": pod("any", cpu)["spec"]})
}

/// The object as it is in a dump.
fn dumped(object: Value) -> Value {
    let uid = format!("{} {}", object["kind"], name_of(&object));
    object.with(json!({"metadata": {"uid": uid}}))
}

/// A dumped object that `owner` controls.
fn child_of(owner: &Value, object: Value) -> Value {
    let (version, uid) = (owner["apiVersion"].as_str().unwrap_or("apps/v1"), &owner["metadata"]["uid"]);
    let reference = json!({"apiVersion": version, "kind": owner["kind"], "name": name_of(owner), "uid": uid, "controller": true});
    dumped(object).with(json!({"metadata": {"ownerReferences": [reference]}}))
}

/// A pod of `owner` that has a node of its own name to itself, and that node.
fn running(owner: &Value, pod: Value, labels: &Value) -> [Value; 2] {
    let name = name_of(&pod).to_owned();
    let node = node(&name).with_spec(json!({"providerID": format!("simulated://general/{name}")}));
    [child_of(owner, labelled(pod, labels.clone())).with_spec(json!({"nodeName": name})), node]
}
