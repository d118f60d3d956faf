//! Asks a real kube-scheduler which nodes pass its filters. An extender records those nodes and rejects them all, so no
//! pod is bound.

use std::{
    collections::{BTreeSet, HashMap},
    path::PathBuf,
    sync::Arc,
};

use axum::{Router, routing::post};
use parking_lot::Mutex;
use tokio::{net::TcpListener, process::Command};

use crate::prelude::*;

/// The nodes that passed the filters, by pod. A pod that fits no node is absent.
pub type Feasible = HashMap<String, BTreeSet<String>>;

pub struct Oracle {
    config: PathBuf,
    feature_gates: &'static str,
    recorded: Arc<Mutex<Feasible>>,
}

impl Oracle {
    pub async fn start(cluster: &Cluster, feature_gates: &'static str) -> Self {
        let recorded = Arc::new(Mutex::new(Feasible::new()));
        let record = recorded.clone();
        let filter = async move |body: String| {
            let mut call: Value = serde_json::from_str(&body).expect("JSON");
            let nodes = serde_json::from_value(call["NodeNames"].take()).expect("names");
            record.lock().insert(name_of(&call["Pod"]).into(), nodes);
            json!({"NodeNames": []}).to_string()
        };
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a port");
        let url = format!("http://{}", listener.local_addr().expect("an address"));
        tokio::spawn(axum::serve(listener, Router::new().route("/filter", post(filter))).into_future());
        let settings = json!({
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "leaderElection": {"leaderElect": false},
            "clientConnection": {"kubeconfig": cluster.kubeconfig(), "qps": 5000, "burst": 5000},
            "extenders": [{"urlPrefix": url, "filterVerb": "filter", "nodeCacheCapable": true, "httpTimeout": "2m"}],
        });
        let config = cluster.dir().join("oracle.json");
        std::fs::write(&config, settings.to_string()).expect("the configuration is written");
        Self { config, feature_gates, recorded }
    }

    /// Runs a new scheduler over the pending pods. It lists everything before it starts, so no answer depends on a
    /// lagging watch.
    pub async fn feasible_nodes(&self, cluster: &Cluster) -> Feasible {
        let log = std::fs::File::create(cluster.dir().join("oracle.log")).expect("a log");
        let mut command = Command::new("kube-scheduler");
        command.arg("--config").arg(&self.config).args(["--secure-port", "0"]).stderr(log).kill_on_drop(true);
        command.args(["--feature-gates", self.feature_gates]);
        let mut scheduler = command.spawn().expect("the scheduler starts");
        eventually("the scheduler has refused every pod", async || {
            let pods =
                cluster.try_list_at("/api/v1/pods?fieldSelector=spec.nodeName%3D").await.expect("pods");
            pods.iter().all(|pod| pod["status"]["conditions"].is_array())
        })
        .await;
        scheduler.kill().await.expect("the scheduler stops");
        std::mem::take(&mut self.recorded.lock())
    }
}
