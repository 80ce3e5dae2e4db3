//! Which of a client's capabilities are relayed, and which of them a request to it needs.

use mecha::mcp::{Object, RpcError};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::consent::{self, ELICIT};
use crate::{refusal, wire};

const RELAYED: [&str; 3] = ["roots", "sampling", "elicitation"];
/// A larger capability counts as not offered. It is kept as long as its session, outside any budget.
const CAPABILITY_BYTES: usize = 16 << 10;

/// Why a server's request is not put to the client.
pub(crate) enum Unfit {
    /// The client lacks these capabilities.
    Lacks(Value),
    Refused(RpcError),
}

/// The part of a client's capabilities whose requests are relayed.
pub(crate) fn relayed(capabilities: &Object) -> Object {
    let mut offer = Object::default();
    for name in RELAYED {
        let details = capabilities.get(name).filter(|it| it.get().len() <= CAPABILITY_BYTES);
        details.and_then(Object::parse).inspect(|details| offer.set(name, details));
    }
    offer
}

/// What a server is offered when its clients are not known yet. It names no mode that few clients
/// have, since a server would prefer that.
pub(crate) fn general() -> Object {
    let all = json!({"roots": {"listChanged": true}, "sampling": {}, "elicitation": {"form": {}}});
    Object::parse(&wire::raw(&all)).unwrap_or_default()
}

/// A client that names no mode takes forms.
pub(crate) fn takes_forms(offer: &Object) -> bool {
    let modes = offer.object("elicitation");
    modes.is_some_and(|modes| modes.get("form").is_some() || modes.get("url").is_none())
}

/// The parameters of a server's request as a client with this offer may see them. Every way from a
/// server to a client leads through here.
pub(crate) fn vet(
    offer: &Object,
    server: &str,
    method: &str,
    params: Option<&RawValue>,
) -> Result<Object, Unfit> {
    let params = params.map_or(Some(Object::default()), Object::parse);
    let mut params = params
        .ok_or_else(|| Unfit::Refused(refusal::invalid_params("'params' must be an object")))?;
    let has = |name, part| offer.object(name).is_some_and(|details| details.get(part).is_some());
    let lacks = match method {
        "roots/list" => offer.get("roots").is_none().then(|| json!({"roots": {}})),
        "sampling/createMessage" if params.get("tools").is_some_and(|it| it.get() != "null") => {
            (!has("sampling", "tools")).then(|| json!({"sampling": {"tools": {}}}))
        }
        "sampling/createMessage" => {
            offer.get("sampling").is_none().then(|| json!({"sampling": {}}))
        }
        ELICIT if is_by_url(&params) => {
            (!has("elicitation", "url")).then(|| json!({"elicitation": {"url": {}}}))
        }
        ELICIT => (!takes_forms(offer)).then(|| json!({"elicitation": {"form": {}}})),
        _ => return Err(Unfit::Refused(RpcError::method_not_found())),
    };
    if let Some(capabilities) = lacks {
        return Err(Unfit::Lacks(capabilities));
    }
    params.remove("task");
    if method == ELICIT {
        consent::attribute(server, &mut params).map_err(Unfit::Refused)?;
    }
    Ok(params)
}

pub(crate) fn is_by_url(elicitation: &Object) -> bool {
    elicitation.text("mode").as_deref() == Some("url")
}

#[cfg(test)]
#[test]
fn an_outsized_capability_is_not_kept() {
    let offered = json!({"roots": {"padding": "x".repeat(1 << 20)}, "sampling": {"tools": {}}});
    let kept = relayed(&Object::parse(&wire::raw(&offered)).unwrap());
    assert!(kept.to_raw().get() == r#"{"sampling":{"tools":{}}}"#);
}
