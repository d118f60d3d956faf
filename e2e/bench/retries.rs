use std::time::Duration;

use futures::{StreamExt, stream};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::{
    contender::{footprint, options},
    harness::{Cluster, Process, Proxy, cluster_api::*, eventually, manifests::*},
    reaction::{one_full_node, sample_latency},
};

pub async fn run() {
    let cluster = Cluster::start_with(options()).await;
    let _capi = one_full_node(&cluster).await;
    let fail = async |name: &str, ceiling: &str| {
        cluster.apply(naming(name).with_spec(json!({"retry": {"maxDelay": ceiling}}))).await;
    };

    let proxy = Proxy::start(&cluster).await;
    let operator = Process::operator(&proxy.kubeconfig, false);
    fail("quick", "1s").await;
    fail("slow", "20s").await;
    sleep(Duration::from_secs(90)).await;
    for name in ["quick", "slow"] {
        let calls = proxy
            .calls()
            .into_iter()
            .filter(|call| call.path.ends_with(&format!("machinedeployments/{name}")));
        let times: Vec<_> = calls.map(|call| call.at).collect();
        let longest = times.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap_or_default();
        println!("{name}: {} attempts in 90 s, at most {:.3} s apart", times.len(), longest.as_secs_f64());
    }
    drop(operator);

    stream::iter(0..1000)
        .for_each_concurrent(8, async |number| fail(&format!("failing-{number}"), "1s").await)
        .await;
    let operator = cluster.operator();
    let retries = async || operator.metric(&["tidegate_retries_total"]).await;
    eventually("all are at their ceiling", async || retries().await > 10_000.0).await;
    let (before, (cpu_before, _), since) = (retries().await, footprint(&operator), Instant::now());
    let (median, longest) = sample_latency(&cluster, &operator).await;
    let seconds = since.elapsed().as_secs_f64();
    let (rate, cores) =
        ((retries().await - before) / seconds, (footprint(&operator).0 - cpu_before) / seconds);
    println!(
        "beside 1,000 failing templates ({rate:.0} retries a second, {cores:.2} cores): median {median:.3} s, longest {longest:.3} s"
    );
}
