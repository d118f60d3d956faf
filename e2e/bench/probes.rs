//! Whether nodes are probed on time while others hang, and at what cost.

use std::time::Duration;

use futures::{StreamExt, stream};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::{
    contender::footprint,
    harness::{Cluster, manifests::*, next_port, responder::Responder},
};

const NODES: usize = 5000;
const PERIOD: f64 = 10.0;
const WINDOW: Duration = Duration::from_secs(120);

pub async fn run() {
    let mut cluster = Cluster::start().await;
    cluster.stop_controllers().await;
    let port = next_port();
    let add = async |index: usize| {
        let address = std::net::IpAddr::from([127, 1, (index / 250) as u8, (index % 250) as u8 + 1]);
        let ready = json!({"type": "Ready", "status": "True"});
        let status =
            json!({"addresses": [{"type": "InternalIP", "address": address}], "conditions": [ready]});
        cluster
            .create(object("Node", &format!("node-{index}"), json!({})).with(json!({"status": status})))
            .await;
        Responder::start_at((address, port).into()).await
    };
    let responders: Vec<_> = stream::iter(0..NODES).map(add).buffered(8).collect().await;
    let (hanging, sound) = responders.split_at(NODES / 10);
    hanging.iter().for_each(|responder| responder.answer(|_| None));

    let (operator, start) = (cluster.operator(), Instant::now());
    cluster.apply(health_policy(&[proxy_probe(port).with(json!({"period": "10s", "timeout": "3s"}))])).await;
    while operator.metric(&["tidegate_api_writes_total", "accepted"]).await < NODES as f64
        || start.elapsed().as_secs() < 60
    {
        sleep(Duration::from_secs(2)).await;
    }
    sleep(Duration::from_secs(10)).await;
    let ((before, _), steady) = (footprint(&operator), Instant::now());
    sleep(WINDOW).await;
    let (after, memory) = footprint(&operator);
    println!("the nodes are {}", cluster.status("HealthProbePolicy", "default").await["nodes"]);

    let first = before / (steady - start).as_secs_f64() * 100.0;
    let later = (after - before) / WINDOW.as_secs_f64() * 100.0;
    println!(
        "{later:.1}% of a core and {memory:.0} MiB; {first:.1}% for the first {:.0?}, with a write to every node",
        steady - start
    );
    for (what, from) in [("from the start", start), ("once steady", steady)] {
        let mut errors = Vec::new();
        for responder in sound {
            let times =
                Vec::from_iter(responder.requests().into_iter().map(|(at, _)| at).filter(|at| *at >= from));
            errors.extend(
                times.windows(2).map(|pair| ((pair[1] - pair[0]).as_secs_f64() - PERIOD).abs() * 1000.0),
            );
        }
        errors.sort_by(f64::total_cmp);
        let [median, high, most] =
            [0.5, 0.99, 1.0].map(|share| errors[((errors.len() - 1) as f64 * share) as usize]);
        println!(
            "{what}, {} intervals were off by: median {median:.1} ms, 99th percentile {high:.1} ms, most {most:.1} ms",
            errors.len()
        );
    }
}
