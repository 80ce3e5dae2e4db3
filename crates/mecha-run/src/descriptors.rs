//! The limit on open files, which is commonly too low for a few hundred servers or connections.

use mecha::sandbox::SandboxConfig;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// A running server takes up to twelve, and `serve --http` leaves servers a quarter of the limit.
const PER_SERVER: u64 = 48;
/// Its 256 connections take two each. All servers' connections get half of the limit, and leave room
/// for another server's.
const PER_SERVER_WITH_HOSTS: u64 = 2048;

/// Raises the soft limit for this many `instances` of each server. They inherit it, so it goes no
/// higher than that.
pub(crate) fn raise_limit<'a>(servers: impl Iterator<Item = &'a SandboxConfig>, instances: usize) {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let needed = |policy: &SandboxConfig| match policy.hosts().is_empty() {
        true => PER_SERVER,
        false => PER_SERVER_WITH_HOSTS,
    };
    let wanted = servers.map(needed).sum::<u64>().saturating_mul(instances as u64);
    let wanted = wanted.min(maximum.unwrap_or(u64::MAX));
    if current.is_some_and(|current| current < wanted)
        && let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum })
    {
        tracing::warn!("the limit on open files could not be raised to {wanted}: {error}");
    }
}
