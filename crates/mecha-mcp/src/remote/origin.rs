//! One HTTP request: its credentials, and the rule that they stay at their origin.

use std::sync::Mutex;
use std::time::Duration;

use mecha_config::{Limits, McpServerConfig};
use mecha_state::lock;
use reqwest::header::{
    ACCEPT, AUTHORIZATION, CONTENT_ENCODING, CONTENT_TYPE, HeaderMap, HeaderValue, LOCATION,
    SET_COOKIE, WWW_AUTHENTICATE,
};
use reqwest::{Method, Request, Response};
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use super::cookies::CookieJar;
use super::endpoint::{remove_userinfo, secret_value};
use super::response::BufferedResponse;
use super::{Challenge, Endpoint, web};
use crate::error::{ErrorFormatter, HttpError, HttpErrorKind};
use crate::{McpError, McpErrorKind};

const MAX_REDIRECTS: usize = 5;

/// Of a URL that the server names. Its parts are looked for in all that is quoted afterwards.
const MAX_URL_BYTES: usize = 16 << 10;

/// How often the authorizer is told that one request was refused.
const MAX_CHALLENGES: usize = 4;

/// The HTTP client for one server, which sends nothing to another origin.
pub(super) struct OriginClient {
    pub(super) endpoint: Endpoint,
    pub(super) formatter: ErrorFormatter,
    pub(super) limits: Limits,
    /// The shorter of the timeouts for a start and for a call.
    pub(super) timeout: Duration,
    last_token: Mutex<Option<SecretString>>,
    /// The last token that was refused for good.
    refused_token: Mutex<Option<SecretString>>,
    cookies: Mutex<CookieJar>,
}

impl OriginClient {
    pub(super) fn new(endpoint: Endpoint, server: &McpServerConfig) -> Self {
        let formatter = ErrorFormatter::new(server.label(), endpoint.redactor.clone());
        let (limits, timeout) =
            (server.limits.clone(), server.startup_timeout.min(server.call_timeout));
        let (last_token, refused_token, cookies) = Default::default();
        Self { endpoint, formatter, limits, timeout, last_token, refused_token, cookies }
    }

    /// A request to the server's URL, with the configured headers and then these.
    pub(super) fn request(&self, method: Method, headers: HeaderMap) -> Request {
        let mut request = Request::new(method, self.endpoint.url.clone());
        *request.headers_mut() = self.endpoint.headers.clone();
        request.headers_mut().extend(headers);
        request
    }

    pub(super) fn post(&self, mut headers: HeaderMap, message: String) -> Request {
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        let mut request = self.request(Method::POST, headers);
        *request.body_mut() = Some(message.into());
        request
    }

    pub(super) fn get(&self, mut headers: HeaderMap) -> Request {
        headers.insert(ACCEPT, HeaderValue::from_static("text/event-stream"));
        self.request(Method::GET, headers)
    }

    /// The URL that the server names, if it is at the configured origin. Otherwise, where it is.
    pub(super) fn within_origin(&self, base: &Url, reference: &[u8]) -> Result<Url, String> {
        if reference.len() > MAX_URL_BYTES {
            return Err(format!("a URL of more than {} KiB", MAX_URL_BYTES >> 10));
        }
        let url = str::from_utf8(reference).ok().and_then(|text| base.join(text).ok());
        let mut url = url.ok_or("something that is not a URL")?;
        // A `blob:` URL has the origin of the one inside it.
        if url.origin() != self.endpoint.url.origin() || url.scheme() != base.scheme() {
            let origin = self.formatter.quote(url.origin().ascii_serialization());
            return Err(format!("another origin, {origin}, where no request follows"));
        }
        remove_userinfo(&mut url);
        Ok(url)
    }

    /// Sends a request, and again only after a redirect or a refusal of its token.
    pub(super) async fn fetch(&self, request: &mut Request) -> Result<Response, HttpError> {
        let mut earlier = 0;
        loop {
            let sent = self.add_token(request).await?;
            let response = self.follow(request).await?;
            let status = response.status().as_u16();
            if !matches!(status, 401 | 403) {
                return self.decoded(response);
            }
            let challenges = response.headers().get_all(WWW_AUTHENTICATE).iter();
            let www_authenticate =
                challenges.map(|value| String::from_utf8_lossy(value.as_bytes()).into()).collect();
            let mut failure =
                BufferedResponse::read_error(response, &self.limits).await.failure(self);
            match &self.endpoint.authorizer {
                // The user is not asked to log in just to end a session.
                Some(_) if earlier == MAX_CHALLENGES || request.method() == Method::DELETE => {}
                Some(authorizer) => {
                    let challenge =
                        Challenge { status, www_authenticate, sent: sent.clone(), earlier };
                    earlier += 1;
                    let Err(error) = authorizer.refused(&challenge).await else { continue };
                    failure = HttpError {
                        status: Some(status),
                        rpc: failure.rpc,
                        ..authorizer_error(error)
                    };
                }
                None if status == 401 => failure.message += NO_CREDENTIALS,
                None => {}
            }
            *lock(&self.refused_token) = sent;
            return Err(failure);
        }
    }

    /// Waits until the authorizer has another token than the last one that was refused.
    pub(super) async fn new_login(&self) {
        let refused = lock(&self.refused_token).clone();
        match &self.endpoint.authorizer {
            Some(authorizer) => authorizer.replaced(refused).await,
            None => std::future::pending().await,
        }
    }

    /// The HTTP client inflates gzip and deflate as they are read, and removes their header.
    fn decoded(&self, response: Response) -> Result<Response, HttpError> {
        let encoding = response.headers().get(CONTENT_ENCODING).map(HeaderValue::as_bytes);
        let is_plain = |name: &[u8]| name.is_empty() || name.eq_ignore_ascii_case(b"identity");
        match encoding.filter(|name| response.status() == 200 && !is_plain(name)) {
            None => Ok(response),
            Some(name) => {
                let name = self.formatter.quote(name);
                let why =
                    format!("its reply has the encoding {name}; gzip and deflate are supported");
                Err(HttpError::new(McpErrorKind::Malformed, why))
            }
        }
    }

    /// The error for a connection that failed or broke.
    pub(super) fn connection_error(&self, error: &reqwest::Error) -> HttpError {
        let (origin, cause) = (self.endpoint.origin(), self.formatter.quote(web::cause(error)));
        if error.is_connect() {
            return HttpError::unreachable(format!("no connection to {origin}: {cause}"));
        }
        let message = format!("the connection to {origin} broke: {cause}");
        HttpError { kind: HttpErrorKind::Broken, ..HttpError::unreachable(message) }
    }

    async fn add_token(&self, request: &mut Request) -> Result<Option<SecretString>, HttpError> {
        let Some(authorizer) = &self.endpoint.authorizer else { return Ok(None) };
        let last = || lock(&self.last_token);
        // The process may be about to end, and a refresh that is cut short costs the login.
        let token = match request.method() == Method::DELETE {
            true => last().clone(),
            false => authorizer.token().await.map_err(authorizer_error)?,
        };
        last().clone_from(&token);
        let value = match &token {
            Some(token) => {
                self.formatter.add_secret(token.expose_secret());
                let value = secret_value(format!("Bearer {}", token.expose_secret()).as_bytes());
                let why = "its token holds a control character; log in again";
                Some(value.ok_or_else(|| HttpError::new(McpErrorKind::Unauthorized, why))?)
            }
            None => self.endpoint.headers.get(AUTHORIZATION).cloned(),
        };
        request.headers_mut().remove(AUTHORIZATION);
        request.headers_mut().extend(value.map(|value| (AUTHORIZATION, value)));
        Ok(token)
    }

    /// Sends a request with its cookies, and follows the redirects that stay at its origin.
    pub(super) async fn follow(&self, request: &Request) -> Result<Response, HttpError> {
        let (mut url, mut redirects) = (request.url().clone(), 0);
        loop {
            let unrepeatable = || HttpError::new(McpErrorKind::Other, "its body is a stream");
            let mut copy = request.try_clone().ok_or_else(unrepeatable)?;
            *copy.url_mut() = url.clone();
            lock(&self.cookies).add_to(&mut copy);
            let response = self.endpoint.client.execute(copy).await;
            let response = response.map_err(|error| self.connection_error(&error))?;
            if response.headers().contains_key(SET_COOKIE) {
                let mut cookies = lock(&self.cookies);
                cookies.store(response.headers());
                cookies.secrets().for_each(|secret| self.formatter.add_cookie(secret));
            }
            let status = response.status().as_u16();
            let location = response.headers().get(LOCATION).filter(|_| status / 100 == 3);
            let Some(location) = location else { return Ok(response) };
            // The others would turn a POST into a GET, or may come after it had its effect.
            let repeats = matches!(status, 307 | 308)
                || matches!(status, 301..=303) && request.method() == Method::GET;
            let how = match self.within_origin(&url, location.as_bytes()) {
                Err(place) => format!("to {place}"),
                Ok(_) if !repeats => "in a way that a request cannot follow".into(),
                Ok(_) if redirects == MAX_REDIRECTS => format!("more than {MAX_REDIRECTS} times"),
                Ok(next) => {
                    (url, redirects) = (next, redirects + 1);
                    continue;
                }
            };
            let message = format!("it redirects (HTTP {status}) {how}; configure its final URL");
            return Err(HttpError { status: Some(status), ..HttpError::unreachable(message) });
        }
    }
}

const NO_CREDENTIALS: &str = "; give it valid credentials in `headers` (--header-env), or set \
                              `oauth = true` and run `mecha-run login`";

/// Keeps the authorizer's message.
fn authorizer_error(error: McpError) -> HttpError {
    HttpError::new(error.kind(), error.to_string())
}
