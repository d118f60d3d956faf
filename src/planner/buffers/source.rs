//! Finds the pod that a buffer keeps room for.

use std::cell::OnceCell;

use rustc_hash::FxHashMap;

use super::Refusal;
use crate::model::{BufferSource, CapacityBuffer, Cluster, Pod, WorkloadRef};

pub(super) struct Source {
    pub pod: Pod,
    /// How many pods the scalable workload wants.
    pub replicas: Option<u32>,
    /// The generation of the PodTemplate.
    pub generation: Option<i64>,
}

pub(super) struct Sources<'a> {
    pub cluster: &'a Cluster,
    /// The workloads that buffers name. They are looked up on first use, because that takes a walk of all pods.
    workloads: OnceCell<FxHashMap<&'a WorkloadRef, Workload<'a>>>,
}

#[derive(Default)]
struct Workload<'a> {
    newest: Option<&'a Pod>,
    pods: u32,
    /// The sum of what its built-in controllers want. A Job does not say.
    replicas: Option<u32>,
}

impl<'a> Sources<'a> {
    pub(super) fn new(cluster: &'a Cluster) -> Self {
        Self { cluster, workloads: OnceCell::new() }
    }

    pub(super) fn of(&self, buffer: &CapacityBuffer) -> Result<Source, Refusal> {
        let not_found = |message| Refusal { reason: "NotFound", message };
        match &buffer.source {
            None => Err(Refusal::invalid("Set exactly one of spec.podTemplateRef and spec.scalableRef")),
            Some(BufferSource::PodTemplate(name)) => self.template(&format!("{}/{name}", buffer.namespace)).ok_or_else(|| {
                not_found(format!("spec.podTemplateRef: there is no PodTemplate {name} in this namespace, or Tidegate may not read it"))
            }),
            Some(BufferSource::Scalable(it)) => self.scalable(it).ok_or_else(|| {
                not_found(format!(
                    "spec.scalableRef: found no pod of {} {} in API group {:?}: check these three, or use spec.podTemplateRef",
                    it.kind, it.key, it.group
                ))
            }),
        }
    }

    fn template(&self, key: &str) -> Option<Source> {
        let template = self.cluster.pod_templates.get(key)?;
        let pod = template.admitted(self.cluster.admission())?;
        Some(Source { pod, replicas: None, generation: template.metadata.generation })
    }

    /// The workload's newest pod, which has what webhooks add to the template.
    fn scalable(&self, reference: &WorkloadRef) -> Option<Source> {
        let (cluster, key) = (self.cluster, reference.key.as_str());
        let workload = self.workloads.get_or_init(|| self.find_workloads()).get(reference)?;
        let is_deployment = (reference.group.as_str(), reference.kind.as_str()) == ("apps", "Deployment");
        // During a rollout, a Deployment's ReplicaSets together want more pods than it does.
        let own = cluster.deployments.get(key).filter(|_| is_deployment).map(|it| it.replicas);
        let idle =
            || cluster.idle_templates.get(key).filter(|_| is_deployment)?.admitted(cluster.admission());
        // The next pod need not be where this one's volumes are.
        let pod = workload.newest.map(|pod| Pod { mounts: Box::default(), ..pod.clone() }).or_else(idle)?;
        Some(Source { pod, replicas: own.or(workload.replicas).or(Some(workload.pods)), generation: None })
    }

    fn find_workloads(&self) -> FxHashMap<&'a WorkloadRef, Workload<'a>> {
        let named =
            self.cluster.buffers.values().filter_map(|it| Some((it.scalable()?, Workload::default())));
        let (mut workloads, mut by_owner) = (FxHashMap::from_iter(named), FxHashMap::<_, Vec<_>>::default());
        for (uid, controller) in self.cluster.owners.values().flatten() {
            for reference in &controller.workloads {
                let Some(workload) = workloads.get_mut(reference) else { continue };
                workload.replicas =
                    controller.replicas.map(|it| it.saturating_add(workload.replicas.unwrap_or(0)));
                by_owner.entry(uid.address()).or_default().push(reference);
            }
        }
        for pod in self.cluster.pods().filter(|pod| pod.is_workload()) {
            let owner = pod.handling.owner.as_ref().and_then(|owner| by_owner.get(&owner.uid.address()));
            for reference in owner.into_iter().flatten() {
                let Some(workload) = workloads.get_mut(*reference) else { continue };
                workload.pods += 1;
                if workload.newest.is_none_or(|it| (it.created, &it.uid) < (pod.created, &pod.uid)) {
                    workload.newest = Some(pod);
                }
            }
        }
        workloads
    }
}
