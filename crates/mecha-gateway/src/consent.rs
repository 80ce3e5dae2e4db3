//! Questions for the user: the interlock's, and the mark that sets a server's apart from those.
//!
//! Every elicitation starts with who asks. Only the client's reply to our own id is an answer.

use mecha::env::{inert, inert_line};
use mecha::mcp::{Object, RpcError};
use mecha::registry::Ask;
use mecha::tool::async_trait;
use serde_json::json;

use crate::client::Client;
use crate::{refusal, wire};

pub(crate) const ELICIT: &str = "elicitation/create";

#[async_trait]
impl Ask for Client {
    async fn approve(&self, question: &str) -> bool {
        // A client that names no mode takes forms.
        let takes_forms = |modes: Object| modes.get("form").is_some() || modes.get("url").is_none();
        if !self.offers("elicitation").is_some_and(takes_forms) {
            return false;
        }
        let params = wire::raw(&json!({
            "message": format!("[mecha interlock] {}", inert(question)),
            "requestedSchema": {"type": "object", "properties": {}},
        }));
        let answer = self.ask(ELICIT, &params).await.ok();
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
