//! HTTP/1.1 by hand, so that a test decides every byte and when it is read.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};

use serde_json::Value;

use crate::gateway::PATIENCE;

#[derive(Clone)]
pub(crate) struct Request {
    address: SocketAddr,
    line: String,
    headers: Vec<(String, String)>,
    pub(crate) body: String,
}

impl Request {
    /// `line` is a method and a path.
    pub(crate) fn new(address: SocketAddr, line: &str) -> Self {
        Self { address, line: line.into(), headers: Vec::new(), body: String::new() }
            .with("host", &address.to_string())
    }

    pub(crate) fn to(self, line: &str) -> Self {
        Self { line: line.into(), ..self }
    }

    pub(crate) fn with(self, name: &str, value: &str) -> Self {
        self.without(name).also(name, value)
    }

    pub(crate) fn with_token(self, token: &str) -> Self {
        self.with("authorization", &format!("Bearer {token}"))
    }

    pub(crate) fn also(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    pub(crate) fn without(mut self, name: &str) -> Self {
        self.headers.retain(|(own, _)| own != name);
        self
    }

    pub(crate) fn body(self, body: impl ToString) -> Self {
        let body = body.to_string();
        Self { body: body.clone(), ..self }.with("content-length", &body.len().to_string())
    }

    /// Sends it on a new connection, and reads nothing.
    pub(crate) fn begin(&self) -> Pending {
        self.begin_on(Pending(BufReader::new(TcpStream::connect(self.address).unwrap())))
    }

    pub(crate) fn begin_on(&self, mut connection: Pending) -> Pending {
        let headers: String = self.headers.iter().map(|(k, v)| format!("{k}: {v}\r\n")).collect();
        let text = format!("{} HTTP/1.1\r\n{headers}\r\n{}", self.line, self.body);
        connection.0.get_ref().set_read_timeout(Some(PATIENCE)).unwrap();
        connection.0.get_mut().write_all(text.as_bytes()).unwrap();
        connection
    }

    pub(crate) fn send(&self) -> Response {
        self.begin().response()
    }
}

pub(crate) struct Pending(pub(crate) BufReader<TcpStream>);

impl Pending {
    fn line(&mut self) -> String {
        let mut line = String::new();
        self.0.read_line(&mut line).unwrap();
        line.trim_end().into()
    }

    fn bytes(&mut self, count: usize) -> String {
        let mut bytes = vec![0; count];
        self.0.read_exact(&mut bytes).unwrap();
        String::from_utf8(bytes).unwrap()
    }

    /// Reads the head alone.
    pub(crate) fn response(mut self) -> Response {
        let status = self.line().split(' ').nth(1).expect("a response").parse().unwrap();
        let headers = std::iter::from_fn(|| {
            self.line().split_once(": ").map(|(name, value)| (name.to_lowercase(), value.into()))
        });
        Response { status, headers: headers.collect(), connection: self, unread: String::new() }
    }
}

pub(crate) struct Response {
    pub(crate) status: u16,
    pub(crate) connection: Pending,
    headers: Vec<(String, String)>,
    unread: String,
}

impl Response {
    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(own, _)| own == name).map(|(_, value)| value.as_str())
    }

    pub(crate) fn is_stream(&self) -> bool {
        self.header("content-type") == Some("text/event-stream")
    }

    #[track_caller]
    pub(crate) fn text(&mut self) -> String {
        assert!(!self.is_stream());
        match self.header("content-length") {
            Some(length) => self.connection.bytes(length.parse().unwrap()),
            None => std::iter::from_fn(|| self.chunk()).collect(),
        }
    }

    #[track_caller]
    pub(crate) fn json(&mut self) -> Value {
        assert_eq!(self.header("content-type"), Some("application/json"));
        serde_json::from_str(&self.text()).unwrap()
    }

    /// The next piece of a body that has no length, or `None` at its proper end.
    #[track_caller]
    pub(crate) fn chunk(&mut self) -> Option<String> {
        let size = usize::from_str_radix(&self.connection.line(), 16).expect("a chunk");
        (size > 0).then(|| self.connection.bytes(size + 2)[..size].into())
    }

    /// The next event or comment as it was written, or `None` at the stream's proper end.
    #[track_caller]
    pub(crate) fn event(&mut self) -> Option<String> {
        assert!(self.is_stream(), "{} {:?}", self.status, self.headers);
        while !self.unread.contains("\n\n") {
            let chunk = self.chunk()?;
            self.unread += &chunk;
        }
        let end = self.unread.find("\n\n").unwrap();
        Some(self.unread.drain(..end + 2).take(end).collect())
    }

    #[track_caller]
    pub(crate) fn message(&mut self) -> Option<Value> {
        let event = std::iter::from_fn(|| self.event()).find(|event| event != ":")?;
        Some(serde_json::from_str(event.strip_prefix("event: message\ndata: ").unwrap()).unwrap())
    }

    /// The reply, which must be all that is left, in either form.
    #[track_caller]
    pub(crate) fn reply(&mut self) -> Value {
        let reply = if self.is_stream() { self.message().unwrap() } else { self.json() };
        assert!(reply.get("method").is_none(), "{reply}");
        reply
    }

    /// The text of a tool's result.
    #[track_caller]
    pub(crate) fn said(&mut self) -> String {
        let reply = self.reply();
        reply["result"]["content"][0]["text"].as_str().unwrap_or_else(|| panic!("{reply}")).into()
    }

    /// It has this status, and an error with these words.
    #[track_caller]
    pub(crate) fn refuses(&mut self, status: u16, words: &str) -> Value {
        let reply = self.reply();
        let says = reply["error"]["message"].as_str().is_some_and(|it| it.contains(words));
        assert!(self.status == status && says, "not {status} {words:?}: {} {reply}", self.status);
        reply
    }
}
