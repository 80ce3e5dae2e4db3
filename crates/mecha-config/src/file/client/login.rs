//! An entry's OAuth settings, which each client spells in its own way.

use super::Dialect;
use super::expand::Expander;
use crate::file::tree::{Node, Value};
use crate::file::{Result, remote};
use crate::{OAuth, RedirectUri};

/// `None` unless the entry asks for a login.
pub(super) fn read(entry: &Node, expander: &mut Expander<'_>) -> Result<Option<OAuth>> {
    let cursor_auth = entry.get("auth").filter(|auth| auth.get("CLIENT_ID").is_some());
    let scopes = entry.get("scopes").filter(|_| expander.context.dialect == Dialect::Codex);
    let table = entry.get("oauth").or(cursor_auth);
    let Some(setting) = table.or(scopes) else { return Ok(None) };
    let fields = match table {
        Some(table @ Node { value: Value::Table(_), .. }) => table.present()?.collect(),
        Some(flag) if !flag.boolean()? => return Ok(None),
        _ => Vec::new(),
    };
    if setting.get("enabled").map(Node::boolean).transpose()? == Some(false) {
        return Ok(None);
    }
    expander.require_host_access(setting, "asks for the user's login")?;
    let mut oauth = OAuth::default();
    for field in fields.into_iter().chain(scopes) {
        match field.key.as_str() {
            "clientId" | "client_id" | "CLIENT_ID" => oauth.client_id = Some(expander.text(field)?),
            "clientSecret" | "client_secret" | "CLIENT_SECRET" => {
                oauth.client_secret = Some(expander.text(field)?);
            }
            "scopes" | "scope" => oauth.scopes = scope_list(field)?,
            "callbackPort" | "callback_port" => {
                oauth.callback_port = Some(field.parse(remote::port)?);
            }
            "redirectUri" | "redirect_uri" => {
                let uri = expander.text(field)?;
                match RedirectUri::parse(&uri) {
                    Ok(_) => oauth.redirect_uri = Some(uri),
                    Err(error) => expander.no_effect(field, &format!("mecha needs {}", error.0)),
                }
            }
            "authServerMetadataUrl" | "authorizationUrl" | "tokenUrl" => {
                expander.no_effect(field, "the endpoints are discovered from the server");
            }
            _ => {}
        }
    }
    if oauth.client_secret.is_some() && oauth.client_id.is_none() {
        return Err(setting.invalid("has a client's secret, and no client id"));
    }
    // Claude Code listens at this URL, so its client was registered for it.
    let has_fixed_port = oauth.client_id.is_some() && oauth.callback_port.is_some();
    if has_fixed_port && expander.context.dialect == Dialect::ClaudeCode {
        oauth.redirect_uri.get_or_insert_with(|| "http://localhost/callback".into());
    }
    Ok(Some(oauth))
}

/// A list, or one string with spaces between the scopes.
fn scope_list(field: &Node) -> Result<Vec<String>> {
    let Value::Text(text) = &field.value else { return field.list(remote::scope) };
    let one = |scope: &str| Node::text_at(&field.key, field.line, scope);
    text.split_whitespace().map(|scope| remote::scope(&one(scope))).collect()
}
