//! One term of the operator: its passes, and the tasks whose steps are interleaved until it crashes.

use std::{collections::BTreeMap, time::Duration};

use tidegate::{
    api::Time,
    model::{Group, Symbol},
    planner::{
        Access, Plan,
        health::Survey,
        removal::NodeEdit,
        writer::{CachedGroup, Tick},
    },
};

use super::{
    Delivery, Simulation, TICK,
    balancers::{BindingState, BindingTask},
    pick,
    removal::RemovalTask,
    scene::Scene,
    writer::{PollTask, WriteTask},
};
use crate::prelude::*;

/// How long a new leader waits for the first answer about each group, and for a read of those with orders open.
const FIRST_READS: Duration = Duration::from_secs(30);
const MAX_STEPS_IN_A_TICK: usize = 100_000;
pub const SOFT_TAINT: &str = "DeletionCandidateOfClusterAutoscaler";

pub type TaskId = u64;

#[derive(Default)]
pub struct Operator {
    /// The operator is down until this time.
    pub leading_since: Time,
    /// In the order of the scene's groups. `None` until a poll of this term has succeeded.
    pub groups: Vec<Option<CachedGroup>>,
    pub ticks: Tick,
    pub plan: Option<Plan>,
    /// The revision that the plan was made from. `None` if a group's writer or poll has had news since.
    pub planned_revision: Option<u64>,
    pub survey: Survey,
    pub survey_due: Option<Time>,
    /// By the index of the app.
    pub bindings: BTreeMap<usize, BindingState>,
    /// When each node's removal is next reconciled.
    pub removals_due: BTreeMap<Symbol, Time>,
    pub locks: BTreeMap<Lock, TaskId>,
    /// The machines that a task has looked at for the last time before it ends them.
    pub last_looks: BTreeMap<String, TaskId>,
    tasks: Vec<Task>,
    tasks_started: TaskId,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lock {
    Group(usize),
    DisruptionBudgets,
}

struct Task {
    id: TaskId,
    work: Work,
    /// The reply to the task's last step arrives at this time.
    resumes: Time,
    awaited_lock: Option<Lock>,
}

enum Work {
    Poll(Box<PollTask>),
    Write(Box<WriteTask>),
    Removal(Box<RemovalTask>),
    Binding(Box<BindingTask>),
}

/// What came of giving a task one step.
pub enum Advance {
    Read,
    Wrote,
    Blocked(Lock),
    Finished,
}

impl Operator {
    pub fn new(scene: &Scene, leading_since: Time) -> Self {
        Self { leading_since, groups: scene.groups.iter().map(|_| None).collect(), ..Self::default() }
    }

    pub fn tick(&mut self) -> Tick {
        self.ticks += 1;
        self.ticks
    }

    /// Whether the task has the lock afterwards.
    pub fn try_lock(&mut self, lock: Lock, task: TaskId) -> bool {
        *self.locks.entry(lock).or_insert(task) == task
    }

    pub fn unlock(&mut self, lock: Lock, task: TaskId) {
        self.locks.retain(|held, holder| (*held, *holder) != (lock, task));
        if lock != Lock::DisruptionBudgets {
            self.last_looks.retain(|_, looker| *looker != task);
        }
    }

    fn start(&mut self, work: Work) {
        self.tasks_started += 1;
        self.tasks.push(Task { id: self.tasks_started, work, resumes: Time::default(), awaited_lock: None });
    }
}

impl Simulation {
    pub(super) fn run_operator(&mut self) {
        if self.chance(150) {
            self.crash("while idle");
        }
        if self.world.now < self.operator.leading_since {
            return;
        }
        for group in 0..self.clouds.len() {
            if let Some(slow) = self.poll(group) {
                self.operator.start(Work::Poll(Box::new(slow)));
                let resumes = self.after(TICK);
                self.operator.tasks.last_mut().expect("the poll").resumes = resumes;
            }
        }
        self.plan_if_due();
        if self.operator.survey_due.is_some_and(|due| due <= self.world.now) {
            self.survey_health();
        }
        self.wake_tasks();
        for _ in 0..MAX_STEPS_IN_A_TICK {
            let Operator { tasks, locks, .. } = &self.operator;
            let is_ready = |task: &Task| {
                task.resumes <= self.world.now && task.awaited_lock.is_none_or(|it| !locks.contains_key(&it))
            };
            let ready: Vec<_> = (0..tasks.len()).filter(|index| is_ready(&tasks[*index])).collect();
            let Some(index) = self.rng.choice(ready) else { return };
            let task = self.operator.tasks.swap_remove(index);
            self.advance(task);
        }
        panic!("a task never ends");
    }

    fn wake_tasks(&mut self) {
        for app in 0..self.apps.len() {
            if let Some(task) = self.wake_binding(app) {
                self.operator.start(Work::Binding(Box::new(task)));
            }
        }
        for (name, due) in self.operator.removals_due.clone() {
            let is_its = |task: &Task| matches!(&task.work, Work::Removal(it) if it.name() == name.as_str());
            if due <= self.world.now && !self.operator.tasks.iter().any(is_its) {
                self.operator.removals_due.remove(&name);
                if let Some(task) = self.wake_removal(&name) {
                    self.operator.start(Work::Removal(Box::new(task)));
                }
            }
        }
    }

    /// Gives the task one step, after which its reply may be slow, a pass may run, or the operator may crash.
    fn advance(&mut self, mut task: Task) {
        let (advance, place) = match &mut task.work {
            Work::Poll(poll) => (self.finish_poll(poll), "in a poll"),
            Work::Write(write) => (self.advance_write(write, task.id), "in a writer"),
            Work::Removal(removal) => (self.advance_removal(removal, task.id), "in a removal"),
            Work::Binding(binding) => (self.advance_binding(binding), "in a binding"),
        };
        let crash_odds = match advance {
            Advance::Finished => {
                self.operator.locks.retain(|_, holder| *holder != task.id);
                return self.operator.last_looks.retain(|_, looker| *looker != task.id);
            }
            Advance::Blocked(lock) => {
                return self.operator.tasks.push(Task { awaited_lock: Some(lock), ..task });
            }
            Advance::Read => 600,
            Advance::Wrote => 100,
        };
        if self.chance(crash_odds) {
            return self.crash(place);
        }
        let delay = if self.chance(15) { pick(&[TICK, 2 * TICK], &mut self.rng) } else { 0 };
        self.operator.tasks.push(Task { resumes: self.after(delay), awaited_lock: None, ..task });
        if self.chance(40) {
            self.plan_if_due();
        }
    }

    fn crash(&mut self, place: &str) {
        let downtime = pick(&[TICK, TICK, 5 * TICK], &mut self.rng);
        self.operator = Operator::new(&self.scene, self.after(downtime));
        self.note(&format!("crash: {place}"), downtime);
    }

    /// Like the operator, the simulation plans only after a change or at the time that the last plan named.
    fn plan_if_due(&mut self) {
        let (now, operator) = (self.world.now, &self.operator);
        let is_due = operator.plan.as_ref().and_then(|plan| plan.next_pass).is_some_and(|due| due <= now);
        if operator.planned_revision == Some(self.revision) && !is_due {
            return;
        }
        if operator.plan.is_none() {
            let mut groups = operator.groups.iter().zip(&self.clouds);
            let hides_orders =
                groups.any(|(cached, cloud)| cached.is_none() && !cloud.ledger.orders.is_empty());
            let is_polling = operator.groups.iter().any(Option::is_none)
                && operator.tasks.iter().any(|task| matches!(task.work, Work::Poll(_)));
            if (hides_orders || is_polling) && now < operator.leading_since + FIRST_READS {
                return;
            }
            self.world.now = operator.leading_since;
            self.world.restart();
            self.world.now = now;
        }
        self.show_groups();
        self.operator.planned_revision = Some(self.revision);
        let Decisions { changes, plan, .. } = self.world.decide().0;
        *self.totals.entry("pass".into()).or_default() += 1;
        for change in changes {
            let task = self.reserve(change);
            self.operator.start(Work::Write(Box::new(task)));
        }
        self.write_nodes(&plan);
        let old = self.operator.plan.take().map(|old| old.permits).unwrap_or_default();
        let changed = plan.permits.iter().filter(|(name, permit)| old.get(*name) != Some(permit));
        self.operator.removals_due.extend(changed.map(|(name, _)| (name.clone(), now)));
        (self.operator.plan, self.operator.survey_due) = (Some(plan), Some(now));
    }

    /// Shows the pass each group as the operator knows it. Of an unread group, that is only the stored ledger.
    fn show_groups(&mut self) {
        for (cached, cloud) in self.operator.groups.iter().zip(&self.clouds) {
            let seen = self.world.group(&cloud.group.id.name);
            seen.is_read = cached.is_some() || cloud.ledger_version.is_some();
            (seen.group, seen.ledger, seen.access) = match cached.as_ref().map(CachedGroup::state) {
                Some(state) => ((*state.group).clone(), (*state.ledger).clone(), state.access),
                None => (Group::new(cloud.group.id.clone()), cloud.ledger.clone(), Access::Unread),
            };
        }
    }

    /// Starts the plan's removals, and moves its soft taints.
    fn write_nodes(&mut self, plan: &Plan) {
        let mut started = Vec::new();
        for removal in &plan.removals {
            if self.delivery(20) == Delivery::Failed {
                self.operator.planned_revision = None;
                continue;
            }
            let (name, record) = (&removal.node.name, &removal.removal_record);
            self.edit_node(name, &NodeEdit::saving(&removal.node, record.clone()));
            self.act(&format!("removal: {}", record.reason), (name, record.repair));
            started.push((name.as_str(), record));
        }
        self.check_removals_may_start(&started);
        for it in plan
            .soft_taints
            .iter()
            .filter(|it| started.iter().all(|(name, _)| *name != it.node.name.as_str()))
        {
            let soft = it.unneeded.then(|| json!({"key": SOFT_TAINT, "effect": "PreferNoSchedule"}));
            let mut patch = self.taint_patch(&it.node.name, &[SOFT_TAINT], soft);
            patch["metadata"] =
                json!({"annotations": {"tidegate.dev/unneeded": it.unneeded.then_some("true")}});
            self.change_node(&it.node.name, patch);
        }
    }
}
