//! A server's allowlist. It runs in the launcher, on sockets that a backend has opened inside the
//! server's network namespace with `mecha_jail::network`.

use std::os::fd::OwnedFd;

use mecha_egress::{Connection, Proxy, Sockets};
use mecha_env::HostEnv;

use crate::{Events, Exit, Plan, SandboxError};

/// The launcher's side of a server's network.
pub struct Egress {
    proxy: Proxy,
    sockets: Sockets,
    /// The ports to listen on inside.
    pub ports: Vec<u16>,
}

impl Egress {
    /// For `plan`. It fails if the user's own proxy cannot be used.
    pub fn new(plan: &Plan, env: &HostEnv, events: &Events) -> Result<Self, SandboxError> {
        let (server, events) = (plan.server.clone(), events.clone());
        let observer = Box::new(move |Connection { host, port, allowed }| {
            events.emit(&server, mecha_state::events::egress(host, port, allowed))
        });
        let allowed = &plan.details.allowed_hosts;
        let proxy =
            Proxy::new(&plan.server, allowed.rules.clone(), allowed.proxy_port, env, observer);
        let mut proxy = proxy.map_err(|error| SandboxError::confinement(error.to_string()))?;
        if let Some(interceptor) = allowed.interceptor.clone() {
            proxy.intercept(interceptor);
        }
        if let Some(denials) = &plan.details.denials {
            proxy.report_to(Box::new(denials.clone()), env);
        }
        Ok(Self { proxy, sockets: Sockets::default(), ports: allowed.ports() })
    }

    /// Takes the sockets that were opened inside.
    pub fn attach(&mut self, sockets: Vec<OwnedFd>) -> Result<(), SandboxError> {
        let failed =
            |why| SandboxError::confinement(format!("its network could not be made: {why}"));
        // The kernel drops those that would take this process over its limit.
        if sockets.len() < self.ports.len() {
            return Err(failed("too many files are open".to_owned()));
        }
        self.sockets = Sockets::new(sockets).map_err(|error| failed(error.to_string()))?;
        Ok(())
    }

    /// Serves the server until it has `ended`.
    pub async fn serve_until(self, ended: impl Future<Output = Exit>) -> Exit {
        self.proxy.serve_until(self.sockets, ended).await
    }
}
