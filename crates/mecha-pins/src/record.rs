//! What a server listed, as a pin records it.

use std::collections::{BTreeMap, BTreeSet};

use mecha_config::{PinnedTool, ToolForm};
use mecha_mcp::ToolDefinition;

use crate::{Context, PinRedactor, form};

type Entries = BTreeMap<String, PinnedTool>;

/// Each tool in every form that it had. One that is not in all of `listings` is optional.
pub fn pinned_tools(listings: &[Vec<ToolDefinition>], redactor: &PinRedactor) -> Entries {
    let entry = |tool: &ToolDefinition| (tool.name.clone(), form::of(tool.raw.get()));
    merge(listings.iter().map(|tools| tools.iter().map(entry).collect()), redactor)
}

/// The same, of instructions, prompts and resource templates.
pub fn pinned_context(contexts: Vec<Context>, redactor: &PinRedactor) -> Entries {
    merge(contexts.into_iter().map(|context| context.entries), redactor)
}

fn merge(
    listings: impl Iterator<Item = Vec<(String, ToolForm)>>,
    redactor: &PinRedactor,
) -> Entries {
    let mut entries = Entries::new();
    for (index, listing) in listings.enumerate() {
        let names: BTreeSet<_> = listing.iter().map(|(name, _)| name).collect();
        for (name, entry) in &mut entries {
            entry.optional |= !names.contains(name);
        }
        for (name, form) in listing {
            let new = PinnedTool { optional: index > 0, forms: Vec::new() };
            let (forms, form) =
                (&mut entries.entry(name).or_insert(new).forms, redactor.apply(form));
            if !forms.contains(&form) {
                forms.push(form);
            }
        }
    }
    entries
}
