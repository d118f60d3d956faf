//! Logs, metrics and the HTTP endpoints that serve health.

mod metrics;
mod server;
mod totals;

use std::io::IsTerminal;

use clap::ValueEnum;
pub(crate) use metrics::METRICS;
pub(crate) use server::serve;
use tracing_subscriber::EnvFilter;

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum LogFormat {
    Text,
    /// One object a line
    Json,
}

impl LogFormat {
    /// Logs to standard error, at the level that `RUST_LOG` gives.
    pub(crate) fn start(self) {
        // kube logs each failed request, and an outage makes many. Tidegate reports an outage once.
        let default = || EnvFilter::new("info,kube_client=off,kube_runtime=off");
        let log = tracing_subscriber::fmt()
            .with_env_filter(EnvFilter::try_from_default_env().unwrap_or_else(|_| default()))
            .with_target(false)
            .with_writer(std::io::stderr);
        match self {
            Self::Text => log.with_ansi(std::io::stderr().is_terminal()).init(),
            Self::Json => log.json().flatten_event(true).init(),
        }
    }
}

/// An error and its causes, on one line.
pub(crate) fn describe(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}
