//! Finds room for waiting pods: on the nodes that exist, on those on their way, then on new ones.
//!
//! [`WaitingPods`] does so for the pods that the cluster has. Any other step of a pass that needs room, for whatever
//! purpose, states a [`PlacementRequest`].

mod expansion;
mod explain;
mod gangs;
mod gather;
mod greedy;
mod mix;
mod placement;
mod pod_group;
mod price_scale;
mod request;
mod similar;
mod tier;
mod waiting;

pub(super) use self::{
    expansion::SearchOptions,
    explain::Explainer,
    gangs::HeldGangs,
    gather::PodsToPlace,
    placement::Placement,
    pod_group::{Need, needs_room},
    request::PlacementRequest,
    waiting::{RoomStatus, SCHEDULER_PATIENCE, WaitingPods},
};
