//! AWS: Auto Scaling groups and their prices, interruption queues, target groups and security groups.
//!
//! Credentials and settings come from the official SDK's chain. The calls are made here and signed with the SDK's
//! signer, because each service's own SDK takes minutes to compile for the few calls that Tidegate makes.

mod client;
mod credentials;
mod endpoints;
mod errors;
mod interruptions;
mod load_balancers;
mod node_groups;
#[cfg(test)]
mod stand_in;
mod xml;

use std::sync::Arc;

use aws_config::{BehaviorVersion, ConfigLoader, retry::RetryConfig, timeout::TimeoutConfig};
use aws_smithy_http_client::{
    Builder, Connector,
    proxy::ProxyConfig,
    tls::{Provider, rustls_provider::CryptoMode},
};
use aws_smithy_runtime_api::client::http::HttpConnectorSettings;

pub(super) use self::load_balancers::AwsAccounts;
pub use self::{interruptions::notice_queue, node_groups::provider};
use super::{calls::CALL_DEADLINE, rate::Rate};

fn connector(settings: Option<&HttpConnectorSettings>) -> Connector {
    let mut builder = Connector::builder().proxy_config(ProxyConfig::from_env());
    builder.set_connector_settings(settings.cloned());
    builder.tls_provider(Provider::Rustls(CryptoMode::Ring)).build()
}

/// Loads credentials and settings from the SDK's usual sources.
///
/// The SDK's retries are off. The work queue retries, so that a resource's own `maxDelay` holds.
pub fn loader() -> ConfigLoader {
    let client = Builder::new().build_with_connector_fn(|settings, _| connector(settings));
    let timeouts = TimeoutConfig::builder().operation_timeout(CALL_DEADLINE).build();
    let loader = aws_config::defaults(BehaviorVersion::latest()).http_client(client);
    loader.retry_config(RetryConfig::disabled()).timeout_config(timeouts)
}

/// Half of EC2's default rate limit for an account and region. Node groups take one half, and bindings the other.
fn ec2_rate() -> Arc<Rate> {
    Arc::new(Rate::new(10.0, 50.0))
}
