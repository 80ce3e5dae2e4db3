//! The limit on open files, which is commonly too low for a few hundred servers.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// A running server takes up to eight, and `serve --http` leaves servers a quarter of the limit.
const PER_SERVER: u64 = 32;

/// Raises the soft limit for this many servers. They inherit it, so it goes no higher than that.
pub(crate) fn raise_limit(servers: usize) {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = PER_SERVER.saturating_mul(servers as u64).min(maximum.unwrap_or(u64::MAX));
    if current.is_some_and(|current| current < wanted)
        && let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum })
    {
        tracing::warn!("the limit on open files could not be raised to {wanted}: {error}");
    }
}
