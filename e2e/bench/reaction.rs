//! How soon a resize follows its cause.

use std::time::Duration;

use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::{
    contender::{Contender, options},
    harness::{Api, Cluster, Options, Process, cluster_api::*, eventually, manifests::*},
};

const SAMPLES: u64 = 15;
const GIVE_UP: Duration = Duration::from_secs(120);

/// The seconds from `since` until the group has this size. `None` if the process exits or never resizes.
async fn resize_time(api: &Api, process: &Process, size: u64, since: Instant) -> Option<f64> {
    while replicas(api, "workers").await < size {
        if process.exit_status().is_some() || since.elapsed() > GIVE_UP {
            return None;
        }
        sleep(Duration::from_millis(10)).await;
    }
    Some(since.elapsed().as_secs_f64())
}

/// A group of one full node, since the peer does nothing in a cluster without one.
pub async fn one_full_node(cluster: &Cluster) -> FakeClusterApi {
    let capi = FakeClusterApi::start_with(cluster, true).await;
    cluster.apply(machine_deployment(cluster, "workers", 1, (0, 100))).await;
    cluster.apply(policy()).await;
    cluster.apply(naming("workers")).await;
    cluster.apply(pod("first", "3")).await;
    cluster.await_pods("first", 1).await;
    capi
}

/// The median and the longest time from creating a pod to the resize.
pub async fn sample_latency(cluster: &Cluster, process: &Process) -> (f64, f64) {
    let mut times = Vec::new();
    // The first sample includes the process's start, and is dropped.
    for index in 0..=SAMPLES {
        let (name, since) = (format!("pod-{index}"), Instant::now());
        cluster.apply(pod(&name, "3")).await;
        times.push(resize_time(cluster, process, index + 2, since).await.expect("a resize"));
        cluster.node_of(&name).await;
        // A scan loop would otherwise always be met at the same point.
        sleep(Duration::from_millis(1000 + 370 * index % 2000)).await;
    }
    let mut times = times.split_off(1);
    times.sort_by(f64::total_cmp);
    (times[times.len() / 2], times[times.len() - 1])
}

pub async fn latency(contenders: impl Iterator<Item = Contender>) {
    let mut ours = None;
    for contender in contenders {
        let cluster = Cluster::start_with(options()).await;
        let _capi = one_full_node(&cluster).await;
        let (median, longest) = sample_latency(&cluster, &contender.start(&cluster)).await;
        let ratio = median / *ours.get_or_insert(median);
        println!("{contender}: median {median:.3} s, longest {longest:.3} s, {ratio:.1} times ours");
    }
}

async fn outage(contender: &Contender, seconds: u64, is_at_start: bool) {
    let cluster = Cluster::start_with(Options { address: "::1", ..options() }).await;
    let _capi = one_full_node(&cluster).await;
    let running = (!is_at_start).then(|| contender.start(&cluster));
    // A pod that may get a node only once the outage has begun, so that no scheduler has to come back first.
    let delay = if is_at_start { "0s" } else { "40s" };
    cluster
        .apply(pod("waiting", "3").annotated("cluster-autoscaler.kubernetes.io/pod-scale-up-delay", delay))
        .await;
    eventually("the pod is refused", async || {
        cluster.status("Pod", "waiting").await["conditions"][0]["reason"] == json!("Unschedulable")
    })
    .await;
    sleep(Duration::from_secs(if is_at_start { 0 } else { 20 })).await;

    cluster.kill_api_server().await;
    let process = running.unwrap_or_else(|| contender.start(&cluster));
    sleep(Duration::from_secs(seconds)).await;
    // It serves requests a little before it says that it is ready, and that is when the clock starts.
    let returned = async {
        while cluster.try_list("MachineDeployment").await.is_err() {
            sleep(Duration::from_millis(10)).await;
        }
        resize_time(&cluster, &process, 2, Instant::now()).await
    };
    let ((), time) = tokio::join!(cluster.start_api_server(), returned);
    let result = match (time, process.exit_status()) {
        (Some(time), _) => format!("resized {time:.2} s after the server served again"),
        (None, Some(status)) => format!("exited ({status})"),
        (None, None) => format!("no resize within {GIVE_UP:?}"),
    };
    println!(
        "{contender}, {seconds} s outage {}: {result}",
        if is_at_start { "at start" } else { "in mid-run" }
    );
}

pub async fn recovery(contenders: impl Iterator<Item = Contender>) {
    for contender in contenders {
        // The two mostly wait, and their servers return at different times.
        tokio::join!(outage(&contender, 70, true), outage(&contender, 90, false));
    }
}
