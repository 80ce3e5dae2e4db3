//! Checking the host names in what a server sends, since many sites may share one address.
//!
//! Nothing waits for the server to speak, and bytes are passed on until they show TLS or HTTP. So
//! any other protocol works whoever speaks first, and sending slowly hides no name.

mod http;
#[cfg(test)]
mod tests;

use std::cell::OnceCell;
use std::io;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use rustls::server::Acceptor;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncWrite, AsyncWriteExt};

pub(crate) use self::http::NextReply;
use crate::http::head;
use crate::relay;
use crate::target::Host;

const NO_HELLO: &str = "the server's TLS hello is malformed, unfinished or older than TLS 1.2";

/// What a TLS hello, an HTTP request or another opening says about its host.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Claim {
    Nothing,
    /// With a port where the request is one for a proxy.
    Host(Host, Option<u16>),
    /// It is TLS or HTTP, and cannot be checked for this reason.
    Unreadable(&'static str),
}

pub(crate) trait Check {
    /// Whether the bytes that make this claim may be sent.
    fn passes(&self, claim: Claim) -> bool;

    /// The origin has sent something.
    fn in_use(&self) {}
}

impl<F: Fn(Claim) -> bool> Check for F {
    fn passes(&self, claim: Claim) -> bool {
        self(claim)
    }
}

pub(crate) fn is_refusal(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::PermissionDenied
}

/// Copies to the end, or up to the first claim that does not pass.
pub(crate) async fn copy(
    from: &mut (impl AsyncBufRead + Unpin),
    to: &mut (impl AsyncWrite + Unpin),
    check: &impl Check,
    next_reply: &NextReply,
) -> io::Result<()> {
    let mut opening = Opening::default();
    loop {
        let bytes = from.fill_buf().await?;
        let length = bytes.len();
        let Some(protocol) = opening.protocol(bytes) else {
            to.write_all(bytes).await?;
            from.consume(length);
            continue;
        };
        match protocol {
            Protocol::Tls => copy_hello(&opening.seen, from, to, check).await?,
            Protocol::Http => {
                http::copy_requests(&opening.seen, from, to, check, next_reply).await?
            }
            Protocol::Other => require(check, Claim::Nothing)?,
        }
        return relay::copy(from, to).await;
    }
}

fn require(check: &impl Check, claim: Claim) -> io::Result<()> {
    check.passes(claim).then_some(()).ok_or_else(|| io::ErrorKind::PermissionDenied.into())
}

enum Protocol {
    Tls,
    Http,
    Other,
}

/// A connection's first line, as far as it has been passed on.
#[derive(Default)]
struct Opening {
    seen: Vec<u8>,
}

impl Opening {
    /// The protocol, if `next` shows it. If not, `next` is added to what was seen.
    fn protocol(&mut self, next: &[u8]) -> Option<Protocol> {
        const MAX_METHOD: usize = 32;
        const MAX_VERSION: usize = 32;
        if next.is_empty() {
            return Some(Protocol::Other);
        }
        let before = self.seen.len();
        // HTTP servers skip blank lines before a request.
        self.seen.extend(if before == 0 { next.trim_ascii_start() } else { next });
        let line_end = self.seen[before..].iter().position(|byte| *byte == b'\n');
        let line = &self.seen[..line_end.map_or(self.seen.len(), |end| before + end)];
        let after_method = line.iter().take(MAX_METHOD).find(|byte| !byte.is_ascii_graphic());
        let protocol = match self.seen[..] {
            // A record with a hello, or what origins skip before one: a warning, or an empty record.
            [0x14..=0x17, 3, _, _, _, 1, ..] | [0x14..=0x17, 3, _, 0, 0, 0x14..=0x17, ..] => {
                Protocol::Tls
            }
            [0x14..=0x17] | [0x14..=0x17, 3, ..] if self.seen.len() < 6 => return None,
            _ if after_method == Some(&0) => Protocol::Other,
            _ if line_end.is_some() && http::is_request_line(line) => Protocol::Http,
            _ if line_end.is_some() => Protocol::Other,
            _ => {
                // A line that has lost its middle is still too long for a head, and is refused as one.
                let tail = self.seen.len().saturating_sub(MAX_VERSION);
                self.seen.drain(tail.min(head::MAX_BYTES)..tail);
                return None;
            }
        };
        self.seen.truncate(before);
        Some(protocol)
    }
}

/// Reads a TLS hello, of which `sent` has been passed on, and passes the rest on if its name does.
async fn copy_hello(
    sent: &[u8],
    from: &mut (impl AsyncBufRead + Unpin),
    to: &mut (impl AsyncWrite + Unpin),
    check: &impl Check,
) -> io::Result<()> {
    let mut hello = sent.to_vec();
    let read = async {
        let (mut acceptor, mut parsed) = (Acceptor::default(), 0);
        while hello.len() <= head::MAX_BYTES {
            if parsed == hello.len() {
                let bytes = from.fill_buf().await.ok().filter(|bytes| !bytes.is_empty())?;
                let length = bytes.len();
                hello.extend(bytes);
                from.consume(length);
            }
            parsed += acceptor.read_tls(&mut &hello[parsed..]).ok().filter(|count| *count > 0)?;
            if let Some(accepted) = acceptor.accept().ok()? {
                let Some(name) = accepted.client_hello().server_name().map(Host::parse) else {
                    return Some(Claim::Nothing);
                };
                return Some(Claim::Host(name?, None));
            }
        }
        None
    };
    require(check, in_time(read).await.unwrap_or(Claim::Unreadable(NO_HELLO)))?;
    to.write_all(&hello[sent.len()..]).await
}

/// Gives a hello or a head its time to arrive. It starts no timer for one that is there already.
async fn in_time<T>(read: impl Future<Output = Option<T>>) -> Option<T> {
    tokio::select! {
        biased;
        read = read => read,
        () = async { tokio::time::sleep(head::TIMEOUT).await } => None,
    }
}

/// The first host that `bytes` name.
pub(crate) fn first_host(mut bytes: &[u8]) -> Option<Host> {
    let first = OnceCell::new();
    copy_now(&mut bytes, &mut Vec::new(), &|claim| {
        if let Claim::Host(host, _) = claim {
            first.get_or_init(|| host);
        }
        false
    });
    first.into_inner()
}

/// [`copy`] in memory, with an origin that never answers.
pub(crate) fn copy_now(
    from: &mut (impl AsyncBufRead + Unpin),
    to: &mut Vec<u8>,
    check: &impl Check,
) {
    let _refused = now(copy(from, to, check, &NextReply::closed()));
}

/// Memory is always ready, so no runtime is needed.
pub(crate) fn now<T>(future: impl Future<Output = T>) -> Option<T> {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(value) => Some(value),
        Poll::Pending => None,
    }
}
