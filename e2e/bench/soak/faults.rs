//! Kills, hangs and throttles one thing after another.

use std::{collections::BTreeMap, fs, process::Command, time::Duration};

use tokio::time::{Instant, sleep};

use crate::{
    contender::resident_mebibytes,
    harness::{Cluster, FakeElb, Process, Proxy, next_port},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    ApiKilled,
    ApiHung,
    ApiThrottled,
    LeaderKilled,
    LeaderHung,
    CloudKilled,
    CloudHung,
    CloudThrottled,
}

const FAULTS: [Fault; 8] = [
    Fault::ApiKilled,
    Fault::ApiHung,
    Fault::ApiThrottled,
    Fault::LeaderKilled,
    Fault::LeaderHung,
    Fault::CloudKilled,
    Fault::CloudHung,
    Fault::CloudThrottled,
];

pub struct Stage {
    /// The first is only ever hung, so that its memory can be followed throughout.
    replicas: [Process; 2],
    webhook_port: u16,
    pub proxy: Proxy,
    pub elb: FakeElb,
    pub cluster: Cluster,
    tally: BTreeMap<Fault, u32>,
    /// That replica's, after each fault.
    memory: Vec<f64>,
}

/// No Service forwards to the replicas, so the API server calls the webhook of the first.
fn start_replica(proxy: &Proxy, elb: &FakeElb, port: u16, first_port: u16) -> Process {
    let (listen, address) = (format!("127.0.0.1:{port}"), format!("https://127.0.0.1:{first_port}"));
    let flags = ["--leader-elect", "--webhook-listen", &listen, "--webhook-address", &address];
    Process::operator_with_aws(&proxy.kubeconfig, &elb.url, &flags)
}

async fn hang(process: &Process, span: Duration) {
    process.signal("STOP");
    sleep(span).await;
    process.signal("CONT");
}

impl Stage {
    pub fn new(cluster: Cluster, proxy: Proxy, elb: FakeElb) -> Self {
        let webhook_port = next_port();
        let replicas =
            [webhook_port, next_port()].map(|port| start_replica(&proxy, &elb, port, webhook_port));
        Self { replicas, webhook_port, proxy, elb, cluster, tally: BTreeMap::new(), memory: Vec::new() }
    }

    /// In rounds of all the faults, each round in a new order. It ends with everything working.
    pub async fn break_things(&mut self, duration: Duration) {
        let (start, mut dice, mut round) = (Instant::now(), fastrand::Rng::with_seed(1), Vec::new());
        while start.elapsed() < duration {
            if round.is_empty() {
                round = FAULTS.to_vec();
                dice.shuffle(&mut round);
            }
            let (fault, span) = (round.remove(0), Duration::from_secs(dice.u64(3..25)));
            self.inflict(fault, span).await;
            *self.tally.entry(fault).or_default() += 1;
            sleep(Duration::from_secs(dice.u64(5..35))).await;
            self.replicas
                .iter()
                .for_each(|it| assert_eq!(it.exit_status(), None, "a replica exited after {fault:?}"));
            self.memory.push(resident_mebibytes(&self.replicas[0], "VmRSS"));
        }
    }

    async fn inflict(&mut self, fault: Fault, span: Duration) {
        match fault {
            Fault::ApiKilled => {
                self.cluster.kill_api_server().await;
                sleep(span).await;
                self.cluster.start_api_server().await;
            }
            Fault::ApiHung => {
                self.signal_api_server("-STOP");
                sleep(span).await;
                self.signal_api_server("-CONT");
            }
            Fault::ApiThrottled => {
                self.proxy.throttle(|_| fastrand::bool());
                sleep(span).await;
            }
            Fault::LeaderKilled => {
                if self.leader().await == 0 {
                    hang(&self.replicas[0], Duration::from_secs(25)).await;
                }
                self.replicas[1] = start_replica(&self.proxy, &self.elb, next_port(), self.webhook_port);
            }
            Fault::LeaderHung => hang(&self.replicas[self.leader().await], span).await,
            Fault::CloudKilled => {
                self.cluster.stop_machines();
                let failing = self.proxy.fail(|call| call.path.contains("simulated"));
                self.elb.state().replies_to_lose = 5;
                sleep(span).await;
                failing.abort();
                self.cluster.start_machines();
            }
            Fault::CloudHung => {
                let _held = self.proxy.trap(|call| call.path.contains("simulated"));
                hang(self.cluster.start_machines(), span).await;
            }
            Fault::CloudThrottled => {
                self.proxy.throttle(|call| call.path.contains("simulated"));
                self.elb.state().is_throttling = true;
                sleep(span).await;
            }
        }
        self.proxy.throttle(|_| false);
        self.elb.state().is_throttling = false;
    }

    async fn leader(&self) -> usize {
        usize::from(self.replicas[1].metric(&["tidegate_leader"]).await > 0.0)
    }

    fn signal_api_server(&self, signal: &str) {
        let id = fs::read_to_string(self.cluster.dir().join("kube-apiserver.pid")).expect("its process id");
        assert!(Command::new("kill").args([signal, id.trim()]).status().is_ok_and(|status| status.success()));
    }

    pub fn report(&self) {
        println!("faults: {:?}", self.tally);
        let sixths = self.memory.chunks(self.memory.len().div_ceil(6));
        let peaks = sixths.map(|samples| format!("{:.1}", samples.iter().copied().fold(0.0, f64::max)));
        println!("the most MiB of the lasting replica, in each sixth: {}", Vec::from_iter(peaks).join(", "));
        let panics: usize = self.replicas.iter().map(|it| it.log().matches("panicked").count()).sum();
        assert_eq!(panics, 0, "a replica panicked");
    }
}
