//! `mecha.toml`. The format is ours, so a mistake anywhere fails the whole file.

mod callers;
mod remote;
mod sandbox;
mod schema;
mod server;
mod value;

use std::collections::BTreeSet;

pub use self::sandbox::KEYS as SANDBOX_KEYS;
pub use self::schema::MECHA_TOML_SCHEMA;
use super::location::Location;
use super::tree::Node;
use super::{ConfigFile, Result};
use crate::{ConfigError, Group, LIMIT_NAMES, Limits, set_limit};

const KEYS: &[&str] =
    &["servers", "sandbox", "limits", "groups", "interlock", "ask_hosts", "credentials", "oidc"];
const GROUP_KEYS: &[&str] = &["members"];

pub(super) fn read(root: &Node, location: &Location) -> Result<ConfigFile> {
    if let Some(foreign) = root.get("mcp_servers") {
        return Err(foreign
            .invalid("is Codex's key; `--dialect codex` reads that format")
            .with_help("mecha.toml has a `[servers.NAME]` table for each server"));
    }
    let mut file = ConfigFile::default();
    let mut defaults = location.defaults();
    for field in root.fields()? {
        match field.key.as_str() {
            "sandbox" => sandbox::apply(field, location, &mut defaults.sandbox)?,
            "limits" => limits(field, &mut defaults.server.limits)?,
            "interlock" => (file.interlock, file.sets_interlock) = (field.parse(str::parse)?, true),
            "ask_hosts" => defaults.server.ask_hosts = field.boolean()?,
            "servers" | "groups" | "credentials" | "oidc" => {}
            _ => return Err(unknown(field, KEYS)),
        }
    }
    let servers = root.fields_of("servers")?;
    for table in servers {
        let entry = server::read(table, location, defaults.clone());
        file.entries.push(entry.map_err(|error| error.of_server(&table.key))?);
    }
    let names = servers.iter().map(|server| server.key.as_str()).collect();
    for table in root.fields_of("groups")? {
        file.groups.push(group(table, &names)?);
    }
    file.callers = callers::read(root, location, &file)?;
    Ok(file)
}

/// The error for an unknown key, which may be a known one in the wrong table.
fn unknown(field: &Node, known: &[&str]) -> ConfigError {
    let tables = [
        (sandbox::KEYS, "in a `sandbox` table"),
        (LIMIT_NAMES, "in a `limits` table"),
        (server::KEYS, "in a `[servers.NAME]` table"),
        (KEYS, "at the top of the file, before any table"),
    ];
    let error = field.unknown(known);
    match tables.iter().find(|(keys, _)| keys.contains(&field.key.as_str())) {
        Some((_, table)) => error.with_help(format!("{} belongs {table}", field.name())),
        None => error,
    }
}

fn limits(table: &Node, limits: &mut Limits) -> Result<()> {
    table.fields()?.iter().try_for_each(|field| match field.key.as_str() {
        name if LIMIT_NAMES.contains(&name) => field.parse(|text| set_limit(limits, name, text)),
        "config_bytes" => Err(field
            .invalid("cannot be set by the file that it bounds")
            .with_help("use `--limit config_bytes=SIZE`")),
        _ => Err(unknown(field, LIMIT_NAMES)),
    })
}

fn group(table: &Node, servers: &BTreeSet<&str>) -> Result<Group> {
    let is_server = |name: &str| servers.contains(name);
    if is_server(&table.key) {
        return Err(table.invalid("names both a group and a server"));
    }
    if let Some(other) = table.fields()?.iter().find(|field| field.key != "members") {
        return Err(unknown(other, GROUP_KEYS));
    }
    let (mut members, mut seen) = (Vec::new(), BTreeSet::new());
    let member = |item: &Node| match item.string()? {
        name if !is_server(&name) => Err(item.invalid("is not a server of this file")),
        name if !seen.insert(name.clone()) => Err(item.invalid("is in the group already")),
        name => {
            members.push(name);
            Ok(())
        }
    };
    table.get("members").map(|list| list.list(member)).transpose()?;
    if members.is_empty() {
        return Err(table.invalid("needs `members`: the servers of the group"));
    }
    Ok(Group { name: super::location::server_name(table)?, members })
}
