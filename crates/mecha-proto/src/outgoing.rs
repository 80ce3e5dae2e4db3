//! The messages that a client sends, each as one line.

use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::{RequestId, Revision, json};

const INITIALIZE: &str = "initialize";
pub(crate) const INITIALIZED: &str = r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#;

/// A request without its id. It has no `Debug`, because arguments must not be logged.
pub struct Request {
    method: &'static str,
    /// The members of `params`, without the braces.
    members: String,
    wants_progress: bool,
}

impl Request {
    /// Opens a session in the newest revision that has a handshake, offering no capability.
    pub fn initialize(client: &str, version: &str) -> Self {
        let info = json!({"name": client, "version": version});
        let revision = Revision::NEWEST_WITH_HANDSHAKE;
        let members =
            format!(r#""protocolVersion":"{revision}","capabilities":{{}},"clientInfo":{info}"#);
        Self { method: INITIALIZE, members, wants_progress: false }
    }

    /// Asks whether the server still answers.
    pub fn ping() -> Self {
        Self { method: "ping", members: String::new(), wants_progress: false }
    }

    /// Calls a tool, unless `arguments` is neither an object nor `null`, which stands for `{}`.
    pub fn call_tool(name: &str, arguments: &RawValue) -> Option<Self> {
        let arguments = match arguments.get() {
            "null" => "{}",
            object if json::is_object(arguments) => object,
            _ => return None,
        };
        let members = format!(r#""name":{},"arguments":{arguments}"#, Value::from(name));
        Some(Self { method: "tools/call", members, wants_progress: true })
    }

    pub(crate) fn list_tools(cursor: Option<&RawValue>) -> Self {
        let members = cursor.map(|cursor| format!(r#""cursor":{cursor}"#)).unwrap_or_default();
        Self { method: "tools/list", members, wants_progress: false }
    }

    /// The protocol forbids cancelling `initialize`.
    pub(crate) fn is_cancellable(&self) -> bool {
        self.method != INITIALIZE
    }

    pub(crate) fn encode(self, id: RequestId) -> String {
        let Self { method, members, wants_progress } = self;
        let meta = match wants_progress {
            true => format!(r#","_meta":{{"progressToken":"{id}"}}"#),
            false => String::new(),
        };
        one_line(format!(
            r#"{{"jsonrpc":"2.0","id":"{id}","method":"{method}","params":{{{members}{meta}}}}}"#
        ))
    }
}

pub(crate) fn cancelled(id: RequestId, reason: &str) -> String {
    let params = json!({"requestId": id.to_string(), "reason": reason});
    format!(r#"{{"jsonrpc":"2.0","method":"notifications/cancelled","params":{params}}}"#)
}

/// The answer to a server's request. No capability is offered, so only `ping` is known.
pub(crate) fn answer(id: &RawValue, method: &str) -> String {
    let outcome = match method {
        "ping" => r#""result":{}"#,
        _ => r#""error":{"code":-32601,"message":"Method not found"}"#,
    };
    one_line(format!(r#"{{"jsonrpc":"2.0","id":{id},{outcome}}}"#))
}

/// In valid JSON a line break can only be white space between tokens.
fn one_line(json: String) -> String {
    match memchr::memchr2(b'\n', b'\r', json.as_bytes()) {
        Some(_) => json.replace(['\n', '\r'], " "),
        None => json,
    }
}
