//! What is checked before a request's body is read: `Host` and `Origin`. `bearer.rs` checks the token.

use std::io;
use std::net::{IpAddr, SocketAddr};

use hyper::StatusCode;
use hyper::header::{HOST, ORIGIN};
use hyper::http::request::Parts;
use mecha_auth::Resource;

use super::config::{Access, HttpConfig};
use super::request::header;
use super::response::Rejection;

impl HttpConfig {
    /// Fails if it cannot be served on `bound`, so that a program can say so before it listens.
    /// [`serve_http`](crate::Gateway::serve_http) checks this too.
    pub fn check(&self, bound: SocketAddr) -> io::Result<()> {
        let refuse = |why: String| Err(io::Error::new(io::ErrorKind::InvalidInput, why));
        match &self.access {
            Access::Tokens(tokens) if tokens.is_empty() => {
                return refuse("no token is set, so nobody could call".into());
            }
            Access::Open if !bound.ip().to_canonical().is_loopback() => {
                return refuse(format!("{bound} is not a loopback address, so it needs a token"));
            }
            access => drop(access.table()?),
        }
        if let Some(url) = self.public_url.as_ref().filter(|url| Resource::parse(url).is_none()) {
            return refuse(format!(
                "{url:?} is not a public URL: write one with no query, such as \
                 https://mcp.example.com/mcp"
            ));
        }
        if !bound.ip().to_canonical().is_loopback() && self.tls.is_none() && !self.behind_tls_proxy
        {
            return refuse(format!(
                "{bound} is not a loopback address, so tokens would cross the network in the clear: \
                 give `--tls-cert` and `--tls-key`, or `--behind-tls-proxy` if a proxy in front has \
                 TLS (in `HttpConfig`: `tls` or `behind_tls_proxy`)"
            ));
        }
        let is_host = |host: &str| matches!(split_authority(host), Some((_, None)));
        if let Some(host) = self.hosts.iter().find(|host| !is_host(host)) {
            return refuse(format!(
                "{host:?} is not a host: write one name or address, with no scheme or port, such \
                 as mcp.example.com"
            ));
        }
        let is_origin = |origin: &str| {
            origin
                .split_once("://")
                .is_some_and(|(to, rest)| is_name(to) && split_authority(rest).is_some())
        };
        if let Some(origin) = self.origins.iter().find(|origin| !is_origin(origin)) {
            return refuse(format!(
                "{origin:?} is not an origin: write one scheme and host, with no path, such as \
                 https://app.example.com"
            ));
        }
        Ok(())
    }

    /// Keeps web pages out, also one whose name resolves to `local` (DNS rebinding).
    pub(super) fn check_host_and_origin(
        &self,
        head: &Parts,
        local: SocketAddr,
    ) -> Result<(), Rejection> {
        let forbid = |why| Err(Rejection::new(StatusCode::FORBIDDEN, why));
        let is_accepted = |authority: &str| {
            split_authority(authority)
                .is_some_and(|(host, _)| is_local(host, local) || self.names_host(host))
        };
        let in_target = head.uri.authority().is_none_or(|it| is_accepted(it.as_str()));
        if !(in_target && header(&head.headers, HOST.as_str())?.is_some_and(is_accepted)) {
            return forbid("the Host header does not name this server; see `--accept-host`");
        }
        let is_foreign = match header(&head.headers, ORIGIN.as_str()) {
            Ok(Some(origin)) => !self.allows_origin(origin, local),
            // A browser sends no `Origin` for an image or a frame, but says where it is from.
            Ok(None) => head
                .headers
                .get("sec-fetch-site")
                .is_some_and(|it| it != "none" && it != "same-origin"),
            Err(_) => true,
        };
        if is_foreign {
            return forbid("requests from this origin are not allowed; see `--allow-origin`");
        }
        Ok(())
    }

    fn allows_origin(&self, origin: &str, local: SocketAddr) -> bool {
        let (scheme, default) =
            if self.tls.is_some() { ("https://", 443) } else { ("http://", 80) };
        let own = |(host, port): (&str, Option<u16>)| {
            is_local(host, local) && port.unwrap_or(default) == local.port()
        };
        origin.strip_prefix(scheme).and_then(split_authority).is_some_and(own)
            || self.names_origin(origin)
    }

    pub(super) fn names_origin(&self, origin: &str) -> bool {
        self.origins.iter().any(|allowed| allowed.eq_ignore_ascii_case(origin))
    }

    fn names_host(&self, host: &str) -> bool {
        let public = self.public_url.as_deref().and_then(|url| url.split('/').nth(2));
        let public = public.and_then(split_authority).map(|(host, _)| host);
        self.hosts.iter().map(String::as_str).chain(public).any(|it| it.eq_ignore_ascii_case(host))
    }
}

/// Whether `host` means this machine without asking a name server.
fn is_local(host: &str, local: SocketAddr) -> bool {
    let is_ours = |ip: IpAddr| ip.is_loopback() || ip == local.ip().to_canonical();
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse().is_ok_and(is_ours)
}

/// `HOST[:PORT]`, and nothing else.
fn split_authority(authority: &str) -> Option<(&str, Option<u16>)> {
    let (host, port) = match authority.rsplit_once(':') {
        Some((host, port)) if !authority.ends_with(']') => (host, Some(port.parse().ok()?)),
        _ => (authority, None),
    };
    let is_host = match host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        Some(address) => address.parse::<std::net::Ipv6Addr>().is_ok(),
        None => is_name(host),
    };
    is_host.then_some((host, port))
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|it| it.is_ascii_alphanumeric() || b"-._".contains(&it))
}

#[cfg(test)]
mod tests {
    use mecha_auth::Token;

    use super::*;

    fn open() -> HttpConfig {
        HttpConfig { access: Access::Open, ..Default::default() }
    }

    #[test]
    fn only_a_loopback_listener_may_go_without_a_token() {
        let starts =
            |config: &HttpConfig, address: &str| config.check(address.parse().unwrap()).is_ok();
        let (open, unset) = (open(), HttpConfig::default());
        assert!(["127.0.0.1:1", "[::1]:1"].iter().all(|address| starts(&open, address)));
        assert!(!["0.0.0.0:1", "[::]:1", "192.0.2.1:1"].iter().any(|it| starts(&open, it)));
        assert!(!starts(&unset, "127.0.0.1:1"));
    }

    #[test]
    fn two_tokens_cannot_have_one_name() {
        let passes = |names: [&str; 2]| {
            let token = |(secret, name)| Token::new(secret).unwrap().named(name);
            let access = Access::Tokens(["1", "2"].into_iter().zip(names).map(token).collect());
            HttpConfig { access, ..open() }.check("127.0.0.1:1".parse().unwrap()).is_ok()
        };
        assert!(passes(["a", "b"]) && !passes(["a", "a"]));
    }

    #[test]
    fn a_host_is_the_address_that_was_dialled_or_this_machine() {
        let passes = |host: &&str| {
            let request = hyper::Request::builder().header(HOST, *host).body(()).unwrap();
            open()
                .check_host_and_origin(
                    &request.into_parts().0,
                    "[::ffff:192.0.2.1]:80".parse().unwrap(),
                )
                .is_ok()
        };
        assert!(["192.0.2.1", "LOCALHOST:9", "[::1]:80", "[::1]", "127.0.0.1"].iter().all(passes));
        let foreign =
            ["192.0.2.2", "localhost.test", "a@localhost", "localhost:x", "", "::1", "0.0.0.0"];
        assert_eq!(foreign.into_iter().find(passes), None);
    }
}
