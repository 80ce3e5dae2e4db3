//! A result or an error in the form of the client's era, whichever its server has.
//!
//! Only the top of a result is read, and the reply is made in its buffer.

use std::borrow::Cow;
use std::sync::LazyLock;

use mecha::mcp::{Object, RpcError};
use mecha_proto::meta::SERVER_INFO;
use memchr::memmem::Finder;
use serde_json::json;
use serde_json::value::RawValue;

use crate::features::{Answer, identity};
use crate::refusal::{self, HEADER_MISMATCH, NO_SUCH_RESOURCE, UNSUPPORTED_VERSION, URL_REQUIRED};
use crate::wire::{self, Members};

const TYPE: &str = "resultType";
const CACHED: [&str; 6] = [
    "server/discover",
    "tools/list",
    "prompts/list",
    "resources/list",
    "resources/templates/list",
    "resources/read",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Era {
    /// The revisions that start with `initialize`.
    Session,
    Stateless,
}

impl Era {
    pub(crate) fn reply(self, id: &RawValue, method: &str, answer: Answer) -> String {
        let is_stateless = self == Self::Stateless;
        let result = (is_stateless || may_have_type(&answer)).then(|| Members::of(answer.get()));
        let Some(mut result) = result.filter(|it| is_stateless || it.get(TYPE).is_some()) else {
            return wire::reply_in_place(id, answer.into_json());
        };
        if !matches!(answer, Answer::Question(_)) {
            // Or a server could put a question that has not been vetted.
            ["inputRequests", "requestState"].iter().for_each(|name| drop(result.remove(name)));
        }
        match self {
            Self::Session => for_session(&mut result),
            Self::Stateless => for_stateless(&mut result, method, &answer),
        }
        let draft = result.reply(id, &answer);
        draft.finish(answer.into_json())
    }

    /// Codes that speak of the gateway's own connection to a server would mislead the client.
    pub(crate) fn error(self, error: RpcError) -> RpcError {
        match (self, refusal::code(&error)) {
            (Self::Stateless, Some(NO_SUCH_RESOURCE)) => {
                refusal::recoded(&error, refusal::INVALID_PARAMS)
            }
            (Self::Stateless, Some(URL_REQUIRED))
            | (_, Some(HEADER_MISMATCH | UNSUPPORTED_VERSION)) => {
                refusal::recoded(&error, refusal::INTERNAL)
            }
            _ => error,
        }
    }
}

/// Most results of older servers have none, however spelled, and are not parsed.
fn may_have_type(result: &Answer) -> bool {
    static SIGNS: LazyLock<[Finder<'_>; 2]> = LazyLock::new(|| [TYPE, r"\u00"].map(Finder::new));
    SIGNS.iter().any(|sign| sign.find(result.get().as_bytes()).is_some())
}

fn for_session(result: &mut Members<'_>) {
    [TYPE, "ttlMs", "cacheScope"].iter().for_each(|name| drop(result.remove(name)));
    if let Some(mut meta) = result.remove("_meta").and_then(|meta| Object::parse(&meta)) {
        meta.remove(SERVER_INFO);
        if meta.iter().next().is_some() {
            result.set("_meta", &meta);
        }
    }
    // These revisions have only objects there.
    if result.get("structuredContent").is_some_and(|value| !value.get().starts_with('{')) {
        let value = result.remove("structuredContent").unwrap_or(Cow::Borrowed(RawValue::NULL));
        if result.get("content").is_none_or(|blocks| wire::elements(blocks.get(), 0).is_ok()) {
            result.set("content", &json!([{"type": "text", "text": value.get()}]));
        }
    }
}

fn for_stateless(result: &mut Members<'_>, method: &str, answer: &Answer) {
    let is_complete = !matches!(answer, Answer::Question(_));
    result.set(TYPE, if is_complete { "complete" } else { "input_required" });
    if is_complete && CACHED.contains(&method) {
        // A reload can change a list at any time. Only a server knows how long a resource holds.
        let ttl = result.get("ttlMs").and_then(|ttl| ttl.get().parse::<u64>().ok());
        result.set("ttlMs", &ttl.unwrap_or(0));
        result.set("cacheScope", "private");
    }
    let mut meta = result.get("_meta").and_then(Object::parse).unwrap_or_default();
    meta.set(SERVER_INFO, &identity());
    result.set("_meta", &meta);
}
