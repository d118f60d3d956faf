//! Which pods the API server shows to the webhook. Other pods never wait for it, even while it is down.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use serde_json::{Value, json};
use tokio::{sync::watch, time::sleep};

use crate::{
    api::names::{AWS_INJECT, INJECT, NAMESPACE_NAME},
    cluster::Traffic,
};

const FIRST_LIST_POLL: Duration = Duration::from_millis(100);
/// Every API server reloads the registration when it changes, so no team's bindings may change it more often.
const MIN_CHANGE_INTERVAL: Duration = Duration::from_millis(500);

/// The namespaces whose bindings may register pods. `None` until the bindings have been listed.
pub(super) type BoundNamespaces = Option<BTreeSet<String>>;

/// Keeps `namespaces` up to date for as long as the runtime lives, and calls `changed` after each change.
pub(super) async fn follow_namespaces(
    traffic: Arc<Traffic>,
    namespaces: watch::Sender<BoundNamespaces>,
    changed: impl Fn(),
) {
    while !traffic.freshness.is_fresh() {
        sleep(FIRST_LIST_POLL).await;
    }
    loop {
        let current = Some(traffic.namespaces_with_injections());
        if namespaces.send_replace(current.clone()) != current {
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

/// Each webhook's name and namespace selector. A selector cannot say "or", so each way in has a webhook of its own.
/// No namespace matches two of them, and Tidegate's label beats AWS's.
pub(super) fn namespace_selectors(bound: &BTreeSet<String>) -> Vec<(&'static str, Value)> {
    let is_unset = |key| is_not(key, &["enabled", "disabled"]);
    let mut selectors = vec![
        ("gates.tidegate.dev", vec![is(INJECT, &["enabled"])]),
        ("aws-label.gates.tidegate.dev", vec![is(AWS_INJECT, &["enabled"]), is_unset(INJECT)]),
    ];
    // The cluster's own pods depend on no webhook unless the administrator labels their namespace.
    let bound: Vec<_> = bound.iter().map(String::as_str).filter(|name| *name != "kube-system").collect();
    if !bound.is_empty() {
        let terms = vec![is(NAMESPACE_NAME, &bound), is_unset(INJECT), is_unset(AWS_INJECT)];
        selectors.push(("bound.gates.tidegate.dev", terms));
    }
    selectors.into_iter().map(|(name, terms)| (name, json!({"matchExpressions": terms}))).collect()
}

/// Leaves out the pods that opt out, and Tidegate's own, which must never wait for Tidegate.
pub(super) fn pod_selector() -> Value {
    let own = ["tidegate", "tidegate-agent"];
    json!({"matchExpressions": [is_not(INJECT, &["disabled"]), is_not("app.kubernetes.io/name", &own)]})
}
