//! The answers to `initialize` and `server/discover`.

use std::sync::Arc;
use std::time::Duration;

use mecha::mcp::{Object, Revision};
use mecha::registry::{Catalog, Served};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::Features;
use crate::{offer, stateless, wire};

/// How long the answer waits for the servers' instructions. Clients give up on a slow handshake.
const PATIENCE: Duration = Duration::from_secs(3);

impl Features {
    /// Takes the parameters of `initialize`, if that is the first.
    pub(crate) fn introduce(self: &Arc<Self>, params: &Object) -> bool {
        let asked = params.text("protocolVersion").unwrap_or_default();
        let [.., newest] = mecha_proto::revision::WITH_HANDSHAKE;
        let spoken =
            mecha_proto::revision::WITH_HANDSHAKE.into_iter().find(|known| known.as_str() == asked);
        let offer = offer::relayed(&params.object("capabilities").unwrap_or_default());
        let is_first = self.client.introduce(spoken.unwrap_or(newest), offer);
        self.join();
        is_first
    }

    pub(crate) async fn initialize(self: Arc<Self>) -> Box<RawValue> {
        let revision = self.client.revision().map(Revision::as_str);
        let result = json!({"protocolVersion": revision, "serverInfo": identity()});
        self.describe(result).await
    }

    pub(crate) async fn discover(self: Arc<Self>) -> Box<RawValue> {
        self.describe(json!({"supportedVersions": stateless::revisions()})).await
    }

    async fn describe(self: Arc<Self>, mut result: Value) -> Box<RawValue> {
        // A reload may bring any feature, so all are declared.
        result["capabilities"] = json!({
            "tools": {"listChanged": true},
            "prompts": {"listChanged": true},
            "resources": {"listChanged": true, "subscribe": true},
            "completions": {},
            "logging": {},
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

/// What the gateway calls itself.
pub(crate) fn identity() -> Value {
    json!({"name": "mecha", "version": env!("CARGO_PKG_VERSION")})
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
