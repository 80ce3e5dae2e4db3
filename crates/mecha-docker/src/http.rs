//! Requests that do not pass through bollard, which logs bodies: those of a container hold its
//! environment, and `/info` holds the engine's proxy settings.

use std::io;

use serde_json::Value;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::Endpoint;

/// Sends the request `line`, and gives the JSON of a success.
pub(super) async fn json_request(
    endpoint: &Endpoint,
    line: &str,
    body: Option<&Value>,
) -> io::Result<Value> {
    let reply = raw_request(endpoint, line, body).await?;
    let (head, body) =
        reply.split_once("\r\n\r\n").ok_or_else(|| io::Error::other("its answer is not HTTP"))?;
    let json = serde_json::from_str::<Value>(body);
    match head.split(' ').nth(1) {
        Some("200" | "201") => json.map_err(io::Error::other),
        status => {
            let message = json.ok().and_then(|json| Some(json["message"].as_str()?.to_owned()));
            Err(io::Error::other(
                message.unwrap_or_else(|| format!("status {}", status.unwrap_or_default())),
            ))
        }
    }
}

/// The same, but gives the whole reply, whatever its status.
pub(super) async fn raw_request(
    endpoint: &Endpoint,
    line: &str,
    body: Option<&Value>,
) -> io::Result<String> {
    // HTTP/1.0 has no chunks, and its reply ends with the connection.
    let body = body.map(Value::to_string).unwrap_or_default();
    let request = format!(
        "{line} HTTP/1.0\r\nHost: engine\r\nContent-Type: application/json\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    );
    match endpoint {
        Endpoint::Unix(path) => send(tokio::net::UnixStream::connect(path).await?, &request).await,
        Endpoint::Tcp(address) => {
            send(tokio::net::TcpStream::connect(address).await?, &request).await
        }
        Endpoint::Unsupported(_) => Err(io::ErrorKind::Unsupported.into()),
    }
}

async fn send(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    request: &str,
) -> io::Result<String> {
    stream.write_all(request.as_bytes()).await?;
    let mut reply = String::new();
    stream.take(16 << 20).read_to_string(&mut reply).await.map(|_| reply)
}

/// The value of a reply's header.
pub(super) fn header<'r>(reply: &'r str, name: &str) -> Option<&'r str> {
    let head = reply.lines().take_while(|line| !line.is_empty());
    let mut headers = head.filter_map(|line| line.split_once(':'));
    headers.find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, value)| value.trim())
}
