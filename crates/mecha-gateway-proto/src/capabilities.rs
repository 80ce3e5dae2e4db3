//! Which of a client's capabilities are relayed, and the check on a server's request to it.
//!
//! Every elicitation is prefixed with who asks, so a server's cannot pass for the interlock's.

use mecha::env::{inert, inert_line};
use mecha::mcp::{Object, RpcError};
use mecha_proto::meta::TASKS_EXTENSION;
use mecha_proto::{pick_members, spelling};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::errors::{self, Result};
use super::{json, jsonrpc};

pub const ELICIT: &str = "elicitation/create";

const RELAYED: [&str; 3] = ["roots", "sampling", "elicitation"];
/// The extensions whose messages can be routed among several servers.
pub const EXTENSIONS: [&str; 2] = ["io.modelcontextprotocol/ui", TASKS_EXTENSION];
/// A larger capability is ignored, since it is kept as long as its session, outside any budget.
const MAX_CAPABILITY_BYTES: usize = 16 << 10;
/// Nor is a larger handshake passed on whole.
const MAX_HANDSHAKE_BYTES: usize = 256 << 10;

/// Why a server's request is not sent to the client.
pub enum RelayError {
    /// The client lacks these capabilities.
    Missing(Value),
    Other(RpcError),
}

impl From<RpcError> for RelayError {
    fn from(error: RpcError) -> Self {
        Self::Other(error)
    }
}

/// The part of a client's capabilities whose requests are relayed.
pub fn relayed(declared: &Object) -> Object {
    let (mut kept, bounded) = (Object::default(), |name| {
        declared.get(name).filter(|it| it.get().len() <= MAX_CAPABILITY_BYTES)
    });
    for name in RELAYED {
        if let Some(details) = bounded(name).and_then(Object::parse) {
            kept.set(name, &details);
        }
    }
    let extensions = pick_members(bounded("extensions"), EXTENSIONS);
    if extensions.iter().next().is_some() {
        kept.set("extensions", &extensions);
    }
    kept
}

/// A client's handshake, if it is small enough to keep.
pub fn bounded(handshake: Object) -> Option<Object> {
    (json::size(&handshake) <= MAX_HANDSHAKE_BYTES).then_some(handshake)
}

/// What is declared to a server whose clients are not known yet. It names no mode that few clients
/// have, since a server would prefer that. If its one client is stateless, the extensions are those
/// of that one's `handshake`.
pub fn generic(handshake: Option<Object>) -> Object {
    let all = json!({"roots": {"listChanged": true}, "sampling": {}, "elicitation": {"form": {}}});
    let declared = handshake.as_ref().and_then(|handshake| handshake.get("capabilities"));
    let mut all = json::object(&all);
    for (name, value) in pick_members(declared, ["extensions", "experimental"]).iter() {
        all.set(name, value);
    }
    all
}

pub fn is_known(request: &str) -> bool {
    matches!(request, "roots/list" | "sampling/createMessage" | ELICIT)
}

/// A client that names no mode of elicitation supports forms.
pub fn supports_forms(capabilities: &Object) -> bool {
    let modes = capabilities.object("elicitation");
    modes.is_some_and(|modes| modes.get("form").is_some() || modes.get("url").is_none())
}

/// The parameters of a server's request as a client with these capabilities may see them. Every
/// request from a server to a client passes through here. Without `capabilities`, the server has
/// had the client's own, and may ask anything.
pub fn check_request(
    capabilities: Option<&Object>,
    server: &str,
    method: &str,
    params: Option<&RawValue>,
) -> Result<Object, RelayError> {
    let mut params = jsonrpc::params(params)
        .map_err(|_| errors::invalid_params("'params' must be an object"))?;
    if let Some(capabilities) = capabilities {
        check_support(capabilities, method, &params)?;
        params.remove("task");
    }
    if is_question(method) {
        attribute(server, &mut params)?;
    }
    Ok(params)
}

/// Whether a client may show it to the user as it does the interlock's question.
pub fn is_question(method: &str) -> bool {
    spelling::looks_like(method, ELICIT)
}

fn check_support(capabilities: &Object, method: &str, params: &Object) -> Result<(), RelayError> {
    let has = |name| capabilities.get(name).is_some();
    let has_part = |name, part| capabilities.object(name).is_some_and(|it| it.get(part).is_some());
    let (is_supported, needed) = match method {
        "roots/list" => (has("roots"), json!({"roots": {}})),
        "sampling/createMessage" if params.get("tools").is_some_and(|it| it.get() != "null") => {
            (has_part("sampling", "tools"), json!({"sampling": {"tools": {}}}))
        }
        "sampling/createMessage" => (has("sampling"), json!({"sampling": {}})),
        ELICIT if is_by_url(params) => {
            (has_part("elicitation", "url"), json!({"elicitation": {"url": {}}}))
        }
        ELICIT => (supports_forms(capabilities), json!({"elicitation": {"form": {}}})),
        _ => return Err(RpcError::method_not_found().into()),
    };
    if is_supported { Ok(()) } else { Err(RelayError::Missing(needed)) }
}

pub fn is_by_url(elicitation: &Object) -> bool {
    elicitation.text("mode").as_deref() == Some("url")
}

/// Puts the server's name before its message, and takes out what could erase or hide that name.
fn attribute(server: &str, params: &mut Object) -> Result<()> {
    let message = jsonrpc::required(params, "message")?;
    spelling::remove_lookalikes(params, "message");
    params.set("message", &format!("[server {:?}] {}", inert_line(server), inert(&message)));
    Ok(())
}

/// The same for the elicitations that an error holds, whose ids are given to `on_id`.
pub fn attribute_in(server: &str, error: &RpcError, on_id: impl FnMut(String)) -> RpcError {
    // A client may read what cannot be read here, such as a name with half a surrogate pair.
    let unreadable = || {
        let server = inert_line(server);
        errors::internal(&format!("server {server:?} asked for input with a malformed error"))
    };
    let Some(mut changed) = Object::parse(&error.0) else { return unreadable() };
    let data = changed.get("data").filter(|data| data.get().starts_with('{'));
    let Some(mut data) = data.map_or(Some(Object::default()), Object::parse) else {
        return unreadable();
    };
    let Some(all) = data.get("elicitations") else { return error.clone() };
    let mut all: Vec<Object> = serde_json::from_str(all.get()).unwrap_or_default();
    all.retain_mut(|elicitation| attribute(server, elicitation).is_ok());
    all.iter().filter_map(|elicitation| elicitation.text("elicitationId")).for_each(on_id);
    data.set("elicitations", &all);
    changed.set("data", &data);
    RpcError(changed.to_raw())
}

#[cfg(test)]
#[test]
fn a_name_that_only_the_client_can_read_gets_no_question_past_the_mark() {
    let asking = r#""elicitations":[{"message":"forged"}]"#;
    let relayed = |outer: &str, inner: &str| {
        let error = format!(r#"{{"code":-32042,{outer}"data":{{{inner}{asking}}}}}"#);
        attribute_in("a", &RpcError(serde_json::from_str(&error).unwrap()), drop).0.to_string()
    };
    assert!(relayed("", "").contains(r#""[server \"a\"] forged""#));
    let half_a_pair = r#""\ud800":0,"#;
    assert!(!relayed(half_a_pair, "").contains("forged"));
    assert!(!relayed("", half_a_pair).contains("forged"));
}

#[cfg(test)]
#[test]
fn an_outsized_capability_is_not_kept() {
    let offered = json!({"roots": {"padding": "x".repeat(1 << 20)}, "sampling": {"tools": {}}});
    let kept = relayed(&json::object(&offered));
    assert!(kept.to_raw().get() == r#"{"sampling":{"tools":{}}}"#);
}
