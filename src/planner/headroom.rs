//! Keeps each policy's headroom, and the room of CapacityBuffers, by placing placeholder pods after all real pods.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use rustc_hash::FxHashMap;

use super::{
    BufferReply, Inputs,
    buffers::{self, Buffer},
    context::PassContext,
    draft::Draft,
    groups::GroupView,
    ownership::name_of,
    scale_up::{Explainer, Need, PlacementRequest, SearchOptions},
    stage::PassStage,
};
use crate::{
    api::{AutoscalingPolicy, HeadroomStatus, Mode},
    model::Pod,
    simulator::HostId,
};

/// A placeholder counts as this old, so that a group that has failed within this time is tried last.
const AGE: Duration = Duration::from_secs(600);

pub(super) struct Headroom<'a> {
    /// The headroom entries of all policies, and then one for each buffer that is served.
    entries: Vec<Entry<'a>>,
    buffers: Vec<Buffer<'a>>,
}

struct Entry<'a> {
    /// The policies whose groups may grow for the entry. Only a buffer can have more than one.
    policies: Vec<&'a AutoscalingPolicy>,
    /// An index into [`Headroom::buffers`].
    buffer: Option<usize>,
    /// The policy's mode, which is DryRun also while the policy gives way to Cluster Autoscaler.
    mode: Mode,
    pod: Arc<Pod>,
    /// How many of the entry's placeholders the simulation has on real hosts, and how many on planned ones.
    placed: [u32; 2],
    status: HeadroomStatus,
}

impl<'a> Entry<'a> {
    fn new(policies: Vec<&'a AutoscalingPolicy>, pod: Arc<Pod>, wanted: u32, inputs: &Inputs<'_>) -> Self {
        Self {
            mode: if policies.iter().any(|policy| inputs.acts(policy)) { Mode::Active } else { Mode::DryRun },
            policies,
            buffer: None,
            placed: [0, 0],
            status: HeadroomStatus {
                name: pod.name.to_string(),
                wanted,
                available: 0,
                coming: 0,
                message: None,
            },
            pod,
        }
    }

    /// Whether the two are placed together. A policy's own headroom comes before any buffer.
    fn goes_with(&self, other: &Self) -> bool {
        let names = |entry: &Self| entry.policies.iter().map(|it| name_of(*it)).collect::<Vec<_>>();
        self.buffer.is_some() == other.buffer.is_some() && names(self) == names(other)
    }

    fn missing(&self) -> Vec<Arc<Pod>> {
        vec![self.pod.clone(); self.status.wanted.saturating_sub(self.placed.iter().sum()) as usize]
    }
}

impl<'a> Headroom<'a> {
    pub(super) fn new(context: &PassContext<'a>) -> Self {
        let (inputs, clock) = (context.inputs, &context.clock);
        let mut entries = Vec::new();
        for (name, policy) in &inputs.policies {
            for spec in &policy.spec.headroom {
                let is_open = spec.window.as_ref().is_none_or(|window| clock.is_within(window));
                let wanted = if is_open { spec.replicas } else { 0 };
                let pod = Pod::for_headroom(name, spec, clock.now - AGE);
                entries.push(Entry::new(vec![policy], pod, wanted, inputs));
            }
        }
        let buffers = buffers::review(inputs, clock.now - AGE);
        for (index, buffer) in buffers.iter().enumerate() {
            let Ok(grant) = &buffer.grant else { continue };
            let entry =
                Entry::new(buffer.policies.clone(), grant.placeholder.clone(), grant.replicas, inputs);
            entries.push(Entry { buffer: Some(index), ..entry });
        }
        Self { entries, buffers }
    }

    /// Places placeholders without adding nodes. Groups that a swap is adding to are left out, because a swap plans the
    /// room for headroom itself.
    pub(crate) fn fit(&mut self, context: &PassContext<'_>, draft: &mut Draft<'_>) {
        let acting = self.entries.iter().filter(|entry| PassStage::Active.plans(entry.mode));
        let pods: Vec<_> = acting.flat_map(Entry::missing).collect();
        if !pods.is_empty() {
            let hosts = draft.usable_hosts(|_, group| {
                group.is_none_or(|group| context.groups[group].replacements_on_order() == 0)
            });
            place(&pods, &hosts, &[], context, draft);
            self.count(draft);
        }
    }

    /// Places the remaining placeholders. Room on any node counts, but only the policy's own groups in this mode grow
    /// for them.
    pub(super) fn keep(&mut self, stage: PassStage, context: &PassContext<'_>, draft: &mut Draft<'_>) {
        self.count(draft);
        for entries in self.entries.chunk_by(Entry::goes_with).filter(|it| stage.sees(it[0].mode)) {
            let pods: Vec<_> = entries.iter().flat_map(Entry::missing).collect();
            if !pods.is_empty() {
                let policies = entries[0].policies.iter();
                let groups: Vec<_> = policies.flat_map(|it| context.groups.of_policy_in(it, stage)).collect();
                place(&pods, &draft.usable_hosts(|_, _| true), &groups, context, draft);
            }
        }
        self.count(draft);
        let mut explainer = Explainer { context, draft };
        for entry in self.entries.iter_mut().filter(|entry| stage.plans(entry.mode)) {
            [entry.status.available, entry.status.coming] = entry.placed;
            let own = entry.policies.iter().flat_map(|it| context.groups.of_policy(it));
            let is_short = entry.status.available + entry.status.coming < entry.status.wanted;
            entry.status.message = is_short.then(|| explainer.why_no_node(&entry.pod, own).to_string());
        }
    }

    /// The policy's placeholders that have no room so far.
    pub(super) fn missing(&self, policy: &str) -> Vec<Arc<Pod>> {
        self.of(policy).flat_map(Entry::missing).collect()
    }

    pub(super) fn status(&self, policy: &str) -> Vec<HeadroomStatus> {
        self.of(policy).filter(|entry| entry.buffer.is_none()).map(|entry| entry.status.clone()).collect()
    }

    /// The status that each buffer should have.
    pub(super) fn buffer_replies(&self) -> impl Iterator<Item = (&Buffer<'a>, BufferReply)> {
        let rooms: FxHashMap<_, _> =
            self.entries.iter().filter_map(|it| Some((it.buffer?, &it.status))).collect();
        self.buffers.iter().enumerate().map(move |(index, it)| (it, it.reply(rooms.get(&index).copied())))
    }

    /// The replies that are ours to write and that change something, by the buffer's `namespace/name`.
    pub(super) fn buffer_changes(&self, inputs: &Inputs<'_>) -> BTreeMap<String, BufferReply> {
        let changes =
            self.buffer_replies().filter(|(it, reply)| it.is_ours_to_answer(inputs) && reply.is_news());
        changes.map(|(buffer, reply)| (buffer.object.to_string(), reply)).collect()
    }

    fn of(&self, policy: &str) -> impl Iterator<Item = &Entry<'a>> {
        self.entries.iter().filter(move |entry| entry.policies.iter().any(|it| name_of(*it) == policy))
    }

    fn count(&mut self, draft: &Draft<'_>) {
        let mut counts: FxHashMap<_, _> =
            self.entries.iter_mut().map(|it| (&it.pod.shape, &mut it.placed)).collect();
        if counts.is_empty() {
            return;
        }
        counts.values_mut().for_each(|placed| **placed = [0, 0]);
        for host in draft.simulation.hosts().filter(|host| host.is_open()) {
            for pod in host.placed() {
                counts.entry(&pod.shape).and_modify(|placed| placed[usize::from(!host.is_real())] += 1);
            }
        }
    }
}

fn place(
    pods: &[Arc<Pod>],
    hosts: &[HostId],
    candidate_groups: &[&GroupView<'_>],
    context: &PassContext<'_>,
    draft: &mut Draft<'_>,
) {
    PlacementRequest {
        need: Need::Optional,
        pods,
        hosts,
        candidate_groups,
        options: SearchOptions::THOROUGH,
    }
    .place(context, draft);
}
