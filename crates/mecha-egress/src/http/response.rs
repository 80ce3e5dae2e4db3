//! Responses: the origin's, and the proxy's own.

use std::io;
use std::time::Duration;

use httparse::{EMPTY_HEADER, ParserConfig, Status};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};

use super::head;
use crate::relay;

/// Closing with input unread resets the connection, and the client may lose its answer.
pub(super) const LINGER_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) struct Response {
    pub(crate) status: u16,
    pub(super) head: Vec<u8>,
}

/// The head to pass on. It tells the client not to use the connection again.
pub(crate) fn rewrite(received: &[u8]) -> io::Result<Response> {
    let mut headers = [EMPTY_HEADER; head::MAX_HEADERS];
    let mut response = httparse::Response::new(&mut headers);
    let parsed = ParserConfig::default()
        .allow_spaces_after_header_name_in_responses(true)
        .allow_obsolete_multiline_headers_in_responses(true)
        .parse_response(&mut response, received);
    let (Ok(Status::Complete(_)), Some(minor_version), Some(status)) =
        (parsed, response.version, response.code)
    else {
        return Err(io::Error::other("the answer is not HTTP/1"));
    };
    let reason = response.reason.unwrap_or_default();
    let mut head = format!("HTTP/1.{minor_version} {status} {reason}\r\n").into_bytes();
    for header in response.headers.iter().filter(|header| !head::is_hop_by_hop(header)) {
        head::push(&mut head, header);
    }
    if status >= 200 {
        head.extend(b"Connection: close\r\n");
    }
    head.extend(b"\r\n");
    Ok(Response { status, head })
}

/// The reason is in the status line too, which is all that most clients show of a failed CONNECT.
pub(super) fn failure(status: u16, reason: &str) -> String {
    let reason = format!("mecha: {}", reason.replace(|c| !matches!(c, ' '..='~'), "?"));
    format!(
        "HTTP/1.1 {status} {reason}\r\nContent-Type: text/plain\r\nContent-Length: {}\r\n\
         Connection: close\r\n\r\n{reason}\n",
        reason.len() + 1
    )
}

/// Answers with an error, and ends the connection.
pub(crate) async fn fail(
    client: &mut (impl AsyncRead + AsyncWrite + Unpin),
    status: u16,
    reason: &str,
) -> io::Result<()> {
    client.write_all(failure(status, reason).as_bytes()).await?;
    client.shutdown().await?;
    tokio::time::timeout(LINGER_TIMEOUT, relay::discard(client)).await?
}
