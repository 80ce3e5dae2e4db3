//! The messages that a client sends, each as one line.

use std::fmt::Write as _;
use std::sync::Arc;

use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::{Object, RequestId, Revision, RpcError, json, meta};

const INITIALIZE: &str = "initialize";
pub(crate) const INITIALIZED: &str = r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#;

const INPUT_RESPONSES: &str = "inputResponses";
const PROGRESS_TOKEN: &str = "progressToken";
const REQUEST_STATE: &str = "requestState";

/// What each request to a stateless server carries in place of a handshake.
#[derive(Clone, Debug)]
pub struct Envelope(Object);

impl Envelope {
    /// For the `client` with this name and version, which offers these capabilities.
    pub fn new(revision: Revision, client: &RawValue, capabilities: &Object) -> Self {
        let mut tags = Object::default();
        tags.set(meta::PROTOCOL_VERSION, revision.as_str());
        tags.set(meta::CLIENT_CAPABILITIES, capabilities);
        tags.set(meta::CLIENT_INFO, client);
        Self(tags)
    }

    /// Asks for log messages from this level up, where a request names no level of its own.
    #[must_use]
    pub fn logging(mut self, level: Option<&str>) -> Self {
        if let Some(level) = level {
            self.0.set(meta::LOG_LEVEL, level);
        }
        self
    }
}

/// A request without its id. It has no `Debug`, because arguments must not be logged.
#[derive(Clone)]
pub struct Request {
    method: String,
    /// The members of `params` that every round has, without the braces. They may be large.
    members: Arc<String>,
    /// Its `inputResponses` and `requestState`.
    input: Object,
    meta: Object,
    /// The caller's own level, which goes out only in an envelope.
    log_level: Option<Box<RawValue>>,
    wants_progress: bool,
    pub(crate) epoch: Option<u64>,
    pub(crate) is_later_round: bool,
}

impl Request {
    fn plain(method: &str, members: String) -> Self {
        Self {
            method: method.into(),
            members: members.into(),
            input: Object::default(),
            meta: Object::default(),
            log_level: None,
            wants_progress: false,
            epoch: None,
            is_later_round: false,
        }
    }

    /// Asks a stateless server what it speaks and offers.
    pub fn discover() -> Self {
        Self::plain("server/discover", String::new())
    }

    /// Asks a stateless server for the notifications that `filter` names.
    pub fn listen(filter: &Object) -> Self {
        Self::plain("subscriptions/listen", format!(r#""notifications":{}"#, filter.to_raw()))
    }

    /// Opens a session. Unless `params` name a revision, it is the newest that has a handshake.
    pub fn initialize(mut params: Object) -> Self {
        if params.get("protocolVersion").is_none() {
            params.set("protocolVersion", crate::revision::NEWEST_WITH_HANDSHAKE.as_str());
        }
        let mut members = String::new();
        push_members(&mut members, &params);
        Self::plain(INITIALIZE, members)
    }

    /// The revision that it offers, if it is `initialize`.
    pub fn offered_revision(&self) -> Option<String> {
        self.initialize_params()?.text("protocolVersion")
    }

    /// The same `initialize`, in another revision.
    #[must_use]
    pub fn offering(self, revision: &Revision) -> Self {
        let Some(mut params) = self.initialize_params() else { return self };
        params.set("protocolVersion", revision.as_str());
        Self::initialize(params)
    }

    fn initialize_params(&self) -> Option<Object> {
        let params = (self.method == INITIALIZE).then(|| format!("{{{}}}", self.members))?;
        serde_json::from_str(&params).ok()
    }

    /// Asks whether the server still answers.
    pub fn ping() -> Self {
        Self::plain("ping", String::new())
    }

    /// Calls a tool, unless `arguments` is neither an object nor `null`, which stands for `{}`.
    /// `further` holds other members of `params`.
    pub fn call_tool(name: &str, arguments: &RawValue, further: Option<&Object>) -> Option<Self> {
        let arguments = match arguments.get() {
            "null" => "{}",
            object if json::is_object(arguments) => object,
            _ => return None,
        };
        let mut further = further.cloned().unwrap_or_default();
        further.remove("name");
        further.remove("arguments");
        let mut members = String::with_capacity(name.len() + arguments.len() + 32);
        push_name(&mut members, "name");
        push_string(&mut members, name);
        push_name(&mut members, "arguments");
        members.push_str(arguments);
        Some(Self::with_further("tools/call", members, further))
    }

    /// Any request. A progress token in `params` gives way to the request's own id, and the keys
    /// of [`meta`] are taken out.
    pub fn other(method: &str, params: Object) -> Self {
        Self::with_further(method, String::new(), params)
    }

    fn with_further(method: &str, mut members: String, mut params: Object) -> Self {
        let mut meta =
            params.remove("_meta").as_deref().and_then(Object::parse).unwrap_or_default();
        let log_level = meta.remove(meta::LOG_LEVEL);
        meta::strip(&mut meta);
        meta.remove(PROGRESS_TOKEN);
        let mut input = Object::default();
        for name in [INPUT_RESPONSES, REQUEST_STATE] {
            if let Some(value) = params.remove(name) {
                input.set(name, &value);
            }
        }
        push_members(&mut members, &params);
        Self { input, meta, log_level, wants_progress: true, ..Self::plain(method, members) }
    }

    /// The request without a progress token.
    #[must_use]
    pub fn without_progress(self) -> Self {
        Self { wants_progress: false, ..self }
    }

    /// The request as a stateless server must get it.
    #[must_use]
    pub fn enveloped(mut self, Envelope(tags): &Envelope) -> Self {
        let own = self.log_level.as_deref().map(|level| (meta::LOG_LEVEL, level));
        tags.iter().chain(own).for_each(|(key, value)| self.meta.set(key, value));
        self
    }

    /// The request once more, with what the last round asked for and nothing of earlier ones.
    #[must_use]
    pub fn next_round(self, answers: &Object, state: Option<&RawValue>) -> Self {
        let mut input = Object::default();
        if answers.iter().next().is_some() {
            input.set(INPUT_RESPONSES, answers);
        }
        if let Some(state) = state {
            input.set(REQUEST_STATE, state);
        }
        Self { input, is_later_round: true, ..self }
    }

    /// Whether it may go out only in one epoch.
    pub fn is_checked(&self) -> bool {
        self.epoch.is_some()
    }

    /// Whether the server has had an earlier round of it.
    pub fn is_later_round(&self) -> bool {
        self.is_later_round
    }

    /// Whether it is a first round that was checked against a listing.
    pub fn relies_on_a_listing(&self) -> bool {
        self.is_checked() && !self.is_later_round
    }

    /// Its method.
    pub fn method(&self) -> &str {
        &self.method
    }

    /// Lets it go out only while the server has said this many times that its tools changed.
    #[must_use]
    pub fn only_in_epoch(self, epoch: Option<u64>) -> Self {
        Self { epoch, ..self }
    }

    pub(crate) fn list_tools(cursor: Option<&RawValue>) -> Self {
        Self::plain(
            "tools/list",
            cursor.map(|cursor| format!(r#""cursor":{cursor}"#)).unwrap_or_default(),
        )
    }

    /// The protocol forbids cancelling `initialize`.
    pub(crate) fn is_cancellable(&self) -> bool {
        self.method != INITIALIZE
    }

    pub(crate) fn encode(self, id: RequestId) -> String {
        let mut line = String::with_capacity(self.members.len() + 256);
        let _cannot_fail = write!(line, r#"{{"jsonrpc":"2.0","id":{id},"method":"#);
        push_string(&mut line, &self.method);
        line.extend([r#","params":{"#, &self.members]);
        push_members(&mut line, &self.input);
        if self.wants_progress || self.meta.iter().next().is_some() {
            push_name(&mut line, "_meta");
            line.push('{');
            push_members(&mut line, &self.meta);
            if self.wants_progress {
                push_name(&mut line, PROGRESS_TOKEN);
                let _cannot_fail = write!(line, "{id}");
            }
            line.push('}');
        }
        one_line(line + "}}")
    }
}

fn push_members(json: &mut String, object: &Object) {
    for (name, value) in object.iter() {
        push_name(json, name);
        json.push_str(value.get());
    }
}

/// Begins a member, behind any others that the open object has.
fn push_name(json: &mut String, name: &str) {
    if !json.is_empty() && !json.ends_with('{') {
        json.push(',');
    }
    push_string(json, name);
    json.push(':');
}

fn push_string(json: &mut String, text: &str) {
    match text.bytes().any(|byte| matches!(byte, ..b' ' | b'"' | b'\\')) {
        true => json.push_str(&Value::from(text).to_string()),
        false => json.extend(["\"", text, "\""]),
    }
}

pub(crate) fn notification(method: &str, params: Option<&RawValue>) -> String {
    let cleaned = params.and_then(Object::parse).map(|params| meta::stripped(params).to_raw());
    let params = cleaned.as_deref().or(params);
    let params = params.map(|params| format!(r#","params":{params}"#)).unwrap_or_default();
    one_line(format!(r#"{{"jsonrpc":"2.0","method":{}{params}}}"#, Value::from(method)))
}

pub(crate) fn cancelled(id: RequestId, reason: &str) -> String {
    let params = json!({"requestId": id, "reason": reason});
    format!(r#"{{"jsonrpc":"2.0","method":"notifications/cancelled","params":{params}}}"#)
}

/// The answer to a server's request.
pub(crate) fn answer(id: &RawValue, outcome: Result<&RawValue, &RpcError>) -> String {
    let (key, value) =
        outcome.map_or_else(|error| ("error", &*error.0), |result| ("result", result));
    one_line(format!(r#"{{"jsonrpc":"2.0","id":{id},"{key}":{value}}}"#))
}

/// In valid JSON a line break can only be white space between tokens.
fn one_line(json: String) -> String {
    match memchr::memchr2(b'\n', b'\r', json.as_bytes()) {
        Some(_) => json.replace(['\n', '\r'], " "),
        None => json,
    }
}
