//! Tools: what an agent lists, shows to its model, and calls.

mod capabilities;
mod described;
mod merged;
mod names;
mod output;
mod served;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

/// The attribute that an implementation of [`Tool`] needs.
pub use async_trait::async_trait;
pub use capabilities::Capabilities;
pub use described::{Described, describe};
pub use mecha_proto::{ContentBlock, Progress};
pub use merged::merge;
pub use names::{could_own, prefixed};
pub use output::{ToolOutput, add_notice, into_result_json, result_json};
use serde_json::Value;
use serde_json::value::RawValue;
pub use served::{Route, served};

use crate::{Host, McpError, McpErrorKind, Object};

/// Hears of a call's progress, on the caller's own task.
pub type ProgressCallback = Arc<dyn Fn(Progress) + Send + Sync>;

/// The setting of one call. Build it with `..Default::default()`.
#[derive(Clone, Default)]
pub struct ToolCtx {
    /// The agent's workspace, for tools of its own. A server keeps the one that it started with.
    pub workspace: PathBuf,
    /// Hears of the call's progress.
    pub progress: Option<ProgressCallback>,
    /// How long the call may go without a reply or progress, in place of the `call_timeout`.
    pub timeout: Option<Duration>,
    /// Further members of the request's `params`, such as `_meta`, for a server to get as they are.
    /// Of the protocol's own keys in `_meta`, only the log level is passed on, to a stateless server.
    pub params: Option<Arc<Object>>,
    /// Answers what the server asks in the course of this call, in place of the client's own host.
    /// Only a stateless server says which call it asks for.
    pub host: Option<Arc<dyn Host>>,
    /// A stateless server's `input_required` result is given as it came, and is not answered. The
    /// caller then calls again, with `inputResponses` and `requestState` in `params`.
    pub relays_input: bool,
    /// [`ToolOutput::content`] is left empty, which saves the gateway a copy of a large result.
    #[doc(hidden)]
    pub skips_content: bool,
    /// The result may get text blocks of mecha's, which start with `[mecha]`, such as where on the
    /// host a saved file is. No block of the server's then starts that way.
    pub adds_notices: bool,
}

impl fmt::Debug for ToolCtx {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ToolCtx")
            .field("workspace", &self.workspace)
            .field("timeout", &self.timeout)
            .finish_non_exhaustive()
    }
}

/// Something that a model can call: a server's tool, or one of your own.
///
/// A server's names, descriptions and results are passed on as it wrote them. Make them inert
/// before you print them for a person.
#[async_trait]
pub trait Tool: Send + Sync {
    /// The name to show to a model.
    fn name(&self) -> &str;

    /// What it does, which may be empty.
    fn description(&self) -> &str;

    /// The JSON Schema of its arguments.
    fn input_schema(&self) -> &Value;

    /// What it may be able to do.
    fn capabilities(&self) -> Capabilities;

    /// Whether it claims to change nothing, and is not `destructive`.
    fn read_only(&self) -> bool {
        false
    }

    /// The label of its server, or nothing.
    fn server(&self) -> &str {
        ""
    }

    /// Its server's own name for it.
    fn upstream_name(&self) -> &str {
        self.name()
    }

    /// Its whole definition as its server sent it, with any output schema and annotations.
    fn definition(&self) -> Option<&RawValue> {
        None
    }

    /// Calls it once, with an object of arguments. Dropping the future cancels the call.
    ///
    /// An error that the tool itself reports is an `Ok` with [`ToolOutput::is_error`].
    async fn call(&self, arguments: Value, ctx: &ToolCtx) -> Result<ToolOutput, McpError>;

    /// Like [`call`](Self::call). A server gets `arguments` as written, so big numbers survive.
    async fn call_raw(&self, arguments: &RawValue, ctx: &ToolCtx) -> Result<ToolOutput, McpError> {
        let arguments = serde_json::from_str(arguments.get()).map_err(|_| bad_arguments())?;
        self.call(arguments, ctx).await
    }
}

impl fmt::Debug for dyn Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tool").field("name", &self.name()).finish_non_exhaustive()
    }
}

pub(crate) fn bad_arguments() -> McpError {
    McpError::new(McpErrorKind::Arguments, "a tool's arguments must be a JSON object".into())
}
