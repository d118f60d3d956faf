//! What the planner remembers from one pass to the next.

use std::sync::Arc;

use super::timers::{ExpiringSet, MemoryPart, TimerSet};
use crate::{
    api::Time,
    model::{GroupId, Symbol},
};

/// How long certain things have been true, and what has happened lately. This is all that the planner keeps in memory
/// between passes. A restart forgets it, which only makes Tidegate wait longer or retry something once more.
#[derive(Clone, Debug, Default)]
pub struct PlannerMemory {
    pub(super) parts: MemoryParts,
    pub(super) diagnoses_trusted_from: Time,
}

impl PlannerMemory {
    /// Allows a node to be replaced only on a diagnosis that was confirmed at or after this time.
    pub fn trust_diagnoses_from(&mut self, time: Time) {
        self.diagnoses_trusted_from = time;
    }

    /// A memory in which every unneeded node has already been unneeded for long enough.
    pub(super) fn long_idle() -> Self {
        let mut memory = Self::default();
        let ScaleDownMemory { unneeded, unneeded_and_unready, replaceable, .. } =
            &mut memory.parts.scale_down;
        for timers in [unneeded, unneeded_and_unready, replaceable] {
            *timers = TimerSet::elapsed();
        }
        memory
    }
}

/// The memory of the short passes that run while one full pass searches for savings.
pub struct InterimMemory {
    /// Each short pass starts from this. No timer is reset here, because a short pass does not keep the search's running.
    accumulated: PlannerMemory,
    /// What the last short pass kept running.
    latest: MemoryParts,
}

impl InterimMemory {
    /// Starts from all that `memory` held before the full pass, and what that pass has noted so far.
    pub(super) fn new(memory: &PlannerMemory) -> Self {
        let mut accumulated = memory.clone();
        accumulated.parts.adopt_progress();
        Self { accumulated, latest: MemoryParts::default() }
    }

    pub fn short_pass<T>(&mut self, pass: impl FnOnce(&mut PlannerMemory) -> T) -> T {
        let mut memory = self.accumulated.clone();
        let result = pass(&mut memory);
        self.accumulated.parts.merge(memory.parts.clone());
        self.latest = memory.parts;
        result
    }

    /// Adds what the short passes have noted to the memory of the full pass, once that has ended.
    /// A timer that neither kept running stays reset.
    pub fn merge_into(mut self, memory: &mut PlannerMemory) {
        // The search did not see these bookings and may remove their room, so the next full pass must try them again.
        self.latest.requests.booked = TimerSet::default();
        memory.parts.merge(self.latest);
    }
}

/// Declares a struct of [`MemoryPart`]s that is one itself, so that no new field can be left out of a reset or a merge.
macro_rules! memory_part {
    ($(#[$doc:meta])* struct $name:ident { $($(#[$field_doc:meta])* $field:ident: $part:ty,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default)]
        pub(super) struct $name {
            $($(#[$field_doc])* pub $field: $part,)*
        }

        impl MemoryPart for $name {
            fn begin_pass(&mut self) {
                $(self.$field.begin_pass();)*
            }

            fn end_pass(&mut self, now: Time) {
                $(self.$field.end_pass(now);)*
            }

            fn adopt_progress(&mut self) {
                $(self.$field.adopt_progress();)*
            }

            fn merge(&mut self, other: Self) {
                $(self.$field.merge(other.$field);)*
            }
        }
    };
}

memory_part! {
    /// Each step of a pass is handed only its own part.
    struct MemoryParts {
        groups: GroupMemory,
        moves: MoveMemory,
        scale_up: ScaleUpMemory,
        requests: RequestMemory,
        scale_down: ScaleDownMemory,
    }
}

memory_part! {
    /// The progress of machines, from their order until the scheduler has filled their nodes.
    struct GroupMemory {
        /// Every group that the passes have surveyed.
        seen: TimerSet<GroupId>,
        /// Groups that have machines left to launch, each with its newest launch. Another launch starts a new timer.
        unfilled: TimerSet<(GroupId, Option<Time>)>,
        /// Instances that have no node, by group and instance ID.
        unregistered: TimerSet<(GroupId, String)>,
        /// Instances that have been nodes, which their group's stored ledger may not say yet.
        registered: TimerSet<(GroupId, String)>,
        /// Groups whose trial has nothing left to wait for but time.
        soaking: TimerSet<GroupId>,
        /// Groups whose trial has no node leaving and nothing to wait for.
        idle_trials: TimerSet<GroupId>,
        /// The UIDs of the pods on trial that are not ready.
        unready_pods: TimerSet<Arc<str>>,
        /// Young nodes that are usable.
        usable: TimerSet<Symbol>,
        /// The nodes of open orders that waiting pods have been nominated for, and that have so used up a layout.
        assigned: TimerSet<Symbol>,
        /// Instances whose provider names a node that the model lacks.
        missing_nodes: TimerSet<(GroupId, String)>,
        /// Young nodes that have the devices that the ordered pods need, and have lost their first taints.
        started: TimerSet<Symbol>,
        /// Young nodes that show nothing which would keep the ordered pods off.
        undelayed: TimerSet<Symbol>,
        /// Each group with the number of pods that were waiting at its oldest order and still are. Binding one of those
        /// pods starts a new timer.
        backlogs: TimerSet<(GroupId, usize)>,
    }
}

memory_part! {
    /// Which pods were lately moved to save money, so that a scale-up which follows is known to be unplanned.
    struct MoveMemory {
        /// The UIDs of the owners of pods that were on a node which left to save money.
        moved_owners: ExpiringSet<Symbol>,
        /// Set if any node has lately left to save money. It stands in for `moved_owners` for headroom, which has no
        /// owner.
        any_move: ExpiringSet<()>,
        /// Groups whose nodes a swap is draining, or lately was.
        swapped_lately: ExpiringSet<GroupId>,
        /// Since when each group has been in `swapped_lately`.
        swapped: TimerSet<GroupId>,
    }
}

memory_part! {
    /// What scale-up is waiting for.
    struct ScaleUpMemory {
        /// The UIDs of pending pods that have room on a real node.
        fitting_pods: TimerSet<Arc<str>>,
    }
}

memory_part! {
    /// ProvisioningRequests, by UID.
    struct RequestMemory {
        /// Requests that have found room, which their status may not show yet.
        booked: TimerSet<String>,
        /// Requests that found no room, until they are tried again.
        refused: ExpiringSet<String>,
    }
}

memory_part! {
    /// The nodes that may go or are going, by name.
    struct ScaleDownMemory {
        /// Ready nodes whose pods fit elsewhere.
        unneeded: TimerSet<Symbol>,
        /// Unready nodes whose pods fit elsewhere.
        unneeded_and_unready: TimerSet<Symbol>,
        /// Nodes that would be swapped if a replacement were found.
        replaceable: TimerSet<Symbol>,
        /// Nodes for which a swap was lately sought.
        examined: ExpiringSet<Symbol>,
        /// Broken nodes whose pods have nowhere to go.
        without_room: TimerSet<Symbol>,
        /// Nodes that a removal has tainted, and has not begun to drain.
        tainted: TimerSet<Symbol>,
        /// Nodes whose removal is on hold.
        held: TimerSet<Symbol>,
        /// The UIDs of pods that were put on a node while it was being drained.
        returned_pods: TimerSet<Arc<str>>,
        /// The UIDs of evicted pods' successors that are pending, with no node on its way.
        pending_successors: TimerSet<Arc<str>>,
        /// Removals that were called off for lack of room, by node and start time, so that each is counted once.
        called_off_removals: ExpiringSet<(Symbol, Time)>,
        /// Nodes that have had one removal called off for lack of room.
        called_off_once: ExpiringSet<Symbol>,
        /// Nodes that are left alone for a while, after two such removals or one whose successor stayed pending.
        paused: ExpiringSet<Symbol>,
        /// Nodes that a rotation has lately tried to remove. The others go first.
        rotated: ExpiringSet<Symbol>,
        /// The UIDs of the pods that are next to be evicted in a trial.
        next_in_trial: TimerSet<Arc<str>>,
        /// Nodes whose last drain needed a surge. One that is no longer leaving is left alone for a while, even if broken.
        failed_surges: ExpiringSet<Symbol>,
    }
}
