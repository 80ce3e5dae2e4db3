//! Requests to URLs that a server chose: each is checked against SSRF first, and bounded in time
//! and size.

use std::time::Duration;

use mecha_env::{HostEnv, Redactor};
use mecha_mcp::remote::retry_after::Retries;
use mecha_mcp::remote::web;
use mecha_mcp::{McpError, McpErrorKind};
use reqwest::header::{ACCEPT, LOCATION};
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::Url;

use crate::ssrf::{self, NetworkZone};
use crate::{quote, refusal};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
pub(crate) const MAX_REPLY_BYTES: usize = 256 << 10;
const MAX_REDIRECTS: usize = 3;

/// The HTTP client for the URLs that one server names.
pub(crate) struct Fetcher {
    client: reqwest::Client,
    server: Url,
    zone: NetworkZone,
}

impl Fetcher {
    pub(crate) async fn for_server(server: &Url, env: &HostEnv) -> Result<Self, McpError> {
        let zone = NetworkZone::of_server(server, &ssrf::addresses(server).await);
        Ok(Self { client: web::finish(web::builder(env)?)?, server: server.clone(), zone })
    }

    /// `url`, if the server may send us or the browser there.
    pub(crate) async fn check_url(&self, url: &str) -> Result<Url, McpError> {
        let url = Url::parse(url).map_err(|_| refusal(format!("{} is not a URL", quote(url))))?;
        // The user chose the server's own origin, wherever it is.
        let is_own = url.origin() == self.server.origin();
        let zone = if is_own { NetworkZone::Loopback } else { self.zone };
        let addresses = if is_own { Vec::new() } else { ssrf::addresses(&url).await };
        match zone.allows(&url, &addresses) {
            Ok(()) => Ok(url),
            Err(why) => Err(refusal(format!("a URL at {} is refused: {why}", origin(&url)))),
        }
    }

    pub(crate) async fn request(
        &self,
        method: Method,
        url: &str,
    ) -> Result<RequestBuilder, McpError> {
        Ok(self.client.request(method, self.check_url(url).await?).timeout(REQUEST_TIMEOUT))
    }

    /// The first document at these URLs. A 502 is passed over, since a front end may give it for a
    /// path that it does not know, but is the error if nothing is found.
    pub(crate) async fn first_document(&self, urls: &[String]) -> Result<Option<Reply>, McpError> {
        let mut outcome = Ok(None);
        for url in urls {
            match self.get(url).await? {
                Some(reply) if reply.status.is_success() && reply.is_object() => {
                    return Ok(Some(reply));
                }
                Some(reply) if reply.is_transient() => {
                    outcome = Err(reply.failure(&Redactor::default()));
                    if reply.status != 502 {
                        break;
                    }
                }
                _ => {}
            }
        }
        outcome
    }

    /// `None` if it redirects too often. These requests hold no credential, so they alone
    /// follow redirects.
    async fn get(&self, url: &str) -> Result<Option<Reply>, McpError> {
        let [.., revision] = mecha_proto::revision::WITH_HANDSHAKE;
        let mut url = url.to_owned();
        for _ in 0..=MAX_REDIRECTS {
            let request = self.request(Method::GET, &url).await?;
            let reply =
                Reply::to(request.header("mcp-protocol-version", revision.as_str())).await?;
            match reply.location {
                Some(next) if reply.status.is_redirection() => url = next.into(),
                _ => return Ok(Some(reply)),
            }
        }
        Ok(None)
    }
}

/// A whole reply.
pub(crate) struct Reply {
    pub(crate) status: StatusCode,
    origin: String,
    location: Option<Url>,
    body: Vec<u8>,
}

/// The error object of RFC 6749 section 5.2.
#[derive(Deserialize)]
struct ErrorResponse {
    error: String,
    error_description: Option<String>,
}

impl Reply {
    pub(crate) async fn to(request: RequestBuilder) -> Result<Self, McpError> {
        let mut response = send(request.header(ACCEPT, "application/json")).await?;
        let (status, origin) = (response.status(), origin(response.url()));
        let location = response.headers().get(LOCATION).and_then(|value| value.to_str().ok());
        let location = location.and_then(|location| response.url().join(location).ok());
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
            if body.len() + chunk.len() <= MAX_REPLY_BYTES {
                body.extend_from_slice(&chunk);
            } else if status.is_success() {
                let limit = MAX_REPLY_BYTES >> 10;
                return Err(refusal(format!("{origin} sent a reply of more than {limit} KiB")));
            } else {
                break;
            }
        }
        Ok(Self { status, origin, location, body })
    }

    pub(crate) fn json<T: DeserializeOwned>(&self) -> Result<T, McpError> {
        serde_json::from_slice(&self.body).map_err(|error| {
            // Other messages of serde's quote a value, which may be a token.
            let why = Some(error.to_string()).filter(|why| why.starts_with("missing field"));
            let why = why.as_deref().unwrap_or("it is not JSON of the right form");
            let message = format!("{} sent a malformed reply: {why}", self.origin);
            McpError::new(McpErrorKind::Malformed, message)
        })
    }

    pub(crate) fn is_error(&self, code: &str) -> bool {
        self.json().is_ok_and(|body: ErrorResponse| body.error == code)
    }

    /// This reply as an error. It may repeat what was sent, which `sent` takes out.
    pub(crate) fn failure(&self, sent: &Redactor) -> McpError {
        let mut message = format!("{} answered with status {}", self.origin, self.status.as_u16());
        if let Ok(ErrorResponse { error, error_description }) = self.json() {
            for words in [Some(error), error_description].iter().flatten() {
                message.extend([": ", &sent.quote(words, 400)]);
            }
        }
        if self.is_transient() {
            return McpError::new(McpErrorKind::Unreachable, message);
        }
        refusal(message)
    }

    fn is_object(&self) -> bool {
        self.body.trim_ascii_start().starts_with(b"{")
    }

    fn is_transient(&self) -> bool {
        self.status.is_server_error() || matches!(self.status.as_u16(), 408 | 429)
    }
}

/// Sends it again where `Retry-After` asks for a short wait.
pub(crate) async fn send(request: RequestBuilder) -> Result<Response, McpError> {
    let (client, request) = request.build_split();
    let request = request.map_err(unreachable)?;
    let mut retries = Retries::new(REQUEST_TIMEOUT, request.method() == Method::GET);
    loop {
        let copy = request.try_clone().ok_or_else(|| McpError::other("its body is a stream"))?;
        let response = client.execute(copy).await.map_err(unreachable)?;
        if let Some(response) = retries.wait_or_return(response).await {
            return Ok(response);
        }
    }
}

/// All of a URL that is shown, since a path or a query may hold a key.
pub(crate) fn origin(url: &Url) -> String {
    match url.origin() {
        origin if origin.is_tuple() => origin.ascii_serialization(),
        _ => quote(&format!("{}:", url.scheme())),
    }
}

fn unreachable(error: reqwest::Error) -> McpError {
    let whom = error.url().map_or_else(|| "the authorization server".into(), origin);
    let message = format!("cannot reach {whom}: {}", web::cause(&error));
    McpError::new(McpErrorKind::Unreachable, message)
}
