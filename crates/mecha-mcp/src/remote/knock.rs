//! One request outside any session, and all that came back: for testing a server's guard.

use std::fmt;
use std::time::Duration;

use mecha_config::McpServerConfig;
use mecha_proto::sse::{Item, Parser};
use mecha_proto::{Revision, meta};
use reqwest::header::{HeaderMap, HeaderValue};
use reqwest::{Request, Response};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::link::Link;
use super::{Endpoint, message};
use crate::error::{Asked, Failure, HttpFailure, Narrator};
use crate::{McpError, McpErrorKind};

/// How long a response that has given its answer is read on, for whatever else it gives away.
const LINGER: Duration = Duration::from_millis(500);

/// A request that needs no other before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Knock {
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

/// The response to a [`Knock`], as far as it came in time. Nothing in it is redacted.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Heard {
    /// Its HTTP status.
    pub status: u16,
    /// Its body, up to the limit on one message.
    pub body: Vec<u8>,
    /// The messages in the body: all of it, the parts of a batch, or the data of its events.
    pub messages: Vec<Value>,
    /// It held an `endpoint` event.
    pub announces: bool,
}

impl fmt::Debug for Heard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Heard").field("status", &self.status).finish_non_exhaustive()
    }
}

impl Endpoint {
    /// Sends one request with the configured headers, and never an [`Authorizer`](super::Authorizer)'s
    /// token. Any response is `Ok`. Its head gets `patience` to come, and then its body.
    #[doc(hidden)]
    pub async fn knock(
        &self,
        server: &McpServerConfig,
        knock: Knock,
        patience: Duration,
    ) -> Result<Heard, McpError> {
        let narrator = Narrator::new(server.label(), self.redactor.clone());
        let (endpoint, limits) = (self.clone(), server.limits.clone());
        let link = Link { endpoint, narrator, limits, last_token: Default::default() };
        let silence = || {
            Err(HttpFailure::new(McpErrorKind::Unreachable, format!("no answer in {patience:?}")))
        };
        let request = request(&link, knock);
        let response = timeout(patience, link.follow(&request)).await.unwrap_or_else(|_| silence());
        let failed = |failure| link.narrator.error(Asked::Initialize, Failure::Http(failure));
        let mut reader = Reader::new(response.map_err(failed)?, link.limits.message_bytes);
        let _as_far_as_it_came = timeout(patience, reader.read_until(Heard::has_answer)).await;
        let _as_far_as_it_came = timeout(LINGER, reader.read_until(|heard| heard.announces)).await;
        let mut heard = reader.heard;
        heard.messages.extend(messages(&heard.body));
        Ok(heard)
    }
}

impl Heard {
    fn has_answer(&self) -> bool {
        let is_reply = |message: &Value| message.get("method").is_none();
        self.announces || self.messages.iter().any(is_reply)
    }
}

struct Reader {
    response: Response,
    events: Parser,
    limit: usize,
    heard: Heard,
}

impl Reader {
    fn new(response: Response, limit: usize) -> Self {
        let heard = Heard { status: response.status().as_u16(), ..Heard::default() };
        Self { response, events: Parser::new(limit), limit, heard }
    }

    /// Events are looked for whatever the content type says. Safe to cancel.
    async fn read_until(&mut self, is_enough: fn(&Heard) -> bool) {
        while !is_enough(&self.heard)
            && self.heard.body.len() < self.limit
            && let Ok(Some(chunk)) = self.response.chunk().await
        {
            self.heard.body.extend_from_slice(&chunk);
            self.events.push(&chunk, |item| match item {
                Item::Event { name: "endpoint", .. } => self.heard.announces = true,
                Item::Event { data, .. } => self.heard.messages.extend(messages(data)),
                Item::TooLong => {}
            });
        }
    }
}

fn messages(text: &[u8]) -> Vec<Value> {
    match serde_json::from_slice(message::bare(text)) {
        Ok(Value::Array(batch)) => batch,
        message => message.into_iter().collect(),
    }
}

fn request(link: &Link, knock: Knock) -> Request {
    let ([.., older], [.., stateless]) = (Revision::WITH_HANDSHAKE, Revision::STATELESS);
    let client = json!({"name": "mecha", "version": env!("CARGO_PKG_VERSION")});
    let method = match knock {
        Knock::Stream => return link.get(HeaderMap::new()),
        Knock::Initialize => message::INITIALIZE,
        Knock::Discover => "server/discover",
        Knock::List | Knock::StatelessList => "tools/list",
    };
    let mut headers = HeaderMap::new();
    let params = match knock {
        Knock::Initialize => {
            json!({"protocolVersion": older.as_str(), "capabilities": {}, "clientInfo": client})
        }
        Knock::List => json!({}),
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
    // No reply is believed here, so the id may be guessed.
    let message = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
    link.post(headers, message.to_string())
}
