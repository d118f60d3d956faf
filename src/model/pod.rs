//! A Pod, reduced to the fields that decisions read.

use std::{fmt, sync::Arc};

use super::{
    Cluster, Controller, Deployment, Interned, Labels, Mount, NodeFilter, Owner, Requirement, Resource,
    Resources, Selector, Serving, Shape, Symbol, Tolerated, Toleration,
};
use crate::api::{Duration, Headroom, SurgeRecord, Time, names};

/// A toleration key that no taint has. Its value names the placeholder's owner, which gives each owner's placeholders
/// their own shape, and so their own orders.
const PLACEHOLDER_OWNER_KEY: &str = "tidegate.dev/placeholder";

/// A pod that has not finished, or a placeholder.
#[derive(Clone, Debug, PartialEq)]
pub struct Pod {
    pub name: Box<str>,
    pub uid: Arc<str>,
    pub identity: Interned<Identity>,
    pub shape: Interned<Shape>,
    pub handling: Interned<Handling>,
    /// The volumes that limit where the pod can run. They are not part of the shape, because each pod has its own.
    pub mounts: Box<[Mount]>,
    pub scheduling: Scheduling,
    pub serving: Serving,
    pub created: Time,
    pub started: Option<Time>,
    /// When the grace period ends, if the pod is being deleted.
    pub deadline: Option<Time>,
}

impl Pod {
    pub fn node(&self) -> Option<&Symbol> {
        match &self.scheduling {
            Scheduling::Bound(node) => Some(node),
            _ => None,
        }
    }

    /// The name of the pod's StatefulSet and the pod's ordinal in it, if the pod is named like a StatefulSet's.
    pub(crate) fn set_and_ordinal(&self) -> Option<(&str, u32)> {
        let (set, ordinal) = self.name.rsplit_once('-')?;
        Some((set, ordinal.parse().ok()?))
    }

    pub fn is_terminating(&self) -> bool {
        self.deadline.is_some()
    }

    /// The `namespace/name` of each PersistentVolumeClaim that the pod uses.
    pub fn claims(&self) -> impl Iterator<Item = &Symbol> {
        self.mounts.iter().filter_map(|mount| match mount {
            Mount::Claim { key, .. } => Some(key),
            Mount::Inline(_) => None,
        })
    }

    /// Whether the pod would need another node if its own were removed. DaemonSet, mirror and terminating pods would
    /// not.
    pub fn is_workload(&self) -> bool {
        self.handling.role == Role::Workload && !self.is_terminating()
    }

    /// Whether the pod has been taken out of its ReplicaSet, so that its successor starts first.
    pub fn is_surging(&self) -> bool {
        self.handling.surge.is_some()
    }

    /// When the pod's surge is given up unless its successor is ready: at its Deployment's progress deadline.
    pub(crate) fn surge_deadline(&self, cluster: &Cluster) -> Option<Time> {
        Some(self.handling.surge.as_ref()?.since + self.deployment(cluster)?.progress_deadline)
    }

    pub(crate) fn is_newer_than(&self, time: Time) -> bool {
        super::is_after(self.created, time)
    }

    /// Whether this is one of Tidegate's own pods. The label only protects a pod, so it does no harm on another.
    pub(crate) fn is_operator(&self) -> bool {
        let (key, value) = names::OPERATOR_LABEL;
        self.identity.labels.named(key).is_some_and(|it| it.as_str() == value)
    }

    pub(crate) fn deployment<'c>(&self, cluster: &'c Cluster) -> Option<&'c Deployment> {
        cluster.deployments.get(self.controller(cluster)?.deployment.as_ref()?.as_str())
    }

    pub(crate) fn controller<'c>(&self, cluster: &'c Cluster) -> Option<&'c Controller> {
        cluster.controller(self.handling.owner.as_ref()?)
    }

    pub(crate) fn is_placeholder(&self) -> bool {
        self.scheduling == Scheduling::Placeholder
    }

    /// The placeholder for a headroom entry. Messages show it as `headroom/NAME`.
    pub(crate) fn for_headroom(policy: &str, entry: &Headroom, created: Time) -> Arc<Self> {
        let mut requests = Resources::from(&entry.requests);
        requests.set(&Resource::Pods, 1);
        let labels = entry.node_selector.iter();
        let selector = Selector(
            labels
                .map(|(key, value)| Requirement::equal(key.as_str().into(), value.as_str().into()))
                .collect(),
        );
        let shape = Shape {
            requests,
            nodes: NodeFilter { selector, terms: Vec::new() },
            tolerations: entry.tolerations.iter().map(Toleration::from).collect(),
            ..Shape::default()
        };
        let identity = Interned::new(Identity { namespace: "headroom".into(), labels: Labels::default() });
        placeholder(
            &entry.name,
            &format!("{policy}/{}", entry.name),
            identity,
            shape,
            Box::default(),
            created,
        )
    }

    /// A placeholder with this pod's requirements. Claims that do not exist yet are left out, because they will be
    /// created with the real pods.
    pub(crate) fn placeholder_for(&self, owner: &str, created: Time, cluster: &Cluster) -> Arc<Self> {
        let exists = |mount: &&Mount| match mount {
            Mount::Claim { key, .. } => cluster.storage.claims.contains_key(key.as_str()),
            Mount::Inline(_) => true,
        };
        let mounts = self.mounts.iter().filter(exists).cloned().collect();
        placeholder(&self.name, owner, self.identity.clone(), (*self.shape).clone(), mounts, created)
    }
}

/// A pod that exists only in a plan, where it holds room for a pod that has yet to come.
fn placeholder(
    name: &str,
    owner: &str,
    identity: Interned<Identity>,
    mut shape: Shape,
    mounts: Box<[Mount]>,
    created: Time,
) -> Arc<Pod> {
    // The highest priority keeps every policy from treating the placeholder as expendable.
    shape.priority = i32::MAX;
    shape.tolerations.push(Toleration {
        key: Some(PLACEHOLDER_OWNER_KEY.into()),
        value: Some(Tolerated::Equal(owner.into())),
        effect: None,
    });
    Arc::new(Pod {
        name: name.into(),
        uid: format!("{owner}/{name}").into(),
        identity,
        shape: Interned::new(shape),
        handling: Interned::new(Handling::default()),
        mounts,
        scheduling: Scheduling::Placeholder,
        serving: Serving::default(),
        created,
        started: None,
        deadline: None,
    })
}

impl fmt::Display for Pod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.identity.namespace, self.name)
    }
}

/// What selectors see of a pod.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Identity {
    pub namespace: Symbol,
    pub labels: Labels,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Scheduling {
    Gated,
    /// The scheduler has not tried the pod yet.
    Queued,
    Unschedulable,
    /// The scheduler is preempting other pods on this node to make room for the pod.
    Nominated(Symbol),
    Bound(Symbol),
    /// The pod exists only in a plan.
    Placeholder,
}

/// What a pod's owner, annotations and volumes say about ordering a node for it, and evicting it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Handling {
    pub role: Role,
    /// The pod's controller. In a surge, that is the ReplicaSet that the pod was taken out of.
    pub owner: Option<Owner>,
    pub surge: Option<Box<SurgeRecord>>,
    /// The pod belongs to a gang, whose pods are scheduled together or not at all.
    pub is_in_gang: bool,
    /// The `namespace/name` of the PodGroup that the pod's `spec.schedulingGroup` names.
    pub pod_group: Option<Symbol>,
    /// The Pod could not be decoded, so only its name and its node are known.
    pub is_unreadable: bool,
    pub safe_to_evict: Option<SafeToEvict>,
    pub do_not_disrupt: Option<Protection>,
    /// A volume that keeps data on the node, and that no annotation declares safe to lose.
    pub local_volume: Option<Symbol>,
    /// For a DaemonSet's pod: whether to evict it before the node's machine is terminated.
    pub evict_daemon: Option<bool>,
    /// The pod's grace period, or that of its deletion once it is terminating.
    pub grace_seconds: u32,
    /// How much of the grace period the webhook added for its preStop sleep.
    pub added_grace_seconds: u32,
    pub scale_up_delay: Duration,
    /// The ProvisioningRequest that the pod consumes. The request, not the pod, orders the node.
    pub request: Option<Symbol>,
    /// The pod has no node yet, and a soft rule of its own about which node it should get.
    pub has_preferences: bool,
    /// The node that Tidegate has nominated the pod for, until the scheduler binds the pod or clears the nomination.
    pub nomination: Option<Symbol>,
    /// The node of our last nomination of the pod, if the scheduler has cleared that.
    pub cleared_nomination: Option<Symbol>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Role {
    #[default]
    Workload,
    Daemon,
    Mirror,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SafeToEvict {
    Yes,
    No,
    OnCompletion,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Protection {
    Always,
    /// The protection lasts this long from the pod's start.
    For(Duration),
}
