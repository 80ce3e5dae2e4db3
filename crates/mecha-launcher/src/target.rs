//! What a config resolves to: the plan of a launch, or the secrets that are sent to a URL.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStringExt;
use std::time::SystemTime;

use mecha_config::{Credentials, Definition, Grants, McpServerConfig};
use mecha_env::{HostEnv, RedactFrom};
use mecha_mcp::{McpError, McpErrorKind};

use crate::sandbox::Plan;

pub(crate) enum ResolvedTarget {
    /// With the time at which it was planned, which is before its launch.
    Local(Box<Plan>, SystemTime),
    /// With all that may be a secret in its URL and headers.
    Remote(Vec<OsString>),
}

impl ResolvedTarget {
    /// It is kept while the server runs, so the bulk of the plan, which only a launch needs, goes.
    pub(crate) fn local(mut plan: Plan) -> Self {
        (plan.mounts, plan.notes, plan.gaps) = Default::default();
        Self::Local(plan.into(), SystemTime::now())
    }

    pub(crate) fn remote(server: &McpServerConfig, env: &HostEnv) -> Self {
        let secrets = RedactFrom::Definitions.secrets(server, env);
        Self::Remote(secrets.into_iter().map(OsString::from_vec).collect())
    }

    pub(crate) fn plan(&self) -> Option<&Plan> {
        match self {
            Self::Local(plan, _) => Some(plan),
            Self::Remote(_) => None,
        }
    }

    pub(crate) fn grants(&self, server: &McpServerConfig) -> Grants {
        self.plan().map_or_else(|| Grants::remote(server), |plan| plan.details.grants)
    }

    /// What the server is given, and might repeat.
    pub(crate) fn secrets(&self) -> Vec<&OsStr> {
        match self {
            Self::Local(plan, _) => plan.details.env.granted().collect(),
            Self::Remote(secrets) => secrets.iter().map(OsString::as_os_str).collect(),
        }
    }
}

/// The server as it may be started: with supplied credentials, it gets nothing of the host's.
pub(crate) fn apply_credential_policy(
    definition: &Definition,
) -> Result<McpServerConfig, McpError> {
    let mut server = definition.server.clone();
    if definition.credentials != Credentials::Supplied {
        return Ok(server);
    }
    let remote = server.remote.as_ref();
    let headers = remote.into_iter().flat_map(|remote| remote.headers_from.keys());
    let secrets = definition.sandbox.secrets.iter().map(|secret| &secret.name);
    let secrets = secrets.filter(|name| remote.is_none() && !server.env.contains_key(*name));
    let named =
        server.env_from.keys().chain(&server.env_expanded).chain(headers).chain(secrets).next();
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
