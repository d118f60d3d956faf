//! A stand-in for Elastic Load Balancing, for what moto lacks: health states, draining, rate limits and lost replies.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use axum::{Router, extract::State};
use http::StatusCode;
use parking_lot::{Mutex, MutexGuard};
use tokio::{net::TcpListener, time::Instant};

/// This VPC's ranges cover the simulated pods' addresses.
pub const VPC: &str = "vpc-0123abcd";

pub fn group_arn(name: &str) -> String {
    format!("arn:aws:elasticloadbalancing:us-east-1:123456789012:targetgroup/{name}/0123456789abcdef")
}

#[derive(Clone)]
pub struct FakeElb {
    pub url: String,
    state: Arc<Mutex<Elb>>,
}

pub struct Elb {
    /// How long a target is `initial`.
    pub warm_up: Duration,
    /// How long a target is `draining`.
    pub drain: Duration,
    /// How long a target still gets new requests once it is deregistered.
    pub lag: Duration,
    pub is_throttling: bool,
    /// The next this many changes take effect, and are answered with an error.
    pub replies_to_lose: u32,
    /// A call that names one of these ids is refused whole, without saying which.
    pub stopped: BTreeSet<String>,
    pub failing: BTreeSet<String>,
    /// If set, other ids stay `initial`.
    pub started: Option<BTreeSet<String>>,
    pub groups: BTreeMap<String, Group>,
    pub calls: Vec<ElbCall>,
    /// The tokens left for reads and for changes, and when they were counted.
    buckets: [(f64, Instant); 2],
}

pub struct Group {
    pub kind: &'static str,
    pub family: &'static str,
    pub protocol: &'static str,
    pub targets: BTreeMap<(String, u16), Registration>,
}

#[derive(Clone)]
pub struct Registration {
    pub since: Instant,
    pub until: Option<Instant>,
    pub zone: Option<String>,
}

#[derive(Clone, Debug)]
pub struct ElbCall {
    pub action: String,
    pub group: String,
    pub ids: Vec<String>,
    pub is_accepted: bool,
    pub at: Instant,
}

type Fields = BTreeMap<String, String>;
type Reply = Result<String, (&'static str, &'static str)>;

impl FakeElb {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a free port");
        let url = format!("http://{}", listener.local_addr().expect("an address"));
        let state = Arc::new(Mutex::new(Elb {
            warm_up: Duration::from_secs(1),
            drain: Duration::from_secs(3),
            lag: Duration::from_secs(2),
            is_throttling: false,
            replies_to_lose: 0,
            stopped: BTreeSet::new(),
            failing: BTreeSet::new(),
            started: None,
            groups: BTreeMap::new(),
            calls: Vec::new(),
            buckets: [(f64::MAX, Instant::now()); 2],
        }));
        tokio::spawn(
            axum::serve(listener, Router::new().fallback(answer).with_state(state.clone())).into_future(),
        );
        Self { url, state }
    }

    pub fn state(&self) -> MutexGuard<'_, Elb> {
        self.state.lock()
    }

    pub fn add_group(&self, name: &str, kind: &'static str) {
        self.state()
            .groups
            .insert(name.into(), Group { kind, family: "ipv4", protocol: "HTTP", targets: BTreeMap::new() });
    }

    /// The ids of the group's targets that are in this state.
    pub fn ids(&self, group: &str, state: &str) -> Vec<String> {
        self.state()
            .healths(group)
            .filter(|(_, health)| health.0 == state)
            .map(|((id, _), _)| id.clone())
            .collect()
    }

    /// The calls of this action that took effect.
    pub fn calls(&self, action: &str) -> Vec<ElbCall> {
        self.state().calls.iter().filter(|call| call.action == action && call.is_accepted).cloned().collect()
    }
}

async fn answer(State(state): State<Arc<Mutex<Elb>>>, body: String) -> (StatusCode, String) {
    let fields: Fields = form_urlencoded::parse(body.as_bytes()).into_owned().collect();
    let action = fields.get("Action").cloned().unwrap_or_default();
    if action == "DescribeVpcs" {
        let v4 = "<cidrBlockAssociationSet><item><cidrBlock>10.0.0.0/8</cidrBlock><cidrBlockState><state>associated</state></cidrBlockState></item></cidrBlockAssociationSet>";
        let v6 = "<ipv6CidrBlockAssociationSet><item><ipv6CidrBlock>fd00::/8</ipv6CidrBlock><ipv6CidrBlockState><state>associated</state></ipv6CidrBlockState></item></ipv6CidrBlockAssociationSet>";
        return (
            StatusCode::OK,
            format!("<{action}Response><vpcSet><item>{v4}{v6}</item></vpcSet></{action}Response>"),
        );
    }
    if action == "DescribeSecurityGroups" {
        return (StatusCode::OK, format!("<{action}Response><securityGroupInfo/></{action}Response>"));
    }
    match state.lock().call(&action, &fields) {
        Ok(result) => (
            StatusCode::OK,
            format!("<{action}Response><{action}Result>{result}</{action}Result></{action}Response>"),
        ),
        Err((code, message)) => (
            if code == "InternalFailure" {
                StatusCode::INTERNAL_SERVER_ERROR
            } else {
                StatusCode::BAD_REQUEST
            },
            format!(
                "<ErrorResponse><Error><Code>{code}</Code><Message>{message}</Message></Error></ErrorResponse>"
            ),
        ),
    }
}

impl Elb {
    /// Each target that the group has, with its state and reason.
    pub fn healths(
        &self,
        group: &str,
    ) -> impl Iterator<Item = (&(String, u16), (&'static str, &'static str))> {
        let targets = self.groups.get(group).into_iter().flat_map(|group| &group.targets);
        targets.filter_map(|(target, it)| match it.until {
            Some(until) => (until.elapsed() < self.drain)
                .then_some((target, ("draining", "Target.DeregistrationInProgress"))),
            None => Some((target, self.checked(&target.0, it))),
        })
    }

    fn checked(&self, id: &str, registration: &Registration) -> (&'static str, &'static str) {
        if registration.since.elapsed() < self.warm_up
            || self.started.as_ref().is_some_and(|it| !it.contains(id))
        {
            ("initial", "Elb.InitialHealthChecking")
        } else if self.failing.contains(id) {
            ("unhealthy", "Target.FailedHealthChecks")
        } else {
            ("healthy", "")
        }
    }

    /// The ids that new requests go to. A target that has stopped is not noticed, as it would not be for a while.
    pub fn routes(&self, group: &str) -> Vec<String> {
        let targets = self.groups[group]
            .targets
            .iter()
            .filter(|(_, it)| it.until.is_none_or(|at| at.elapsed() < self.lag));
        targets
            .filter(|((id, _), it)| self.checked(id, it).0 == "healthy")
            .map(|((id, _), _)| id.clone())
            .collect()
    }

    pub fn register(&mut self, group: &str, target: (String, u16), zone: Option<String>) {
        let new = Registration { since: Instant::now(), until: None, zone };
        let known =
            self.groups.get_mut(group).expect("the group").targets.entry(target).or_insert(new.clone());
        if known.until.is_some() {
            *known = new;
        }
    }

    pub fn deregister(&mut self, group: &str, is_meant: impl Fn(&(String, u16)) -> bool) {
        let targets = self.groups.get_mut(group).expect("the group").targets.iter_mut();
        targets
            .filter(|(target, _)| is_meant(target))
            .for_each(|(_, it)| _ = it.until.get_or_insert_with(Instant::now));
    }

    fn call(&mut self, action: &str, fields: &Fields) -> Reply {
        let named = ["TargetGroupArn", "TargetGroupArns.member.1", "Names.member.1"]
            .iter()
            .find_map(|it| fields.get(*it));
        let group = named.map_or("", |text| text.split('/').nth(1).unwrap_or(text));
        let target = |at: usize| {
            let field = |name: &str| fields.get(&format!("Targets.member.{at}.{name}")).cloned();
            Some(((field("Id")?, field("Port")?.parse().ok()?), field("AvailabilityZone")))
        };
        let targets: Vec<_> = (1..).map_while(target).collect();
        let ids = targets.iter().map(|((id, _), _)| id.clone()).collect();
        let is_change = !action.starts_with("Describe");
        let reply = self.admit(is_change).and_then(|()| self.perform(action, group, targets));
        self.calls.push(ElbCall {
            action: action.into(),
            group: group.into(),
            ids,
            is_accepted: reply.is_ok(),
            at: Instant::now(),
        });
        if is_change && self.replies_to_lose > 0 {
            self.replies_to_lose -= 1;
            return Err(("InternalFailure", "The reply was lost"));
        }
        reply
    }

    /// AWS's default limits, with a little to spare for calls that overtake each other.
    fn admit(&mut self, is_change: bool) -> Result<(), (&'static str, &'static str)> {
        let (rate, burst) = if is_change { (4.0, 25.0) } else { (10.0, 50.0) };
        let (tokens, counted) = &mut self.buckets[usize::from(is_change)];
        *tokens =
            (*tokens + std::mem::replace(counted, Instant::now()).elapsed().as_secs_f64() * rate).min(burst);
        if self.is_throttling || *tokens < 1.0 {
            return Err(("Throttling", "Rate exceeded"));
        }
        *tokens -= 1.0;
        Ok(())
    }

    fn perform(&mut self, action: &str, name: &str, targets: Vec<((String, u16), Option<String>)>) -> Reply {
        let group =
            self.groups.get(name).ok_or(("TargetGroupNotFound", "One or more target groups not found"))?;
        let member = |((id, port), (state, reason)): (&(String, u16), (&str, &str))| {
            let why = format!("<Reason>{reason}</Reason><Description>It is {state}</Description>");
            let why = if reason.is_empty() { "" } else { &why };
            format!(
                "<member><Target><Id>{id}</Id><Port>{port}</Port></Target><TargetHealth><State>{state}</State>{why}</TargetHealth></member>"
            )
        };
        match action {
            "DescribeTargetGroups" => Ok(format!(
                "<TargetGroups><member><TargetGroupArn>{}</TargetGroupArn><TargetType>{}</TargetType><IpAddressType>{}</IpAddressType><Protocol>{}</Protocol><VpcId>{VPC}</VpcId></member></TargetGroups>",
                group_arn(name),
                group.kind,
                group.family,
                group.protocol
            )),
            "DescribeTargetGroupAttributes" => Ok(format!(
                "<Attributes><member><Key>deregistration_delay.timeout_seconds</Key><Value>{}</Value></member></Attributes>",
                self.drain.as_secs().min(3600)
            )),
            "DescribeTargetHealth" => Ok(format!(
                "<TargetHealthDescriptions>{}</TargetHealthDescriptions>",
                self.healths(name).map(member).collect::<String>()
            )),
            "RegisterTargets" if targets.iter().any(|((id, _), _)| self.stopped.contains(id)) => {
                Err(("InvalidTarget", "A target is not in a running state and cannot be registered"))
            }
            "RegisterTargets" => {
                targets.into_iter().for_each(|(target, zone)| self.register(name, target, zone));
                Ok(String::new())
            }
            "DeregisterTargets" => {
                self.deregister(name, |target| targets.iter().any(|(named, _)| named == target));
                Ok(String::new())
            }
            _ => Err(("InvalidAction", "The stand-in does not know this action")),
        }
    }
}
