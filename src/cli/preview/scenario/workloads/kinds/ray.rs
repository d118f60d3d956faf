//! KubeRay's clusters, jobs and services.

use serde_json::{Value, json};

use super::{Lookup, PodSets, batch::job_pods};
use crate::{
    cli::{
        files::{Field, Object},
        preview::scenario::workloads::pod_set::{ControllerKind, PodSet, Update},
    },
    model::decode::Amounts,
};

const RAY_CLUSTER: ControllerKind = ("ray.io/v1", "RayCluster");

pub(super) fn cluster(object: &Object, _: Lookup<'_>) -> PodSets {
    groups(&object.field("spec"), None, Update::Scale)
}

/// A changed RayService gets a new cluster in the place of its old one.
pub(super) fn service(object: &Object, _: Lookup<'_>) -> PodSets {
    let status = |which| object.text(&format!("/status/{which}ServiceStatus/rayClusterName"));
    let update =
        if object.text("/spec/upgradeStrategy/type") == Some("None") { Update::Scale } else { Update::ROLL };
    groups(&object.field("spec.rayClusterConfig"), status("active").or(status("pending")), update)
}

pub(super) fn job(object: &Object, _: Lookup<'_>) -> PodSets {
    let has_ended = matches!(
        object.text("/status/jobDeploymentStatus"),
        Some("Complete" | "Failed" | "ValidationFailed")
    );
    if has_ended || object.field("spec.suspend").is_true()? {
        return Ok(Vec::new());
    }
    let mut sets = match object.field("spec.clusterSelector").entries()?[..] {
        [] => {
            groups(&object.field("spec.rayClusterSpec"), object.text("/status/rayClusterName"), Update::Grow)?
        }
        _ => Vec::new(),
    };
    if matches!(object.text("/spec/submissionMode"), None | Some("K8sJobMode")) {
        let resources = json!({"requests": {"cpu": "500m", "memory": "200Mi"}});
        let default =
            json!({"spec": {"containers": [{"name": "ray-job-submitter", "resources": resources}]}});
        let stated = object.field("spec.submitterPodTemplate");
        let template = if stated.is_set() { stated } else { Field { value: &default, ..stated } };
        sets.push(job_pods(object.name(), &template, 1)?);
    }
    Ok(sets)
}

/// The head and the worker groups of a cluster's spec. `running` is the name of the RayCluster, if one was made for it.
fn groups(spec: &Field<'_>, running: Option<&str>, update: Update) -> PodSets {
    let name = spec.object.name();
    let is_suspended = spec.get("suspend").is_true()? || spec.object.field("spec.suspend").is_true()?;
    let has_autoscaler = spec.get("enableInTreeAutoscaling").is_true()?;
    // Ray's own autoscaler decides how many workers are too many.
    let update = if has_autoscaler && !is_suspended { Update::Grow } else { update };
    let set = |role: &str, template: Field<'_>, count: usize| {
        let set = PodSet::new(
            format!("{name}-{role}"),
            &template,
            if is_suspended { 0 } else { count },
            RAY_CLUSTER,
        )?;
        anyhow::Ok(set.selected_by("ray.io/cluster", running.unwrap_or(name)).updated(update))
    };
    let mut head =
        set("head", spec.get("headGroupSpec.template"), 1)?.selected_by("ray.io/node-type", "head");
    if let Some(Value::Array(containers)) = head.template.pointer_mut("/spec/containers") {
        containers.extend(has_autoscaler.then(|| autoscaler(spec)).transpose()?);
    }
    let mut sets = vec![head];
    for group in spec.get("workerGroupSpecs").items()? {
        let group_name = group.get("groupName").name()?;
        let workers = set(&format!("{group_name}-worker"), group.get("template"), workers(&group)?)?;
        sets.push(workers.selected_by("ray.io/node-type", "worker").selected_by("ray.io/group", &group_name));
    }
    Ok(sets)
}

/// The container that the operator adds to the head's pod.
fn autoscaler(spec: &Field<'_>) -> anyhow::Result<Value> {
    let stated = spec.get("autoscalerOptions.resources");
    for amounts in ["requests", "limits"] {
        stated.get(amounts).decode::<Option<Amounts>>()?;
    }
    let default = json!({"requests": {"cpu": "500m", "memory": "512Mi"}});
    Ok(json!({"name": "autoscaler", "resources": if stated.is_set() { stated.value } else { &default }}))
}

fn workers(group: &Field<'_>) -> anyhow::Result<usize> {
    let count = |field: &str, default: usize| group.get(field).count().map(|count| count.unwrap_or(default));
    let replicas = count("replicas", 0)?.min(count("maxReplicas", usize::MAX)?).max(count("minReplicas", 0)?);
    Ok(if group.get("suspend").is_true()? { 0 } else { replicas.saturating_mul(count("numOfHosts", 1)?) })
}
