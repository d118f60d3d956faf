//! What a group's nodes have shown about the nodes that it launches.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Not,
};

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{
    api::{NodeTaint, Quantity, Time},
    model::{NodeFeature, Taint, devices::PoolTemplate},
};

const MAX_TAINTS: usize = 64;

/// One version of what the group launches, and what its nodes have proved.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Definition {
    pub digest: String,
    /// The digest without the group's tags, for when those cannot all be read.
    #[serde(rename = "untaggedDigest")]
    pub untagged_digest: Option<String>,
    /// When this version replaced an earlier one. Older nodes prove nothing about this version.
    pub since: Option<Time>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub allocatable: BTreeMap<String, Quantity>,
    #[serde(rename = "volumeLimits", skip_serializing_if = "BTreeMap::is_empty")]
    pub volume_limits: BTreeMap<String, u32>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// The keys of the labels that the template or the tags state, and that orders have shown to be wrong.
    #[serde(rename = "wrongLabels", skip_serializing_if = "BTreeSet::is_empty")]
    pub wrong_labels: BTreeSet<String>,
    /// The declared devices that no node has ever listed, and the DRA drivers, that orders have waited for in vain.
    #[serde(rename = "absentDevices", skip_serializing_if = "BTreeSet::is_empty")]
    pub absent_devices: BTreeSet<String>,
    /// For a device resource or a DRA driver, a count that two nodes have shown, although more devices were expected.
    #[serde(rename = "fewerDevices", skip_serializing_if = "BTreeMap::is_empty")]
    pub fewer_devices: BTreeMap<String, usize>,
    /// What the nodes' DRA drivers publish.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pools: Vec<PoolTemplate>,
    /// The features that the scheduler misses on the nodes.
    #[serde(rename = "missingFeatures", skip_serializing_if = "Vec::is_empty")]
    pub missing_features: Vec<NodeFeature>,
    /// The taints that nodes are born with, whether or not they last.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub taints: Vec<NodeTaint>,
    /// The keys of the listed or recorded taints that nodes lose as they start.
    #[serde(rename = "startupTaints", skip_serializing_if = "BTreeSet::is_empty")]
    pub startup_taints: BTreeSet<String>,
    /// The keys that were startup taints until new nodes kept them, which may only have failed to start.
    #[serde(rename = "disputedTaints", skip_serializing_if = "BTreeSet::is_empty")]
    pub disputed_taints: BTreeSet<String>,
    /// The keys of the recorded taints that no source lists. They outlast this version until the next has had a node.
    #[serde(rename = "unlistedTaints", skip_serializing_if = "BTreeSet::is_empty")]
    pub unlisted_taints: BTreeSet<String>,
    /// When the newest node whose first taints are recorded was created.
    pub sampled: Option<Time>,
    /// That node has run a workload, which shows that it started properly.
    #[serde(rename = "hasServed", skip_serializing_if = "Not::not")]
    pub has_served: bool,
}

impl Definition {
    /// Whether a node of this age was launched from this version.
    pub(crate) fn made(&self, node_created: Time) -> bool {
        self.since.is_none_or(|since| node_created >= since)
    }

    pub(crate) fn add_taint(&mut self, taint: &Taint) {
        let new =
            NodeTaint { key: taint.key.to_string(), value: taint.value.to_string(), effect: taint.effect };
        match self.taints.iter().position(|known| Taint::from(known).is_same_as(taint)) {
            Some(index) => self.taints[index] = new,
            None if self.taints.len() < MAX_TAINTS => self.taints.push(new),
            None => {}
        }
    }
}
