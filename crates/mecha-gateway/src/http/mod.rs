//! Many clients over HTTP: Streamable HTTP in both eras, and the older HTTP+SSE.

mod auth;
mod bearer;
mod budget;
mod config;
mod connections;
mod cors;
mod keep_alive;
mod people;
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

use std::convert::Infallible;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join_all, maybe_done};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

pub use self::config::{Access, HttpConfig, HttpLimits};
use self::connections::Slot;
use self::state::State;
use crate::gateway::Gateway;

/// The most that a request's line and headers may hold.
const MAX_HEAD_BYTES: usize = 64 << 10;
/// How long the last errors may take to be written after the drain.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

impl Gateway {
    /// Serves `/mcp`, `/sse`, `/healthz` and `/status` on `listener`, then shuts the registry down.
    ///
    /// When `stop` resolves, nothing more is accepted, and the requests in flight get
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
        let mut connections = JoinSet::new();
        tokio::select! {
            () = stop => {}
            never = accept(&state, listener, &mut connections) => match never {},
            never = state.sweep() => match never {},
        }
        drain(&state, connections).await;
        Ok(())
    }
}

async fn accept(state: &Arc<State>, listener: TcpListener, tasks: &mut JoinSet<()>) -> Infallible {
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
    let service = service_fn(|request| async {
        Ok::<_, Infallible>(route::route(&state, &slot, local, peer.ip(), request).await)
    });
    let serving = async {
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(state.config.limits.read_timeout);
        http.max_buf_size(MAX_HEAD_BYTES);
        let ended = {
            let io = TokioIo::new(socket::with_write_timeout(&mut stream, &state));
            let mut connection = pin!(http.serve_connection(io, service));
            tokio::select! {
                biased;
                ended = &mut connection => ended,
                () = state.stopped() => {
                    // Half a request from an anonymous client must not delay the drain.
                    if !slot.is_authenticated() {
                        return;
                    }
                    connection.as_mut().graceful_shutdown();
                    connection.await
                }
            }
        };
        match ended {
            Err(error) if !error.is_parse() => tracing::debug!("a connection ended: {error}"),
            _ if state.is_stopping() => {}
            _ => socket::linger(stream).await,
        }
    };
    tokio::select! {
        biased;
        () = serving => {}
        () = slot.evicted() => {}
    }
}

async fn drain(state: &State, mut connections: JoinSet<()>) {
    state.stopping.send_replace(true);
    let sessions = state.all_sessions();
    let mut finished = pin!(maybe_done(async {
        join_all(sessions.iter().map(|session| async {
            session.drain().await;
            session.close();
        }))
        .await;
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
