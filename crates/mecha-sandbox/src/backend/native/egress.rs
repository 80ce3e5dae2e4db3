//! The proxy of a server with `allow_hosts`. It runs in the launcher, on listeners that the helper
//! opened inside the server's network namespace.

use std::convert::Infallible;
use std::io;
use std::os::fd::OwnedFd;

use mecha_egress::{Connection, Proxy};
use mecha_env::HostEnv;
use tokio::net::TcpListener;

use crate::plan::Egress;
use crate::{Events, SandboxError};

pub(super) struct Prepared {
    proxy: Proxy,
    port: u16,
}

impl Prepared {
    pub(super) fn new(
        server: &str,
        egress: &Egress,
        env: &HostEnv,
        events: Events,
    ) -> Result<Self, SandboxError> {
        let name = server.to_owned();
        let observer = move |Connection { host, port, allowed, .. }| {
            events.emit(&name, mecha_state::events::egress(host, port, allowed))
        };
        let proxy = Proxy::new(server, egress.rules.clone(), env, Box::new(observer));
        Ok(Self {
            proxy: proxy.map_err(|error| SandboxError::confinement(error.to_string()))?,
            port: egress.port,
        })
    }

    /// The future that serves `listeners` until it is dropped.
    pub(super) fn serve(
        self,
        listeners: Vec<OwnedFd>,
    ) -> io::Result<impl Future<Output = Infallible> + Send> {
        let listener = |fd: OwnedFd| {
            let listener = std::net::TcpListener::from(fd);
            listener.set_nonblocking(true)?;
            Ok((listener.local_addr()?.port(), TcpListener::from_std(listener)?))
        };
        let all = listeners.into_iter().map(listener).collect::<io::Result<Vec<_>>>()?;
        let (own, forwards): (Vec<_>, Vec<_>) =
            all.into_iter().partition(|(port, _)| *port == self.port);
        let (_, own) = own
            .into_iter()
            .next()
            .ok_or_else(|| io::Error::other("the helper handed out no listener"))?;
        Ok(self.proxy.serve(own, forwards))
    }
}
