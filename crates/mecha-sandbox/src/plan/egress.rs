//! The part of a plan that `allow_hosts` makes.

use mecha_config::SandboxConfig;
use mecha_egress::Rules;
use mecha_env::Allowlist;

use crate::SandboxError;

/// Above the ports that the kernel hands out, so that it is in no server's way.
const FIRST_PORT: u16 = 61_080;
/// Each takes two of the descriptors that one frame carries.
const MAX_FORWARDS: usize = mecha_jail::wire::MAX_FDS / 2 - 1;

#[derive(Clone, Debug)]
pub(crate) struct Egress {
    pub(crate) rules: Rules,
    /// Where the proxy listens inside.
    pub(crate) port: u16,
}

impl Egress {
    /// None where no host is allowed, or all are.
    pub(super) fn of(policy: &SandboxConfig) -> Result<Option<Self>, SandboxError> {
        if policy.allow_hosts.is_empty() {
            return Ok(None);
        }
        let rules = Rules::parse(&policy.allow_hosts)
            .map_err(|error| SandboxError::policy(error.to_string()))?;
        let forwarded = rules.forwarded_ports();
        if forwarded.len() > MAX_FORWARDS {
            return Err(SandboxError::policy(format!(
                "more than {MAX_FORWARDS} ports of localhost are allowed, which is the limit"
            )));
        }
        let port =
            (FIRST_PORT..u16::MAX).find(|port| !forwarded.contains(port)).unwrap_or(u16::MAX);
        Ok((!policy.network).then_some(Self { rules, port }))
    }

    /// Every port to listen on inside, the proxy's first.
    pub(crate) fn ports(&self) -> Vec<u16> {
        [self.port].into_iter().chain(self.rules.forwarded_ports()).collect()
    }

    pub(super) fn provide(&self, allowlist: &mut Allowlist<'_>) {
        for name in ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"] {
            allowlist.provide(
                name,
                format!("http://127.0.0.1:{}", self.port),
                "--allow-host: the proxy",
            );
        }
        allowlist.provide("NODE_USE_ENV_PROXY", "1", "--allow-host: makes Node use the proxy");
    }
}
