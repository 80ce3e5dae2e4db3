//! The HTTP client: the platform's TLS roots, the host's proxy variables, and no redirect.

use std::error::Error;
use std::time::Duration;

use mecha_env::{HostEnv, inert_line};
use reqwest::{Client, ClientBuilder, NoProxy, Proxy};
use url::Url;

use crate::{McpError, McpErrorKind};

/// How long a connection may take to open, TLS included.
pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

/// Node and uvicorn close an idle connection after 5 s. A call that met that close could not be
/// sent again.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);

const LOOPBACK: &str = "localhost,127.0.0.0/8,::1";
const PROXY_SCHEMES: [&str; 6] = ["http", "https", "socks4", "socks4a", "socks5", "socks5h"];

/// The settings that every client of mecha starts from.
pub fn builder(env: &HostEnv) -> Result<ClientBuilder, McpError> {
    let builder = Client::builder()
        .user_agent(concat!("mecha/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never())
        .connect_timeout(CONNECT_TIMEOUT)
        .pool_idle_timeout(IDLE_TIMEOUT)
        .tls_backend_preconfigured(mecha_tls::config(env).map_err(|error| unusable(&error))?)
        .no_proxy();
    Ok(proxies(env)?.into_iter().fold(builder, ClientBuilder::proxy))
}

/// Builds the client.
pub fn finish(builder: ClientBuilder) -> Result<Client, McpError> {
    builder.build().map_err(|error| unusable(&error))
}

/// The innermost cause of an error. The error's own words hold the URL, and are never shown.
pub fn cause(error: &reqwest::Error) -> String {
    match std::iter::successors(error.source(), |error| (*error).source()).last() {
        _ if error.is_timeout() => "timed out".into(),
        Some(innermost) => match inert_line(&innermost.to_string()) {
            cause if cause.ends_with("UnknownIssuer") => {
                cause + "; to trust it, name it or its authority's certificate in SSL_CERT_FILE"
            }
            cause => cause,
        },
        None => "the request failed".into(),
    }
}

fn unusable(error: &dyn Error) -> McpError {
    McpError::other(format!("no HTTP client could be made: {error}"))
}

fn proxies(env: &HostEnv) -> Result<Vec<Proxy>, McpError> {
    let exempt = variable(env, "no_proxy").map_or("", |(_, list)| list);
    if exempt.split(',').any(|entry| entry.trim() == "*") {
        return Ok(Vec::new());
    }
    let exempt = NoProxy::from_string(&format!("{LOOPBACK},{exempt}"));
    let mut proxies = Vec::new();
    for (own, make) in [("http_proxy", Proxy::http as fn(Url) -> _), ("https_proxy", Proxy::https)]
    {
        let Some((name, value)) = variable(env, own).or_else(|| variable(env, "all_proxy")) else {
            continue;
        };
        // Left to itself, the client would go around a proxy that it does not understand.
        let proxy = proxy_url(value).and_then(|url| make(url).ok()).ok_or_else(|| {
            let message = format!("{name} is not the URL of an HTTP, HTTPS or SOCKS proxy");
            McpError::new(McpErrorKind::Policy, message)
        })?;
        proxies.push(proxy.no_proxy(exempt.clone()));
    }
    Ok(proxies)
}

/// A variable's name and value. Lower case wins, as in curl.
fn variable<'a>(env: &'a HostEnv, name: &str) -> Option<(String, &'a str)> {
    let names = [name.to_owned(), name.to_ascii_uppercase()];
    names.into_iter().find_map(|name| env.text(&name).map(|value| (name, value)))
}

fn proxy_url(value: &str) -> Option<Url> {
    let scheme = if value.contains("://") { "" } else { "http://" };
    let url = Url::parse(&format!("{scheme}{value}")).ok()?;
    (PROXY_SCHEMES.contains(&url.scheme()) && url.has_host()).then_some(url)
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncBufReadExt, BufReader};
    use tokio::net::TcpListener;

    use super::*;

    /// Who hears a request for `url`, and its head. `PROXY` in a value stands for the proxy.
    async fn heard(url: &str, variables: &[(&str, &str)]) -> (&'static str, String) {
        let bind = || TcpListener::bind("127.0.0.1:0");
        let (proxy, server) = (bind().await.unwrap(), bind().await.unwrap());
        let (proxy_at, server_at) = (proxy.local_addr().unwrap(), server.local_addr().unwrap());
        let place = |value: &str| value.replace("PROXY", &proxy_at.to_string());
        let env = variables.iter().map(|(name, value)| (name, place(value))).collect();
        let client = finish(builder(&env).unwrap().resolve("mcp.test", server_at)).unwrap();
        let request = client.get(url.replace("PORT", &server_at.port().to_string())).send();
        let request = tokio::spawn(request);
        let (who, stream) = tokio::select! {
            accepted = proxy.accept() => ("proxy", accepted.unwrap().0),
            accepted = server.accept() => ("server", accepted.unwrap().0),
        };
        let (mut stream, mut head) = (BufReader::new(stream), String::new());
        while stream.read_line(&mut head).await.unwrap() > 2 {}
        request.abort();
        (who, head)
    }

    #[tokio::test]
    async fn requests_go_through_the_proxy_of_their_scheme() {
        let (who, head) = heard("http://mcp.test:PORT/", &[("HTTP_PROXY", "PROXY")]).await;
        assert!(who == "proxy" && head.starts_with("GET http://mcp.test:"), "{head}");
        for name in ["https_proxy", "ALL_PROXY"] {
            let (who, head) =
                heard("https://mcp.test:PORT/k3y", &[(name, "http://u:p@PROXY")]).await;
            assert!(who == "proxy" && head.starts_with("CONNECT mcp.test:"), "{head}");
            assert!(head.contains("Basic dTpw") && !head.contains("k3y"), "{head}");
        }
        assert_eq!(heard("http://mcp.test:PORT/", &[("https_proxy", "PROXY")]).await.0, "server");
    }

    #[tokio::test]
    async fn loopback_and_what_no_proxy_names_go_direct() {
        for (host, exempt, who) in [
            ("mcp.test", "other.test", "proxy"),
            ("mcp.test", "other.test, .test", "server"),
            ("mcp.test", "*", "server"),
            ("127.0.0.1", "", "server"),
        ] {
            let variables = [("http_proxy", "PROXY"), ("NO_PROXY", exempt)];
            assert_eq!(heard(&format!("http://{host}:PORT/"), &variables).await.0, who, "{exempt}");
        }
    }

    #[test]
    fn a_proxy_that_is_not_understood_is_an_error_without_its_password() {
        let env = [("HTTPS_PROXY", "ftp://me:hunter2@proxy.test")].into_iter().collect();
        let error = builder(&env).unwrap_err().to_string();
        assert!(error.contains("HTTPS_PROXY") && !error.contains("hunter2"), "{error}");
    }
}
