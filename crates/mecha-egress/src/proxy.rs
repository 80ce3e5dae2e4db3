//! Serving one server's sockets for as long as it runs.

use std::convert::Infallible;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use mecha_env::HostEnv;
use tokio::io::ReadBuf;
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::budget::Share;
use crate::shared::{DESCRIPTORS_PER_CONNECTION, Shared};
use crate::sockets::{self, Reset, Sockets};
use crate::upstream::Upstreams;
use crate::{Connection, Interceptor, RefusalHandler, RuleError, Rules, connection, dns};

/// Running out of descriptors leaves a socket ready, so reading again at once would spin.
const BACKOFF: Duration = Duration::from_millis(100);
/// How long what a server sent before it ended may take to be passed on.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_QUERIES: u64 = 32;

/// One server's name server, HTTP proxy and relay.
pub struct Proxy {
    shared: Arc<Shared>,
    port: Option<u16>,
    connections: JoinSet<()>,
    /// Each connection holds a receiver for as long as it has bytes of the server's to pass on.
    sending: watch::Sender<()>,
}

impl Proxy {
    /// For the server named `server`. It speaks HTTP on `port`, and chains through the proxy that
    /// `host_env` names. `observer` is called for each connection, and must not block.
    pub fn new(
        server: &str,
        rules: Rules,
        port: Option<u16>,
        host_env: &HostEnv,
        observer: Box<dyn Fn(Connection) + Send + Sync>,
    ) -> Result<Self, RuleError> {
        // A setting that would never be used is no reason to fail.
        let upstreams = if rules.are_all_loopback() {
            Upstreams::default()
        } else {
            Upstreams::from_env(host_env)?
        };
        let shared = Arc::new(Shared::new(server, rules, upstreams, observer));
        Ok(Self { shared, port, connections: JoinSet::new(), sending: watch::Sender::new(()) })
    }

    /// Hands the connections to the hosts of `interceptor` over to it. A proxy has at most one.
    pub fn intercept(&self, interceptor: Arc<dyn Interceptor>) {
        self.shared.interceptor.get_or_init(|| interceptor);
    }

    /// Tells `handler` of each refusal.
    pub fn report_to(&mut self, handler: Box<dyn RefusalHandler>, host_env: &HostEnv) {
        // A host that the user allows later may lie behind their proxy.
        if let Some(shared) = Arc::get_mut(&mut self.shared).filter(|_| handler.may_ask()) {
            shared.upstreams = Upstreams::from_env(host_env).unwrap_or_default();
        }
        self.shared.reporter.handler.get_or_init(|| handler);
    }

    /// Serves `sockets` until the server has `ended`. Dropping the future ends every connection.
    pub async fn serve_until<T>(mut self, sockets: Sockets, ended: impl Future<Output = T>) -> T {
        let Sockets { mut listeners, dns, mut resets } = sockets;
        let shared = Arc::clone(&self.shared);
        let outcome = tokio::select! {
            outcome = ended => outcome,
            never = self.accept(&mut listeners) => match never {},
            never = answer_queries(&shared, dns) => match never {},
            never = report_resets(&shared, &mut resets) => match never {},
            never = shared.reporter.report_lookups() => match never {},
        };
        self.take_the_rest(listeners, resets);
        let _given_up = timeout(FLUSH_TIMEOUT, self.sending.closed()).await;
        self.connections.shutdown().await;
        shared.reporter.finish();
        outcome
    }

    /// A server may exit right after its last connection was made, or refused. The runtime may not
    /// have noticed that yet, so this asks the kernel.
    fn take_the_rest(&mut self, listeners: Vec<TcpListener>, resets: Vec<UdpSocket>) {
        let mut reset = Reset::default();
        for socket in resets.into_iter().flat_map(UdpSocket::into_std) {
            while let Ok((_, source)) = socket.recv_from(&mut reset) {
                self.shared.report_closed_port(sockets::dialled(&reset, source));
            }
        }
        for listener in listeners.into_iter().flat_map(TcpListener::into_std) {
            while self.shared.descriptors.has_room()
                && let Ok((client, _)) = listener.accept()
                && let Ok(client) = client.set_nonblocking(true).and_then(|()| client.try_into())
            {
                self.spawn(client);
            }
        }
    }

    async fn accept(&mut self, listeners: &mut [TcpListener]) -> Infallible {
        loop {
            self.shared.descriptors.wait_for_room().await;
            match sockets::next(listeners, TcpListener::poll_accept).await {
                Ok((client, _)) => self.spawn(client),
                Err(_) => sleep(BACKOFF).await,
            }
        }
    }

    fn spawn(&mut self, client: TcpStream) {
        while self.connections.try_join_next().is_some() {}
        let (shared, port, sending) =
            (Arc::clone(&self.shared), self.port, self.sending.subscribe());
        let taken = shared.descriptors.take(DESCRIPTORS_PER_CONNECTION);
        self.connections.spawn(async move {
            if let Err(error) = connection::handle(&shared, client, port, sending).await {
                tracing::debug!("a server's connection failed: {error}");
            }
            drop(taken);
        });
    }
}

async fn answer_queries(shared: &Arc<Shared>, mut sockets: Vec<Arc<UdpSocket>>) -> Infallible {
    let read = |socket: &Arc<UdpSocket>, context: &mut Context<'_>| {
        let mut query = [0; dns::MAX_BYTES];
        let mut query = ReadBuf::new(&mut query);
        let client = ready!(socket.poll_recv_from(context, &mut query))?;
        Poll::Ready(std::io::Result::Ok((query.filled().to_vec(), client, Arc::clone(socket))))
    };
    let (descriptors, mut queries) = (Share::new(MAX_QUERIES), JoinSet::new());
    loop {
        descriptors.wait_for_room().await;
        let Ok((query, client, socket)) = sockets::next(&mut sockets, read).await else {
            sleep(BACKOFF).await;
            continue;
        };
        while queries.try_join_next().is_some() {}
        let (shared, taken) = (Arc::clone(shared), descriptors.take(1));
        queries.spawn(async move {
            if let Some(reply) = dns::reply(&shared, &query).await {
                let _client_asks_again = socket.send_to(&reply, client).await;
            }
            drop(taken);
        });
    }
}

async fn report_resets(shared: &Shared, sockets: &mut [UdpSocket]) -> Infallible {
    loop {
        let mut reset = Reset::default();
        let read = |socket: &UdpSocket, context: &mut Context<'_>| {
            socket.poll_recv_from(context, &mut ReadBuf::new(&mut reset))
        };
        match sockets::next(sockets, read).await {
            Ok(source) => shared.report_closed_port(sockets::dialled(&reset, source)),
            Err(_) => sleep(BACKOFF).await,
        }
    }
}
