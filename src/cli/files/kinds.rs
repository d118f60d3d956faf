//! The kinds that affect a plan.

pub(super) struct Kind {
    pub api_version: &'static str,
    pub name: &'static str,
    pub is_namespaced: bool,
}

/// Each API version with its namespaced kinds, and its cluster-scoped kinds.
const KINDS: [(&str, &[&str], &[&str]); 12] = [
    (
        "v1",
        &["Pod", "PodTemplate", "ReplicationController", "PersistentVolumeClaim", "LimitRange"],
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
    ("autoscaling.x-k8s.io/v1", &["ProvisioningRequest"], &[]),
    ("autoscaling.x-k8s.io/v1beta1", &["CapacityBuffer"], &[]),
    (
        "resource.k8s.io/v1",
        &["ResourceClaim", "ResourceClaimTemplate"],
        &["DeviceClass", "ResourceSlice", "DeviceTaintRule"],
    ),
    ("scheduling.k8s.io/v1beta1", &["PodGroup"], &[]),
    ("node.k8s.io/v1", &[], &["RuntimeClass"]),
    ("scheduling.k8s.io/v1", &[], &["PriorityClass"]),
    (
        "tidegate.dev/v1",
        &["TargetGroupBinding"],
        &["AutoscalingPolicy", "NodeGroupTemplate", "HealthProbePolicy"],
    ),
];

fn all() -> impl Iterator<Item = Kind> {
    KINDS.iter().flat_map(|(api_version, namespaced, others)| {
        namespaced.iter().chain(*others).map(|name| Kind {
            api_version,
            name,
            is_namespaced: namespaced.contains(name),
        })
    })
}

/// The kind of this name, ignoring case.
pub(super) fn known(name: &str) -> Option<Kind> {
    all().find(|kind| kind.name.eq_ignore_ascii_case(name))
}

/// The kind of this group that the name differs from by one typo.
pub(crate) fn misspelt(group: &str, name: &str) -> Option<Kind> {
    all().find(|kind| kind.group() == group && strsim::osa_distance(kind.name, name) == 1)
}

impl Kind {
    /// Whether supported clusters serve the kind in other versions too, or another project has it in a similar group.
    pub(super) fn has_other_versions(&self) -> bool {
        self.group() == "resource.k8s.io" || self.api_version.ends_with("beta1")
    }

    pub(super) fn group(&self) -> &'static str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }
}
