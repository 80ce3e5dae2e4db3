//! The keys of an `mcpServers` entry that make it a remote server.

use super::expand::Expander;
use super::server::present;
use crate::file::Result;
use crate::file::remote::{self, Header};
use crate::file::tree::{Node, Value};
use crate::{ConfigError, OAuth, Remote, Transport};

/// Where the server of `entry` is, unless it is started here.
pub(super) fn read(entry: &Node, expander: &mut Expander<'_>) -> Result<Option<Remote>> {
    let transport = transport(entry)?;
    let Some(url) = entry.get("url") else {
        return remote::refuse_remote_keys(entry).map(|()| None);
    };
    if entry.get("command").is_some() {
        return Err(url.invalid("and `command` exclude each other"));
    }
    remote::refuse_local_keys(entry, &["args", "cwd", "env"])?;
    let url = remote::url(url, &expander.text(url)?)?;
    let mut remote = Remote { url, transport, ..Default::default() };
    for field in entry.get("headers").map(present).transpose()?.into_iter().flatten() {
        let value = match expander.host_reference(field)? {
            Some(variable) => Header::From(variable),
            None => Header::Literal(expander.scalar(field)?),
        };
        remote::add_header(&mut remote, field, value)?;
    }
    match entry.get("oauth") {
        Some(Node { value: Value::Table(_), line, .. }) => {
            return Err(ConfigError::unsupported(*line, "an object for `oauth`")
                .with_help("write `true`, or give the client's settings in a mecha.toml"));
        }
        Some(field) if field.flag()? && expander.is_literal() => {
            return Err(
                field.invalid("asks for the user's login, which `credentialSource` forbids")
            );
        }
        Some(field) => remote.oauth = field.flag()?.then(OAuth::default),
        None => {}
    }
    remote::check_login(entry, &remote)?;
    Ok(Some(remote))
}

/// What `type` says, or `transport`, which is another name for it.
fn transport(entry: &Node) -> Result<Transport> {
    let mut transport = Transport::Auto;
    for field in ["transport", "type"].into_iter().filter_map(|key| entry.get(key)) {
        let named = match field.text() {
            Ok("stdio" | "local") => None,
            Ok("http" | "streamable-http" | "streamable_http" | "streamableHttp") => {
                Some(Transport::Http)
            }
            Ok("sse") => Some(Transport::Sse),
            Ok(_) => return Err(field.invalid(r#"takes one of "stdio", "http", "sse""#)),
            Err(_) => continue,
        };
        match (named, entry.get("url")) {
            (Some(named), Some(_)) => transport = named,
            (Some(_), None) => return Err(remote::needs_url(field)),
            (None, Some(_)) => {
                return Err(field.invalid("names a local server, which has no `url`"));
            }
            (None, None) => {}
        }
    }
    Ok(transport)
}
