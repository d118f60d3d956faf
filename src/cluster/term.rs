//! Starts the controllers whenever this process is connected and leads, and drops them when either ends.

use std::time::Duration;

use futures::future::BoxFuture;
use kube::Client;
use tokio::time::timeout;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::{info, warn};

use super::{Connection, Fence, Recorder, client::fenced};
use crate::{api::Time, telemetry::METRICS};

/// How long running work may take to finish when the process is asked to stop.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(10);

/// One period in which this process is connected and is the leader.
///
/// Whatever runs in a term is dropped when the term ends. That is no worse than a crash, which is safe at any instant.
#[derive(Clone)]
pub struct Term {
    /// The only client that may write. Its writes fail once the Lease is lost.
    pub client: Client,
    pub recorder: Recorder,
    /// When the API server last began to answer again, if this process has seen an outage.
    pub last_outage_ended: Option<Time>,
    /// Cancelled when the process is asked to stop. Running work should then finish, and no new work should start.
    pub stopping: CancellationToken,
    ended: CancellationToken,
    tasks: TaskTracker,
}

impl Term {
    /// Runs work that a graceful shutdown waits for.
    pub fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(self.until_ended(Box::pin(work)));
    }

    /// Runs work that has no end of its own.
    pub(crate) fn spawn_endless(&self, work: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.until_ended(Box::pin(work)));
    }

    /// The work is boxed so that tokio's task machinery is compiled once, and not for each caller.
    fn until_ended(&self, work: BoxFuture<'static, ()>) -> impl Future<Output = Option<()>> + use<> {
        self.ended.clone().run_until_cancelled_owned(work)
    }
}

/// Calls `begin` at the start of each term, until `shutdown`.
pub(crate) async fn run_terms(
    connection: &Connection,
    fence: &Fence,
    shutdown: &CancellationToken,
    begin: impl Fn(&Term),
) {
    while let Some(session) = shutdown
        .run_until_cancelled(async {
            fence.opened().await;
            connection.session().await
        })
        .await
    {
        if !fence.is_open() {
            continue;
        }
        let client = fenced(session.client.clone(), fence.clone());
        let (recorder, events) = Recorder::new(client.clone());
        let term = Term {
            client,
            recorder,
            last_outage_ended: session.last_outage_ended,
            stopping: shutdown.clone(),
            ended: CancellationToken::new(),
            tasks: TaskTracker::new(),
        };
        info!("acting as the leader");
        METRICS.leader.set(1);
        term.spawn_endless(events);
        begin(&term);
        term.tasks.close();
        tokio::select! {
            () = connection.ended(&session) => {}
            () = fence.closed() => warn!("no longer holds the Lease; changing nothing until it does again"),
            () = shutdown.cancelled() => {
                if timeout(SHUTDOWN_GRACE, term.tasks.wait()).await.is_err() {
                    warn!("stopping with work in hand; the next leader takes it up");
                }
            }
        }
        term.ended.cancel();
        term.tasks.wait().await;
        METRICS.end_term();
    }
}
