//! What counts as a refusal.

use mecha_mcp::remote::ProbeResponse;

use crate::check::Code;
use crate::check::classify::Answer;

/// What a response leaks to an unauthenticated caller, whatever its status.
pub(super) fn leak(response: &ProbeResponse) -> Option<&'static str> {
    let has_result = |message: &serde_json::Value| message["result"].is_object();
    if discloses_tools(&response.body) {
        Some("tools")
    } else if response.has_endpoint {
        Some("an endpoint")
    } else {
        response.messages.iter().any(has_result).then_some("a result")
    }
}

/// The exit code for a response, unless it is a 4xx other than 429, or a JSON-RPC error in a 2xx.
pub(super) fn inconclusive(response: &ProbeResponse) -> Option<Code> {
    let error = response.messages.iter().find_map(|message| message.get("error"));
    let is_reply = |message: &serde_json::Value| message.get("id").is_some();
    match (response.status, Answer::of(response.status, error)) {
        (200..=299, Answer::Unreachable) if response.messages.iter().any(is_reply) => {
            Some(Code::Auth)
        }
        (_, Answer::Unreachable) => Some(Code::Unreachable),
        (200..=299 | 400..=499, _) => None,
        // A gateway that relays a refusal has itself let the request through.
        _ => Some(Code::Auth),
    }
}

/// Goes by the text, so that it sees into events, quoted JSON and a body that was cut short.
fn discloses_tools(body: &[u8]) -> bool {
    let mut text = String::from_utf8_lossy(body).to_ascii_lowercase();
    text.retain(|c| !c.is_whitespace() && c != '\\');
    let mut lists = text.split(r#"tools":["#).skip(1);
    lists.any(|list| !list.starts_with(']')) || text.contains(r#""inputschema":"#)
}
