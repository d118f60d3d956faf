//! The description of a node that does not exist yet: its size, labels and taints.

use std::{collections::BTreeMap, fmt, str::FromStr};

use garde::Validate;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    NodeDevices, Quantity,
    validation::{
        LABEL_KEY, LABEL_VALUE, is_label_key, is_label_value, label_key, label_map, label_map_schema,
        label_value, qualified_keys, qualified_keys_schema,
    },
};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
#[serde(rename_all = "camelCase", default)]
pub struct NodeDescription {
    /// The node's allocatable resources, such as {cpu: "4", memory: 15Gi}. Do not
    /// subtract the requests of DaemonSet pods.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[garde(custom(qualified_keys))]
    #[schemars(transform = qualified_keys_schema)]
    pub allocatable: BTreeMap<String, Quantity>,
    /// The labels that the node will have, such as {pool: gpu}. List the labels
    /// that pods select on, so that a group without nodes can grow for those pods.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[garde(custom(label_map))]
    #[schemars(transform = label_map_schema)]
    pub labels: BTreeMap<String, String>,
    /// The taints that stay on the node after startup. Tidegate adds such a node
    /// only for pods that tolerate the taints.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[garde(dive, length(max = 64))]
    pub taints: Vec<NodeTaint>,
    /// The taints that a new node has only while starting, and that another program
    /// then removes. The node counts as usable once these taints are gone. Pods
    /// need not tolerate them to cause a scale-up.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[garde(dive, length(max = 64))]
    pub startup_taints: Vec<NodeTaint>,
    /// The maximum number of volumes that the node can attach, by CSI driver name,
    /// such as {ebs.csi.aws.com: 25}. If no limit is known, Tidegate assumes that a
    /// new node can attach any number.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[garde(custom(qualified_keys))]
    #[schemars(transform = qualified_keys_schema)]
    pub volume_limits: BTreeMap<String, u16>,
    /// The devices that Dynamic Resource Allocation (DRA) drivers will publish for
    /// the node in ResourceSlices. Once a real node of the group has published a
    /// driver's devices, Tidegate expects the published devices instead.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[garde(dive, length(max = 16))]
    pub devices: Vec<NodeDevices>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
pub struct NodeTaint {
    /// The key of the taint, such as nvidia.com/gpu.
    #[garde(custom(label_key))]
    #[schemars(pattern(LABEL_KEY))]
    pub key: String,
    /// The value of the taint. The default is an empty value.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[garde(custom(label_value))]
    #[schemars(pattern(LABEL_VALUE))]
    pub value: String,
    /// The effect of the taint on pods that do not tolerate it: NoSchedule,
    /// PreferNoSchedule or NoExecute.
    #[garde(skip)]
    pub effect: TaintEffect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize, JsonSchema)]
pub enum TaintEffect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

impl FromStr for TaintEffect {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "NoSchedule" => Ok(Self::NoSchedule),
            "PreferNoSchedule" => Ok(Self::PreferNoSchedule),
            "NoExecute" => Ok(Self::NoExecute),
            _ => Err(format!("{text:?} is not NoSchedule, PreferNoSchedule or NoExecute")),
        }
    }
}

impl fmt::Display for TaintEffect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// Reads `key[=value]:Effect`, as kubectl does.
impl FromStr for NodeTaint {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let malformed = || format!("{text:?} is not a taint: write key=value:Effect or key:Effect");
        let (label, effect) = text.rsplit_once(':').ok_or_else(malformed)?;
        let (key, value) = label.split_once('=').unwrap_or((label, ""));
        if !is_label_key(key) || !is_label_value(value) {
            return Err(malformed());
        }
        Ok(Self { key: key.into(), value: value.into(), effect: effect.parse()? })
    }
}
