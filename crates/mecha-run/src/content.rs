//! A tool's result as plain text, with something for each kind of content.

use mecha::env::inert_line;
use mecha::mcp::Object;
use mecha::tool::{ContentBlock, ToolOutput};

use crate::output;

/// The members of a result that say nothing by themselves.
const FRAME: [&str; 4] = ["content", "isError", "resultType", "_meta"];

/// Each block in order, joined by newlines. Structured content comes first, unless there is text,
/// which is then meant to say the same.
pub(crate) fn plain(result: &ToolOutput) -> String {
    let blocks = result.blocks();
    let is_its_text = |block: &ContentBlock| matches!(block, ContentBlock::Text { text, .. } if !text.is_empty() && !text.starts_with("[mecha]"));
    let structured = result.structured().filter(|_| !blocks.iter().any(is_its_text));
    let mut parts = Vec::from_iter(structured.map(|json| json.get().to_owned()));
    parts.extend(blocks.into_iter().map(shown));
    if structured.is_some() {
        parts.retain(|part| !part.is_empty());
    }
    let members = || Object::parse(result.raw()).unwrap_or_default();
    if parts.is_empty()
        && members().iter().any(|(name, it)| !FRAME.contains(&name) && it.get() != "null")
    {
        return result.raw().get().to_owned();
    }
    parts.join("\n")
}

fn shown(block: ContentBlock) -> String {
    let binary = |kind: &str, what: &str, base64: &str| {
        let (what, bytes) = (inert_line(what), base64.trim_end_matches('=').len() * 3 / 4);
        output::message(
            "note",
            &format!("`--json` prints the {bytes} bytes of the {kind}, in base64"),
        );
        format!("[{kind}: {what}]")
    };
    match block {
        ContentBlock::Text { text, .. } | ContentBlock::Resource { text: Some(text), .. } => text,
        ContentBlock::Image { data, mime_type, .. } => binary("image", &mime_type, &data),
        ContentBlock::Audio { data, mime_type, .. } => binary("audio", &mime_type, &data),
        ContentBlock::Resource { uri, blob: Some(data), .. } => binary("resource", &uri, &data),
        ContentBlock::Resource { uri, .. } | ContentBlock::ResourceLink { uri, .. } => {
            format!("[resource: {uri}]")
        }
        ContentBlock::Other(raw) => raw.get().to_owned(),
        _ => "[content that only `--json` prints]".to_owned(),
    }
}
