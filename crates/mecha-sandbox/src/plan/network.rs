//! The part of a plan that `allow_hosts` and `network` make.

use std::sync::Arc;

use mecha_config::SandboxConfig;
use mecha_egress::{Interceptor, Rules};
use mecha_env::{Allowlist, HostEnv, PROXY_VARIABLES};

use crate::SandboxError;

/// Above the ports that the kernel hands out, so that it is in no server's way.
const FIRST_PROXY_PORT: u16 = 61_080;
/// Each has a listener, and all of the sandbox's sockets travel in one frame.
const MAX_PORTS: usize = mecha_jail::wire::MAX_FDS - 8;

/// It is empty where no host is allowed, and where all are.
#[derive(Clone, Debug, Default)]
pub(crate) struct AllowedHosts {
    pub(crate) rules: Rules,
    /// Where the HTTP proxy listens inside, if a host is allowed.
    pub(crate) proxy_port: Option<u16>,
    /// What swaps its stand-ins, once it is being started.
    pub(crate) interceptor: Option<Arc<dyn Interceptor>>,
    /// The user may be asked for a host, which takes a listener to hold the connection.
    pub(crate) asks: bool,
}

impl AllowedHosts {
    pub(super) fn of(policy: &SandboxConfig) -> Result<Self, SandboxError> {
        let rules = Rules::parse(&policy.hosts())
            .map_err(|error| SandboxError::policy(error.to_string()))?;
        let ports = rules.ports();
        if ports.len() > MAX_PORTS {
            return Err(SandboxError::policy(format!(
                "the allowed hosts have more than {MAX_PORTS} different ports, which is the limit"
            )));
        }
        if ports.is_empty() || policy.network {
            return Ok(Self::default());
        }
        Ok(Self {
            rules,
            proxy_port: (FIRST_PROXY_PORT..u16::MAX).find(|port| !ports.contains(port)),
            interceptor: None,
            asks: false,
        })
    }

    /// Every port to listen on inside.
    pub(crate) fn ports(&self) -> Vec<u16> {
        let ports = self.rules.ports();
        let has_room = self.asks && ports.len() + 2 <= MAX_PORTS;
        let held = [80, 443].into_iter().filter(|port| has_room && !ports.contains(port));
        self.proxy_port.into_iter().chain(held).chain(ports.clone()).collect()
    }

    pub(super) fn provide(&self, allowlist: &mut Allowlist<'_>) {
        let Some(port) = self.proxy_port else { return };
        for name in ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"] {
            allowlist.provide(name, format!("http://127.0.0.1:{port}"), "--allow-host: the proxy");
        }
        allowlist.provide("NODE_USE_ENV_PROXY", "1", "--allow-host: makes Node use the proxy");
    }
}

/// Gives a server with `--network` the user's proxy. Returns a note if a variable had to be left out.
pub(super) fn provide_users_proxy(host: &HostEnv, allowlist: &mut Allowlist<'_>) -> Option<String> {
    let set = PROXY_VARIABLES.into_iter().filter_map(|name| Some((name, host.text(name)?)));
    let (with_login, plain): (Vec<_>, Vec<_>) = set.partition(|(_, value)| value.contains('@'));
    for (name, value) in plain {
        allowlist.provide(name, value, "--network: your proxy");
    }
    let left_out = with_login.into_iter().filter(|(name, _)| !allowlist.is_named(name));
    let flags: Vec<_> = left_out.map(|(name, _)| format!("--env {name}")).collect();
    (!flags.is_empty()).then(|| {
        format!(
            "your proxy's URL holds a login, so the server does not get it; {} would pass it",
            flags.join(" ")
        )
    })
}
