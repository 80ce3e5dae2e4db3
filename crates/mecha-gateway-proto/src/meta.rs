//! What a stateless request says of its client in `_meta`, in place of a handshake.

use mecha::mcp::{Object, RpcError};
use mecha_proto::meta::{
    CLIENT_CAPABILITIES, CLIENT_INFO, LOG_LEVEL, PROTOCOL_VERSION, SUBSCRIPTION_ID,
};
use mecha_proto::revision;
use serde_json::json;
use serde_json::value::RawValue;

use super::capabilities;
use super::errors::{self, Result};

const LEVELS: [&str; 8] =
    ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"];

/// An index into `LEVELS`.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub struct LogLevel(usize);

impl LogLevel {
    pub const DEBUG: Self = Self(0);

    pub fn parse(name: Option<String>) -> Result<Self> {
        let index = LEVELS.iter().position(|level| Some(*level) == name.as_deref());
        let unknown = || errors::invalid_params(&format!("the levels are {}", LEVELS.join(", ")));
        index.map(Self).ok_or_else(unknown)
    }

    pub fn name(self) -> &'static str {
        LEVELS[self.0]
    }
}

#[derive(Default)]
pub struct RequestMeta {
    /// The client's capabilities, of those that are relayed.
    pub capabilities: Object,
    /// Without one, the request gets no log.
    pub log_level: Option<LogLevel>,
    /// All that the client said of itself, in the form of the parameters of `initialize`.
    pub handshake: Option<Object>,
}

impl RequestMeta {
    /// Whether a request is meant to be stateless, even if its `_meta` is invalid.
    pub fn is_present(params: &Object, has_session: bool) -> bool {
        let Some(meta) = params.object("_meta") else { return false };
        if !has_session {
            return meta.get(PROTOCOL_VERSION).or(meta.get(CLIENT_CAPABILITIES)).is_some();
        }
        let has_handshake =
            |name: &str| revision::supported(name).is_some_and(|it| !it.is_stateless());
        meta.text(PROTOCOL_VERSION).is_some_and(|name| !has_handshake(&name))
    }

    /// Takes it out of `params`, since the server may be of another era.
    pub fn take(params: &mut Object) -> Result<Self> {
        let needs = |key: &str, kind: &str| {
            errors::invalid_params(&format!(
                "a request without a session needs {kind} at '{key}' in '_meta'"
            ))
        };
        let mut meta = params.object("_meta").unwrap_or_default();
        let requested =
            meta.text(PROTOCOL_VERSION).ok_or_else(|| needs(PROTOCOL_VERSION, "a string"))?;
        if !revision::supported(&requested).is_some_and(|revision| revision.is_stateless()) {
            return Err(unsupported(&requested));
        }
        let capabilities = meta.object(CLIENT_CAPABILITIES);
        let capabilities = capabilities.ok_or_else(|| needs(CLIENT_CAPABILITIES, "an object"))?;
        let level = meta.get(LOG_LEVEL).filter(|level| level.get() != "null");
        let log_level = level.map(|_| LogLevel::parse(meta.text(LOG_LEVEL))).transpose()?;
        let mut handshake = Object::default();
        for (key, name) in [
            (PROTOCOL_VERSION, "protocolVersion"),
            (CLIENT_CAPABILITIES, "capabilities"),
            (CLIENT_INFO, "clientInfo"),
        ] {
            if let Some(value) = meta.remove(key) {
                handshake.set(name, &value);
            }
        }
        params.remove("_meta");
        if meta.iter().next().is_some() {
            params.set("_meta", &meta);
        }
        let handshake = capabilities::bounded(handshake);
        Ok(Self { capabilities: capabilities::relayed(&capabilities), log_level, handshake })
    }
}

/// A notification's parameters, or a result, as those of the subscription with this id.
pub fn tagged(id: &RawValue, mut params: Object) -> Box<RawValue> {
    let mut meta = params.object("_meta").unwrap_or_default();
    meta.set(SUBSCRIPTION_ID, id);
    params.set("_meta", &meta);
    params.to_raw()
}

/// Every revision that is served, newest first.
pub fn revisions() -> Vec<String> {
    let all = revision::WITH_HANDSHAKE.into_iter().chain(revision::STATELESS);
    all.rev().map(|revision| revision.to_string()).collect()
}

fn unsupported(requested: &str) -> RpcError {
    let why = match revision::supported(requested) {
        Some(_) => "Unsupported protocol version: this one starts with 'initialize'",
        None => "Unsupported protocol version",
    };
    let data = json!({"supported": revisions(), "requested": requested});
    errors::with_data(errors::UNSUPPORTED_VERSION, why, &data)
}
