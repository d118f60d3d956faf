//! One controller per resource, plus capacity, removal and a few small ones. Controllers never call each other:
//! they share the cluster's objects, the fleet's node groups, and the latest plan.

mod binding;
mod buffers;
mod capacity;
mod compat;
mod conditions;
mod health;
mod history;
mod interruptions;
mod nominations;
mod orphaned_gates;
mod policy;
mod removal;
mod requests;
mod roll_condition;
mod surges;
mod template;
pub(crate) mod webhook;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use chrono::Utc;
use parking_lot::{Mutex, RwLock};

use self::{
    binding::Bindings,
    buffers::Buffers,
    capacity::{Capacity, Trigger},
    compat::Compat,
    health::HealthSurvey,
    history::{HistoryWriter, SharedHistory},
    interruptions::{Interruptions, QueueId},
    nominations::Nominator,
    orphaned_gates::OrphanedGates,
    policy::Policies,
    removal::Removals,
    requests::Requests,
    surges::Surges,
    template::Templates,
};
use crate::{
    api::{Managed, Time},
    cloud::{fleet::Fleet, load_balancers::Balancers},
    cluster::{ClusterState, Connection, Freshness, Store, Term, Update},
    model::Symbol,
    planner::{Permit, Plan, steering::Nominations},
    queue::{Controller, Outcome, Queue},
};

/// The only object of a controller that works on everything at once.
const CLUSTER: &str = "cluster";

/// The parts of the operator that outlive a term of leadership: the watches, the queue and the cloud clients.
pub(crate) struct Operator {
    pub state: Arc<ClusterState>,
    queue: Queue,
    trigger: Arc<Trigger>,
    balancers: Arc<Balancers>,
    cluster_name: Option<String>,
    stands_in: bool,
}

/// What the controllers of one term share.
struct Context {
    state: Arc<ClusterState>,
    term: Term,
    began: Time,
    queue: Queue,
    fleet: Fleet,
    balancers: Arc<Balancers>,
    /// The latest plan, and the [revision](ClusterState::revision) that it was made from.
    plan: RwLock<(Arc<Plan>, Option<u64>)>,
    /// The permits are kept apart from the plan, because they are also renewed during a long search for savings.
    permits: RwLock<Permits>,
    /// The latest pass's nominations, which do not wait for its search either. `None` before the first pass.
    nominations: RwLock<Option<Arc<Nominations>>>,
    /// The error of the last poll of each interruption queue that has been polled.
    queue_errors: Mutex<BTreeMap<QueueId, Option<String>>>,
    history: Mutex<SharedHistory>,
}

/// Whether each removal that is under way may go on.
#[derive(Clone, Default)]
struct Permits {
    by_node: BTreeMap<Symbol, Arc<Permit>>,
    /// The permits hold only while this is the current [revision](ClusterState::revision).
    revision: Option<u64>,
}

impl Operator {
    pub(crate) fn new(connection: &Connection) -> Self {
        let queue = Queue::default();
        let trigger = Arc::new(Trigger::new(queue.clone()));
        let (waker, pass) = (queue.clone(), trigger.clone());
        let state = ClusterState::watch(connection, move |update| match update {
            Update::Model(change) => pass.model_changed(change),
            Update::Surges => Surges::wake(&waker),
            Update::Policy(name) => {
                waker.wake(Policies::NAME, name);
                waker.wake_all(Templates::NAME);
                pass.now();
            }
            Update::Template(name) => {
                waker.wake(Templates::NAME, name);
                waker.wake(Interruptions::NAME, name);
                pass.arrival();
            }
            Update::Binding(name) => waker.wake(Bindings::NAME, name),
            Update::Gates => OrphanedGates::wake(&waker),
            Update::Traffic => {
                waker.wake_all(Bindings::NAME);
                OrphanedGates::wake(&waker);
            }
            Update::Health => HealthSurvey::wake(&waker),
            Update::Freshness => {
                Surges::wake(&waker);
                HealthSurvey::wake(&waker);
                OrphanedGates::wake(&waker);
                [Policies::NAME, Templates::NAME, Bindings::NAME]
                    .into_iter()
                    .for_each(|name| waker.wake_all(name));
                pass.now();
            }
        });
        Self { state, queue, trigger, balancers: Arc::default(), cluster_name: None, stands_in: false }
    }

    /// The name in the cluster's `kubernetes.io/cluster/NAME` tags.
    pub(crate) fn in_cluster(self, cluster_name: Option<String>) -> Self {
        Self { cluster_name, ..self }
    }

    /// Whether to report under Cluster Autoscaler's names too.
    pub(crate) fn standing_in(self, stands_in: bool) -> Self {
        Self { stands_in, ..self }
    }

    /// Starts every controller, for one term.
    pub(crate) fn begin(&self, term: &Term) {
        let trigger = self.trigger.clone();
        let context = Arc::new(Context {
            state: self.state.clone(),
            term: term.clone(),
            began: Utc::now(),
            queue: self.queue.clone(),
            fleet: Fleet::for_term(term.client.clone(), self.state.model.clone(), move |change| {
                trigger.fleet_changed(change)
            }),
            balancers: self.balancers.clone(),
            plan: RwLock::default(),
            permits: RwLock::default(),
            nominations: RwLock::default(),
            queue_errors: Mutex::default(),
            history: Mutex::default(),
        });
        self.queue.start(term, HistoryWriter::new(context.clone(), self.trigger.clone()));
        self.queue.start(term, Capacity::new(context.clone(), self.trigger.clone()));
        self.queue.start(term, Policies::new(context.clone()));
        self.queue.start(term, Templates::new(context.clone()));
        self.queue.start(term, Bindings::new(context.clone(), self.cluster_name.clone()));
        self.queue.start(term, OrphanedGates::new(context.clone()));
        self.queue.start(term, Interruptions::new(context.clone()));
        self.queue.start(term, Nominator::new(context.clone()));
        self.queue.start(term, Requests::new(context.clone()));
        self.queue.start(term, Buffers::new(context.clone()));
        self.queue.start(term, Surges::new(context.clone()));
        if self.stands_in {
            self.queue.start(term, Compat::new(context.clone()));
        }
        health::start(context.clone());
        self.queue.start(term, Removals::new(context));
    }
}

impl Context {
    fn plan(&self) -> Arc<Plan> {
        self.plan.read().0.clone()
    }

    /// The plan, unless a watch has broken or a spec has changed since it was made.
    fn current_plan(&self) -> Option<Arc<Plan>> {
        let (plan, revision) = self.plan.read().clone();
        (revision.is_some() && revision == self.state.revision()).then_some(plan)
    }

    fn permit(&self, node: &str) -> Option<Arc<Permit>> {
        let permits = self.permits.read();
        let is_current = permits.revision.is_some() && permits.revision == self.state.revision();
        permits.by_node.get(node).filter(|_| is_current).cloned()
    }

    /// The outcome of a reconcile while the watches are behind. A watch that catches up wakes the resource again.
    fn staleness(&self) -> Option<Outcome> {
        staleness(&self.state.freshness)
    }

    /// Like [`Self::staleness`], for the controllers that also read Services and bindings.
    fn traffic_staleness(&self) -> Option<Outcome> {
        self.staleness().or_else(|| staleness(&self.state.traffic.freshness))
    }

    fn health_staleness(&self) -> Option<Outcome> {
        self.staleness().or_else(|| staleness(&self.state.health_freshness))
    }
}

/// The resource. The error is the outcome of its reconcile if it is missing or invalid.
fn valid<K: Managed>(store: &Store<K>, name: &str) -> Result<Arc<K>, Outcome> {
    let stored = store.get(name).ok_or(Outcome::POSTPONED)?;
    stored.resource.clone().map_err(|problem| Outcome::stalled("InvalidSpec", problem))
}

fn staleness(freshness: &Freshness) -> Option<Outcome> {
    let outcome = || {
        freshness.failure().map_or(Outcome::POSTPONED, |failure| Outcome::waiting("WatchFailing", failure))
    };
    (!freshness.is_fresh()).then(outcome)
}

/// The time until `moment`, plus a margin: a timer that fires slightly early would cost a second reconcile.
fn until(moment: Time) -> Duration {
    (moment - Utc::now()).to_std().unwrap_or_default() + Duration::from_millis(2)
}
