//! A server whose part the test plays, message by message, in virtual time.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use mecha_config::{McpServerConfig, Protocol};
use mecha_mcp::tool::{ToolCtx, ToolOutput, async_trait};
use mecha_mcp::{Client, Epoch, Host, McpError, McpErrorKind, Object, RpcError, meta};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream, duplex};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

pub(crate) const MODERN: &str = "2026-07-28";
pub(crate) const SECOND: Duration = Duration::from_secs(1);

pub(crate) type Pending<T> = JoinHandle<Result<T, McpError>>;

pub(crate) struct Played(BufReader<DuplexStream>);

pub(crate) fn config(protocol: Protocol) -> McpServerConfig {
    McpServerConfig { name: "s".into(), protocol, ..Default::default() }
}

impl Played {
    pub(crate) fn connect(
        config: McpServerConfig,
        host: Option<Arc<EchoHost>>,
    ) -> (Self, Pending<Client>) {
        let (ours, theirs) = duplex(1 << 20);
        let host = host.map(|host| host as Arc<dyn Host>);
        let client = tokio::spawn(async move { Client::over(theirs, &config, host).await });
        (Self(BufReader::new(ours)), client)
    }

    /// A stateless server that announces no changes.
    pub(crate) async fn modern(host: Option<Arc<EchoHost>>) -> (Self, Client) {
        let (mut server, client) = Self::connect(config(Protocol::Modern), host);
        server.discovered(json!({"tools": {}})).await;
        (server, client.await.unwrap().unwrap())
    }

    pub(crate) async fn legacy() -> (Self, Client) {
        let (mut server, client) = Self::connect(config(Protocol::Auto), None);
        server.answer("initialize", json!({"protocolVersion": "2025-11-25"})).await;
        server.expect("notifications/initialized").await;
        (server, client.await.unwrap().unwrap())
    }

    pub(crate) async fn discovered(&mut self, capabilities: Value) -> Value {
        let result = json!({
            "resultType": "complete",
            "supportedVersions": ["2025-11-25", MODERN, "2099-01-01"],
            "capabilities": capabilities,
            "instructions": "Be brief.",
            "_meta": {meta::SERVER_INFO: {"name": "played", "version": "2"}},
        });
        self.answer("server/discover", result).await
    }

    /// The next line within `allowed`, unless the client is gone.
    pub(crate) async fn line(&mut self, allowed: Duration) -> Option<String> {
        let mut line = String::new();
        let length = timeout(allowed, self.0.read_line(&mut line)).await.ok()?.unwrap();
        (length > 0).then_some(line)
    }

    pub(crate) async fn expect(&mut self, method: &str) -> Value {
        let line = self.line(3600 * SECOND).await.unwrap_or_else(|| panic!("no {method}"));
        let message: Value = serde_json::from_str(&line).unwrap();
        assert_eq!(message["method"], method, "{message}");
        message
    }

    pub(crate) async fn expect_nothing(&mut self) {
        assert_eq!(self.line(SECOND).await, None);
    }

    /// Writes a message, and lets the client act on it.
    pub(crate) async fn send(&mut self, message: impl ToString) {
        self.0.write_all((message.to_string() + "\n").as_bytes()).await.unwrap();
        sleep(Duration::from_millis(1)).await;
    }

    pub(crate) async fn answer(&mut self, method: &str, result: Value) -> Value {
        let request = self.expect(method).await;
        self.send(json!({"id": request["id"], "result": result})).await;
        request
    }

    pub(crate) async fn refuse(&mut self, method: &str, code: i64, data: Value) -> Value {
        let request = self.expect(method).await;
        let error = json!({"code": code, "message": format!("no {method}"), "data": data});
        self.send(json!({"id": request["id"], "error": error})).await;
        request
    }
}

pub(crate) fn raw(value: Value) -> Box<RawValue> {
    to_raw_value(&value).unwrap()
}

pub(crate) fn object(value: Value) -> Object {
    Object::parse(&raw(value)).unwrap()
}

pub(crate) fn call(client: &Client, ctx: ToolCtx, checked: Option<Epoch>) -> Pending<ToolOutput> {
    let client = client.clone();
    tokio::spawn(async move { client.call("work", &raw(json!({"n": 1})), &ctx, checked).await })
}

pub(crate) fn request(client: &Client, method: &'static str, params: Value) -> Pending<Value> {
    let client = client.clone();
    tokio::spawn(async move {
        let result = client.request(method, object(params), &ToolCtx::default(), None).await?;
        Ok(serde_json::from_str(result.get()).unwrap())
    })
}

pub(crate) fn done() -> Value {
    json!({"resultType": "complete", "content": [{"type": "text", "text": "done"}]})
}

/// Checks an error's kind and some of its words, and gives all of them.
#[track_caller]
pub(crate) fn fails<T>(result: Result<T, McpError>, kind: McpErrorKind, words: &str) -> String {
    let Err(error) = result else { panic!("expected {kind:?} with {words:?}") };
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.to_string().contains(words), "{error}");
    format!("{error}")
}

/// A host that takes ten seconds to echo a request's parameters, or to refuse one that has none.
pub(crate) struct EchoHost {
    offer: Value,
    heard: Mutex<Vec<(String, Value)>>,
}

impl EchoHost {
    pub(crate) fn offering(offer: Value) -> Arc<Self> {
        Arc::new(Self { offer, heard: Mutex::default() })
    }

    /// The requests and notifications since the last look.
    pub(crate) fn heard(&self) -> Value {
        json!(std::mem::take(&mut *self.heard.lock().unwrap()))
    }
}

#[async_trait]
impl Host for EchoHost {
    fn capabilities(&self) -> Object {
        object(self.offer.clone())
    }

    async fn request(
        &self,
        server: &str,
        method: &str,
        params: Option<&RawValue>,
    ) -> Result<Box<RawValue>, RpcError> {
        self.notification(server, method, params);
        sleep(10 * SECOND).await;
        params.map(RawValue::to_owned).ok_or(RpcError::new(-1, "the user said no"))
    }

    fn notification(&self, _server: &str, method: &str, params: Option<&RawValue>) {
        self.heard.lock().unwrap().push((method.into(), json!(params)));
    }
}
