//! The spec of a HealthProbePolicy.

use std::collections::BTreeSet;

use garde::Validate;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    HealthProbePolicyStatus, LabelSelector, Managed, Mode, NodeCount, Probe, RetryPolicy, validation::require,
};

/// Which nodes are probed, and what is done about those that fail.
#[derive(CustomResource, Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
#[kube(
    group = "tidegate.dev",
    version = "v1",
    kind = "HealthProbePolicy",
    category = "tidegate",
    shortname = "hpp",
    doc = "Probes nodes, reports the results as node conditions, and may taint or replace broken nodes.",
    status = "HealthProbePolicyStatus",
    printcolumn = r#"{"name": "Mode", "type": "string", "jsonPath": ".spec.mode"}"#,
    printcolumn = r#"{"name": "Healthy", "type": "integer", "jsonPath": ".status.nodes.healthy"}"#,
    printcolumn = r#"{"name": "Unhealthy", "type": "integer", "jsonPath": ".status.nodes.unhealthy"}"#,
    printcolumn = r#"{"name": "Unknown", "type": "integer", "jsonPath": ".status.nodes.unknown"}"#
)]
#[serde(rename_all = "camelCase", default)]
#[garde(allow_unvalidated)]
pub struct HealthProbePolicySpec {
    /// Active or DryRun. DryRun runs the probes and reports in this resource's status and events, but puts no condition or taint on a node.
    pub mode: Mode,
    /// Selects the nodes to probe. The default is all nodes. Fargate and virtual-kubelet nodes are always left out.
    #[garde(dive)]
    pub node_selector: LabelSelector,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[garde(dive, length(max = 16), custom(distinct_names))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub probes: Vec<Probe>,
    /// While more nodes than this are unhealthy, none is tainted or replaced. A number, or a percentage of the selected nodes, rounded up.
    pub max_unhealthy: NodeCount,
    #[garde(dive)]
    pub retry: RetryPolicy,
}

impl Default for HealthProbePolicySpec {
    fn default() -> Self {
        Self {
            mode: Mode::default(),
            node_selector: LabelSelector::default(),
            probes: Vec::new(),
            max_unhealthy: NodeCount::Percent(20),
            retry: RetryPolicy::default(),
        }
    }
}

fn distinct_names(probes: &[Probe], _: &()) -> garde::Result {
    let names: BTreeSet<_> = probes.iter().map(|probe| &probe.name).collect();
    require(names.len() == probes.len(), "give each probe a name of its own")
}

impl Managed for HealthProbePolicy {
    fn mode(&self) -> Mode {
        self.spec.mode
    }

    fn retry(&self) -> RetryPolicy {
        self.spec.retry
    }

    fn validate(&self) -> Result<(), garde::Report> {
        self.spec.validate()
    }
}
