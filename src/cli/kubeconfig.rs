//! Which cluster a command talks to.

use std::path::PathBuf;

use anyhow::{Context, anyhow};
use clap::Args;
use kube::{
    Config,
    config::{self, KubeConfigOptions, KubeconfigError},
};

use crate::telemetry;

// kubectl's flags. The default is the current context of KUBECONFIG, or the cluster that this process is in.
#[derive(Args)]
pub(super) struct Kubeconfig {
    /// The kubeconfig to use, in place of KUBECONFIG
    #[arg(long, value_name = "FILE", global = true)]
    kubeconfig: Option<PathBuf>,
    /// The context to use, in place of the kubeconfig's current one
    #[arg(long, value_name = "NAME", global = true)]
    context: Option<String>,
}

impl Kubeconfig {
    pub(super) fn is_given(&self) -> bool {
        self.kubeconfig.is_some() || self.context.is_some()
    }

    /// A kubeconfig that cannot be used is an error. Falling back could aim the command at another cluster.
    pub(super) async fn read(&self) -> anyhow::Result<Config> {
        let is_named = self.is_given() || std::env::var_os("KUBECONFIG").is_some_and(|path| !path.is_empty());
        if !is_named && std::env::var_os("KUBERNETES_SERVICE_HOST").is_some() {
            return Config::incluster().context("cannot read this pod's service account");
        }
        self.read_file().await.map_err(|error| {
            let fix = match self.kubeconfig {
                Some(_) => "give --kubeconfig one that `kubectl version` accepts",
                None => "set KUBECONFIG to one that `kubectl version` accepts",
            };
            match error {
                KubeconfigError::LoadContext(name) => {
                    anyhow!("the kubeconfig has no context {name}: `kubectl config get-contexts` lists those it has")
                }
                // The parser quotes the lines around the error, which may hold a token.
                KubeconfigError::Parse(_) => {
                    anyhow!("cannot use the kubeconfig (it is not a valid kubeconfig): {fix}")
                }
                error => anyhow!("cannot use the kubeconfig ({}): {fix}", telemetry::describe(&error)),
            }
        })
    }

    async fn read_file(&self) -> Result<Config, KubeconfigError> {
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        match &self.kubeconfig {
            Some(path) => {
                Config::from_custom_kubeconfig(config::Kubeconfig::read_from(path)?, &options).await
            }
            None => Config::from_kubeconfig(&options).await,
        }
    }
}
