//! The kinds of workload, and the pods that each one's controller would make.

mod apps;
mod batch;
mod kubeflow;
mod prometheus;
mod ray;

pub(super) use self::apps::workload_ref;
use super::pod_set::PodSet;
use crate::cli::{files::Object, preview::scenario::owners::Id};

/// Finds an object that a workload refers to.
pub(super) type Lookup<'a> = &'a dyn Fn(&Id) -> Option<Object>;

type PodSets = anyhow::Result<Vec<PodSet>>;

/// Why a workload's pods cannot be worked out. It is a note in the plan, since the workload itself is valid.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Uncounted(pub String);

pub(super) struct Kind {
    pub api_version: &'static str,
    pub name: &'static str,
    /// The field that a HorizontalPodAutoscaler sets, if the kind can have one.
    pub scale: Option<&'static str>,
    pub pod_sets: fn(&Object, Lookup<'_>) -> PodSets,
}

pub(super) const REPLICAS: Option<&str> = Some("spec.replicas");
const SHARDS: Option<&str> = Some("spec.shards");

const fn kind(
    api_version: &'static str,
    name: &'static str,
    scale: Option<&'static str>,
    pod_sets: fn(&Object, Lookup<'_>) -> PodSets,
) -> Kind {
    Kind { api_version, name, scale, pod_sets }
}

pub(super) static KINDS: [Kind; 25] = [
    kind("v1", "ReplicationController", REPLICAS, apps::replica_set),
    kind("apps/v1", "ReplicaSet", REPLICAS, apps::replica_set),
    kind("apps/v1", "Deployment", REPLICAS, apps::deployment),
    kind("apps/v1", "StatefulSet", REPLICAS, apps::stateful_set),
    kind("apps/v1", "DaemonSet", None, apps::daemon_set),
    kind("argoproj.io/v1alpha1", "Rollout", REPLICAS, apps::rollout),
    kind("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", REPLICAS, apps::leader_worker_set),
    kind("batch/v1", "Job", None, batch::job),
    kind("batch/v1", "CronJob", None, batch::cron_job),
    kind("jobset.x-k8s.io/v1alpha2", "JobSet", None, batch::job_set),
    kind("kubeflow.org/v1", "PyTorchJob", Some("spec.pytorchReplicaSpecs.Worker.replicas"), kubeflow::job),
    kind("kubeflow.org/v1", "TFJob", None, kubeflow::job),
    kind("kubeflow.org/v1", "XGBoostJob", None, kubeflow::job),
    kind("kubeflow.org/v1", "PaddleJob", None, kubeflow::job),
    kind("kubeflow.org/v1", "JAXJob", None, kubeflow::job),
    kind("kubeflow.org/v1", "MPIJob", None, kubeflow::job),
    kind("kubeflow.org/v2beta1", "MPIJob", None, kubeflow::job),
    kind("trainer.kubeflow.org/v1alpha1", "TrainJob", None, kubeflow::train_job),
    kind("ray.io/v1", "RayCluster", None, ray::cluster),
    kind("ray.io/v1", "RayJob", None, ray::job),
    kind("ray.io/v1", "RayService", None, ray::service),
    kind("monitoring.coreos.com/v1", "Prometheus", SHARDS, prometheus::stateful_sets),
    kind("monitoring.coreos.com/v1alpha1", "PrometheusAgent", SHARDS, prometheus::stateful_sets),
    kind("monitoring.coreos.com/v1", "Alertmanager", REPLICAS, prometheus::stateful_sets),
    kind("monitoring.coreos.com/v1", "ThanosRuler", None, prometheus::stateful_sets),
];

pub(super) const AUTOSCALER: &str = "HorizontalPodAutoscaler";
pub(super) const RUNTIME: &str = "TrainingRuntime";
pub(super) const CLUSTER_RUNTIME: &str = "ClusterTrainingRuntime";

/// The API versions and kinds that make no pods themselves, but decide which pods a workload makes.
const INPUTS: [(&str, &str); 3] = [
    ("autoscaling/v2", AUTOSCALER),
    ("trainer.kubeflow.org/v1alpha1", RUNTIME),
    ("trainer.kubeflow.org/v1alpha1", CLUSTER_RUNTIME),
];

/// The API versions and kinds of all workloads and their inputs.
pub(super) fn all() -> impl Iterator<Item = (&'static str, &'static str)> {
    KINDS.iter().map(|kind| (kind.api_version, kind.name)).chain(INPUTS)
}

pub(in crate::cli::preview) fn workload_kinds() -> impl Iterator<Item = &'static str> {
    KINDS.iter().map(|kind| kind.name)
}

pub(super) fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

pub(super) fn named(name: &str) -> Option<&'static Kind> {
    KINDS.iter().find(|kind| kind.name == name)
}

pub(in crate::cli::preview::scenario) fn is_workload(group: &str, name: &str) -> bool {
    named(name).is_some_and(|kind| group_of(kind.api_version) == group)
}

/// Whether a workload that runs to completion has done so, or has failed.
fn has_ended(object: &Object) -> bool {
    let mut conditions = object.value["status"]["conditions"].as_array().into_iter().flatten();
    conditions.any(|it| {
        it["status"] == "True"
            && ["Complete", "Completed", "Succeeded", "Failed"].iter().any(|end| it["type"] == *end)
    })
}
