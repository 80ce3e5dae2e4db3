//! Handing the connections to some hosts over to an [`Interceptor`], once they have passed the rules.

use std::fmt;
use std::io;
use std::net::IpAddr;
use std::pin::Pin;
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use mecha_state::lock;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::TcpStream;

use crate::Rules;
use crate::http::head;
use crate::inspect::{self, Claim, NextReply};
use crate::relay::Observed;
use crate::target::{Host, Target};

/// How long to wait for the rest of a TLS hello or a request's head. It may be neither.
const OPENING_TIMEOUT: Duration = Duration::from_secs(5);
const TLS_HANDSHAKE: u8 = 0x16;

/// What speaks HTTP to both the server and the origin, in place of the relay.
pub trait Interceptor: fmt::Debug + Send + Sync {
    /// The hosts whose connections it takes.
    fn hosts(&self) -> &Rules;

    /// Serves one connection to its end.
    fn serve(&self, connection: Intercepted) -> Serving<'_>;
}

/// The future of [`Interceptor::serve`].
pub type Serving<'a> = Pin<Box<dyn Future<Output = io::Result<()>> + Send + 'a>>;

/// An allowed connection, of which nothing has been passed on.
pub struct Intercepted {
    /// The host that the server has named.
    pub destination: Destination,
    /// What was read from `client` already.
    pub opening: Vec<u8>,
    /// The server's side.
    pub client: BufReader<TcpStream>,
    /// The origin's side, or a tunnel to it.
    pub origin: BufReader<TcpStream>,
    /// How the server speaks.
    pub transport: Transport,
}

/// What carries the requests of an [`Intercepted`] connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    /// TLS.
    Tls,
    /// Plain TCP, which leads to the destination itself, on this machine's loopback.
    Loopback,
    /// Any other plain TCP.
    Cleartext,
}

/// A host and port, in their one spelling. It prints as `HOST:PORT`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Destination(pub(crate) Target);

impl Destination {
    /// Reads `HOST[:PORT]`.
    pub fn parse(authority: &str, default_port: u16) -> Option<Self> {
        Target::parse(authority, default_port).ok().map(Self)
    }

    /// The name, or the address without brackets.
    pub fn host(&self) -> String {
        match &self.0.host {
            Host::Name(name) => name.as_str().to_owned(),
            Host::Address(address) => address.to_string(),
        }
    }

    /// The port.
    pub fn port(&self) -> u16 {
        self.0.port
    }

    /// Whether an entry of `rules` has it.
    pub fn is_in(&self, rules: &Rules) -> bool {
        rules.allows(&self.0)
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// What a server has sent first.
#[derive(Default)]
pub(crate) struct Opening {
    pub(crate) bytes: Vec<u8>,
    claim: Option<Claim>,
}

impl Opening {
    /// Reads up to the first claim, unless the origin speaks first. Nothing is passed on.
    pub(crate) async fn read(
        client: &mut BufReader<TcpStream>,
        origin: &mut BufReader<TcpStream>,
    ) -> Self {
        let bytes = Mutex::new(Vec::new());
        let claim = OnceLock::new();
        let read = async {
            let _fails_again = client.fill_buf().await;
            let keep = |read: &[u8]| lock(&bytes).extend(read);
            let mut from = BufReader::new(Observed(client.take(head::MAX_BYTES as u64), keep));
            let stop = |first| {
                claim.get_or_init(|| first);
                false
            };
            let (mut nowhere, no_reply) = (tokio::io::sink(), NextReply::closed());
            let copy = inspect::copy(&mut from, &mut nowhere, &stop, &no_reply);
            let _stopped = tokio::time::timeout(OPENING_TIMEOUT, copy).await;
        };
        tokio::select! {
            biased;
            () = read => {}
            _greeting = origin.fill_buf() => {}
        }
        let bytes = std::mem::take(&mut *lock(&bytes));
        Self { bytes, claim: claim.into_inner() }
    }

    pub(crate) fn is_tls(&self) -> bool {
        self.bytes.first() == Some(&TLS_HANDSHAKE)
    }

    /// The one of `hosts` that it is for, on a connection to `target` at the address `dialled`.
    pub(crate) fn destination(
        &self,
        hosts: &Rules,
        target: &Target,
        dialled: Option<IpAddr>,
    ) -> Option<Target> {
        let meant = match &self.claim {
            _ if self.bytes.is_empty() => return None,
            Some(Claim::Host(host, _)) => vec![host.clone()],
            // A TLS hello cannot name an address. And naming nothing is no way around.
            _ => dialled.map(Host::Address).into_iter().chain([target.host.clone()]).collect(),
        };
        meant.into_iter().map(|host| Target { host, port: target.port }).find(|it| hosts.allows(it))
    }
}
