//! Starting a version that nobody has approved: it reaches no host, and nothing that it writes is kept.

use std::collections::BTreeSet;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use mecha::config::{Definition, Pin};
use mecha::env::inert_line;
use mecha::pin::take_pinned;
use mecha::sandbox::{EventKind, Events};
use mecha_env::HostEnv;
use mecha_sandbox::host::Caller;

use super::candidate::Candidate;
use crate::failure::Failure;

/// The one host of a trial's allowlist, so that it has a proxy to see what is asked for. This name
/// is reserved, and never exists.
const NO_HOST: &str = "upgrade.invalid";
const MAX_HOSTS: usize = 20;

pub(super) struct Trial {
    /// What the version in use lists: its pin, or else what a trial of it gave.
    pub(super) old: Option<Pin>,
    pub(super) new: Result<Pin, Failure>,
    /// The hosts that the new version was refused.
    pub(super) hosts: Vec<String>,
    /// The version in use fails a trial too, as does one that is no MCP server.
    old_fails: bool,
    has_network: bool,
}

impl Trial {
    pub(super) async fn run(Candidate { old, new, has_old, .. }: &Candidate, here: &Path) -> Self {
        let has_network = new.sandbox.network || !new.sandbox.hosts().is_empty();
        let (new, hosts) = start(new, here).await;
        let tries_old = *has_old && (old.pin.is_none() || new.is_err());
        let tried = if tries_old { Some(start(old, here).await.0) } else { None };
        let old_fails = matches!(tried, Some(Err(_)));
        let old = old.pin.clone().or(tried.and_then(Result::ok));
        Self { old, new, hosts, old_fails, has_network }
    }

    /// Whether it may have failed for want of the network that it is granted.
    pub(super) fn needs_network(&self) -> bool {
        self.new.is_err() && self.has_network && !self.hosts.is_empty()
    }

    /// Why the new version failed, unless that may be the trial's doing.
    pub(super) fn failure(&self) -> Option<Failure> {
        self.new.as_ref().err().filter(|_| !self.old_fails && !self.needs_network()).cloned()
    }
}

async fn start(definition: &Definition, here: &Path) -> (Result<Pin, Failure>, Vec<String>) {
    let mut closed = definition.clone();
    let policy = &mut closed.sandbox;
    (policy.ephemeral, policy.discard_writes, policy.network) = (true, true, false);
    policy.allow_hosts = vec![NO_HOST.into()];
    for secret in &mut policy.secrets {
        secret.host = NO_HOST.into();
    }
    // What is sent to a granted socket, such as a database's, cannot be taken back.
    let caller = Caller::find(&HostEnv::current(), policy);
    for paths in [&mut policy.ro, &mut policy.rw] {
        paths.retain(|path| {
            !caller.expand(path, here).metadata().is_ok_and(|it| it.file_type().is_socket())
        });
    }
    let (events, mut stream) = Events::stream();
    let pin = take_pinned(&closed, here, &events).await;
    let host = |kind| match kind {
        EventKind::Egress { host, port: 0 | 80 | 443, .. } => Some(inert_line(&host)),
        EventKind::Egress { host, port, .. } => Some(inert_line(&format!("{host}:{port}"))),
        _ => None,
    };
    let hosts = std::iter::from_fn(|| stream.try_next()).filter_map(|event| host(event.kind));
    let hosts = hosts.collect::<BTreeSet<_>>().into_iter().take(MAX_HOSTS).collect();
    (pin.map_err(Failure::from), hosts)
}
