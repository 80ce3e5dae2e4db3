//! One connection, from its first byte to its last.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::dial::dial;
use crate::http::request::{self, Intent, Request};
use crate::http::{exchange, head, response};
use crate::inspect::{self, Check, Claim};
use crate::intercept::{Destination, Intercepted, Opening, Transport};
use crate::refusal::{Cause, Refusal};
use crate::relay;
use crate::report::Report;
use crate::route::Route;
use crate::shared::Shared;
use crate::target::{Host, Target};

/// How long to wait for the server to say which of an address's names it means.
const NAME_TIMEOUT: Duration = Duration::from_millis(250);

/// Serves a connection to the HTTP proxy's port, or to any other. `sending` is dropped once all that
/// the server sent has been passed on.
pub(crate) async fn handle(
    shared: &Shared,
    client: TcpStream,
    proxy_port: Option<u16>,
    sending: impl Sized,
) -> io::Result<()> {
    let _only_slower = client.set_nodelay(true);
    // Every address is local inside, so this is the one that the server dialled.
    let local = client.local_addr()?;
    let dialled = SocketAddr::new(local.ip().to_canonical(), local.port());
    if dialled.ip().is_loopback() && Some(dialled.port()) == proxy_port {
        proxied(shared, BufReader::new(client), sending).await
    } else {
        direct(shared, BufReader::new(client), dialled, sending).await
    }
}

async fn direct(
    shared: &Shared,
    mut client: BufReader<TcpStream>,
    dialled: SocketAddr,
    sending: impl Sized,
) -> io::Result<()> {
    let mut names = shared.answers().of(dialled.ip());
    // An upstream is asked for a name, and may compare it with the one in the TLS hello.
    if names.len() > 1
        && shared.upstreams.any()
        && let Ok(Ok(first_bytes)) = timeout(NAME_TIMEOUT, client.fill_buf()).await
        && let Some(meant) = inspect::first_host(first_bytes)
    {
        names.sort_by_key(|name| name.host != meant);
    }
    let routed = match shared.route_to(dialled, names) {
        Err(refusal) if shared.ask(&refusal).await => reroute(shared, refusal.target).await,
        // The server has kept the placeholder from before the user allowed this name.
        Ok((target, Route::Unresolved(_))) => reroute(shared, target).await,
        routed => routed,
    };
    let (target, route) = match routed {
        Ok(passed) => passed,
        Err(refusal) => {
            shared.reporter.refused(&refusal);
            return client.get_ref().set_zero_linger();
        }
    };
    let report = shared.reporter.begin(target.clone());
    let is_direct = matches!(route, Route::Direct(_));
    let origin = match dial(route, &target, true, &shared.resolver, &shared.descriptors).await {
        Ok(origin) => origin,
        Err(error) => {
            drop(report);
            shared.reporter.unreachable(&target, &error);
            return client.get_ref().set_zero_linger();
        }
    };
    let peer = is_direct.then(|| origin.get_ref().peer_addr()).transpose()?;
    let check = NameCheck { shared, target, dialled: Some(dialled.ip()), peer, report };
    join(client, origin, check, sending).await
}

async fn reroute(shared: &Shared, target: Target) -> Result<(Target, Route<'_>), Refusal> {
    match shared.decide(&target, true).await {
        Ok(route) => Ok((target, route)),
        Err(cause) => Err(Refusal { target, cause }),
    }
}

async fn proxied(
    shared: &Shared,
    mut client: BufReader<TcpStream>,
    sending: impl Sized,
) -> io::Result<()> {
    let Request { target, intent } = match read_request(&mut client).await {
        Ok(request) => request,
        Err((status, reason)) => {
            shared.reporter.malformed();
            return response::fail(&mut client, status, &reason).await;
        }
    };
    let route = match authorize(shared, &target, &intent).await {
        Ok(route) => route,
        Err(cause) => {
            let refusal = Refusal { target, cause };
            shared.reporter.refused(&refusal);
            return response::fail(&mut client, 403, &refusal.to_string()).await;
        }
    };
    let report = shared.reporter.begin(target.clone());
    let upstream = if let Route::Through(upstream) = route { Some(upstream) } else { None };
    let dialled = dial(route, &target, intent.is_tunnel(), &shared.resolver, &shared.descriptors);
    let origin = match dialled.await {
        Ok(origin) => origin,
        Err(error) => {
            drop(report);
            let reason = format!("{target} is allowed, but could not be reached: {error}");
            return response::fail(&mut client, 502, &reason).await;
        }
    };
    if let Intent::Plain(plain) = intent {
        drop(report);
        let opening = plain.head(&target, upstream);
        let interceptor = shared.interceptor.get().filter(|it| it.hosts().allows(&target));
        let Some(interceptor) = interceptor.filter(|_| upstream.is_none()) else {
            return exchange::run(client, origin, &opening, plain.body).await;
        };
        let is_loopback = origin.get_ref().peer_addr()?.ip().is_loopback();
        let transport = if is_loopback { Transport::Loopback } else { Transport::Cleartext };
        let destination = Destination(target);
        let connection = Intercepted { destination, opening, client, origin, transport };
        return interceptor.serve(connection).await;
    }
    client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n").await?;
    let peer = upstream.is_none().then(|| origin.get_ref().peer_addr()).transpose()?;
    let check = NameCheck { shared, target, dialled: None, peer, report };
    join(client, origin, check, sending).await
}

/// Relays a connection, unless it opens with the name of a host that is intercepted.
async fn join(
    mut client: BufReader<TcpStream>,
    mut origin: BufReader<TcpStream>,
    check: NameCheck<'_>,
    sending: impl Sized,
) -> io::Result<()> {
    let interceptor = check.shared.interceptor.get();
    let Some(interceptor) =
        interceptor.filter(|it| it.hosts().ports().contains(&check.target.port))
    else {
        return relay::join(Vec::new(), client, origin, &check, sending).await;
    };
    let opening = Box::pin(Opening::read(&mut client, &mut origin)).await;
    let Some(named) = opening.destination(interceptor.hosts(), &check.target, check.dialled) else {
        return relay::join(opening.bytes, client, origin, &check, sending).await;
    };
    if !check.passes(Claim::Host(named.host.clone(), None)) {
        return client.get_ref().set_zero_linger();
    }
    let transport = match check.peer {
        _ if opening.is_tls() => Transport::Tls,
        // Without TLS, only the address shows that the host which is named is the one that listens.
        Some(peer) if peer.ip().is_loopback() && check.is_own(&named) => Transport::Loopback,
        _ => Transport::Cleartext,
    };
    let (destination, opening) = (Destination(named), opening.bytes);
    interceptor.serve(Intercepted { destination, opening, client, origin, transport }).await
}

/// The request, or the status and reason to answer with.
async fn read_request(client: &mut BufReader<TcpStream>) -> Result<Request, (u16, String)> {
    let late = |_| (408, format!("no request arrived within {} seconds", head::TIMEOUT.as_secs()));
    let head = timeout(head::TIMEOUT, head::read(client)).await.map_err(late)?;
    let head = head.map_err(|error| (400, error.to_string()))?;
    request::parse(&head).map_err(|reason| (400, reason.to_owned()))
}

async fn authorize<'a>(
    shared: &'a Shared,
    target: &Target,
    intent: &Intent,
) -> Result<Route<'a>, Cause> {
    match intent {
        Intent::Unsupported(reason) if shared.rules().allows(target) => Err(Cause::Request(reason)),
        Intent::Unsupported(_) => Err(Cause::Host),
        Intent::Tunnel | Intent::Plain(_) => {
            if !shared.rules().allows(target) {
                shared.ask(&Refusal { target: target.clone(), cause: Cause::Host }).await;
            }
            shared.decide(target, intent.is_tunnel()).await
        }
    }
}

/// Checks the hosts that the server names inside a connection to `target`.
struct NameCheck<'a> {
    shared: &'a Shared,
    target: Target,
    dialled: Option<IpAddr>,
    peer: Option<SocketAddr>,
    report: Report<'a>,
}

impl NameCheck<'_> {
    /// Whether `named` is the connection's own target, by name or by address.
    fn is_own(&self, named: &Target) -> bool {
        let addresses = self.dialled.into_iter().chain(self.peer.map(|peer| peer.ip()));
        let mut hosts = addresses.map(Host::Address).chain([self.target.host.clone()]);
        named.port == self.target.port && hosts.any(|host| host == named.host)
    }
}

impl Check for NameCheck<'_> {
    fn passes(&self, claim: Claim) -> bool {
        let (named, checked) = match claim {
            Claim::Nothing => (None, Ok(())),
            Claim::Unreadable(reason) => (None, Err(Cause::Request(reason))),
            Claim::Host(host, port) => {
                match (Target { host, port: port.unwrap_or(self.target.port) }) {
                    named if self.is_own(&named) => (None, Ok(())),
                    named => {
                        let checked = self.shared.check_name(&named, self.peer);
                        (Some(named), checked)
                    }
                }
            }
        };
        let Err(cause) = checked else {
            self.report.send(named.as_ref());
            return true;
        };
        self.report
            .refuse(&Refusal { target: named.unwrap_or_else(|| self.target.clone()), cause });
        false
    }

    fn in_use(&self) {
        self.report.send(None);
    }
}
