//! The library speaks the stateless revision with a server on the official Python SDK.
#![cfg(test)]

use std::sync::Arc;
use std::time::Duration;

use mecha::config::{McpServerConfig, Protocol};
use mecha::mcp::{Host, McpClient, Object, RpcError};
use mecha::sandbox::{Sandbox, SandboxConfig};
use mecha::tool::{ToolCtx, async_trait};
use mecha_tests::peers;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::timeout;

const PATIENCE: Duration = Duration::from_secs(120);

/// Gives its name when asked, and passes on what it hears.
struct Ada(mpsc::UnboundedSender<Value>);

#[async_trait]
impl Host for Ada {
    fn capabilities(&self) -> Object {
        object(json!({"elicitation": {"form": {}}}))
    }

    async fn request(
        &self,
        _server: &str,
        _method: &str,
        _params: Option<&RawValue>,
    ) -> Result<Box<RawValue>, RpcError> {
        Ok(object(json!({"action": "accept", "content": {"name": "Ada"}})).to_raw())
    }

    fn notification(&self, _server: &str, method: &str, params: Option<&RawValue>) {
        self.0.send(json!([method, params])).unwrap();
    }
}

fn object(value: Value) -> Object {
    Object::parse(&to_raw_value(&value).unwrap()).unwrap()
}

#[tokio::test]
async fn a_stateless_server_is_used_as_an_older_one_is() {
    let Some(venv) = peers::venv() else { return };
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("server.py"), include_str!("server.py")).unwrap();
    let config = McpServerConfig {
        command: venv.join("bin/python").to_string_lossy().into(),
        args: vec!["server.py".into()],
        protocol: Protocol::Modern,
        startup_timeout: PATIENCE,
        ..Default::default()
    };
    let launch = Sandbox::new(SandboxConfig::default()).prepare(&config, dir.path()).await.unwrap();
    let (tell, mut heard) = mpsc::unbounded_channel();
    let client = McpClient::start(launch, &config, Some(Arc::new(Ada(tell)))).await.unwrap();
    assert_eq!(client.server_info().name.as_deref(), Some("official"));

    let ctx = ToolCtx::default();
    for (method, params) in [
        ("ping", json!({})),
        ("logging/setLevel", json!({"level": "warning"})),
        ("resources/subscribe", json!({"uri": "note://today"})),
    ] {
        assert_eq!(client.request(method, object(params), &ctx).await.unwrap().get(), "{}");
    }
    let tools = client.list_tools().await.unwrap();
    assert_eq!(tools[0].call(json!({}), &ctx).await.unwrap().content, "hello Ada");

    let mut changes = client.tool_changes();
    assert_eq!(tools[1].call(json!({}), &ctx).await.unwrap().content, "2026-07-28");
    assert!(timeout(PATIENCE, changes.changed()).await.unwrap());
    let mut missing = vec![
        json!(["notifications/message", {"level": "warning", "data": "stirring"}]),
        json!(["notifications/resources/updated", {"uri": "note://today"}]),
    ];
    while !missing.is_empty() {
        let next = timeout(PATIENCE, heard.recv()).await.unwrap_or_else(|_| panic!("{missing:?}"));
        missing.retain(|wanted| Some(wanted) != next.as_ref());
    }
    client.close().await;
}
