//! The features that a node must declare before the scheduler gives it pods that use them.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Cluster, Node};

/// From this minor version on, the scheduler checks declared features by default.
const CHECKED_SINCE: u32 = 36;

/// Each variant has the name that a node's `status.declaredFeatures` lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
pub enum NodeFeature {
    RestartAllContainersOnContainerExits,
    UserNamespacesHostNetworkSupport,
    VolumeBindMountOptions,
    /// A feature that has no effect on scheduling.
    #[serde(other)]
    Other,
}

impl NodeFeature {
    pub(crate) const SCHEDULED_BY: [Self; 3] = [
        Self::RestartAllContainersOnContainerExits,
        Self::UserNamespacesHostNetworkSupport,
        Self::VolumeBindMountOptions,
    ];
}

impl fmt::Display for NodeFeature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl Cluster {
    /// The first of these features that the scheduler would miss on the node. In an older cluster, a node that declares
    /// anything shows that the check is switched on.
    pub(crate) fn missing_feature(&self, features: &[NodeFeature], node: &Node) -> Option<NodeFeature> {
        let is_checked = !node.features.is_empty() || self.minor_version >= Some(CHECKED_SINCE);
        features.iter().copied().find(|feature| is_checked && !node.features.contains(feature))
    }
}
