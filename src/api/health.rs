//! The spec of a HealthProbePolicy.

use std::collections::BTreeSet;

use garde::Validate;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    HealthProbePolicyStatus, LabelSelector, Managed, Mode, NodeCount, Probe, RetryPolicy, validation::require,
};

/// Which nodes Tidegate probes, which checks run, and what happens to a node
/// that fails a check.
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
    /// Whether the policy acts on nodes or only reports. Active, the default, sets
    /// node conditions and applies each probe's remediation. DryRun runs the probes
    /// and reports in the policy's status and events, but keeps the policy's
    /// conditions and taints off the nodes.
    pub mode: Mode,
    /// A label selector for the nodes to probe. The default is all nodes. Fargate
    /// and virtual-kubelet nodes are never probed.
    #[garde(dive)]
    pub node_selector: LabelSelector,
    /// The health checks to run on each selected node, at most 16. Each probe sets
    /// exactly one of component, httpGet, tcpSocket, nodeCondition, kernelLog and
    /// script.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[garde(dive, length(max = 16), custom(distinct_names))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub probes: Vec<Probe>,
    /// The number of unhealthy nodes above which the policy stops tainting and
    /// replacing nodes. Write a number such as 3, or a percentage, which is taken
    /// of the selected nodes and rounded up. The default is 20%.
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
