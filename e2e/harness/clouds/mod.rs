//! AWS as moto behind a proxy that injects faults, and stand-ins for Alibaba Cloud and a gRPC provider.

pub mod alibaba;
mod aws;
mod aws_replies;
pub mod grpc;
mod model;
pub mod prices;
mod protobuf;
pub mod queue;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use axum::Router;
use chrono::Utc;
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};
use tidegate::cloud::node_groups::Provider;
use tokio::{net::TcpListener, task::JoinSet};

pub use self::model::{FakeGroup, HINT, NO_STOCK, State};
use super::{Api, Cluster, Process, manifests::*, moto::Moto};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Aws,
    Alibaba,
    Grpc(grpc::Dialect),
}

type Shared = Arc<Mutex<State>>;

pub struct FakeCloud {
    pub kind: Kind,
    pub address: String,
    state: Shared,
    pub moto: Option<Arc<Moto>>,
    tasks: JoinSet<()>,
}

impl FakeCloud {
    /// If a cluster is given, the cloud's machines become nodes there.
    pub async fn start(kind: Kind, cluster: Option<&Cluster>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a free port");
        let address = listener.local_addr().expect("an address").to_string();
        let mut cloud = Self { kind, address, state: Shared::default(), moto: None, tasks: JoinSet::new() };
        let state = cloud.state.clone();
        match kind {
            Kind::Aws => {
                let moto = cloud.moto.insert(Arc::new(Moto::start().await)).clone();
                // moto loads its catalogues at the first call, which takes longer than the operator waits.
                moto.call("ec2", "DescribeInstanceTypes&InstanceType.1=m5.xlarge").await;
                cloud.tasks.spawn(serve(listener, aws::routes(moto, state)))
            }
            Kind::Alibaba => cloud.tasks.spawn(serve(listener, alibaba::routes(state))),
            Kind::Grpc(dialect) => {
                let tls = grpc::make_certificates(cluster.expect("a place for its Secret")).await;
                cloud.tasks.spawn(grpc::serve(listener, tls, dialect, state))
            }
        };
        if let Some(cluster) = cluster {
            cloud.tasks.spawn(play_nodes(Api::clone(cluster), kind, cloud.name(), cloud.state.clone()));
        }
        cloud
    }

    /// Starts one cloud of each kind.
    pub async fn start_all(cluster: &Cluster) -> [Self; 3] {
        let start = |kind| Self::start(kind, Some(cluster));
        tokio::join!(start(Kind::Aws), start(Kind::Alibaba), start(Kind::Grpc(grpc::Dialect::Current))).into()
    }

    pub fn name(&self) -> &'static str {
        match self.kind {
            Kind::Aws => "aws",
            Kind::Alibaba => "alibaba",
            Kind::Grpc(grpc::Dialect::Current) => "grpc",
            Kind::Grpc(_) => "old-grpc",
        }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Adds a group whose nodes have the label `cloud`. Its name must start with `asg-`.
    pub async fn add_group(&self, name: &str, group: FakeGroup) {
        let group = group.hinting("label/cloud", self.name());
        self.state().groups.insert(name.into(), group.clone());
        if let Some(moto) = &self.moto {
            aws::create(moto, name, &group).await;
            aws::mirror(moto, &self.state, name).await;
        }
    }

    pub async fn set_hint(&self, group: &str, hint: &str, value: &str) {
        let tag = (format!("{HINT}{hint}"), value.to_owned());
        self.state().group(group).tags.extend([tag.clone()]);
        if let Some(moto) = &self.moto {
            moto.call(
                "autoscaling",
                &format!("CreateOrUpdateTags&{}", aws::tag_fields(group, &[tag].into())),
            )
            .await;
        }
    }

    /// Gives the group a new version of its launch template. On Alibaba Cloud, a group without one gets a new configuration.
    pub async fn revise(&self, name: &str) {
        self.state().group(name).revision += 1;
        if let Some(moto) = &self.moto {
            let group = self.state().group(name).clone();
            aws::add_version(moto, name, &group).await;
        }
    }

    /// A template named `CLOUD-GROUP` for one group, or `CLOUD` for all.
    pub fn template(&self, group: Option<&str>) -> Value {
        let discover = group.is_none().then(|| json!({"clusterName": "prod"}));
        let (field, spec) = match self.kind {
            Kind::Aws => {
                ("aws", json!({"region": "us-east-1", "autoScalingGroup": group, "discover": discover}))
            }
            Kind::Alibaba => (
                "alibabaCloud",
                json!({"region": alibaba::REGION, "scalingGroupID": group, "discover": discover}),
            ),
            Kind::Grpc(_) => (
                "externalGRPC",
                json!({"address": self.address, "tlsSecretName": grpc::SECRET, "nodeGroup": group}),
            ),
        };
        let name = group.map_or(self.name().into(), |group| format!("{}-{group}", self.name()));
        let spec = json!({"provider": {field: json!({}).with(spec)}, "retry": {"maxDelay": "2s"}});
        object("NodeGroupTemplate", &name, spec).with(json!({"apiVersion": "tidegate.dev/v1"}))
    }

    /// A pod that only this cloud's nodes can take, named `CLOUD-NAME`.
    pub fn pod(&self, name: &str, cpu: &str) -> Value {
        pod(&format!("{}-{name}", self.name()), cpu)
            .with_spec(json!({"nodeSelector": {"cloud": self.name()}}))
    }

    /// Tidegate's provider, in this process.
    pub fn provider(&self, cluster: Option<&Cluster>) -> Box<dyn Provider> {
        let url = self.url();
        match self.kind {
            Kind::Aws => Box::new(tidegate::cloud::aws::provider(move || aws_loader(&url))),
            Kind::Alibaba => Box::new(
                self.alibaba_with(&[("ACCESS_KEY_ID", "testing"), ("ACCESS_KEY_SECRET", alibaba::SECRET)]),
            ),
            Kind::Grpc(_) => {
                Box::new(tidegate::cloud::grpc::ExternalGrpc::new(cluster.expect("a cluster").client.clone()))
            }
        }
    }

    /// The variables' names lack their prefix. The metadata service is this stand-in too.
    pub fn alibaba_with(&self, variables: &[(&str, &str)]) -> impl Provider + use<> {
        let url = self.url();
        let all = [("ENDPOINT_URL", &*url), ("ECS_METADATA_URL", &*url)]
            .into_iter()
            .chain(variables.iter().copied());
        tidegate::cloud::alibaba::provider(
            all.map(|(name, value)| (format!("ALIBABA_CLOUD_{name}"), value.into())).collect(),
        )
    }
}

pub fn aws_loader(url: &str) -> aws_config::ConfigLoader {
    let credentials = aws_credential_types::Credentials::new("testing", "none", None, None, "test");
    tidegate::cloud::aws::loader().credentials_provider(credentials).endpoint_url(url)
}

async fn serve(listener: TcpListener, routes: Router) {
    _ = axum::serve(listener, routes).await;
}

impl Cluster {
    pub fn operator_with_clouds(&self, clouds: &[FakeCloud]) -> Process {
        let url = |kind| clouds.iter().find(|it| it.kind == kind).unwrap_or(&clouds[0]).url();
        Process::operator_with_clouds(&self.operator_kubeconfig(), [&url(Kind::Aws), &url(Kind::Alibaba)])
    }
}

/// Registers each machine that has booted, with its group's labels and taints, and deletes the nodes of those that are gone.
async fn play_nodes(api: Api, kind: Kind, cloud: &'static str, state: Shared) {
    let mut registered = BTreeSet::<String>::new();
    loop {
        let mut nodes = Vec::new();
        {
            let state = &mut *state.lock();
            match kind {
                Kind::Aws => {}
                Kind::Alibaba => alibaba::advance(state),
                Kind::Grpc(_) => grpc::advance(state),
            }
            for group in state.groups.values() {
                let booted = group.running().filter(|it| it.launched + group.boot_time <= Utc::now());
                nodes.extend(booted.map(|it| node(&format!("{cloud}-{}", it.id), &it.provider_id, group)));
            }
        }
        let names = BTreeSet::from_iter(nodes.iter().map(|node| name_of(node).to_owned()));
        for node in nodes.iter().filter(|node| !registered.contains(name_of(node))) {
            _ = api.send(http::Method::POST, &api.path("Node"), "application/json", node).await;
        }
        for gone in registered.difference(&names) {
            api.delete("Node", gone).await;
        }
        registered = names;
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

fn node(name: &str, provider_id: &str, group: &FakeGroup) -> Value {
    let labels = group
        .hints("label")
        .chain([(tidegate::cloud::simulated::machines::KUBELET_LABEL, "true"), (HOST, name)]);
    let labels = Value::from_iter(labels);
    let taints = group.hints("taint").filter_map(|(key, text)| Some((key, text.split_once(':')?)));
    let taints = Vec::from_iter(
        taints.map(|(key, (value, effect))| json!({"key": key, "value": value, "effect": effect})),
    );
    let size = json!({"cpu": "3920m", "memory": "14Gi", "pods": "58", "ephemeral-storage": "17Gi"});
    let status =
        json!({"capacity": size, "allocatable": size, "conditions": [{"type": "Ready", "status": "True"}]});
    let node = object("Node", name, json!({"providerID": provider_id, "taints": taints}));
    node.with(json!({"metadata": {"labels": labels}, "status": status})).with(group.node.clone())
}
