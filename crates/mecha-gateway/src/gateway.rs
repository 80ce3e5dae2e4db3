//! What all sessions share.

use std::sync::Arc;

use mecha::config::{Limits, Permissions};
use mecha::registry::{Registry, RegistryConfig, Tenant};

use crate::client::Caller;
use crate::dispatch::Dispatcher;
use crate::features::subscriptions::AllSubscriptions;
use crate::protocol::Era;
use crate::router::SessionRouter;
use crate::sync::next_serial;
use crate::upstream::Servers;
use crate::upstream::in_flight::Scope;

/// A registry of servers, and the means to serve them to clients.
pub struct Gateway {
    pub(crate) registry: Registry,
    pub(crate) router: SessionRouter,
    pub(crate) limits: Limits,
    subscriptions: Arc<AllSubscriptions>,
}

impl Gateway {
    /// A gateway without servers. It takes the place of the config's `host`.
    ///
    /// `limits` bound the client's messages, and each server's lists of prompts and resources.
    pub fn new(mut config: RegistryConfig, limits: Limits) -> Self {
        let router = SessionRouter::new();
        config.host = Some(router.host(Scope::All));
        Self { registry: Registry::new(config), router, limits, subscriptions: Arc::default() }
    }

    /// The servers. Load them here, before or while they are served.
    pub fn registry(&self) -> &Registry {
        &self.registry
    }

    /// The features of a new session. Without a `tenant`, it uses the registry's own instances.
    pub(crate) fn dispatcher(
        &self,
        tenant: Option<Tenant>,
        permissions: Permissions,
    ) -> Arc<Dispatcher> {
        let (key, session) =
            ((tenant, next_serial()), Caller::new(Arc::default(), Era::Session, false));
        let host = self.router.host(Scope::Session(key));
        let registry = self.registry.tenant_session(tenant, Some(session.clone()), host);
        registry.restrict(permissions);
        let servers = Arc::new(Servers {
            key,
            is_transparent: registry.only_server().is_some(),
            fingerprint: registry.fingerprint().into(),
            registry,
            in_flight: self.router.in_flight.clone(),
            limits: self.limits.clone(),
            cache: Default::default(),
        });

        Arc::new(Dispatcher::new(servers, session, &self.subscriptions))
    }
}

#[cfg(test)]
#[tokio::test(start_paused = true)]
async fn a_request_that_was_given_up_counts_against_other_sessions_for_a_while() {
    use crate::upstream::in_flight::CANCEL_GRACE;
    use crate::upstream::{Context, InFlight};

    let gateway = Gateway::new(Default::default(), Default::default());
    let send = |from: &Dispatcher| {
        let caller = Caller::new(from.session.client.clone(), Era::Session, false);
        caller.attach(Arc::default(), Default::default(), &Default::default());
        let request = InFlight::new(Context { servers: &from.servers, caller: &caller });
        request.ctx.host.as_ref().unwrap().sending("a");
        request
    };
    let open = || gateway.dispatcher(None, Permissions::all());
    let (one, two) = (open(), open());
    let routed = || gateway.router.in_flight.find("a", Scope::All, None).ok().map(|(key, _)| key);
    send(&one).finish(&Ok(()));
    let _waiting = send(&two);
    assert_eq!(routed(), Some(two.servers.key));
    drop(send(&one));
    assert_eq!(routed(), None);
    tokio::time::sleep(CANCEL_GRACE).await;
    assert_eq!(routed(), Some(two.servers.key));
}
