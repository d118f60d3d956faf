//! Serves the webhook over TLS.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use axum::{Json, Router, extract::DefaultBodyLimit, routing::post, serve::Listener};
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::timeout,
};
use tokio_rustls::{TlsAcceptor, rustls::ServerConfig, server::TlsStream};

use super::{NAME, review};
use crate::cluster::{ClusterState, Table};

pub(crate) const PATH: &str = "/gates";
const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(5);
/// The API server takes no larger object.
const MAX_BODY_BYTES: usize = 4 << 20;

pub(super) async fn serve(
    listener: TcpListener,
    servers: Table<ServerConfig>,
    state: Arc<ClusterState>,
) -> io::Result<()> {
    let answer = move |Json(body)| async move { Json(review::answer(body, &state).await) };
    let routes = Router::new().route(PATH, post(answer)).layer(DefaultBodyLimit::max(MAX_BODY_BYTES));
    axum::serve(Tls { listener, servers, handshakes: JoinSet::new() }, routes).await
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
