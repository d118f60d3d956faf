//! Serves the webhook over TLS.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, State},
    routing::post,
    serve::Listener,
};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::timeout,
};
use tokio_rustls::{TlsAcceptor, rustls::ServerConfig, server::TlsStream};

use super::{NAME, gates, review, steering};
use crate::{
    cluster::{ClusterState, Table},
    planner::steering::SuccessorSteering,
};

pub(super) const GATES_PATH: &str = "/gates";
pub(super) const STEERING_PATH: &str = "/steering";
const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(5);
/// The API server takes no larger object.
const MAX_BODY_BYTES: usize = 4 << 20;

pub(super) async fn serve(
    listener: TcpListener,
    servers: Table<ServerConfig>,
    state: Arc<ClusterState>,
) -> io::Result<()> {
    let routes = Router::new()
        .route(GATES_PATH, post(inject_gates))
        .route(STEERING_PATH, post(steer))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .with_state(Arc::new(Shared { state, steering: Mutex::default() }));
    axum::serve(Tls { listener, servers, handshakes: JoinSet::new() }, routes).await
}

struct Shared {
    state: Arc<ClusterState>,
    steering: Mutex<SuccessorSteering>,
}

async fn inject_gates(shared: State<Arc<Shared>>, Json(body): Json<Value>) -> Json<Value> {
    let request = &body["request"];
    Json(review::reply(request, gates::patch(request, &shared.state).await))
}

async fn steer(shared: State<Arc<Shared>>, Json(body): Json<Value>) -> Json<Value> {
    let request = &body["request"];
    Json(review::reply(request, steering::patch(request, &shared.steering, &shared.state).await))
}

/// Each connection gets the latest certificate, and a slow handshake holds up no other.
struct Tls {
    listener: TcpListener,
    servers: Table<ServerConfig>,
    handshakes: JoinSet<Option<(TlsStream<TcpStream>, SocketAddr)>>,
}

impl Listener for Tls {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            tokio::select! {
                (stream, peer) = Listener::accept(&mut self.listener) => {
                    let server = self.servers.get(NAME);
                    self.handshakes.spawn(async move {
                        let handshake = TlsAcceptor::from(server?).accept(stream);
                        Some((timeout(HANDSHAKE_DEADLINE, handshake).await.ok()?.ok()?, peer))
                    });
                }
                Some(done) = self.handshakes.join_next() => {
                    if let Ok(Some(connection)) = done {
                        return connection;
                    }
                }
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }
}
