//! Compares a template with the one that a running pod was made from, which is that pod's *baseline*.
//!
//! A template cannot be compared with the pod itself, because admission and webhooks add sidecars, requests and
//! tolerations to pods.

use std::sync::Arc;

use serde_json::Value;

use crate::model::{Interned, Pod, Resource, Resources, Shape};

/// The annotation of a pod whose requests the Vertical Pod Autoscaler has set.
const VPA_UPDATES: &str = "vpaUpdates";

pub(super) struct Baseline {
    pub running: Arc<Pod>,
    /// The pod as its template alone would have made it.
    pub declared: Pod,
    /// The requests of the containers that only the running pod has.
    pub injected: Resources,
    /// The Vertical Pod Autoscaler sets the pod's CPU and memory, whatever its template says.
    pub is_resized: bool,
    /// The baseline is a guess, and the template is from a dump, so only larger requests show that it was edited.
    pub is_doubtful: bool,
}

impl Baseline {
    pub(super) fn differs_from(&self, new: &Pod) -> bool {
        if self.is_doubtful {
            return !new.shape.requests.fits_within(&self.declared.shape.requests);
        }
        let blockers = |pod: &Pod| {
            (pod.handling.do_not_disrupt, pod.handling.safe_to_evict, pod.handling.local_volume.is_some())
        };
        new.shape != self.declared.shape
            || new.mounts != self.declared.mounts
            || blockers(new) != blockers(&self.declared)
    }

    /// The shape of a new pod, once it has been given what was added to the running one.
    pub(super) fn with_additions(&self, new: &Shape) -> Interned<Shape> {
        let (running, declared, mut shape) = (&*self.running.shape, &*self.declared.shape, new.clone());
        for (resource, amount) in running.requests.iter() {
            let (before, now) = (declared.requests.get(&resource), new.requests.get(&resource));
            let total = match resource {
                Resource::Cpu | Resource::Memory if self.is_resized => amount,
                // Where the old template had no request, the pod's may be a default, which the new request replaces.
                _ if before == 0 => now.saturating_add(self.injected.get(&resource)).max(amount),
                _ => now.saturating_add((amount - before).max(0)),
            };
            shape.requests.set(&resource, total);
        }
        let is_added = |it: &&_| !declared.tolerations.contains(it) && !new.tolerations.contains(it);
        shape.tolerations.extend(running.tolerations.iter().filter(is_added).cloned());
        let stated = || declared.nodes.selector.0.iter().chain(&new.nodes.selector.0);
        let added = running.nodes.selector.0.iter().filter(|rule| stated().all(|it| it.key != rule.key));
        shape.nodes.selector.0.extend(added.cloned());
        if declared.nodes.terms.is_empty() && new.nodes.terms.is_empty() {
            shape.nodes.terms.clone_from(&running.nodes.terms);
        }
        if declared.priority == new.priority {
            (shape.priority, shape.never_preempts) = (running.priority, running.never_preempts);
        }
        Interned::new(shape)
    }
}

pub(super) fn is_resized_by_autoscaler(pod: &Value) -> bool {
    !pod["metadata"]["annotations"][VPA_UPDATES].is_null()
}

/// The template, with the containers that only the pod has.
pub(super) fn with_injected_containers(template: &Value, pod: &Value) -> Option<Value> {
    let mut template = template.clone();
    for field in ["containers", "initContainers"] {
        let stated =
            template.get_mut("spec")?.as_object_mut()?.entry(field).or_insert(Value::Array(Vec::new()));
        let Some(stated) = stated.as_array_mut() else { continue };
        for container in pod["spec"][field].as_array().into_iter().flatten() {
            if stated.iter().all(|it| it["name"] != container["name"]) {
                stated.push(container.clone());
            }
        }
    }
    Some(template)
}

/// Guesses the template that a pod was made from: it is `template`, with the pod's values for the resources and the
/// node selector that `template` states.
pub(super) fn guess_template(template: &Value, pod: &Value) -> Value {
    let mut guess = template.clone();
    let Some(spec) = guess.get_mut("spec").and_then(Value::as_object_mut) else { return guess };
    for (field, stated) in spec {
        let actual = &pod["spec"][field];
        match (field.as_str(), stated) {
            ("nodeSelector", stated) => take_values(stated, actual),
            _ if is_resized_by_autoscaler(pod) => {}
            ("resources", stated) => take_values(stated, actual),
            ("containers" | "initContainers", Value::Array(stated)) => {
                take_resources(stated, actual.as_array().map_or(&[], Vec::as_slice), field == "containers");
            }
            _ => {}
        }
    }
    guess
}

fn take_resources(stated: &mut Vec<Value>, actual: &[Value], may_be_renamed: bool) {
    let named = |container: &Value| actual.iter().find(|it| it["name"] == container["name"]);
    if may_be_renamed && stated.iter().all(|container| named(container).is_none()) {
        *stated = actual.to_vec();
        return;
    }
    stated.retain_mut(|container| {
        let Some(actual) = named(container) else { return false };
        container.get_mut("resources").into_iter().for_each(|it| take_values(it, &actual["resources"]));
        true
    });
}

/// Replaces each value in nested maps with the one in `actual`, and removes those that `actual` lacks.
fn take_values(stated: &mut Value, actual: &Value) {
    match stated {
        Value::Object(fields) => fields.retain(|name, value| {
            take_values(value, &actual[name]);
            !value.is_null()
        }),
        _ => stated.clone_from(actual),
    }
}
