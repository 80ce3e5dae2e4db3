//! Checking the host of every HTTP/1 request on a connection.

use std::io;
use std::sync::Mutex;

use httparse::{EMPTY_HEADER, Status};
use mecha_state::lock;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::oneshot;

use super::{Check, Claim, in_time, require};
use crate::http::body::Body;
use crate::http::head;
use crate::target::{Host, Target};

/// HTTP/2 without TLS starts so. Its names are compressed, and are not read.
const HTTP2_PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\n";
const MALFORMED: &str = "the server's HTTP request is malformed, unfinished or too long";

/// Whether some origin might take `line` for the start of a request.
pub(super) fn is_request_line(line: &[u8]) -> bool {
    // Origins differ on what separates the words.
    let words = line.split(|byte| !byte.is_ascii_graphic()).filter(|word| !word.is_empty());
    match Vec::from_iter(words)[..] {
        // HTTP/0.9 has no version.
        [_method, url] if url.windows(3).any(|three| three == b"://") => true,
        [_method, .., version] => version.to_ascii_uppercase().starts_with(b"HTTP/"),
        _ => false,
    }
}

/// Passes requests on until the connection ends or switches to another protocol. The start of the
/// first, `sent`, has been passed on already.
pub(super) async fn copy_requests(
    mut sent: &[u8],
    from: &mut (impl AsyncBufRead + Unpin),
    to: &mut (impl AsyncWrite + Unpin),
    check: &impl Check,
    next_reply: &NextReply,
) -> io::Result<()> {
    let mut is_first = true;
    while !from.fill_buf().await?.is_empty() {
        let head = in_time(async { head::read(&mut sent.chain(&mut *from)).await.ok() }).await;
        let request =
            head.as_deref().ok_or(MALFORMED).and_then(|head| Request::parse(head, is_first));
        let Request { claims, body, switch } = match request {
            Ok(request) => request,
            Err(reason) => return require(check, Claim::Unreadable(reason)),
        };
        is_first = false;
        claims.into_iter().try_for_each(|claim| require(check, claim))?;
        let reply = matches!(switch, Switch::OnStatus(_)).then(|| next_reply.subscribe());
        to.write_all(&head.unwrap_or_default()[std::mem::take(&mut sent).len()..]).await?;
        body.copy(from, to).await?;
        match (switch, reply) {
            (Switch::Now, _) => break,
            (Switch::OnStatus(wanted), Some(reply)) if !from.fill_buf().await?.is_empty() => {
                let status = in_time(async { reply.await.ok() }).await;
                if status.is_some_and(|status| status.starts_with(wanted)) {
                    break;
                }
            }
            _ => {}
        }
    }
    Ok(())
}

struct Request {
    claims: Vec<Claim>,
    body: Body,
    switch: Switch,
}

/// When what follows a request is no longer HTTP/1.
enum Switch {
    Never,
    Now,
    /// If the reply's status starts with these digits.
    OnStatus(&'static [u8]),
}

impl Request {
    fn parse(head: &[u8], is_first: bool) -> Result<Self, &'static str> {
        if head == HTTP2_PREFACE {
            return Ok(Self {
                claims: vec![Claim::Nothing],
                body: Body::Absent,
                switch: Switch::Now,
            });
        }
        if head.trim_ascii().is_empty() {
            return Ok(Self { claims: Vec::new(), body: Body::Absent, switch: Switch::Never });
        }
        let mut headers = vec![EMPTY_HEADER; head::MAX_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        let (Ok(Status::Complete(_)), Some(method), Some(url), Some(minor_version)) =
            (request.parse(head), request.method, request.path, request.version)
        else {
            return Err(MALFORMED);
        };
        let values = |name: &'static str| {
            let named = request.headers.iter().filter(move |it| it.name.eq_ignore_ascii_case(name));
            named.map(|header| header.value).filter(|value| !value.is_empty())
        };
        let in_url = url_target(method, url)?;
        let port = in_url.as_ref().map(|target| target.port);
        let mut claims = Vec::from_iter(in_url.map(|target| Claim::Host(target.host, port)));
        for value in values("host") {
            let (host, _) = Host::parse_with_port(&String::from_utf8_lossy(value))
                .map_err(|_| "the server's HTTP request has no valid host in its Host header")?;
            claims.push(Claim::Host(host, port));
        }
        claims.push(Claim::Nothing);
        let switch = match values("upgrade").next() {
            // After another request, a 200 could be the reply to that one.
            _ if method == "CONNECT" && is_first => Switch::OnStatus(b"2"),
            Some(_) => Switch::OnStatus(b"101"),
            None => Switch::Never,
        };
        Ok(Self { claims, body: Body::of(request.headers, minor_version)?, switch })
    }
}

/// The host and port in a request's line, unless that has only a path.
fn url_target(method: &str, url: &str) -> Result<Option<Target>, &'static str> {
    if url.starts_with('/') || url == "*" {
        return Ok(None);
    }
    let (scheme, rest) = if method == "CONNECT" {
        ("https", url)
    } else {
        url.split_once("://").ok_or(MALFORMED)?
    };
    let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
    let default_port = if scheme.eq_ignore_ascii_case("https") { 443 } else { 80 };
    Target::parse(authority, default_port).map(Some).map_err(|_| MALFORMED)
}

/// Tells the side that sends requests the status that the origin's next bytes begin with.
#[derive(Default)]
pub(crate) struct NextReply {
    waiting: Mutex<Option<oneshot::Sender<[u8; 3]>>>,
    is_closed: bool,
}

impl NextReply {
    pub(crate) fn closed() -> Self {
        Self { is_closed: true, ..Self::default() }
    }

    pub(crate) fn offer(&self, bytes: &[u8]) {
        let waiting = lock(&self.waiting).take();
        if let (Some(waiting), Some(&[_, b' ', a, b, c, ..])) =
            (waiting, bytes.strip_prefix(b"HTTP/1."))
        {
            let _gone = waiting.send([a, b, c]);
        }
    }

    fn subscribe(&self) -> oneshot::Receiver<[u8; 3]> {
        let (sender, receiver) = oneshot::channel();
        *lock(&self.waiting) = (!self.is_closed).then_some(sender);
        receiver
    }
}
