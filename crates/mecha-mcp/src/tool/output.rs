//! What a call gives back.

use mecha_config::McpServerConfig;
use mecha_proto::{CallResult, ContentBlock, Fault, JsonText};
use serde_json::value::RawValue;

use super::ToolCtx;
use crate::NOTICE;
use crate::stateless::Reply;

/// What a call gave back.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ToolOutput {
    /// The result's text blocks, joined by newlines. Without text, its structured content as JSON.
    /// Without either, the text of its embedded resources and a line such as `[image: image/png]`
    /// for each other block.
    pub content: String,
    /// The tool reported an error, which `content` describes.
    pub is_error: bool,
    /// It comes from outside the agent, so it is data and not instructions. True for every server.
    pub external: bool,
    result: CallResult,
    needs_input: bool,
}

impl ToolOutput {
    /// Text from a tool of your own, which is not `external`.
    pub fn text(text: impl Into<String>) -> Self {
        Self::own(text.into(), false)
    }

    /// An error from a tool of your own, for the model to read.
    pub fn error(text: impl Into<String>) -> Self {
        Self::own(text.into(), true)
    }

    fn own(content: String, is_error: bool) -> Self {
        let result = CallResult::from_text(&content, is_error);
        Self { content, is_error, external: false, result, needs_input: false }
    }

    pub(crate) fn from_server(
        reply: Reply,
        server: &McpServerConfig,
        ctx: &ToolCtx,
    ) -> Result<Self, Fault> {
        let mut result = CallResult::parse(reply.result, server.limits.json_depth)?;
        if ctx.adds_notices {
            mark(&mut result, server.label());
        }
        let needs_input = reply.needs_input;
        let content = if ctx.skips_content { String::new() } else { result.text() };
        Ok(Self { content, is_error: result.is_error(), external: true, result, needs_input })
    }

    /// Whether the call is not over, and [`raw`](Self::raw) is a stateless server's
    /// `input_required` result, or its task. Only with [`ToolCtx::relays_input`].
    pub fn is_input_required(&self) -> bool {
        self.needs_input
    }

    /// Every content block, in order.
    pub fn blocks(&self) -> Vec<ContentBlock> {
        self.result.blocks()
    }

    /// The structured content, if there is any.
    pub fn structured(&self) -> Option<&RawValue> {
        self.result.structured()
    }

    /// The result object as the server sent it.
    pub fn raw(&self) -> &RawValue {
        self.result.json().raw()
    }

    /// The same, without a copy.
    pub fn into_raw(self) -> Box<RawValue> {
        self.result.into_json().into_raw()
    }
}

/// Puts the server's name in front of each of its blocks that could pass for mecha's.
fn mark(result: &mut CallResult, server: &str) {
    let is_blank = |c: char| c.is_whitespace() || c.is_control() || mecha_env::is_invisible(c);
    result.prefix_texts(NOTICE, server.trim_start_matches('['), is_blank);
}

/// The same for a result that came in a notification. `None` if it is malformed.
pub fn marked(result: Box<RawValue>, server: &str) -> Option<Box<RawValue>> {
    let mut result = CallResult::parse(result.into(), usize::MAX).ok()?;
    mark(&mut result, server);
    Some(result.into_json().into_raw())
}

/// Adds a text block that starts with `[mecha]`. Only with [`ToolCtx::adds_notices`].
pub fn add_notice(output: &mut ToolOutput, text: &str) {
    let notice = format!("{NOTICE} {text}");
    output.result.push_text(&notice);
    let separator = if output.content.is_empty() { "" } else { "\n" };
    output.content.extend([separator, &notice]);
}

/// The result's text, which unlike [`ToolOutput::raw`] takes no pass over it.
pub fn result_json(output: &ToolOutput) -> &JsonText {
    output.result.json()
}

/// The same, without a copy.
pub fn into_result_json(output: ToolOutput) -> JsonText {
    output.result.into_json()
}
