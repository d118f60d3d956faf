//! Which pods the API server shows to the webhook. Other pods never wait for it, even while it is down.

use std::{collections::BTreeSet, mem, sync::Arc, time::Duration};

use serde_json::{Value, json};
use tokio::{sync::watch, time::sleep};

use super::server::{GATES_PATH, STEERING_PATH};
use crate::{
    api::names::{AWS_INJECT, INJECT, NAMESPACE_NAME, STEERING},
    cluster::Traffic,
};

const FIRST_LIST_POLL: Duration = Duration::from_millis(100);
/// Every API server reloads the registration when it changes, so no team's bindings may change it more often.
const MIN_CHANGE_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Clone, Default)]
pub(super) struct Scope {
    /// The namespaces whose bindings may register pods. `None` until the bindings have been listed.
    pub bound: Option<BTreeSet<String>>,
    /// The namespaces whose pods are being moved.
    pub steered: BTreeSet<String>,
}

/// Keeps the scope's bound namespaces up to date for as long as the runtime lives, and calls `changed` after each change.
pub(super) async fn follow_bindings(traffic: Arc<Traffic>, scope: watch::Sender<Scope>, changed: impl Fn()) {
    while !traffic.freshness.is_fresh() {
        sleep(FIRST_LIST_POLL).await;
    }
    loop {
        let current = Some(traffic.namespaces_with_injections());
        if scope.send_if_modified(|scope| mem::replace(&mut scope.bound, current) != scope.bound) {
            changed();
            sleep(MIN_CHANGE_INTERVAL).await;
        }
        traffic.bindings_changed.notified().await;
    }
}

fn is(key: &str, values: &[&str]) -> Value {
    json!({"key": key, "operator": "In", "values": values})
}

fn is_not(key: &str, values: &[&str]) -> Value {
    json!({"key": key, "operator": "NotIn", "values": values})
}

/// One entry of the registration.
pub(super) struct Entry {
    pub name: &'static str,
    pub path: &'static str,
    /// The requirements on the pod's namespace.
    pub namespace: Vec<Value>,
    /// The requirements on the pod. They leave out the pods that opt out, and Tidegate's own, which must never wait
    /// for Tidegate.
    pub pod: Vec<Value>,
}

impl Entry {
    fn new(name: &'static str, path: &'static str, namespace: Vec<Value>, opt_out: &str) -> Self {
        let own = ["tidegate", "tidegate-agent"];
        let pod = vec![is_not(opt_out, &["disabled"]), is_not("app.kubernetes.io/name", &own)];
        Self { name, path, namespace, pod }
    }
}

/// The cluster's own pods depend on no webhook, unless the administrator labels their namespace for gates.
fn is_among(namespaces: &BTreeSet<String>) -> Option<Value> {
    let names: Vec<_> = namespaces.iter().map(String::as_str).filter(|name| *name != "kube-system").collect();
    (!names.is_empty()).then(|| is(NAMESPACE_NAME, &names))
}

impl Scope {
    /// `None` until the bindings are listed, since a new leader would otherwise take every namespace out.
    pub(super) fn entries(&self) -> Option<Vec<Entry>> {
        // A selector cannot say "or", so each way in has an entry of its own. No namespace matches two of them, and
        // Tidegate's label beats AWS's.
        let is_unset = |key| is_not(key, &["enabled", "disabled"]);
        let gates = |name, namespace| Entry::new(name, GATES_PATH, namespace, INJECT);
        let mut entries = vec![
            gates("gates.tidegate.dev", vec![is(INJECT, &["enabled"])]),
            gates("aws-label.gates.tidegate.dev", vec![is(AWS_INJECT, &["enabled"]), is_unset(INJECT)]),
        ];
        if let Some(is_bound) = is_among(self.bound.as_ref()?) {
            let namespace = vec![is_bound, is_unset(INJECT), is_unset(AWS_INJECT)];
            entries.push(gates("bound.gates.tidegate.dev", namespace));
        }
        if let Some(is_steered) = is_among(&self.steered) {
            let namespace = vec![is_steered, is_not(STEERING, &["disabled"])];
            entries.push(Entry::new("steering.tidegate.dev", STEERING_PATH, namespace, STEERING));
        }
        Some(entries)
    }
}
