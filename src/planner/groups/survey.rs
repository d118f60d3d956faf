//! Brings each group's ledger up to date with what its provider and the cluster show.

use rustc_hash::FxHashSet;

use super::{
    GroupIndex, Groups, atomic,
    config::GroupConfig,
    devices,
    drift::{self, Drift, PendingDaemons},
    expected::ExpectedNode,
    failures::Failures,
    health::ClusterHealth,
    inventory::{Inventory, MachineState},
    learning,
    lookup::NodeLookup,
    orders,
    orders::OpenOrders,
    outdated,
    prices::GroupPrices,
    registration, repairs, rivals, settling, taints, termination,
    trial::TrialReview,
    unplanned,
    update::GroupUpdate,
    usage,
    usage::Usage,
    view::GroupView,
};
use crate::{
    api::{Interruption, InterruptionCause, Mode, RemovalReason, Urgency, names},
    model::{Node, Symbol},
    planner::{
        Inputs,
        clock::Clock,
        index::IndexVec,
        memory::{GroupMemory, MoveMemory},
        ownership::Owned,
        stage::PassStage,
    },
};

/// A group whose machines are counted. Its failures and orders can be judged only once all groups have come this far.
struct CountedGroup<'a> {
    config: GroupConfig<'a>,
    update: GroupUpdate,
    machines: Inventory<'a>,
    expected: ExpectedNode,
    usage: Usage,
}

/// A view of each group whose template has a policy, and the health of the cluster.
pub(in crate::planner) fn survey<'a>(
    owned: &[Owned<'a>],
    inputs: &'a Inputs<'a>,
    clock: &Clock,
    memory: &mut GroupMemory,
    moves: &mut MoveMemory,
) -> (Groups<'a>, ClusterHealth) {
    let (lookup, nominated) = (NodeLookup::new(inputs.cluster, owned), inputs.nominations.values().collect());
    let daemons = PendingDaemons::find(inputs.cluster);
    let mut survey = GroupSurvey { inputs, lookup, nominated, daemons, clock, memory };
    let configs = owned.iter().filter_map(|owned| GroupConfig::new(*owned, inputs));
    let counted: Vec<_> = configs.map(|config| survey.count(config)).collect();
    let ledgers = counted.iter().map(|group| (&group.config, &group.update.ledger));
    let unread_usage = usage::of_unread(inputs, owned, ledgers, &survey.lookup);
    let health = ClusterHealth::of(&starting_nodes(&counted), inputs.cluster);
    let is_swapping = counted.iter().any(|group| orders::replacements(&group.update.ledger) > 0)
        && inputs
            .cluster
            .nodes()
            .any(|(node, _)| inputs.tentative_reason(node) == Some(RemovalReason::Replaced));
    let mut views = IndexVec::default();
    for group in counted {
        views.push(survey.judge(group, views.next_index(), health, is_swapping));
    }
    rivals::compare_prices(&mut views, clock);
    unplanned::note_moves(inputs, moves);
    unplanned::pause_swaps(&mut views, clock, moves);
    (Groups { views, unread_usage }, health)
}

fn starting_nodes<'a>(groups: &[CountedGroup<'a>]) -> Vec<&'a Node> {
    // A group in DryRun must not decide whether an Active one may shrink.
    let stage = PassStage::first(groups.iter().any(|group| group.config.mode == Mode::Active));
    let seen = groups.iter().filter(|group| stage.sees(group.config.mode));
    seen.flat_map(|group| group.machines.nodes_in(MachineState::Starting)).map(|node| &**node).collect()
}

/// Whether the cloud wants the node's machine back, and so is short of that kind.
fn is_being_reclaimed(node: &Node, inputs: &Inputs<'_>) -> bool {
    let is_spot = |notice: &Interruption| {
        matches!(notice.cause, InterruptionCause::Spot | InterruptionCause::RebalanceRecommendation)
            && notice.urgency(inputs.now) != Urgency::Lapsed
    };
    node.interruption.as_deref().map_or_else(|| node.has_taint(names::SPOT_TAINT), is_spot)
}

struct GroupSurvey<'s, 'a> {
    inputs: &'a Inputs<'a>,
    lookup: NodeLookup<'a>,
    nominated: FxHashSet<&'a Symbol>,
    daemons: PendingDaemons<'a>,
    clock: &'s Clock,
    memory: &'s mut GroupMemory,
}

impl<'a> GroupSurvey<'_, 'a> {
    /// The steps that need no other group.
    fn count(&mut self, config: GroupConfig<'a>) -> CountedGroup<'a> {
        let (clock, mut update) = (self.clock, GroupUpdate::new(&config));
        learning::follow_definition(&config, &mut update.ledger, clock.now);
        repairs::forget_old(&config, &mut update.ledger, clock.now);
        unplanned::forget_old(&mut update.ledger, clock.now);
        orders::confirm_orders(&config, &mut update, clock);
        termination::follow(&config, &mut update, clock);
        let mut machines =
            Inventory::take(&config, &mut update, &self.lookup, self.inputs, clock, self.memory);
        registration::follow(&config, &mut machines, &mut update.ledger, clock.now, self.memory);
        if machines.nodes().next().is_none() {
            learning::forget_doubtful(&mut update.ledger.definition, clock);
        }
        taints::follow(&config, &mut machines, &mut update.ledger.definition, self.inputs.cluster, clock);
        drift::follow_declarations(&config, &machines, &mut update.ledger, clock.now);
        devices::follow(&config, &mut machines, &mut update, self.inputs.cluster, clock);
        atomic::follow_rollback(&config, &machines, &mut update.ledger, clock);
        let expected = ExpectedNode::of(&config, &machines, &mut update, self.inputs.cluster, clock.now);
        let usage =
            usage::measure(&config, &machines, &expected, &self.inputs.cluster.devices, &mut update.ledger);
        CountedGroup { config, update, machines, expected, usage }
    }

    /// The steps that depend on the whole cluster's health, and on whether any swap is under way.
    fn judge(
        &mut self,
        group: CountedGroup<'a>,
        index: GroupIndex,
        health: ClusterHealth,
        is_swapping: bool,
    ) -> GroupView<'a> {
        let CountedGroup { config, mut update, machines, mut expected, usage } = group;
        let prices = GroupPrices::of(&config, &machines, &expected.hardware(), &mut update.ledger);
        expected.price = prices.latest;
        let (cluster, clock) = (self.inputs.cluster, self.clock);
        let drift = Drift::new(&machines, &update.ledger, &expected, &self.daemons, cluster, clock);
        let outdated = outdated::find(&config, &machines, &drift, clock);
        let trial = TrialReview {
            config: &config,
            machines: &machines,
            outdated: &outdated,
            inputs: self.inputs,
            clock,
        }
        .follow(&mut update.ledger, self.memory);
        let is_being_reclaimed = machines.nodes().any(|(node, _)| is_being_reclaimed(node, self.inputs));
        Failures { config: &config, machines: &machines, update: &mut update, clock }.handle(
            &self.lookup,
            health,
            self.memory,
        );
        let arrivals = OpenOrders {
            config: &config,
            machines: &machines,
            zones: expected.zones.as_ref(),
            nominated: &self.nominated,
            update: &mut update,
            inputs: self.inputs,
            clock,
            memory: self.memory,
        }
        .follow(is_swapping);
        let GroupUpdate { ledger, mut problems, removals_stopped, action, notices } = update;
        let advice = config.cloud.before_unsetting_size.as_ref();
        problems.extend(advice.map(|step| format!("before replicas is left out of its manifest, {step}")));
        let min_size = config.min_size_with(&ledger);
        GroupView {
            index,
            is_settling: settling::is_settling(&config, self.inputs, clock),
            config,
            min_size,
            expected,
            prices,
            machines,
            arrivals,
            outdated,
            trial,
            is_being_reclaimed,
            ledger,
            problems,
            usage,
            removals_stopped,
            action,
            notices,
        }
    }
}
