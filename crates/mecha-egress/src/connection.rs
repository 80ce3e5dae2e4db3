//! One connection, from its first byte to its last.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::dial::dial;
use crate::http::request::{self, Intent, Request};
use crate::http::{exchange, head, response};
use crate::refusal::{Cause, Refusal};
use crate::report::{Report, Reporter};
use crate::resolve::Resolver;
use crate::route::{self, Route};
use crate::target::{Host, Target};
use crate::upstream::Upstreams;
use crate::{Rules, relay};

const HEAD_TIMEOUT: Duration = Duration::from_secs(30);

/// What a server's connections share.
pub(crate) struct Shared {
    pub(crate) rules: Rules,
    pub(crate) upstreams: Upstreams,
    pub(crate) resolver: Resolver,
    pub(crate) reporter: Reporter,
}

impl Shared {
    pub(crate) async fn handle(self: Arc<Self>, client: TcpStream, forwarded: Option<u16>) {
        let _only_slower = client.set_nodelay(true);
        let (client, report) = (BufReader::new(client), self.reporter.begin());
        let ended = match forwarded {
            Some(port) => self.forward(client, port, report).await,
            None => self.proxy(client, report).await,
        };
        if let Err(error) = ended {
            tracing::debug!("a connection through the proxy failed: {error}");
        }
    }

    async fn forward(
        &self,
        client: BufReader<TcpStream>,
        port: u16,
        report: Report<'_>,
    ) -> io::Result<()> {
        let target = Target { host: Host::localhost(), port };
        let Ok(route) = self.authorize(&target, &Intent::Tunnel, report).await else {
            return Ok(());
        };
        relay::join(client, dial(route, &target, true, &self.resolver).await?).await
    }

    async fn proxy(&self, mut client: BufReader<TcpStream>, report: Report<'_>) -> io::Result<()> {
        let Request { target, intent } = match read_request(&mut client).await {
            Ok(request) => request,
            Err((status, reason)) => {
                report.send(false);
                return response::fail(&mut client, status, &reason).await;
            }
        };
        let route = match self.authorize(&target, &intent, report).await {
            Ok(route) => route,
            Err(refusal) => return response::fail(&mut client, 403, &refusal.to_string()).await,
        };
        let upstream = if let Route::Through(upstream) = route { Some(upstream) } else { None };
        let origin = match dial(route, &target, intent.is_tunnel(), &self.resolver).await {
            Ok(origin) => origin,
            Err(error) => {
                let reason = format!("{target} is allowed, but could not be reached: {error}");
                return response::fail(&mut client, 502, &reason).await;
            }
        };
        if let Intent::Plain(plain) = intent {
            return exchange::run(client, origin, &plain.head(&target, upstream), plain.body).await;
        }
        client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n").await?;
        relay::join(client, origin).await
    }

    async fn authorize(
        &self,
        target: &Target,
        intent: &Intent,
        mut report: Report<'_>,
    ) -> Result<Route<'_>, Refusal> {
        report.target = Some(target.clone());
        let decision = match intent {
            Intent::Unsupported(reason) if self.rules.allows(target) => Err(Cause::Request(reason)),
            Intent::Unsupported(_) => Err(Cause::Host),
            Intent::Tunnel | Intent::Plain(_) => {
                let upstream = self.upstreams.pick(target, intent.is_tunnel());
                route::decide(&self.rules, target, upstream, &self.resolver).await
            }
        };
        report.send(decision.is_ok());
        let decision = decision.map_err(|cause| Refusal { target: target.clone(), cause });
        decision.inspect_err(|refusal| self.reporter.log(refusal))
    }
}

/// The request, or the status and reason to answer with.
async fn read_request(client: &mut BufReader<TcpStream>) -> Result<Request, (u16, String)> {
    let late = |_| (408, format!("no request arrived within {} seconds", HEAD_TIMEOUT.as_secs()));
    let head = timeout(HEAD_TIMEOUT, head::read(client)).await.map_err(late)?;
    let head = head.map_err(|error| (400, error.to_string()))?;
    request::parse(&head).map_err(|reason| (400, reason.to_owned()))
}
