//! The messages of both eras. Every request has the id 1, and every call the progress token 1.

use serde_json::{Value, json};

use crate::gateway::{Gateway, OTHER_TOKEN, TOKEN};
use crate::wire::{Request, Response};

pub(crate) fn rpc(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
}

pub(crate) fn hello(revision: &str) -> Value {
    rpc("initialize", json!({"protocolVersion": revision, "capabilities": {"sampling": {}}}))
}

pub(crate) fn work(server: &str, orders: Value) -> Value {
    let name = format!("{server}__work");
    rpc("tools/call", json!({"name": name, "arguments": orders, "_meta": {"progressToken": 1}}))
}

pub(crate) fn sampled(question: &Value, text: &str) -> Value {
    let content = json!({"type": "text", "text": text});
    let result = json!({"role": "assistant", "model": "m", "content": content});
    json!({"jsonrpc": "2.0", "id": question["id"], "result": result})
}

/// A client with a session. It never sends `notifications/initialized`.
pub(crate) struct Session {
    pub(crate) id: String,
    base: Request,
}

impl Session {
    pub(crate) fn post(&self, message: impl ToString) -> Request {
        self.base.clone().body(message)
    }

    /// A call to the server `a`.
    pub(crate) fn call(&self, orders: Value) -> Request {
        self.post(work("a", orders))
    }

    pub(crate) fn ping(&self) -> Response {
        self.post(rpc("ping", json!({}))).send()
    }

    pub(crate) fn listen(&self) -> Response {
        self.base.clone().to("GET /mcp").send()
    }

    pub(crate) fn delete(&self) -> Response {
        self.base.clone().to("DELETE /mcp").send()
    }
}

impl Gateway {
    pub(crate) fn session(&self) -> Session {
        self.session_in("2025-11-25")
    }

    pub(crate) fn session_in(&self, revision: &str) -> Session {
        self.session_of(TOKEN, revision)
    }

    /// A session of the second token.
    pub(crate) fn other_session(&self) -> Session {
        self.session_of(OTHER_TOKEN, "2025-11-25")
    }

    pub(crate) fn session_of(&self, token: &str, revision: &str) -> Session {
        let post = self.request("POST /mcp").with_token(token);
        let mut response = post.clone().body(hello(revision)).send();
        assert_eq!(response.reply()["result"]["protocolVersion"], revision);
        let id = response.header("mcp-session-id").unwrap().to_owned();
        let base = post.with("mcp-session-id", &id);
        Session { id, base: base.with("mcp-protocol-version", revision) }
    }

    /// The stream of HTTP+SSE, and a request to its endpoint.
    pub(crate) fn sse(&self) -> (Response, Request) {
        let mut stream = self.request("GET /sse").send();
        let event = stream.event().unwrap();
        let endpoint = event.strip_prefix("event: endpoint\ndata: ").unwrap();
        let post = self.request(&format!("POST {endpoint}"));
        assert_eq!(post.clone().body(hello("2024-11-05")).send().status, 202);
        assert_eq!(stream.reply()["result"]["protocolVersion"], "2024-11-05");
        (stream, post)
    }

    /// `message` as a request of 2026-07-28, with its standard headers.
    pub(crate) fn stateless(&self, mut message: Value) -> Request {
        let meta = &mut message["params"]["_meta"];
        meta["io.modelcontextprotocol/protocolVersion"] = json!("2026-07-28");
        meta["io.modelcontextprotocol/clientCapabilities"] = json!({});
        let request = self.request("POST /mcp").body(&message);
        let request = request.with("mcp-protocol-version", "2026-07-28");
        let request = request.with("mcp-method", message["method"].as_str().unwrap());
        match message["params"]["name"].as_str() {
            Some(name) => request.with("mcp-name", name),
            None => request,
        }
    }
}
