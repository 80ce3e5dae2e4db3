//! One entry of `mcpServers`.

use std::collections::BTreeMap;
use std::time::Duration;

use super::expand::Expander;
use super::{dialect, remote};
use crate::file::place::{Place, server_name};
use crate::file::tree::{Node, Value};
use crate::file::{Credentials, Definition, Result};
use crate::{ConfigError, McpServerConfig, ValueError, parse_duration};

pub(super) fn enabled(entry: &Node) -> Result<bool> {
    entry.fields()?;
    let flag = |key| entry.get(key).map(Node::flag).transpose();
    Ok(flag("disabled")? != Some(true) && flag("enabled")? != Some(false))
}

pub(super) fn read(
    entry: &Node,
    place: &Place<'_>,
    variables: &BTreeMap<String, String>,
) -> Result<Definition> {
    dialect::check_entry(entry)?;
    let mut definition = place.defaults();
    definition.credentials = credentials(entry)?;
    let variables = (definition.credentials == Credentials::Host).then_some(variables);
    let mut expander = Expander::new(variables);
    let server = &mut definition.server;
    server.name = server_name(entry)?;
    server.remote = remote::read(entry, &mut expander)?;
    for field in present(entry)? {
        match field.key.as_str() {
            "args" => server.args = field.list(|item| expander.scalar(item))?,
            "cwd" => server.cwd = Some(place.resolve(field, &expander.text(field)?, None)?),
            "env" => env(field, server, &mut expander)?,
            "enabledTools" => server.enabled_tools = Some(field.list(Node::string)?),
            "disabledTools" => server.disabled_tools = field.list(Node::string)?,
            "startupTimeoutMs" => server.startup_timeout = field.parse(milliseconds)?,
            "callTimeoutMs" => server.call_timeout = field.parse(milliseconds)?,
            "sandbox" | "capabilities" => {
                let reason = "only mecha.toml and flags set a policy";
                definition.notes.push(place.no_effect(field, reason));
            }
            _ => {}
        }
    }
    if server.remote.is_none() {
        let missing = || ConfigError::invalid(entry.line, "it needs a `command` or a `url`");
        let command = entry.get("command").ok_or_else(missing)?;
        // Clients change directory first, and look for the command from there.
        server.command = place.command(command, &expander.text(command)?, server.cwd.as_deref())?;
    }
    server.env_expanded = expander.into_used();
    Ok(definition)
}

/// A table's fields, where null stands for one that is absent.
pub(super) fn present(table: &Node) -> Result<impl Iterator<Item = &Node>> {
    Ok(table.fields()?.iter().filter(|field| !matches!(field.value, Value::Null)))
}

fn credentials(entry: &Node) -> Result<Credentials> {
    let Some(source) = entry.get("credentialSource") else { return Ok(Credentials::Host) };
    Ok(match source.one_of(&["host", "acp"])? {
        "acp" => Credentials::Supplied,
        _ => Credentials::Host,
    })
}

fn env(table: &Node, server: &mut McpServerConfig, expander: &mut Expander<'_>) -> Result<()> {
    for field in present(table)? {
        let name = field.key_as_variable()?;
        match expander.host_reference(field)? {
            Some(host) => server.env_from.insert(name, host),
            None => server.env.insert(name, expander.scalar(field)?),
        };
    }
    Ok(())
}

fn milliseconds(text: &str) -> Result<Duration, ValueError> {
    let number = text.trim().parse::<f64>().ok();
    let duration = number.and_then(|number| parse_duration(&format!("{number}ms")).ok());
    duration.ok_or(ValueError("a number of milliseconds above 0"))
}
