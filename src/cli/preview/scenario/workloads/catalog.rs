//! The workloads of the files, and the versions of them that are in the cluster.

use std::collections::{BTreeMap, BTreeSet};

use super::kinds::{self, CLUSTER_RUNTIME};
use crate::cli::{
    files::{Object, Packed},
    preview::scenario::owners::{Id, Owners},
};

/// The kinds whose children know better than they do which pods are still wanted.
const COUNTED_BY_CHILDREN: [&str; 4] = ["JobSet", "TrainJob", "RayJob", "RayService"];
/// The most controllers above a workload, as in a TrainJob's JobSet's Job. It also ends a cycle of owners.
const MAX_ANCESTORS: usize = 4;
/// The annotations of a Job that is deleted and made again with each release.
const HOOKS: [&str; 2] = ["helm.sh/hook", "argocd.argoproj.io/hook"];

pub(in crate::cli::preview::scenario) struct Catalog<'a> {
    files: BTreeMap<Id, &'a Packed>,
    /// The objects of the live cluster, and the dumped ones that a later file has replaced.
    earlier: BTreeMap<Id, &'a Packed>,
}

/// A cluster-scoped object is found from any namespace.
fn scoped(mut id: Id) -> Id {
    if id.is(CLUSTER_RUNTIME) {
        id.key = id.key.rsplit('/').next().unwrap_or_default().into();
    }
    id
}

impl<'a> Catalog<'a> {
    pub(in crate::cli::preview::scenario) fn new(files: &'a [Packed], earlier: &'a [Packed]) -> Self {
        let index = |objects: &'a [Packed]| {
            let objects = objects.iter().filter(|object| Self::holds(object));
            objects.map(|it| (scoped(Id { kind: it.kind.clone(), key: it.key.to_string() }), it)).collect()
        };
        Self { files: index(files), earlier: index(earlier) }
    }

    /// Whether the object is of a kind that the catalog holds.
    pub(in crate::cli::preview::scenario) fn holds(object: &Packed) -> bool {
        kinds::all().any(|(version, kind)| {
            object.kind.as_str() == kind && object.group.as_str() == kinds::group_of(version)
        })
    }

    pub(in crate::cli::preview::scenario) fn is_empty(&self) -> bool {
        self.files.is_empty() && self.earlier.is_empty()
    }

    pub(super) fn is_in_files(&self, id: &Id) -> bool {
        self.files.contains_key(id)
    }

    pub(super) fn contains(&self, id: &Id) -> bool {
        self.is_in_files(id) || self.earlier.contains_key(id)
    }

    pub(super) fn is_written(&self, id: &Id) -> bool {
        self.files.get(id).is_some_and(|object| !object.is_from_cluster)
    }

    /// The object once the files are applied. Applying a file leaves the status as it was.
    pub(super) fn applied(&self, id: &Id) -> Option<Object> {
        let id = scoped(id.clone());
        let Some(mut object) = self.files.get(&id).map(|object| object.unpack()) else {
            return self.earlier(&id);
        };
        let is_hook = HOOKS.iter().any(|key| !object.value["metadata"]["annotations"][key].is_null());
        if let Some(mut earlier) = self.earlier(&id).filter(|it| !is_hook && !it.value["status"].is_null()) {
            object.value["status"] = earlier.value["status"].take();
        }
        Some(object)
    }

    /// The object before the files are applied, if that is known.
    pub(super) fn earlier(&self, id: &Id) -> Option<Object> {
        self.earlier.get(&scoped(id.clone())).map(|object| object.unpack())
    }

    /// The objects of one kind once the files are applied.
    pub(super) fn all(&self, kind: &str) -> impl Iterator<Item = Object> {
        let ids: BTreeSet<_> =
            self.files.keys().chain(self.earlier.keys()).filter(|id| id.is(kind)).collect();
        ids.into_iter().filter_map(|id| self.applied(id))
    }

    /// The workloads of the files whose pods no other workload accounts for.
    pub(super) fn counted(&self, owners: &Owners) -> BTreeSet<Id> {
        let parents: BTreeSet<_> = self.files.keys().filter_map(|id| owners.parent(id)).collect();
        let defers = |id: &Id| {
            COUNTED_BY_CHILDREN.iter().any(|kind| id.is(kind)) && !self.is_written(id) && parents.contains(id)
        };
        let is_covered = |id: &Id| {
            let ancestors = std::iter::successors(owners.parent(id), |id| owners.parent(id));
            ancestors.take(MAX_ANCESTORS).any(|it| self.is_in_files(it) && !it.is("CronJob") && !defers(it))
        };
        let workloads = self.files.keys().filter(|id| kinds::named(&id.kind).is_some());
        workloads.filter(|id| !defers(id) && !is_covered(id)).cloned().collect()
    }
}
