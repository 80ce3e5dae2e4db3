//! Holds back a server's requests, other than `roots/list`, until it has passed the drift check.

use std::sync::Arc;

use mecha_mcp::tool::async_trait;
use mecha_mcp::{Host, Object, RpcError};
use serde_json::value::RawValue;
use tokio::sync::watch;

/// The host as one run of a server sees it.
pub(super) struct GatedHost {
    pub(super) host: Arc<dyn Host>,
    /// Whether the server has passed the check at its start.
    pub(super) open: watch::Receiver<bool>,
}

#[async_trait]
impl Host for GatedHost {
    fn capabilities(&self) -> Object {
        self.host.capabilities()
    }

    async fn request(
        &self,
        server: &str,
        method: &str,
        params: Option<&RawValue>,
    ) -> Result<Box<RawValue>, RpcError> {
        // Some servers ask for the roots before they will list their tools.
        if method != "roots/list" && self.open.clone().wait_for(|open| *open).await.is_err() {
            return Err(RpcError::new(-32603, "the server is being closed"));
        }
        self.host.request(server, method, params).await
    }

    fn notification(&self, server: &str, method: &str, params: Option<&RawValue>) {
        self.host.notification(server, method, params);
    }
}
