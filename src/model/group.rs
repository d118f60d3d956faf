//! A node group and its instances, as a provider reports them.

use std::{collections::BTreeSet, fmt, time::Duration};

use super::Pricing;
use crate::api::{
    ClusterApiKind, GroupOverrides, NodeDescription, NodeGroupTemplate, Overrides, ProviderKind,
    RemovalRecord, Time,
};

/// The words that every warning about a rejected tag or annotation contains. They tell such a warning from the group's
/// other problems.
pub const IGNORED: &str = "is ignored";

/// Identifies a group well enough to find it again without its template.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupId {
    pub provider: ProviderKind,
    pub name: String,
}

impl GroupId {
    pub fn simulated(name: &str) -> Self {
        Self { provider: ProviderKind::Simulated, name: name.into() }
    }

    pub fn cluster_api(kind: ClusterApiKind, namespace: &str, name: &str) -> Self {
        Self { provider: ProviderKind::ClusterApi, name: format!("{}/{namespace}/{name}", kind.as_str()) }
    }

    /// The id of a Cluster API group in the management cluster whose kubeconfig is in this Secret, if one is given.
    pub(crate) fn through_secret(mut self, secret: Option<&str>) -> Self {
        self.name.extend(secret.into_iter().flat_map(|secret| ["@", secret]));
        self
    }

    /// A Cluster API group's `Kind/namespace/name`, and the Secret that [`Self::through_secret`] was given.
    pub fn cluster_api_parts(&self) -> (&str, Option<&str>) {
        self.name.split_once('@').map_or((&self.name, None), |(path, secret)| (path, Some(secret)))
    }

    /// The id of a group in a region or behind an address. `place` must not contain a slash.
    pub fn at(provider: ProviderKind, place: &str, name: &str) -> Self {
        Self { provider, name: format!("{place}/{name}") }
    }

    /// The region or address, and the name, that [`Self::at`] was given.
    pub fn parts(&self) -> (&str, &str) {
        self.name.split_once('/').unwrap_or_default()
    }

    /// Whether a user means this group by `name`: its id, with or without the parts in front of its own name.
    pub(crate) fn is_called(&self, name: &str) -> bool {
        let path =
            if self.provider == ProviderKind::ClusterApi { self.cluster_api_parts().0 } else { &self.name };
        self.name == name
            || path.strip_suffix(name).is_some_and(|front| front.is_empty() || front.ends_with('/'))
    }

    /// The group that a template names, unless it discovers its groups.
    pub(crate) fn named_by(template: &NodeGroupTemplate) -> Option<Self> {
        let spec = &template.spec.provider;
        let provider = spec.kind()?;
        Some(match provider {
            ProviderKind::Simulated => Self::simulated(template.metadata.name.as_ref()?),
            ProviderKind::ClusterApi => {
                let spec = spec.cluster_api.as_ref()?;
                let kind = spec.kind.unwrap_or(ClusterApiKind::MachineDeployment);
                Self::cluster_api(kind, spec.namespace.as_ref()?, spec.name.as_ref()?)
                    .through_secret(spec.kubeconfig_secret_name.as_deref())
            }
            ProviderKind::Aws => {
                let spec = spec.aws.as_ref()?;
                Self::at(provider, &spec.region, spec.auto_scaling_group.as_ref()?)
            }
            ProviderKind::AlibabaCloud => {
                let spec = spec.alibaba_cloud.as_ref()?;
                Self::at(provider, &spec.region, spec.scaling_group_id.as_ref()?)
            }
            ProviderKind::ExternalGrpc => {
                let spec = spec.external_grpc.as_ref()?;
                Self::at(provider, &spec.address, spec.node_group.as_ref()?)
            }
        })
    }
}

impl From<&RemovalRecord> for GroupId {
    fn from(removal_record: &RemovalRecord) -> Self {
        Self { provider: removal_record.provider, name: removal_record.group.clone() }
    }
}

impl fmt::Display for GroupId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.fmt(f)
    }
}

/// A node group, as its provider reported it.
#[derive(Clone, Debug, PartialEq)]
pub struct Group {
    pub id: GroupId,
    /// The desired size: how many machines the provider is asked to keep. Machines that are leaving do not count.
    pub size: u32,
    pub min_size: u32,
    pub max_size: Option<u32>,
    pub instances: Vec<Instance>,
    /// The instances that we have asked to terminate, and that the provider does not list as leaving yet. Once the
    /// provider has accepted the call, the instance is presumed to be leaving.
    pub awaiting_termination: BTreeSet<String>,
    /// Whether the provider gives a `node_name` for every instance that has ever been a node.
    pub names_nodes: bool,
    /// How much earlier than its stated launch an instance may have started.
    pub launch_time_lag: Duration,
    /// Why the provider cannot launch the machines that are still missing.
    pub launch_error: Option<String>,
    /// Whether the size can be lowered to cancel machines that were never launched, without risk to running ones.
    pub can_cancel: bool,
    /// Whether an instance can be terminated by name even while the group has unlaunched machines that cannot be
    /// cancelled.
    pub removes_by_name: bool,
    /// Whether the provider ends an instance by lowering the size, which ends none while machines are missing.
    pub shrinks_by_count: bool,
    /// Whether another instance may be terminated while earlier ones are only in `awaiting_termination`. That needs a
    /// provider which is known to end the named machines, since a mistake would now cost several.
    pub overlaps_terminations: bool,
    /// Why the provider cannot terminate a named instance at present.
    pub shrink_blocker: Option<String>,
    pub other_rollout: Option<OtherRollout>,
    /// Why the group must not be touched at all.
    pub fault: Option<Fault>,
    /// The field manager that last set the size, where the provider records one.
    pub size_manager: Option<String>,
    /// The step that the user must take before leaving the size out of a manifest, where the provider would otherwise
    /// lower the size.
    pub before_unsetting_size: Option<String>,
    /// What the group's tags or annotations say of a new node.
    pub tagged: NodeDescription,
    /// One source of `tagged` could not be read, so a change in it does not mean that the group has changed.
    pub is_partly_tagged: bool,
    /// What the group's instance type says of a new node. A label may be [one of several values](super::one_of).
    pub instance_type: NodeDescription,
    /// The price of a node as the provider states it.
    pub hourly_price: Option<f64>,
    /// What the group buys and what that costs, if its cloud publishes prices.
    pub pricing: Option<Pricing>,
    /// The price and the priority from the group's tags.
    pub tagged_choice: GroupOverrides,
    /// An opaque value that changes whenever new machines may differ from old ones.
    pub launch_config: String,
    /// The settings from the group's tags or annotations.
    pub overrides: Overrides,
    /// The tags or annotations that were rejected, and why.
    pub warnings: Vec<String>,
}

/// Whether something other than Tidegate is replacing the group's machines. Each text is a reason for a node to stay.
#[derive(Clone, Debug, PartialEq)]
pub enum OtherRollout {
    Running(String),
    /// The provider does not say.
    Unknown(String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Fault {
    Paused,
    Invalid(String),
    /// Part of the group could not be read this time.
    Unreadable(String),
}

impl Group {
    /// An empty group of which nothing else is known.
    pub fn new(id: GroupId) -> Self {
        Self {
            id,
            size: 0,
            min_size: 0,
            max_size: None,
            instances: Vec::new(),
            awaiting_termination: BTreeSet::new(),
            names_nodes: false,
            launch_time_lag: Duration::ZERO,
            launch_error: None,
            can_cancel: false,
            removes_by_name: false,
            shrinks_by_count: false,
            overlaps_terminations: false,
            shrink_blocker: None,
            other_rollout: None,
            fault: None,
            size_manager: None,
            before_unsetting_size: None,
            tagged: NodeDescription::default(),
            is_partly_tagged: false,
            instance_type: NodeDescription::default(),
            hourly_price: None,
            pricing: None,
            tagged_choice: GroupOverrides::default(),
            launch_config: String::new(),
            overrides: Overrides::default(),
            warnings: Vec::new(),
        }
    }

    pub fn instance(&self, id: &str) -> Option<&Instance> {
        self.instances.iter().find(|instance| instance.id == id)
    }

    /// How many instances are not leaving.
    pub fn launched(&self) -> u32 {
        let staying = self.instances.iter().filter(|instance| instance.state != InstanceState::Leaving);
        staying.count() as u32
    }

    /// How many machines of the desired size have no instance yet.
    pub fn unfilled(&self) -> u32 {
        self.size.saturating_sub(self.launched())
    }

    /// Whether the provider's listing tells neither the group's size nor its bounds, as after a read that failed.
    pub(crate) fn is_blank(&self) -> bool {
        self.size == 0 && self.max_size.is_none()
    }

    /// Whether no machine can be removed until the missing ones are launched or cancelled.
    pub(crate) fn must_fill_first(&self) -> bool {
        self.unfilled() > 0 && (self.shrinks_by_count || !(self.can_cancel || self.removes_by_name))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Instance {
    /// The provider's id for the instance. It is unique within the group, and never reused.
    pub id: String,
    /// The `spec.providerID` of the instance's Node, if known.
    pub provider_id: Option<String>,
    /// The name of the instance's Node, where the provider matches instances to nodes itself.
    pub node_name: Option<String>,
    pub launched: Time,
    pub state: InstanceState,
    /// Whether the instance has scale-in protection.
    pub protected: bool,
    /// How the instance differs from what its group launches today, if the provider shows that.
    pub drift: Option<String>,
}

impl Instance {
    pub(crate) fn is_newer_than(&self, time: Time) -> bool {
        super::is_after(self.launched, time)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum InstanceState {
    Alive,
    Failed(String),
    Leaving,
}
