//! Which of a client's capabilities are relayed, and the check on a server's request to it.
//!
//! Every elicitation is prefixed with who asks, so a server's cannot pass for the interlock's.

use mecha::env::{inert, inert_line};
use mecha::mcp::{Object, RpcError};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::errors::{self, Result};
use super::{json, jsonrpc};

pub(crate) const ELICIT: &str = "elicitation/create";

const RELAYED: [&str; 3] = ["roots", "sampling", "elicitation"];
/// A larger capability is ignored, since it is kept as long as its session, outside any budget.
const MAX_CAPABILITY_BYTES: usize = 16 << 10;

/// Why a server's request is not sent to the client.
pub(crate) enum RelayError {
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
pub(crate) fn relayed(declared: &Object) -> Object {
    let mut kept = Object::default();
    for name in RELAYED {
        let details = declared.get(name).filter(|it| it.get().len() <= MAX_CAPABILITY_BYTES);
        if let Some(details) = details.and_then(Object::parse) {
            kept.set(name, &details);
        }
    }
    kept
}

/// What is declared to a server whose clients are not known yet. It names no mode that few clients
/// have, since a server would prefer that.
pub(crate) fn generic() -> Object {
    let all = json!({"roots": {"listChanged": true}, "sampling": {}, "elicitation": {"form": {}}});
    json::object(&all)
}

/// A client that names no mode of elicitation supports forms.
pub(crate) fn supports_forms(capabilities: &Object) -> bool {
    let modes = capabilities.object("elicitation");
    modes.is_some_and(|modes| modes.get("form").is_some() || modes.get("url").is_none())
}

/// The parameters of a server's request as a client with these capabilities may see them. Every
/// request from a server to a client passes through here.
pub(crate) fn check_request(
    capabilities: &Object,
    server: &str,
    method: &str,
    params: Option<&RawValue>,
) -> Result<Object, RelayError> {
    let mut params = jsonrpc::params(params)
        .map_err(|_| errors::invalid_params("'params' must be an object"))?;
    let has = |name| capabilities.get(name).is_some();
    let has_part = |name, part| capabilities.object(name).is_some_and(|it| it.get(part).is_some());
    let (is_supported, needed) = match method {
        "roots/list" => (has("roots"), json!({"roots": {}})),
        "sampling/createMessage" if params.get("tools").is_some_and(|it| it.get() != "null") => {
            (has_part("sampling", "tools"), json!({"sampling": {"tools": {}}}))
        }
        "sampling/createMessage" => (has("sampling"), json!({"sampling": {}})),
        ELICIT if is_by_url(&params) => {
            (has_part("elicitation", "url"), json!({"elicitation": {"url": {}}}))
        }
        ELICIT => (supports_forms(capabilities), json!({"elicitation": {"form": {}}})),
        _ => return Err(RpcError::method_not_found().into()),
    };
    if !is_supported {
        return Err(RelayError::Missing(needed));
    }
    params.remove("task");
    if method == ELICIT {
        attribute(server, &mut params)?;
    }
    Ok(params)
}

pub(crate) fn is_by_url(elicitation: &Object) -> bool {
    elicitation.text("mode").as_deref() == Some("url")
}

/// Puts the server's name before its message, and takes out what could erase or hide that name.
fn attribute(server: &str, params: &mut Object) -> Result<()> {
    let message = jsonrpc::required(params, "message")?;
    params.set("message", &format!("[server {:?}] {}", inert_line(server), inert(&message)));
    Ok(())
}

/// The same for the elicitations that an error holds, whose ids are given to `on_id`.
pub(crate) fn attribute_in(server: &str, error: &RpcError, on_id: impl FnMut(String)) -> RpcError {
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
