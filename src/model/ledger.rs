//! What Tidegate stores of each group, so that a restart forgets no order, backoff or termination.

mod definition;
mod roll;
mod termination;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    ops::Not,
};

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

pub(crate) use self::definition::Definition;
pub(crate) use self::roll::{Declarations, Trial, TrialResult};
pub(crate) use self::termination::{Termination, TerminationState};
use super::{PriceList, ShapeId};
use crate::api::{LaunchRetry, Quantity, Time, to_the_second};

/// What Tidegate must remember of a group across restarts. It is stored as JSON in a ConfigMap.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Ledger {
    /// The UID of the template that adopted the group.
    pub template: String,
    /// The launch time of the newest instance that was there at adoption, by the provider's clock.
    pub inherited_until: Option<Time>,
    /// Open orders, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub orders: Vec<Order>,
    /// The last order never took effect, and no order has taken effect since.
    #[serde(skip_serializing_if = "Not::not")]
    pub lost_an_order: bool,
    pub last_scale_up: Option<Time>,
    /// A backoff is kept after its end, until an order succeeds, so that the next backoff is longer.
    pub launch_backoff: Option<Backoff>,
    /// Shapes that the scheduler would not put on the nodes ordered for them.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub shape_backoffs: BTreeMap<ShapeId, Backoff>,
    /// When other pods first took the nodes that were ordered for each shape. A second such miss backs the shape off.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub first_misses: BTreeMap<ShapeId, Time>,
    pub definition: Definition,
    pub declarations: Option<Declarations>,
    pub trial: Option<Trial>,
    /// The size as we last set it, where the provider records who sets it.
    pub size_set: Option<u32>,
    /// Another field manager has lowered a size that we set.
    pub reversal: Option<Reversal>,
    /// Our last lowering of the size, for as long as a higher size would count as its reversal.
    pub last_shrink: Option<Shrink>,
    /// Another field manager has raised a size that we lowered.
    pub shrink_reversal: Option<Reversal>,
    /// The last few hours' attempts to replace a broken node, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub repairs: Vec<RepairRecord>,
    /// The group is atomic, and only part of its order came, so the group is being emptied.
    #[serde(skip_serializing_if = "Not::not")]
    pub incomplete: bool,
    /// The pause after an [unplanned scale-up](Order::is_unplanned). It is kept so that the next pause is longer.
    #[serde(rename = "overspill")]
    pub unplanned_pause: Option<Backoff>,
    /// The UIDs of the nodes of unplanned scale-ups. These nodes stay until the pause ends.
    #[serde(rename = "overspillNodes", skip_serializing_if = "BTreeSet::is_empty")]
    pub unplanned_nodes: BTreeSet<String>,
    /// The pause in swaps for savings after a swap that needed an unplanned scale-up. It is kept after its end too.
    pub swap_pause: Option<Backoff>,
    /// The digests of the instances that have had no node since their launch. Only these are ended for having no node.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub unregistered: BTreeSet<String>,
    /// The digests of the instances that have had a node, and are young enough to be taken for booting.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub registered: BTreeSet<String>,
    /// The last call to end a machine, until a pass has seen that the named machine is going.
    pub termination: Option<Termination>,
    pub footprint: Option<Footprint>,
    /// The cloud's prices for the group, as of their last large move.
    pub prices: Option<PriceList>,
}

/// What the group takes of its policy's limits, for a leader that cannot read the group or its template.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Footprint {
    pub template: String,
    pub policy: String,
    pub nodes: u32,
    /// The allocatable resources of a new node.
    pub each: BTreeMap<String, Quantity>,
    /// The sum of what the larger nodes have beyond `each`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub extra: BTreeMap<String, Quantity>,
}

/// One resize, recorded before the provider is called.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Order {
    pub before: u32,
    pub wanted: u32,
    pub at: Time,
    /// Whether the provider is known to have taken the order.
    pub confirmed: bool,
    /// The creation time of the newest pod that the order is for. The order serves no later pod.
    pub newest_pod: Option<Time>,
    /// The pods meant for each node. An order may have more nodes than layouts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub layouts: Vec<Layout>,
    /// How many of the order's nodes are to replace other nodes.
    pub replacements: Option<u32>,
    /// The order is an unplanned scale-up: pods that we moved to save money did not all find the planned room.
    #[serde(rename = "makesUp", default, skip_serializing_if = "Not::not")]
    pub is_unplanned: bool,
}

impl Order {
    pub fn nodes(&self) -> u32 {
        self.wanted.saturating_sub(self.before)
    }
}

/// A number of nodes, each meant for the same pods.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Layout {
    pub nodes: u32,
    pub pods: BTreeMap<ShapeId, u32>,
    /// The zone that the nodes are expected in, if their group spans several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub zone: Option<String>,
}

/// A pause that grows with each failure.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Backoff {
    pub failures: u32,
    /// When the last failure happened.
    pub at: Time,
    pub until: Time,
    pub message: String,
}

impl Backoff {
    /// Counts a failure. A failure during the pause is part of the one that began the pause.
    pub fn after(previous: Option<&Self>, message: String, retry: &LaunchRetry, now: Time) -> Self {
        if let Some(running) = previous.filter(|previous| previous.is_active(now)) {
            return running.clone();
        }
        let failures = previous.map_or(0, |previous| previous.failures).saturating_add(1);
        Self { failures, at: now, until: now + retry.delay(failures), message }
    }

    pub(crate) fn is_active(&self, now: Time) -> bool {
        now < self.until
    }
}

impl fmt::Display for Backoff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "backing off until {}: {}", to_the_second(self.until), self.message)
    }
}

/// A size that we have lowered. It is kept only where the provider records who sets the size.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub struct Shrink {
    pub size: u32,
    pub at: Time,
}

/// Another field manager has taken back a size that we set.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Reversal {
    pub manager: String,
    /// The size that the manager set.
    pub size: u32,
    pub at: Time,
    /// The manager has set the same size before, so it is expected to do so again.
    pub repeated: bool,
    /// The template's generation at the time. A new generation gives the group another try.
    pub generation: i64,
}

/// One attempt to replace a broken node.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RepairRecord {
    /// The node's UID and the time of its diagnosis, which together name the attempt.
    pub node: String,
    pub diagnosed: Time,
    pub at: Time,
    /// The node was broken from its start, or has been tried before, so replacing may not be helping.
    pub is_suspect: bool,
    /// The template's generation at the time. A new generation gives the group another try.
    pub generation: i64,
}
