//! The parts of a Machine that we read, in both v1beta1 and v1beta2. Every poll lists all Machines, so the rest of each
//! is skipped without being decoded.

use std::time::Duration;

use kube::{ResourceExt, api::ObjectMeta};
use serde::Deserialize;

use crate::{
    api::Time,
    model::{
        Instance, InstanceState, Symbol,
        decode::{created, metadata},
    },
};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Machine {
    #[serde(deserialize_with = "metadata")]
    pub metadata: ObjectMeta,
    spec: Spec,
    status: Status,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    cluster_name: Option<String>,
    #[serde(rename = "providerID")]
    provider_id: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    phase: Option<String>,
    failure_message: Option<String>,
    node_ref: Option<NodeReference>,
    conditions: Option<Vec<Condition>>,
    /// v1beta1 keeps the newer conditions here.
    v1beta2: Option<NewerStatus>,
    /// v1beta2 keeps the failure message here.
    deprecated: Option<Deprecated>,
}

#[derive(Clone, Debug, Deserialize)]
struct NodeReference {
    name: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Condition {
    #[serde(rename = "type")]
    kind: Symbol,
    status: Symbol,
}

#[derive(Clone, Debug, Deserialize)]
struct NewerStatus {
    conditions: Option<Vec<Condition>>,
}

#[derive(Clone, Debug, Deserialize)]
struct Deprecated {
    v1beta1: Option<OlderStatus>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct OlderStatus {
    failure_message: Option<String>,
}

fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.is_empty())
}

impl Machine {
    pub(super) fn cluster_name(&self) -> Option<&str> {
        given(&self.spec.cluster_name)
    }

    pub(super) fn provider_id(&self) -> Option<&str> {
        given(&self.spec.provider_id)
    }

    pub(super) fn node_name(&self) -> Option<&str> {
        given(&self.status.node_ref.as_ref()?.name)
    }

    pub(super) fn to_instance(&self) -> Instance {
        Instance {
            id: self.name_any(),
            provider_id: self.provider_id().map(str::to_owned),
            node_name: self.node_name().map(str::to_owned),
            launched: created(&self.metadata),
            state: self.state(),
            protected: false,
            drift: self.fails("UpToDate").then(|| "Cluster API has a newer revision of its Machine".into()),
        }
    }

    /// Whether the Machine has been a node, and Cluster API might still end it before a new Machine when it has to
    /// choose.
    pub(super) fn is_preferred_for_deletion(&self, now: Time) -> bool {
        // With the order `Oldest`, a Machine's rank reaches that of an unhealthy one after 374 days.
        const TOO_OLD: Duration = Duration::from_secs(360 * 24 * 3600);
        const UPDATING: &str = "in-place-updates.internal.cluster.x-k8s.io/update-in-progress";
        const PENDING_HOOKS: &str = "runtime.cluster.x-k8s.io/pending-hooks";
        let state = self.state();
        let is_unhealthy =
            state != InstanceState::Alive || self.fails("NodeHealthy") || self.fails("HealthCheckSucceeded");
        let is_updating = [UPDATING, PENDING_HOOKS].iter().any(|key| self.annotations().contains_key(*key));
        self.node_name().is_some()
            && state != InstanceState::Leaving
            && (is_unhealthy || is_updating || created(&self.metadata) + TOO_OLD < now)
    }

    fn state(&self) -> InstanceState {
        let older = || given(&self.status.deprecated.as_ref()?.v1beta1.as_ref()?.failure_message);
        let by_phase = (given(&self.status.phase) == Some("Failed")).then_some("its phase is Failed");
        match given(&self.status.failure_message).or_else(older).or(by_phase) {
            _ if self.metadata.deletion_timestamp.is_some() => InstanceState::Leaving,
            Some(failure) => InstanceState::Failed(failure.into()),
            None => InstanceState::Alive,
        }
    }

    /// Whether the Machine has this condition with the status `False`.
    fn fails(&self, kind: &str) -> bool {
        let newer = self.status.v1beta2.iter().flat_map(|status| &status.conditions);
        let mut conditions = self.status.conditions.iter().chain(newer).flatten();
        conditions.any(|it| it.kind.as_str() == kind && it.status.as_str() == "False")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn instance(status: Value) -> Instance {
        let machine = json!({"metadata": {"name": "m"}, "spec": {"providerID": ""}, "status": status});
        serde_json::from_value::<Machine>(machine).unwrap().to_instance()
    }

    #[test]
    fn reads_a_failure_and_a_condition_from_where_either_version_keeps_them() {
        let (failure, outdated) = ("no capacity", json!([{"type": "UpToDate", "status": "False"}]));
        let older = json!({"failureMessage": failure, "v1beta2": {"conditions": outdated}});
        let newer = json!({"deprecated": {"v1beta1": {"failureMessage": failure}}, "conditions": outdated});
        for instance in [older, newer].map(instance) {
            assert_eq!(instance.state, InstanceState::Failed(failure.into()));
            assert!(instance.drift.is_some());
        }
    }

    #[test]
    fn takes_empty_and_null_fields_as_absent() {
        let instance = instance(json!({"failureMessage": "", "nodeRef": {}, "conditions": null}));
        assert_eq!(
            (instance.state, instance.node_name, instance.provider_id),
            (InstanceState::Alive, None, None)
        );
    }
}
