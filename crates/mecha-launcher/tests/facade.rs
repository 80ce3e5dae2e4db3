//! What an agent can write against the facade.
#![cfg(test)]

use std::path::PathBuf;
use std::sync::Arc;

use mecha::mcp::McpError;
use mecha::tool::{Capabilities, Tool, ToolCtx, ToolOutput, async_trait};
use serde_json::value::RawValue;
use serde_json::{Value, json};

/// The promised shape of the library. It must compile exactly as it stands.
#[rustfmt::skip]
#[expect(unused_variables)]
async fn promised(workspace: PathBuf) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    use mecha::config::{CapabilityOverride, McpServerConfig};
    use mecha::mcp::McpClient;
    use mecha::sandbox::{Backend, Sandbox, SandboxConfig};
    use mecha::tool::{Tool, ToolCtx};

    let server = McpServerConfig {
        name: "notes".into(),
        command: "python3".into(),
        args: vec!["notes_server.py".to_string()],
        env: [("MODE".to_string(), "ci".to_string())].into_iter().collect(),
        env_passthrough: vec!["NOTES_TOKEN".to_string()],
        sandbox: true, // confinement is required: with Backend::None, connect fails
        capabilities: CapabilityOverride { untrusted_input: true, ..Default::default() },
        ..Default::default()
    };
    let sandbox = Sandbox::new(SandboxConfig {
        kind: Backend::Docker, // or Native, Auto; SandboxConfig::default() is Backend::None
        image: "python:3-slim".into(),
        ..Default::default()
    });
    let names: Vec<String> =
        Sandbox::child_env(&server.env_passthrough).into_iter().map(|(name, _value)| name).collect();

    let client = McpClient::connect(&server, &sandbox, &workspace).await?; // workspace: PathBuf
    let tools: Vec<std::sync::Arc<dyn Tool>> = client.list_tools().await?;
    let tool = &tools[0];
    let _: (&str, bool, bool) = (tool.name(), tool.read_only(), tool.capabilities().destructive);

    let ctx = ToolCtx { workspace: workspace.clone(), ..Default::default() };
    let out = tool.call(serde_json::json!({}), &ctx).await?;
    let _: (String, bool, bool) = (out.content, out.is_error, out.external); // external: always true here
    Ok(())
}

#[test]
fn the_promised_example_compiles_and_can_be_spawned() {
    fn spawnable(_: impl Future + Send + 'static) {}
    spawnable(promised(PathBuf::new()));
}

struct Echo(Value);

#[async_trait]
impl Tool for Echo {
    fn name(&self) -> &str {
        "echo"
    }

    fn description(&self) -> &str {
        "Repeats its words."
    }

    fn input_schema(&self) -> &Value {
        &self.0
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities::default()
    }

    async fn call(&self, arguments: Value, _: &ToolCtx) -> Result<ToolOutput, McpError> {
        Ok(arguments["words"].as_str().map_or(ToolOutput::error("no words"), ToolOutput::text))
    }
}

#[tokio::test]
async fn an_agent_can_bring_a_tool_of_its_own() {
    let tool: Arc<dyn Tool> = Arc::new(Echo(json!({"type": "object"})));
    let arguments = RawValue::from_string(r#"{"words": "hello"}"#.into()).unwrap();
    let output = tool.call_raw(&arguments, &ToolCtx::default()).await.unwrap();
    assert_eq!((&*output.content, output.is_error, output.external), ("hello", false, false));
    let raw: Value = serde_json::from_str(output.raw().get()).unwrap();
    assert_eq!(raw, json!({"content": [{"type": "text", "text": "hello"}], "isError": false}));
    assert!(tool.call(json!({}), &ToolCtx::default()).await.unwrap().is_error);
}

#[cfg(not(feature = "http"))]
#[tokio::test]
async fn without_http_a_remote_server_is_an_error_that_names_the_feature() {
    use mecha::config::{Definition, McpServerConfig, Remote, SandboxConfig};
    use mecha::mcp::McpClient;
    use mecha::sandbox::Sandbox;

    let remote = Some(Remote { url: "http://127.0.0.1/mcp".into(), ..Default::default() });
    let server = McpServerConfig { name: "far".into(), remote, ..Default::default() };
    let registry = mecha::registry::Registry::new(Default::default());
    registry.add(Definition::new(server.clone(), SandboxConfig::default())).await.unwrap();
    let direct = McpClient::connect(&server, &Sandbox::default(), ".".as_ref()).await;
    for error in [direct.unwrap_err(), registry.start("far").await.unwrap_err()] {
        assert_eq!(error.kind(), mecha::mcp::McpErrorKind::Policy);
        assert!(error.to_string().contains("feature `http`"), "{error}");
    }
}
