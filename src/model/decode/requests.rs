//! What a pod requests, as the scheduler adds it up.

use serde::{Deserialize, de::IgnoredAny};

use super::{amounts::Amounts, pod_spec::PodSpec, serving::Lifecycle};
use crate::model::{Resource, Resources, Symbol};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Container {
    name: String,
    pub resources: Requirements,
    pub ports: Vec<Port>,
    pub lifecycle: Option<Box<Lifecycle>>,
    restart_policy: Option<String>,
    restart_policy_rules: Vec<RestartRule>,
    volume_mounts: Vec<VolumeMount>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Requirements {
    pub requests: Amounts,
    pub limits: Amounts,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Port {
    pub name: Option<Symbol>,
    pub container_port: u16,
    pub host_port: u16,
    pub protocol: Option<Symbol>,
    #[serde(rename = "hostIP")]
    pub host_ip: Option<Symbol>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct RestartRule {
    action: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct VolumeMount {
    bind_mount_options: Vec<IgnoredAny>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct ContainerStatus {
    name: String,
    resources: Option<Requirements>,
    allocated_resources: Amounts,
}

/// What the kubelet has given a running pod. That differs from the spec while the pod is being resized.
pub(super) struct Granted<'a> {
    pub containers: [&'a [ContainerStatus]; 2],
    /// The kubelet has refused the spec's size for good.
    pub is_final: bool,
}

impl Container {
    pub(crate) fn is_sidecar(&self) -> bool {
        self.restart_policy.as_deref() == Some("Always")
    }

    pub(super) fn restarts_all(&self) -> bool {
        self.restart_policy_rules.iter().any(|rule| rule.action == "RestartAllContainers")
    }

    pub(super) fn has_bind_mount_options(&self) -> bool {
        self.volume_mounts.iter().any(|mount| !mount.bind_mount_options.is_empty())
    }

    /// A limit stands in for a missing request. The API server does that for pods, but not for templates.
    fn requests(&self) -> Resources {
        let mut requests = Resources::default();
        self.resources.limits.write_to(&mut requests);
        self.resources.requests.write_to(&mut requests);
        requests
    }

    /// What the container holds. During a resize, that is the larger of its old and new sizes.
    fn holds(&self, granted: &Granted<'_>) -> Resources {
        let status = granted.containers.iter().copied().flatten().find(|status| status.name == self.name);
        let Some((status, actual)) = status.and_then(|status| Some((status, status.resources.as_ref()?)))
        else {
            return self.requests();
        };
        let mut held = if granted.is_final { Resources::default() } else { self.requests() };
        held.raise_to(&actual.requests.resources());
        held.raise_to(&status.allocated_resources.resources());
        held
    }
}

impl PodSpec {
    pub(super) fn requests(&self, granted: &Granted<'_>) -> Resources {
        // Init containers run one at a time, each beside the sidecars that started before it.
        let mut running = Resources::default();
        let mut peak = Resources::default();
        for container in &self.init_containers {
            let mut requests =
                if container.is_sidecar() { container.holds(granted) } else { container.requests() };
            requests += &running;
            peak.raise_to(&requests);
            if container.is_sidecar() {
                running = requests;
            }
        }
        for container in &self.containers {
            running += &container.holds(granted);
        }
        running.raise_to(&peak);
        // The pod's own limit stands in for a request that neither the pod nor a container makes.
        for (resource, limit) in self.resources.limits.iter() {
            if running.get(resource) == 0 {
                running.set(resource, *limit);
            }
        }
        self.resources.requests.write_to(&mut running);
        for (resource, overhead) in self.overhead.iter() {
            running.set(resource, running.get(resource).saturating_add(*overhead));
        }
        running.set(&Resource::Pods, 1);
        running
    }
}
