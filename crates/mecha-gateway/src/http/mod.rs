//! Many clients over HTTP: Streamable HTTP in both eras, and the older HTTP+SSE.

mod auth;
mod bearer;
mod budget;
mod config;
mod connections;
mod cors;
mod health;
mod keep_alive;
mod people;
mod probes;
mod quota;
mod reply;
mod request;
mod response;
mod route;
mod sessions;
mod socket;
mod sse;
mod state;
mod stateless;
mod streamable;
mod tls;

use std::convert::Infallible;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{join_all, maybe_done};
use hyper::header::{CONNECTION, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

pub use self::config::{Access, HttpConfig, HttpLimits};
use self::connections::Slot;
pub use self::health::Health;
use self::state::State;
use self::tls::Stream;
pub use self::tls::Tls;
use crate::gateway::Gateway;

/// The most that a request's line and headers may hold.
const MAX_HEAD_BYTES: usize = 64 << 10;
/// How long the last errors may take to be written after the drain.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);
/// How long a connection stays open in a drain for a request that may be on its way.
const IDLE_TIMEOUT: Duration = Duration::from_millis(500);
/// How long the rest of a refused request is read and discarded, outside a drain.
const LINGER_TIMEOUT: Duration = Duration::from_secs(2);

impl Gateway {
    /// Serves `/mcp`, `/sse`, `/healthz`, `/readyz` and `/status` on `listener`, then shuts the
    /// registry down.
    ///
    /// When `stop` resolves, `/readyz` fails. After [`drain_delay`](HttpLimits::drain_delay), new
    /// requests are refused with 503, and those in flight get
    /// [`drain_timeout`](HttpLimits::drain_timeout) to end. It fails only at the start, on a config
    /// that does not pass [`HttpConfig::check`].
    ///
    /// ```no_run
    /// use mecha_gateway::{Access, Gateway, HttpConfig, Token};
    ///
    /// # async fn run(gateway: Gateway) -> Result<(), Box<dyn std::error::Error>> {
    /// let token = Token::new(&std::env::var("MCP_TOKEN")?).ok_or("not a token")?;
    /// let config = HttpConfig { access: Access::Tokens(vec![token]), ..Default::default() };
    /// let listener = tokio::net::TcpListener::bind("127.0.0.1:8080").await?;
    /// gateway.serve_http(listener, config, std::future::pending()).await?;
    /// # Ok(())
    /// # }
    /// ```
    pub async fn serve_http(
        self,
        listener: TcpListener,
        config: HttpConfig,
        stop: impl Future<Output = ()>,
    ) -> io::Result<()> {
        if let Err(error) = listener.local_addr().and_then(|bound| config.check(bound)) {
            self.registry.shutdown().await;
            return Err(error);
        }
        let state = Arc::new(State::new(self, config));
        let weak = Arc::downgrade(&state);
        let sessions = move || weak.upgrade().map_or(0, |state| state.sessions.all().len());
        state.config.health.count_sessions_by(Box::new(sessions));
        let stop = async {
            stop.await;
            state.leaving.store(true, Ordering::Relaxed);
            sleep(state.config.limits.drain_delay).await;
        };
        let mut connections = JoinSet::new();
        tokio::select! {
            () = stop => {}
            never = accept(&state, &listener, &mut connections) => match never {},
            never = state.sweep() => match never {},
        }
        drain(&state, listener, connections).await;
        Ok(())
    }
}

async fn accept(state: &Arc<State>, listener: &TcpListener, tasks: &mut JoinSet<()>) -> Infallible {
    let mut is_failing = false;
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                is_failing = false;
                while tasks.try_join_next().is_some() {}
                tasks.spawn(serve_connection(state.clone(), stream, state.connections.accept()));
                // So that the new connection can send its token before a flood evicts it.
                tokio::task::yield_now().await;
            }
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                if !std::mem::replace(&mut is_failing, true) {
                    tracing::warn!("cannot accept a connection: {error}");
                }
                sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

async fn serve_connection(state: Arc<State>, mut stream: TcpStream, slot: Slot) {
    let (Ok(local), Ok(peer)) = (stream.local_addr(), stream.peer_addr()) else { return };
    let _only_slower_without = stream.set_nodelay(true);
    let is_routing = AtomicBool::new(false);
    let service = service_fn(|request| async {
        is_routing.store(true, Ordering::Relaxed);
        let mut response = route::route(&state, &slot, local, peer.ip(), request).await;
        is_routing.store(false, Ordering::Relaxed);
        // So that the client's next request goes to another gateway, and never meets a close.
        if state.is_leaving() {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        Ok::<_, Infallible>(response)
    });
    let closing = || async {
        state.stopped().await;
        sleep(IDLE_TIMEOUT).await;
    };
    let serving = async {
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(state.config.limits.read_timeout);
        http.max_buf_size(MAX_HEAD_BYTES);
        let has_replied = 'connection: {
            let io = tokio::select! {
                biased;
                io = secured(&state, &mut stream) => io,
                () = closing() => return,
            };
            let io = match io {
                Ok(io) => TokioIo::new(io),
                Err(error) => {
                    tracing::debug!("a TLS handshake failed: {error}");
                    break 'connection error.kind() != io::ErrorKind::TimedOut;
                }
            };
            let mut connection = pin!(http.serve_connection(io, service));
            let ended = tokio::select! {
                biased;
                ended = &mut connection => ended,
                () = closing() => {
                    // Half a request from an anonymous client must not delay the drain.
                    if !slot.is_authenticated() && !is_routing.load(Ordering::Relaxed) {
                        return;
                    }
                    connection.as_mut().graceful_shutdown();
                    connection.await
                }
            };
            let ended = ended.inspect_err(|error| tracing::debug!("a connection ended: {error}"));
            ended.err().is_none_or(|error| error.is_parse())
        };
        if has_replied {
            let limit = if state.is_stopping() { IDLE_TIMEOUT } else { LINGER_TIMEOUT };
            socket::linger(stream, limit).await;
        }
    };
    tokio::select! {
        biased;
        () = serving => {}
        () = slot.evicted() => {}
    }
}

/// The stream that HTTP is spoken on. Until then, the connection counts as an anonymous one.
async fn secured<'a>(
    state: &'a State,
    stream: &'a mut TcpStream,
) -> io::Result<Box<dyn Stream + 'a>> {
    let io = socket::with_write_timeout(stream, state);
    match &state.config.tls {
        // Boxed, so that a connection without TLS does not pay for its size.
        Some(tls) => timeout(state.config.limits.read_timeout, Box::pin(tls.accept(io))).await?,
        None => Ok(Box::new(io)),
    }
}

async fn drain(state: &Arc<State>, listener: TcpListener, mut connections: JoinSet<()>) {
    state.stopping.send_replace(true);
    let sessions = state.all_sessions();
    let mut finished = pin!(maybe_done(async {
        let drained = join_all(sessions.iter().map(|session| async {
            session.drain().await;
            session.close();
        }));
        // New requests are told that nothing was sent, and probes that this is a drain.
        tokio::select! {
            _ = drained => {}
            never = accept(state, &listener, &mut connections) => match never {},
        }
        // Closing the listener would reset those that the kernel has accepted.
        while let Some(Ok((stream, _))) = listener.accept().now_or_never() {
            connections.spawn(serve_connection(state.clone(), stream, state.connections.accept()));
        }
        drop(listener);
        while connections.join_next().await.is_some() {}
    }));
    let limit = state.config.limits.drain_timeout;
    if timeout(limit, &mut finished).await.is_err() {
        tracing::warn!("requests that outlasted {limit:?} (drain_timeout) are cut off");
    }
    // This fails the calls that are left, and their clients are told.
    state.gateway.registry.shutdown().await;
    let _the_rest_is_dropped = timeout(FLUSH_TIMEOUT, &mut finished).await;
    sessions.iter().for_each(|session| session.close());
}
