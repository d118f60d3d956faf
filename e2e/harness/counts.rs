//! Counts objects throughout a scenario. A watch sees every change, where a poll would miss the short ones.

use std::{fmt::Debug, pin::pin};

use futures::{StreamExt, future::ready};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{
    Resource,
    runtime::{WatchStreamExt, reflector, watcher, watcher::Event},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{Api, phase_of, scenario::is_ready_pod};

impl Api {
    /// Runs the scenario, and returns the fewest pods with this prefix that were ready at any moment.
    pub async fn fewest_ready_during(&self, prefix: &str, scenario: impl Future<Output = ()>) -> usize {
        let counts = self.counts_during::<Pod>(|pod| is_ready_pod(pod, prefix), scenario).await;
        counts.into_iter().min().expect("a first count")
    }

    /// Runs the scenario, and returns the most nodes that were being removed at any moment.
    pub async fn most_leaving_during(&self, scenario: impl Future<Output = ()>) -> usize {
        let counts = self.counts_during::<Node>(|node| phase_of(node).is_some(), scenario).await;
        counts.into_iter().max().expect("a first count")
    }

    /// Counts before the scenario starts, and again after each change.
    async fn counts_during<K>(
        &self,
        is_counted: impl Fn(&Value) -> bool,
        scenario: impl Future<Output = ()>,
    ) -> Vec<usize>
    where
        K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Serialize + Send + 'static,
    {
        let (store, writer) = reflector::store();
        let events = watcher(kube::Api::<K>::all(self.client.clone()), watcher::Config::default());
        let mut counts = pin!(
            reflector(writer, events.default_backoff())
                .filter(|event| ready(matches!(
                    event,
                    Ok(Event::InitDone | Event::Apply(_) | Event::Delete(_))
                )))
                .map(|_| store.state().iter().filter(|it| is_counted(&json!(it.as_ref()))).count())
        );
        let mut all = Vec::from_iter(counts.next().await);
        all.extend(counts.take_until(scenario).collect::<Vec<_>>().await);
        all
    }
}
