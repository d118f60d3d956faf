//! A kubeconfig in a Secret. It is read again while it is in use, because its credentials expire.
//!
//! Whoever may write the Secret need not be trusted with this pod, so the kubeconfig may not run a program or name a file.

use std::{sync::Arc, time::Duration};

use encoding_rs::UTF_8;
use k8s_openapi::api::core::v1::Secret;
use kube::{
    Api, Client, Config,
    config::{KubeConfigOptions, Kubeconfig, KubeconfigError},
};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{api_code, client::CONNECT_DEADLINE, describe};
use crate::telemetry;

/// Cluster API's own key, and the one that most other tools use.
const KEYS: [&str; 2] = ["value", "kubeconfig"];
const REREAD_PERIOD: Duration = Duration::from_secs(30);
const RETRY_PERIOD: Duration = Duration::from_secs(1);

/// Why the Secret gives no kubeconfig. The text quotes no credential.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Unusable(String);

/// One version of the kubeconfig.
pub(super) struct Loaded {
    bytes: Vec<u8>,
    pub config: Config,
}

pub(super) struct KubeconfigSecret {
    /// The Secret is in this client's default namespace.
    client: Client,
    name: String,
    state: Mutex<State>,
}

struct State {
    latest: Option<Result<Arc<Loaded>, Unusable>>,
    next_read: Instant,
}

impl KubeconfigSecret {
    pub(super) fn new(client: Client, name: &str) -> Arc<Self> {
        let state = Mutex::new(State { latest: None, next_read: Instant::now() });
        Arc::new(Self { client, name: name.into(), state })
    }

    /// A usable kubeconfig is renewed in the background, so that an outage of the Secret's cluster delays no call.
    pub(super) async fn current(self: &Arc<Self>) -> Result<Arc<Loaded>, Unusable> {
        let (latest, is_due) = {
            let (state, now) = (&mut *self.state.lock(), Instant::now());
            let is_due = now >= state.next_read;
            if is_due && matches!(state.latest, Some(Ok(_))) {
                state.next_read = now + REREAD_PERIOD;
            }
            (state.latest.clone(), is_due)
        };
        match latest {
            Some(latest) if !is_due => latest,
            Some(Ok(loaded)) => {
                let this = self.clone();
                tokio::spawn(async move { _ = this.read().await });
                Ok(loaded)
            }
            Some(Err(_)) | None => self.read().await,
        }
    }

    /// Has the Secret read again soon, because the server has rejected its credentials.
    pub(super) fn expire(&self) {
        let state = &mut *self.state.lock();
        state.next_read = state.next_read.min(Instant::now() + RETRY_PERIOD);
    }

    async fn read(&self) -> Result<Arc<Loaded>, Unusable> {
        let secret = Api::<Secret>::default_namespaced(self.client.clone()).get(&self.name).await;
        let known = self.state.lock().latest.clone().and_then(Result::ok);
        let result = match (secret, known) {
            (Ok(secret), known) => load(secret, known).await,
            // Only a Secret that is deleted or forbidden ends the use of its credentials.
            (Err(error), Some(known)) if !matches!(api_code(&error), Some(403 | 404)) => Ok(known),
            (Err(error), _) => Err(format!("cannot be read: {}", describe(&error))),
        };
        let namespace = self.client.default_namespace();
        let result = result.map_err(|why| Unusable(format!("Secret {} in {namespace} {why}", self.name)));
        let period = if result.is_ok() { REREAD_PERIOD } else { RETRY_PERIOD };
        *self.state.lock() = State { latest: Some(result.clone()), next_read: Instant::now() + period };
        result
    }
}

/// Returns `known` if the kubeconfig has not changed, so that its connections are kept.
async fn load(secret: Secret, known: Option<Arc<Loaded>>) -> Result<Arc<Loaded>, String> {
    let mut data = secret.data.unwrap_or_default();
    let bytes = KEYS.iter().find_map(|key| data.remove(*key));
    let bytes = bytes.ok_or("has no kubeconfig: store one under the key value or kubeconfig")?.0;
    if let Some(known) = known.filter(|known| known.bytes == bytes) {
        return Ok(known);
    }
    let kubeconfig = Kubeconfig::from_yaml(&UTF_8.decode(&bytes).0).map_err(describe_invalid)?;
    if let Some(field) = forbidden_field(&kubeconfig) {
        return Err(format!(
            "has {field}, and may not run programs or read files: use token, or the fields that end in -data"
        ));
    }
    let mut config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default())
        .await
        .map_err(|error| format!("has a kubeconfig that cannot be used: {}", telemetry::describe(&error)))?;
    (config.default_retry, config.connect_timeout) = (false, Some(CONNECT_DEADLINE));
    Ok(Arc::new(Loaded { bytes, config }))
}

/// Gives only the position of the error, because its text quotes the lines around it, which may hold a token.
fn describe_invalid(error: KubeconfigError) -> String {
    let location = match error {
        KubeconfigError::Parse(error) => error.location(),
        _ => None,
    };
    let position =
        location.map(|at| format!(" at line {}, column {}", at.line(), at.column())).unwrap_or_default();
    format!("is not a valid kubeconfig{position}: store one that `kubectl version` accepts")
}

fn forbidden_field(kubeconfig: &Kubeconfig) -> Option<&'static str> {
    let clusters = kubeconfig.clusters.iter().filter_map(|named| named.cluster.as_ref());
    let users = kubeconfig.auth_infos.iter().filter_map(|named| named.auth_info.as_ref());
    let of_users = users.flat_map(|user| {
        [
            ("exec", user.exec.is_some()),
            ("auth-provider", user.auth_provider.is_some()),
            ("tokenFile", user.token_file.is_some()),
            ("client-certificate", user.client_certificate.is_some()),
            ("client-key", user.client_key.is_some()),
        ]
    });
    let of_clusters = clusters.map(|it| ("certificate-authority", it.certificate_authority.is_some()));
    of_users.chain(of_clusters).find_map(|(field, is_set)| is_set.then_some(field))
}
