//! Kubeflow's training jobs.

use serde_json::Value;

use super::{CLUSTER_RUNTIME, Lookup, PodSets, Uncounted, batch::replicated_job, has_ended};
use crate::{
    cli::{
        files::Object,
        preview::scenario::{owners::Id, workloads::pod_set::PodSet},
    },
    model::decode::Amounts,
};

/// The name of the container, and with MPI also of the replicated job, that a TrainJob's settings are for.
const NODE: &str = "node";

/// A job of the training operator or of the MPI operator.
pub(super) fn job(object: &Object, _: Lookup<'_>) -> PodSets {
    let framework = match object.kind.trim_end_matches("Job") {
        "XGBoost" => "xgb".into(),
        framework => framework.to_lowercase(),
    };
    let roles = object.field(&format!("spec.{framework}ReplicaSpecs"));
    if !roles.is_set() {
        return Err(object.error(format!("{} is missing: add it", roles.path)));
    }
    let is_idle = object.field("spec.runPolicy.suspend").is_true()? || has_ended(object);
    let role_label = match object.text("/apiVersion") {
        Some("kubeflow.org/v2beta1") => "training.kubeflow.org/job-role",
        _ => "training.kubeflow.org/replica-type",
    };
    let mut sets = Vec::new();
    for (role, spec) in roles.entries()? {
        let succeeded = object.value["status"]["replicaStatuses"][role]["succeeded"].as_u64().unwrap_or(0);
        let role = role.to_lowercase();
        let default = usize::from(framework != "mpi" || role != "worker");
        let count = spec.get("replicas").count()?.unwrap_or(default).saturating_sub(succeeded as usize);
        let (name, count) = (format!("{}-{role}", object.name()), if is_idle { 0 } else { count });
        let set = PodSet::new(name, &spec.get("template"), count, ("kubeflow.org/v1", "TrainingJob"))?;
        sets.push(
            set.selected_by("training.kubeflow.org/job-name", object.name()).selected_by(role_label, &role),
        );
    }
    Ok(sets)
}

/// The JobSet of a TrainJob's runtime, with the TrainJob's number of nodes and their resources.
pub(super) fn train_job(object: &Object, lookup: Lookup<'_>) -> PodSets {
    let name = object.field("spec.runtimeRef.name").name()?;
    let kind = object.text("/spec/runtimeRef/kind").unwrap_or(CLUSTER_RUNTIME);
    let runtime = lookup(&Id::new(kind, object.namespace(), &name));
    let runtime = runtime.ok_or_else(|| Uncounted(format!("add its {kind} {name}")))?;
    let (trainer, policy) = (object.field("spec.trainer"), runtime.field("spec.mlPolicy"));
    let (own_nodes, is_mpi) = (trainer.get("numNodes").count()?, policy.get("mpi").is_set());
    let default_nodes = policy.get("numNodes").count()?.unwrap_or(1);
    let launcher_is_node = policy.get("mpi.runLauncherAsNode").is_true()?;
    let resources = trainer.get("resourcesPerNode");
    for amounts in ["requests", "limits"] {
        resources.get(amounts).decode::<Option<Amounts>>()?;
    }
    let mut sets = Vec::new();
    for job in runtime.field("spec.template.spec.replicatedJobs").items()? {
        let step =
            &job.value["template"]["metadata"]["labels"]["trainer.kubeflow.org/trainjob-ancestor-step"];
        let (is_trainer, is_mpi_node) = (step == "trainer", is_mpi && job.value["name"] == NODE);
        let pods = match own_nodes {
            Some(nodes) if is_mpi_node && launcher_is_node => Some(nodes.saturating_sub(1).max(1)),
            Some(nodes) if is_mpi_node || (is_trainer && !is_mpi) => Some(nodes),
            _ => is_trainer.then_some(default_nodes),
        };
        let mut set = replicated_job(object, &job, &object.value["status"]["jobsStatus"], pods)?;
        if resources.is_set() && (is_trainer || (is_mpi_node && launcher_is_node)) {
            let containers = set.template.pointer_mut("/spec/containers").and_then(Value::as_array_mut);
            for container in containers.into_iter().flatten().filter(|it| it["name"] == NODE) {
                json_patch::merge(&mut container["resources"], resources.value);
            }
        }
        sets.push(set);
    }
    Ok(sets)
}
