//! Asks the container runtime to list pods, as `crictl pods` does: one gRPC call with a fixed body.

use std::{
    io::ErrorKind,
    path::PathBuf,
    sync::atomic::{AtomicBool, Ordering},
};

use http::Request;
use tokio::net::UnixStream;
use tokio_util::{bytes::Bytes, task::AbortOnDropHandle};
use tower::BoxError;

use super::call::blame;
use crate::{api::ProbeState, planner::health::Sample};

const METHOD: &str = "http://localhost/runtime.v1.RuntimeService/ListPodSandbox";
/// A gRPC frame of 12 bytes with `filter { id: "tidegate" }`, which matches no pod and so keeps the reply small.
const BODY: &[u8] = b"\0\0\0\0\x0c\x0a\x0a\x0a\x08tidegate";
/// gRPC's PermissionDenied, Unimplemented and Unauthenticated: the wrong socket or the wrong caller.
const OUR_FAULT: [u32; 3] = [7, 12, 16];

pub struct Runtime {
    socket: PathBuf,
    has_answered: AtomicBool,
}

impl Runtime {
    pub fn at(socket: PathBuf) -> Self {
        Self { socket, has_answered: AtomicBool::new(false) }
    }

    pub(super) async fn check(&self) -> Sample {
        let what = self.socket.display().to_string();
        let stream = match UnixStream::connect(&self.socket).await {
            Ok(stream) => stream,
            // A runtime that stops takes its socket along.
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return Sample::new(ProbeState::Failing, format!("there is no {what}"));
            }
            Err(error) => return blame(&what, &error),
        };
        match list_pods(stream).await {
            Ok(0) => {
                self.has_answered.store(true, Ordering::Relaxed);
                Sample::new(ProbeState::Passing, "the runtime lists its pods")
            }
            Ok(code) => {
                let state = if OUR_FAULT.contains(&code) { ProbeState::Unknown } else { ProbeState::Failing };
                Sample::new(state, format!("{what} answers ListPodSandbox with gRPC status {code}"))
            }
            Err(error) => Sample::new(ProbeState::Failing, format!("{what}: {error}")),
        }
    }

    /// Until the socket has answered as a runtime, a failure looks just like a wrong path.
    pub(super) fn weigh(&self, sample: Sample) -> Sample {
        if self.has_answered.load(Ordering::Relaxed) {
            return sample;
        }
        let advice = "mount its folder in the agent's pod, or change --runtime-socket";
        Sample::new(ProbeState::Unknown, format!("{}; {advice}", sample.message))
    }
}

/// The call's gRPC status. The reply is never consumed, so HTTP/2's window of 64 KiB bounds it.
async fn list_pods(stream: UnixStream) -> Result<u32, BoxError> {
    let (client, connection) = h2::client::handshake(stream).await?;
    let _connection = AbortOnDropHandle::new(tokio::spawn(connection));
    let request = Request::post(METHOD).header("content-type", "application/grpc").header("te", "trailers");
    let (reply, mut body) = client.ready().await?.send_request(request.body(())?, false)?;
    body.send_data(Bytes::from_static(BODY), true)?;
    let (head, mut body) = reply.await?.into_parts();
    let fields = if head.headers.contains_key("grpc-status") {
        head.headers
    } else {
        while body.data().await.transpose()?.is_some() {}
        body.trailers().await?.unwrap_or_default()
    };
    fields
        .get("grpc-status")
        .and_then(|it| it.to_str().ok()?.parse().ok())
        .ok_or_else(|| "no gRPC reply".into())
}
