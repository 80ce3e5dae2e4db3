//! What a server runs on: the plan of a launch, or what is sent to a URL.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStringExt;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use mecha_config::{Credentials, Definition, McpServerConfig, Remote};
use mecha_env::HostEnv;
use mecha_mcp::{McpError, McpErrorKind};
use mecha_sandbox::{Grants, Plan};
use percent_encoding::percent_decode_str;

/// A shorter part of a URL or a header is taken for a word. Errors are redacted more freely, but
/// here a path such as `/search` would blot that word out of every pinned description.
const SHORTEST_KEY: usize = 8;

pub(crate) enum Footing {
    Local(Box<Plan>),
    /// With all that may be a secret in its URL and headers.
    Remote(Vec<OsString>),
}

impl Footing {
    /// That of `server`, if it is remote.
    pub(crate) fn remote(server: &McpServerConfig, env: &HostEnv) -> Option<Self> {
        let remote = server.remote.as_ref()?;
        let variables = remote.headers_from.values().chain(&server.env_expanded);
        let values = variables.filter_map(|name| env.text(name));
        let values = values.chain(remote.headers.values().map(String::as_str)).flat_map(with_parts);
        let decoded =
            keys_in(remote).map(|key| OsString::from_vec(percent_decode_str(key).collect()));
        let secrets = values.chain(keys_in(remote)).map(OsString::from).chain(decoded);
        Some(Self::Remote(secrets.chain(basic(remote).map(OsString::from)).collect()))
    }

    pub(crate) fn plan(&self) -> Option<&Plan> {
        match self {
            Self::Local(plan) => Some(plan),
            Self::Remote(_) => None,
        }
    }

    pub(crate) fn grants(&self, server: &McpServerConfig) -> Grants {
        self.plan().map_or_else(|| Grants::remote(server), |plan| plan.grants)
    }

    /// What the server is given, and might repeat.
    pub(crate) fn secrets(&self) -> Vec<&OsStr> {
        match self {
            Self::Local(plan) => plan.env.granted().collect(),
            Self::Remote(secrets) => secrets.iter().map(OsString::as_os_str).collect(),
        }
    }
}

/// In `Bearer TOKEN` or `id=TOKEN; a=b`, the token is a secret by itself.
fn with_parts(value: &str) -> impl Iterator<Item = &str> {
    value.split([' ', ';', ',', '=']).filter(|part| part.len() >= SHORTEST_KEY).chain([value])
}

/// The parts of the URL, beyond its origin, that may be a key.
fn keys_in(remote: &Remote) -> impl Iterator<Item = &str> {
    let (user, rest) = around_host(remote);
    let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
    let values = query.split(['&', '#']).map(|pair| pair.split_once('=').map_or(pair, |it| it.1));
    let parts = path.split(['/', '#']).chain(values).chain([rest]);
    let user = user.into_iter().flat_map(|user| user.splitn(2, ':'));
    parts.filter(|part| part.len() >= SHORTEST_KEY).chain(user)
}

/// The URL's user and password, as they are sent.
fn basic(remote: &Remote) -> Option<String> {
    let user = around_host(remote).0?;
    let pair = if user.contains(':') { user.to_owned() } else { format!("{user}:") };
    Some(STANDARD.encode(percent_decode_str(&pair).collect::<Vec<_>>()))
}

/// The URL's userinfo, and all that follows its host and port.
fn around_host(remote: &Remote) -> (Option<&str>, &str) {
    let rest = remote.url.split_once("://").map_or("", |(_, rest)| rest);
    let (authority, rest) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
    (authority.rsplit_once('@').map(|(user, _)| user), rest)
}

/// The server as it may be started: with supplied credentials, it gets nothing of the host's.
pub(crate) fn admitted(definition: &Definition) -> Result<McpServerConfig, McpError> {
    let mut server = definition.server.clone();
    if definition.credentials != Credentials::Supplied {
        return Ok(server);
    }
    let remote = server.remote.as_ref();
    let headers = remote.into_iter().flat_map(|remote| remote.headers_from.keys());
    let named = server.env_from.keys().chain(&server.env_expanded).chain(headers).next();
    let login = remote.and_then(|remote| remote.oauth.as_ref()).map(|_| "a stored login");
    let file = server.host_files.first().map(|_| "a file's values");
    if let Some(what) = named.map(String::as_str).or(login).or(file) {
        let label = server.label();
        let cause = format!(
            "server {label:?} has supplied credentials, so {what} cannot come from the host"
        );
        return Err(McpError::new(McpErrorKind::Policy, cause));
    }
    server.env_passthrough.clear();
    Ok(server)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_secrets_wherever_they_are_sent_and_plain_words_are_not() {
        let remote = Some(Remote {
            url: "https://me:pass@tools.example/search/in-the-path?v=2&k=in%2Bthe-query".into(),
            headers: [("Cookie".into(), "id=in-a-cookie; a=b".into())].into(),
            headers_from: [("Authorization".into(), "AUTH".into())].into(),
            ..Default::default()
        });
        let env = [("AUTH", "Bearer in-a-variable")].into_iter().collect();
        let footing =
            Footing::remote(&McpServerConfig { remote, ..Default::default() }, &env).unwrap();
        let is_secret = |text: &str| footing.secrets().contains(&text.as_ref());
        for key in ["pass", "in-the-path", "in+the-query", "in-a-cookie", "in-a-variable"] {
            assert!(is_secret(key), "{key}");
        }
        assert!(is_secret("bWU6cGFzcw=="), "the user and password, as they are sent");
        assert!(!["tools.example", "search", "Bearer"].into_iter().any(is_secret));
    }
}
