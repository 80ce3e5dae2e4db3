//! The loopback listener that the browser returns to (RFC 8252 section 7.3).

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use mecha_config::{OAuth, RedirectUri};
use mecha_mcp::{McpError, McpErrorKind};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use url::form_urlencoded;

use crate::record::Secret;

const DEFAULT_URI: &str = "http://127.0.0.1/callback";
const MAX_HEAD_BYTES: u64 = 64 << 10;
const MAX_CONNECTIONS: usize = 32;
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(10);

/// The parameters of an authorization response.
pub(crate) type CallbackParams = BTreeMap<String, String>;

pub(crate) struct Callback {
    listener: TcpListener,
    /// For `localhost`, which a browser may take as either address.
    ipv6_listener: Option<TcpListener>,
    path: String,
    pub(crate) uri: String,
}

impl Callback {
    pub(crate) async fn listen(config: &OAuth) -> Result<Self, McpError> {
        let configured = config.redirect_uri.as_deref().unwrap_or(DEFAULT_URI);
        let RedirectUri { host, port, path } = RedirectUri::parse(configured).map_err(|error| {
            McpError::new(McpErrorKind::Policy, format!("its `redirect_uri` is wrong: {error}"))
        })?;
        let failed = |at: SocketAddr, error| {
            McpError::other(format!("cannot listen for the browser on {at}: {error}"))
        };
        let (ipv4, ipv6) = (IpAddr::from(Ipv4Addr::LOCALHOST), IpAddr::from(Ipv6Addr::LOCALHOST));
        let ip = if host == "[::1]" { ipv6 } else { ipv4 };
        let at = SocketAddr::new(ip, port.or(config.callback_port).unwrap_or(0));
        let listener = TcpListener::bind(at).await.map_err(|error| failed(at, error))?;
        let port = listener.local_addr().map_err(|error| failed(at, error))?.port();
        let mut ipv6_listener = None;
        if host == "localhost" {
            let at = SocketAddr::new(ipv6, port);
            ipv6_listener = match TcpListener::bind(at).await {
                // Whoever has that port would get the code. Other errors mean there is no IPv6.
                Err(error) if error.kind() == ErrorKind::AddrInUse => {
                    return Err(failed(at, error));
                }
                bound => bound.ok(),
            };
        }
        let uri = format!("http://{host}:{port}{path}");
        let path = if path.is_empty() { "/" } else { path }.into();
        Ok(Self { listener, ipv6_listener, path, uri })
    }

    async fn accept(&self) -> io::Result<(TcpStream, SocketAddr)> {
        tokio::select! {
            accepted = self.listener.accept() => accepted,
            Some(accepted) = async { Some(self.ipv6_listener.as_ref()?.accept().await) } => accepted,
        }
    }

    /// The first answer with this `state`. Any page or program can reach the port, so no other
    /// request ends the wait.
    pub(crate) async fn answer(self, state: &Secret) -> CallbackParams {
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                accepted = self.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                    Ok((stream, _)) => {
                        let handled = handle_connection(stream, self.path.clone(), state.clone());
                        connections.spawn(tokio::time::timeout(CONNECTION_TIMEOUT, handled));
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

async fn handle_connection(
    mut stream: TcpStream,
    path: String,
    state: Secret,
) -> Option<CallbackParams> {
    let mut lines = BufReader::new((&mut stream).take(MAX_HEAD_BYTES)).split(b'\n');
    let first = lines.next_segment().await.ok()??;
    while !lines.next_segment().await.ok()??.trim_ascii().is_empty() {}
    let answer = str::from_utf8(&first).ok().and_then(|line| parse(line, &path, &state));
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

fn parse(request_line: &str, path: &str, state: &Secret) -> Option<CallbackParams> {
    let (target, _version) = request_line.strip_prefix("GET ")?.split_once(' ')?;
    let query = target.strip_prefix(path)?.strip_prefix('?')?;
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
            parse(&format!("GET {target} HTTP/1.1\r"), "/callback", &"s".to_owned().into())?
                .remove("code")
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
