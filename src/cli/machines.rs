//! `tidegate machines`, which plays the simulated provider's machines in a process of their own.

use anyhow::ensure;
use clap::Args;

use super::{
    kubeconfig::Kubeconfig,
    run::{Log, on_signal},
};
use crate::{
    api::Duration,
    cloud::simulated::machines,
    cluster::{Connection, Fence, run_terms},
};

#[derive(Args)]
pub(crate) struct Machines {
    /// How often each node renews its Lease
    #[arg(long, value_name = "DURATION", default_value_t = machines::DEFAULT_HEARTBEAT)]
    heartbeat: Duration,
    #[command(flatten)]
    kubeconfig: Kubeconfig,
    #[command(flatten)]
    pub log: Log,
}

impl Machines {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        ensure!(self.heartbeat >= Duration::seconds(1), "--heartbeat must be at least 1s");
        let shutdown = on_signal()?;
        let connection = Connection::open(self.kubeconfig.read().await?);
        run_terms(&connection, &Fence::Open, &shutdown, |term| {
            machines::begin(&connection, term, self.heartbeat.get())
        })
        .await;
        Ok(())
    }
}
