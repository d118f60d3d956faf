//! Everything that the operator watches. Followers keep it too, so that they can take over at once.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use async_trait::async_trait;
use k8s_openapi::api::coordination::v1::Lease;
use kube::{Api, ResourceExt, api::DynamicObject, runtime::watcher::Config};
use parking_lot::Mutex;

use tokio::{sync::RwLock, time::timeout};

use super::{
    Connection, Freshness, Mirror, Store, Traffic, follow,
    mirrors::{KindVisitor, Modelled, Purpose, each_kind},
    snapshot::minor_version,
};
use crate::{
    api::{AutoscalingPolicy, HealthProbePolicy, Managed, NodeGroupTemplate, Time},
    model::{Change, Cluster, decode::time},
};

/// Allows for Cluster Autoscaler's clock being behind ours.
const CLOCK_SKEW: Duration = Duration::from_secs(2);
/// A control plane with several servers is upgraded without an outage.
const VERSION_PERIOD: Duration = Duration::from_secs(60);

/// What a watch has brought.
pub enum Update<'a> {
    Model(Change),
    /// The spec of a policy, or its existence.
    Policy(&'a str),
    Template(&'a str),
    /// Something that bears on this binding.
    Binding(&'a str),
    /// A gate may have lost its binding.
    Gates,
    /// Something that bears on every binding.
    Traffic,
    /// A node or a HealthProbePolicy.
    Health,
    /// A watch has caught up, or is failing.
    Freshness,
}

pub struct ClusterState {
    pub model: Arc<RwLock<Cluster>>,
    pub policies: Store<AutoscalingPolicy>,
    pub templates: Store<NodeGroupTemplate>,
    pub freshness: Freshness,
    pub health_policies: Store<HealthProbePolicy>,
    /// Apart from the rest, so that no fault in it holds up scaling.
    pub health_freshness: Freshness,
    pub traffic: Arc<Traffic>,
    /// When each of Cluster Autoscaler's Leases runs out, by namespace.
    rival_leases: Mutex<BTreeMap<String, Time>>,
    spec_changes: AtomicU64,
    notify: Notify,
}

pub(super) type Notify = Arc<dyn Fn(Update<'_>) + Send + Sync>;

impl ClusterState {
    /// Starts the watches, which run for as long as the runtime lives.
    pub fn watch(connection: &Connection, notify: impl Fn(Update<'_>) + Send + Sync + 'static) -> Arc<Self> {
        let notify: Notify = Arc::new(notify);
        let state = Arc::new(Self {
            model: Arc::default(),
            policies: Store::default(),
            templates: Store::default(),
            freshness: Freshness::new(connection.clone()),
            health_policies: Store::default(),
            health_freshness: Freshness::new(connection.clone()),
            rival_leases: Mutex::default(),
            spec_changes: AtomicU64::new(0),
            traffic: Traffic::watch(connection, notify.clone()),
            notify,
        });
        each_kind(&mut IntoModel(state.clone()));
        tokio::spawn(follow_version(connection.clone(), state.model.clone()));
        state.own_kind(|state| &state.policies, |name| Update::Policy(name));
        state.own_kind(|state| &state.templates, |name| Update::Template(name));
        let (api, mirror) = (Store::<HealthProbePolicy>::api, HealthPolicies(state.clone()));
        tokio::spawn(follow(&state.health_freshness, "healthprobepolicies", api, Config::default(), mirror));
        let rival = Config::default().fields("metadata.name=cluster-autoscaler");
        tokio::spawn(follow(
            &state.freshness,
            "leases",
            Api::<Lease>::all,
            rival,
            RivalLeases(state.clone()),
        ));
        state
    }

    /// Names a stretch in which no watch broke and no policy or template changed. `None` while a watch is behind.
    pub fn revision(&self) -> Option<u64> {
        let revision = self.freshness.changes() + self.spec_changes.load(Ordering::SeqCst);
        self.freshness.is_fresh().then_some(revision)
    }

    /// Until when Cluster Autoscaler holds its Lease. It may be in the past.
    pub fn cluster_autoscaler_until(&self) -> Option<Time> {
        self.rival_leases.lock().values().max().copied()
    }

    fn own_kind<K: Managed>(self: &Arc<Self>, store: fn(&Self) -> &Store<K>, update: fn(&str) -> Update<'_>) {
        let mirror = IntoStore { state: self.clone(), store, update };
        tokio::spawn(follow(&self.freshness, &K::plural(&()), Store::<K>::api, Config::default(), mirror));
    }
}

async fn follow_version(connection: Connection, model: Arc<RwLock<Cluster>>) {
    loop {
        let session = connection.session().await;
        if let Some(minor) = minor_version(&session.client).await {
            model.write().await.minor_version = Some(minor);
        }
        _ = timeout(VERSION_PERIOD, connection.ended(&session)).await;
    }
}

#[derive(Clone)]
struct IntoModel(Arc<ClusterState>);

impl KindVisitor for IntoModel {
    fn visit<K: Modelled>(&mut self) {
        let config = Config { field_selector: K::FIELDS.map(Into::into), ..Config::default() };
        tokio::spawn(follow(&self.0.freshness, &K::plural(&()), Api::<K>::all, config, self.clone()));
    }
}

#[async_trait]
impl<K: Modelled> Mirror<K> for IntoModel {
    fn key(&self, object: &K) -> String {
        object.key()
    }

    async fn set(&self, key: &str, object: Option<K>) {
        let mut cluster = self.0.model.write().await;
        let before = K::bearing(&cluster, key).filter(|_| object.is_none());
        let change = K::set(&mut cluster, key, object);
        let bearing = before.or_else(|| K::bearing(&cluster, key)).filter(|_| change != Change::None);
        drop(cluster);
        (self.0.notify)(Update::Model(change));
        if K::IS_PROBED {
            (self.0.notify)(Update::Health);
        }
        bearing.into_iter().for_each(|bearing| self.0.traffic.model_changed(&bearing));
    }

    async fn keys(&self) -> Vec<String> {
        K::keys(&*self.0.model.read().await)
    }

    fn is_essential(&self) -> bool {
        K::PURPOSE == Purpose::Essential
    }

    fn may_be_absent(&self) -> bool {
        K::PURPOSE == Purpose::Provisioning
    }

    async fn set_readable(&self, is_readable: bool) {
        let mut cluster = self.0.model.write().await;
        let mut change = K::set_readable(&mut cluster, is_readable);
        // What was read before would never be brought up to date. Storage has a guard of its own.
        if !is_readable && K::PURPOSE != Purpose::Storage {
            change =
                K::keys(&cluster).iter().map(|key| K::set(&mut cluster, key, None)).fold(change, Change::max);
        }
        drop(cluster);
        (self.0.notify)(Update::Model(change));
    }

    fn freshness_changed(&self) {
        (self.0.notify)(Update::Freshness);
    }
}

struct IntoStore<K> {
    state: Arc<ClusterState>,
    store: fn(&ClusterState) -> &Store<K>,
    update: fn(&str) -> Update<'_>,
}

#[async_trait]
impl<K: Managed> Mirror<DynamicObject> for IntoStore<K> {
    fn key(&self, object: &DynamicObject) -> String {
        object.name_any()
    }

    async fn set(&self, key: &str, object: Option<DynamicObject>) {
        if (self.store)(&self.state).set(key, object) {
            self.state.spec_changes.fetch_add(1, Ordering::SeqCst);
            (self.state.notify)((self.update)(key));
        }
    }

    async fn keys(&self) -> Vec<String> {
        (self.store)(&self.state).names()
    }

    fn freshness_changed(&self) {
        (self.state.notify)(Update::Freshness);
    }
}

struct HealthPolicies(Arc<ClusterState>);

#[async_trait]
impl Mirror<DynamicObject> for HealthPolicies {
    fn key(&self, object: &DynamicObject) -> String {
        object.name_any()
    }

    async fn set(&self, key: &str, object: Option<DynamicObject>) {
        if self.0.health_policies.set(key, object) {
            (self.0.notify)(Update::Health);
        }
    }

    async fn keys(&self) -> Vec<String> {
        self.0.health_policies.names()
    }

    fn may_be_absent(&self) -> bool {
        true
    }

    fn freshness_changed(&self) {
        (self.0.notify)(Update::Freshness);
    }
}

struct RivalLeases(Arc<ClusterState>);

#[async_trait]
impl Mirror<Lease> for RivalLeases {
    fn key(&self, lease: &Lease) -> String {
        lease.namespace().unwrap_or_default()
    }

    async fn set(&self, key: &str, lease: Option<Lease>) {
        let held = lease
            .and_then(|lease| lease.spec)
            .filter(|spec| spec.holder_identity.as_ref().is_some_and(|it| !it.is_empty()));
        let until = held.and_then(|spec| {
            let duration = Duration::from_secs(spec.lease_duration_seconds?.try_into().ok()?);
            Some(time(spec.renew_time?.0) + duration + CLOCK_SKEW)
        });
        match until {
            Some(until) => self.0.rival_leases.lock().insert(key.into(), until),
            None => self.0.rival_leases.lock().remove(key),
        };
        (self.0.notify)(Update::Model(Change::Routine));
    }

    async fn keys(&self) -> Vec<String> {
        self.0.rival_leases.lock().keys().cloned().collect()
    }

    fn freshness_changed(&self) {
        (self.0.notify)(Update::Freshness);
    }
}
