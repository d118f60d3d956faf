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
    /// The node's allocatable resources, before DaemonSet pods take their share.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[garde(custom(qualified_keys))]
    #[schemars(transform = qualified_keys_schema)]
    pub allocatable: BTreeMap<String, Quantity>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[garde(custom(label_map))]
    #[schemars(transform = label_map_schema)]
    pub labels: BTreeMap<String, String>,
    /// Taints that stay on the node after it has started.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[garde(dive, length(max = 64))]
    pub taints: Vec<NodeTaint>,
    /// Taints that are removed once the node is usable. Pods need not tolerate them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[garde(dive, length(max = 64))]
    pub startup_taints: Vec<NodeTaint>,
    /// The most volumes that the node can attach, by CSI driver.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[garde(custom(qualified_keys))]
    #[schemars(transform = qualified_keys_schema)]
    pub volume_limits: BTreeMap<String, u16>,
    /// The devices that DRA drivers publish for the node in ResourceSlices. What a real node of the group has published replaces them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[garde(dive, length(max = 16))]
    pub devices: Vec<NodeDevices>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
pub struct NodeTaint {
    #[garde(custom(label_key))]
    #[schemars(pattern(LABEL_KEY))]
    pub key: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[garde(custom(label_value))]
    #[schemars(pattern(LABEL_VALUE))]
    pub value: String,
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
