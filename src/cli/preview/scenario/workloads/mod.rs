//! Makes, replaces and removes pods as the workloads in files would.

mod baseline;
mod catalog;
mod changes;
mod daemons;
mod kinds;
mod live;
mod pod_set;
mod scaling;
mod unknown;

use std::collections::{BTreeSet, HashSet};

pub(in crate::cli::preview) use self::kinds::workload_kinds;
pub(super) use self::{catalog::Catalog, kinds::is_workload};
use self::{
    changes::{Before, Change},
    kinds::Uncounted,
    scaling::Scaling,
};
use super::{Scenario, first_few, owners::Id, pods::Samples};
use crate::model::Mount;

const MAX_PODS: usize = 1_000_000;

impl Scenario {
    pub(super) fn load_workloads(
        &mut self,
        catalog: &Catalog<'_>,
        samples: &Samples,
        hpa_max: bool,
    ) -> anyhow::Result<()> {
        if catalog.is_empty() {
            return Ok(());
        }
        let changes = self.work_out_changes(catalog, samples, hpa_max)?;
        let (mut rolled, mut unrolled) = (BTreeSet::new(), BTreeSet::new());
        for (workload, change) in &changes {
            change.kept.iter().for_each(|pod| self.owners.add_member(workload, pod));
            rolled.extend((!change.outdated.is_empty()).then(|| workload.to_string()));
            unrolled.extend(change.keeps_old_pods.then(|| workload.to_string()));
            if workload.is("DaemonSet") {
                if change.baseline.is_none() && change.kept.is_empty() && catalog.is_written(workload) {
                    self.start_daemons(workload);
                }
                self.update_daemons(workload, change);
            } else {
                change.surplus.iter().chain(&change.outdated).for_each(|pod| self.delete_pod(pod));
            }
        }
        // A StatefulSet makes a pod again under its name, once the old one has stopped.
        let mut names =
            self.cluster.pods().filter(|pod| !pod.is_terminating()).map(ToString::to_string).collect();
        for (workload, change) in changes.iter().filter(|(workload, _)| !workload.is("DaemonSet")) {
            self.make_pods(workload, change, &mut names);
        }
        if !rolled.is_empty() {
            let rolled = first_few(&Vec::from_iter(rolled));
            self.notes.push(format!("these have changed, and count as rolled out: {rolled}"));
        }
        if !unrolled.is_empty() {
            let unrolled = first_few(&Vec::from_iter(unrolled));
            self.notes
                .push(format!("these have pods of an earlier template, which count as they are: {unrolled}"));
        }
        Ok(())
    }

    fn work_out_changes(
        &mut self,
        catalog: &Catalog<'_>,
        samples: &Samples,
        hpa_max: bool,
    ) -> anyhow::Result<Vec<(Id, Change)>> {
        let scaling = Scaling::of(catalog, hpa_max)?;
        if !scaling.without_target.is_empty() {
            self.notes.push(format!(
                "HorizontalPodAutoscaler {} is left out, since the workload that it scales is not known",
                first_few(&scaling.without_target)
            ));
        }
        let mut workloads = catalog.counted(&self.owners);
        workloads.extend(scaling.affected.iter().filter(|id| !catalog.is_in_files(id)).cloned());
        let before = Before::new(&self.cluster, &self.owners, catalog, samples);
        let (mut all, mut total) = (Vec::new(), 0usize);
        for id in workloads {
            let (Some(kind), Some(object)) = (kinds::named(&id.kind), catalog.applied(&id)) else { continue };
            let too_many = object
                .error(format!("spec: its pods take the files over the limit of {MAX_PODS}: ask for fewer"));
            let changes = match before.changes(kind, object, &scaling).map_err(anyhow::Error::downcast) {
                Ok(changes) => changes,
                Err(Ok(Uncounted(fix))) => {
                    self.notes.push(format!("the pods of {id} count only as far as they exist: {fix}"));
                    continue;
                }
                Err(Err(error)) => return Err(error),
            };
            total = changes.iter().map(Change::new_pods).fold(total, usize::saturating_add);
            if total > MAX_PODS {
                return Err(too_many);
            }
            all.extend(changes.into_iter().map(|change| (id.clone(), change.without_unused_template())));
        }
        Ok(all)
    }

    /// `names` has the `namespace/name` of every pod.
    fn make_pods(&mut self, workload: &Id, change: &Change, names: &mut HashSet<String>) {
        let set = &change.set;
        let Some(mut template) = set.admitted(&set.template, &self.cluster) else { return };
        let sources = self.cluster.buffers.values().filter_map(|buffer| buffer.scalable());
        let buffered = Vec::from_iter(
            sources.filter(|it| it.kind == workload.kind && *it.key == workload.key).take(1).cloned(),
        );
        let ordinals = set.ordinals.start..if set.is_stateful { set.ordinals.end } else { usize::MAX };
        let is_free = |ordinal: &usize| names.insert(format!("{}/{}-{ordinal}", set.namespace, set.name));
        for ordinal in ordinals.filter(is_free).take(change.new_pods()) {
            set.number(&mut template, ordinal);
            let Some(mut pod) = template.to_pod() else { continue };
            if let Some(baseline) = &change.baseline {
                pod.shape = baseline.with_additions(&pod.shape);
            }
            let mut mounts = pod.mounts.into_vec();
            for claim in &set.claims {
                let volume = claim.metadata.name.as_deref().unwrap_or_default();
                let key = format!("{}/{volume}-{}", set.namespace, pod.name);
                self.add_claim(&key, claim, None);
                mounts.push(Mount::Claim { key: key.into(), is_ephemeral: false });
            }
            pod.mounts = mounts.into();
            if let Some(owner) = &pod.handling.owner {
                let owners = self.cluster.owners.entry(owner.kind).or_default();
                owners.entry(owner.uid.clone()).or_default().workloads.clone_from(&buffered);
            }
            self.owners.add_member(workload, &pod);
            self.add_pod(pod, &set.ephemeral_claims);
        }
    }
}
