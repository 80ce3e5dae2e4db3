//! Whether the tools that a server lists are those that were agreed.

use std::collections::BTreeSet;

use mecha::config::Definition;
use mecha::pin::{Drift, tool_drift};
use mecha_mcp::ToolDefinition;
use mecha_pins::Context;

use super::Contract;
use super::verdict::{Code, Failure};

pub(super) const FROM_PIN: &str = "differs from its pin";
const MISSING: &str = "is missing expected tools";

/// How many names of each kind a line shows.
const MAX_NAMES_SHOWN: usize = 20;

type Names<'a> = BTreeSet<&'a str>;

/// One listing, and all that it is held to.
pub(super) struct ToolList<'a> {
    pub(super) tools: &'a [ToolDefinition],
    /// The names of the entries that are not well formed, which may be empty.
    pub(super) malformed: &'a [String],
    pub(super) context: &'a Context,
    pub(super) definition: &'a Definition,
    pub(super) contract: &'a Contract,
}

impl ToolList<'_> {
    /// `quote` makes a name that the server chose fit to show.
    pub(super) fn check(&self, quote: impl Fn(&str) -> String) -> Result<String, Failure> {
        let Self { tools, definition, contract, .. } = *self;
        if tools.is_empty() && !self.malformed.is_empty() {
            return Err(Failure::new(Code::Malformed, "lists no well-formed tool"));
        }
        let (all, enabled) = (self.view(|_| true), self.view(definition.server.tool_filter()));
        let expect_none = |code, message, mut drift: Drift| {
            for name in drift.added.iter_mut().chain(&mut drift.changed) {
                *name = quote(name);
            }
            differs(code, message, drift)
        };

        if let Some(recorded) = &contract.upstream_serves {
            let message = "shows upstream drift, so the recorded surface is stale";
            expect_none(Code::UpstreamDrift, message, all.against(recorded))?;
        }
        let read = contract.read.iter().map(|read| &read.tool);
        expect_none(
            Code::MissingTool,
            MISSING,
            enabled.missing(contract.tools.iter().chain(read)),
        )?;
        if let Some(exact) = &contract.exact_tools {
            expect_none(
                Code::Differs,
                "has tools that differ from the contract",
                enabled.against(exact),
            )?;
        }
        if let Some(expected) = &definition.expected_tools {
            let mut drift = all.against(expected);
            drift.removed.retain(|name| !self.is_optional(name));
            match drift.added.is_empty() {
                true => expect_none(Code::MissingTool, MISSING, drift)?,
                false => expect_none(
                    Code::Differs,
                    "has tools that differ from `expected_tools`",
                    drift,
                )?,
            }
        }
        if let Some(pin) = &definition.pin {
            let mut drift = tool_drift(pin, tools);
            self.context.add_drift(pin, &mut drift);
            expect_none(Code::Differs, FROM_PIN, drift)?;
        }
        match enabled.usable.len() {
            0 if tools.is_empty() => Err(Failure::new(Code::MissingTool, "lists no tool")),
            0 => {
                Err(Failure::new(Code::MissingTool, "has no tool that the config's filters leave"))
            }
            1 => Ok("1 tool".into()),
            count => Ok(format!("{count} tools")),
        }
    }

    fn view(&self, keeps: impl Fn(&str) -> bool) -> View<'_> {
        let usable: Names<'_> =
            self.tools.iter().map(|tool| tool.name.as_str()).filter(|name| keeps(name)).collect();
        let others = self.malformed.iter().map(String::as_str);
        let others = others.filter(|name| !name.is_empty() && keeps(name));
        View { listed: others.chain(usable.iter().copied()).collect(), usable }
    }

    /// Whether the pin knows that only some clients are shown this tool.
    fn is_optional(&self, name: &str) -> bool {
        let pinned = self.definition.pin.as_ref().and_then(|pin| pin.tools.get(name));
        pinned.is_some_and(|tool| tool.optional)
    }
}

/// A malformed tool meets no expectation, and still counts as one too many: another client may call it.
struct View<'a> {
    usable: Names<'a>,
    listed: Names<'a>,
}

impl View<'_> {
    fn missing<'a>(&self, wanted: impl Iterator<Item = &'a String>) -> Drift {
        let wanted: Names<'_> = wanted.map(String::as_str).collect();
        let mut drift = Drift::default();
        drift.removed = without(&wanted, &self.usable);
        drift
    }

    fn against(&self, agreed: &[String]) -> Drift {
        let mut drift = self.missing(agreed.iter());
        drift.added = without(&self.listed, &agreed.iter().map(String::as_str).collect());
        drift
    }
}

fn without(names: &Names<'_>, others: &Names<'_>) -> Vec<String> {
    names.difference(others).map(|name| (*name).to_owned()).collect()
}

/// Fails with `words` and the names, unless there is no drift.
pub(super) fn differs(code: Code, message: &str, drift: Drift) -> Result<(), Failure> {
    if drift.is_empty() {
        return Ok(());
    }
    let removed = if code == Code::MissingTool { "" } else { "removed " };
    let kinds = [("added ", &drift.added), (removed, &drift.removed), ("changed ", &drift.changed)];
    let kinds = kinds.into_iter().filter(|(_, names)| !names.is_empty());
    let kinds: Vec<_> = kinds.map(|(kind, names)| format!("{kind}{}", listed(names))).collect();
    Err(Failure { code, message: format!("{message}: {}", kinds.join("; ")), drift })
}

fn listed(names: &[String]) -> String {
    let (shown, more) = names.split_at(names.len().min(MAX_NAMES_SHOWN));
    match more.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
