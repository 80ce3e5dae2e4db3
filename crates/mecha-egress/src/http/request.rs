//! Reading what a server asks of the proxy, and writing it for the next hop.

use httparse::{EMPTY_HEADER, Header, Status};

use super::body::Body;
use super::head;
use crate::target::Target;
use crate::upstream::Upstream;

const NO_TUNNEL: &str = "the client must use CONNECT for an https:// URL; \
                         with --env no_proxy='*' it would connect without the proxy";

pub(crate) struct Request {
    pub(crate) target: Target,
    pub(crate) intent: Intent,
}

pub(crate) enum Intent {
    Tunnel,
    Plain(Plain),
    /// It cannot be passed on, for this reason.
    Unsupported(&'static str),
}

impl Intent {
    pub(crate) fn is_tunnel(&self) -> bool {
        matches!(self, Self::Tunnel)
    }
}

/// A request for an `http://` URL.
pub(crate) struct Plain {
    method: String,
    path: String,
    minor_version: u8,
    /// The lines that pass unchanged.
    headers: Vec<u8>,
    pub(crate) body: Body,
}

pub(crate) fn parse(head: &[u8]) -> Result<Request, &'static str> {
    let mut headers = [EMPTY_HEADER; head::MAX_HEADERS];
    let mut request = httparse::Request::new(&mut headers);
    let (Ok(Status::Complete(_)), Some(method), Some(url), Some(minor_version)) =
        (request.parse(head), request.method, request.path, request.version)
    else {
        return Err("this is not an HTTP/1 request with at most 256 headers");
    };
    if method == "CONNECT" {
        return Ok(Request { target: Target::parse(url, 443)?, intent: Intent::Tunnel });
    }
    const NOT_FOR_A_PROXY: &str = "a proxy takes CONNECT or a whole http:// URL";
    let (scheme, rest) = url.split_once("://").ok_or(NOT_FOR_A_PROXY)?;
    let (authority, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
    let (default_port, intent) = match &*scheme.to_ascii_lowercase() {
        "http" => {
            let plain = Plain::new(method, path, minor_version, request.headers);
            (80, plain.map_or_else(Intent::Unsupported, Intent::Plain))
        }
        "https" => (443, Intent::Unsupported(NO_TUNNEL)),
        _ => return Err(NOT_FOR_A_PROXY),
    };
    Ok(Request { target: Target::parse(authority, default_port)?, intent })
}

impl Plain {
    fn new(
        method: &str,
        path: &str,
        minor_version: u8,
        all: &[Header<'_>],
    ) -> Result<Self, &'static str> {
        // An upstream would answer TRACE with the request, and so with the user's credentials.
        if ["TRACE", "CONNECT"].iter().any(|denied| method.eq_ignore_ascii_case(denied)) {
            return Err("this method is not passed on");
        }
        let body = Body::of(all, minor_version)?;
        let mut headers = Vec::new();
        for header in all.iter().filter(|header| !head::is_hop_by_hop(header)) {
            let name = header.name.to_ascii_lowercase().replace('_', "-");
            if !matches!(&*name, "host" | "content-length" | "transfer-encoding") {
                head::push(&mut headers, header);
            }
        }
        let path = path.split('#').next().unwrap_or_default();
        let path = if path.starts_with('/') { path.to_owned() } else { format!("/{path}") };
        Ok(Self { method: method.to_owned(), path, minor_version, headers, body })
    }

    /// The head for the origin, or for `upstream`. The only host in it is the one that was checked.
    pub(crate) fn head(&self, target: &Target, upstream: Option<&Upstream>) -> Vec<u8> {
        let Self { method, path, minor_version, headers, body } = self;
        let host = if target.port == 80 { target.host.to_string() } else { target.to_string() };
        let (origin, authorization) = match upstream {
            Some(upstream) => (format!("http://{host}"), upstream.authorization.as_str()),
            None => (String::new(), ""),
        };
        let ours = format!(
            "{method} {origin}{path} HTTP/1.{minor_version}\r\n\
             Host: {host}\r\nConnection: close\r\n{authorization}{}",
            body.header()
        );
        [ours.as_bytes(), headers, b"\r\n"].concat()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn passed_on(head: &str, upstream: Option<&Upstream>) -> Result<String, &'static str> {
        let Request { target, intent } = parse(head.as_bytes())?;
        match intent {
            Intent::Plain(plain) => Ok(String::from_utf8(plain.head(&target, upstream)).unwrap()),
            Intent::Unsupported(reason) => Err(reason),
            Intent::Tunnel => Err("a tunnel"),
        }
    }

    #[test]
    fn the_next_hop_sees_only_the_judged_host_and_no_proxy_headers() {
        let head = "PUT HTTP://A.test.:80?q#f HTTP/1.1\nhost: b.test\nProxy-Authorization: x\n\
                    Connection: keep-alive\nUpgrade: h2c\nAccept: */*\ncontent-length: 02\n\n";
        assert_eq!(
            passed_on(head, None).unwrap(),
            "PUT /?q HTTP/1.1\r\nHost: a.test\r\nConnection: close\r\nContent-Length: 2\r\n\
             Accept: */*\r\n\r\n"
        );
        let chained = passed_on(head, Some(&Upstream::parse("u:p@proxy.test").unwrap())).unwrap();
        assert!(chained.starts_with("PUT http://a.test/?q HTTP/1.1\r\n"), "{chained}");
        assert!(chained.contains("\r\nProxy-Authorization: Basic dTpw\r\n"), "{chained}");
    }

    #[test]
    fn a_request_with_two_readings_is_not_passed_on() {
        const POST: &str = "POST http://a.test/ HTTP/1.1\r\n";
        assert!(passed_on(&format!("{POST}\r\n"), None).is_ok());
        for head in [
            "GET / HTTP/1.1\r\nHost: a.test",
            "GET /?http://a.test/ HTTP/1.1",
            "GET http://a.test@b.test/ HTTP/1.1",
            "GET http://a.test\\.b.test/ HTTP/1.1",
            "GET https://a.test/ HTTP/1.1",
            "TRACE http://a.test/ HTTP/1.1",
            "connect http://a.test/ HTTP/1.1",
            "POST http://a.test/ HTTP/1.0\r\nTransfer-Encoding: chunked",
            &format!("{POST}Content-Length: 1\r\nTransfer-Encoding: chunked"),
            &format!("{POST}Content-Length: 1\r\nContent-Length: 2"),
            &format!("{POST}Content-Length: +1"),
            &format!("{POST}Transfer-Encoding: gzip"),
            &format!("{POST}A: b\r\n Host: b.test"),
            &format!("{POST}A: b\rHost: b.test"),
            &format!("{POST}Host : b.test"),
        ] {
            assert!(passed_on(&format!("{head}\r\n\r\n"), None).is_err(), "{head:?}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn what_goes_upstream_means_what_was_judged(
            url in r"http://[aB1.]{1,3}(:8)?[/?#@\\:ab]{0,4}",
            lines in prop::collection::vec("(Host|hOST|Proxy-A|X|Content-Length): ?[1b\r]{0,2}\r?\n", 0..3),
        ) {
            let head = format!("GET {url} HTTP/1.1\r\n{}\r\n", lines.concat());
            let upstream = Upstream::parse("proxy.test").unwrap();
            if let Ok(passed) = passed_on(&head, Some(&upstream)) {
                let target = |head: &str| parse(head.as_bytes()).unwrap().target;
                prop_assert_eq!(target(&passed), target(&head));
                prop_assert_eq!(passed.to_lowercase().matches("\nhost:").count(), 1);
                prop_assert_eq!(passed_on(&passed, Some(&upstream)), Ok(passed));
            }
        }
    }
}
