//! A remote server's config, checked, and the secrets in it.

use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use mecha_config::{McpServerConfig, Remote, Transport, parse_url};
use mecha_env::{HostEnv, RedactFrom, Redactor, basic_credentials, inert_line};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use url::Url;

use super::{Authorizer, web};
use crate::{McpError, McpErrorKind};

/// Headers that frame a request or name a session.
const RESERVED: [&str; 4] =
    ["content-length", "transfer-encoding", "mcp-session-id", "last-event-id"];

/// More than any server takes, and far less than a header map holds.
const MAX_HEADERS: usize = 256;

/// A remote server's URL with the values of its headers.
#[derive(Clone)]
pub struct Endpoint {
    /// Without userinfo, which is among the `headers`.
    pub(super) url: Url,
    pub(super) headers: HeaderMap,
    pub(super) transport: Transport,
    pub(super) client: reqwest::Client,
    pub(super) authorizer: Option<Arc<dyn Authorizer>>,
    pub(super) redactor: Redactor,
}

impl Endpoint {
    /// Checks `server.remote` and takes its headers' values from `env`. It connects to nothing.
    pub fn resolve(server: &McpServerConfig, env: &HostEnv) -> Result<Self, McpError> {
        let refuse = |why: String| {
            let label = inert_line(server.label());
            McpError::new(McpErrorKind::Policy, format!("server {label:?} {why}"))
        };
        let (remote, mut url) = checked(server).map_err(|why| refuse(why.into()))?;
        if let Some(why) = server.host_files.iter().find_map(|file| file.error.as_ref()) {
            return Err(refuse(format!("lacks a value: {why}")));
        }
        let mut headers = headers(remote, env).map_err(refuse)?;
        let mut redactor = Redactor::default();
        // The URL may be spelled in one way in the config, and in another on the wire.
        let secrets =
            [RedactFrom::Errors.secrets(server, env), RedactFrom::Errors.in_url(url.as_str())];
        secrets.iter().flatten().for_each(|secret| redactor.add(secret));
        if let Some(basic) = take_userinfo(&mut url) {
            headers.entry(AUTHORIZATION).or_insert(basic);
        }

        // So that a host which never answers is unreachable, and not taken for a silent server.
        let timeout = web::CONNECT_TIMEOUT.min(server.startup_timeout / 2);
        let client = web::finish(web::builder(env)?.connect_timeout(timeout))?;
        Ok(Self { url, headers, transport: remote.transport, client, authorizer: None, redactor })
    }

    /// Takes bearer tokens from `authorizer`.
    #[must_use]
    pub fn with_authorizer(mut self, authorizer: Arc<dyn Authorizer>) -> Self {
        self.authorizer = Some(authorizer);
        self
    }

    /// All of the URL that may be shown.
    pub(super) fn origin(&self) -> String {
        self.url.origin().ascii_serialization()
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Endpoint").field("origin", &self.origin()).finish_non_exhaustive()
    }
}

fn checked(server: &McpServerConfig) -> Result<(&Remote, Url), &'static str> {
    let remote = server.remote.as_ref().ok_or("has no url")?;
    if !server.command.is_empty() {
        return Err("has both a command and a url; keep one");
    }
    if server.sandbox {
        return Err("requires a sandbox, but it runs elsewhere and cannot be confined");
    }
    // Where sites share a front end, that header would take the token to another.
    if remote.oauth.is_some() && remote.has_header("host") {
        return Err("has both `oauth` and a `Host` header, but a login is for one URL; keep one");
    }
    let url = parse_url(&remote.url).ok().and_then(|url| Url::parse(&url).ok());
    let mut url = url.ok_or("has a url that is not http:// or https:// with an ASCII host")?;
    url.set_fragment(None);
    Ok((remote, url))
}

fn headers(remote: &Remote, env: &HostEnv) -> Result<HeaderMap, String> {
    if remote.headers.len() + remote.headers_from.len() > MAX_HEADERS {
        return Err(format!("has more than {MAX_HEADERS} headers"));
    }
    let mut headers = HeaderMap::new();
    for (name, variable) in &remote.headers_from {
        let name = header_name(name)?;
        let value = env.get(variable).ok_or_else(|| {
            let variable = inert_line(variable.split('=').next().unwrap_or_default());
            format!("takes the header {name} from the host variable {variable}, which is not set")
        })?;
        headers.insert(&name, header_value(&name, value.as_bytes())?);
    }
    for (name, value) in &remote.headers {
        let name = header_name(name)?;
        headers.insert(&name, header_value(&name, value.as_bytes())?);
    }
    Ok(headers)
}

/// A bad name is not shown: it may be a whole header line, with its value.
fn header_name(name: &str) -> Result<HeaderName, String> {
    match HeaderName::try_from(name) {
        Ok(name) if RESERVED.contains(&name.as_str()) => {
            Err(format!("sets the header {name}, which belongs to the transport; remove it"))
        }
        Ok(name) => Ok(name),
        Err(_) => Err("has a header whose name is empty or holds a space, `:` or the like".into()),
    }
}

fn header_value(name: &HeaderName, value: &[u8]) -> Result<HeaderValue, String> {
    secret_value(value.trim_ascii())
        .ok_or_else(|| format!("has a control character in the value of the header {name}"))
}

/// A header's value that no `Debug` shows.
pub(super) fn secret_value(value: &[u8]) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_bytes(value).ok()?;
    value.set_sensitive(true);
    Some(value)
}

/// Turns the URL's user and password into the value of `Authorization`.
fn take_userinfo(url: &mut Url) -> Option<HeaderValue> {
    let (user, password) = (url.username(), url.password().unwrap_or_default());
    if user.is_empty() && password.is_empty() {
        return None;
    }
    let pair = basic_credentials(user, password);
    remove_userinfo(url);
    secret_value(format!("Basic {}", STANDARD.encode(pair)).as_bytes())
}

pub(super) fn remove_userinfo(url: &mut Url) {
    let _has_no_host = url.set_username("").and(url.set_password(None));
}
