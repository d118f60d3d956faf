//! Decides how many replicas a workload has, given what scales it.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Catalog,
    kinds::{self, AUTOSCALER, workload_ref},
};
use crate::cli::{files::Object, preview::scenario::owners::Id};

/// The fewest and the most replicas that a HorizontalPodAutoscaler allows.
#[derive(Clone, Copy)]
struct Bounds {
    min: usize,
    max: Option<usize>,
}

#[derive(Default)]
pub(super) struct Scaling {
    /// By the workload that is scaled.
    autoscalers: BTreeMap<Id, Bounds>,
    hpa_max: bool,
    /// The Deployments that a Rollout takes over and then scales to zero.
    taken_over: BTreeSet<Id>,
    /// The workloads that the files or the flag affect, even if they are only in the live cluster.
    pub affected: BTreeSet<Id>,
    /// The autoscalers whose workloads are unknown, or cannot be scaled.
    pub without_target: Vec<String>,
}

pub(super) fn target_of(autoscaler: &Object) -> anyhow::Result<Id> {
    let target = autoscaler.field("spec.scaleTargetRef");
    Ok(Id::new(&target.get("kind").name()?, autoscaler.namespace(), &target.get("name").name()?))
}

impl Scaling {
    pub(super) fn of(catalog: &Catalog<'_>, hpa_max: bool) -> anyhow::Result<Self> {
        let mut scaling = Self { hpa_max, ..Self::default() };
        for autoscaler in catalog.all(AUTOSCALER) {
            let (id, target) = (Id::of(&autoscaler), target_of(&autoscaler)?);
            let (min, max) = (autoscaler.field("spec.minReplicas"), autoscaler.field("spec.maxReplicas"));
            let bounds = Bounds { min: min.count()?.unwrap_or(1), max: max.count()? };
            if bounds.max.is_some_and(|max| max < bounds.min) || (hpa_max && bounds.max.is_none()) {
                return Err(max.error(format!("write at least minReplicas, which is {}", bounds.min)));
            }
            if !catalog.contains(&target)
                || kinds::named(&target.kind).is_none_or(|kind| kind.scale.is_none())
            {
                scaling.without_target.extend((hpa_max || catalog.is_written(&id)).then(|| id.key.clone()));
                continue;
            }
            scaling.affected.extend((hpa_max || catalog.is_in_files(&id)).then(|| target.clone()));
            scaling.autoscalers.insert(target, bounds);
        }
        for rollout in catalog.all("Rollout") {
            let Some(source) = workload_ref(&rollout).filter(|it| catalog.contains(it)) else { continue };
            let id = Id::of(&rollout);
            let scales_down =
                matches!(rollout.text("/spec/workloadRef/scaleDown"), Some("onsuccess" | "progressively"));
            if scales_down && (catalog.is_written(&id) || catalog.is_written(&source)) {
                scaling.taken_over.insert(source.clone());
                scaling.affected.insert(source.clone());
            }
            scaling.affected.extend(catalog.is_in_files(&source).then_some(id));
        }
        Ok(scaling)
    }

    /// `stated` is the count in the workload's spec, and `current` the count that it runs with, if that is known.
    pub(super) fn replicas(&self, workload: &Object, stated: Option<usize>, current: Option<usize>) -> usize {
        let id = Id::of(workload);
        if self.taken_over.contains(&id) {
            return 0;
        }
        let Some(bounds) = self.autoscalers.get(&id) else { return stated.or(current).unwrap_or(1) };
        // The load is taken to stay as it is, so the autoscaler undoes a file's lower count.
        let replicas = match stated {
            Some(stated) if stated == 0 || workload.is_from_cluster() => stated,
            _ => stated.max(current).unwrap_or(1),
        };
        match bounds.max {
            // A workload that was scaled to zero has switched its autoscaler off.
            _ if replicas == 0 && bounds.min > 0 => 0,
            Some(max) if self.hpa_max => max,
            max => replicas.clamp(bounds.min, max.unwrap_or(usize::MAX)),
        }
    }
}
