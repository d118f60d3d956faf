use std::{fmt, fs};

use crate::harness::{Cluster, Options, Process};

pub enum Contender {
    Tidegate,
    Peer { program: String, scan_interval: &'static str },
}

/// The peer reads no newer version of Cluster API.
pub fn options() -> Options {
    Options { cluster_api_version: "v1beta1", ..Options::default() }
}

impl Contender {
    /// With leader election, as in production.
    pub fn start(&self, cluster: &Cluster) -> Process {
        let kubeconfig = cluster.kubeconfig();
        let Self::Peer { program, scan_interval } = self else {
            return Process::operator(&cluster.operator_kubeconfig(), true);
        };
        let (path, scan) =
            (format!("--kubeconfig={}", kubeconfig.display()), format!("--scan-interval={scan_interval}"));
        let flags = [
            "--cloud-provider=clusterapi",
            "--address=127.0.0.1:0",
            "--expander=least-waste",
            "--kube-client-qps=500",
            "--kube-client-burst=1000",
            &path,
            &scan,
        ];
        Process::start_program(program, &kubeconfig, &flags)
    }
}

impl fmt::Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tidegate => f.write_str("Tidegate"),
            Self::Peer { scan_interval, .. } => write!(f, "Cluster Autoscaler ({scan_interval} scan)"),
        }
    }
}

/// The CPU seconds that a process has used, and its peak resident MiB. Linux only.
pub fn footprint(process: &Process) -> (f64, f64) {
    let stat = read(process, "stat");
    let ticks: f64 = stat.split(' ').skip(13).take(2).filter_map(|ticks| ticks.parse::<f64>().ok()).sum();
    (ticks / 100.0, resident_mebibytes(process, "VmHWM"))
}

/// `VmRSS` is the present size, and `VmHWM` the peak.
pub fn resident_mebibytes(process: &Process, field: &str) -> f64 {
    let size = |line: &str| line.strip_prefix(field)?[1..].trim().strip_suffix(" kB")?.parse::<f64>().ok();
    read(process, "status").lines().find_map(size).expect("a size") / 1024.0
}

fn read(process: &Process, file: &str) -> String {
    fs::read_to_string(format!("/proc/{}/{file}", process.id())).expect("the process runs")
}
