//! A server's tools: their names and capabilities, and a call's settings and result.

mod capabilities;
mod described;
mod names;
mod output;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

/// The attribute that an implementation of `Tool` or `Host` needs.
pub use async_trait::async_trait;
pub use capabilities::Capabilities;
pub use described::{Described, describe, unhinted};
pub use mecha_proto::{ContentBlock, Progress};
pub use names::{Candidate, assign_names, could_own, prefixed};
pub use output::{ToolOutput, add_notice, into_result_json, marked, result_json};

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
    /// If `host` offers the tasks extension, the result may be a task too.
    pub relays_input: bool,
    /// The caller is a proxy, and its client takes what the server gives. With `relays_input`, that
    /// is a result of any type; without, no task is run for it. A registry that has no filter or
    /// pin for its only server lets it call a tool that is not listed.
    pub relays_unknown: bool,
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

/// The error for arguments that are not an object.
pub fn bad_arguments() -> McpError {
    McpError::new(McpErrorKind::Arguments, "a tool's arguments must be a JSON object".into())
}
