use std::process::Stdio;

use rmcp::model::*;
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, RequestContext, RoleClient};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{ClientHandler, ErrorData};
use serde_json::{from_value, json, to_value};

use crate::Outcome;

struct Ada;

impl ClientHandler for Ada {
    fn get_info(&self) -> ClientConfig {
        let mut info = ClientConfig::default();
        info.capabilities = ClientCapabilities::builder().enable_elicitation().build();
        info
    }

    async fn create_elicitation(
        &self,
        _: ElicitRequestParams,
        _: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        Ok(from_value(json!({ "action": "accept", "content": { "name": "Ada" } })).unwrap())
    }
}

pub async fn run(era: &str, transport: &str, target: &[&str]) -> Outcome {
    let preferred_versions = vec![ProtocolVersion::V_2026_07_28];
    let mode = match era {
        "legacy" => ClientLifecycleMode::Initialize,
        _ => ClientLifecycleMode::Auto { preferred_versions, legacy_version: None },
    };
    let client = if transport == "stdio" {
        let mut command = tokio::process::Command::new(target[0]);
        let child = command.args(&target[1..]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = child.spawn()?;
        let pipes = (child.stdout.take().unwrap(), child.stdin.take().unwrap());
        Ada.serve_with_lifecycle(pipes, mode).await?
    } else {
        let config = StreamableHttpClientTransportConfig::with_uri(target[0]);
        let config = config.auth_header(std::env::var("TOKEN")?);
        Ada.serve_with_lifecycle(StreamableHttpClientTransport::from_config(config), mode).await?
    };

    let revision = client.peer_info().ok_or("no server info")?.protocol_version.clone();
    let mut report = json!({ "revision": revision });
    for tool in client.list_all_tools().await? {
        let call = json!({ "name": tool.name, "arguments": { "greeting": "Grüß dich" } });
        let result = to_value(client.call_tool(from_value(call)?).await?)?;
        report["tools"][tool.name.as_ref()] = result["content"][0]["text"].clone();
    }
    client.cancel().await?;
    println!("{report}");
    Ok(())
}
