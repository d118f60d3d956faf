//! The devices that a node's DRA drivers will publish, for a node that does not exist yet.

use std::collections::BTreeMap;

use garde::Validate;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{
    Quantity,
    validation::{OBJECT_NAME, Pattern, object_name, require},
};

/// The most devices in one ResourceSlice.
pub(crate) const MAX_SLICE_DEVICES: u8 = 128;

static VERSION: Pattern =
    Pattern::new(r"^(0|[1-9][0-9]*)(\.(0|[1-9][0-9]*)){2}([-+][-+.0-9A-Za-z]+)?$", "8.0.0");

/// A number of identical devices that one DRA driver publishes for the node.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
pub struct NodeDevices {
    /// The name of the DRA driver that publishes the devices, such as
    /// gpu.nvidia.com.
    #[garde(custom(object_name), length(max = 63))]
    #[schemars(pattern(OBJECT_NAME))]
    pub driver: String,
    /// The number of identical devices that this entry describes on one node, from
    /// 1 to 128.
    #[garde(range(min = 1, max = 128))]
    pub count: u8,
    /// The attributes of each device, written as in a ResourceSlice, such as
    /// {type: {string: gpu}}. By default the devices have no attributes.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[garde(custom(few_entries), dive)]
    #[schemars(extend("maxProperties" = 32))]
    pub attributes: BTreeMap<String, DeviceAttribute>,
    /// The capacities of each device, such as {memory: 80Gi}. By default the
    /// devices have no capacities.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[garde(custom(few_entries))]
    #[schemars(extend("maxProperties" = 32))]
    pub capacity: BTreeMap<String, Quantity>,
}

fn few_entries<V>(map: &BTreeMap<String, V>, _: &()) -> garde::Result {
    require(map.len() <= 32, "must have at most 32 entries")
}

/// The value of a device's attribute. Set exactly one of string, int, bool and
/// version.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
#[schemars(extend("minProperties" = 1, "maxProperties" = 1))]
#[garde(allow_unvalidated)]
pub struct DeviceAttribute {
    /// The value of a device attribute that is a string, such as gpu.
    #[garde(custom(|_, _| require(self.has_one_value(), "set exactly one of string, int, bool and version")))]
    pub string: Option<String>,
    /// The value of a device attribute that is an integer.
    pub int: Option<i64>,
    /// The value of a device attribute that is true or false.
    pub bool: Option<bool>,
    /// The value of a device attribute that is a semantic version, such as 8.0.0.
    #[garde(inner(custom(VERSION.rule()), length(max = 64)))]
    #[schemars(pattern(VERSION.pattern), length(max = 64))]
    pub version: Option<String>,
}

impl DeviceAttribute {
    fn has_one_value(&self) -> bool {
        let set = [self.string.is_some(), self.int.is_some(), self.bool.is_some(), self.version.is_some()];
        set.into_iter().filter(|is_set| *is_set).count() == 1
    }
}
