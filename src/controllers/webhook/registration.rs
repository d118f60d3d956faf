//! Makes and renews the certificate, and tells the API server where the webhook is.

use std::time::Duration;

use async_trait::async_trait;
use chrono::Utc;
use http::Uri;
use k8s_openapi::{
    api::{admissionregistration::v1::MutatingWebhookConfiguration, core::v1::Secret, rbac::v1::ClusterRole},
    apimachinery::pkg::apis::meta::v1::OwnerReference,
};
use kube::{
    Api, Client, Resource,
    api::{Patch, PatchParams},
};
use serde_json::{Value, json};
use tokio::sync::watch;
use tracing::info;

use super::{
    NAME,
    certificate::Certificate,
    scope::{Entry, Scope},
};
use crate::{
    api::names,
    cluster::{api_code, describe},
    queue::{Controller, Outcome},
};

const CHECK_PERIOD: Duration = Duration::from_secs(3600);
/// The longest that a pod waits for a replica that does not answer.
const TIMEOUT_SECONDS: u32 = 2;

/// How the API server reaches the webhook.
#[derive(Clone, Debug)]
pub(crate) enum Address {
    /// Port 443 of this Service, in the operator's namespace.
    Service(String),
    Url(Uri),
}

#[derive(Debug, thiserror::Error)]
enum RegistrationError {
    #[error("{}", describe(.0))]
    Api(#[from] kube::Error),
    #[error(transparent)]
    Certificate(#[from] rcgen::Error),
}

pub(super) struct Registration {
    pub client: Client,
    pub address: Address,
    pub scope: watch::Receiver<Scope>,
}

#[async_trait]
impl Controller for Registration {
    const NAME: &'static str = "webhook";
    const WORKERS: usize = 1;

    async fn names(&self) -> Vec<String> {
        vec![NAME.into()]
    }

    async fn reconcile(&self, _: &str) -> Outcome {
        let Some(entries) = self.scope.borrow().entries() else { return Outcome::POSTPONED };
        match self.register(&entries).await {
            Ok(()) => Outcome::DONE.again_in(CHECK_PERIOD),
            Err(error) => Outcome::failed("WebhookNotRegistered", error.to_string()),
        }
    }
}

impl Registration {
    async fn register(&self, entries: &[Entry]) -> Result<(), RegistrationError> {
        let (secrets, host, now) =
            (Api::<Secret>::default_namespaced(self.client.clone()), self.host(), Utc::now());
        let apply = PatchParams::apply(names::MANAGER).force();
        let (secret, owners) = tokio::try_join!(secrets.get_opt(NAME), self.owners())?;
        let stored = secret.as_ref().and_then(Certificate::read);
        let (certificate, is_new) = match stored.filter(|it| it.server().is_ok()) {
            Some(good) if good.host == host && now < good.renew_after => (good, false),
            old => (Certificate::issue(&host, old, now)?, true),
        };
        // A new certificate is trusted before any replica can serve it.
        let registrations = Api::<MutatingWebhookConfiguration>::all(self.client.clone());
        let manifest = self.manifest(&certificate, entries, &owners);
        registrations.patch(NAME, &apply, &Patch::Apply(manifest)).await?;
        if is_new || secret.is_some_and(|it| it.metadata.owner_references != owners) {
            secrets.patch(NAME, &apply, &Patch::Apply(certificate.to_secret(NAME, &owners))).await?;
        }
        if is_new {
            info!(host, "issued the webhook's certificate");
        }
        Ok(())
    }

    /// The chart's ClusterRole for the webhook owns what is written here, so that Kubernetes deletes that once Tidegate
    /// is uninstalled or its webhook is turned off. With other roles there is no owner.
    async fn owners(&self) -> kube::Result<Option<Vec<OwnerReference>>> {
        match Api::<ClusterRole>::all(self.client.clone()).get(NAME).await {
            Ok(role) => Ok(role.owner_ref(&()).map(|owner| vec![owner])),
            Err(error) if matches!(api_code(&error), Some(403 | 404)) => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn host(&self) -> String {
        match &self.address {
            Address::Service(name) => format!("{name}.{}.svc", self.client.default_namespace()),
            Address::Url(url) => url.host().unwrap_or_default().trim_matches(['[', ']']).into(),
        }
    }

    fn manifest(
        &self,
        certificate: &Certificate,
        entries: &[Entry],
        owners: &Option<Vec<OwnerReference>>,
    ) -> Value {
        let webhook = |Entry { name, path, namespace, pod }: &Entry| {
            let mut client = match &self.address {
                Address::Service(name) => {
                    json!({"service": {"namespace": self.client.default_namespace(), "name": name, "path": path}})
                }
                Address::Url(url) => {
                    json!({"url": format!("{}{path}", url.to_string().trim_end_matches('/'))})
                }
            };
            client["caBundle"] = json!(certificate.bundle());
            json!({
                "name": name,
                "clientConfig": client,
                "namespaceSelector": {"matchExpressions": namespace},
                "objectSelector": {"matchExpressions": pod},
                "rules": [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "scope": "Namespaced"}],
                "failurePolicy": "Ignore",
                "timeoutSeconds": TIMEOUT_SECONDS,
                "sideEffects": "None",
                "reinvocationPolicy": "IfNeeded",
                "admissionReviewVersions": ["v1"],
            })
        };
        json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "MutatingWebhookConfiguration",
            "metadata": {"name": NAME, "ownerReferences": owners},
            "webhooks": Vec::from_iter(entries.iter().map(webhook)),
        })
    }
}
