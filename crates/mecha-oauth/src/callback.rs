//! The loopback listener that the browser returns to (RFC 8252 section 7.3).

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::time::Duration;

use mecha_mcp::McpError;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use url::form_urlencoded;

use crate::record::Secret;

const MAX_HEAD_BYTES: u64 = 64 << 10;
const MAX_CONNECTIONS: usize = 32;
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(10);

/// The parameters of an authorization response.
pub(crate) type CallbackParams = BTreeMap<String, String>;

pub(crate) struct Callback {
    listener: TcpListener,
    pub(crate) uri: String,
}

impl Callback {
    pub(crate) async fn listen(port: Option<u16>) -> Result<Self, McpError> {
        let port = port.unwrap_or(0);
        let failed = |error| {
            McpError::other(format!("cannot listen for the browser on 127.0.0.1:{port}: {error}"))
        };
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.map_err(failed)?;
        let uri = format!("http://{}/callback", listener.local_addr().map_err(failed)?);
        Ok(Self { listener, uri })
    }

    /// The first answer with this `state`. Any page or program can reach the port, so no other
    /// request ends the wait.
    pub(crate) async fn answer(self, state: &Secret) -> CallbackParams {
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                accepted = self.listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                    Ok((stream, _)) => {
                        connections.spawn(tokio::time::timeout(CONNECTION_TIMEOUT, handle_connection(stream, state.clone())));
                    }
                    Err(_out_of_descriptors) => tokio::time::sleep(Duration::from_millis(100)).await,
                },
                Some(handled) = connections.join_next() => {
                    if let Ok(Ok(Some(answer))) = handled {
                        return answer;
                    }
                }
            }
        }
    }
}

async fn handle_connection(mut stream: TcpStream, state: Secret) -> Option<CallbackParams> {
    let mut lines = BufReader::new((&mut stream).take(MAX_HEAD_BYTES)).split(b'\n');
    let first = lines.next_segment().await.ok()??;
    while !lines.next_segment().await.ok()??.trim_ascii().is_empty() {}
    let answer = str::from_utf8(&first).ok().and_then(|line| parse(line, &state));
    let (status, text) = match answer {
        Some(_) => ("200 OK", "mecha has the answer. You can close this page.\n"),
        None => ("400 Bad Request", "This is not the login that mecha is waiting for.\n"),
    };
    let page = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nContent-Length: {}\r\n\
         Cache-Control: no-store\r\nConnection: close\r\n\r\n{text}",
        text.len()
    );
    let _the_answer_counts_anyway = stream.write_all(page.as_bytes()).await;
    answer
}

fn parse(request_line: &str, state: &Secret) -> Option<CallbackParams> {
    let (query, _version) = request_line.strip_prefix("GET /callback?")?.split_once(' ')?;
    let mut answer = CallbackParams::new();
    for (name, value) in form_urlencoded::parse(query.as_bytes()).into_owned() {
        if answer.insert(name, value).is_some() {
            return None;
        }
    }
    state.is(answer.get("state")?).then_some(answer)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_has_our_state_and_no_parameter_twice() {
        let code = |target: &str| {
            parse(&format!("GET {target} HTTP/1.1\r"), &"s".to_owned().into())?.remove("code")
        };
        assert_eq!(code("/callback?code=a%2Bb&state=s").as_deref(), Some("a+b"));
        for target in [
            "/callback?code=a",
            "/callback?code=a&state=",
            "/callback?code=a&state=ss",
            "/callback?code=a&state=s&iss=x&iss=y",
            "/other?code=a&state=s",
        ] {
            assert_eq!(code(target), None, "{target}");
        }
    }
}
