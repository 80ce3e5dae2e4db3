//! Translating a result or an error to the client's era, whichever era its server has.
//!
//! Only the top level of a result is parsed, and the reply is written in the result's buffer.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use mecha::mcp::{Object, RpcError, ServerInfo};
use mecha_proto::meta::SERVER_INFO;
use mecha_proto::{JsonText, elements, pick_members, spelling};
use memchr::memmem::Finder;
use serde_json::json;
use serde_json::value::RawValue;

use super::errors::{self, HEADER_MISMATCH, RESOURCE_NOT_FOUND, UNSUPPORTED_VERSION, URL_REQUIRED};
use super::json::{Members, raw};
use super::jsonrpc;

pub const RESULT_TYPE: &str = "resultType";
const CACHED: [&str; 6] = [
    "server/discover",
    "tools/list",
    "prompts/list",
    "resources/list",
    "resources/templates/list",
    "resources/read",
];

/// A request's result.
pub struct Answer {
    pub json: JsonText,
    /// It may hold requests to the client, which have been checked, and has its `resultType`.
    is_checked: bool,
    /// The server that the gateway stands in for, if it is transparent.
    server: Option<Arc<ServerInfo>>,
}

impl Answer {
    pub fn complete(json: impl Into<JsonText>) -> Self {
        Self { json: json.into(), is_checked: false, server: None }
    }

    pub(crate) fn checked(result: &Object) -> Self {
        Self { is_checked: true, ..Self::complete(result.to_raw()) }
    }

    /// The same with this result, which must hold no other requests.
    pub fn with(self, result: &Object) -> Self {
        Self { json: result.to_raw().into(), ..self }
    }

    pub fn given_by(self, server: Option<Arc<ServerInfo>>) -> Self {
        Self { server, ..self }
    }

    pub fn empty() -> Self {
        Self::complete(Object::default().to_raw())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Era {
    /// The revisions that start with `initialize`.
    Session,
    Stateless,
}

impl Era {
    pub fn reply(self, id: &RawValue, method: &str, answer: Answer) -> String {
        let (Answer { json, is_checked, server }, is_stateless) = (answer, self == Self::Stateless);
        let result =
            (is_stateless || may_have_type(json.abridged())).then(|| Members::of(json.get()));
        let Some(mut result) = result.filter(|it| is_stateless || it.has_like(RESULT_TYPE)) else {
            return jsonrpc::reply(id, json);
        };
        if !is_checked {
            // Otherwise a server could send the client a request that has not been checked.
            result.remove_like("inputRequests");
            result.remove_like("requestState");
        }
        let is_same_era = server.as_ref().is_some_and(|it| it.is_stateless() == is_stateless);
        match self {
            Self::Session if is_same_era => {}
            Self::Session => for_session(&mut result),
            Self::Stateless if is_same_era && result.get(RESULT_TYPE).is_some() => {}
            Self::Stateless => for_stateless(&mut result, method, is_checked, server.as_deref()),
        }
        let start = [jsonrpc::REPLY_START, id.get(), r#","result":"#];
        let pieces: Vec<_> = start.into_iter().chain(result.pieces()).chain(["}"]).collect();
        // The longest piece that is still the server's stays where it is, and is not copied.
        let borrowed = (0..pieces.len()).filter_map(|at| Some((at, json.place_of(pieces[at])?)));
        let Some((at, span)) = borrowed.max_by_key(|(at, _)| pieces[*at].len()) else {
            return jsonrpc::one_line(&pieces);
        };
        let (head, tail) = (pieces[..at].concat(), pieces[at + 1..].concat());
        jsonrpc::without_breaks(json.part_between(span, &head, &tail))
    }

    /// Codes that are about the gateway's own connection to a server would mislead the client.
    pub fn error(self, error: RpcError) -> RpcError {
        match (self, errors::code(&error)) {
            (Self::Stateless, Some(RESOURCE_NOT_FOUND)) => {
                errors::with_code(&error, errors::INVALID_PARAMS)
            }
            (Self::Stateless, Some(URL_REQUIRED))
            | (_, Some(HEADER_MISMATCH | UNSUPPORTED_VERSION)) => {
                errors::with_code(&error, errors::INTERNAL)
            }
            _ => error,
        }
    }
}

/// What the gateway calls itself: as its only `server` does, or else by its own name.
pub fn server_info(server: Option<&ServerInfo>) -> Box<RawValue> {
    let theirs = server.and_then(|server| {
        let mut result = pick_members(Some(server.raw()), ["serverInfo", "_meta"]);
        result.remove("serverInfo").or_else(|| result.object("_meta")?.remove(SERVER_INFO))
    });
    theirs.unwrap_or_else(|| raw(&json!({"name": "mecha", "version": env!("CARGO_PKG_VERSION")})))
}

/// Most results of older servers have no `resultType`, even an escaped one, and are not parsed.
fn may_have_type(result: &str) -> bool {
    static ESCAPE: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(r"\u00"));
    // The name's end, whose letters have no other case outside ASCII.
    spelling::after_each(result, "ultType", 4).next().is_some()
        || ESCAPE.find(result.as_bytes()).is_some()
}

fn for_session(result: &mut Members<'_>) {
    [RESULT_TYPE, "ttlMs", "cacheScope"].iter().for_each(|name| drop(result.remove(name)));
    if let Some(mut meta) = result.remove("_meta").and_then(|meta| Object::parse(&meta)) {
        meta.remove(SERVER_INFO);
        if meta.iter().next().is_some() {
            result.set("_meta", &meta);
        }
    }
    // In these revisions `structuredContent` must be an object.
    if result.get("structuredContent").is_some_and(|value| !value.get().starts_with('{')) {
        let value = result.remove("structuredContent").unwrap_or(Cow::Borrowed(RawValue::NULL));
        if result.get("content").is_none_or(|blocks| elements(blocks, 0).is_some()) {
            result.set("content", &json!([{"type": "text", "text": value.get()}]));
        }
    }
}

fn for_stateless(
    result: &mut Members<'_>,
    method: &str,
    is_checked: bool,
    server: Option<&ServerInfo>,
) {
    if !is_checked || result.get(RESULT_TYPE).is_none() {
        result.set(RESULT_TYPE, "complete");
    }
    if !is_checked && CACHED.contains(&method) {
        // A reload can change a list at any time. Only a server knows how long a resource holds.
        let ttl = result.get("ttlMs").and_then(|ttl| ttl.get().parse::<u64>().ok());
        result.set("ttlMs", &ttl.unwrap_or(0));
        result.set("cacheScope", "private");
    }
    let mut meta = result.get("_meta").and_then(Object::parse).unwrap_or_default();
    meta.set(SERVER_INFO, &server_info(server));
    result.set("_meta", &meta);
}
