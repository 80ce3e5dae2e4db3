//! HTTP/1.1 on loopback, one request to a connection.

use std::collections::BTreeMap;
use std::io::{BufReader, Write};
use std::net::TcpStream;

use mecha_harness::Loopback;
use mecha_tests::http::Head;
use serde_json::Value;
use url::{Url, form_urlencoded};

pub(crate) type Fields = BTreeMap<String, String>;

#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub(crate) method: String,
    pub(crate) path: String,
    pub(crate) headers: Fields,
    /// Those of the query, and of a form.
    pub(crate) fields: Fields,
    pub(crate) json: Value,
}

#[derive(Clone)]
pub(crate) struct Response {
    pub(crate) status: u16,
    pub(crate) header: Option<(&'static str, String)>,
    pub(crate) body: String,
}

impl Response {
    pub(crate) fn json(status: u16, body: Value) -> Self {
        Self { status, header: None, body: body.to_string() }
    }

    pub(crate) fn empty(status: u16) -> Self {
        Self { status, header: None, body: String::new() }
    }

    pub(crate) fn with(self, name: &'static str, value: String) -> Self {
        Self { header: Some((name, value)), ..self }
    }
}

pub(crate) fn listen() -> (Loopback, String) {
    let listener = Loopback::bind();
    let origin = format!("http://{}", listener.address());
    (listener, origin)
}

pub(crate) fn serve(
    listener: Loopback,
    answer: impl Fn(Request) -> Response + Send + Sync + 'static,
) {
    listener.serve(move |mut stream| {
        let Response { status, header, body } = answer(read(&stream)?);
        let header = header.map(|(name, value)| format!("{name}: {value}\r\n"));
        let (header, length) = (header.unwrap_or_default(), body.len());
        let text = format!(
            "HTTP/1.1 {status} X\r\n{header}Content-Type: application/json\r\n\
             Content-Length: {length}\r\nConnection: close\r\n\r\n{body}"
        );
        stream.write_all(text.as_bytes()).ok()
    });
}

fn read(stream: &TcpStream) -> Option<Request> {
    let mut reader = BufReader::new(stream);
    let head = Head::read(&mut reader)?;
    let body = head.read_body(&mut reader)?;
    let (method, target, headers) = (head.method().into(), head.target(), head.headers.clone());
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let is_form = headers.get("content-type").is_some_and(|kind| kind.ends_with("urlencoded"));
    let form = if is_form { &body } else { query.as_bytes() };
    let fields = form_urlencoded::parse(form).into_owned().collect();
    let json = serde_json::from_slice(&body).unwrap_or_default();
    Some(Request { method, path: path.into(), headers, fields, json })
}

/// Goes to `url` as a browser would, and gives the status of the last page.
pub(crate) fn browse(url: &str) -> u16 {
    let url = Url::parse(url).unwrap();
    assert!(matches!(url.host_str(), Some("127.0.0.1" | "localhost")), "{url}");
    let mut stream = TcpStream::connect(("127.0.0.1", url.port().unwrap())).unwrap();
    let target = &url[url::Position::BeforePath..];
    let host = url.authority();
    stream.write_all(format!("GET {target} HTTP/1.1\r\nHost: {host}\r\n\r\n").as_bytes()).unwrap();
    let head = Head::read(&mut BufReader::new(stream)).unwrap();
    head.headers.get("location").map_or_else(|| head.status(), |next| browse(next))
}
