//! The form of a remote server's URL and headers.
//!
//! The origin that a person approves must be the one that is connected to, so whatever URL
//! parsers disagree on is refused.

use std::fmt;
use std::net::Ipv6Addr;

use crate::ValueError;

/// The part of a URL that may be shown.
pub(crate) struct Origin<'a> {
    secure: bool,
    pub(crate) host: &'a str,
    port: Option<u16>,
}

impl<'a> Origin<'a> {
    pub(crate) fn of(url: &'a str) -> Option<Self> {
        if url.contains(|c: char| c.is_control() || c.is_whitespace() || c == '\\') {
            return None;
        }
        let (scheme, rest) = url.split_once("://")?;
        let secure = match scheme.to_ascii_lowercase().as_str() {
            "https" => true,
            "http" => false,
            _ => return None,
        };
        let address = rest.split(['/', '?', '#']).next()?.rsplit('@').next()?;
        let (host, port) = match address.rsplit_once(':').filter(|_| !address.ends_with(']')) {
            Some((host, port)) if port.bytes().all(|byte| byte.is_ascii_digit()) => {
                (host, Some(port.parse().ok().filter(|port| *port > 0)?))
            }
            _ => (address, None),
        };
        let bracketed = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
        let is_host = match bracketed {
            Some(address) => address.parse::<Ipv6Addr>().is_ok(),
            None => !host.starts_with('*') && crate::value::is_name(host),
        };
        let port = port.filter(|port| *port != if secure { 443 } else { 80 });
        is_host.then_some(Self { secure, host, port })
    }
}

impl fmt::Display for Origin<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = if self.secure { "https" } else { "http" };
        write!(f, "{scheme}://{}", self.host.to_ascii_lowercase())?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

/// Checks that this is an `https` URL, or an `http` URL on this machine.
pub fn parse_secure_url(text: &str) -> Result<String, ValueError> {
    let is_loopback = |host: &str| {
        let address = host.trim_matches(['[', ']']).parse::<std::net::IpAddr>();
        host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|it| it.is_loopback())
    };
    let origin = Origin::of(text).filter(|origin| origin.secure || is_loopback(origin.host));
    origin.map(|_| text.to_owned()).ok_or(ValueError(
        r#"an https URL, such as "https://login.example.com"; http is for a loopback address only"#,
    ))
}

/// Checks that this is an `http` or `https` URL.
pub fn parse_url(text: &str) -> Result<String, ValueError> {
    Origin::of(text).map(|_| text.to_owned()).ok_or(ValueError(
        r#"an http or https URL with an ASCII host and no space, such as "https://example.com/mcp""#,
    ))
}

/// Where the browser returns to after a login: a URL that mecha can listen at.
pub struct RedirectUri<'a> {
    /// `localhost`, `127.0.0.1` or `[::1]`.
    pub host: &'a str,
    /// The port, if it names one.
    pub port: Option<u16>,
    /// Empty, or with a slash first.
    pub path: &'a str,
}

impl<'a> RedirectUri<'a> {
    /// Refuses what a browser would spell in another way, since issuers compare it letter for letter.
    pub fn parse(text: &'a str) -> Result<Self, ValueError> {
        let parts = |rest: &'a str| {
            let (address, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
            let host = ["localhost", "127.0.0.1", "[::1]"]
                .into_iter()
                .find(|it| address.starts_with(it))?;
            let port = match &address[host.len()..] {
                "" => None,
                port => Some(port.strip_prefix(':')?.parse().ok().filter(|port| *port > 0)?),
            };
            let is_plain = |c: char| c.is_ascii_alphanumeric() || "-._~/%:@+=,".contains(c);
            let has_dots = path.split('/').any(|segment| matches!(segment, "." | ".."));
            (path.chars().all(is_plain) && !has_dots).then_some(Self { host, port, path })
        };
        text.strip_prefix("http://").and_then(parts).ok_or(ValueError(
            "an http URL on localhost, 127.0.0.1 or [::1] with no query, such as \
             \"http://localhost:8976/callback\"",
        ))
    }
}

/// Checks that this can name a header.
pub fn parse_header_name(text: &str) -> Result<String, ValueError> {
    let legal = |c: char| c.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(c);
    let name = Some(text).filter(|name| !name.is_empty() && name.chars().all(legal));
    name.map(str::to_owned)
        .ok_or(ValueError(r#"a header's name with no space or colon, such as "X-Api-Key""#))
}

#[cfg(test)]
mod tests {
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn origin(url: &str) -> Option<String> {
        Origin::of(url).map(|origin| origin.to_string())
    }

    #[test]
    fn an_origin_has_no_user_path_query_or_default_port() {
        for (url, shown) in [
            ("HTTPS://A.Example:443/key?k=v#f", "https://a.example"),
            ("http://user:p@ss@a.example:443?x=@b.example", "http://a.example:443"),
            ("http://a.example/@b.example", "http://a.example"),
            ("http://[::1]", "http://[::1]"),
            ("http://[::1]:8080/", "http://[::1]:8080"),
        ] {
            assert_eq!(origin(url).as_deref(), Some(shown));
        }
    }

    #[test]
    fn what_readers_disagree_on_is_no_url() {
        for bad in [
            "",
            "a.example/mcp",
            "ws://a.example",
            "https:///a.example",
            "https://a.example\\@b.example",
            "https://a.exam\tple",
            "https://a%2eexample",
            "https://\u{430}.example",
            "https://*.example",
            "https://a.example:0",
            "https://a.example:+1",
            "https://a.example:65536",
            "https://::1",
        ] {
            assert!(parse_url(bad).is_err(), "{bad}");
        }
    }

    proptest::proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(6), ..Config::default() })]

        #[test]
        fn an_origin_is_its_own_origin(url in r"https?://[aB1.:@/?#\[\]é]{0,12}") {
            if let Some(shown) = origin(&url) {
                proptest::prop_assert_eq!(origin(&shown), Some(shown));
            }
        }
    }
}
