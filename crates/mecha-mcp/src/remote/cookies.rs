//! The cookies of one connection, by which load balancers keep a session on one machine (RFC 6265).
//!
//! Its requests all go to one origin, so `Domain` and `Secure` have nothing to decide. Nothing is
//! stored on disk or shared with another connection.

use std::time::{Duration, SystemTime};

use reqwest::Request;
use reqwest::header::{COOKIE, HeaderMap, SET_COOKIE};
use secrecy::{ExposeSecret, SecretString};

use super::endpoint::secret_value;

/// Beyond this many, the oldest is dropped.
const MAX_COOKIES: usize = 32;
const MAX_COOKIE_BYTES: usize = 4 << 10;

/// A shorter value, such as `true`, is also an ordinary word, and is redacted only with its name.
const MIN_SECRET_BYTES: usize = 8;

#[derive(Default)]
pub(super) struct CookieJar(Vec<Cookie>);

struct Cookie {
    name: String,
    /// `NAME=VALUE`.
    pair: SecretString,
    path: String,
    expires: Option<SystemTime>,
}

impl CookieJar {
    /// Takes the cookies that a response sets.
    pub(super) fn store(&mut self, headers: &HeaderMap) {
        let lines = headers.get_all(SET_COOKIE).iter().filter_map(|line| line.to_str().ok());
        for new in lines.filter_map(Cookie::parse) {
            self.0.retain(|old| (&old.name, &old.path) != (&new.name, &new.path));
            self.0.push(new);
            self.0.retain(Cookie::is_live);
            self.0.drain(..self.0.len().saturating_sub(MAX_COOKIES));
        }
    }

    /// Adds those for the request's path, after any that the config sets, which they never replace.
    pub(super) fn add_to(&self, request: &mut Request) {
        if self.0.is_empty() {
            return;
        }
        let configured = request.headers().get(COOKIE).map(|value| value.as_bytes());
        let is_configured = |cookie: &Cookie| {
            let pairs = configured.unwrap_or_default().split(|byte| *byte == b';');
            let mut rests =
                pairs.filter_map(|it| it.trim_ascii().strip_prefix(cookie.name.as_bytes()));
            rests.any(|rest| rest.starts_with(b"="))
        };
        let path = request.url().path();
        let due = self.0.iter().filter(|it| it.is_live() && it.covers(path) && !is_configured(it));
        let due = due.map(|cookie| cookie.pair.expose_secret().as_bytes());
        let line = configured.into_iter().chain(due).collect::<Vec<_>>().join(&b"; "[..]);
        if let Some(value) = secret_value(&line).filter(|value| !value.is_empty()) {
            request.headers_mut().insert(COOKIE, value);
        }
    }

    /// What to redact of each cookie.
    pub(super) fn secrets(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|Cookie { name, pair, .. }| {
            let value = pair.expose_secret()[name.len() + 1..].trim_matches('"');
            if value.len() >= MIN_SECRET_BYTES { value } else { pair.expose_secret() }
        })
    }
}

impl Cookie {
    fn parse(line: &str) -> Option<Self> {
        let mut parts = line.split(';').map(|part| {
            part.split_once('=').map(|(name, value)| (name.trim_ascii(), value.trim_ascii()))
        });
        let (name, value) = parts.next()??;
        let attribute = |wanted: &str| {
            let mut all = parts.clone().flatten().rev();
            all.find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|(_, value)| value)
        };
        let expires = match attribute("max-age").and_then(|seconds| seconds.parse::<i64>().ok()) {
            Some(seconds @ 1..) => {
                SystemTime::now().checked_add(Duration::from_secs(seconds.unsigned_abs()))
            }
            Some(_) => Some(SystemTime::UNIX_EPOCH),
            None => attribute("expires").and_then(parse_date),
        };
        let path = attribute("path").filter(|path| path.starts_with('/')).unwrap_or("/");
        (!name.is_empty() && name.len() + value.len() + path.len() <= MAX_COOKIE_BYTES).then(|| {
            Self {
                name: name.into(),
                pair: format!("{name}={value}").into(),
                path: path.into(),
                expires,
            }
        })
    }

    fn is_live(&self) -> bool {
        self.expires.is_none_or(|at| SystemTime::now() < at)
    }

    fn covers(&self, path: &str) -> bool {
        let below = path.strip_prefix(self.path.trim_end_matches('/'));
        below.is_some_and(|below| below.is_empty() || below.starts_with('/'))
    }
}

/// Cookies also spell a date with hyphens, as in `Thu, 01-Jan-1970 00:00:01 GMT`.
fn parse_date(text: &str) -> Option<SystemTime> {
    [text, &text.replace('-', " ")].iter().find_map(|text| httpdate::parse_http_date(text).ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sent_after<S: AsRef<str>>(lines: impl IntoIterator<Item = S>) -> String {
        let mut jar = CookieJar::default();
        let lines = lines.into_iter().map(|line| (SET_COOKIE, line.as_ref().parse().unwrap()));
        jar.store(&lines.collect());
        let mut request = Request::new(Default::default(), "http://a.test/x/mcp".parse().unwrap());
        jar.add_to(&mut request);
        request.headers().get(COOKIE).map_or("", |value| value.to_str().unwrap()).into()
    }

    #[test]
    fn a_cookie_is_sent_under_its_path_until_it_is_replaced_or_expires() {
        for (second, sent) in [
            (" b = 2=; Secure; Domain=b.test; Max-Age=60", "a=1; b=2="),
            ("a=2; path=/", "a=2"),
            ("b=2; Path=/x", "a=1; b=2"),
            ("b=2; Path=/x/m", "a=1"),
            ("a=; Max-Age=0", ""),
            ("a=; Expires=Thu, 01 Jan 1970 00:00:00 GMT", ""),
            ("a=; expires=Thu, 01-Jan-1970 00:00:01 GMT", ""),
            ("a=2; Max-Age=9223372036854775807; Expires=Thu, 01 Jan 1970 00:00:00 GMT", "a=2"),
            ("nameless", "a=1"),
            ("=2", "a=1"),
        ] {
            assert_eq!(sent_after(["a=1", second]), sent, "{second}");
        }
    }

    #[test]
    fn cookies_are_bounded_in_size_and_number() {
        assert_eq!(sent_after([format!("a={}", "x".repeat(MAX_COOKIE_BYTES))]), "");
        let sent = sent_after((0..100).map(|n| format!("c{n}=1")));
        assert!(sent.starts_with("c68=1; ") && sent.ends_with("; c99=1"), "{sent}");
    }
}
