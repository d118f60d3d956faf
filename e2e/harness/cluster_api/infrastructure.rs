//! A stand-in infrastructure provider for the real controllers. It turns each FakeMachine into a Node, and sizes pools.

use std::{sync::Arc, time::Duration};

use http::Method;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{
    super::{
        Api,
        manifests::{With, name_of, object},
    },
    IGNORED, IGNORES_MARKS, LAUNCH_FAULT, LAUNCHES, Record,
    objects::{CLUSTER, CLUSTER_LABEL, MEMBER_LABEL, NO_CAPACITY, is_marked, node, provider_id},
    status_of,
};

const KIND: &str = "FakeMachine";
const FINALIZER: &str = "test/running";

pub(super) struct Infrastructure {
    pub api: Api,
    pub workload: Api,
    pub record: Arc<Mutex<Record>>,
}

/// The conditions that Cluster API sums up as `NodeHealthy`. An unhealthy node is still Ready, and short of process IDs.
pub(super) fn kubelet_status(is_healthy: bool) -> Value {
    let conditions =
        [("Ready", true), ("MemoryPressure", false), ("DiskPressure", false), ("PIDPressure", !is_healthy)]
            .map(|(kind, holds)| json!({"type": kind, "status": status_of(holds)}));
    json!({"status": {"conditions": conditions}})
}

fn is_deleting(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

fn named<'a>(objects: &'a [Value], name: &str) -> Option<&'a Value> {
    objects.iter().find(|object| name_of(object) == name)
}

impl Infrastructure {
    pub async fn run(self) {
        loop {
            if !self.record.lock().is_paused {
                // An error is a race with the test or with a controller, and the next round mends it.
                _ = self.round().await;
            }
            tokio::time::sleep(Duration::from_millis(300)).await;
        }
    }

    async fn round(&self) -> kube::Result<()> {
        // A Machine is marked before the size falls, so sizes are read first.
        let mut groups = self.api.try_list("MachinePool").await?;
        let instances = self.api.try_list(KIND).await?;
        let is_pending = |instance: &&Value| is_deleting(instance) || instance["status"].is_null();
        let pending: Vec<_> = instances.iter().filter(is_pending).collect();
        if groups.is_empty() && pending.is_empty() {
            return Ok(());
        }
        let machines = self.api.try_list("Machine").await?;
        for pool in &groups {
            self.reconcile_pool(pool, &instances, &machines).await?;
        }
        for kind in ["MachineDeployment", "MachineSet"] {
            groups.extend(self.api.try_list(kind).await?);
        }
        for instance in pending {
            let group =
                instance["metadata"]["labels"][MEMBER_LABEL].as_str().and_then(|it| named(&groups, it));
            match (named(&machines, name_of(instance)), group) {
                (Some(machine), _) if is_deleting(instance) => self.terminate(machine).await?,
                (Some(machine), Some(group)) => self.launch(instance, machine, group).await?,
                _ => {}
            }
        }
        Ok(())
    }

    async fn launch(&self, instance: &Value, machine: &Value, group: &Value) -> kube::Result<()> {
        let name = name_of(instance);
        if instance["metadata"]["finalizers"].is_null() {
            self.api.try_patch(KIND, name, json!({"metadata": {"finalizers": [FINALIZER]}})).await?;
            self.record.lock().created += 1;
        }
        let fault = group["metadata"]["annotations"][LAUNCH_FAULT].as_str();
        let outcome = match fault.filter(|_| machine["metadata"]["annotations"][LAUNCHES].is_null()) {
            Some("Failed") => {
                json!({"status": {"failureReason": "CreateError", "failureMessage": NO_CAPACITY}})
            }
            Some(_) => return Ok(()),
            None => {
                match self.workload.try_create(&node(name, group).with(kubelet_status(true))).await {
                    Err(kube::Error::Api(status)) if status.code == 409 => {}
                    result => drop(result?),
                }
                json!({"spec": {"providerID": provider_id(name)}, "status": {"initialization": {"provisioned": true}}})
            }
        };
        self.api.try_patch(KIND, name, outcome).await.map(drop)
    }

    /// Cluster API has drained the Node by now, and deletes it next.
    async fn terminate(&self, machine: &Value) -> kube::Result<()> {
        if !self.record.lock().ended.iter().any(|name| name == name_of(machine)) {
            self.record.lock().note_end(machine);
        }
        self.api.try_patch(KIND, name_of(machine), json!({"metadata": {"finalizers": null}})).await.map(drop)
    }

    /// A pool's provider creates the instances and chooses which Machines go. Cluster API gives each instance its Machine.
    async fn reconcile_pool(
        &self,
        pool: &Value,
        instances: &[Value],
        machines: &[Value],
    ) -> kube::Result<()> {
        if !pool["metadata"]["annotations"][IGNORED].is_null() {
            return self.report_pool(pool, pool["spec"]["providerIDList"].clone(), None).await;
        }
        let is_member = |instance: &&Value| instance["metadata"]["labels"][MEMBER_LABEL] == name_of(pool);
        let members = instances.iter().filter(is_member);
        let provider_ids = members.clone().filter_map(|it| it["spec"]["providerID"].as_str());
        self.report_pool(pool, provider_ids.collect(), Some(KIND)).await?;

        let mut staying: Vec<_> = members.map(|instance| named(machines, name_of(instance))).collect();
        staying.retain(|machine| !machine.is_some_and(is_deleting));
        if pool["metadata"]["annotations"][IGNORES_MARKS].is_null() {
            staying.sort_by_key(|machine| !machine.is_some_and(is_marked));
        }
        let wanted = pool["spec"]["replicas"].as_u64().unwrap_or(0) as usize;
        for machine in staying[..staying.len().saturating_sub(wanted)].iter().flatten() {
            let path = format!("{}/{}", self.api.path("Machine"), name_of(machine));
            self.api.send(Method::DELETE, &path, "application/json", &Value::Null).await?;
        }
        for _ in staying.len()..wanted {
            self.record.lock().created += 1;
            let name = format!("{}-{:03}", name_of(pool), self.record.lock().created);
            let labels = json!({MEMBER_LABEL: name_of(pool), CLUSTER_LABEL: CLUSTER, "cluster.x-k8s.io/pool-name": name_of(pool)});
            let metadata = json!({"metadata": {"labels": labels, "finalizers": [FINALIZER]}});
            self.api.try_create(&object(KIND, &name, json!({})).with(metadata)).await?;
        }
        Ok(())
    }

    /// Writes the object that the pool's `infrastructureRef` names. Without a `machine_kind`, the pool gets no Machines.
    async fn report_pool(
        &self,
        pool: &Value,
        provider_ids: Value,
        machine_kind: Option<&str>,
    ) -> kube::Result<()> {
        let reference = &pool["spec"]["template"]["spec"]["infrastructureRef"];
        let status = json!({"ready": true, "replicas": provider_ids.as_array().map_or(0, Vec::len)})
            .with(json!({"infrastructureMachineKind": machine_kind}));
        let report = json!({
            "kind": reference["kind"],
            "metadata": {"name": reference["name"]},
            "spec": {"providerIDList": provider_ids},
            "status": status,
        });
        self.api.try_apply_as("provider", report).await.map(drop)
    }
}
