//! A Streamable HTTP server on loopback, which answers in plain JSON and records its requests.

use std::collections::BTreeMap;
use std::io::{self, BufReader, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};

use mecha_harness::Loopback;
use mecha_tests::http::Head;
use serde_json::{Value, json};

/// What stands for a key in the path and in the query of every URL.
pub(crate) const KEYS: [&str; 2] = ["key-in-the-path", "key-in-the-query"];

#[derive(Default)]
pub(crate) struct Script {
    /// Of its one tool, `read`.
    pub(crate) description: String,
    /// It answers everything with this status.
    pub(crate) refuses: Option<u16>,
    /// It speaks only the stateless revision, and asks for input before it answers a call.
    pub(crate) modern: bool,
    requests: Vec<Request>,
}

#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub(crate) target: String,
    /// By their names in lower case.
    pub(crate) headers: BTreeMap<String, String>,
    pub(crate) body: Value,
}

#[derive(Clone)]
pub(crate) struct Mock {
    address: SocketAddr,
    script: Arc<Mutex<Script>>,
}

impl Mock {
    pub(crate) fn start() -> Self {
        let loopback = Loopback::bind();
        let mock = Self { address: loopback.address(), script: Arc::default() };
        let serving = mock.clone();
        loopback.serve(move |stream| serving.serve(stream));
        mock
    }

    pub(crate) fn origin(&self) -> String {
        format!("http://{}", self.address)
    }

    pub(crate) fn url(&self) -> String {
        format!("{}/{}?k={}", self.origin(), KEYS[0], KEYS[1])
    }

    /// A table of `mecha.toml` for it.
    pub(crate) fn entry(&self, name: &str) -> String {
        format!("[servers.{name}]\nurl = '{}'\n", self.url())
    }

    pub(crate) fn script(&self) -> MutexGuard<'_, Script> {
        self.script.lock().unwrap()
    }

    /// Its requests of this method, or with `""` all that have one, since the last look at any.
    pub(crate) fn received(&self, method: &str) -> Vec<Request> {
        let mut requests = std::mem::take(&mut self.script().requests);
        requests.retain(|request| {
            request.body["method"].as_str().is_some_and(|own| method.is_empty() || own == method)
        });
        requests
    }

    fn serve(&self, mut stream: TcpStream) -> io::Result<()> {
        let request = read(&stream).ok_or(io::ErrorKind::UnexpectedEof)?;
        let (status, body) = self.answer(&request.body);
        self.script().requests.push(request);
        let body = body.map(|body| body.to_string()).unwrap_or_default();
        let head = "content-type: application/json\r\nconnection: close";
        let reply = format!(
            "HTTP/1.1 {status} -\r\n{head}\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        );
        stream.write_all(reply.as_bytes())
    }

    fn answer(&self, message: &Value) -> (u16, Option<Value>) {
        let script = self.script();
        if let Some(status) = script.refuses {
            return (status, None);
        }
        let Some(method) = message["method"].as_str() else { return (405, None) };
        let Some(id) = message.get("id") else { return (202, None) };
        let (tools, origin) = (json!({"tools": {}}), self.origin());
        let result = match (method, script.modern) {
            ("initialize", false) => {
                json!({"protocolVersion": "2025-06-18", "capabilities": tools})
            }
            ("server/discover", true) => {
                json!({"supportedVersions": ["2026-07-28"], "capabilities": tools})
            }
            ("tools/list", _) => json!({"tools": [
                {"name": "read", "description": script.description, "inputSchema": {"type": "object"}}
            ]}),
            ("tools/call", true) if message["params"].get("requestState").is_none() => json!({
                "resultType": "input_required",
                "inputRequests": {"where": {"method": "roots/list"}},
                "requestState": origin,
            }),
            ("tools/call", _) => json!({"content": [{"type": "text", "text": origin}]}),
            _ => return (400, None),
        };
        (200, Some(json!({"jsonrpc": "2.0", "id": id, "result": result})))
    }
}

fn read(stream: &TcpStream) -> Option<Request> {
    let mut reader = BufReader::new(stream);
    let head = Head::read(&mut reader)?;
    let body = serde_json::from_slice(&head.read_body(&mut reader)?).unwrap_or_default();
    Some(Request { target: head.target().into(), headers: head.headers, body })
}

/// No key of the URL, and no header's value, is in `text`.
#[track_caller]
pub(crate) fn assert_no_secret(text: &str) {
    for secret in KEYS.into_iter().chain([crate::cli::SECRET]) {
        assert!(!text.contains(secret), "{secret} is in: {text}");
    }
}
