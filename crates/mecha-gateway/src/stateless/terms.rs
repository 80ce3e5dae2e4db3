//! What a stateless request says of its client, in `_meta`.

use mecha::mcp::{Object, RpcError};
use mecha_proto::meta::{CLIENT_CAPABILITIES, CLIENT_INFO, LOG_LEVEL, PROTOCOL_VERSION};
use serde_json::json;

use crate::features::Level;
use crate::{offer, refusal};

pub(crate) struct Terms {
    /// The client's capabilities, of those that are relayed.
    pub(crate) offer: Object,
    /// Without one, the request gets no log.
    pub(crate) level: Option<Level>,
}

impl Terms {
    /// Whether a request means to be stateless, however badly.
    pub(crate) fn are_claimed(params: &Object, has_session: bool) -> bool {
        let Some(meta) = params.object("_meta") else { return false };
        if !has_session {
            return meta.get(PROTOCOL_VERSION).or(meta.get(CLIENT_CAPABILITIES)).is_some();
        }
        let has_handshake = |name: &str| {
            mecha_proto::revision::supported(name).is_some_and(|it| !it.is_stateless())
        };
        meta.text(PROTOCOL_VERSION).is_some_and(|name| !has_handshake(&name))
    }

    /// Takes them out of `params`, since the gateway is the client that a server sees.
    pub(crate) fn take(params: &mut Object) -> Result<Self, RpcError> {
        let needs = |key: &str, kind: &str| {
            refusal::invalid_params(&format!(
                "a request without a session needs {kind} at '{key}' in '_meta'"
            ))
        };
        let mut meta = params.object("_meta").unwrap_or_default();
        let asked =
            meta.text(PROTOCOL_VERSION).ok_or_else(|| needs(PROTOCOL_VERSION, "a string"))?;
        if !mecha_proto::revision::supported(&asked).is_some_and(|revision| revision.is_stateless())
        {
            return Err(unsupported(&asked));
        }
        let capabilities = meta.object(CLIENT_CAPABILITIES);
        let capabilities = capabilities.ok_or_else(|| needs(CLIENT_CAPABILITIES, "an object"))?;
        let level = meta.get(LOG_LEVEL).filter(|level| level.get() != "null");
        let level = level.map(|_| Level::named(meta.text(LOG_LEVEL))).transpose()?;
        for key in [PROTOCOL_VERSION, CLIENT_CAPABILITIES, CLIENT_INFO] {
            meta.remove(key);
        }
        params.remove("_meta");
        if meta.iter().next().is_some() {
            params.set("_meta", &meta);
        }
        Ok(Self { offer: offer::relayed(&capabilities), level })
    }
}

/// Every revision that is served, newest first.
pub(crate) fn revisions() -> Vec<String> {
    let all =
        mecha_proto::revision::WITH_HANDSHAKE.into_iter().chain(mecha_proto::revision::STATELESS);
    all.rev().map(|revision| revision.to_string()).collect()
}

fn unsupported(asked: &str) -> RpcError {
    let why = match mecha_proto::revision::supported(asked) {
        Some(_) => "Unsupported protocol version: this one starts with 'initialize'",
        None => "Unsupported protocol version",
    };
    let data = json!({"supported": revisions(), "requested": asked});
    refusal::with_data(refusal::UNSUPPORTED_VERSION, why, &data)
}
