//! The flags that say what to plan for.

use std::path::PathBuf;

use clap::Args;

use super::{Scenario, Sources};
use crate::cli::{block_on, kubeconfig::Kubeconfig};

#[derive(Args)]
pub(crate) struct Input {
    /// YAML or JSON: a file, a folder, or - for standard input. Repeat it for more
    #[arg(short = 'f', long = "filename", value_name = "FILE|DIR|-")]
    paths: Vec<PathBuf>,
    /// Reads the cluster of KUBECONFIG. Files then count as applied to it
    #[arg(long)]
    live: bool,
    /// Plans for each HorizontalPodAutoscaler's maxReplicas
    #[arg(long)]
    hpa_max: bool,
    /// Where the operator runs, if it has run in several namespaces
    #[arg(long, value_name = "NAME")]
    operator_namespace: Option<String>,
    #[command(flatten)]
    kubeconfig: Kubeconfig,
}

impl Input {
    /// Also returns the namespace of the kubeconfig's context.
    pub(in crate::cli::preview) fn read(self) -> anyhow::Result<(Scenario, String)> {
        let Self { paths, live, hpa_max, operator_namespace, kubeconfig } = self;
        block_on(async {
            let cluster = if live || paths.is_empty() || kubeconfig.is_given() {
                Some(kubeconfig.read().await?)
            } else {
                None
            };
            let namespace = cluster.as_ref().map_or("default", |config| &config.default_namespace).to_owned();
            Ok((Scenario::read(Sources { paths, cluster, operator_namespace, hpa_max }).await?, namespace))
        })
    }
}
