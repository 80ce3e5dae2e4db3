//! The checks on a remote server that all formats share.

use super::Result;
use super::tree::{Node, Value};
use crate::{ConfigError, Remote, ValueError, parse_header_name, parse_url};

/// Far more than an HTTP server takes. Each is compared with all the others.
const MAX_HEADERS: usize = 1_024;

/// Checks `text`, the value of `node`.
pub(super) fn url(node: &Node, text: &str) -> Result<String> {
    parse_url(text).map_err(|error| node.invalid(format_args!("takes {}", error.0)))
}

/// A header's value.
pub(super) enum Header {
    Literal(String),
    /// That of this host variable.
    From(String),
}

/// Adds the header that `field` names.
pub(super) fn add_header(remote: &mut Remote, field: &Node, value: Header) -> Result<()> {
    // The key is left out, since the likely mistake is a whole `Name: value` in its place.
    let name = parse_header_name(&field.key).map_err(|error| {
        ConfigError::invalid(field.line, format!("a key of `headers` must be {}", error.0))
    })?;
    if remote.headers.len() + remote.headers_from.len() >= MAX_HEADERS {
        return Err(
            field.invalid(format_args!("is one header more than the limit of {MAX_HEADERS}"))
        );
    }
    if remote.has_header(&name) {
        return Err(field.invalid("is a duplicate: a header's name has no case"));
    }
    match value {
        Header::Literal(text) if text.contains(|c: char| c.is_control() && c != '\t') => {
            return Err(field.invalid("holds a line end or another control character"));
        }
        Header::Literal(text) => remote.headers.insert(name, text),
        Header::From(variable) => remote.headers_from.insert(name, variable),
    };
    Ok(())
}

/// Refuses a login beside a header that would take its place.
pub(super) fn check_login(entry: &Node, remote: &Remote) -> Result<()> {
    match entry.get("oauth") {
        Some(field) if remote.oauth.is_some() && remote.has_header("authorization") => {
            Err(field.invalid("and an `Authorization` header exclude each other"))
        }
        _ => Ok(()),
    }
}

/// Refuses any of `keys` that is set, since it could not be honoured at a URL.
pub(super) fn refuse_local_keys(entry: &Node, keys: &[&str]) -> Result<()> {
    match first_set(entry, keys) {
        Some(field) => Err(field
            .invalid("is for a server that is started here, and this one has a `url`")
            .with_help("remove it; a remote server gets only its URL and its `headers`")),
        None => Ok(()),
    }
}

/// Refuses what only a remote server can use.
pub(super) fn refuse_remote_keys(entry: &Node) -> Result<()> {
    first_set(entry, &["headers", "oauth"]).map_or(Ok(()), |field| Err(needs_url(field)))
}

pub(super) fn needs_url(field: &Node) -> ConfigError {
    field.invalid("is for a remote server, and this one has no `url`")
}

fn first_set<'a>(entry: &'a Node, keys: &[&str]) -> Option<&'a Node> {
    keys.iter().filter_map(|key| entry.get(key)).find(|field| match &field.value {
        Value::List(items) | Value::Table(items) => !items.is_empty(),
        Value::Bool(flag) => *flag,
        _ => true,
    })
}

pub(super) fn scope(item: &Node) -> Result<String> {
    let legal = |c: char| c.is_ascii_graphic() && c != '"' && c != '\\';
    let scope = Some(item.non_empty()?).filter(|scope| scope.chars().all(legal));
    scope.map(str::to_owned).ok_or_else(|| item.invalid("takes one scope, with no space or quote"))
}

pub(super) fn port(text: &str) -> Result<u16, ValueError> {
    text.parse().ok().filter(|port| *port > 0).ok_or(ValueError("a port from 1 to 65535"))
}
