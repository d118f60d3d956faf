//! What a pass decides.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::Arc,
};

use rustc_hash::FxHashSet;

use super::{BufferReply, EvictionRules, GroupCost, PolicyReport, StayReason, TemplateReport};
use crate::{
    api::{Interruption, LaunchRetry, PlannedSuccessors, RemovalRecord, Time},
    model::{GroupId, Ledger, Node, Order, Pod, ProvisioningRequest, Symbol},
};

/// One change for a group's writer, which stores the ledger and then calls the provider.
#[derive(Clone, Debug)]
pub struct GroupChange {
    pub group: GroupId,
    pub template: String,
    /// The ledger that the pass read. The change is dropped if the stored ledger differs from it by now.
    pub based_on: Arc<Ledger>,
    pub ledger: Ledger,
    pub action: Option<Action>,
    /// Events to record on the template once the ledger is stored.
    pub notices: Vec<Notice>,
}

impl GroupChange {
    /// The ledger to store before the provider is called, including the new order.
    pub fn intent(&self) -> Ledger {
        let mut ledger = self.ledger.clone();
        if let Some(Action::Grow { order, .. }) = &self.action {
            ledger.orders.push(order.clone());
        }
        ledger
    }
}

#[derive(Clone, Debug)]
pub enum Action {
    Grow {
        order: Order,
        pods: Vec<Arc<Pod>>,
        retry: LaunchRetry,
        /// The order must bring the group to exactly the wanted size.
        is_atomic: bool,
    },
    /// Lowers the size, to cancel machines that were never launched.
    Cancel { size: u32 },
    /// Terminates instances that never became nodes.
    End(Vec<InstanceToEnd>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct InstanceToEnd {
    pub instance: String,
    /// Whether to keep the group's size, so that the provider launches a replacement.
    pub replace: bool,
}

/// A warning about a group.
#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    pub reason: &'static str,
    pub message: String,
}

#[derive(Debug, Default)]
pub struct Plan {
    pub removals: Vec<NewRemoval>,
    /// For each node that is already being removed: whether the removal may continue.
    pub permits: BTreeMap<Symbol, Arc<Permit>>,
    pub soft_taints: Vec<SoftTaintChange>,
    /// Why each node of an Active group that is not being removed stays.
    pub stays: Vec<(Arc<Node>, StayReason)>,
    /// Why each repair candidate, in any group, is not being replaced yet.
    pub repairs: BTreeMap<Symbol, StayReason>,
    /// The nodes whose machines the provider is terminating.
    pub ending: BTreeSet<Symbol>,
    pub unplaced: Vec<Unplaced>,
    /// The updates for ProvisioningRequests, by `namespace/name`. A request that needs none is absent.
    pub replies: BTreeMap<String, RequestReply>,
    /// The same for CapacityBuffers.
    pub buffers: BTreeMap<String, BufferReply>,
    pub pending_pods: u32,
    pub unplaced_pods: u32,
    pub costs: Vec<GroupCost>,
    pub policies: BTreeMap<String, PolicyReport>,
    pub templates: BTreeMap<String, Arc<TemplateReport>>,
    /// When the passing of time alone will next change the plan.
    pub next_pass: Option<Time>,
}

#[derive(Clone, Debug)]
pub struct NewRemoval {
    pub node: Arc<Node>,
    pub removal_record: RemovalRecord,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Permit {
    pub node_uid: String,
    pub verdict: Verdict,
    pub rules: EvictionRules,
    pub min_size: u32,
    /// The cloud is taking the node away, which overrides the removal's original reason.
    pub is_interrupted: bool,
    /// The node's notice. A later one changes the permit, and so wakes a removal that had nothing left to do.
    pub notice: Option<Box<Interruption>>,
    /// In a roll's trial: the UID of the one pod that may be evicted without a successor.
    pub next_in_trial: Option<Arc<str>>,
    /// Whether the machine may be terminated. This is false while other nodes of its atomic group are still being
    /// drained.
    pub may_end: bool,
    /// The UIDs of the pods that the pass saw on the node. No room has been found for any other pod.
    pub pods: FxHashSet<Arc<str>>,
    /// Where the successors of those pods have room.
    pub successors: PlannedSuccessors,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Proceed,
    Hold(&'static str),
    /// A hold that may take long, such as for a pod that must finish by itself. The node's events give its cause even
    /// before the drain begins.
    ReportedHold(String),
    CallOff(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct RequestReply {
    /// The request as the pass read it.
    pub request: Arc<ProvisioningRequest>,
    pub conditions: Vec<RequestCondition>,
    /// The request was provisioned or failed long ago, and is to be deleted.
    pub is_obsolete: bool,
}

/// A condition of a ProvisioningRequest or a CapacityBuffer.
#[derive(Clone, Debug, PartialEq)]
pub struct RequestCondition {
    pub kind: &'static str,
    pub holds: bool,
    pub reason: &'static str,
    pub message: String,
}

impl RequestCondition {
    pub(super) fn new(kind: &'static str, holds: bool, reason: &'static str, message: impl ToString) -> Self {
        const MAX_MESSAGE_BYTES: usize = 2000;
        let mut message = message.to_string();
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        Self { kind, holds, reason, message }
    }
}

/// Adds the soft taint, which steers new pods away, to an unneeded node, or removes it.
#[derive(Clone, Debug)]
pub struct SoftTaintChange {
    pub node: Arc<Node>,
    pub unneeded: bool,
}

/// Interchangeable pods that get no new node, and why.
#[derive(Clone, Debug)]
pub struct Unplaced {
    pub pods: Vec<Arc<Pod>>,
    /// Why each group adds no node, by group name.
    pub reasons: BTreeMap<String, String>,
    /// An explanation that applies to every group.
    pub remark: Option<String>,
}

impl Unplaced {
    /// Each reason with the groups that share it, starting with the reason that the fewest share.
    pub(crate) fn by_reason(&self) -> Vec<(&str, Vec<&str>)> {
        let mut by_reason = BTreeMap::<&str, Vec<&str>>::new();
        self.reasons.iter().for_each(|(group, reason)| by_reason.entry(reason).or_default().push(group));
        let mut shared: Vec<_> = by_reason.into_iter().collect();
        shared.sort_by_key(|(_, groups)| groups.len());
        shared
    }
}

/// Groups that share a reason are listed together, because an event or a condition has little room.
impl fmt::Display for Unplaced {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reasons = self.by_reason().into_iter().map(|(reason, groups)| match groups.split_at_checked(5) {
            Some((first, rest)) if !rest.is_empty() => {
                format!("{} and {} more: {reason}", first.join(", "), rest.len())
            }
            _ => format!("{}: {reason}", groups.join(", ")),
        });
        f.write_str(&Vec::from_iter(self.remark.clone().into_iter().chain(reasons)).join("; "))
    }
}
