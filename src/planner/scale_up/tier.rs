//! Which groups of one tier could take which of the waiting pods. A tier is the groups with the same policy and
//! priority.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    placement::Placement,
    pod_group::{Need, PodGroup, PodGroupIndex},
    price_scale::PriceScale,
    similar::link_similar,
};
use crate::{
    api::{AutoscalingPolicy, Strategy, Time, names},
    model::{Interned, Resource, Resources},
    planner::{
        clock::Clock,
        draft::Draft,
        groups::{GroupIndex, GroupView, Zones},
        index::{IndexVec, typed_index},
    },
    simulator::{Demand, Misfit, NewNode},
};

/// A price floor, which keeps nodes that cost nothing comparable.
const MIN_PRICE: f64 = 1e-9;
/// A node's devices are not tried with more pods than this.
const MAX_PODS_PER_NODE: i64 = 256;

typed_index! {
    /// An option's index in its [`Tier`].
    OptionIndex
}

typed_index! {
    /// The index of some [`EligiblePods`] in their [`Tier`].
    EligibleIndex
}

typed_index! {
    /// A class of pods in a [`Tier`]. Pods that differ only in size share one.
    ClassIndex
}

/// The groups of one policy and priority that may grow, and the pods that they compete for.
pub(super) struct Tier<'g> {
    pub policy: &'g AutoscalingPolicy,
    pub strategy: Strategy,
    scale: PriceScale<'g>,
    pub options: IndexVec<OptionIndex, ExpansionOption<'g>>,
    /// The pod groups that fit at least one option.
    pub eligible: IndexVec<EligibleIndex, EligiblePods>,
    /// Whether each class of pod fits each option, indexed by class and then by option.
    pub fits: IndexVec<ClassIndex, IndexVec<OptionIndex, Fit>>,
}

/// A group that may grow.
pub(super) struct ExpansionOption<'g> {
    pub group: &'g GroupView<'g>,
    pub node: &'g NewNode,
    /// The group's steady price, on the tier's [scale](PriceScale).
    pub price: f64,
    /// The group's levelled price on the same scale, which decides whether it is similar to another.
    pub levelled_price: f64,
    /// How many nodes the group may still add.
    pub max_nodes: u32,
    /// The similar options, whose sizes are balanced with this one's.
    pub similar: Vec<OptionIndex>,
    /// How many pods with each demand a new node's devices can serve.
    pub device_room: FxHashMap<Interned<Demand>, usize>,
}

impl ExpansionOption<'_> {
    pub(super) fn allocatable(&self) -> &Resources {
        &self.node.node().allocatable
    }

    /// The resources that DaemonSet pods leave on a new node.
    pub(super) fn available(&self) -> &Resources {
        self.node.available()
    }

    /// How many of these pods a new node has the resources and the devices for.
    pub(super) fn room_for(&self, pods: &PodGroup) -> usize {
        let by_devices = pods.rules.devices().and_then(|it| self.device_room.get(it)).copied();
        pods.sample().shape.requests.times_within(self.available()).min(by_devices.unwrap_or(usize::MAX))
    }
}

/// The pods of one pod group that a node may be added for.
pub(super) struct EligiblePods {
    pub pod_group: PodGroupIndex,
    /// How many of the group's pods, placed or not, are old enough for a new node.
    count: usize,
    pub class: ClassIndex,
}

impl EligiblePods {
    /// How many of the pods still need a node.
    pub(super) fn unplaced(&self, placement: &Placement) -> usize {
        self.count.saturating_sub(placement.pod_groups[self.pod_group].placed_count())
    }
}

/// Pods that every new node either all accepts or all rejects, ignoring their size.
struct Class {
    sample: PodGroupIndex,
    /// The groups that are not to grow for these pods.
    closed: Vec<GroupIndex>,
}

/// Whether a new node would take a class of pod, ignoring the pod's size.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Fit {
    Never,
    /// The pod fits once a pod that it has affinity to is placed.
    AfterOthers,
    /// The pod fits once other topology domains have caught up.
    InTurn,
    /// The group spans zones, and the pod has a rule by which it may fit any of them, in turn.
    ByZone,
    /// The group spans zones, and some of them rule the pod out.
    InSomeZones,
    Now,
}

impl From<Result<(), Misfit>> for Fit {
    fn from(verdict: Result<(), Misfit>) -> Self {
        match verdict {
            Ok(()) => Self::Now,
            Err(Misfit::Spread) => Self::InTurn,
            Err(misfit) if misfit.may_pass_later() => Self::AfterOthers,
            Err(_) => Self::Never,
        }
    }
}

impl Fit {
    /// Combines how the pods fit a new node in each of a group's zones.
    fn across(zones: &Zones, fits: &[Self], pods: &PodGroup, is_last_round: bool) -> Self {
        let is_uniform = fits.iter().all(|fit| *fit == fits[0]);
        if is_uniform && (fits[0] == Self::Never || !zones.are_domains_of(pods.sample())) {
            return fits[0];
        }
        // A node in the wrong zone is wasted. No saving is worth that risk, and any surer group comes first.
        match (pods.need, fits.contains(&Self::Never)) {
            (Need::Optional, _) => Self::Never,
            (_, true) if is_last_round => Self::InSomeZones,
            (_, true) => Self::Never,
            (_, false) => Self::ByZone,
        }
    }
}

impl<'g> Tier<'g> {
    /// The options and pods of a tier. `None` if these groups can take none of the waiting pods.
    pub(super) fn new(
        members: &[&'g GroupView<'g>],
        is_last_round: bool,
        strategy: Option<Strategy>,
        placement: &Placement,
        draft: &mut Draft<'_>,
        clock: &Clock,
    ) -> Option<Self> {
        let policy = members.first()?.policy;
        let (mut eligible, classes) = eligible_pods(members, is_last_round, placement, clock);
        let mut tier = Self {
            policy,
            strategy: strategy.unwrap_or(policy.spec.scale_up.strategy),
            scale: PriceScale::new(members),
            options: IndexVec::default(),
            eligible: IndexVec::default(),
            fits: classes.map(|_| IndexVec::default()),
        };
        for group in members.iter().filter(|_| !eligible.is_empty()) {
            tier.add_option(group, &classes, is_last_round, placement, draft, clock.now);
        }
        eligible.retain(|pods| tier.options.indexes().any(|option| tier.suits(pods, option, placement)));
        tier.eligible = eligible;
        if tier.eligible.is_empty() {
            return None;
        } else if policy.spec.scale_up.balance_similar_groups {
            link_similar(&mut tier.options);
        }
        Some(tier)
    }

    /// Makes the group an option, unless it may not grow.
    fn add_option(
        &mut self,
        group: &'g GroupView<'g>,
        classes: &IndexVec<ClassIndex, Class>,
        is_last_round: bool,
        placement: &Placement,
        draft: &mut Draft<'_>,
        now: Time,
    ) {
        let Some(node) = group.expected.node.as_ref().filter(|_| draft.resize_blocker(group, now).is_none())
        else {
            return;
        };
        let mut fits_on = |new: &NewNode| -> IndexVec<ClassIndex, Fit> {
            draft.with_new_node(new, |draft, host| {
                classes.map(|class| {
                    let sample = &placement.pod_groups[class.sample];
                    let verdict = draft.simulation.check_kind(&sample.waiting()[0], &sample.rules, host);
                    if class.closed.contains(&group.index) { Fit::Never } else { verdict.into() }
                })
            })
        };
        let by_zone: Vec<_> = group.expected.in_each_zone().iter().map(&mut fits_on).collect();
        for (index, class) in classes.enumerate() {
            self.fits[index].push(match &group.expected.zones {
                Some(zones) => {
                    let fits: Vec<_> = by_zone.iter().map(|fits| fits[index]).collect();
                    Fit::across(zones, &fits, &placement.pod_groups[class.sample], is_last_round)
                }
                None => by_zone[0][index],
            });
        }
        let mut device_room = FxHashMap::default();
        let demands = classes.iter().filter_map(|class| placement.pod_groups[class.sample].rules.devices());
        let most = node.available().get(&Resource::Pods).clamp(0, MAX_PODS_PER_NODE) as usize;
        for new in group.expected.in_each_zone().iter().filter(|_| demands.clone().next().is_some()) {
            draft.with_new_node(new, |draft, host| {
                let mut seen = FxHashSet::default();
                for demand in demands.clone().filter(|it| seen.insert(*it)) {
                    let room = device_room.entry(demand.clone()).or_default();
                    *room = draft.simulation.room_in_devices(demand, host, most).max(*room);
                }
            });
        }
        let factor = self.scale.factor(&group.prices);
        self.options.push(ExpansionOption {
            group,
            node,
            price: (group.prices.steady * factor).max(MIN_PRICE),
            levelled_price: group.prices.levelled * factor,
            max_nodes: group.max_size.unwrap_or(0).saturating_sub(draft.planned_size(group)),
            similar: Vec::new(),
            device_room,
        });
    }

    /// The pod groups that have eligible pods.
    pub(crate) fn pod_groups<'p>(&self, placement: &'p Placement) -> impl Iterator<Item = &'p PodGroup> {
        self.eligible.iter().map(|pods| &placement.pod_groups[pods.pod_group])
    }

    /// Whether the option's node can take such a pod, now or after other pods are placed.
    pub(super) fn suits(&self, pods: &EligiblePods, option: OptionIndex, placement: &Placement) -> bool {
        self.fits[pods.class][option] != Fit::Never
            && placement.pod_groups[pods.pod_group]
                .sample()
                .shape
                .requests
                .fits_within(self.options[option].available())
    }

    /// If some pods must share a node with others, narrows the tier to both kinds of pod and returns true. A mix would
    /// plan for them separately.
    pub(crate) fn keep_companions(&mut self, placement: &Placement) -> bool {
        let pod_groups = self.pod_groups(placement);
        let needs_companion = |pod_group: &PodGroup| {
            pod_group.sample().shape.affinity.iter().any(|term| term.topology_key.as_str() == names::HOSTNAME)
        };
        let dependents: FxHashSet<_> = pod_groups
            .filter(|pod_group| needs_companion(pod_group))
            .map(|pod_group| &pod_group.rules)
            .collect();
        self.eligible.retain(|eligible_pods| {
            let pod_group = &placement.pod_groups[eligible_pods.pod_group];
            dependents.is_empty()
                || needs_companion(pod_group)
                || dependents.iter().any(|other| pod_group.rules.attracts(other))
        });
        !dependents.is_empty()
    }

    /// Roughly how many of the waiting pods the whole group would take.
    pub(crate) fn pods_taken_by_whole(&self, option: OptionIndex, placement: &Placement) -> usize {
        let nodes = self.options[option].max_nodes as usize;
        let fitting = self.eligible.iter().filter(|pods| {
            matches!(self.fits[pods.class][option], Fit::Now | Fit::ByZone | Fit::InSomeZones)
        });
        let taken = fitting.map(|pods| {
            self.options[option]
                .room_for(&placement.pod_groups[pods.pod_group])
                .saturating_mul(nodes)
                .min(pods.unplaced(placement))
        });
        taken.sum()
    }
}

/// The unplaced pods for which the members' policy allows a new node, and their classes.
fn eligible_pods(
    members: &[&GroupView<'_>],
    is_last_round: bool,
    placement: &Placement,
    clock: &Clock,
) -> (IndexVec<EligibleIndex, EligiblePods>, IndexVec<ClassIndex, Class>) {
    let (policy, now) = (&members[0].policy.spec.scale_up, clock.now);
    let failed: Vec<_> = members.iter().copied().filter(|group| group.has_failed()).collect();
    let (mut eligible, mut classes) = (IndexVec::default(), IndexVec::default());
    let mut by_kind = FxHashMap::default();
    for (index, pod_group) in placement.pod_groups.enumerate().filter(|(_, it)| !it.waiting().is_empty()) {
        let (count, next) = pod_group.eligible_count(policy.new_pod_delay.get(), now);
        next.into_iter().for_each(|moment| clock.wake_at(moment));
        let (pod, shape) = (&pod_group.waiting()[0], &pod_group.sample().shape);
        let counts = pod_group.need.may_add_nodes() && shape.priority >= policy.expendable_below_priority;
        if !counts || pod_group.placed_count() >= count {
            continue;
        }
        let backing_off = failed.iter().filter(|group| {
            group.shape_backoff(&pod_group.shape, now).is_some()
                || (!is_last_round && group.has_failed_for(pod, &pod_group.shape))
        });
        let mut closed: Vec<_> = backing_off.map(|group| group.index).collect();
        if !pod_group.need.is_urgent() {
            closed.extend(
                members.iter().filter(|group| group.newest_node_rejects(shape)).map(|group| group.index),
            );
        }
        let kind =
            (&shape.nodes, &shape.tolerations, &shape.ports, &shape.features, &pod_group.rules, closed);
        let class = *by_kind
            .entry(kind)
            .or_insert_with_key(|(.., closed)| classes.push(Class { sample: index, closed: closed.clone() }));
        eligible.push(EligiblePods { pod_group: index, count, class });
    }
    (eligible, classes)
}
