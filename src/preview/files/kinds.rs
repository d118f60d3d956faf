//! The kinds that bear on a plan.

pub struct Kind {
    pub api_version: &'static str,
    pub name: &'static str,
    pub is_namespaced: bool,
}

/// Each API version with its namespaced kinds, and its others.
const KINDS: [(&str, &[&str], &[&str]); 8] = [
    (
        "v1",
        &["Pod", "ReplicationController", "PersistentVolumeClaim", "LimitRange"],
        &["Node", "Namespace", "PersistentVolume"],
    ),
    ("apps/v1", &["Deployment", "ReplicaSet", "StatefulSet", "DaemonSet"], &[]),
    ("batch/v1", &["Job", "CronJob"], &[]),
    ("policy/v1", &["PodDisruptionBudget"], &[]),
    (
        "storage.k8s.io/v1",
        &["CSIStorageCapacity"],
        &["StorageClass", "VolumeAttachment", "CSINode", "CSIDriver"],
    ),
    ("node.k8s.io/v1", &[], &["RuntimeClass"]),
    ("scheduling.k8s.io/v1", &[], &["PriorityClass"]),
    ("tidegate.dev/v1", &[], &["AutoscalingPolicy", "NodeGroupTemplate"]),
];

/// The kind of this name, in any case.
pub fn known(name: &str) -> Option<Kind> {
    KINDS.iter().find_map(|(api_version, namespaced, others)| {
        let name = namespaced.iter().chain(*others).find(|known| known.eq_ignore_ascii_case(name))?;
        Some(Kind { api_version, name, is_namespaced: namespaced.contains(name) })
    })
}

impl Kind {
    pub fn group(&self) -> &'static str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }
}
