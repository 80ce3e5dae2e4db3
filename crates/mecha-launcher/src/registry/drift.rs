//! The drift check: whether a server matches its pin and its `expected_tools`.

use std::collections::HashSet;

use mecha_config::{Definition, OnDrift};
use mecha_env::inert_line;
use mecha_mcp::{McpError, McpErrorKind, ToolDefinition};
use mecha_pins::Context;

use crate::pin::{self, Drift};
use crate::sandbox::EventKind;
use crate::target::ResolvedTarget;

/// How many names of each kind an error lists.
const MAX_SHOWN: usize = 8;

/// How a launch, its `context`, and `tools`, which are all that it lists, differ from what was agreed.
pub(super) fn of(
    definition: &Definition,
    target: &ResolvedTarget,
    tools: &[ToolDefinition],
    context: &Context,
) -> Drift {
    let mut drift =
        definition.pin.as_ref().map(|pin| pin::tool_drift(pin, tools)).unwrap_or_default();
    drift.changed.extend(mecha_pins::launch_drift(definition, target.plan()).changed);
    if let Some(pin) = &definition.pin {
        context.add_drift(pin, &mut drift);
    }
    if let Some(expected) = &definition.expected_tools {
        let expected: HashSet<_> = expected.iter().collect();
        drift.added.extend(
            tools.iter().map(|tool| &tool.name).filter(|name| !expected.contains(name)).cloned(),
        );
    }
    drift.added.sort();
    drift.added.dedup();
    drift
}

/// Whether the server must not be called.
pub(super) fn blocks(definition: &Definition, drift: &Drift) -> bool {
    !drift.is_empty() && definition.on_drift != OnDrift::Alert
}

/// `drift` with the server's names as `quote` makes them.
pub(super) fn quoted(drift: &Drift, quote: impl Fn(&str) -> String) -> Drift {
    let mut drift = drift.clone();
    for name in [&mut drift.added, &mut drift.removed, &mut drift.changed].into_iter().flatten() {
        *name = quote(name);
    }
    drift
}

pub(super) fn violation(definition: &Definition, drift: Drift) -> EventKind {
    let Drift { added, removed, changed, .. } = drift;
    mecha_state::events::violation(definition.on_drift.to_string(), added, removed, changed)
}

pub(super) fn error(definition: &Definition, drift: &Drift) -> McpError {
    let cause = format!(
        "{}, so it is not called (on_drift = \"{}\")\n help: review the change; `mecha-run pin` or `expected_tools` accepts it",
        summary(definition, drift),
        definition.on_drift
    );
    McpError::new(McpErrorKind::Drift, cause)
}

pub(super) fn summary(definition: &Definition, drift: &Drift) -> String {
    let part = |(what, names): (&str, &Vec<String>)| {
        // A server chose these names, and a model may read this.
        let shown: Vec<String> = names
            .iter()
            .take(MAX_SHOWN)
            .map(|name| inert_line(name).chars().take(64).collect())
            .collect();
        let more = if names.len() > MAX_SHOWN {
            format!(" and {} more", names.len() - MAX_SHOWN)
        } else {
            String::new()
        };
        (!names.is_empty()).then(|| format!("{what} {}{more}", shown.join(", ")))
    };
    let parts: Vec<_> =
        [("added", &drift.added), ("removed", &drift.removed), ("changed", &drift.changed)]
            .into_iter()
            .filter_map(part)
            .collect();
    format!(
        "server {:?} has drifted from what was agreed: {}",
        definition.server.label(),
        parts.join("; ")
    )
}
