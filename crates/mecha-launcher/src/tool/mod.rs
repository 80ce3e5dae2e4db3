//! Tools: what an agent lists, shows to its model, and calls.
//!
//! A server's tool is named `SERVER__TOOL`, or keeps its name if the server's `name` is empty. A name
//! that does not match `[A-Za-z0-9_-]{1,64}` is rewritten, with a stable hash at its end. So find a
//! tool by comparing [`Tool::name`], and never split that.

mod merged;
mod served;

use std::fmt;

use mecha_mcp::McpError;
use mecha_mcp::tool::bad_arguments;
pub use mecha_mcp::tool::{
    Capabilities, ContentBlock, Progress, ProgressCallback, ToolCtx, ToolOutput, async_trait,
};
use serde_json::Value;
use serde_json::value::RawValue;

pub use self::merged::merge;
pub(crate) use self::served::{Route, served};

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
