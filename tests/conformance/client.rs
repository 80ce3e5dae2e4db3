//! `conformance-client URL`: an agent on the library, for the conformance suite to drive.
//!
//! It chooses what to call, and stands in for a person and their browser. The protocol's era, its
//! transport and OAuth are left to the library, with the defaults that a user gets.
#![forbid(unsafe_code)]

use std::error::Error;
use std::sync::Arc;

use mecha::config::{McpServerConfig, OAuth, Remote};
use mecha::env::HostEnv;
use mecha::mcp::{Host, McpClient, McpError, Object, RpcError};
use mecha::oauth::{Login, Store, UserAgent};
use mecha::remote::Endpoint;
use mecha::tool::{ToolCtx, async_trait};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value, json};

/// The client id that the suite expects where metadata documents are taken. Nobody fetches it.
const METADATA_URL: &str = "https://conformance-test.local/client-metadata.json";

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let url = std::env::args().nth(1).ok_or("usage: conformance-client URL")?;
    let scenario = std::env::var("MCP_CONFORMANCE_SCENARIO")?;
    let context = std::env::var("MCP_CONFORMANCE_CONTEXT").unwrap_or("{}".into());
    let context: Value = serde_json::from_str(&context)?;

    let client = connect(url, &context).await?;
    let outcome = act(&client, &scenario, &context).await;
    client.close().await;
    outcome
}

async fn connect(url: String, context: &Value) -> Result<McpClient, McpError> {
    let oauth = OAuth {
        client_id: context["client_id"].as_str().map(Into::into),
        client_secret: context["client_secret"].as_str().map(Into::into),
        client_metadata_url: Some(METADATA_URL.into()),
        ..Default::default()
    };
    let remote = Some(Remote { url, oauth: Some(oauth), ..Default::default() });
    let server = McpServerConfig { name: "suite".into(), remote, ..Default::default() };
    let env = HostEnv::current();
    let login = Login::new(&server, &env, Store::memory())?.with_user_agent(Arc::new(Person));
    let endpoint = Endpoint::resolve(&server, &env)?.with_authorizer(Arc::new(login));
    McpClient::reach(endpoint, &server, Some(Arc::new(Person))).await
}

async fn act(client: &McpClient, scenario: &str, context: &Value) -> Result<(), Box<dyn Error>> {
    let tools = client.list_tools().await?;
    // Its mock lists a tool, and takes no call.
    if scenario == "json-schema-ref-no-deref" {
        return Ok(());
    }
    for tool in &tools {
        let mut dictated = context["toolCalls"].as_array().into_iter().flatten();
        let arguments = match dictated.find(|call| call["name"] == tool.upstream_name()) {
            Some(call) => call["arguments"].clone(),
            None if scenario == "tools_call" => json!({ "a": 2, "b": 3 }),
            None => json!({}),
        };
        tool.call(arguments, &ToolCtx::default()).await?;
    }
    if scenario == "http-standard-headers" {
        fetch_all(client, "resources", "read", "uri").await?;
        fetch_all(client, "prompts", "get", "name").await?;
    }
    Ok(())
}

/// Lists the resources or the prompts, and fetches each by its `key`.
async fn fetch_all(
    client: &McpClient,
    kind: &str,
    verb: &str,
    key: &str,
) -> Result<(), Box<dyn Error>> {
    let ctx = ToolCtx::default();
    let listed = client.request(&format!("{kind}/list"), Object::default(), &ctx).await?;
    let listed: Value = serde_json::from_str(listed.get())?;
    for item in listed[kind].as_array().into_iter().flatten() {
        let mut params = Object::default();
        params.set(key, &item[key]);
        client.request(&format!("{kind}/{verb}"), params, &ctx).await?;
    }
    Ok(())
}

/// Submits each form as it was filled in for them, and follows each link.
struct Person;

#[async_trait]
impl Host for Person {
    fn capabilities(&self) -> Object {
        let mut capabilities = Object::default();
        capabilities.set("elicitation", &json!({}));
        capabilities
    }

    async fn request(
        &self,
        _server: &str,
        method: &str,
        params: Option<&RawValue>,
    ) -> Result<Box<RawValue>, RpcError> {
        let ("elicitation/create", Some(params)) = (method, params) else {
            return Err(RpcError::method_not_found());
        };
        submit(params).map_err(|error| RpcError::new(-32602, &error.to_string()))
    }
}

fn submit(form: &RawValue) -> serde_json::Result<Box<RawValue>> {
    let form: Value = serde_json::from_str(form.get())?;
    let fields = form["requestedSchema"]["properties"].as_object().into_iter().flatten();
    let content: Map<_, _> = fields
        .filter_map(|(name, field)| Some((name.clone(), field.get("default")?.clone())))
        .collect();
    to_raw_value(&json!({ "action": "accept", "content": content }))
}

#[async_trait]
impl UserAgent for Person {
    async fn open(&self, url: &str) -> Result<(), McpError> {
        let mut browser = tokio::process::Command::new("curl");
        browser.args(["--disable", "--silent", "--show-error", "--location", "--url", url]);
        match browser.kill_on_drop(true).status().await {
            Ok(status) if status.success() => Ok(()),
            Ok(status) => Err(McpError::other(format!("curl failed ({status})"))),
            Err(error) => Err(McpError::other(format!("cannot run curl: {error}"))),
        }
    }
}
