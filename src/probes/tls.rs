//! TLS for HTTPS probes. As in the kubelet's probes, any certificate is accepted: a probe sends no secret, and calls an
//! address that certificates rarely name.

use std::{io, sync::Arc};

use tokio::net::TcpStream;
use tokio_rustls::{
    TlsConnector,
    client::TlsStream,
    rustls::{
        ClientConfig, DigitallySignedStruct, Error, SignatureScheme,
        client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        pki_types::{CertificateDer, ServerName, UnixTime},
    },
};

use crate::{api::ProbeState, cluster::tls::crypto, planner::health::Sample};

pub(super) async fn handshake(stream: TcpStream) -> io::Result<TlsStream<TcpStream>> {
    let builder = ClientConfig::builder_with_provider(crypto());
    let builder = builder.with_safe_default_protocol_versions().map_err(io::Error::other)?;
    let config = builder.dangerous().with_custom_certificate_verifier(Arc::new(AnyCertificate));
    let name = ServerName::from(stream.peer_addr()?.ip());
    TlsConnector::from(Arc::new(config.with_no_client_auth())).connect(name, stream).await
}

/// A server that answers, and agrees on no TLS session, is alive. The probe's settings or its ciphers are then at fault.
pub(super) fn sample_of_error(what: &str, error: &io::Error) -> Option<Sample> {
    let why = match error.get_ref()?.downcast_ref()? {
        Error::InvalidMessage(_) => "the port does not speak TLS: remove scheme".into(),
        other => format!("no TLS session: {other}"),
    };
    Some(Sample::new(ProbeState::Unknown, format!("{what}: {why}")))
}

#[derive(Debug)]
struct AnyCertificate;

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        crypto().signature_verification_algorithms.supported_schemes()
    }
}
