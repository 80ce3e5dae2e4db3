//! What a server runs on: the plan of a launch, or what is sent to a URL.

use std::ffi::{OsStr, OsString};

use mecha_config::{Credentials, Definition, McpServerConfig, Remote};
use mecha_env::HostEnv;
use mecha_mcp::{McpError, McpErrorKind};
use mecha_sandbox::{Grants, Plan};

/// A shorter segment of a path, or value in a query, is taken for a word and not for a key.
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
        // Of `Bearer TOKEN`, the token is a secret by itself.
        let with_token = |value: &str| [value, last_word(value)].map(OsString::from);
        let values = values.chain(remote.headers.values().map(String::as_str)).flat_map(with_token);
        Some(Self::Remote(values.chain(keys_in(remote).map(OsString::from)).collect()))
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

fn last_word(value: &str) -> &str {
    value.split_whitespace().next_back().unwrap_or(value)
}

/// The parts of the URL, beyond its origin, that may be a key.
fn keys_in(remote: &Remote) -> impl Iterator<Item = &str> {
    let rest = remote.url.split_once("://").map_or("", |(_, rest)| rest);
    let (authority, rest) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
    let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
    let values = query.split(['&', '#']).map(|pair| pair.split_once('=').map_or(pair, |it| it.1));
    let parts = path.split(['/', '#']).chain(values).chain([rest]);
    let user = authority.rsplit_once('@').into_iter().flat_map(|(user, _)| user.splitn(2, ':'));
    parts.filter(|part| part.len() >= SHORTEST_KEY).chain(user)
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
    if let Some(what) = named.map(String::as_str).or(login) {
        let label = server.label();
        let cause = format!(
            "server {label:?} has supplied credentials, so {what} cannot come from the host"
        );
        return Err(McpError::new(McpErrorKind::Policy, cause));
    }
    server.env_passthrough.clear();
    Ok(server)
}
