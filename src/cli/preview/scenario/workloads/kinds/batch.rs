//! Jobs, CronJobs and JobSets.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde_json::Value;

use super::{Lookup, PodSets, has_ended};
use crate::{
    cli::{
        files::{Field, Object},
        preview::scenario::workloads::pod_set::{JOB, PodSet},
    },
    model::decode::label_selector,
};

/// How many pods a Job with this spec runs at once, after `succeeded` of them have finished.
fn parallel_pods(spec: &Field<'_>, succeeded: usize) -> anyhow::Result<usize> {
    let left = match spec.get("completions").count()? {
        Some(all) => all.saturating_sub(succeeded),
        None if succeeded > 0 => 0,
        None => usize::MAX,
    };
    Ok(left.min(spec.get("parallelism").count()?.unwrap_or(1)))
}

pub(super) fn job_pods(name: &str, template: &Field<'_>, count: usize) -> anyhow::Result<PodSet> {
    let set = PodSet::new(name, template, count, JOB)?;
    Ok(set.selected_by("job-name", name).labelled("batch.kubernetes.io/job-name", name))
}

pub(super) fn job(object: &Object, _: Lookup<'_>) -> PodSets {
    let spec = object.field("spec");
    let count = parallel_pods(&spec, object.value["status"]["succeeded"].as_u64().unwrap_or(0) as usize)?;
    let is_idle = spec.get("suspend").is_true()? || has_ended(object);
    let mut set = job_pods(object.name(), &spec.get("template"), if is_idle { 0 } else { count })?;
    let selector = spec.get("selector").decode::<Option<LabelSelector>>()?;
    if let Some(selector) = selector.map(|it| label_selector(Some(&it))).filter(|it| !it.0.is_empty()) {
        set.selector = selector;
    }
    set.may_overlap = true;
    Ok(vec![set])
}

/// One run of the CronJob. A CronJob from a cluster is counted through its Jobs instead.
pub(super) fn cron_job(object: &Object, _: Lookup<'_>) -> PodSets {
    let spec = object.field("spec.jobTemplate.spec");
    let is_idle = object.is_from_cluster() || object.field("spec.suspend").is_true()?;
    let count = if is_idle { 0 } else { parallel_pods(&spec, 0)? };
    Ok(vec![job_pods(object.name(), &spec.get("template"), count)?])
}

pub(super) fn job_set(object: &Object, _: Lookup<'_>) -> PodSets {
    let jobs = object.field("spec.replicatedJobs").items()?;
    let statuses = &object.value["status"]["replicatedJobsStatus"];
    jobs.iter().map(|job| replicated_job(object, job, statuses, None)).collect()
}

/// The pods of one of the `replicatedJobs` that `owner` runs. `pods` overrides how many there are.
pub(super) fn replicated_job(
    owner: &Object,
    job: &Field<'_>,
    statuses: &Value,
    pods: Option<usize>,
) -> anyhow::Result<PodSet> {
    let (name, spec) = (job.get("name").name()?, job.get("template.spec"));
    let status = statuses.as_array().into_iter().flatten().find(|status| status["name"] == name);
    let succeeded = status.and_then(|status| status["succeeded"].as_u64()).unwrap_or(0) as usize;
    let jobs = job.get("replicas").count()?.unwrap_or(1).saturating_sub(succeeded);
    let count = match pods {
        _ if jobs == 0 || owner.field("spec.suspend").is_true()? || has_ended(owner) => 0,
        Some(pods) => pods,
        None => jobs.saturating_mul(parallel_pods(&spec, 0)?),
    };
    let mut set = PodSet::new(format!("{}-{name}", owner.name()), &spec.get("template"), count, JOB)?;
    set.namespace = owner.namespace().into();
    Ok(set
        .selected_by("jobset.sigs.k8s.io/jobset-name", owner.name())
        .selected_by("jobset.sigs.k8s.io/replicatedjob-name", &name))
}
