//! Searches one host's pools for devices that meet all of a pod's claims. Like the scheduler, it takes requests and
//! devices in order, backtracks, and keeps the first solution.

use std::sync::Arc;

use smallvec::SmallVec;

use super::DeviceFault;
use crate::model::{
    Node, Symbol,
    devices::{
        ClaimSpec, Device, DeviceChoice, DeviceRequest, Devices, Holding, OutOfSteps, Pool, PoolUsage,
        Position,
    },
};

/// The API's limit on the devices of one claim.
pub(super) const MAX_DEVICES: usize = 32;
/// The most times that one search may ask whether a device can join those that it has picked.
const SEARCH_STEPS: usize = 100_000;

/// A pool within the host's reach, with what is held of it in the simulation.
#[derive(Clone, Copy)]
pub(super) struct PoolView<'s> {
    pub pool: &'s Pool,
    pub usage: &'s PoolUsage,
}

/// A device that the search has picked.
pub(super) struct Pick<'s> {
    /// An index into the search's pools.
    pub pool: usize,
    pub holding: Holding,
    pub goal: Goal<'s>,
}

/// One choice of one request of one claim.
#[derive(Clone, Copy)]
pub(super) struct Goal<'s> {
    /// An index into the search's claims.
    pub claim: usize,
    /// An index into that claim's requests.
    position: usize,
    request: &'s DeviceRequest,
    pub choice: &'s DeviceChoice,
}

/// A device that a goal's selectors accept, or fail on.
#[derive(Clone, Copy)]
struct Candidate {
    pool: usize,
    at: Position,
    has_failed: bool,
}

type Candidates = SmallVec<[Candidate; 8]>;
pub(super) type Picks<'s> = SmallVec<[Pick<'s>; 2]>;

pub(super) struct Allocator<'s> {
    devices: &'s Devices,
    node: &'s Node,
    pools: &'s [PoolView<'s>],
    claims: &'s [&'s ClaimSpec],
    picks: Picks<'s>,
    /// What to report if no solution is found: the first request that had too few devices to choose from.
    shortage: Option<DeviceFault>,
    selector_error: Option<Arc<str>>,
    searched: usize,
    /// The steps that are left for selectors and searches.
    steps: &'s mut usize,
}

impl<'s> Allocator<'s> {
    pub(super) fn new(
        devices: &'s Devices,
        node: &'s Node,
        pools: &'s [PoolView<'s>],
        claims: &'s [&'s ClaimSpec],
        steps: &'s mut usize,
    ) -> Self {
        let (picks, shortage, selector_error, searched) = Default::default();
        Self { devices, node, pools, claims, picks, shortage, selector_error, searched, steps }
    }

    pub(super) fn allocate(mut self) -> Result<Picks<'s>, DeviceFault> {
        let mut choices = self.claims.iter().flat_map(|it| &it.requests).flat_map(|it| &it.choices);
        if let Some(choice) = choices.find(|it| !self.devices.classes().contains_key(it.class.as_str())) {
            return Err(DeviceFault::Unusable("DeviceClass", choice.class.clone(), "does not exist"));
        }
        match self.meet(0, 0)? {
            true => Ok(self.picks),
            false => Err(self.shortage.unwrap_or(DeviceFault::Conflict)),
        }
    }

    /// The error of a selector on any free device, whether or not a search would come to that device.
    pub(super) fn selector_error(mut self) -> Option<Arc<str>> {
        for choice in self.claims.iter().flat_map(|it| &it.requests).flat_map(|it| &it.choices) {
            if self.candidates(choice).ok()?.iter().any(|it| it.has_failed) {
                return self.selector_error;
            }
        }
        None
    }

    /// Picks devices for this request of this claim, and for all that follow.
    fn meet(&mut self, claim: usize, position: usize) -> Result<bool, DeviceFault> {
        let Some(spec) = self.claims.get(claim) else { return Ok(true) };
        let Some(request) = spec.requests.get(position) else { return self.meet(claim + 1, 0) };
        let mut shortage = None;
        for choice in &request.choices {
            let candidates = self.candidates(choice)?;
            self.count_steps(1 + candidates.len())?;
            let wanted = choice.count.unwrap_or(candidates.len());
            let is_short = match choice.count {
                Some(count) => candidates.len() < count,
                None => candidates.is_empty() || !self.are_all_available(&candidates, choice),
            };
            let held = self.picks.iter().filter(|pick| pick.goal.claim == claim).count();
            if is_short && candidates.iter().any(|it| it.has_failed) {
                return Err(self.selector_fault());
            } else if is_short {
                let free = candidates.len();
                shortage.get_or_insert(DeviceFault::TooFew {
                    class: choice.class.clone(),
                    wanted: choice.count,
                    free,
                });
            } else if held + wanted <= MAX_DEVICES
                && self.pick(Goal { claim, position, request, choice }, &candidates, wanted)?
            {
                return Ok(true);
            }
        }
        self.shortage = self.shortage.take().or(shortage);
        Ok(false)
    }

    /// Picks `wanted` more of the candidates for the goal, and then devices for the requests that follow.
    fn pick(&mut self, goal: Goal<'s>, candidates: &[Candidate], wanted: usize) -> Result<bool, DeviceFault> {
        if wanted == 0 {
            return self.meet(goal.claim, goal.position + 1);
        } else if wanted > 1 && !self.has_enough(goal, candidates, wanted)? {
            return Ok(false);
        }
        for (index, candidate) in
            candidates.iter().enumerate().take((candidates.len() + 1).saturating_sub(wanted))
        {
            self.count_steps(1)?;
            if candidate.has_failed {
                return Err(self.selector_fault());
            }
            let Some(holding) = self.holding(goal, candidate) else { continue };
            self.picks.push(Pick { pool: candidate.pool, holding, goal });
            if self.pick(goal, &candidates[index + 1..], wanted - 1)? {
                return Ok(true);
            }
            self.picks.pop();
        }
        Ok(false)
    }

    /// Whether enough candidates could each join the picks. A further pick never makes another possible, so this ends a
    /// hopeless branch before it tries every combination.
    fn has_enough(
        &mut self,
        goal: Goal<'s>,
        candidates: &[Candidate],
        wanted: usize,
    ) -> Result<bool, DeviceFault> {
        self.count_steps(candidates.len())?;
        let mut possible = candidates.iter().filter(|it| it.has_failed || self.holding(goal, it).is_some());
        Ok(possible.nth(wanted - 1).is_some())
    }

    fn count_steps(&mut self, count: usize) -> Result<(), OutOfSteps> {
        self.searched += count;
        OutOfSteps::spend(self.steps, count)?;
        if self.searched > SEARCH_STEPS { Err(OutOfSteps) } else { Ok(()) }
    }

    fn selector_fault(&self) -> DeviceFault {
        DeviceFault::Selector(self.selector_error.clone().unwrap_or_default())
    }

    /// The devices that the choice selects. For a count, those are left out that other pods hold or that are tainted.
    fn candidates(&mut self, choice: &DeviceChoice) -> Result<Candidates, OutOfSteps> {
        let class = self.devices.classes().get(choice.class.as_str());
        let selectors = || class.iter().flat_map(|it| &it.selectors).chain(&choice.selectors);
        let (wants_all, mut candidates) = (choice.count.is_none(), Candidates::new());
        for (pool, view) in self.pools.iter().enumerate().filter(|(_, view)| view.pool.is_usable) {
            for (slice, it) in
                view.pool.slices.iter().enumerate().filter(|(_, it)| it.reach.includes(self.node))
            {
                let among =
                    if wants_all || choice.admin_access { u128::MAX } else { !view.usage.taken(slice) };
                let selection = it.content.select(among, selectors(), self.steps)?;
                self.selector_error = self.selector_error.take().or(selection.error);
                let mut left = selection.selected | selection.failed;
                while left != 0 {
                    let index = left.trailing_zeros() as usize;
                    left &= left - 1;
                    let (device, has_failed) =
                        (&it.content.devices[index], selection.failed >> index & 1 == 1);
                    let is_possible = || {
                        device.reach.includes(self.node)
                            && (wants_all || !self.is_tainted(view.pool, device, choice))
                            && share(device, choice, holdings_of(view, Position { slice, index })).is_some()
                    };
                    if has_failed || is_possible() {
                        candidates.push(Candidate { pool, at: Position { slice, index }, has_failed });
                    }
                }
            }
        }
        Ok(candidates)
    }

    /// Whether a request for all devices may have these. It cannot know them all while a pool is being updated.
    fn are_all_available(&self, candidates: &[Candidate], choice: &DeviceChoice) -> bool {
        let is_available = |Candidate { pool, at, .. }: &Candidate| {
            let PoolView { pool, usage } = self.pools[*pool];
            (choice.admin_access || usage.taken(at.slice) >> at.index & 1 == 0)
                && !self.is_tainted(pool, pool.device(*at), choice)
        };
        self.pools.iter().all(|view| view.pool.is_usable) && candidates.iter().all(is_available)
    }

    fn is_tainted(&self, pool: &Pool, device: &Device, choice: &DeviceChoice) -> bool {
        let rules = self.devices.taint_rules.values().filter(|rule| rule.selects(&pool.id, device));
        device.taints.iter().chain(rules.map(|rule| &rule.taint)).any(|it| it.repels(&choice.tolerations))
    }

    /// What the goal would hold of the candidate. `None` if the candidate cannot join the picks.
    fn holding(&self, goal: Goal<'s>, &Candidate { pool, at, .. }: &Candidate) -> Option<Holding> {
        let view = &self.pools[pool];
        let device = view.pool.device(at);
        let in_pool = || self.picks.iter().filter(move |pick| pick.pool == pool);
        let mut rivals = in_pool().filter(|pick| pick.holding.at == at && pick.holding.share.is_none());
        if rivals.any(|pick| !goal.choice.admin_access || pick.goal.claim == goal.claim) {
            return None;
        }
        let holdings = || view.usage.holdings().iter().chain(in_pool().map(|pick| &pick.holding));
        let is_shared_already = || device.allow_multiple_allocations && holdings().any(|it| it.at == at);
        let has_counters = device.consumes_counters.iter().all(|set| {
            set.counters.iter().all(|(name, wanted)| {
                let whole = view.pool.counter_set(&set.name).and_then(|it| it.counters.get(name));
                let used = view.pool.counted(&set.name, name, holdings());
                whole.is_some_and(|whole| used + wanted.value.thousandths() <= whole.value.thousandths())
            })
        });
        if !(has_counters || is_shared_already()) || !self.meets_constraints(goal, view.pool, device) {
            return None;
        }
        let share = share(device, goal.choice, holdings().filter(|it| it.at == at))?;
        Some(Holding { at, share: device.allow_multiple_allocations.then_some(share) })
    }

    fn meets_constraints(&self, goal: Goal<'s>, pool: &Pool, device: &Device) -> bool {
        let constraints = self.claims[goal.claim].constraints.iter();
        constraints.filter(|it| it.covers(goal.request, goal.choice)).all(|constraint| {
            let Some(own) = device.attribute(&pool.id.driver, &constraint.attribute) else { return false };
            let is_covered = |pick: &&Pick<'_>| {
                pick.goal.claim == goal.claim && constraint.covers(pick.goal.request, pick.goal.choice)
            };
            self.picks.iter().filter(is_covered).all(|pick| {
                let pool = self.pools[pick.pool].pool;
                let other = pool.device(pick.holding.at).attribute(&pool.id.driver, &constraint.attribute);
                (other == Some(own)) != constraint.is_distinct
            })
        })
    }
}

fn holdings_of<'v>(view: &PoolView<'v>, at: Position) -> impl Iterator<Item = &'v Holding> + Clone + use<'v> {
    view.usage.holdings().iter().filter(move |it| it.at == at)
}

/// The amounts that the choice takes of a shareable device, beside those who hold it. `None` if the device, shareable or
/// not, has too little.
fn share<'h>(
    device: &Device,
    choice: &DeviceChoice,
    holders: impl Iterator<Item = &'h Holding> + Clone,
) -> Option<Vec<(Symbol, i128)>> {
    let has = |(name, wanted)| device.capacity.get(name).is_some_and(|it| it.value >= wanted);
    if !choice.capacity.iter().map(|(name, wanted)| (name, *wanted)).all(has) {
        return None;
    }
    let amounts =
        device.capacity.iter().filter(|_| device.allow_multiple_allocations).map(|(name, capacity)| {
            let wanted = capacity.consumed_by(choice.capacity.get(name).copied())?;
            let held: i128 = holders.clone().map(|it| it.amount(name)).sum();
            (held + wanted <= capacity.value.thousandths()).then(|| (name.clone(), wanted))
        });
    amounts.collect()
}
