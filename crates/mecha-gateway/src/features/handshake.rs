//! The results of `initialize` and `server/discover`.

use std::sync::Arc;
use std::time::Duration;

use mecha::mcp::Revision;
use mecha::registry::{Catalog, Served};
use serde_json::{Value, json};

use crate::protocol::{Answer, json, revisions, server_info};
use crate::upstream::Servers;

/// How long the result waits for the servers' instructions. Clients give up on a slow handshake.
const INSTRUCTIONS_TIMEOUT: Duration = Duration::from_secs(3);

pub(crate) async fn initialize(servers: Arc<Servers>, revision: Option<&Revision>) -> Answer {
    let revision = revision.map(Revision::as_str);
    describe(servers, json!({"protocolVersion": revision, "serverInfo": server_info()})).await
}

pub(crate) async fn discover(servers: Arc<Servers>) -> Answer {
    describe(servers, json!({"supportedVersions": revisions()})).await
}

async fn describe(servers: Arc<Servers>, mut result: Value) -> Answer {
    // A reload may bring any feature, so all are declared.
    result["capabilities"] = json!({
        "tools": {"listChanged": true},
        "prompts": {"listChanged": true},
        "resources": {"listChanged": true, "subscribe": true},
        "completions": {},
        "logging": {},
    });
    // In a task, so that slow servers go on starting for the list that will follow.
    let listing = tokio::spawn(async move { servers.refresh().await.0 });
    if let Ok(Ok(catalog)) = tokio::time::timeout(INSTRUCTIONS_TIMEOUT, listing).await
        && let Some(instructions) = instructions(&catalog)
    {
        result["instructions"] = instructions.into();
    }
    Answer::complete(json::raw(&result))
}

fn instructions(catalog: &Catalog) -> Option<String> {
    let section = |server: &Served| {
        let text = server.info.instructions.as_ref().filter(|text| !text.trim().is_empty())?;
        Some(match server.name.as_str() {
            "" => text.clone(),
            name => format!("# {name} (its tools and prompts start with `{name}__`)\n\n{text}"),
        })
    };
    let sections: Vec<_> = catalog.servers.iter().filter_map(section).collect();
    (!sections.is_empty()).then(|| sections.join("\n\n"))
}
