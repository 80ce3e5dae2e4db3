//! A `sandbox` table: the file's, or one server's.

use crate::file::Result;
use crate::file::location::Location;
use crate::file::tree::{Node, Value};
use crate::{
    PolicyLayer, SandboxConfig, Secret, Workspace, parse_age, parse_count, parse_cpus,
    parse_header_name, parse_host, parse_size,
};

/// The keys of a `sandbox` table.
pub const KEYS: &[&str] = &[
    "backend",
    "image",
    "user",
    "workspace",
    "read_only",
    "ro",
    "rw",
    "hide",
    "git_write",
    "browser",
    "allow_hosts",
    "secrets",
    "network",
    "memory",
    "cpus",
    "pids",
    "ephemeral",
    "min_release_age",
];

/// Applies `table` to `policy`. Its lists of grants replace the defaults, so that one server can
/// have less than the default; `hide` adds, so that a mask is never lost by naming another.
pub(super) fn apply(table: &Node, location: &Location, policy: &mut SandboxConfig) -> Result<()> {
    let layer = layer(table, location)?;
    for field in table.fields()? {
        match field.key.as_str() {
            "ro" => policy.ro.clear(),
            "rw" => policy.rw.clear(),
            "allow_hosts" => policy.allow_hosts.clear(),
            "secrets" => policy.secrets.clear(),
            _ => {}
        }
    }
    let at_fault = table.get("image").unwrap_or(table);
    layer
        .apply(policy)
        .map_err(|error| at_fault.invalid(format_args!("conflicts with `backend`: {error}")))
}

fn layer(table: &Node, location: &Location) -> Result<PolicyLayer> {
    let mut layer = PolicyLayer::default();
    for field in table.fields()? {
        let paths = || field.list(|item| location.path(item));
        match field.key.as_str() {
            "backend" => layer.backend = Some(field.parse(str::parse)?),
            "image" => layer.image = Some(field.non_empty()?.to_owned()),
            "user" => layer.user = Some(field.parse(str::parse)?),
            "workspace" => layer.workspace = Some(workspace(field, location)?),
            "read_only" => layer.read_only = Some(field.boolean()?),
            "ro" => layer.ro = paths()?,
            "rw" => layer.rw = paths()?,
            "hide" => layer.hide = paths()?,
            "browser" => layer.browser = Some(field.boolean()?),
            "git_write" => layer.git_write = Some(field.boolean()?),
            "allow_hosts" => layer.allow_hosts = field.list(|item| item.parse(parse_host))?,
            "secrets" => layer.secrets = field.list(secret)?,
            "network" => layer.network = Some(field.boolean()?),
            "memory" => layer.memory = Some(field.parse(parse_size)?),
            "cpus" => layer.cpus = Some(field.parse(parse_cpus)?),
            "pids" => layer.pids = Some(field.parse(parse_count)?),
            "ephemeral" => layer.ephemeral = Some(field.boolean()?),
            "min_release_age" => layer.min_release_age = Some(field.parse(parse_age)?),
            _ => return Err(super::unknown(field, KEYS)),
        }
    }
    Ok(layer)
}

/// `"NAME@HOST"`, or a table that also says where the host takes it.
fn secret(item: &Node) -> Result<Secret> {
    let Ok(fields) = item.fields() else { return item.parse(str::parse) };
    let required = |key| item.get(key).ok_or_else(|| item.invalid(format_args!("needs a `{key}`")));
    let text = format!("{}@{}", required("name")?.variable()?, required("host")?.text()?);
    let mut secret: Secret = Node::text_at(&item.key, item.line, &text).parse(str::parse)?;
    for field in fields {
        match field.key.as_str() {
            "name" | "host" => {}
            "header" => secret.header = Some(field.parse(parse_header_name)?),
            "query" => secret.query = Some(field.non_empty()?.to_owned()),
            _ => return Err(field.unknown(&["name", "host", "header", "query"])),
        }
    }
    Ok(secret)
}

fn workspace(field: &Node, location: &Location) -> Result<Workspace> {
    match field.value {
        Value::Bool(true) => Ok(Workspace::Given),
        Value::Bool(false) => Ok(Workspace::None),
        Value::Text(_) => location.path(field).map(Workspace::Dir),
        _ => Err(field.wrong_type("a directory, true or false")),
    }
}
