//! Clients with deadlines, and the fence that every write passes.

use std::{future::pending, time::Duration};

use http::{Method, Request, Response};
use kube::{
    Client, Config,
    api::{DeleteParams, PatchParams, Preconditions},
    client::Body,
};
use tokio::{
    sync::watch,
    time::{Instant, sleep_until, timeout},
};
use tower::{BoxError, service_fn};

use crate::{
    api::names,
    telemetry::{self, METRICS},
};

pub(super) const CONNECT_DEADLINE: Duration = Duration::from_secs(5);
const WRITE_DEADLINE: Duration = Duration::from_secs(10);
const READ_DEADLINE: Duration = Duration::from_secs(30);

/// Why one of our clients gave up on a request.
#[derive(Debug, thiserror::Error)]
enum ClientError {
    #[error("no reply within {0:?}")]
    Deadline(Duration),
    #[error("this replica is not the leader")]
    Fenced,
}

/// Says until when this process may write. A leased fence closes by itself, so a stalled process cannot write late.
#[derive(Clone, Debug)]
pub(crate) enum Fence {
    Open,
    Leased(watch::Receiver<Option<Instant>>),
}

impl Fence {
    pub(crate) fn is_open(&self) -> bool {
        match self {
            Self::Open => true,
            Self::Leased(until) => is_ahead(*until.borrow()),
        }
    }

    /// Waits until the fence is open.
    pub(super) async fn opened(&self) {
        if let Self::Leased(until) = self
            && until.clone().wait_for(|until| is_ahead(*until)).await.is_err()
        {
            pending().await
        }
    }

    /// Waits until the fence has closed, whether it runs out or is closed early.
    pub(super) async fn closed(&self) {
        let Self::Leased(mut until) = self.clone() else { return pending().await };
        loop {
            let end = *until.borrow_and_update();
            let Some(end) = end.filter(|_| is_ahead(end)) else { return };
            tokio::select! {
                () = sleep_until(end) => {}
                Ok(()) = until.changed() => {}
            }
        }
    }
}

fn is_ahead(moment: Option<Instant>) -> bool {
    moment.is_some_and(|moment| Instant::now() < moment)
}

/// A client that puts a deadline on every reply, which kube does not. The body of a watch's reply has none.
pub(super) fn with_deadlines(inner: Client) -> Client {
    let namespace = inner.default_namespace().to_owned();
    let service = service_fn(move |request: Request<Body>| {
        let inner = inner.clone();
        let is_watch =
            request.uri().query().is_some_and(|query| query.split('&').any(|pair| pair == "watch=true"));
        let deadline = if request.method() == Method::GET { READ_DEADLINE } else { WRITE_DEADLINE };
        let exchange = async move {
            let (head, body) = inner.send(request).await?.into_parts();
            let body = if is_watch { body } else { body.collect_bytes().await?.into() };
            Ok::<_, BoxError>(Response::from_parts(head, body))
        };
        async move { timeout(deadline, exchange).await.map_err(|_| ClientError::Deadline(deadline))? }
    });
    Client::new(service, namespace)
}

/// A client for a process that has no [`Connection`](super::Connection).
pub(crate) fn standalone(mut config: Config) -> kube::Result<Client> {
    config.connect_timeout = Some(CONNECT_DEADLINE);
    Ok(with_deadlines(Client::try_from(config)?))
}

/// A client that refuses to send any write.
pub fn read_only(config: Config) -> kube::Result<Client> {
    Ok(fenced(standalone(config)?, Fence::Leased(watch::channel(None).1)))
}

/// A client that sends a write only while the fence is open, and counts each write.
pub(super) fn fenced(inner: Client, fence: Fence) -> Client {
    let namespace = inner.default_namespace().to_owned();
    let service = service_fn(move |request: Request<Body>| {
        let (inner, fence) = (inner.clone(), fence.clone());
        async move {
            if request.method() == Method::GET {
                return Ok(inner.send(request).await?);
            }
            if !fence.is_open() {
                return Err(BoxError::from(ClientError::Fenced));
            }
            let reply = inner.send(request).await;
            let result = match &reply {
                Ok(reply) if reply.status().is_success() => "accepted",
                Ok(_) => "refused",
                Err(_) => "unanswered",
            };
            METRICS.api_writes.with_label_values(&[result]).inc();
            Ok(reply?)
        }
    });
    Client::new(service, namespace)
}

/// Names us as a patch's field manager.
pub(crate) fn as_ourselves() -> PatchParams {
    PatchParams { field_manager: Some(names::MANAGER.into()), ..PatchParams::default() }
}

/// The HTTP status, if the API server answered.
pub(crate) fn api_code(error: &kube::Error) -> Option<u16> {
    match error {
        kube::Error::Api(status) => Some(status.code),
        _ => None,
    }
}

/// An error as a user should read it: the API server's own words, where it gave any.
pub fn describe(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) if !status.message.is_empty() => status.message.trim().to_owned(),
        // An authentication error can quote what a credential plugin printed.
        kube::Error::Auth(_) => "the kubeconfig's credentials could not be obtained".into(),
        _ => telemetry::describe(error),
    }
}

/// Counts a write as done if its object is gone.
///
/// A patch that names a UID is refused as invalid if a new object has taken the name, and that counts as gone too.
pub fn unless_gone<T>(result: kube::Result<T>) -> kube::Result<()> {
    match result {
        Err(error) if !is_gone(&error) => Err(error),
        _ => Ok(()),
    }
}

fn is_gone(error: &kube::Error) -> bool {
    let kube::Error::Api(status) = error else { return false };
    let mut causes = status.details.iter().flat_map(|details| &details.causes);
    status.code == 404 || causes.any(|cause| cause.field == "metadata.uid")
}

/// Deletes only the object that was seen, and not a new object of the same name.
pub(crate) fn exactly(uid: Option<String>, resource_version: Option<String>) -> DeleteParams {
    DeleteParams { preconditions: Some(Preconditions { uid, resource_version }), ..DeleteParams::default() }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[tokio::test(start_paused = true)]
    async fn a_fence_closes_when_its_last_renewal_runs_out() {
        let start = Instant::now();
        let (until, receiver) = watch::channel(Some(start + 10 * SECOND));
        let closing = tokio::spawn(async move { Fence::Leased(receiver).closed().await });
        sleep_until(start + 2 * SECOND).await;
        until.send_replace(Some(start + 12 * SECOND));
        drop(until);
        closing.await.unwrap();
        assert_eq!(start.elapsed(), 12 * SECOND);
    }

    #[tokio::test(start_paused = true)]
    async fn a_fence_wakes_its_waiters_as_soon_as_the_lease_is_won_or_lost() {
        let (until, receiver) = watch::channel(None);
        let fence = Fence::Leased(receiver);
        let (mut opened, mut closed) = (Box::pin(fence.opened()), Box::pin(fence.closed()));
        assert_eq!((&mut opened).now_or_never(), None);
        until.send_replace(Some(Instant::now() + SECOND));
        assert_eq!((opened.now_or_never(), (&mut closed).now_or_never()), (Some(()), None));
        until.send_replace(None);
        assert_eq!(closed.now_or_never(), Some(()));
    }
}
