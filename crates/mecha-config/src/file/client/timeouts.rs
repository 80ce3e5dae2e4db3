//! An entry's timeouts. The unit of `timeout` is each client's own.

use std::time::Duration;

use super::Dialect;
use super::expand::Expander;
use crate::file::Result;
use crate::file::tree::{Node, Value};
use crate::{McpServerConfig, ValueError, parse_duration};

/// The timeout that a file has for all of its entries.
pub(super) fn shared(root: &Node, dialect: Dialect) -> Option<&Node> {
    match dialect {
        Dialect::Opencode => root.get("mcp")?.get("timeout"),
        _ => root.get("context_server_timeout"),
    }
}

pub(super) fn read(
    entry: &Node,
    shared: Option<&Node>,
    server: &mut McpServerConfig,
    expander: &mut Expander<'_>,
) -> Result<()> {
    let dialect = expander.context.dialect;
    let zed_timeout = || entry.get("command")?.get("timeout");
    let zed_timeout = || zed_timeout().or(shared).filter(|_| dialect == Dialect::Zed);
    let is_table = |it: &&Node| dialect == Dialect::Opencode && matches!(it.value, Value::Table(_));
    // opencode 2 has one for each phase, for all servers and for each.
    for table in shared.into_iter().chain(entry.get("timeout")).filter(is_table) {
        if let Some(field) = table.get("startup") {
            server.startup_timeout = field.parse(milliseconds)?;
        }
        if let Some(field) = table.first_of(&["execution", "request"]) {
            server.call_timeout = field.parse(milliseconds)?;
        }
    }
    if let Some(field) = entry.get("timeout").filter(|it| !is_table(it)).or_else(zed_timeout) {
        match dialect {
            Dialect::Zed | Dialect::Cline => server.call_timeout = field.parse(seconds)?,
            Dialect::Copilot => server.call_timeout = field.parse(milliseconds)?,
            Dialect::ClaudeCode => {
                server.call_timeout = field.parse(milliseconds)?;
                server.call_ceiling = Some(server.call_timeout);
            }
            // These also wait that long for a start, which takes longer here when it is the first.
            Dialect::Gemini | Dialect::Opencode => {
                server.call_timeout = field.parse(milliseconds)?;
                server.startup_timeout = server.startup_timeout.max(server.call_timeout);
            }
            Dialect::Plain => expander.no_effect(
                field,
                "clients differ on its unit; name one with `--dialect`, or write `callTimeoutMs`",
            ),
            _ => expander.no_effect(field, &format!("{dialect} documents no such key")),
        }
    }
    for field in entry.present()? {
        match field.key.as_str() {
            "startupTimeoutMs" => server.startup_timeout = field.parse(milliseconds)?,
            "startup_timeout_ms" if entry.get("startup_timeout_sec").is_none() => {
                server.startup_timeout = field.parse(milliseconds)?;
            }
            "startup_timeout_sec" => server.startup_timeout = field.parse(seconds)?,
            "callTimeoutMs" => {
                (server.call_timeout, server.call_ceiling) = (field.parse(milliseconds)?, None);
            }
            "tool_timeout_sec" if dialect != Dialect::ClaudeCode => {
                server.call_timeout = field.parse(seconds)?;
            }
            _ => {}
        }
    }
    Ok(())
}

fn milliseconds(text: &str) -> Result<Duration, ValueError> {
    in_unit(text, "ms").ok_or(ValueError("a number of milliseconds above 0"))
}

fn seconds(text: &str) -> Result<Duration, ValueError> {
    in_unit(text, "s").ok_or(ValueError("a number of seconds above 0"))
}

/// People write a huge number for "never".
fn in_unit(text: &str, unit: &str) -> Option<Duration> {
    let max = if unit == "s" { 3e8 } else { 3e11 };
    let number = text.trim().parse::<f64>().ok().filter(|number| number.is_finite())?;
    parse_duration(&format!("{}{unit}", number.min(max))).ok()
}
