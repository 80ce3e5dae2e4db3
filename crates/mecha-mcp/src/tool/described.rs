//! A listed tool as the config makes it: named, filtered and rated.

use mecha_config::Grants;
use mecha_config::McpServerConfig;
use mecha_proto::{Hints, ToolDefinition, pick_members};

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
    /// Its `execution.taskSupport` is `required`.
    pub(crate) requires_task: bool,
}

impl Described {
    /// A tool that its server has not listed.
    pub fn unlisted(name: &str, capabilities: Capabilities) -> Option<Self> {
        let raw = serde_json::value::to_raw_value(&serde_json::json!({"name": name})).ok()?;
        let definition = ToolDefinition::parse(&raw, &Default::default())?;
        Some(Self {
            name: name.into(),
            definition,
            capabilities,
            read_only: false,
            requires_task: false,
        })
    }
}

/// What a tool that gives no hints may be able to do.
pub fn unhinted(config: &McpServerConfig, grants: Grants) -> Capabilities {
    Capabilities::effective(Hints::default(), grants, config)
}

fn requires_task(ToolDefinition { raw, .. }: &ToolDefinition) -> bool {
    let execution = || pick_members(Some(raw), ["execution"]).object("execution");
    raw.get().contains("taskSupport")
        && execution().and_then(|it| it.text("taskSupport")).as_deref() == Some("required")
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
        Described {
            name,
            requires_task: requires_task(&definition),
            definition,
            capabilities,
            read_only,
        }
    };
    enabled.map(rate).collect()
}
