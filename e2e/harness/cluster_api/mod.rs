//! Cluster API's controllers: a stand-in, or the real ones if `CLUSTER_API_MANAGER` names them.

mod infrastructure;
mod objects;
mod real;
mod stand_in;

pub use objects::*;
pub use real::RealClusterApi;
use serde_json::{Value, json};
pub use stand_in::*;

use super::{
    Cluster, Process,
    manifests::{With, name_of},
};

pub const DELETE_MARK: &str = "cluster.x-k8s.io/delete-machine";
/// On a group: its Machines get no node, and say `Failed` if the value does.
pub const LAUNCH_FAULT: &str = "test/launch-fault";
/// On a Machine of the real controllers: it gets its node despite its group's [`LAUNCH_FAULT`].
pub const LAUNCHES: &str = "test/launches";
/// On a group: the stand-ins give it no Machines.
pub const IGNORED: &str = "test/ignored";
/// On a MachinePool: its oldest Machine goes when the size falls, whichever has `delete-machine`.
pub const IGNORES_MARKS: &str = "test/ignores-marks";
/// On a group: the stand-in gives it no more Machines.
const CREATES_NOTHING: &str = "test/creates-nothing";

#[derive(Clone, Default)]
pub struct Record {
    is_paused: bool,
    pub created: usize,
    pub ended: Vec<String>,
    /// Machines that went without `delete-machine`.
    pub ended_unmarked: Vec<String>,
}

impl Record {
    fn note_end(&mut self, machine: &Value) {
        self.ended.push(name_of(machine).into());
        self.ended_unmarked.extend((!is_marked(machine)).then(|| name_of(machine).into()));
    }
}

/// For a test that holds for both the stand-in and the real controllers.
pub enum CapiControllers {
    StandIn(FakeClusterApi),
    Real(Box<RealClusterApi>),
}

impl CapiControllers {
    pub async fn start(cluster: &Cluster) -> Self {
        Self::start_managing(cluster, cluster).await
    }

    /// The Machines are in `management`, and become nodes of `workload`.
    pub async fn start_managing(management: &Cluster, workload: &Cluster) -> Self {
        if RealClusterApi::is_named() {
            Self::Real(Box::new(RealClusterApi::start_managing(management, workload).await))
        } else {
            Self::StandIn(FakeClusterApi::run(management, workload, false).await)
        }
    }

    /// An operator that uses the cluster's version of Cluster API. The real controllers serve both, so it must be told.
    pub fn operator(&self, cluster: &Cluster) -> Process {
        match (self, cluster.cluster_api_version) {
            (Self::Real(_), "v1beta1") => {
                Process::operator_with_variable(&cluster.operator_kubeconfig(), "CAPI_VERSION=v1beta1")
            }
            _ => cluster.operator(),
        }
    }

    /// While paused, the controllers write nothing.
    pub fn pause(&self, is_paused: bool) {
        match self {
            Self::StandIn(stand_in) => stand_in.pause(is_paused),
            Self::Real(real) => real.pause(is_paused),
        }
    }

    pub fn record(&self) -> Record {
        match self {
            Self::StandIn(stand_in) => stand_in.record(),
            Self::Real(real) => real.record(),
        }
    }

    /// From now on this MachineDeployment gets no more Machines, because a preflight check fails.
    pub async fn stop_creating(&self, cluster: &Cluster, name: &str) {
        match self {
            Self::StandIn(_) => {
                cluster.patch("MachineDeployment", name, json!({}).annotated(CREATES_NOTHING, "true")).await;
            }
            Self::Real(_) => real::fail_preflight_checks(cluster).await,
        }
    }

    /// Returns once the Machine's `NodeHealthy` condition says so.
    pub async fn set_node_health(&self, cluster: &Cluster, machine: &str, is_healthy: bool) {
        match self {
            Self::StandIn(_) => {
                let condition = with_condition("NodeHealthy", status_of(is_healthy));
                cluster.patch("Machine", &format!("{machine}/status"), condition).await;
            }
            Self::Real(_) => real::set_node_health(cluster, machine, is_healthy).await,
        }
    }
}

fn status_of(holds: bool) -> &'static str {
    if holds { "True" } else { "False" }
}
