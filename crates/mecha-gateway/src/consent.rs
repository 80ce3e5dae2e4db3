//! Questions for the user: the interlock's, and the mark that sets a server's apart from those.
//!
//! Every elicitation starts with who asks. Only the client's reply to our own id or key is an answer.

use mecha::env::{inert, inert_line};
use mecha::mcp::{Object, RpcError};
use mecha::registry::Ask;
use mecha::tool::async_trait;
use serde_json::json;

use crate::caller::Caller;
use crate::client::Client;
use crate::{offer, refusal};

pub(crate) const ELICIT: &str = "elicitation/create";

#[async_trait]
impl Ask for Client {
    async fn approve(&self, question: &str) -> bool {
        let caller = Caller::current();
        let offer = caller.as_ref().map(|it| it.offer()).or_else(|| self.offer().cloned());
        if !offer.as_ref().is_some_and(offer::takes_forms) {
            return false;
        }
        let mut params = Object::default();
        params.set("message", &format!("[mecha interlock] {}", inert(question)));
        params.set("requestedSchema", &json!({"type": "object", "properties": {}}));
        let answer = match caller {
            Some(caller) => caller.ask(ELICIT, params).await.ok(),
            None => self.ask(None, ELICIT, &params.to_raw()).await.ok(),
        };
        let action = answer.and_then(|answer| Object::parse(&answer)?.text("action"));
        action.as_deref() == Some("accept")
    }
}

/// Puts the server's name before its message, and takes out what could erase or hide that name.
pub(crate) fn attribute(server: &str, params: &mut Object) -> Result<(), RpcError> {
    let message = params.text("message");
    let message = message.ok_or_else(|| refusal::invalid_params("'message' must be a string"))?;
    params.set("message", &format!("[server {:?}] {}", inert_line(server), inert(&message)));
    Ok(())
}

/// The same for the elicitations that an error holds, whose ids are given to `noted`.
pub(crate) fn attribute_in(server: &str, error: &RpcError, noted: impl FnMut(String)) -> RpcError {
    // A client may read what cannot be read here, such as a name with half a surrogate pair.
    let unreadable = || {
        let server = inert_line(server);
        refusal::internal(&format!("server {server:?} asked for input with a malformed error"))
    };
    let Some(mut changed) = Object::parse(&error.0) else { return unreadable() };
    let data = changed.get("data").filter(|data| data.get().starts_with('{'));
    let Some(mut data) = data.map_or(Some(Object::default()), Object::parse) else {
        return unreadable();
    };
    let Some(all) = data.get("elicitations") else { return error.clone() };
    let mut all: Vec<Object> = serde_json::from_str(all.get()).unwrap_or_default();
    all.retain_mut(|elicitation| attribute(server, elicitation).is_ok());
    all.iter().filter_map(|elicitation| elicitation.text("elicitationId")).for_each(noted);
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
