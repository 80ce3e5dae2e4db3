//! Accepting connections.

use std::convert::Infallible;
use std::future::poll_fn;
use std::io;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use mecha_env::HostEnv;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use crate::connection::Shared;
use crate::report::Reporter;
use crate::resolve::Resolver;
use crate::upstream::Upstreams;
use crate::{Connection, RuleError, Rules};

/// Each takes two descriptors, and a process often has 1,024.
const MAX_CONNECTIONS: usize = 256;
/// Running out of descriptors leaves a listener ready, so accepting again at once would spin.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);

/// One server's proxy.
pub struct Proxy(Arc<Shared>);

/// A listener, and the port that it forwards unless it is the proxy's own.
type Listener = (Option<u16>, TcpListener);

impl Proxy {
    /// A proxy for the server named `server`, which chains through the proxy that `host_env` names.
    /// `observer` is called once for each connection, and must not block.
    pub fn new(
        server: &str,
        rules: Rules,
        host_env: &HostEnv,
        observer: Box<dyn Fn(Connection) + Send + Sync>,
    ) -> Result<Self, RuleError> {
        // A setting that would never be used is no reason to fail.
        let upstreams = if rules.are_all_loopback() {
            Upstreams::default()
        } else {
            Upstreams::from_env(host_env)?
        };
        let reporter = Reporter::new(server, observer);
        Ok(Self(Arc::new(Shared { rules, upstreams, resolver: Resolver::new(), reporter })))
    }

    /// Speaks HTTP on `proxy`, and forwards each of `forwards` to its port on this machine's
    /// loopback. Dropping the future ends every connection.
    pub async fn serve(self, proxy: TcpListener, forwards: Vec<(u16, TcpListener)>) -> Infallible {
        let forwards = forwards.into_iter().map(|(port, listener)| (Some(port), listener));
        let mut listeners: Vec<Listener> = forwards.chain([(None, proxy)]).collect();
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                Some(_ended) = connections.join_next() => {}
                accepted = accept(&listeners), if connections.len() < MAX_CONNECTIONS => match accepted {
                    Ok((forwarded, client)) => {
                        connections.spawn(Arc::clone(&self.0).handle(client, forwarded));
                    }
                    Err(error) => {
                        tracing::debug!("the proxy could not accept a connection: {error}");
                        tokio::time::sleep(ACCEPT_BACKOFF).await;
                    }
                },
            }
            // So that a busy listener cannot starve the others.
            listeners.rotate_left(1);
        }
    }
}

async fn accept(listeners: &[Listener]) -> io::Result<(Option<u16>, TcpStream)> {
    poll_fn(|context| {
        let mut polled = listeners.iter().map(|(forwarded, listener)| {
            listener.poll_accept(context).map_ok(|(client, _)| (*forwarded, client))
        });
        polled.find(Poll::is_ready).unwrap_or(Poll::Pending)
    })
    .await
}
