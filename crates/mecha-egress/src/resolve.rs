//! Turning a name into addresses.

use std::io;
use std::net::{IpAddr, ToSocketAddrs};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use tokio::sync::{Semaphore, oneshot};

use crate::address::LOCALHOST;
use crate::target::Host;

/// A look-up cannot be cancelled, so those that were given up on count too.
const MAX_LOOKUPS: usize = 32;
/// Under `*`, the server can pick a name that has thousands.
const MAX_ADDRESSES: usize = 32;

pub(crate) trait Resolve {
    async fn resolve(&self, host: &Host, timeout: Duration) -> io::Result<Vec<IpAddr>>;
}

/// The host's resolver.
pub(crate) struct Resolver(Arc<Semaphore>);

impl Resolver {
    pub(crate) fn new() -> Self {
        Self(Arc::new(Semaphore::new(MAX_LOOKUPS)))
    }

    /// On a thread of its own: a runtime that shuts down would wait for one of its pool.
    async fn look_up(&self, name: String) -> io::Result<Vec<IpAddr>> {
        let permit = Arc::clone(&self.0).acquire_owned().await.map_err(io::Error::other)?;
        let (sender, answer) = oneshot::channel();
        thread::Builder::new().name("mecha-resolve".to_owned()).spawn(move || {
            let _unwanted = sender.send((name, 0).to_socket_addrs());
            drop(permit);
        })?;
        let found = answer.await.map_err(io::Error::other)??;
        Ok(found.take(MAX_ADDRESSES).map(|address| address.ip().to_canonical()).collect())
    }
}

impl Resolve for Resolver {
    async fn resolve(&self, host: &Host, timeout: Duration) -> io::Result<Vec<IpAddr>> {
        match host {
            Host::Address(address) => Ok(vec![*address]),
            // These two domains have fixed answers, and are never looked up.
            Host::Name(name) if name.is_within("localhost") => Ok(LOCALHOST.to_vec()),
            Host::Name(name) if name.is_within("invalid") => Err(io::Error::other("no such name")),
            Host::Name(name) => {
                tokio::time::timeout(timeout, self.look_up(name.as_str().to_owned())).await?
            }
        }
    }
}
