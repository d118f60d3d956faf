//! The TCP, HTTP and HTTPS checks. Each connects to the given address alone, with no name look-up, proxy or redirect.

use std::{
    io::{self, ErrorKind},
    net::SocketAddr,
};

use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader},
    net::TcpStream,
};

use super::tls;
use crate::{
    api::{ProbeState, Scheme},
    planner::health::Sample,
};

/// Only the status is used, so nothing that a node says reaches a condition or a log.
const MAX_REPLY_BYTES: u64 = 64 << 10;
const BUFFER_BYTES: usize = 1024;

pub(crate) async fn tcp(address: SocketAddr) -> Sample {
    let what = format!("port {}", address.port());
    match TcpStream::connect(address).await {
        Ok(_) => Sample::new(ProbeState::Passing, format!("{what} accepts connections")),
        Err(error) => sample_of_error(&what, &error),
    }
}

pub(super) async fn http(scheme: Scheme, address: SocketAddr, path: &str, fallback: Option<&str>) -> Sample {
    let (path, status) = match (status(scheme, address, path).await, fallback) {
        (Ok(404), Some(fallback)) => (fallback, status(scheme, address, fallback).await),
        (status, _) => (path, status),
    };
    let what = format!("GET :{}{path}", address.port());
    match status {
        Ok(status @ 200..400) => Sample::new(ProbeState::Passing, format!("{what} answers {status}")),
        Ok(status) => Sample::new(ProbeState::Failing, format!("{what} answers {status}")),
        Err(error) => tls::sample_of_error(&what, &error).unwrap_or_else(|| sample_of_error(&what, &error)),
    }
}

async fn status(scheme: Scheme, address: SocketAddr, path: &str) -> io::Result<u16> {
    let stream = TcpStream::connect(address).await?;
    match scheme {
        Scheme::Http => get(stream, address, path).await,
        // Boxed, so that plain probes do not hold the memory for a TLS session.
        Scheme::Https => Box::pin(async { get(tls::handshake(stream).await?, address, path).await }).await,
    }
}

async fn get(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    address: SocketAddr,
    path: &str,
) -> io::Result<u16> {
    let request = format!(
        "GET {path} HTTP/1.1\r\nHost: {address}\r\nUser-Agent: tidegate\r\nConnection: close\r\n\r\n"
    );
    stream.write_all(request.as_bytes()).await?;
    stream.flush().await?;
    let mut reply = BufReader::with_capacity(BUFFER_BYTES, stream.take(MAX_REPLY_BYTES));
    // An interim reply, such as 103 Early Hints, has headers and is followed by the final reply.
    let mut is_in_interim_headers = false;
    loop {
        let mut line = Vec::new();
        reply.read_until(b'\n', &mut line).await?;
        if is_in_interim_headers {
            is_in_interim_headers = !line.trim_ascii().is_empty();
            continue;
        }
        let mut head = httparse::Response::new(&mut []);
        _ = head.parse(&line);
        match head.code {
            Some(100 | 102..200) => is_in_interim_headers = true,
            Some(status) => return Ok(status),
            None => return Err(io::Error::new(ErrorKind::InvalidData, "no HTTP reply")),
        }
    }
}

/// Only an error that the node caused is a failure. A missing route, permission or file descriptor may be the prober's fault.
pub(crate) fn sample_of_error(what: &str, error: &io::Error) -> Sample {
    use ErrorKind::{BrokenPipe, ConnectionRefused, ConnectionReset, InvalidData, UnexpectedEof};
    let is_nodes_fault = matches!(
        error.kind(),
        ConnectionRefused | ConnectionReset | BrokenPipe | UnexpectedEof | InvalidData
    );
    Sample::new(
        if is_nodes_fault { ProbeState::Failing } else { ProbeState::Unknown },
        format!("{what}: {error}"),
    )
}
