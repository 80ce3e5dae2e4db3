//! An HTTP server that answers by a rule, and keeps what it received.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use mecha::config::{Definition, McpServerConfig, Remote};
use mecha_harness::Loopback;
use mecha_harness::check::{self, Contract, Setting, Verdict};
use serde_json::{Value, json};

pub(crate) const TOKEN: &str = "Bearer s3cret-t0ken";
pub(crate) const KEY: &str = "k3y-in-the-path";

#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub(crate) verb: String,
    pub(crate) path: String,
    pub(crate) headers: BTreeMap<String, String>,
    pub(crate) body: Value,
}

impl Request {
    pub(crate) fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    /// Its JSON-RPC method, with a `*` if it is stateless, or else its verb.
    pub(crate) fn what(&self) -> String {
        let method = self.body["method"].as_str().unwrap_or(&self.verb);
        let revision = &self.body["params"]["_meta"]["io.modelcontextprotocol/protocolVersion"];
        let is_stateless =
            revision == self.header("mcp-protocol-version") && method == self.header("mcp-method");
        format!("{method}{}", if is_stateless { "*" } else { "" })
    }

    pub(crate) fn result(&self, result: Value) -> Value {
        json!({"jsonrpc": "2.0", "id": self.body["id"], "result": result})
    }

    pub(crate) fn error(&self, data: Value) -> Value {
        let error = json!({"code": -32001, "message": "no", "data": data});
        json!({"jsonrpc": "2.0", "id": self.body["id"], "error": error})
    }

    /// What the server "mock" of the older era answers. Its one tool is `read`.
    pub(crate) fn served(&self) -> Response {
        let result = match self.what().as_str() {
            "initialize" if self.body["params"]["protocolVersion"].is_string() => {
                json!({"protocolVersion": "2025-11-25", "serverInfo": {"name": "mock"}})
            }
            "tools/list" => json!({"tools": [{"name": "read"}]}),
            "tools/call" => json!({"content": []}),
            "notifications/initialized" => return Response::status(202),
            _ => return Response::status(405),
        };
        Response::json(200, self.result(result))
    }
}

#[derive(Clone)]
pub(crate) struct Response {
    head: String,
    /// Sent a moment apart.
    pieces: Vec<String>,
    held: bool,
}

impl Response {
    pub(crate) fn new(status: u16, kind: &str, body: &str) -> Self {
        let head = format!(
            "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-type: {kind}\r\nmcp-session-id: of-a-{status}\r\n\r\n"
        );
        Self { head, pieces: vec![body.into()], held: false }
    }

    pub(crate) fn status(status: u16) -> Self {
        Self::new(status, "text/plain", "")
    }

    pub(crate) fn json(status: u16, body: Value) -> Self {
        Self::new(status, "application/json", &body.to_string())
    }

    pub(crate) fn events(status: u16, text: &str) -> Self {
        Self::new(status, "text/event-stream", text)
    }

    /// The connection closes without a word.
    pub(crate) fn nothing() -> Self {
        Self { head: String::new(), ..Self::status(0) }
    }

    pub(crate) fn then(mut self, piece: &str) -> Self {
        self.pieces.push(piece.into());
        self
    }

    /// The connection stays open until the client closes it.
    pub(crate) fn held(self) -> Self {
        Self { held: true, ..self }
    }
}

pub(crate) struct Mock {
    /// With the header of [`TOKEN`].
    pub(crate) definition: Definition,
    pub(crate) origin: String,
    seen: Arc<Mutex<Vec<Request>>>,
}

impl Mock {
    pub(crate) fn start(rule: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Self {
        let (listener, seen) = (Loopback::bind(), Arc::<Mutex<Vec<_>>>::default());
        let (origin, log) = (format!("http://{}", listener.address()), seen.clone());
        listener.serve(move |mut stream| {
            let request = read(&stream)?;
            let Response { head, pieces, held } = rule(&request);
            log.lock().unwrap().push(request);
            stream.write_all((head + &pieces[0]).as_bytes()).ok()?;
            for piece in &pieces[1..] {
                std::thread::sleep(Duration::from_millis(20));
                stream.write_all(piece.as_bytes()).ok()?;
            }
            held.then(|| stream.read(&mut [0]))
        });
        let headers_from = [("Authorization".into(), "AUTH".into())].into();
        let remote = Remote { url: format!("{origin}/mcp"), headers_from, ..Default::default() };
        let server = McpServerConfig { remote: Some(remote), ..Default::default() };
        Self { definition: Definition::new(server, Default::default()), origin, seen }
    }

    /// Serves whoever has [`TOKEN`], and answers all others by `rule`.
    pub(crate) fn guarded(rule: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Self {
        Self::start(move |request| match request.header("authorization") {
            TOKEN => request.served(),
            _ => rule(request),
        })
    }

    pub(crate) fn remote(&mut self) -> &mut Remote {
        self.definition.server.remote.as_mut().unwrap()
    }

    pub(crate) fn seen(&self) -> Vec<Request> {
        self.seen.lock().unwrap().clone()
    }

    pub(crate) async fn check(&self, contract: &Contract) -> Verdict {
        check::server(&self.definition, contract, &setting()).await
    }

    pub(crate) async fn check_auth(&self) -> Verdict {
        self.check(&Contract { require_auth: true, ..Default::default() }).await
    }
}

pub(crate) fn setting() -> Setting {
    let variables = [("AUTH", TOKEN), ("KEY", KEY), ("TENANT", "tenant-7"), ("HOME", "/nowhere")];
    Setting { host_env: Some(variables.into_iter().collect()), ..Default::default() }
}

fn read(stream: &TcpStream) -> Option<Request> {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> =
        (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let mut first = head.first()?.split(' ').map(String::from);
    let pairs = head.iter().filter_map(|line| line.split_once(": "));
    let headers: BTreeMap<_, String> =
        pairs.map(|(name, value)| (name.to_lowercase(), value.into())).collect();
    let mut body = vec![0; headers.get("content-length").map_or(0, |n| n.parse().unwrap())];
    reader.read_exact(&mut body).ok()?;
    let body = serde_json::from_slice(&body).unwrap_or_default();
    Some(Request { verb: first.next()?, path: first.next()?, headers, body })
}
