//! The compact cluster that decisions read, and conversion into it.

mod cluster;
mod daemons;
pub mod decode;
mod digest;
mod group;
mod labels;
mod ledger;
mod node;
mod pod;
mod resources;
mod shape;
mod storage;
mod symbol;
mod taint;
mod whereabouts;

pub use cluster::{Change, Cluster, DisruptionBudget, Site};
pub use digest::digest;
pub use group::{Fault, Group, GroupId, Instance, InstanceState};
pub use labels::{Labels, Operator, Requirement, Selector};
pub use ledger::{Backoff, Definition, Layout, Ledger, Order, Reversal};
pub use node::{Node, Readiness};
pub use pod::{Handling, Identity, Owner, OwnerKind, Pod, Protection, Role, SafeToEvict, Scheduling};
pub use resources::{Resource, Resources};
pub use shape::{HostPort, NodeFilter, NodeTerm, PodSelector, PodTerm, Shape, ShapeId, Spread};
pub use storage::{
    Attachment, Capacity, Claim, Disk, Drivers, InlineDisk, Mount, Reach, Request, Storage, StorageClass,
    Vacancy, Volume, VolumeTraits,
};
pub use symbol::{Interned, Symbol};
pub use taint::{Taint, Toleration};
pub use whereabouts::Whereabouts;
