//! Assumes storage classes for the claims that are only in files.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::PersistentVolumeClaim;

use super::Scenario;
use crate::{
    cli::files::Packed,
    model::{Interned, Request, StorageClass, Symbol, VolumeTopology},
};

/// Stands for a default class that is not known. No real class can have this name.
const DEFAULT_CLASS: &str = "(default)";

impl Scenario {
    pub(super) fn assume_classes(&mut self, objects: &[Packed], files_only: bool) {
        let is_classless = |it: &&Packed| {
            it.is::<PersistentVolumeClaim>()
                && !it.is_from_cluster
                && it.unpack().value.pointer("/spec/storageClassName").is_none()
        };
        for object in objects.iter().filter(is_classless) {
            self.give_default_class(&object.key);
        }
        let storage = &mut self.cluster.storage;
        let unbound =
            storage.claims.values().filter(|claim| claim.volume.is_none() && !claim.request.class.is_empty());
        let mut unknown: BTreeSet<_> = unbound.map(|claim| claim.request.class.to_string()).collect();
        unknown
            .retain(|class| (files_only || class == DEFAULT_CLASS) && !storage.classes.contains_key(class));
        for class in unknown {
            self.notes.push(format!(
                "StorageClass {class} is not known, so its volumes are taken to suit any node"
            ));
            let driver = Symbol::from(class.as_str());
            let anywhere = StorageClass {
                provisioner: Some(driver.clone()),
                driver,
                waits_for_pod: true,
                is_default: false,
                reach: VolumeTopology::default(),
            };
            storage.classes.insert(class, anywhere);
        }
    }

    /// Treats a workload's future claim as waiting for its pod. With immediate binding, the unbound claim would
    /// block the pod here, though a cluster would bind it in a moment.
    pub(super) fn let_claim_wait(&mut self, key: &str) {
        let storage = &mut self.cluster.storage;
        let Some(claim) = storage.claims.get_mut(key) else { return };
        if let Some(class) =
            storage.classes.get(claim.request.class.as_str()).filter(|class| !class.waits_for_pod)
        {
            let (name, waiting) = (
                format!("({})", claim.request.class),
                StorageClass { waits_for_pod: true, is_default: false, ..class.clone() },
            );
            claim.request =
                Interned::new(Request { class: name.as_str().into(), ..(*claim.request).clone() });
            storage.classes.insert(name, waiting);
        }
    }

    /// Gives the default class to a claim that names none, as admission does.
    pub(super) fn give_default_class(&mut self, key: &str) {
        let storage = &mut self.cluster.storage;
        let class = storage
            .classes
            .iter()
            .find(|(_, class)| class.is_default)
            .map_or(DEFAULT_CLASS, |(name, _)| name);
        if let Some(claim) =
            storage.claims.get_mut(key).filter(|it| it.request.class.is_empty() && it.volume.is_none())
        {
            claim.request = Interned::new(Request { class: class.into(), ..(*claim.request).clone() });
        }
    }
}
