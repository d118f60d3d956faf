//! Objects and steps for tests of rollouts with default settings. An app's Deployment, Service, binding and target
//! group all have the app's name.

use http::Method;
use serde_json::{Value, json};

use super::{
    Api, Cluster, FakeElb, Process,
    bindings::{BINDING, service},
    elb::group_arn,
    eventually, found,
    manifests::*,
};

pub const INJECT: &str = "tidegate.dev/pod-readiness-gate-inject";

/// A binding that sets only the fields that it must.
pub fn default_binding(app: &str) -> Value {
    object(BINDING, app, json!({"serviceRef": {"name": app, "port": 80}, "targetGroupARN": group_arn(app)}))
}

pub fn opted_out(workload: Value) -> Value {
    workload.with_spec(json!({"template": {"metadata": {"labels": {INJECT: "disabled"}}}}))
}

impl Cluster {
    /// The operator with its webhook on, as the chart runs it.
    pub fn operator_with_webhook(&self, elb: &FakeElb) -> Process {
        Process::operator_with_webhook_and_aws(&self.operator_kubeconfig(), &elb.url)
    }
}

impl Api {
    /// Gives each app an HTTP target group, a Service and a binding, and waits until the webhook knows of them.
    pub async fn expose(&self, elb: &FakeElb, apps: &[&str]) {
        for app in apps {
            elb.add_group(app, "ip");
            self.apply(service(app)).await;
            self.apply(default_binding(app)).await;
        }
        for app in apps {
            self.await_injected_sleep(app, 20).await;
        }
    }

    /// The pod as the API server would store it.
    pub async fn admitted(&self, pod: Value) -> Value {
        let (path, pod) = (format!("{}?dryRun=All", self.path("Pod")), pod.with(json!({"apiVersion": "v1"})));
        self.send(Method::POST, &path, "application/json", &pod).await.expect("it is admitted")
    }

    /// Waits until a new pod of the app would get this sleep, and returns that pod.
    pub async fn await_injected_sleep(&self, app: &str, seconds: u32) -> Value {
        let pod = pod("trial", "10m").with(json!({"metadata": {"labels": {"app": app}}}));
        let sleeps =
            |pod: &Value| pod["spec"]["containers"][0]["lifecycle"]["preStop"]["sleep"]["seconds"] == seconds;
        let look = async || Some(self.admitted(pod.clone()).await).filter(sleeps);
        found(&format!("a new pod of {app} would sleep for {seconds}s"), look).await
    }

    /// Merges `change` into the app's pod template, and waits until the old pods are gone and get no more requests.
    pub async fn roll_out(&self, elb: &FakeElb, app: &str, change: Value) {
        let old = self.list("Pod").await.into_iter().filter(|pod| pod["metadata"]["labels"]["app"] == app);
        let old: Vec<_> = old.collect();
        self.patch_spec("Deployment", app, json!({"template": change})).await;
        for pod in &old {
            self.await_gone("Pod", name_of(pod)).await;
        }
        eventually("requests go to the new pods alone", async || {
            let routes = elb.state().routes(app);
            !routes.is_empty() && routes.iter().all(|id| old.iter().all(|pod| pod["status"]["podIP"] != *id))
        })
        .await;
    }
}
