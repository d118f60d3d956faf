//! The webhook's self-signed certificate, as its Secret holds it.

use std::time::Duration;

use k8s_openapi::{ByteString, api::core::v1::Secret, apimachinery::pkg::apis::meta::v1::OwnerReference};
use rcgen::{CertificateParams, DnType, KeyPair};
use serde_json::{Value, json};
use tokio_rustls::rustls::{
    self, ServerConfig,
    pki_types::{
        CertificateDer, PrivateKeyDer,
        pem::{self, PemObject},
    },
};

use crate::{
    api::{Time, to_the_second},
    cluster::tls,
    model::decode::annotation,
};

const DAY: Duration = Duration::from_secs(24 * 3600);
const LASTS_DAYS: u32 = 365;
const RENEWED_AFTER_DAYS: u32 = 240;
const HOST_ANNOTATION: &str = "tidegate.dev/host";
const RENEWAL_ANNOTATION: &str = "tidegate.dev/renew-after";

#[derive(Debug, thiserror::Error)]
pub(super) enum UnusableCertificate {
    #[error(transparent)]
    Pem(#[from] pem::Error),
    /// The parser's error is left out, since it may quote the key.
    #[error("the key cannot be read")]
    Key,
    #[error(transparent)]
    Tls(#[from] rustls::Error),
}

pub(super) struct Certificate {
    pub host: String,
    pub renew_after: Time,
    current: String,
    key: String,
    /// The previous certificate is trusted too, since a replica may serve it for a moment longer.
    previous: String,
}

impl Certificate {
    pub(crate) fn issue(host: &str, previous: Option<Self>, now: Time) -> Result<Self, rcgen::Error> {
        let mut params = CertificateParams::new([host.to_owned()])?;
        params.distinguished_name.push(DnType::CommonName, format!("tidegate {}", now.timestamp_millis()));
        let since_1970 = Duration::from_secs(now.timestamp().unsigned_abs());
        // Starting a day early allows for clock skew.
        params.not_before = rcgen::date_time_ymd(1970, 1, 1) + since_1970 - DAY;
        params.not_after = params.not_before + DAY * LASTS_DAYS;
        let key = KeyPair::generate()?;
        Ok(Self {
            host: host.into(),
            renew_after: now + DAY * RENEWED_AFTER_DAYS,
            current: params.self_signed(&key)?.pem(),
            key: key.serialize_pem(),
            previous: previous.map(|it| it.current).unwrap_or_default(),
        })
    }

    pub(super) fn read(secret: &Secret) -> Option<Self> {
        let text = |key: &str| String::from_utf8(secret.data.as_ref()?.get(key)?.0.clone()).ok();
        Some(Self {
            host: annotation(&secret.metadata, HOST_ANNOTATION)?.into(),
            renew_after: annotation(&secret.metadata, RENEWAL_ANNOTATION)?.parse().ok()?,
            current: text("tls.crt")?,
            key: text("tls.key")?,
            previous: text("previous.crt").unwrap_or_default(),
        })
    }

    pub(crate) fn to_secret(&self, name: &str, owners: &Option<Vec<OwnerReference>>) -> Value {
        let annotations =
            json!({HOST_ANNOTATION: self.host, RENEWAL_ANNOTATION: to_the_second(self.renew_after)});
        let bytes = |text: &str| ByteString(text.into());
        json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": name, "annotations": annotations, "ownerReferences": owners},
            "data": {"tls.crt": bytes(&self.current), "tls.key": bytes(&self.key), "previous.crt": bytes(&self.previous)},
        })
    }

    /// What the API server is to trust.
    pub(crate) fn bundle(&self) -> ByteString {
        ByteString(format!("{}{}", self.current, self.previous).into())
    }

    pub(super) fn server(&self) -> Result<ServerConfig, UnusableCertificate> {
        let chain = vec![CertificateDer::from_pem_slice(self.current.as_bytes())?];
        let key = PrivateKeyDer::from_pem_slice(self.key.as_bytes()).map_err(|_| UnusableCertificate::Key)?;
        Ok(ServerConfig::builder_with_provider(tls::crypto())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, key)?)
    }
}
