//! Steady HTTP requests, through a balancer that follows the stand-in's targets, to listeners that stop when their pod or machine does.

use std::{collections::BTreeMap, io, net::SocketAddr, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional},
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::sleep,
};

use super::{Api, FakeElb, eventually};

const REQUEST: &[u8] = b"GET / HTTP/1.0\r\n\r\n";
/// The time between two requests to one group. With many groups it is longer, so that the test keeps up.
const REQUEST_PERIOD: Duration = Duration::from_millis(40);
const PERIOD_PER_GROUP: Duration = Duration::from_millis(10);
/// How long a request takes. It is long enough that some requests are always in flight.
const SERVING_TIME: Duration = Duration::from_millis(200);

#[derive(Default)]
struct Shared {
    /// The listeners, by the target's id. A listener ends with its set of tasks, and so do its connections.
    listeners: BTreeMap<String, (SocketAddr, JoinSet<()>)>,
    served: usize,
    failed: usize,
}

pub struct Traffic {
    shared: Arc<Mutex<Shared>>,
    _tasks: JoinSet<()>,
}

impl Traffic {
    /// Starts once each of the target groups has a healthy target. The machines are those of the template `general`.
    pub async fn start(api: &Api, elb: &FakeElb, groups: &[&str]) -> Self {
        let (shared, mut tasks) = (Arc::<Mutex<Shared>>::default(), JoinSet::new());
        follow_once(api, elb, &shared).await;
        tasks.spawn(follow(api.clone(), elb.clone(), shared.clone()));
        let period = REQUEST_PERIOD.max(PERIOD_PER_GROUP * groups.len() as u32);
        for group in groups.iter().copied() {
            eventually("the group has a target", async || !elb.state().routes(group).is_empty()).await;
            let (elb, known, group) = (elb.clone(), shared.clone(), group.to_owned());
            let pick = move || {
                known.lock().listeners.get(&fastrand::choice(elb.state().routes(&group))?).map(|it| it.0)
            };
            let address = listen(&mut tasks, move |client| relay(client, pick())).await;
            tasks.spawn(request_steadily(address, period, shared.clone()));
        }
        Self { shared, _tasks: tasks }
    }

    /// Waits until many more requests have ended, and returns those that failed.
    pub async fn failures(&self) -> usize {
        let counts = || {
            let shared = self.shared.lock();
            (shared.served + shared.failed, shared.failed)
        };
        let enough = counts().0 + 100;
        eventually("more requests end", async || counts().0 >= enough).await;
        counts().1
    }
}

async fn listen<F>(tasks: &mut JoinSet<()>, serve: impl Fn(TcpStream) -> F + Send + 'static) -> SocketAddr
where
    F: Future<Output = io::Result<()>> + Send + 'static,
{
    let listener = TcpListener::bind("127.0.0.1:0").await.expect("a free port");
    let address = listener.local_addr().expect("an address");
    tasks.spawn(async move {
        let mut connections = JoinSet::new();
        while let Ok((stream, _)) = listener.accept().await {
            connections.spawn(serve(stream));
            connections.try_join_next();
        }
    });
    address
}

async fn relay(mut client: TcpStream, target: Option<SocketAddr>) -> io::Result<()> {
    let mut upstream = TcpStream::connect(target.ok_or(io::ErrorKind::NotFound)?).await?;
    copy_bidirectional(&mut client, &mut upstream).await.map(drop)
}

async fn respond(mut stream: TcpStream) -> io::Result<()> {
    stream.read_exact(&mut [0; REQUEST.len()]).await?;
    sleep(SERVING_TIME).await;
    stream.write_all(b"HTTP/1.0 200 OK\r\n\r\n").await
}

async fn request(address: SocketAddr) -> io::Result<String> {
    let (mut stream, mut reply) = (TcpStream::connect(address).await?, String::new());
    stream.write_all(REQUEST).await?;
    stream.read_to_string(&mut reply).await.map(|_| reply)
}

async fn request_steadily(address: SocketAddr, period: Duration, shared: Arc<Mutex<Shared>>) {
    let mut requests = JoinSet::new();
    loop {
        requests.spawn(request(address));
        while let Some(Ok(reply)) = requests.try_join_next() {
            match reply {
                Ok(reply) if reply.contains("200 OK") => shared.lock().served += 1,
                _ => shared.lock().failed += 1,
            }
        }
        sleep(period).await;
    }
}

async fn follow(api: Api, elb: FakeElb, shared: Arc<Mutex<Shared>>) {
    loop {
        sleep(Duration::from_millis(100)).await;
        follow_once(&api, &elb, &shared).await;
    }
}

/// Gives each running pod and machine a listener, and ends the others'.
async fn follow_once(api: &Api, elb: &FakeElb, shared: &Mutex<Shared>) {
    let (pods, cloud) = (api.list("Pod").await, api.cloud("general").await);
    let mut running: Vec<_> =
        cloud.machines.iter().filter(|it| !it.terminating).map(|it| it.name("general")).collect();
    let has_machine = |node: &str| !node.starts_with("general") || running.iter().any(|it| it == node);
    let pods = pods.iter().filter(|pod| pod["spec"]["nodeName"].as_str().is_some_and(has_machine));
    let addresses: Vec<_> =
        pods.filter_map(|pod| Some(pod["status"]["podIP"].as_str()?.to_owned())).collect();
    running.extend(addresses);
    shared.lock().listeners.retain(|id, _| running.contains(id));
    for id in &running {
        if !shared.lock().listeners.contains_key(id) {
            let mut tasks = JoinSet::new();
            let address = listen(&mut tasks, respond).await;
            shared.lock().listeners.insert(id.clone(), (address, tasks));
        }
    }
    elb.state().started.get_or_insert_default().extend(running);
}
