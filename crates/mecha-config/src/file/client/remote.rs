//! The keys of an entry that make it a remote server.

use super::expand::Expander;
use super::{Dialect, login};
use crate::file::Result;
use crate::file::remote::{self, Header};
use crate::file::tree::Node;
use crate::{ConfigError, Remote, Transport};

const LOCAL_KEYS: &[&str] = &["args", "cwd", "env", "environment", "envFile", "env_vars"];

/// Ways to a credential that would run a program, or use an account, outside any sandbox.
const REFUSED_KEYS: &[&str] = &["headersHelper", "http_headers_helper", "targetServiceAccount"];

pub(super) fn read(entry: &Node, url: &Node, expander: &mut Expander<'_>) -> Result<Remote> {
    let provider = entry.get("authProviderType").filter(|it| it.text() != Ok("dynamic_discovery"));
    if let Some(field) = entry.first_of(REFUSED_KEYS).or(provider) {
        return Err(ConfigError::unsupported(field.line, field.name())
            .with_help("use `headers` or `oauth` in its place"));
    }
    let transport = transport(entry, url, expander.context.dialect)?;
    remote::refuse_local_keys(entry, LOCAL_KEYS)?;
    let url = remote::url(url, expander.text(url)?.trim())?;
    let mut remote = Remote { url, transport, ..Default::default() };
    for table in ["headers", "http_headers"].into_iter().filter_map(|key| entry.get(key)) {
        for field in table.present()? {
            let value = match expander.host_reference(field)? {
                Some(variable) => Header::From(variable),
                None => Header::Literal(expander.scalar(field)?),
            };
            remote::add_header(&mut remote, field, value)?;
        }
    }
    if expander.context.dialect == Dialect::Codex {
        headers_by_variable(entry, &mut remote, expander)?;
    }
    remote.oauth = login::read(entry, expander)?;
    remote::check_login(entry, &remote)?;
    Ok(remote)
}

/// Codex's `env_http_headers`, which win over `http_headers`, and its `bearer_token_env_var`.
fn headers_by_variable(
    entry: &Node,
    remote: &mut Remote,
    expander: &mut Expander<'_>,
) -> Result<()> {
    for field in entry.fields_of("env_http_headers")? {
        let variable = field.variable()?;
        if expander.peek(field, &variable)?.is_none_or(|value| value.trim().is_empty()) {
            let reason = format!("the variable {} is not set", variable.escape_debug());
            expander.no_effect(field, &reason);
            continue;
        }
        remote.headers.retain(|name, _| !name.eq_ignore_ascii_case(&field.key));
        remote::add_header(remote, field, Header::From(variable))?;
    }
    if let Some(field) = entry.get("bearer_token") {
        return Err(field
            .invalid("is refused by Codex too")
            .with_help("use `bearer_token_env_var`"));
    }
    let Some(field) = entry.get("bearer_token_env_var") else { return Ok(()) };
    if remote.has_header("authorization") {
        return Err(field.invalid("and an `Authorization` header exclude each other"));
    }
    let token = expander.variable(field, &field.variable()?)?.trim();
    if token.is_empty() || token.contains(char::is_control) {
        return Err(field.invalid("names a variable that is empty or holds a control character"));
    }
    remote.headers.insert("Authorization".to_owned(), format!("Bearer {token}"));
    Ok(())
}

/// Refuses, in an entry that has a command, what only a remote server can use.
pub(super) fn refuse_beside_command(entry: &Node) -> Result<()> {
    for (field, named) in types(entry) {
        if named?.is_some() {
            return Err(remote::needs_url(field));
        }
    }
    remote::refuse_remote_keys(entry)
}

fn transport(entry: &Node, url: &Node, dialect: Dialect) -> Result<Transport> {
    let mut transport = match (url.key.as_str(), dialect) {
        ("httpUrl", _) | (_, Dialect::Codex) => Transport::Http,
        _ => Transport::Auto,
    };
    for (field, named) in types(entry) {
        transport = match named? {
            None => return Err(field.invalid("names a local server, which has no `url`")),
            Some(_) if url.key == "httpUrl" => Transport::Http,
            // VS Code falls back to HTTP+SSE.
            Some(Transport::Http) if dialect == Dialect::VsCode => Transport::Auto,
            Some(named) => named,
        };
    }
    Ok(transport)
}

/// The transports in `type` and its aliases, of which the last wins. `None` is a local server.
fn types(entry: &Node) -> impl Iterator<Item = (&Node, Result<Option<Transport>>)> {
    ["transportType", "transport", "type"].into_iter().filter_map(|key| {
        let field = entry.get(key)?;
        let named = match field.text().ok()?.trim().to_ascii_lowercase().as_str() {
            "stdio" | "local" => Ok(None),
            "remote" => Ok(Some(Transport::Auto)),
            "http" | "streamable-http" | "streamable_http" | "streamablehttp" => {
                Ok(Some(Transport::Http))
            }
            "sse" => Ok(Some(Transport::Sse)),
            _ => Err(field.invalid(r#"takes one of "stdio", "http", "sse""#)),
        };
        Some((field, named))
    })
}
