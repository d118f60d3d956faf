//! The commands that run until they are told to stop.

use std::{
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    path::PathBuf,
};

use anyhow::{Context, anyhow};
use clap::{ArgAction, Args, ValueEnum};
use futures::{StreamExt, stream};
use http::Uri;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};
use tokio_util::sync::CancellationToken;
use tracing::info;

use super::kubeconfig::Kubeconfig;
use crate::{
    api::{is_label_value, is_object_name},
    cloud,
    cluster::{Connection, Election, Fence, describe, run_terms, standalone},
    controllers,
    controllers::webhook::{self, Webhook},
    probes::agent,
    telemetry::{self, LogFormat},
};

#[derive(Args)]
pub(crate) struct Operator {
    /// Where to serve /livez, /readyz and /metrics, such as 127.0.0.1:8080 or [::]:8080
    #[arg(long, value_name = "ADDR", default_value = "0.0.0.0:8080", value_parser = listen_address)]
    listen: SocketAddr,
    /// Act only while holding the Lease. Turn it off only where a second replica can never run
    #[arg(long, value_name = "BOOL", default_value_t = true, action = ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    leader_elect: bool,
    /// Names this cluster in the log, in its security group rules, and in the tag kubernetes.io/cluster/NAME that picks among security groups
    #[arg(long, value_name = "NAME")]
    cluster_name: Option<String>,
    /// Scales the cluster whose kubeconfig is in this Secret of the operator's namespace, with Cluster API's Machines in the operator's own cluster
    #[arg(long, value_name = "NAME", value_parser = secret_name)]
    workload_kubeconfig_secret: Option<String>,
    /// Serves the webhook that gives pods their readiness gates and preStop sleeps, and steers moved pods, such as on :9443
    #[arg(long, value_name = "ADDR", value_parser = listen_address)]
    webhook_listen: Option<SocketAddr>,
    /// The Service in the operator's namespace whose port 443 leads to the webhook, or else an https URL
    #[arg(long, value_name = "SERVICE|URL", default_value = "tidegate", value_parser = webhook_address)]
    webhook_address: webhook::Address,
    /// Who plays the simulated provider's machines
    #[arg(long, value_name = "WHERE", default_value = "embedded")]
    #[cfg_attr(
        not(feature = "simulated"),
        allow(dead_code, reason = "the chart passes this flag to every build")
    )]
    simulated_machines: MachineHost,
    /// Serves Cluster Autoscaler's main metrics, and writes its status ConfigMap, under their own names
    #[arg(long)]
    cluster_autoscaler_compat: bool,
    #[command(flatten)]
    kubeconfig: Kubeconfig,
    #[command(flatten)]
    pub log: Log,
}

#[derive(Args)]
pub(crate) struct Log {
    /// How the log is written to standard error. RUST_LOG sets its level
    #[arg(long = "log-format", value_name = "FORMAT", default_value = "text")]
    pub format: LogFormat,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum MachineHost {
    /// The leader does, once a simulated group has grown
    Embedded,
    /// `tidegate machines` does
    External,
}

#[derive(Args)]
pub(crate) struct Agent {
    /// The node that it runs on
    #[arg(long, value_name = "NAME", env = "NODE_NAME", value_parser = node_name)]
    node_name: String,
    /// Where the container runtime serves CRI
    #[arg(long, value_name = "PATH", default_value = "/run/containerd/containerd.sock", value_parser = socket_path)]
    runtime_socket: PathBuf,
    /// The kernel's log, for kernelLog probes
    #[arg(long, value_name = "PATH", default_value = "/dev/kmsg")]
    kernel_log: PathBuf,
    /// The folder of the programs that script probes may run
    #[arg(long, value_name = "FOLDER", default_value = "/etc/tidegate/scripts")]
    scripts: PathBuf,
    /// Reads the spot notice from the machine's metadata on Alibaba Cloud, so that the node is drained in time
    #[arg(long)]
    alibaba_spot_notice: bool,
    #[command(flatten)]
    kubeconfig: Kubeconfig,
    #[command(flatten)]
    pub log: Log,
}

fn node_name(text: &str) -> Result<String, &'static str> {
    is_object_name(text).then(|| text.into()).ok_or("write a node's name, as `kubectl get nodes` shows it")
}

fn secret_name(text: &str) -> Result<String, &'static str> {
    is_object_name(text).then(|| text.into()).ok_or("write a Secret's name, such as prod-kubeconfig")
}

/// Also accepts crictl's `unix://` prefix.
fn socket_path(text: &str) -> Result<PathBuf, &'static str> {
    match text.trim_start_matches("unix://") {
        path if path.is_empty() || path.contains("://") => Err("write the path of a Unix socket"),
        path => Ok(path.into()),
    }
}

/// Also accepts Go's `:8080`.
fn listen_address(text: &str) -> Result<SocketAddr, String> {
    let host = if text.starts_with(':') { "0.0.0.0" } else { "" };
    format!("{host}{text}")
        .parse()
        .map_err(|_| "write an IP address and a port, such as 127.0.0.1:8080".into())
}

fn webhook_address(text: &str) -> Result<webhook::Address, &'static str> {
    match text.parse::<Uri>() {
        Ok(url) if url.scheme_str() == Some("https") && url.query().is_none() => {
            Ok(webhook::Address::Url(url))
        }
        _ if !text.is_empty() && is_label_value(text) => Ok(webhook::Address::Service(text.into())),
        _ => Err("write a Service's name, or a URL such as https://host:9443"),
    }
}

async fn bind(address: SocketAddr, flag: &str) -> anyhow::Result<TcpListener> {
    let mut listener = TcpListener::bind(address).await;
    // The chart asks for `[::]`, which cannot be bound where the kernel has no IPv6.
    if address.ip() == Ipv6Addr::UNSPECIFIED && listener.is_err() {
        listener = TcpListener::bind((Ipv4Addr::UNSPECIFIED, address.port())).await;
    }
    listener.with_context(|| format!("cannot listen on {address}: change {flag}"))
}

pub(super) fn serve(
    format: LogFormat,
    command: impl Future<Output = anyhow::Result<()>>,
) -> anyhow::Result<()> {
    format.start();
    tokio::runtime::Runtime::new()?.block_on(command)
}

impl Operator {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let shutdown = on_signal()?;
        let config = self.kubeconfig.read().await?;
        let listener = bind(self.listen, "--listen").await?;
        let (version, listen) = (env!("CARGO_PKG_VERSION"), listener.local_addr()?);
        info!(version, cluster = self.cluster_name, namespace = config.default_namespace, %listen, "starting");

        let connection = match &self.workload_kubeconfig_secret {
            Some(secret) => {
                Connection::open_workload(config, secret).map_err(|error| anyhow!("{}", describe(&error)))?
            }
            None => Connection::open(config),
        };
        let operator = controllers::Operator::new(&connection)
            .in_cluster(self.cluster_name.clone())
            .standing_in(self.cluster_autoscaler_compat);
        let mut webhook = None;
        if let Some(address) = self.webhook_listen {
            let (listener, state) = (bind(address, "--webhook-listen").await?, operator.state.clone());
            webhook = Some(Webhook::serve(listener, self.webhook_address.clone(), &connection, state));
        }
        let freshness = operator.state.freshness.clone();
        tokio::spawn(telemetry::serve(listener, move || freshness.staleness()));

        let mut election = self.leader_elect.then(|| Election::new(connection.clone()));
        let fence = election.as_ref().map_or(Fence::Open, Election::fence);
        let terms = run_terms(&connection, &fence, &shutdown, |term| {
            operator.begin(term);
            webhook.iter().for_each(|webhook| webhook.begin(term));
            #[cfg(feature = "simulated")]
            if self.simulated_machines == MachineHost::Embedded {
                crate::cloud::simulated::machines::begin_when_used(&connection, term, operator.state.clone());
            }
        });
        match &mut election {
            Some(election) => {
                tokio::select! {
                    () = terms => {}
                    () = election.campaign() => {}
                }
                election.resign().await;
            }
            None => terms.await,
        }
        info!("stopped");
        Ok(())
    }
}

impl Agent {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let shutdown = on_signal()?;
        let client =
            standalone(self.kubeconfig.read().await?).map_err(|error| anyhow!("{}", describe(&error)))?;
        info!(version = env!("CARGO_PKG_VERSION"), node = self.node_name, "starting");
        let notices = match self.alibaba_spot_notice {
            true => cloud::alibaba_spot_notices().context("cannot use --alibaba-spot-notice")?,
            false => stream::empty().boxed(),
        };
        let Self { node_name, runtime_socket, kernel_log, scripts, .. } = self;
        let paths = agent::Paths { runtime_socket, kernel_log, scripts };
        shutdown.run_until_cancelled(agent::run(client, &node_name, paths, notices)).await;
        Ok(())
    }
}

pub(super) fn on_signal() -> anyhow::Result<CancellationToken> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let shutdown = CancellationToken::new();
    let signalled = shutdown.clone();
    tokio::spawn(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        info!("asked to stop; finishing the work in hand");
        signalled.cancel();
    });
    Ok(shutdown)
}
