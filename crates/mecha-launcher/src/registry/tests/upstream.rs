//! Servers in memory, which do as a test says and record what they receive.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use futures_util::future::BoxFuture;
use mecha_config::Definition;
use mecha_mcp::tool::async_trait;
use mecha_mcp::{Host, McpError, McpErrorKind};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream};
use tokio::sync::mpsc;
use tokio::time::sleep;

use crate::mcp::McpClient;
use crate::registry::starter::{AliveGuard, Starter};
use crate::sandbox::Plan;
use crate::target::ResolvedTarget;

#[derive(Default)]
pub(super) struct Script {
    pub(super) tools: Vec<Value>,
    pub(super) fails_to_start: bool,
    pub(super) start_takes: Duration,
    pub(super) list_takes: Duration,
    pub(super) close_takes: Duration,
    /// It announces a change with every listing.
    pub(super) restless: bool,
    /// It asks for a sampling before each listing.
    pub(super) inquisitive: bool,
    received: Vec<String>,
    /// Lines for it to send; `None` makes it crash.
    orders: Option<mpsc::UnboundedSender<Option<Value>>>,
}

pub(super) struct Upstream(Mutex<Script>);

impl Upstream {
    pub(super) fn script(&self) -> MutexGuard<'_, Script> {
        self.0.lock().unwrap()
    }

    /// What it has seen since the last look: `launch`, `list`, a tool's name, a method, `closed`.
    pub(super) fn received(&self) -> Vec<String> {
        std::mem::take(&mut self.script().received)
    }

    pub(super) fn add_tool(&self, name: &str) {
        self.script().tools.push(json!({ "name": name }));
    }

    pub(super) fn announce_change(&self) {
        self.order(Some(changed()));
    }

    pub(super) fn crash(&self) {
        self.order(None);
    }

    fn order(&self, order: Option<Value>) {
        self.script().orders.as_ref().unwrap().send(order).unwrap();
    }

    fn record(&self, what: &str) {
        self.script().received.push(what.into());
    }

    async fn serve(self: Arc<Self>, name: String, stream: DuplexStream, _alive: AliveGuard) {
        let (orders, mut inbox) = mpsc::unbounded_channel();
        self.script().orders = Some(orders.clone());
        let (reader, mut writer) = tokio::io::split(stream);
        let mut lines = BufReader::new(reader).lines();
        loop {
            tokio::select! {
                Some(order) = inbox.recv() => match order {
                    Some(message) => drop(writer.write_all(format!("{message}\n").as_bytes()).await),
                    None => return,
                },
                line = lines.next_line() => match line {
                    Ok(Some(line)) => self.answer(&name, &serde_json::from_str(&line).unwrap(), &orders),
                    _ => break,
                },
            }
        }
        let takes = self.script().close_takes;
        sleep(takes).await;
        self.record("closed");
    }

    /// The tool `slow` takes two seconds, `hang` never answers, and `crash` does that.
    fn answer(&self, name: &str, request: &Value, orders: &mpsc::UnboundedSender<Option<Value>>) {
        let (Some(id), Some(method)) = (request.get("id"), request["method"].as_str()) else {
            // The protocol's own notifications are not recorded.
            let method = request["method"].as_str().filter(|method| !method.contains('/'));
            return method.into_iter().for_each(|method| self.record(method));
        };
        let tool = request["params"]["name"].as_str().filter(|_| method == "tools/call");
        let mut script = self.script();
        let (takes, result) = match method {
            "initialize" => (script.start_takes, json!({ "capabilities": { "tools": {} } })),
            "tools/list" => (script.list_takes, json!({ "tools": script.tools })),
            _ => (
                Duration::from_secs(if tool == Some("slow") { 2 } else { 0 }),
                json!({ "content": [{ "type": "text", "text": name }] }),
            ),
        };
        if method != "initialize" {
            script.received.push(tool.unwrap_or(method).replace("tools/", ""));
        }
        if method == "tools/list" && script.inquisitive {
            orders
                .send(Some(
                    json!({ "jsonrpc": "2.0", "id": 1, "method": "sampling/createMessage" }),
                ))
                .unwrap();
        }
        if method == "tools/list" && script.restless {
            orders.send(Some(changed())).unwrap();
        }
        let (orders, reply) =
            (orders.clone(), json!({ "jsonrpc": "2.0", "id": id, "result": result }));
        match tool {
            Some("hang") => {}
            Some("crash") => orders.send(None).unwrap(),
            _ if takes.is_zero() => orders.send(Some(reply)).unwrap(),
            _ => drop(tokio::spawn(async move {
                sleep(takes).await;
                orders.send(Some(reply))
            })),
        }
    }
}

fn changed() -> Value {
    json!({ "jsonrpc": "2.0", "method": "notifications/tools/list_changed" })
}

#[derive(Clone, Default)]
pub(super) struct World(Arc<Mutex<HashMap<String, Arc<Upstream>>>>);

impl World {
    /// It has the one tool `read` until a test gives it more.
    pub(super) fn upstream(&self, name: &str) -> Arc<Upstream> {
        let new = || {
            Arc::new(Upstream(Mutex::new(Script {
                tools: vec![json!({ "name": "read" })],
                ..Script::default()
            })))
        };
        self.0.lock().unwrap().entry(name.into()).or_insert_with(new).clone()
    }
}

#[async_trait]
impl Starter for World {
    fn with_events(self: Arc<Self>, _: &crate::sandbox::Events) -> Arc<dyn Starter> {
        self
    }

    async fn target(&self, definition: &Definition) -> Option<ResolvedTarget> {
        let mut plan = Plan::default();
        plan.details.env =
            mecha_env::Allowlist::new(&definition.server).resolve(&Default::default()).ok()?;
        Some(ResolvedTarget::local(plan))
    }

    async fn prepare(
        &self,
        definition: Arc<Definition>,
        host: Option<Arc<dyn Host>>,
        alive: AliveGuard,
    ) -> Result<(ResolvedTarget, BoxFuture<'static, Result<McpClient, McpError>>), McpError> {
        let upstream = self.upstream(&definition.server.name);
        let target = self.target(&definition).await.unwrap();
        let start = async move {
            upstream.record("launch");
            if upstream.script().fails_to_start {
                return Err(McpError::new(
                    McpErrorKind::Start,
                    "no such luck\nits last words".into(),
                ));
            }
            let (ours, theirs) = tokio::io::duplex(1 << 16);
            tokio::spawn(upstream.serve(definition.server.name.clone(), theirs, alive));
            mecha_mcp::Client::over(ours, &definition.server, host)
                .await
                .map(McpClient::without_sandbox)
        };
        Ok((target, Box::pin(start)))
    }
}
