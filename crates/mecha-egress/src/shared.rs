//! What a server's connections and look-ups share, and the decisions that need it.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use mecha_state::lock;

use crate::address::{self, LOCALHOST};
use crate::answers::{Answers, Lookup};
use crate::budget::Share;
use crate::refusal::{Cause, Refusal};
use crate::report::{Observer, Reporter};
use crate::resolve::Resolver;
use crate::route::{self, Route};
use crate::target::{Host, Target};
use crate::upstream::Upstreams;
use crate::{Interceptor, Rules, machine};

/// One toward the server and one toward the origin.
pub(crate) const DESCRIPTORS_PER_CONNECTION: u64 = 2;
const MAX_CONNECTIONS: u64 = 256;

pub(crate) struct Shared {
    /// Only the user's answer to a question adds to them.
    rules: Mutex<Arc<Rules>>,
    pub(crate) upstreams: Upstreams,
    pub(crate) resolver: Resolver,
    pub(crate) reporter: Reporter,
    pub(crate) descriptors: Share,
    pub(crate) interceptor: OnceLock<Arc<dyn Interceptor>>,
    answers: Mutex<Answers>,
}

impl Shared {
    pub(crate) fn new(
        server: &str,
        rules: Rules,
        upstreams: Upstreams,
        observer: Observer,
    ) -> Self {
        Self {
            rules: Mutex::new(rules.into()),
            upstreams,
            resolver: Resolver::new(),
            reporter: Reporter::new(server, observer),
            descriptors: Share::new(MAX_CONNECTIONS * DESCRIPTORS_PER_CONNECTION),
            interceptor: OnceLock::new(),
            answers: Mutex::default(),
        }
    }

    pub(crate) fn rules(&self) -> Arc<Rules> {
        lock(&self.rules).clone()
    }

    /// The route to a `target` that the server has named.
    pub(crate) async fn decide(
        &self,
        target: &Target,
        is_tunnel: bool,
    ) -> Result<Route<'_>, Cause> {
        let upstream = self.upstreams.pick(target, is_tunnel);
        route::decide(&self.rules(), target, upstream, &self.resolver).await
    }

    /// Whether the user, if they can be asked, allows more. The connection is then judged anew.
    pub(crate) async fn ask(&self, refusal: &Refusal) -> bool {
        let handler = self.reporter.handler.get().filter(|it| it.may_ask());
        let Some(handler) = handler.filter(|_| refusal.cause == Cause::Host) else { return false };
        self.reporter.connecting(&refusal.target.host);
        let Some(Ok(more)) = handler.ask(refusal).await.map(|it| Rules::parse(&it)) else {
            return false;
        };
        let mut rules = lock(&self.rules);
        *rules = rules.with(more).into();
        true
    }

    pub(crate) fn answers(&self) -> MutexGuard<'_, Answers> {
        lock(&self.answers)
    }

    /// The route for a connection to `dialled`: that of the first of `names` that may lead there, or
    /// else of the address itself.
    pub(crate) fn route_to(
        &self,
        dialled: SocketAddr,
        names: Vec<Lookup>,
    ) -> Result<(Target, Route<'_>), Refusal> {
        let check = |Lookup { host, mut resolved }| {
            let target = Target { host, port: dialled.port() };
            // Inside, every address seems to answer, so the server will not try the name's others.
            resolved.sort_by_key(|address| *address != dialled.ip());
            // Unconfined, this program would not use the proxy, which seldom leads to a database.
            let is_internal =
                resolved.contains(&dialled.ip()) && address::restricted(dialled.ip()).is_some();
            let upstream = self.upstreams.pick(&target, true).filter(|_| !is_internal);
            let resolved = Some(resolved).filter(|addresses| !addresses.is_empty());
            let resolved = resolved.ok_or_else(|| io::ErrorKind::NotFound.into());
            match route::check(&self.rules(), &target, upstream, resolved) {
                Ok(route) => Ok((target, route)),
                Err(cause) => Err(Refusal { target, cause }),
            }
        };
        if LOCALHOST.contains(&dialled.ip()) {
            return check(Lookup { host: Host::localhost(), resolved: LOCALHOST.to_vec() });
        }
        let mut first_refusal = None;
        for name in names {
            match check(name) {
                Ok(passed) => return Ok(passed),
                Err(refusal) => first_refusal = first_refusal.or(Some(refusal)),
            }
        }
        let literal = Lookup { host: Host::Address(dialled.ip()), resolved: vec![dialled.ip()] };
        check(literal).map_err(|refusal| first_refusal.unwrap_or(refusal))
    }

    /// Checks a host that the server names inside a connection. `peer` is the origin's address and
    /// port, unless an upstream proxy chose them.
    pub(crate) fn check_name(&self, named: &Target, peer: Option<SocketAddr>) -> Result<(), Cause> {
        if !self.rules().allows(named) {
            return Err(Cause::Host);
        }
        // Or `*` would open every site on an internal host that one full name leads to.
        let Some(peer) = peer else { return Ok(()) };
        let (address, there) = (peer.ip(), Target { port: peer.port(), ..named.clone() });
        self.rules()
            .restricted(&there, address)
            .map_or(Ok(()), |kind| Err(Cause::Address(address, kind)))
    }

    /// Reports a connection that the kernel refused, since no entry has its port.
    pub(crate) fn report_closed_port(&self, dialled: SocketAddr) {
        // A server may be waiting for a child of its own to listen. That is no denial.
        if dialled.ip().is_loopback() && !machine::listens_on(dialled.port()) {
            return;
        }
        let names = self.answers().of(dialled.ip());
        if let Err(refusal) = self.route_to(dialled, names) {
            self.reporter.refused(&refusal);
        }
    }
}
