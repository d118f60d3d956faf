//! Works out which pods a workload would remove, and how many it would make.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
    sync::Arc,
};

use serde_json::Value;

use super::{
    Catalog,
    baseline::{Baseline, guess_template, is_resized_by_autoscaler, with_injected_containers},
    kinds::{Kind, REPLICAS},
    pod_set::{PodSet, Update},
    scaling::Scaling,
};
use crate::{
    cli::{
        files::Object,
        preview::scenario::{
            owners::{Id, Owners},
            pods::Samples,
        },
    },
    model::{Cluster, Identity, Interned, Pod},
};

/// What becomes of one set of pods.
pub(super) struct Change {
    pub set: PodSet,
    pub kept: Vec<Arc<Pod>>,
    /// The pods that are too many.
    pub surplus: Vec<Arc<Pod>>,
    /// The pods that are replaced by those of a changed template.
    pub outdated: Vec<Arc<Pod>>,
    /// Whether a pod of an earlier template is kept, as in a rollout that is paused or under way.
    pub keeps_old_pods: bool,
    /// The baseline of the newest pod, which shows what would be added to new ones.
    pub baseline: Option<Baseline>,
}

impl Change {
    pub(super) fn new_pods(&self) -> usize {
        self.set.ordinals.len().saturating_sub(self.kept.len())
    }

    /// Most workloads of a dump make no pod, and their templates would take more memory than all the rest.
    pub(super) fn without_unused_template(mut self) -> Self {
        if self.new_pods() == 0 && self.outdated.is_empty() {
            self.set.template = Value::Null;
        }
        self
    }
}

type PodsByIdentity<'a> = HashMap<&'a Interned<Identity>, Vec<&'a Arc<Pod>>>;

/// The cluster before any workload has changed it.
pub(super) struct Before<'a> {
    cluster: &'a Cluster,
    owners: &'a Owners,
    catalog: &'a Catalog<'a>,
    samples: &'a Samples,
    /// The pods that count toward their workloads' replicas, by namespace.
    pods: HashMap<&'a str, PodsByIdentity<'a>>,
}

impl<'a> Before<'a> {
    pub(super) fn new(
        cluster: &'a Cluster,
        owners: &'a Owners,
        catalog: &'a Catalog<'a>,
        samples: &'a Samples,
    ) -> Self {
        let mut pods = HashMap::<_, PodsByIdentity<'a>>::new();
        for pod in cluster.pods().filter(|pod| !pod.is_terminating() && !pod.is_surging()) {
            pods.entry(pod.identity.namespace.as_str())
                .or_default()
                .entry(&pod.identity)
                .or_default()
                .push(pod);
        }
        Self { cluster, owners, catalog, samples, pods }
    }

    pub(super) fn changes(
        &self,
        kind: &Kind,
        mut object: Object,
        scaling: &Scaling,
    ) -> anyhow::Result<Vec<Change>> {
        let (id, applied) = (Id::of(&object), |id: &Id| self.catalog.applied(id));
        object.field("metadata.name").name()?;
        let mut sets = (kind.pod_sets)(&object, &applied)?;
        if object.value.pointer("/metadata/deletionTimestamp").is_some() {
            return Ok(Vec::new());
        }
        let earlier = self.catalog.earlier(&id);
        if let Some(path) = kind.scale {
            let stated = object.field(path).count()?;
            let running =
                || sets.first().filter(|_| kind.scale == REPLICAS).map(|set| self.pods_of(&id, set).len());
            let current = earlier.as_ref().and_then(|it| it.field(path).count().ok()?);
            let replicas =
                scaling.replicas(&object, stated, current.or_else(|| running().filter(|it| *it > 0)));
            if replicas != stated.unwrap_or(1) {
                set_field(&mut object.value, path, replicas);
                sets = (kind.pod_sets)(&object, &applied)?;
            }
        }
        let lookup = |id: &Id| self.catalog.earlier(id).or_else(|| applied(id));
        let old_sets =
            || earlier.as_ref().and_then(|it| (kind.pod_sets)(it, &lookup).ok()).unwrap_or_default();
        // A set that the workload no longer has, such as a shard, goes to zero.
        let is_dropped = |old: &PodSet| !sets.is_empty() && sets.iter().all(|set| set.name != old.name);
        let mut dropped: Vec<_> = old_sets().into_iter().filter(is_dropped).collect();
        dropped.iter_mut().for_each(|set| set.ordinals = 0..0);
        let old_sets = old_sets();
        let change = |set: PodSet| {
            let old = old_sets.iter().find(|old| old.name == set.name);
            self.change(&object, set, old)
        };
        Ok(sets.into_iter().chain(dropped).map(change).collect())
    }

    /// The set's existing pods, with those that its controller would remove first at the end.
    fn pods_of(&self, workload: &Id, set: &PodSet) -> Vec<Arc<Pod>> {
        let kind = |pod: &Pod| pod.handling.owner.as_ref().map(|owner| owner.kind);
        let own_kind = self.declared(set, &set.template).and_then(|pod| kind(&pod));
        let is_own = |pod: &Pod| {
            (kind(pod).is_none() || kind(pod) == own_kind) && !self.owners.belongs_elsewhere(pod, workload)
        };
        let identities = self.pods.get(set.namespace.as_str()).into_iter().flatten();
        let selected =
            identities.filter(|(it, _)| set.selector.matches(&it.labels)).flat_map(|(_, pods)| pods);
        let mut pods: Vec<_> =
            selected.copied().filter(|pod| !set.may_overlap || is_own(pod)).cloned().collect();
        // A controller has adopted all of its pods, so beside those a pod without an owner is not one of them.
        if pods.iter().any(|pod| kind(pod).is_some()) {
            pods.retain(|pod| kind(pod).is_some());
        }
        pods.sort_by_cached_key(|pod| {
            (
                set.ordinal_of(pod),
                pod.node().is_none(),
                Reverse(pod.serving.is_ready),
                pod.created,
                pod.name.clone(),
            )
        });
        pods
    }

    fn change(&self, workload: &Object, set: PodSet, old: Option<&PodSet>) -> Change {
        let id = Id::of(workload);
        let mut kept = self.pods_of(&id, &set);
        let baseline = |pod: &Arc<Pod>| self.baseline(workload, &set, old, pod);
        let mut seen = HashSet::new();
        let revisions =
            kept.iter().filter(|pod| seen.insert((pod.handling.owner.clone(), pod.shape.clone())));
        // If any pod is already of this template, the cluster is rolling it out by itself.
        let new = self.declared(&set, &set.template);
        let is_old =
            |pod: &Arc<Pod>| new.as_ref().zip(baseline(pod)).is_some_and(|(new, it)| it.differs_from(new));
        let are_old: Vec<_> = revisions.map(is_old).collect();
        let is_changed = !are_old.contains(&false);
        let baseline = kept.iter().max_by_key(|pod| pod.created).and_then(baseline);
        // While a rollout is under way, more pods than `replicas` are expected.
        let is_surging = id.has_replica_sets()
            && kept.iter().any(|pod| pod.handling.owner != kept[0].handling.owner)
            && old.map_or(!set.ordinals.is_empty(), |old| old.ordinals.len() <= set.ordinals.len());
        let mut surplus = Vec::new();
        if set.update != Update::Grow && !id.is("DaemonSet") && !is_surging {
            let is_outside =
                |pod: &mut Arc<Pod>| set.ordinal_of(pod).is_some_and(|it| !set.ordinals.contains(&it));
            surplus.extend(kept.extract_if(.., is_outside));
            surplus.extend(kept.split_off(kept.len().min(set.ordinals.len())));
        }
        let mut outdated = Vec::new();
        if let (true, Update::Roll { partition }) = (is_changed, set.update) {
            let first = set.ordinals.start + partition;
            outdated.extend(kept.extract_if(.., |pod| set.ordinal_of(pod).is_none_or(|it| it >= first)));
        }
        let keeps_old_pods = are_old.contains(&true) && !kept.is_empty();
        Change { set, kept, surplus, outdated, keeps_old_pods, baseline }
    }

    /// Takes the template from the workload's earlier version, or else the pod's ReplicaSet, or else the pod itself.
    fn baseline(
        &self,
        workload: &Object,
        set: &PodSet,
        old: Option<&PodSet>,
        pod: &Arc<Pod>,
    ) -> Option<Baseline> {
        let of_replica_set = || {
            let id = self.owners.workloads_of(pod).find(|id| id.is("ReplicaSet"))?;
            self.catalog.applied(id)?.value.pointer_mut("/spec/template").map(Value::take)
        };
        let known = old.map(|old| old.template.clone()).or_else(of_replica_set);
        let is_doubtful = known.is_none() && workload.is_from_cluster();
        let sample = self.samples.like(pod).map(|it| it.unpack().value);
        let template = known.or_else(|| Some(guess_template(&set.template, sample.as_ref()?)))?;
        let with_sidecars =
            sample.as_ref().and_then(|it| self.declared(set, &with_injected_containers(&template, it)?));
        let declared = self.declared(set, &template)?;
        let mut injected = with_sidecars.as_ref().unwrap_or(&declared).shape.requests.clone();
        injected -= &declared.shape.requests;
        let is_resized = sample.as_ref().is_some_and(is_resized_by_autoscaler);
        Some(Baseline { running: pod.clone(), declared, injected, is_resized, is_doubtful })
    }

    fn declared(&self, set: &PodSet, template: &Value) -> Option<Pod> {
        set.admitted(template, self.cluster)?.to_pod()
    }
}

/// Sets the field at a path such as `spec.replicas`, if the map that holds it exists.
fn set_field(object: &mut Value, path: &str, count: usize) {
    let Some((parent, name)) = path.rsplit_once('.') else { return };
    if let Some(Value::Object(fields)) = parent.split('.').try_fold(object, |value, name| value.get_mut(name))
    {
        fields.insert(name.into(), count.into());
    }
}
