//! The keys of a `[servers.NAME]` table that make it a remote server.

use super::value::{self, Source};
use crate::file::Result;
use crate::file::location::Location;
use crate::file::remote::{self, Header};
use crate::file::tree::{Node, Value};
use crate::{HostFile, OAuth, RedirectUri, Remote, Transport};

const LOCAL_KEYS: &[&str] = &["args", "cwd", "env", "env_passthrough", "sandbox"];
pub(super) const OAUTH_KEYS: &[&str] = &[
    "client_id",
    "client_secret",
    "client_metadata_url",
    "scopes",
    "callback_port",
    "redirect_uri",
    "issuer",
];

/// Where the server of `table` is, unless it is started here. Adds to `files` those that it
/// takes values from.
pub(super) fn read(
    table: &Node,
    location: &Location,
    files: &mut Vec<HostFile>,
) -> Result<Option<Remote>> {
    let mut remote = Remote::default();
    for field in table.fields_of("headers")? {
        let value = match value::read(field, location)? {
            Source::Literal(text) => Header::Literal(text),
            Source::Variable(variable) => Header::From(variable),
            Source::File(file) => Header::Literal(value::take(file, files)),
        };
        remote::add_header(&mut remote, field, value)?;
    }
    remote.oauth = table.get("oauth").map(|it| oauth(it, location, files)).transpose()?.flatten();
    let url = table.get("url");
    if let Some(field) = table.get("transport") {
        remote.transport = match (field.one_of(&["auto", "stdio", "http", "sse"])?, url) {
            ("stdio", Some(_)) => return Err(field.invalid("is \"stdio\", which has no `url`")),
            ("http" | "sse", None) => return Err(remote::needs_url(field)),
            ("http", _) => Transport::Http,
            ("sse", _) => Transport::Sse,
            _ => Transport::Auto,
        };
    }
    let Some(url) = url else { return remote::refuse_remote_keys(table).map(|()| None) };
    remote.url = remote::url(url, url.text()?)?;
    remote::refuse_local_keys(table, LOCAL_KEYS)?;
    remote::check_login(table, &remote)?;
    Ok(Some(remote))
}

fn oauth(node: &Node, location: &Location, files: &mut Vec<HostFile>) -> Result<Option<OAuth>> {
    let mut oauth = OAuth::default();
    let fields = match node.value {
        Value::Bool(asked) => return Ok(asked.then_some(oauth)),
        Value::Table(_) => node.fields()?,
        _ => return Err(node.wrong_type("true, false or a table")),
    };
    for field in fields {
        match field.key.as_str() {
            "client_id" => oauth.client_id = Some(field.non_empty()?.to_owned()),
            "client_secret" => match value::read(field, location)? {
                Source::Literal(text) => oauth.client_secret = Some(text),
                Source::Variable(variable) => oauth.client_secret_from = Some(variable),
                Source::File(file) => oauth.client_secret = Some(value::take(file, files)),
            },
            "client_metadata_url" => {
                oauth.client_metadata_url = Some(remote::url(field, field.text()?)?);
            }
            "scopes" => oauth.scopes = field.list(remote::scope)?,
            "callback_port" => oauth.callback_port = Some(field.parse(remote::port)?),
            "redirect_uri" => {
                let port = field.parse(|text| RedirectUri::parse(text).map(|uri| uri.port))?;
                if port.is_some() && node.get("callback_port").is_some() {
                    return Err(field.invalid("has a port, and so excludes `callback_port`"));
                }
                oauth.redirect_uri = Some(field.text()?.to_owned());
            }
            "issuer" => oauth.issuer = Some(remote::url(field, field.text()?)?),
            _ => return Err(super::unknown(field, OAUTH_KEYS)),
        }
    }
    match node.get("client_secret") {
        Some(secret) if oauth.client_id.is_none() => Err(secret.invalid("needs a `client_id`")),
        _ => Ok(Some(oauth)),
    }
}
