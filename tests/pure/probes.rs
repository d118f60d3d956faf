//! Attempts at probes, against servers on loopback, and the thresholds that count them.

use std::{path::PathBuf, time::Duration};

use tidegate::{
    api::{ProbeState, ProbeState::*, Reading, Scheme, Time},
    planner::health::{Assignment, Check, Key, Readings, Sample},
    probes::{Prober, ProberLocation, Runtime, Thresholds},
};
use tokio::time::sleep;

use crate::responder::*;

pub fn assignment(check: Check) -> Assignment {
    let (period, timeout) = (Duration::from_millis(10), Duration::from_secs(60));
    Assignment { check, period, timeout, failure_threshold: 1, success_threshold: 1 }
}

pub fn in_agent(socket: impl Into<PathBuf>, scripts: impl Into<PathBuf>) -> ProberLocation {
    ProberLocation::Local { runtime: Runtime::at(socket.into()), scripts: scripts.into() }
}

fn key(number: usize) -> Key {
    Key { node: number.to_string().into(), created: Time::default(), probe: "p".into() }
}

fn livez(responder: &Responder) -> Check {
    Check::Http {
        scheme: Scheme::Http,
        address: ([127, 0, 0, 1], responder.port).into(),
        path: "/livez".into(),
        fallback: Some("/healthz"),
    }
}

async fn reading_when(prober: &Prober, number: usize, is_awaited: impl Fn(&Reading) -> bool) -> Reading {
    for _ in 0..3000 {
        match prober.reading(&key(number)).filter(&is_awaited) {
            Some(reading) => return reading,
            None => sleep(Duration::from_millis(10)).await,
        }
    }
    panic!("gave up at {:?}", prober.reading(&key(number)))
}

pub async fn first_reading(location: ProberLocation, assignment: Assignment) -> (ProbeState, String) {
    let prober = Prober::new(location, || {});
    prober.assign(vec![(key(0), assignment)]);
    let reading = reading_when(&prober, 0, |_| true).await;
    (reading.state, reading.message)
}

#[tokio::test]
async fn a_reply_is_judged_by_its_final_status_alone() {
    const HINT: &str = "HTTP/1.1 103 Early Hints\r\nLink: </a.css>; rel=preload\r\n\r\n";
    let elsewhere = Responder::start().await;
    let redirect = format!("HTTP/1.1 302 Found\r\nLocation: http://127.0.0.1:{}/\r\n\r\n", elsewhere.port);
    let cases = [
        (redirect, Passing, "/livez answers 302"),
        ("HTTP/1.0 503 secret\r\n\r\nsecret".into(), Failing, "/livez answers 503"),
        (format!("HTTP/1.1 200 OK\r\nEndless: {}", "a".repeat(1 << 22)), Passing, "/livez answers 200"),
        (format!("{HINT}{HINT}HTTP/1.1 200 OK\r\n\r\n"), Passing, "/livez answers 200"),
        ("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 500 No\r\n\r\n".into(), Failing, "/livez answers 500"),
        (HINT.repeat(1 << 16), Failing, "/livez: no HTTP reply"),
        ("SSH-2.0-secret\r\n".into(), Failing, "/livez: no HTTP reply"),
        ("\r\n".repeat(1 << 20), Failing, "/livez: no HTTP reply"),
    ];
    for (bytes, state, ending) in cases {
        let responder = Responder::start().await;
        responder.answer(move |_| Some(bytes.clone().into()));
        let reading = first_reading(ProberLocation::Remote, assignment(livez(&responder))).await;
        assert_eq!(reading, (state, format!("GET :{}{ending}", responder.port)));
        assert!(responder.requests().iter().all(|(_, path)| path == "/livez"));
    }
    assert!(elsewhere.requests().is_empty());
}

#[tokio::test]
async fn healthz_is_asked_only_where_livez_is_unknown() {
    let responder = Responder::start().await;
    responder.answer(|path| reply(if path == "/livez" { 404 } else { 200 }));
    let reading = first_reading(ProberLocation::Remote, assignment(livez(&responder))).await;
    assert_eq!(reading, (Passing, format!("GET :{}/healthz answers 200", responder.port)));
}

#[tokio::test]
async fn a_refusal_is_a_failure_and_a_silence_is_one_only_on_the_node() {
    let responder = Responder::start().await;
    for (address, state) in [([127, 0, 0, 1], Passing), ([127, 0, 0, 2], Failing)] {
        let check = Check::Tcp((address, responder.port).into());
        assert_eq!(first_reading(ProberLocation::Remote, assignment(check)).await.0, state);
    }
    responder.answer(|_| None);
    let impatient = Assignment { timeout: Duration::from_millis(50), ..assignment(livez(&responder)) };
    for (location, state) in [(ProberLocation::Remote, Unknown), (in_agent("none", "none"), Failing)] {
        assert_eq!(first_reading(location, impatient.clone()).await, (state, "no answer within 50ms".into()));
    }
}

#[tokio::test]
async fn a_missing_runtime_is_a_failure_only_once_it_has_been_there() {
    let folder = tempfile::tempdir().unwrap();
    let socket = folder.path().join("runtime.sock");
    let prober = Prober::new(in_agent(&socket, "none"), || {});
    prober.assign(vec![(key(0), assignment(Check::Runtime))]);
    let reading = reading_when(&prober, 0, |_| true).await;
    assert!(reading.state == Unknown && reading.message.contains("--runtime-socket"), "{reading:?}");
    // A file on which nothing listens.
    drop(std::os::unix::net::UnixListener::bind(&socket).unwrap());
    assert_eq!(first_reading(in_agent(&socket, "none"), assignment(Check::Runtime)).await.0, Unknown);
    for (status, state) in [(0, Passing), (12, Unknown), (14, Failing), (0, Passing)] {
        let _runtime = fake_runtime(&socket, status);
        reading_when(&prober, 0, |reading| reading.state == state).await;
    }
    std::fs::remove_file(&socket).unwrap();
    reading_when(&prober, 0, |reading| reading.state == Failing).await;
}

#[tokio::test(start_paused = true)]
async fn probes_start_spread_over_their_period() {
    let prober = Prober::new(ProberLocation::Remote, || {});
    let known =
        Assignment { period: Duration::from_secs(10), ..assignment(Check::Known(Sample::new(Passing, ""))) };
    prober.assign((0..2000).map(|number| (key(number), known.clone())).collect());
    for share in [500, 1000, 1500, 2000] {
        sleep(Duration::from_millis(2502)).await;
        let done = (0..2000).filter(|number| prober.reading(&key(*number)).is_some()).count();
        assert!(done.abs_diff(share) < 200, "{done}");
    }
}

#[test]
fn a_reading_needs_its_threshold_both_ways() {
    let rules = Assignment { failure_threshold: 3, success_threshold: 2, ..assignment(Check::Runtime) };
    let letters = [('+', Passing), ('?', Unknown), ('x', Failing)];
    let cases = [
        ("++xx+xxx+x++", ".++++++xxxx+"),
        ("xxx?x???xxx", "..xxxxx???x"),
        ("xxx+?+?++", "..xxxx??+"),
        ("++x?x?++", ".+++???+"),
    ];
    for (attempts, expected) in cases {
        let mut thresholds = Thresholds::default();
        let count = |attempt| {
            let (_, state) = letters.iter().find(|(letter, _)| *letter == attempt).unwrap();
            thresholds.count(Sample::new(*state, ""), &rules, Time::default());
            letters
                .iter()
                .find(|(_, state)| thresholds.reading().is_some_and(|it| it.state == *state))
                .map_or('.', |it| it.0)
        };
        assert_eq!(attempts.chars().map(count).collect::<String>(), expected, "{attempts}");
    }
}

#[tokio::test]
async fn an_https_probe_accepts_any_certificate_and_cannot_tell_without_a_session() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio_rustls::{TlsAcceptor, rustls};

    let own = rcgen::generate_simple_self_signed(["elsewhere.example.com".into()]).unwrap();
    let key = rustls::pki_types::PrivatePkcs8KeyDer::from(own.signing_key.serialize_der());
    let config = rustls::ServerConfig::builder_with_provider(tidegate::cluster::tls::crypto());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = config.with_single_cert(vec![own.cert.der().clone()], key.into()).unwrap();
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let https = |address| {
        let check = Check::Http { scheme: Scheme::Https, address, path: "/".into(), fallback: None };
        first_reading(
            ProberLocation::Remote,
            Assignment { period: Duration::from_secs(1), ..assignment(check) },
        )
    };
    let (address, acceptor) =
        (listener.local_addr().unwrap(), TlsAcceptor::from(std::sync::Arc::new(config)));
    let serve = async {
        let mut stream = acceptor.accept(listener.accept().await.unwrap().0).await.unwrap();
        assert!(stream.read(&mut [0; 1024]).await.unwrap() > 0);
        stream.write_all(b"HTTP/1.1 204 No Content\r\n\r\n").await.unwrap();
        stream.shutdown().await.unwrap();
    };
    assert_eq!(tokio::join!(https(address), serve).0.0, Passing);

    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let refuse =
        async { listener.accept().await.unwrap().0.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n").await };
    assert_eq!(tokio::join!(https(listener.local_addr().unwrap()), refuse).0.0, Unknown);
}
