//! What a server listed, as a pin records it.

use std::collections::BTreeMap;

use mecha_config::PinnedTool;
use mecha_mcp::ToolDefinition;

use crate::{PinRedactor, form};

/// Each tool in every form that it had. One that is not in all of `listings` is optional.
pub fn pinned_tools(
    listings: &[Vec<ToolDefinition>],
    redactor: &PinRedactor,
) -> BTreeMap<String, PinnedTool> {
    let mut tools: BTreeMap<String, (usize, PinnedTool)> = BTreeMap::new();
    for listed in listings.iter().flatten() {
        let (seen, tool) = tools.entry(listed.name.clone()).or_default();
        *seen += 1;
        tool.optional = *seen < listings.len();
        let form = redactor.apply(form::of(listed.raw.get()));
        if !tool.forms.contains(&form) {
            tool.forms.push(form);
        }
    }
    tools.into_iter().map(|(name, (_, tool))| (name, tool)).collect()
}
