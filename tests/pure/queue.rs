//! The work queue, on a paused clock.

use std::{collections::HashMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use k8s_openapi::api::core::v1::ObjectReference;
use parking_lot::Mutex;
use tidegate::{
    api::{self, CommonStatus, ConditionStatus, RetryPolicy},
    queue::{Controller, Outcome, Queue, Subject},
};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

#[derive(Clone)]
enum Behaviour {
    Return(Outcome),
    /// The reconcile takes this long, and then fails.
    Hang(Duration),
    Panic,
}

struct Object {
    behaviour: Behaviour,
    ceiling: api::Duration,
    runs: Vec<Instant>,
    statuses: Vec<CommonStatus>,
    events: Vec<std::borrow::Cow<'static, str>>,
}

#[derive(Clone, Default)]
struct Fixture {
    objects: Arc<Mutex<HashMap<String, Object>>>,
    queue: Queue,
}

#[async_trait]
impl Controller for Fixture {
    const NAME: &'static str = "test";
    const WORKERS: usize = 8;

    async fn names(&self) -> Vec<String> {
        Vec::new()
    }

    async fn subject(&self, name: &str) -> Option<Subject> {
        Some(self.with(name, |object| Subject {
            reference: Some(ObjectReference { name: Some(name.into()), ..ObjectReference::default() }),
            mode: None,
            generation: 1,
            retry: RetryPolicy { max_delay: object.ceiling, ..RetryPolicy::default() },
            status: Some(object.statuses.last().cloned().unwrap_or_default()),
        }))
    }

    async fn reconcile(&self, name: &str) -> Outcome {
        self.with(name, |object| object.runs.push(Instant::now()));
        match self.with(name, |object| object.behaviour.clone()) {
            Behaviour::Return(outcome) => outcome,
            Behaviour::Hang(time) => {
                sleep(time).await;
                Outcome::failed("Timeout", "no reply")
            }
            Behaviour::Panic => panic!("boom"),
        }
    }

    async fn publish(&self, name: &str, status: CommonStatus) -> kube::Result<()> {
        self.with(name, |object| {
            if object.statuses.last() != Some(&status) {
                object.statuses.push(status);
            }
        });
        Ok(())
    }
}

impl Fixture {
    fn start() -> Self {
        let (fixture, stopping) = (Self::default(), CancellationToken::new());
        let recorder = fixture.clone();
        tokio::spawn(fixture.queue.serve(fixture.clone(), stopping, move |subject, event| {
            recorder.with(subject.name.as_deref().unwrap(), |object| object.events.push(event.reason));
        }));
        fixture
    }

    fn with<T>(&self, name: &str, look: impl FnOnce(&mut Object) -> T) -> T {
        look(self.objects.lock().get_mut(name).expect("a known object"))
    }

    fn add(&self, name: &str, behaviour: Behaviour, ceiling: u64) {
        let ceiling = api::Duration::seconds(ceiling);
        self.objects.lock().insert(
            name.into(),
            Object { behaviour, ceiling, runs: Vec::new(), statuses: Vec::new(), events: Vec::new() },
        );
        self.queue.wake(Self::NAME, name);
    }

    async fn change(&self, name: &str, behaviour: Behaviour) {
        self.with(name, |object| object.behaviour = behaviour);
        self.queue.wake(Self::NAME, name);
        sleep(Duration::from_millis(1)).await;
    }

    /// The seconds between an object's reconciles.
    fn gaps(&self, name: &str) -> Vec<f64> {
        self.with(name, |object| {
            object.runs.windows(2).map(|pair| (pair[1] - pair[0]).as_secs_f64()).collect()
        })
    }

    /// The conditions that are true, with their reasons.
    fn state(&self, name: &str) -> Vec<String> {
        let conditions =
            self.with(name, |object| object.statuses.last().expect("a status").conditions.clone());
        conditions
            .iter()
            .filter(|it| it.status == ConditionStatus::True)
            .map(|it| format!("{} {}", it.kind, it.reason))
            .collect()
    }
}

fn failure() -> Behaviour {
    Behaviour::Return(Outcome::failed("Broken", "it broke"))
}

/// The timer rounds up to whole milliseconds.
const TICK: f64 = 0.002;

#[tokio::test(start_paused = true)]
async fn failures_back_off_to_each_objects_own_ceiling_jitter_included() {
    let fixture = Fixture::start();
    fixture.add("quick", failure(), 1);
    fixture.add("slow", failure(), 20);
    sleep(Duration::from_secs(3600)).await;
    for (name, ceiling) in [("quick", 1.0), ("slow", 20.0)] {
        let gaps = fixture.gaps(name);
        assert!(gaps[0] <= 0.2 + TICK && gaps[1] > gaps[0], "{gaps:?}");
        assert!(gaps[10..].iter().all(|gap| (0.8 * ceiling..=ceiling + TICK).contains(gap)), "{gaps:?}");
        assert!(gaps[10..].iter().any(|gap| *gap < 0.9 * ceiling), "there is jitter");
        assert_eq!(fixture.with(name, |object| object.events.clone()), ["Broken"]);
    }
}

#[tokio::test(start_paused = true)]
async fn waiting_never_backs_off() {
    let fixture = Fixture::start();
    fixture.add(
        "booting",
        Behaviour::Return(Outcome::waiting("Booting", "soon").again_in(Duration::from_secs(2))),
        30,
    );
    sleep(Duration::from_secs(600)).await;
    assert!(
        fixture.gaps("booting").len() >= 299 && fixture.gaps("booting").iter().all(|gap| *gap <= 2.0 + TICK)
    );
    assert_eq!(
        fixture.with("booting", |object| (object.statuses.len(), object.statuses[0].retry.clone())),
        (1, None)
    );
}

#[tokio::test(start_paused = true)]
async fn a_change_cuts_a_backoff_short_and_each_outcome_has_its_conditions() {
    let fixture = Fixture::start();
    fixture.add("it", failure(), 600);
    sleep(Duration::from_secs(1000)).await;
    assert_eq!(fixture.state("it"), ["Reconciling Broken"]);
    fixture.change("it", Behaviour::Return(Outcome::stalled("Conflict", "act"))).await;
    assert_eq!(fixture.state("it"), ["Stalled Conflict"]);
    fixture.change("it", Behaviour::Return(Outcome::done("fine"))).await;
    assert_eq!(fixture.state("it"), ["Ready Succeeded"]);
    assert_eq!(fixture.with("it", |object| object.statuses.last().unwrap().retry.clone()), None);

    fixture.change("it", failure()).await;
    sleep(Duration::from_millis(250)).await;
    assert!(
        fixture.gaps("it").last().is_some_and(|gap| (0.1..=0.2 + TICK).contains(gap)),
        "success resets the backoff"
    );
}

#[tokio::test(start_paused = true)]
async fn a_retry_is_written_at_once_when_its_error_changes_and_not_on_each_attempt() {
    let fixture = Fixture::start();
    fixture.add("it", failure(), 1);
    sleep(Duration::from_secs(20)).await;
    fixture.change("it", Behaviour::Return(Outcome::failed("Broken", "differently"))).await;
    let retries = fixture.with("it", |object| {
        object.statuses.iter().map(|status| status.retry.clone().unwrap()).collect::<Vec<_>>()
    });
    assert_eq!(
        retries.iter().map(|retry| retry.last_error.as_str()).collect::<Vec<_>>(),
        ["it broke", "differently"]
    );
    assert_eq!(retries[1].attempts as usize, fixture.gaps("it").len() + 1);
}

#[tokio::test(start_paused = true)]
async fn a_panic_is_one_failed_reconcile() {
    let fixture = Fixture::start();
    fixture.add("it", Behaviour::Panic, 30);
    sleep(Duration::from_millis(1)).await;
    assert_eq!(fixture.state("it"), ["Reconciling InternalError"]);
    fixture.with("it", |object| object.behaviour = Behaviour::Return(Outcome::done("fine")));
    sleep(Duration::from_secs(1)).await;
    assert_eq!(fixture.state("it"), ["Ready Succeeded"]);
}

#[tokio::test(start_paused = true)]
async fn a_thousand_hanging_failures_do_not_hold_up_a_healthy_object() {
    let fixture = Fixture::start();
    (0..1000).for_each(|index| fixture.add(&index.to_string(), Behaviour::Hang(Duration::from_secs(1)), 1));
    sleep(Duration::from_secs(200)).await;
    fixture.add("healthy", Behaviour::Return(Outcome::done("fine")), 30);
    sleep(Duration::from_millis(1)).await;
    assert_eq!(fixture.state("healthy"), ["Ready Succeeded"]);
}

#[tokio::test(start_paused = true)]
async fn a_change_during_a_reconcile_runs_it_once_more_and_never_twice_at_once() {
    let fixture = Fixture::start();
    fixture.add("it", Behaviour::Hang(Duration::from_secs(5)), 30);
    sleep(Duration::from_secs(1)).await;
    for _ in 0..3 {
        fixture.change("it", Behaviour::Return(Outcome::done("fine"))).await;
    }
    sleep(Duration::from_secs(60)).await;
    assert!(matches!(fixture.gaps("it")[..], [gap] if (5.0..=5.0 + TICK).contains(&gap)));
}
