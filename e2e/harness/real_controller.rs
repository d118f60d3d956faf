//! Another project's controller, run from a binary and a folder of manifests that the environment names.
//!
//! Its webhooks may listen on every address, so it starts only in the network namespace that `e2e/isolated` makes.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use k8s_openapi::ByteString;
use serde_json::{Value, json};

use super::{
    Api, Cluster, Process, eventually,
    manifests::{With, name_of, object},
    next_port,
};

pub(super) struct RealController {
    program: String,
    /// The project's kustomize folder, with `crd/bases/` and `webhook/manifests.yaml`.
    config: PathBuf,
    /// What the project's own kustomization puts before each name.
    prefix: &'static str,
    pub webhook_port: u16,
}

/// Whether this process has left the namespace that `e2e/isolated` was started in, for one without a route.
fn is_isolated() -> bool {
    let own = fs::read_link("/proc/self/ns/net").expect("Linux");
    let routes = fs::read_to_string("/proc/self/net/route").expect("Linux");
    env::var_os("TIDEGATE_HOST_NAMESPACE").is_some_and(|host| host != own) && routes.lines().nth(1).is_none()
}

fn read_manifests(path: &Path) -> Vec<Value> {
    let text = fs::read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    serde_saphyr::from_multiple(&text).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

impl RealController {
    pub fn is_named(project: &str) -> bool {
        env::var_os(format!("{project}_MANAGER")).is_some_and(|path| !path.is_empty())
    }

    /// Reads the variables `PROJECT_MANAGER` and `PROJECT_CONFIG`.
    pub fn named_by(project: &str, prefix: &'static str) -> Self {
        let [program, config] = ["MANAGER", "CONFIG"].map(|part| {
            env::var(format!("{project}_{part}")).unwrap_or_else(|_| {
                panic!("set {project}_{part}, as docs/architecture/providers.md describes")
            })
        });
        assert!(
            is_isolated(),
            "{project}_MANAGER runs only in a network namespace of its own: run the tests with e2e/test or e2e/isolated"
        );
        Self { program, config: config.into(), prefix, webhook_port: next_port() }
    }

    pub fn namespace(&self) -> String {
        format!("{}-system", self.prefix)
    }

    fn service(&self) -> String {
        format!("{}-webhook-service", self.prefix)
    }

    /// The name that the API server expects in the webhooks' certificate.
    pub fn webhook_host(&self) -> String {
        format!("{}.{}.svc", self.service(), self.namespace())
    }

    /// Installs the CRDs, and the webhooks behind a Service that leads to loopback. Without `authority`, the controller
    /// must supply its own. `is_converted` says which CRDs get the conversion webhook.
    pub async fn install(
        &self,
        cluster: &Cluster,
        authority: Option<&str>,
        is_converted: fn(&Value) -> bool,
    ) {
        cluster.apply(json!({"kind": "Namespace", "metadata": {"name": self.namespace()}})).await;
        let loopback = json!({"type": "ExternalName", "externalName": "127.0.0.1"});
        let namespace = json!({"metadata": {"namespace": self.namespace()}});
        cluster.apply(object("Service", &self.service(), loopback).with(namespace)).await;
        let service =
            json!({"namespace": self.namespace(), "name": self.service(), "port": self.webhook_port});
        let client = json!({"service": service})
            .with(json!({"caBundle": authority.map(|pem| ByteString(pem.into()))}));

        let converter = client.clone().with(json!({"service": {"path": "/convert"}}));
        let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": converter});
        let conversion = json!({"conversion": {"strategy": "Webhook", "webhook": webhook}});
        let folder = self.config.join("crd/bases");
        let files = fs::read_dir(&folder).unwrap_or_else(|error| panic!("{}: {error}", folder.display()));
        for crd in files.flat_map(|file| read_manifests(&file.expect("it is listed").path())) {
            let crd = if is_converted(&crd) { crd.with_spec(conversion.clone()) } else { crd };
            cluster.try_create(&crd).await.expect("the CRD is accepted");
        }
        let wait = ["wait", "--for=condition=Established", "--timeout=2m", "crds", "--all"];
        eventually("its CRDs are served", async || cluster.kubectl(&wait).is_ok()).await;

        for mut configuration in read_manifests(&self.config.join("webhook/manifests.yaml")) {
            configuration["metadata"]["name"] = format!("{}-{}", self.prefix, name_of(&configuration)).into();
            for webhook in configuration["webhooks"].as_array_mut().expect("webhooks") {
                webhook["clientConfig"] = webhook["clientConfig"].take().with(client.clone());
            }
            cluster.apply(configuration).await;
        }
    }

    pub fn start(&self, cluster: &Cluster, arguments: &[&str]) -> Process {
        Process::start_program(&self.program, &cluster.kubeconfig(), arguments)
    }
}

/// Applies an object as soon as the webhooks of this process answer.
pub(super) async fn apply_once_up(api: &Api, webhooks: &Process, object: Value) {
    eventually(&format!("the webhooks accept {object}"), async || {
        assert_eq!(webhooks.exit_status(), None, "the controller has exited");
        api.try_apply_as("harness", object.clone()).await.is_ok()
    })
    .await;
}
