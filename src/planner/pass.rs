//! The steps of a capacity pass. Each takes the result of the one before it, so their order cannot be mistaken:
//!
//! [`Surveyed`] -> [`PodsPlaced`] -> [`Pass`] -> [`Searched`] -> [`Decided`] -> [`Plan`]
//!
//! Room goes first to waiting pods, then to ProvisioningRequests, and last to swaps, rotations and headroom.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    GroupChange, Inputs, InterimMemory, Permit, Plan, PlannerMemory, StayReason, Unplaced, changes,
    clock::Clock,
    context::PassContext,
    draft::Draft,
    groups::GroupView,
    headroom::Headroom,
    history::{self, ChangeEntry},
    report, requests,
    requests::Requests,
    scale_down::{
        Budgets, Decisions, LazyUnboundPods, PermitReview, Repairs, RunningRotations, RunningSwaps, Search,
        leaving_nodes,
    },
    scale_up::{Explainer, HeldGangs, PodsToPlace, WaitingPods},
    stage::PassStage,
    steering::Nominations,
    timers::MemoryPart,
};
use crate::{
    api::{History, Time},
    model::{Node, Symbol},
};

/// The most pairs of a pod group and a node group that one pass gives a reason for.
const MAX_REASONS: usize = 50_000;

/// The groups are up to date, and the nodes to repair are chosen. Nothing is simulated yet.
struct Surveyed<'a> {
    context: PassContext<'a>,
    memory: &'a mut PlannerMemory,
    budgets: Budgets<'a>,
    repairs: Repairs<'a>,
    requests: Requests<'a>,
}

impl<'a> Surveyed<'a> {
    fn new(inputs: &'a Inputs<'a>, memory: &'a mut PlannerMemory) -> Self {
        memory.parts.begin_pass();
        let context = PassContext::new(inputs, memory);
        let (mut budgets, mut repairs) = (Budgets::new(&context), Repairs::default());
        repairs.select(PassStage::Active, &context, &mut budgets, &mut memory.parts.scale_down);
        let requests = Requests::review(&context, &mut memory.parts.requests);
        Self { context, memory, budgets, repairs, requests }
    }

    fn place_pods(self) -> PodsPlaced<'a> {
        let Self { context, memory, budgets, repairs, requests } = self;
        let mut held_gangs = HeldGangs::default();
        let (draft, waiting) = loop {
            let to_place = PodsToPlace {
                leaving: leaving_nodes(context.inputs),
                broken: repairs.nodes(),
                booked: requests.booked(),
                held_gangs: &held_gangs,
                is_handled_elsewhere: requests::awaits_request,
            };
            let mut draft = Draft::new(&context);
            let mut waiting = WaitingPods::place(to_place, &context, &mut draft, &mut memory.parts.scale_up);
            waiting.scale_up(PassStage::Active, &context, &mut draft);
            if !held_gangs.revise(&waiting, &context, &mut draft) {
                break (draft, waiting);
            }
        };
        PodsPlaced { surveyed: Self { context, memory, budgets, repairs, requests }, draft, waiting }
    }
}

/// The pending and displaced pods have been placed as far as possible, on existing and new nodes.
struct PodsPlaced<'a> {
    surveyed: Surveyed<'a>,
    draft: Draft<'a>,
    waiting: WaitingPods,
}

impl<'a> PodsPlaced<'a> {
    /// Finds room for ProvisioningRequests, for the swaps and rotations under way, and for headroom.
    fn reserve_room(self) -> Pass<'a> {
        let Self { surveyed, mut draft, waiting } = self;
        let Surveyed { context, memory, budgets, repairs, mut requests } = surveyed;
        requests.answer(PassStage::Active, &context, &mut draft, &mut memory.parts.requests);
        let mut headroom = Headroom::new(&context);
        headroom.fit(&context, &mut draft);
        let swaps = RunningSwaps::follow(&headroom, &context, &mut draft);
        let rotations = RunningRotations::follow(&context, &mut draft);
        headroom.keep(PassStage::Active, &context, &mut draft);
        let unbound = LazyUnboundPods::default();
        Pass {
            context,
            memory,
            draft,
            waiting,
            requests,
            headroom,
            budgets,
            repairs,
            swaps,
            rotations,
            unbound,
        }
    }
}

/// One cluster-wide capacity pass. It runs in two halves, so that scale-ups need not wait for the search for savings.
pub struct Pass<'a> {
    pub(super) context: PassContext<'a>,
    memory: &'a mut PlannerMemory,
    pub(super) draft: Draft<'a>,
    pub(super) waiting: WaitingPods,
    pub(super) requests: Requests<'a>,
    pub(super) headroom: Headroom<'a>,
    budgets: Budgets<'a>,
    repairs: Repairs<'a>,
    swaps: RunningSwaps<'a>,
    rotations: RunningRotations,
    unbound: LazyUnboundPods,
}

impl<'a> Pass<'a> {
    /// Updates each group's ledger and finds room for the waiting pods. Returns the changes for the groups' writers to
    /// make.
    pub fn scale_up(inputs: &'a Inputs<'a>, memory: &'a mut PlannerMemory) -> (Self, Vec<GroupChange>) {
        let pass = Surveyed::new(inputs, memory).place_pods().reserve_room();
        let change = |group: &GroupView<'_>| {
            changes::group_change(
                group,
                &pass.draft,
                pass.repairs.history(group),
                &pass.memory.parts.moves,
                inputs.now,
            )
        };
        let changes = pass.context.groups.iter().filter_map(change).collect();
        (pass, changes)
    }

    /// The nodes to nominate the waiting pods for. The next pass takes them among its inputs.
    pub fn nominations(&self) -> Nominations {
        self.waiting.nominations(&self.context, &self.draft)
    }

    /// Brings the history up to date with what this pass sees. `loaded` is when this leader read it.
    pub fn update_history(&self, history: &mut History, loaded: Time) {
        history::update(history, loaded, &self.context);
    }

    /// What the history is to say of one of this pass's changes, once its writer has made it.
    pub fn entry_for(&self, change: &GroupChange) -> Option<ChangeEntry> {
        let group = self.context.groups.iter().find(|group| group.cloud.id == change.group)?;
        Some(ChangeEntry::new(change, group, &self.draft, self.context.now()))
    }

    /// The memory for short passes that run while this pass concludes.
    pub fn interim_memory(&self) -> InterimMemory {
        InterimMemory::new(self.memory)
    }

    /// Ends the pass without a search for savings, and only decides whether the running removals may continue. Also
    /// returns when the next pass is due. Timers that only the search keeps running are reset.
    pub fn review_removals(mut self) -> (BTreeMap<Symbol, Arc<Permit>>, Option<Time>) {
        (self.permits(), finish(&self.context.clock, self.memory))
    }

    /// Decides on removals, plans the DryRun groups on top of the result, and builds the reports.
    pub fn conclude(mut self) -> Plan {
        // DryRun must leave no events on pods.
        let is_active = self.context.groups.planned_in(PassStage::Active).next().is_some();
        let plan = Plan {
            permits: self.permits(),
            unplaced: if is_active { self.explain(MAX_REASONS) } else { Vec::new() },
            pending_pods: self.waiting.pending_pods(),
            unplaced_pods: self.waiting.unplaced_pods(),
            ..Plan::default()
        };
        self.search().plan_dry_runs().report(plan)
    }

    /// Why pods get no node, for at most `most` pairs of a pod group and a node group.
    pub(super) fn explain(&mut self, most: usize) -> Vec<Unplaced> {
        Explainer { context: &self.context, draft: &mut self.draft }.unplaced(&self.waiting, most)
    }

    pub(super) fn search(mut self) -> Searched<'a> {
        let mut decisions = Decisions::default();
        self.search_in(PassStage::Active, &mut decisions).run();
        Searched { pass: self, decisions }
    }

    fn permits(&mut self) -> BTreeMap<Symbol, Arc<Permit>> {
        let Self { context, memory, draft, waiting, budgets, swaps, rotations, unbound, .. } = self;
        let memory = &mut memory.parts.scale_down;
        PermitReview { context, draft, waiting, unbound, swaps, rotations, budgets, memory }.permits()
    }

    fn search_in<'p>(&'p mut self, stage: PassStage, decisions: &'p mut Decisions) -> Search<'p, 'a> {
        let Self { context, memory, draft, waiting, budgets, repairs, swaps, unbound, .. } = self;
        let memory = &mut memory.parts.scale_down;
        Search { stage, context, draft, waiting, unbound, swaps, repairs, budgets, decisions, memory }
    }
}

/// Every decision for the Active groups is made.
pub(super) struct Searched<'a> {
    pub pass: Pass<'a>,
    pub decisions: Decisions,
}

impl<'a> Searched<'a> {
    /// Every reason for each node to stay, and not only the first.
    pub(super) fn all_reasons(&mut self) -> Vec<(Arc<Node>, Vec<StayReason>)> {
        self.pass.search_in(PassStage::Active, &mut self.decisions).all_reasons()
    }

    /// Plans the groups in DryRun on the same draft, from which nothing is ordered or removed any more.
    fn plan_dry_runs(self) -> Decided<'a> {
        let Self { mut pass, mut decisions } = self;
        let Pass { context, memory, draft, waiting, requests, headroom, budgets, repairs, .. } = &mut pass;
        waiting.add_dry_runs(context, draft);
        waiting.scale_up(PassStage::DryRun, context, draft);
        requests.answer(PassStage::DryRun, context, draft, &mut memory.parts.requests);
        headroom.keep(PassStage::DryRun, context, draft);
        budgets.add_dry_runs();
        repairs.select(PassStage::DryRun, context, budgets, &mut memory.parts.scale_down);
        pass.search_in(PassStage::DryRun, &mut decisions).run();
        Decided { pass, decisions }
    }
}

/// Every decision is made, for the groups in DryRun too.
struct Decided<'a> {
    pass: Pass<'a>,
    decisions: Decisions,
}

impl Decided<'_> {
    /// Completes `plan`, which holds the results that were taken before the DryRun groups were planned.
    fn report(self, mut plan: Plan) -> Plan {
        let Self { pass: Pass { context, memory, draft, waiting, requests, headroom, .. }, decisions } = self;
        plan.templates = report::templates(&context, &draft, &decisions);
        plan.costs = report::costs(&context.groups, &draft);
        plan.policies = report::policies(&context, &draft, &waiting, &decisions, &headroom, &plan);
        plan.replies = requests.into_replies().changes(context.inputs);
        plan.buffers = headroom.buffer_changes(context.inputs);
        decisions.write_to(&mut plan, &context);
        if let Some(moment) = context.inputs.other_autoscalers.next_expiry(context.now()) {
            context.clock.wake_at(moment);
        }
        plan.next_pass = finish(&context.clock, memory);
        plan
    }
}

/// Resets the timers that the pass did not keep running, and returns when the next pass is due.
fn finish(clock: &Clock, memory: &mut PlannerMemory) -> Option<Time> {
    memory.parts.end_pass(clock.now);
    clock.next_pass()
}
