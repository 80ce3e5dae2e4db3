//! What a call gives back.

use mecha_proto::{CallResult, ContentBlock, Fault};
use serde_json::value::RawValue;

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
        Self { content, is_error, external: false, result }
    }

    pub(crate) fn from_server(result: Box<RawValue>, depth: usize) -> Result<Self, Fault> {
        let result = CallResult::parse(result, depth)?;
        Ok(Self { content: result.text(), is_error: result.is_error(), external: true, result })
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
        self.result.raw()
    }
}
