//! Signs and sends calls to AWS. No call is retried here.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use aws_config::{ConfigLoader, Region, SdkConfig};
use aws_credential_types::provider::SharedCredentialsProvider;
use aws_sigv4::{
    http_request::{SignableBody, SignableRequest, SigningSettings, sign},
    sign::v4::SigningParams,
};
use aws_smithy_http_client::Connector;
use aws_smithy_runtime_api::{
    box_error::BoxError,
    client::{
        connection::CaptureSmithyConnection,
        http::{HttpConnector, HttpConnectorSettings},
    },
};
use aws_smithy_types::{body::SdkBody, byte_stream::ByteStream};
use chrono::{DateTime, TimeDelta, Utc};
use http::{Method, Request, header::USER_AGENT};
use parking_lot::Mutex;
use roxmltree::{Document, Node};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::timeout;

use super::{
    connector,
    credentials::CredentialCache,
    endpoints::Service,
    errors::{answered, unanswered, unreadable},
    xml::{child, items, string, text},
};
use crate::cloud::{
    Result,
    calls::{CALL_DEADLINE, CallError, CallResult, Field, field, measured, numbered},
    rate::Rate,
};

/// The value of the metrics' `cloud` label.
const CLOUD: &str = "aws";
const FORM: &str = "application/x-www-form-urlencoded; charset=utf-8";
const JSON: &str = "application/x-amz-json-1.1";
/// EC2 takes 200 values in all of a call's filters. This leaves one for a second filter.
const FILTER_SIZE: usize = 199;
/// AWS rejects a signature that is 5 minutes off, so a clock that is further off than this is corrected.
const MAX_CLOCK_SKEW: Duration = Duration::from_secs(60);
/// The SDK's default.
const CONNECT_TIMEOUT: Duration = Duration::from_millis(3100);

/// One identity in one region. The clients of its services share credentials and connections.
pub(super) struct Session {
    config: SdkConfig,
    region: String,
    connector: Connector,
    credentials: CredentialCache,
    /// How far AWS's clock is ahead of this machine's.
    clock_skew: Mutex<TimeDelta>,
}

impl Session {
    pub(super) fn new(
        config: &SdkConfig,
        region: &str,
        credentials: Option<SharedCredentialsProvider>,
    ) -> Arc<Self> {
        Arc::new(Self {
            config: config.clone(),
            region: region.into(),
            connector: connector(Some(
                &HttpConnectorSettings::builder().connect_timeout(CONNECT_TIMEOUT).build(),
            )),
            credentials: CredentialCache::new(credentials),
            clock_skew: Mutex::default(),
        })
    }

    /// A session with the loader's own credentials.
    pub(super) async fn load(loader: ConfigLoader, region: &str) -> Arc<Self> {
        let config = loader.region(Region::new(region.to_owned())).load().await;
        Self::new(&config, region, config.credentials_provider())
    }

    /// With a `rate`, each of the client's calls waits for its turn.
    pub(super) fn client(self: &Arc<Self>, service: Service, rate: Option<Arc<Rate>>) -> Result<Client> {
        Ok(Client { url: service.url(&self.config, &self.region)?, session: self.clone(), service, rate })
    }

    fn learn_clock_skew(&self, date_header: Option<&str>) {
        if let Some(theirs) = date_header.and_then(|date| DateTime::parse_from_rfc2822(date).ok()) {
            let skew = theirs.to_utc() - Utc::now();
            let is_large = skew.num_seconds().unsigned_abs() > MAX_CLOCK_SKEW.as_secs();
            *self.clock_skew.lock() = if is_large { skew } else { TimeDelta::zero() };
        }
    }
}

/// One service in a session.
#[derive(Clone)]
pub(super) struct Client {
    session: Arc<Session>,
    service: Service,
    url: String,
    rate: Option<Arc<Rate>>,
}

/// The name and the value of a header that is signed.
type Header<'a> = (&'static str, &'a str);

struct Reply {
    status: u16,
    /// The error's code, for a service that speaks JSON.
    error_type: Option<String>,
    body: String,
}

impl Reply {
    fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }
}

impl Client {
    /// Makes a Query call whose reply says only that it succeeded.
    pub(super) async fn write(&self, action: &str, fields: &[Field]) -> CallResult<()> {
        self.query(action, fields).await.map(drop)
    }

    /// Makes a Query call, and passes the element that holds its result to `read`.
    pub(super) async fn read<T>(
        &self,
        action: &str,
        fields: &[Field],
        read: impl FnOnce(Node<'_, '_>) -> Result<T>,
    ) -> CallResult<T> {
        let reply = self.query(action, fields).await?;
        let document = Document::parse(&reply.body).map_err(|_| unreadable(action, reply.status))?;
        let result = match self.service {
            Service::Ec2 => Some(document.root_element()),
            _ => child(document.root_element(), &format!("{action}Result")),
        };
        Ok(read(result.ok_or_else(|| unreadable(action, reply.status))?)?)
    }

    /// Calls `read_page` with the result of each page.
    pub(super) async fn pages(
        &self,
        action: &str,
        fields: &[Field],
        mut read_page: impl FnMut(Node<'_, '_>) -> Result<()>,
    ) -> Result<()> {
        let token_name = if self.service == Service::Ec2 { "nextToken" } else { "NextToken" };
        let mut page_fields = fields.to_vec();
        loop {
            let read = |page: Node<'_, '_>| read_page(page).map(|()| string(page, token_name));
            let Some(token) = self.read(action, &page_fields, read).await? else { return Ok(()) };
            page_fields = [fields, &[field("NextToken", token)]].concat();
        }
    }

    /// Every item of the reply's `list`, from every page.
    pub(super) async fn list<T>(
        &self,
        action: &str,
        fields: &[Field],
        list: &str,
        read: impl Fn(Node<'_, '_>) -> T,
    ) -> Result<Vec<T>> {
        let mut all = Vec::new();
        let read_page = |page: Node<'_, '_>| {
            all.extend(items(page, list).map(&read));
            Ok(())
        };
        self.pages(action, fields, read_page).await?;
        Ok(all)
    }

    /// Like [`Self::list`], for the items that match one of the values of an EC2 filter, which is sent as
    /// the first. `more` are the call's other fields.
    pub(crate) async fn list_matching<T>(
        &self,
        action: &str,
        (filter, values): (&str, &[impl AsRef<str>]),
        more: &[Field],
        list: &str,
        read: impl Fn(Node<'_, '_>) -> T,
    ) -> Result<Vec<T>> {
        let mut all = Vec::new();
        for values in values.chunks(FILTER_SIZE) {
            let mut fields = numbered("Filter.1.Value.#", values);
            fields.push(field("Filter.1.Name", filter));
            fields.extend_from_slice(more);
            all.extend(self.list(action, &fields, list, &read).await?);
        }
        Ok(all)
    }

    /// Reads from a service that speaks JSON. The segments of `path` must already be percent-encoded.
    pub(crate) async fn get_json<T: DeserializeOwned>(&self, action: &str, path: &str) -> CallResult<T> {
        self.json(action, self.send(action, Method::GET, path, &[], String::new())).await
    }

    /// Makes a call in the JSON protocol, which names the action in a header, after the service's `target` prefix.
    pub(super) async fn post_json<T: DeserializeOwned>(
        &self,
        target: &str,
        action: &str,
        request: &Value,
    ) -> CallResult<T> {
        let target = format!("{target}.{action}");
        let headers = [("content-type", JSON), ("x-amz-target", &target)];
        self.json(action, self.send(action, Method::POST, "/", &headers, request.to_string())).await
    }

    async fn json<T: DeserializeOwned>(
        &self,
        action: &str,
        reply: impl Future<Output = Result<Reply>>,
    ) -> CallResult<T> {
        let call = async {
            let reply = reply.await?;
            if !reply.is_success() {
                return Err(json_error(action, &reply));
            }
            Ok(serde_json::from_str(&reply.body).map_err(|_| unreadable(action, reply.status))?)
        };
        self.await_turn().await;
        measured(CLOUD, action, call).await
    }

    /// Returns only a reply that reports the success of this action.
    async fn query(&self, action: &str, fields: &[Field]) -> CallResult<Reply> {
        let form = form_urlencoded::Serializer::new(String::new())
            .extend_pairs([("Action", action), ("Version", self.service.version())])
            .extend_pairs(fields)
            .finish();
        let call = async {
            let reply = self.send(action, Method::POST, "/", &[("content-type", FORM)], form).await?;
            check_query_reply(action, &reply).map(|()| reply)
        };
        self.await_turn().await;
        measured(CLOUD, action, call).await
    }

    async fn await_turn(&self) {
        if let Some(rate) = &self.rate {
            rate.turn().await;
        }
    }

    async fn send(
        &self,
        action: &str,
        method: Method,
        path: &str,
        headers: &[Header<'_>],
        body: String,
    ) -> Result<Reply> {
        let reply = timeout(CALL_DEADLINE, Box::pin(self.exchange(method, path, headers, body))).await;
        reply.unwrap_or_else(|late| Err(late.into())).map_err(|error| unanswered(action, &*error))
    }

    async fn exchange(
        &self,
        method: Method,
        path: &str,
        headers: &[Header<'_>],
        body: String,
    ) -> std::result::Result<Reply, BoxError> {
        let (session, url) = (&self.session, format!("{}{path}", self.url));
        let time: SystemTime = (Utc::now() + *session.clock_skew.lock()).into();
        let identity = session.credentials.get(time).await?.into();
        let region = self.service.serving_region(&session.region);
        let params = SigningParams::builder().identity(&identity).region(region).time(time);
        let params = params.name(self.service.name()).settings(SigningSettings::default()).build()?.into();
        let bytes = SignableBody::Bytes(body.as_bytes());
        let signable = SignableRequest::new(method.as_str(), &url, headers.iter().copied(), bytes)?;
        let (signature, _) = sign(signable, &params)?.into_parts();

        let mut request = Request::builder().method(method).uri(url);
        request = request.header(USER_AGENT, concat!("tidegate/", env!("CARGO_PKG_VERSION")));
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        let mut request = request.body(SdkBody::from(body))?;
        signature.apply_to_request_http1x(&mut request);

        let connection = CaptureSmithyConnection::new();
        request.extensions_mut().insert(connection.clone());
        let response = session.connector.call(request.try_into()?).await?;
        // A retry on the same connection would reach the same failing host.
        if response.status().is_server_error() {
            connection.get().iter().for_each(|connection| connection.poison());
        }
        session.learn_clock_skew(response.headers().get("date"));
        let status = response.status().as_u16();
        let error_type = response.headers().get("x-amzn-errortype").map(Into::into);
        let body = String::from_utf8(ByteStream::new(response.into_body()).collect().await?.to_vec())?;
        Ok(Reply { status, error_type, body })
    }
}

fn check_query_reply(action: &str, reply: &Reply) -> CallResult<()> {
    let document = Document::parse(&reply.body).map_err(|_| unreadable(action, reply.status))?;
    if reply.is_success() && document.root_element().has_tag_name(format!("{action}Response").as_str()) {
        return Ok(());
    }
    let error = document.descendants().find(|node| node.has_tag_name("Error"));
    Err(match error.and_then(|error| Some((text(error, "Code")?, text(error, "Message")))) {
        Some((code, message)) => answered(action, code, message.unwrap_or_default()),
        None => unreadable(action, reply.status).into(),
    })
}

/// The code is in a header or in the body, and may be written as `namespace#Code:url`.
fn json_error(action: &str, reply: &Reply) -> CallError {
    let body: Value = serde_json::from_str(&reply.body).unwrap_or_default();
    let first_of = |keys: [&str; 2]| keys.into_iter().find_map(|key| body[key].as_str());
    let code = reply.error_type.as_deref().or(first_of(["code", "__type"]));
    match code.and_then(|code| code.split(':').next()?.rsplit('#').next()) {
        Some(code) => answered(action, code, first_of(["message", "Message"]).unwrap_or_default()),
        None => unreadable(action, reply.status).into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cloud::CloudError;

    fn reply(status: u16, error_type: Option<&str>, body: &str) -> Reply {
        Reply { status, error_type: error_type.map(Into::into), body: body.into() }
    }

    #[test]
    fn only_the_actions_own_response_with_a_good_status_is_a_success() {
        let check = |status, body| check_query_reply("Do", &reply(status, None, body)).map_err(|it| it.error);
        assert_eq!(check(200, "<DoResponse xmlns='urn:aws'/>"), Ok(()));
        for (status, body) in [(200, "<html/>"), (200, ""), (200, "<DoResponse>"), (502, "<DoResponse/>")] {
            assert!(matches!(check(status, body), Err(CloudError::Unknown(_))), "{status} {body}");
        }
        let throttled =
            "<ErrorResponse><Error><Code>Throttling</Code><Message>Slow</Message></Error></ErrorResponse>";
        assert_eq!(check(400, throttled), Err(CloudError::Throttled("Do: Throttling: Slow".into())));
    }

    #[test]
    fn a_json_error_has_its_code_in_the_header_or_the_body() {
        let denied = CloudError::Denied("Do: AccessDeniedException: No".into());
        for reply in [
            reply(403, Some("AccessDeniedException:http://internal.invalid/"), r#"{"message": "No"}"#),
            reply(403, None, r#"{"__type": "com.amazonaws.eks#AccessDeniedException", "Message": "No"}"#),
        ] {
            assert_eq!(json_error("Do", &reply).error, denied);
        }
        assert!(matches!(json_error("Do", &reply(502, None, "")).error, CloudError::Unknown(_)));
    }
}
