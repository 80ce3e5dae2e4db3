//! One request outside any session, and all that came back: for testing a server's authentication.

use std::fmt;
use std::time::Duration;

use mecha_config::McpServerConfig;
use mecha_proto::meta;
use mecha_proto::sse::{Item, Parser};
use reqwest::header::{HeaderMap, HeaderValue};
use reqwest::{Request, Response};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::origin::OriginClient;
use super::{Endpoint, message};
use crate::error::{Failure, HttpError, Operation};
use crate::{McpError, McpErrorKind};

/// How long a response that has given its answer is read on, in case it reveals more.
const LINGER: Duration = Duration::from_millis(500);

/// A request that needs no other before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Probe {
    /// `initialize`.
    Initialize,
    /// `tools/list`, with no `initialize` before it.
    List,
    /// `server/discover`.
    Discover,
    /// `tools/list` in the stateless revision.
    StatelessList,
    /// The GET that opens an event stream.
    Stream,
}

/// The response to a [`Probe`], as far as it came in time. Nothing in it is redacted.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct ProbeResponse {
    /// Its HTTP status.
    pub status: u16,
    /// Its body, up to the limit on one message.
    pub body: Vec<u8>,
    /// The messages in the body: all of it, the parts of a batch, or the data of its events.
    pub messages: Vec<Value>,
    /// It held an `endpoint` event.
    pub has_endpoint: bool,
}

impl fmt::Debug for ProbeResponse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProbeResponse").field("status", &self.status).finish_non_exhaustive()
    }
}

/// Sends one request with the configured headers, and never an [`Authorizer`](super::Authorizer)'s
/// token. Any response is `Ok`. The time `allowed` applies to its head, and again to its body.
pub async fn probe(
    endpoint: &Endpoint,
    server: &McpServerConfig,
    probe: Probe,
    allowed: Duration,
) -> Result<ProbeResponse, McpError> {
    let origin = OriginClient::new(endpoint.clone(), server);
    let silence =
        || Err(HttpError::new(McpErrorKind::Unreachable, format!("no answer in {allowed:?}")));
    let request = request(&origin, probe);
    let response = timeout(allowed, origin.follow(&request)).await.unwrap_or_else(|_| silence());
    let failed = |failure| origin.formatter.error(Operation::Initialize, Failure::Http(failure));
    let mut reader = Reader::new(response.map_err(failed)?, origin.limits.message_bytes);
    let _as_far_as_it_came = timeout(allowed, reader.read_until(ProbeResponse::has_answer)).await;
    let _as_far_as_it_came =
        timeout(LINGER, reader.read_until(|received| received.has_endpoint)).await;
    let mut received = reader.received;
    received.messages.extend(messages(&received.body));
    Ok(received)
}

impl ProbeResponse {
    fn has_answer(&self) -> bool {
        let is_reply = |message: &Value| message.get("method").is_none();
        self.has_endpoint || self.messages.iter().any(is_reply)
    }
}

struct Reader {
    response: Response,
    events: Parser,
    limit: usize,
    received: ProbeResponse,
}

impl Reader {
    fn new(response: Response, limit: usize) -> Self {
        let received =
            ProbeResponse { status: response.status().as_u16(), ..ProbeResponse::default() };
        Self { response, events: Parser::new(limit), limit, received }
    }

    /// Events are looked for whatever the content type says. Safe to cancel.
    async fn read_until(&mut self, is_enough: fn(&ProbeResponse) -> bool) {
        while !is_enough(&self.received)
            && self.received.body.len() < self.limit
            && let Ok(Some(chunk)) = self.response.chunk().await
        {
            self.received.body.extend_from_slice(&chunk);
            self.events.push(&chunk, |item| match item {
                Item::Event { name: "endpoint", .. } => self.received.has_endpoint = true,
                Item::Event { data, .. } => self.received.messages.extend(messages(data)),
                Item::TooLong => {}
            });
        }
    }
}

fn messages(text: &[u8]) -> Vec<Value> {
    match serde_json::from_slice(message::strip_bom(text)) {
        Ok(Value::Array(batch)) => batch,
        message => message.into_iter().collect(),
    }
}

fn request(origin: &OriginClient, probe: Probe) -> Request {
    let ([.., legacy], [.., stateless]) =
        (mecha_proto::revision::WITH_HANDSHAKE, mecha_proto::revision::STATELESS);
    let client = json!({"name": "mecha", "version": env!("CARGO_PKG_VERSION")});
    let method = match probe {
        Probe::Stream => return origin.get(HeaderMap::new()),
        Probe::Initialize => message::INITIALIZE,
        Probe::Discover => message::DISCOVER,
        Probe::List | Probe::StatelessList => "tools/list",
    };
    let mut headers = HeaderMap::new();
    let params = match probe {
        Probe::Initialize => {
            json!({"protocolVersion": legacy.as_str(), "capabilities": {}, "clientInfo": client})
        }
        Probe::List => json!({}),
        _ => {
            headers.insert("mcp-method", HeaderValue::from_static(method));
            if let Ok(revision) = HeaderValue::from_str(stateless.as_str()) {
                headers.insert("mcp-protocol-version", revision);
            }
            json!({"_meta": {
                meta::PROTOCOL_VERSION: stateless.as_str(),
                meta::CLIENT_INFO: client,
                meta::CLIENT_CAPABILITIES: {},
            }})
        }
    };
    // No reply is trusted here, so the id need not be random.
    let message = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
    origin.post(headers, message.to_string())
}
