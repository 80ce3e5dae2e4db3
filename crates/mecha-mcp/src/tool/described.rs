//! A listed tool as the config makes it: named, filtered and rated.

use mecha_config::Grants;
use mecha_config::McpServerConfig;
use mecha_proto::{Hints, ToolDefinition};

use super::{Capabilities, names};

/// A tool that the config enables.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Described {
    /// The name to show to a model.
    pub name: String,
    /// What its server says of it.
    pub definition: ToolDefinition,
    /// What it may be able to do.
    pub capabilities: Capabilities,
    /// Whether it claims to change nothing, and is not `destructive`.
    pub read_only: bool,
}

/// The tools of a listing that `config` enables, in their order. `earlier` gives hints that a tool
/// once had, and whose capabilities it keeps.
pub fn describe(
    config: &McpServerConfig,
    grants: Grants,
    listed: Vec<ToolDefinition>,
    earlier: impl Fn(&str) -> Option<Hints>,
) -> Vec<Described> {
    // Names are given before the filters apply, so that a filter never changes a name.
    let upstream: Vec<_> = listed.iter().map(|tool| tool.name.as_str()).collect();
    let named = names::prefixed(&config.name, &upstream).into_iter().zip(listed);
    let enables = config.tool_filter();
    let enabled = named.filter(|(_, definition)| enables(&definition.name));
    let rate = |(name, definition): (String, ToolDefinition)| {
        let hints = [definition.hints, earlier(&definition.name).unwrap_or(definition.hints)];
        let [now, then] = hints.map(|hints| Capabilities::effective(hints, grants, config));
        let capabilities = now.widen(then);
        let read_only = hints.iter().all(|hints| capabilities.allows_read_only(*hints));
        Described { name, definition, capabilities, read_only }
    };
    enabled.map(rate).collect()
}
