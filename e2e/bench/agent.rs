//! The agent beside node-problem-detector: each follows the same kernel log, for a node of its own.

use std::{fs::File, io::Write, path::Path, time::Duration};

use futures::future::join_all;
use rustix::{
    fs::{CWD, Mode, OFlags, fcntl_setfl, mkfifoat},
    pipe::fcntl_setpipe_size,
    time::{ClockId, clock_gettime},
};
use serde_json::json;
use tokio::time::{Instant, interval, sleep};

use crate::{
    contender::{footprint, resident_mebibytes},
    harness::{Cluster, Process, manifests::*, next_port},
};

const IDLE: Duration = Duration::from_secs(120);
const FLOOD_SECONDS: u32 = 30;
const RECORDS_PER_SECOND: u32 = 1000;
/// A condition holds until the next boot, so each round of samples needs new nodes.
const ROUNDS: usize = 5;
/// Each condition of the peer's kernel monitor, and a record that raises it.
const FAULTS: [(&str, &str); 3] = [
    ("KernelDeadlock", "INFO: task docker:20744 blocked for more than 120 seconds."),
    ("XfsShutdown", "XFS (sda2): Log I/O Error (0x2) detected. Shutting down filesystem."),
    ("CperHardwareErrorFatal", "{1}[Hardware Error]: event severity: fatal"),
];
/// Records of a busy node that no rule matches.
const NOISE: [&str; 3] = [
    "cni0: port 7(veth3f1c9a2e) entered forwarding state",
    "nf_conntrack: nf_conntrack: table full, dropping packet",
    "IN=eth0 OUT= SRC=192.0.2.17 DST=192.0.2.4 LEN=60 TOS=0x00 TTL=63 ID=5120 DF PROTO=TCP SPT=43110 DPT=443 SYN",
];

pub enum Detector {
    Tidegate,
    /// node-problem-detector, and its `kernel-monitor.json`. A second monitor would take half of the pipe's records.
    Peer {
        program: String,
        config: String,
    },
}

/// A detector that is running, and the log that it reads.
struct Reader {
    name: &'static str,
    node: String,
    process: Process,
    log: File,
    sequence: u64,
}

impl Reader {
    async fn start(cluster: &Cluster, detector: &Detector, round: usize) -> Self {
        let name = if matches!(detector, Detector::Tidegate) { "tidegate" } else { "peer" };
        let node = format!("{name}-{round}");
        let status = json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}});
        let labels = json!({"metadata": {"labels": {"detector": name}}});
        cluster.create(object("Node", &node, json!({})).with(status).with(labels)).await;
        let (path, kubeconfig) = (cluster.dir().join(&node), cluster.kubeconfig());
        let log = make_log(&path);
        let process = match detector {
            Detector::Tidegate => Process::start(
                &kubeconfig,
                &["agent", "--node-name", &node, "--kernel-log", &path.to_string_lossy()],
            ),
            Detector::Peer { program, config } => {
                // The peer has no flag for the log's path, so it gets a mount namespace with the pipe in that place.
                let mount = r#"mount --bind "$0" /dev/kmsg && exec "$@""#;
                let flags = [
                    format!("--config.system-log-monitor={config}"),
                    format!("--apiserver-override=?inClusterConfig=false&auth={}", kubeconfig.display()),
                    format!("--hostname-override={node}"),
                    format!("--port={}", next_port()),
                    format!("--prometheus-port={}", next_port()),
                ];
                let path = path.to_string_lossy();
                let command = ["--map-root-user", "--mount", "sh", "-c", mount, &path, program];
                let arguments = Vec::from_iter(command.into_iter().chain(flags.iter().map(String::as_str)));
                Process::start_program("unshare", &kubeconfig, &arguments)
            }
        };
        let reader = Self { name, node, process, log, sequence: 0 };
        for (condition, _) in FAULTS {
            reader.await_status(cluster, condition, "False").await;
        }
        reader
    }

    fn write(&mut self, text: &str) {
        let since_boot = Duration::try_from(clock_gettime(ClockId::Monotonic)).expect("the uptime");
        self.sequence += 1;
        let record = format!("3,{},{},-;{text}\n", self.sequence, since_boot.as_micros());
        self.log.write_all(record.as_bytes()).expect("the log takes a record");
    }

    async fn await_status(&self, cluster: &Cluster, condition: &str, status: &str) {
        let start = Instant::now();
        while cluster.condition("Node", &self.node, condition).await["status"] != status {
            assert!(start.elapsed().as_secs() < 30, "{condition} of {} is not {status}", self.node);
            sleep(Duration::from_millis(10)).await;
        }
    }

    /// The seconds from a record until the node has its condition.
    async fn time(&mut self, cluster: &Cluster, (condition, text): (&str, &str)) -> f64 {
        let start = Instant::now();
        self.write(text);
        self.await_status(cluster, condition, "True").await;
        start.elapsed().as_secs_f64()
    }
}

/// A pipe in packet mode gives one record for each read, as `/dev/kmsg` does.
fn make_log(path: &Path) -> File {
    mkfifoat(CWD, path, Mode::RUSR | Mode::WUSR).expect("a named pipe");
    let log = File::options().read(true).write(true).open(path).expect("the pipe opens");
    fcntl_setfl(&log, OFlags::DIRECT).expect("packet mode");
    fcntl_setpipe_size(&log, 1 << 20).expect("room for 256 records");
    log
}

/// Prints what each reader uses while the log is quiet, and then while it is flooded.
async fn report_footprints(readers: &mut [Reader]) {
    let cpu = |readers: &[Reader]| Vec::from_iter(readers.iter().map(|it| footprint(&it.process).0));
    let report = |what: &str, readers: &[Reader], before: Vec<f64>, start: Instant| {
        for (reader, before) in readers.iter().zip(before) {
            let (after, peak) = footprint(&reader.process);
            let percent = (after - before) / start.elapsed().as_secs_f64() * 100.0;
            let anonymous = resident_mebibytes(&reader.process, "RssAnon");
            println!(
                "{what}, {}: {percent:.2}% of a core, {peak:.1} MiB, {anonymous:.1} MiB anonymous",
                reader.name
            );
        }
    };
    let (before, start) = (cpu(readers), Instant::now());
    sleep(IDLE).await;
    report("quiet", readers, before, start);

    let (before, start) = (cpu(readers), Instant::now());
    let mut ticks = interval(Duration::from_secs(1) / RECORDS_PER_SECOND);
    for text in NOISE.iter().cycle().take((FLOOD_SECONDS * RECORDS_PER_SECOND) as usize) {
        ticks.tick().await;
        readers.iter_mut().for_each(|reader| reader.write(text));
    }
    report("flooded", readers, before, start);
}

pub async fn run(detectors: Vec<Detector>) {
    let mut cluster = Cluster::start().await;
    cluster.stop_controllers().await;
    let _operator = cluster.operator();
    let sets = FAULTS.iter().map(|(condition, _)| *condition).chain(["Events"]);
    let probes = Vec::from_iter(
        sets.map(|set| json!({"name": set.to_lowercase(), "kernelLog": {"builtIn": set}, "period": "10s"})),
    );
    let selector = json!({"nodeSelector": {"matchLabels": {"detector": "tidegate"}}});
    cluster.apply(health_policy(&probes).with_spec(selector)).await;

    let (mut times, mut dice) = (Vec::new(), fastrand::Rng::with_seed(1));
    for round in 0..ROUNDS {
        let mut readers = join_all(detectors.iter().map(|it| Reader::start(&cluster, it, round))).await;
        if round == 0 {
            report_footprints(&mut readers).await;
        }
        for fault in FAULTS {
            // Both detectors work in cycles, so the records come at random points of those.
            sleep(Duration::from_millis(dice.u64(1000..2000))).await;
            times.extend(
                join_all(readers.iter_mut().map(async |it| (it.name, it.time(&cluster, fault).await))).await,
            );
        }
    }
    times.sort_by(|a, b| a.0.cmp(b.0).then(a.1.total_cmp(&b.1)));
    for times in times.chunk_by(|a, b| a.0 == b.0) {
        let ((name, median), (_, longest)) = (times[times.len() / 2], times[times.len() - 1]);
        println!("from a record to its condition, {name}: median {median:.3} s, longest {longest:.3} s");
    }
}
