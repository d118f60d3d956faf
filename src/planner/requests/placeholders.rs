//! The placeholder pods that stand for a ProvisioningRequest.

use std::{cell::OnceCell, fmt, iter, sync::Arc};

use rustc_hash::FxHashMap;

use crate::model::{Cluster, Pod, ProvisioningRequest};

const MAX_PODS: u64 = 10_000;

/// A placeholder for each of a request's pod sets, with the number of pods in the set.
pub(super) struct PodSets(Vec<(Arc<Pod>, u32)>);

pub(super) enum PodSetError {
    NoTemplate(String),
    TooMany,
    Unsimulated(String),
}

impl PodSets {
    pub(super) fn of(request: &ProvisioningRequest, cluster: &Cluster) -> Result<Self, PodSetError> {
        if request.pod_sets.iter().map(|(_, count)| u64::from(*count)).sum::<u64>() > MAX_PODS {
            return Err(PodSetError::TooMany);
        }
        let set = |(name, count): &(String, u32)| {
            let template = cluster.pod_templates.get(&format!("{}/{name}", request.namespace));
            let pod = template
                .and_then(|it| it.admitted(cluster.admission()))
                .ok_or(PodSetError::NoTemplate(name.clone()))?;
            match pod.shape.claims.is_empty() || cluster.devices.are_simulated() {
                false => Err(PodSetError::Unsimulated(name.clone())),
                true => Ok((
                    pod.placeholder_for(&request.uid, request.created.unwrap_or_default(), cluster),
                    *count,
                )),
            }
        };
        request.pod_sets.iter().map(set).collect::<Result<_, _>>().map(Self)
    }

    /// Removes one placeholder for each bound consumer: one with the same requests if possible, and otherwise any.
    pub(crate) fn without(mut self, consumers: &[&Pod]) -> Self {
        for consumer in consumers {
            let left = self.0.iter_mut().filter(|(_, count)| *count > 0);
            if let Some((_, count)) =
                left.min_by_key(|(pod, _)| pod.shape.requests != consumer.shape.requests)
            {
                *count -= 1;
            }
        }
        self
    }

    pub(super) fn pods(&self) -> impl Iterator<Item = Arc<Pod>> {
        self.0.iter().flat_map(|(pod, count)| iter::repeat_n(pod.clone(), *count as usize))
    }
}

impl fmt::Display for PodSetError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoTemplate(name) => {
                write!(
                    f,
                    "spec.podSets: there is no PodTemplate {name} in this namespace, or Tidegate may not read it"
                )
            }
            Self::TooMany => write!(f, "spec.podSets: ask for at most {MAX_PODS} pods in one request"),
            Self::Unsimulated(name) => {
                write!(
                    f,
                    "spec.podSets: PodTemplate {name} uses resource claims, which Tidegate cannot read in this cluster, so no room can be promised for it"
                )
            }
        }
    }
}

/// The bound pods that consume a request, by the request's `namespace/name`. The index is built on first use, because
/// few passes need it.
pub(super) struct Consumers<'a> {
    cluster: &'a Cluster,
    by_request: OnceCell<FxHashMap<String, Vec<&'a Pod>>>,
}

impl<'a> Consumers<'a> {
    pub(super) fn new(cluster: &'a Cluster) -> Self {
        Self { cluster, by_request: OnceCell::new() }
    }

    pub(super) fn of(&self, request: &ProvisioningRequest) -> &[&'a Pod] {
        let by_request = self.by_request.get_or_init(|| {
            let mut by_request = FxHashMap::<_, Vec<_>>::default();
            for pod in self
                .cluster
                .nodes()
                .flat_map(|(_, node_entry)| &node_entry.pods)
                .filter(|pod| pod.is_workload())
            {
                if let Some(name) = &pod.handling.request {
                    by_request.entry(format!("{}/{name}", pod.identity.namespace)).or_default().push(&**pod);
                }
            }
            by_request
        });
        by_request.get(&request.to_string()).map_or(&[], Vec::as_slice)
    }
}
