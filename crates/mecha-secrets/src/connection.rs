//! One connection of the server's, and the one to the origin that it stands for. Each ends with the
//! other.

use std::io::{self, Cursor};
use std::pin::pin;
use std::sync::OnceLock;
use std::time::Duration;

use hyper::body::{Body, Incoming};
use hyper::client::conn::http1::{self as client, SendRequest};
use hyper::header::{CONNECTION, HeaderValue, UPGRADE};
use hyper::server::conn::http1 as server;
use hyper::service::service_fn;
use hyper::upgrade::{self, OnUpgrade};
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use mecha_egress::{Intercepted, Transport};
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::sync::Mutex;
use tokio::time::timeout;

use crate::reply::{self, ReplyBody};
use crate::request::{Refusal, Rewriter, has_token};
use crate::{Swapper, websocket};

/// The one protocol that is offered to either side. A client that prefers HTTP/2 falls back to it.
pub(crate) const HTTP_1: &[u8] = b"http/1.1";
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(30);

trait Io: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

pub(crate) async fn serve(swapper: &Swapper, connection: Intercepted) -> io::Result<()> {
    let Intercepted { destination, mut opening, client, origin, transport } = connection;
    opening.extend(client.buffer());
    let (from_client, to_client) = client.into_inner().into_split();
    let client = tokio::io::join(Cursor::new(opening).chain(from_client), to_client);
    let (client, origin): (Box<dyn Io>, io::Result<Box<dyn Io>>) = match transport {
        Transport::Loopback | Transport::Cleartext => (Box::new(client), Ok(Box::new(origin))),
        Transport::Tls => {
            let name = ServerName::try_from(destination.host()).map_err(io::Error::other)?;
            let accept = swapper.authority.acceptor(destination.host())?.accept(client);
            let both = async { tokio::join!(accept, swapper.connector.connect(name, origin)) };
            let (client, origin) = timeout(HANDSHAKE_TIMEOUT, both).await?;
            let client = client.inspect_err(|error| {
                if error.get_ref().is_some_and(|cause| cause.is::<rustls::Error>()) {
                    swapper.warnings.give(&format!(
                        "its TLS to {destination} failed ({error}); a client that has its own list \
                         of CAs, or speaks only HTTP/2, needs --env in place of --secret"
                    ));
                }
            });
            (Box::new(client?), origin.map(|origin| Box::new(origin) as _))
        }
    };
    let grants = swapper.grants.iter().filter(|grant| destination.is_in(&grant.hosts)).collect();
    let warnings = &swapper.warnings;
    let rewriter = Rewriter { destination: &destination, transport, grants, warnings };
    relay(swapper, rewriter, client, origin).await.map_err(io::Error::other)
}

async fn relay(
    swapper: &Swapper,
    rewriter: Rewriter<'_>,
    client: Box<dyn Io>,
    origin: io::Result<Box<dyn Io>>,
) -> hyper::Result<()> {
    let (sender, origin) = match origin {
        Ok(origin) => {
            let mut builder = client::Builder::new();
            let (sender, origin) =
                builder.preserve_header_case(true).handshake(TokioIo::new(origin)).await?;
            (Ok(Mutex::new(sender)), Some(origin.with_upgrades()))
        }
        Err(error) => (Err(error), None),
    };
    let origin_ended = async {
        match origin {
            Some(origin) => drop(origin.await),
            None => std::future::pending().await,
        }
    };
    let exchange = Exchange { swapper, rewriter, sender, upgrades: Default::default() };
    let serving = server::Builder::new()
        .preserve_header_case(true)
        .auto_date_header(false)
        .serve_connection(TokioIo::new(client), service_fn(|request| exchange.answer(request)));
    let mut serving = pin!(serving.with_upgrades());
    tokio::select! {
        biased;
        served = &mut serving => served?,
        () = origin_ended => {
            // That would add `Connection: close` to the reply which agrees to an upgrade.
            if exchange.upgrades[0].get().is_none() {
                serving.as_mut().graceful_shutdown();
            }
            serving.await?;
        }
    }
    if let [Some(client), Some(origin)] = exchange.upgrades.each_ref().map(|it| it.get().cloned()) {
        let (client, origin) = (TokioIo::new(client.await?), TokioIo::new(origin.await?));
        if let Err(error) = websocket::join(client, origin, &swapper.scrubber).await {
            tracing::debug!("a server's WebSocket failed: {error}");
        }
    }
    Ok(())
}

/// Passes requests on, one at a time.
struct Exchange<'a> {
    swapper: &'a Swapper,
    rewriter: Rewriter<'a>,
    /// The way to the origin, or why its TLS failed.
    sender: io::Result<Mutex<SendRequest<Incoming>>>,
    /// The server's side once it asks for a WebSocket, and the origin's once that agrees.
    upgrades: [OnceLock<OnUpgrade>; 2],
}

impl Exchange<'_> {
    /// An error closes the connection with no reply, as the origin has, so that a client tries again.
    async fn answer(&self, mut request: Request<Incoming>) -> hyper::Result<Response<ReplyBody>> {
        let destination = self.rewriter.destination;
        let bad_gateway = |reason| Ok(self.refuse((StatusCode::BAD_GATEWAY, reason)));
        let mut sender = match &self.sender {
            Ok(sender) => sender.lock().await,
            Err(error) => return bad_gateway(format!("TLS to {destination} failed: {error}")),
        };
        let client_upgrade = request.extensions_mut().remove::<OnUpgrade>();
        let (mut head, body) = request.into_parts();
        if let Err(refusal) = self.rewriter.rewrite(&mut head, !body.is_end_stream()) {
            return Ok(self.refuse(refusal));
        }
        let client_upgrade = client_upgrade.filter(|_| head.headers.contains_key(UPGRADE));
        let asks_to_upgrade = client_upgrade.is_some_and(|it| self.upgrades[0].set(it).is_ok());
        let is_last = asks_to_upgrade || has_token(&head.headers, CONNECTION, "close");
        sender.ready().await?;
        let mut reply = sender.send_request(Request::from_parts(head, body)).await?;
        let origin_upgrade =
            (reply.status() == StatusCode::SWITCHING_PROTOCOLS).then(|| upgrade::on(&mut reply));
        let scrubbed = match origin_upgrade {
            Some(_) if !asks_to_upgrade => Err("it switches to another protocol"),
            _ => reply::scrubbed(reply, &self.swapper.scrubber),
        };
        let mut reply = match scrubbed {
            Ok(reply) => reply,
            Err(why) => {
                return bad_gateway(format!(
                    "a reply from {destination} could hide a secret: {why}"
                ));
            }
        };
        if let Some(origin_upgrade) = origin_upgrade {
            self.upgrades[1].get_or_init(|| origin_upgrade);
        } else if is_last {
            reply.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        Ok(reply)
    }

    fn refuse(&self, refusal: Refusal) -> Response<ReplyBody> {
        self.swapper.warnings.give(&format!("a request failed: {}", refusal.1));
        reply::refusal(refusal)
    }
}
