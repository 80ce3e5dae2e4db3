//! A `sandbox` table: the file's, or one server's.

use crate::file::Result;
use crate::file::place::Place;
use crate::file::tree::{Node, Value};
use crate::{
    PolicyLayer, SandboxConfig, Workspace, parse_count, parse_cpus, parse_host, parse_size,
};

pub(super) const KEYS: &[&str] = &[
    "backend",
    "image",
    "user",
    "workspace",
    "read_only",
    "ro",
    "rw",
    "hide",
    "git_write",
    "allow_hosts",
    "network",
    "memory",
    "cpus",
    "pids",
    "ephemeral",
];

/// Lays `table` over `policy`. Its lists of grants replace those below, so that one server can
/// have less than the default; `hide` adds, so that a mask is never lost by naming another.
pub(super) fn apply(table: &Node, place: &Place, policy: &mut SandboxConfig) -> Result<()> {
    let layer = layer(table, place)?;
    for field in table.fields()? {
        match field.key.as_str() {
            "ro" => policy.ro.clear(),
            "rw" => policy.rw.clear(),
            "allow_hosts" => policy.allow_hosts.clear(),
            _ => {}
        }
    }
    let blamed = table.get("image").unwrap_or(table);
    layer
        .apply(policy)
        .map_err(|error| blamed.invalid(format_args!("conflicts with `backend`: {error}")))
}

fn layer(table: &Node, place: &Place) -> Result<PolicyLayer> {
    let mut layer = PolicyLayer::default();
    for field in table.fields()? {
        let paths = || field.list(|item| place.path(item));
        match field.key.as_str() {
            "backend" => layer.backend = Some(field.parse(str::parse)?),
            "image" => layer.image = Some(field.non_empty()?.to_owned()),
            "user" => layer.user = Some(field.parse(str::parse)?),
            "workspace" => layer.workspace = Some(workspace(field, place)?),
            "read_only" => layer.read_only = Some(field.flag()?),
            "ro" => layer.ro = paths()?,
            "rw" => layer.rw = paths()?,
            "hide" => layer.hide = paths()?,
            "git_write" => layer.git_write = Some(field.flag()?),
            "allow_hosts" => layer.allow_hosts = field.list(|item| item.parse(parse_host))?,
            "network" => layer.network = Some(field.flag()?),
            "memory" => layer.memory = Some(field.parse(parse_size)?),
            "cpus" => layer.cpus = Some(field.parse(parse_cpus)?),
            "pids" => layer.pids = Some(field.parse(parse_count)?),
            "ephemeral" => layer.ephemeral = Some(field.flag()?),
            _ => return Err(super::unknown(field, KEYS)),
        }
    }
    Ok(layer)
}

fn workspace(field: &Node, place: &Place) -> Result<Workspace> {
    match field.value {
        Value::Flag(true) => Ok(Workspace::Given),
        Value::Flag(false) => Ok(Workspace::None),
        Value::Text(_) => place.path(field).map(Workspace::Dir),
        _ => Err(field.mistyped("a directory, true or false")),
    }
}
