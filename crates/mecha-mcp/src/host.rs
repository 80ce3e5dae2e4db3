//! The client's side of what a server may ask and tell.

use mecha_proto::{Object, RpcError};
use serde_json::value::RawValue;

use crate::tool::async_trait;

/// Answers servers' requests, such as for roots, sampling and elicitation, and hears their
/// notifications. Without one, a server is offered no capability.
///
/// `server` is the server's label. All that it sends is untrusted, and is passed on as it came.
#[async_trait]
pub trait Host: Send + Sync {
    /// The client capabilities to offer: to an older server as it starts, and to a stateless one
    /// with each request.
    fn capabilities(&self) -> Object;

    /// For a host that is a proxy: its own client's handshake, in the form of the parameters of
    /// `initialize`, which the server gets in place of mecha's. With `protocol = "auto"`, the era of
    /// its `protocolVersion` is tried first. Such a host also hears of changes of tools.
    fn handshake(&self) -> Option<Object> {
        None
    }

    /// Answers a request other than `ping`. The future is dropped if the server cancels it or ends.
    async fn request(
        &self,
        server: &str,
        method: &str,
        params: Option<&RawValue>,
    ) -> Result<Box<RawValue>, RpcError>;

    /// As the host of one call, puts a question of mecha's own to the user, and gives their choice.
    /// No server's request may be able to look like it.
    async fn choose(&self, _question: &str, _choices: &[&str]) -> Option<String> {
        None
    }

    /// Hears a notification other than progress, a cancellation or a change of tools. The server
    /// waits meanwhile, so this must not block.
    fn notification(&self, _server: &str, _method: &str, _params: Option<&RawValue>) {}

    /// Hears that a registry has started this server and that it has passed the drift check. It must not block.
    fn started(&self, _server: &str) {}

    /// As the host of one call, hears that a registry now sends the call to this server. It must
    /// not block.
    fn sending(&self, _server: &str) {}

    /// Tells a call's own host the id of the task that mecha runs for that call.
    fn task_created(&self, _server: &str, _id: &str) {}
}
