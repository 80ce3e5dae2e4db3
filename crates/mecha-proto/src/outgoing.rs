//! The messages that a client sends, each as one line.

use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::{Object, RequestId, Revision, RpcError, json};

const INITIALIZE: &str = "initialize";
pub(crate) const INITIALIZED: &str = r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#;

/// A request without its id. It has no `Debug`, because arguments must not be logged.
pub struct Request {
    method: String,
    /// The members of `params` but `_meta`, without the braces.
    members: String,
    /// Its `_meta`, if it is to ask for progress there.
    meta: Option<Object>,
    pub(crate) epoch: Option<u64>,
}

impl Request {
    fn plain(method: &str, members: String) -> Self {
        Self { method: method.into(), members, meta: None, epoch: None }
    }

    /// Opens a session in the newest revision that has a handshake, offering no capability.
    pub fn initialize(client: &str, version: &str) -> Self {
        Self::initialize_offering(client, version, &Object::default())
    }

    /// The same, offering these client capabilities.
    pub fn initialize_offering(client: &str, version: &str, capabilities: &Object) -> Self {
        let (info, offer) = (json!({"name": client, "version": version}), capabilities.to_raw());
        let revision = Revision::NEWEST_WITH_HANDSHAKE;
        Self::plain(
            INITIALIZE,
            format!(r#""protocolVersion":"{revision}","capabilities":{offer},"clientInfo":{info}"#),
        )
    }

    /// Asks whether the server still answers.
    pub fn ping() -> Self {
        Self::plain("ping", String::new())
    }

    /// Calls a tool, unless `arguments` is neither an object nor `null`, which stands for `{}`.
    pub fn call_tool(name: &str, arguments: &RawValue) -> Option<Self> {
        Self::call_tool_with(name, arguments, None)
    }

    /// The same, with further members of `params`.
    pub fn call_tool_with(
        name: &str,
        arguments: &RawValue,
        further: Option<&Object>,
    ) -> Option<Self> {
        let arguments = match arguments.get() {
            "null" => "{}",
            object if json::is_object(arguments) => object,
            _ => return None,
        };
        let mut further = further.cloned().unwrap_or_default();
        further.remove("name");
        further.remove("arguments");
        let rest = Self::other("tools/call", further);
        let members = format!(
            r#""name":{},"arguments":{arguments}{}{}"#,
            Value::from(name),
            comma(&rest.members),
            rest.members
        );
        Some(Self { members, ..rest })
    }

    /// Any request. A progress token in `params` gives way to the request's own id.
    pub fn other(method: &str, mut params: Object) -> Self {
        let meta = params.remove("_meta").as_deref().and_then(Object::parse).unwrap_or_default();
        let members: Vec<_> =
            params.iter().map(|(name, value)| format!("{}:{value}", Value::from(name))).collect();
        Self { meta: Some(meta), ..Self::plain(method, members.join(",")) }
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
        let Self { method, members, meta, .. } = self;
        let meta = meta.map(|mut meta| {
            meta.set("progressToken", &id.to_string());
            format!(r#"{}"_meta":{}"#, comma(&members), meta.to_raw())
        });
        let (method, meta) = (Value::from(method), meta.unwrap_or_default());
        one_line(format!(
            r#"{{"jsonrpc":"2.0","id":"{id}","method":{method},"params":{{{members}{meta}}}}}"#
        ))
    }
}

fn comma(members: &str) -> &'static str {
    if members.is_empty() { "" } else { "," }
}

pub(crate) fn notification(method: &str, params: Option<&RawValue>) -> String {
    let params = params.map(|params| format!(r#","params":{params}"#)).unwrap_or_default();
    one_line(format!(r#"{{"jsonrpc":"2.0","method":{}{params}}}"#, Value::from(method)))
}

pub(crate) fn cancelled(id: RequestId, reason: &str) -> String {
    let params = json!({"requestId": id.to_string(), "reason": reason});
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
