//! The answer to `initialize`.

use std::sync::Arc;
use std::time::Duration;

use mecha::mcp::{Object, Revision};
use mecha::registry::{Catalog, Served};
use serde_json::json;
use serde_json::value::RawValue;

use super::Features;
use crate::wire;

/// How long the answer waits for the servers' instructions. Clients give up on a slow handshake.
const PATIENCE: Duration = Duration::from_secs(3);

impl Features {
    pub(crate) async fn initialize(self: Arc<Self>, params: &Object) -> Box<RawValue> {
        self.client.introduce(&params.object("capabilities").unwrap_or_default());
        let asked = params.text("protocolVersion").unwrap_or_default();
        let [.., newest] = Revision::WITH_HANDSHAKE;
        let spoken = Revision::WITH_HANDSHAKE.into_iter().find(|known| known.as_str() == asked);
        // A reload may bring any feature, so all are declared.
        let mut result = json!({
            "protocolVersion": spoken.unwrap_or(newest).as_str(),
            "serverInfo": {"name": "mecha", "version": env!("CARGO_PKG_VERSION")},
            "capabilities": {
                "tools": {"listChanged": true},
                "prompts": {"listChanged": true},
                "resources": {"listChanged": true, "subscribe": true},
                "completions": {},
                "logging": {},
            },
        });
        // In a task, so that slow starts go on for the list that will follow.
        let listing = tokio::spawn(async move { self.fresh_catalog().await });
        if let Ok(Ok(catalog)) = tokio::time::timeout(PATIENCE, listing).await
            && let Some(instructions) = instructions(&catalog)
        {
            result["instructions"] = instructions.into();
        }
        wire::raw(&result)
    }
}

fn instructions(catalog: &Catalog) -> Option<String> {
    let section = |server: &Served| {
        let words = server.info.instructions.as_ref().filter(|words| !words.trim().is_empty())?;
        Some(match server.name.as_str() {
            "" => words.clone(),
            name => format!("# {name} (its tools and prompts start with `{name}__`)\n\n{words}"),
        })
    };
    let sections: Vec<_> = catalog.servers.iter().filter_map(section).collect();
    (!sections.is_empty()).then(|| sections.join("\n\n"))
}
