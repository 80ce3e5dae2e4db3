//! What a well-behaved server answers, and the client's side of a test.

use mecha_config::{McpServerConfig, Remote};
use mecha_env::HostEnv;
use mecha_mcp::remote::Endpoint;
use mecha_mcp::tool::ToolCtx;
use mecha_mcp::{Client, Epoch, McpError, McpErrorKind};
use serde_json::value::to_raw_value;
use serde_json::{Value, json};

use crate::mock::{Mock, Reply, Seen};

pub(crate) const SESSION: &str = "session-one";
pub(crate) const CHANGED: &str =
    "data: {\"jsonrpc\":\"2.0\",\"method\":\"notifications/tools/list_changed\"}\n\n";

/// The reply of a server of 2025-06-18 with the one tool `echo`.
pub(crate) fn reply_to(seen: &Seen) -> Value {
    match seen.what() {
        "initialize" => seen.result(json!({"protocolVersion": "2025-06-18"})),
        "tools/list" => seen.result(json!({"tools": [{"name": "echo"}]})),
        _ => seen.text("done"),
    }
}

/// A server with sessions and no standalone stream.
pub(crate) fn usual(seen: &Seen) -> Reply {
    match seen.what() {
        "server/discover" => Reply::error(400, -32000, "Bad Request: Missing session ID"),
        "GET" => Reply::status(405),
        "initialize" => Reply::json(200, reply_to(seen)).with("mcp-session-id", SESSION),
        _ if seen.body["method"].is_null() || seen.body["id"].is_null() => Reply::status(202),
        _ => Reply::json(200, reply_to(seen)),
    }
}

/// The usual server, but for one method or verb.
pub(crate) async fn usual_but(
    what: &'static str,
    mut script: impl FnMut(&Seen) -> Reply + Send + 'static,
) -> Mock {
    Mock::start(move |seen| if seen.what() == what { script(seen) } else { usual(seen) }).await
}

pub(crate) fn at(url: &str) -> McpServerConfig {
    let remote = Some(Remote { url: url.into(), ..Default::default() });
    McpServerConfig { name: "far".into(), remote, ..Default::default() }
}

pub(crate) fn remote(server: &mut McpServerConfig) -> &mut Remote {
    server.remote.as_mut().unwrap()
}

pub(crate) async fn reach(server: &McpServerConfig) -> Result<Client, McpError> {
    Client::reach(Endpoint::resolve(server, &HostEnv::default())?, server, None).await
}

pub(crate) async fn connect(mock: &Mock) -> Client {
    reach(&at(&mock.url())).await.unwrap()
}

pub(crate) async fn call(client: &Client) -> Result<String, McpError> {
    call_with(client, "echo", json!({}), None).await
}

pub(crate) async fn call_with(
    client: &Client,
    tool: &str,
    arguments: Value,
    checked: Option<Epoch>,
) -> Result<String, McpError> {
    let arguments = to_raw_value(&arguments).unwrap();
    Ok(client.call(tool, &arguments, &ToolCtx::default(), checked).await?.content)
}

#[track_caller]
pub(crate) fn failed<T>(outcome: Result<T, McpError>, kind: McpErrorKind, words: &str) -> McpError {
    let error = outcome.err().expect("it succeeded");
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.to_string().contains(words), "{error}");
    error
}
