//! Finds the pods that need room, and sorts them into pod groups.

use std::{
    cmp::Reverse,
    ops::{Range, RangeBounds},
    sync::Arc,
};

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::{
    HeldGangs,
    pod_group::{Need, PodGroup, eligible_at, needs_room},
};
use crate::{
    api::Time,
    model::{Cluster, Identity, Interned, Node, Pod, Scheduling, Shape},
    planner::{Inputs, draft::Draft, steering::nomination_of},
    simulator::Simulation,
};

/// What the rest of the pass tells scale-up about the pods that need room.
pub(crate) struct PodsToPlace<'w> {
    /// The nodes that are leaving and whose pods scale-up is to place, each with how badly those pods need room.
    pub leaving: Vec<(Need, &'w Arc<Node>)>,
    /// The nodes that are to be repaired. Their pods get room before the removal begins.
    pub broken: Vec<&'w Arc<Node>>,
    /// Placeholders for room that has been promised.
    pub booked: &'w [(Need, Arc<Pod>)],
    pub held_gangs: &'w HeldGangs,
    /// Whether something else is to find room for a pending pod.
    pub is_handled_elsewhere: fn(&Pod, &Cluster) -> bool,
}

/// The pods that need room, as pod groups. Pending pods come first, ordered by priority and then by size.
pub(crate) fn gather(
    to_place: &PodsToPlace<'_>,
    inputs: &Inputs<'_>,
    draft: &mut Draft<'_>,
) -> Vec<PodGroup> {
    let cluster = inputs.cluster;
    let mut successors = Vec::new();
    let broken = to_place.broken.iter().map(|node| (Need::Displaced, *node));
    for (need, node) in to_place.leaving.iter().copied().chain(broken) {
        let cutoff = draft.expendable_below(node);
        let moving = cluster.pods_on(&node.name).iter().filter(|pod| needs_room(pod, cutoff));
        successors.extend(moving.map(|pod| (need, cluster.successor(pod))));
    }
    let mut buckets = Buckets::default();
    successors.iter().chain(to_place.booked).for_each(|(need, pod)| buckets.add(*need, pod));
    let mut all = waiting(inputs, inputs.expendable_below().., to_place.is_handled_elsewhere);
    all.append(&mut buckets.all);
    sort(all, &mut draft.simulation)
}

/// Only the pending pods with a priority in this range.
pub(super) fn pending(
    inputs: &Inputs<'_>,
    priorities: Range<i32>,
    is_handled_elsewhere: fn(&Pod, &Cluster) -> bool,
    simulation: &mut Simulation<'_>,
) -> Vec<PodGroup> {
    if priorities.is_empty() {
        Vec::new()
    } else {
        sort(waiting(inputs, priorities, is_handled_elsewhere), simulation)
    }
}

fn waiting<'a>(
    inputs: &Inputs<'a>,
    priorities: impl RangeBounds<i32>,
    is_handled_elsewhere: fn(&Pod, &Cluster) -> bool,
) -> Vec<Bucket<'a>> {
    let cluster = inputs.cluster;
    let (mut buckets, mut refused, mut last_refused) = (Buckets::default(), FxHashSet::default(), None);
    for pod in cluster.unbound_pods() {
        let counts = pod.is_workload()
            && !is_handled_elsewhere(pod, cluster)
            && priorities.contains(&pod.shape.priority);
        let is_unschedulable = cluster.is_unschedulable(pod);
        if counts
            && (is_unschedulable
                || (pod.scheduling == Scheduling::Queued && !cluster.devices.lack_claim_for(pod)))
        {
            // A nominated pod stands for the refused ones that its node was ordered with, which may be bound by now.
            if last_refused != Some(&pod.shape) && (is_unschedulable || nomination_of(pod, inputs).is_some())
            {
                refused.insert(*last_refused.insert(&pod.shape));
            }
            buckets.add(Need::Pending, pod);
        }
    }
    // Once one pod of a shape is unschedulable, so are the pods of that shape that the scheduler has not tried yet. All
    // pods of a shape have the same scheduler.
    buckets.all.retain(|(_, pods)| refused.contains(&pods[0].1.shape));
    buckets.all
}

pub(crate) fn group_pods(need: Need, pods: &[Arc<Pod>], simulation: &mut Simulation<'_>) -> Vec<PodGroup> {
    let mut buckets = Buckets::default();
    pods.iter().for_each(|pod| buckets.add(need, pod));
    sort(buckets.all, simulation)
}

fn sort(mut buckets: Vec<Bucket<'_>>, simulation: &mut Simulation<'_>) -> Vec<PodGroup> {
    buckets.iter().for_each(|(_, pods)| simulation.introduce(pods[0].1));
    let mut particular = Vec::new();
    for (need, pods) in buckets.iter_mut().filter(|(_, pods)| !pods[0].1.shape.claims.is_empty()) {
        let apart = pods.extract_if(.., |(_, pod)| simulation.has_particular_claims(pod));
        particular.extend(apart.map(|pod| (*need, vec![pod])));
    }
    buckets.retain(|(_, pods)| !pods.is_empty());
    buckets.append(&mut particular);

    let mut by_rules = FxHashMap::<_, Vec<_>>::with_capacity_and_hasher(buckets.len(), FxBuildHasher);
    for (need, mut pods) in buckets {
        let sample = pods[0].1;
        let alike = by_rules.entry((need, &sample.shape, simulation.rules(sample))).or_default();
        if alike.is_empty() { *alike = pods } else { alike.append(&mut pods) }
    }
    let mut ranked: Vec<_> = by_rules
        .into_iter()
        .map(|((need, shape, rules), mut pods)| {
            pods.sort_unstable_by(|(a, x), (b, y)| {
                a.cmp(b).then_with(|| (&x.name, &x.uid).cmp(&(&y.name, &y.uid)))
            });
            let mut size = shape.size();
            size[0] += rules.devices().map_or(0, |it| it.by_class.extended_total());
            ((need, Reverse(shape.priority), Reverse(size), pods[0].0, &pods[0].1.uid), rules, pods)
        })
        .collect();
    ranked.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    let pods = |ranked: Vec<(Rank, &Arc<Pod>)>| ranked.into_iter().map(|(_, pod)| pod.clone()).collect();
    ranked.into_iter().map(|((need, ..), rules, ranked)| PodGroup::new(need, rules, pods(ranked))).collect()
}

/// A pod's sort key in its pod group: by age, and then so that `web-9` comes before `web-10`. Precomputing it saves the
/// sort from reading each pod.
type Rank = (Time, usize, u64);

fn rank(pod: &Pod) -> Rank {
    let name = pod.name.as_bytes();
    let tail = name[name.len().saturating_sub(8)..].iter().fold(0, |tail, byte| tail << 8 | u64::from(*byte));
    (eligible_at(pod), name.len(), tail)
}

/// Pods that are certain to have the same rules.
type Bucket<'a> = (Need, Vec<(Rank, &'a Arc<Pod>)>);

type BucketKey<'a> = (Need, &'a Interned<Shape>, &'a Interned<Identity>);

#[derive(Default)]
struct Buckets<'a> {
    all: Vec<Bucket<'a>>,
    by_labels: FxHashMap<BucketKey<'a>, usize>,
    /// The pods of a workload come together, so most belong in the same bucket as the pod before.
    last: Option<(BucketKey<'a>, usize)>,
}

impl<'a> Buckets<'a> {
    fn add(&mut self, need: Need, pod: &'a Arc<Pod>) {
        let (key, next) = ((need, &pod.shape, &pod.identity), self.all.len());
        let is_alone = !pod.mounts.is_empty();
        let index = match self.last {
            _ if is_alone => next,
            Some((last, index)) if last == key => index,
            _ => self.last.insert((key, *self.by_labels.entry(key).or_insert(next))).1,
        };
        match self.all.get_mut(index) {
            Some((_, pods)) => pods.push((rank(pod), pod)),
            None => self.all.push((need, vec![(rank(pod), pod)])),
        }
    }
}
