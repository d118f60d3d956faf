//! EC2's query protocol. Its SDK takes minutes and gigabytes to compile, for the few calls that we make.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use aws_config::SdkConfig;
use aws_credential_types::{
    Credentials,
    provider::{ProvideCredentials, SharedCredentialsProvider},
};
use aws_sigv4::{
    http_request::{SignableBody, SignableRequest, SigningSettings, sign},
    sign::v4::SigningParams,
};
use aws_smithy_http_client::Connector;
use aws_smithy_runtime_api::{box_error::BoxError, client::http::HttpConnector};
use aws_smithy_types::{body::SdkBody, byte_stream::ByteStream};
use http::{Request, header::CONTENT_TYPE};
use roxmltree::{Document, Node};
use tokio::{sync::Mutex, time::timeout};

use super::{
    CALL_DEADLINE, CLOUD, connector,
    errors::{answered, unanswered},
};
use crate::cloud::{CloudError, Rate, Result, measured};

const FORM: &str = "application/x-www-form-urlencoded; charset=utf-8";
/// The most values that a filter takes.
const FILTER_SIZE: usize = 200;
const RENEW_CREDENTIALS_EARLY: Duration = Duration::from_secs(300);

pub struct Ec2 {
    endpoint: String,
    region: String,
    connector: Connector,
    provider: Option<SharedCredentialsProvider>,
    credentials: Mutex<Option<Credentials>>,
    rate: Arc<Rate>,
}

/// The text of an element below this one, at a path such as `memoryInfo/sizeInMiB`.
pub fn text<'a>(node: Node<'a, '_>, path: &str) -> Option<&'a str> {
    at(node, path)?.text()
}

fn at<'a, 'd>(node: Node<'a, 'd>, path: &str) -> Option<Node<'a, 'd>> {
    path.split('/').try_fold(node, |node, name| node.children().find(|child| child.has_tag_name(name)))
}

/// The items of the list at this path.
pub fn items<'a, 'd>(node: Node<'a, 'd>, path: &'static str) -> impl Iterator<Item = Node<'a, 'd>> {
    at(node, path).into_iter().flat_map(|list| list.children()).filter(Node::is_element)
}

impl Ec2 {
    pub fn new(config: &SdkConfig, rate: Arc<Rate>) -> Self {
        let region = config.region().map(ToString::to_string).unwrap_or_default();
        let suffix = if region.starts_with("cn-") { ".cn" } else { "" };
        let stated = std::env::var("AWS_ENDPOINT_URL_EC2").ok().or(config.endpoint_url().map(Into::into));
        let endpoint = stated.unwrap_or_else(|| format!("https://ec2.{region}.amazonaws.com{suffix}"));
        Self {
            endpoint,
            region,
            connector: connector(None),
            provider: config.credentials_provider(),
            credentials: Mutex::default(),
            rate,
        }
    }

    /// Every item of the reply's `list` that has one of these values, from every page.
    pub async fn describe<T>(
        &self,
        action: &str,
        (filter, values): (&str, &[impl AsRef<str>]),
        list: &'static str,
        read: impl Fn(Node<'_, '_>) -> T,
    ) -> Result<Vec<T>> {
        let mut all = Vec::new();
        for values in values.chunks(FILTER_SIZE) {
            let numbered = values
                .iter()
                .zip(1..)
                .map(|(value, at)| (format!("Filter.1.Value.{at}"), value.as_ref().into()));
            let fields: Vec<_> = numbered.chain([("Filter.1.Name".into(), filter.into())]).collect();
            all.extend(self.list(action, &fields, list, &read).await?);
        }
        Ok(all)
    }

    /// Every item of the reply's `list`, from every page.
    pub async fn list<T>(
        &self,
        action: &str,
        fields: &[(String, String)],
        list: &'static str,
        read: impl Fn(Node<'_, '_>) -> T,
    ) -> Result<Vec<T>> {
        let (mut all, mut token) = (Vec::new(), None);
        loop {
            let fields: Vec<_> =
                fields.iter().cloned().chain(token.map(|it| ("NextToken".into(), it))).collect();
            let read_page = |root: Node<'_, '_>| {
                all.extend(items(root, list).map(&read));
                text(root, "nextToken").map(str::to_owned)
            };
            token = self.call(action, &fields, read_page).await?;
            if token.is_none() {
                return Ok(all);
            }
        }
    }

    pub async fn call<T>(
        &self,
        action: &str,
        fields: &[(String, String)],
        read: impl FnOnce(Node<'_, '_>) -> T,
    ) -> Result<T> {
        self.rate.turn().await;
        let form = [("Action", action), ("Version", "2016-11-15")];
        let form =
            form_urlencoded::Serializer::new(String::new()).extend_pairs(form).extend_pairs(fields).finish();
        let exchange = async {
            let reply =
                timeout(CALL_DEADLINE, self.exchange(form)).await.unwrap_or_else(|late| Err(late.into()));
            let (status, body) = reply.map_err(|error| unanswered(action, &*error))?;
            let unreadable = || {
                CloudError::Unknown(format!("{action}: HTTP status {status}, with no reply that we can read"))
            };
            let document = Document::parse(&body).map_err(|_| unreadable())?;
            match document.descendants().find(|node| node.has_tag_name("Error")) {
                Some(error) => Err(answered(
                    action,
                    text(error, "Code").unwrap_or_default(),
                    text(error, "Message").unwrap_or_default(),
                )),
                None if document.root_element().has_tag_name(format!("{action}Response").as_str()) => {
                    Ok(read(document.root_element()))
                }
                None => Err(unreadable()),
            }
        };
        measured(CLOUD, action, exchange).await
    }

    async fn exchange(&self, form: String) -> std::result::Result<(u16, String), BoxError> {
        let identity = self.credentials().await?.into();
        let params = SigningParams::builder().identity(&identity).region(&self.region).name("ec2");
        let params = params.time(SystemTime::now()).settings(SigningSettings::default()).build()?.into();
        let headers = [(CONTENT_TYPE.as_str(), FORM)].into_iter();
        let signable =
            SignableRequest::new("POST", &self.endpoint, headers, SignableBody::Bytes(form.as_bytes()))?;
        let (signature, _) = sign(signable, &params)?.into_parts();
        let mut request =
            Request::post(&self.endpoint).header(CONTENT_TYPE, FORM).body(SdkBody::from(form))?;
        signature.apply_to_request_http1x(&mut request);
        let reply = self.connector.call(request.try_into()?).await?;
        let status = reply.status().as_u16();
        Ok((status, String::from_utf8(ByteStream::new(reply.into_body()).collect().await?.to_vec())?))
    }

    async fn credentials(&self) -> std::result::Result<Credentials, BoxError> {
        let mut cached = self.credentials.lock().await;
        let lasts = |it: &Credentials| {
            it.expiry().is_none_or(|end| SystemTime::now() + RENEW_CREDENTIALS_EARLY < end)
        };
        match cached.clone().filter(lasts) {
            Some(credentials) => Ok(credentials),
            None => {
                let provider = self.provider.as_ref().ok_or("there are no credentials")?;
                Ok(cached.insert(provider.provide_credentials().await?).clone())
            }
        }
    }
}
