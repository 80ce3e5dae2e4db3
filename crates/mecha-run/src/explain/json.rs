//! `explain --json`.

use std::path::Path;

use mecha::config::{Definition, McpServerConfig};
use mecha::sandbox::{Mount, MountKind, Plan};
use mecha_env::Source;
use serde_json::{Value, json};

use super::{Explained, Place, pulled};
use crate::failure::Failure;

pub(super) fn document(
    servers: &[Explained],
    disabled: &[String],
    failures: &[(String, Failure)],
) -> Value {
    let servers: Vec<_> = servers.iter().map(server).collect();
    let errors: Vec<_> = failures.iter().map(|(name, failure)| failure.to_json(name)).collect();
    json!({ "servers": servers, "disabled": disabled, "errors": errors })
}

fn server(explained: &Explained) -> Value {
    let mut value = settings(explained);
    let place = match &explained.place {
        Place::Local(plan) => local(plan, &explained.definition),
        Place::Remote(remote) => {
            super::remote::json(remote, &explained.definition.server.host_files)
        }
    };
    for (key, field) in place.as_object().into_iter().flatten() {
        value[key] = field.clone();
    }
    value
}

fn local(plan: &Plan, definition: &Definition) -> Value {
    let Definition { server, sandbox: policy, .. } = definition;
    json!({
        "remote": null,
        "backend": plan.backend,
        "confined": plan.confined(),
        "image": plan.image,
        "package": plan.details.package,
        "program": path(&plan.program),
        "argument_count": plan.details.args.expose().len(),
        "cwd": path(&plan.cwd),
        "workspace": plan.workspace.as_deref().map(path),
        "home": plan.home.as_deref().map(path),
        "user": plan.user,
        "mounts": plan.mounts.iter().map(mount).collect::<Value>(),
        "protection": plan.protection,
        "env": plan.details.env.sources().map(|it| variable(server, it)).collect::<Value>(),
        "network": plan.network,
        "allow_hosts": policy.allow_hosts,
        "secrets": policy.secrets,
        "resources": { "memory": policy.memory, "cpus": policy.cpus, "pids": policy.pids },
        "gaps": plan.gaps,
    })
}

/// What holds wherever the server runs.
fn settings(explained: &Explained) -> Value {
    let definition = &explained.definition;
    let (server, limits) = (&definition.server, &definition.server.limits);
    json!({
        "name": server.label(),
        "env_expanded": server.env_expanded,
        "host_variables": pulled::variables(server),
        "host_files": pulled::files_json(server),
        "protocol": server.protocol.to_string(),
        "share": definition.share,
        "share_across_credentials": definition.share_across_credentials,
        "grants": explained.grants(),
        "capabilities": explained.capabilities(),
        "forced_capabilities": explained.forced(),
        "enabled_tools": server.enabled_tools,
        "disabled_tools": server.disabled_tools,
        "expected_tools": definition.expected_tools,
        "pinned": definition.pin.is_some(),
        "on_drift": definition.on_drift.to_string(),
        "idle_timeout": definition.idle_timeout.map(|idle| idle.as_secs_f64()),
        "startup_timeout": server.startup_timeout.as_secs_f64(),
        "call_timeout": server.call_timeout.as_secs_f64(),
        "limits": {
            "message_bytes": limits.message_bytes,
            "json_depth": limits.json_depth,
            "tools": limits.tools,
            "pages": limits.pages,
            "stderr_bytes": limits.stderr_bytes,
            "stderr_lines": limits.stderr_lines,
            "in_flight": limits.in_flight,
        },
        "notes": explained.notes().collect::<Vec<_>>(),
    })
}

fn mount(mount: &Mount) -> Value {
    let mut value =
        json!({ "path": path(&mount.path), "kind": mount.kind.name(), "reason": mount.reason });
    match &mount.kind {
        MountKind::Bind { source, .. } => value["source"] = path(source),
        MountKind::Link(target) => value["target"] = path(target),
        _ => {}
    }
    value
}

fn variable(server: &McpServerConfig, (name, source): (&str, &Source)) -> Value {
    if let Some(reason) = pulled::from_file(server, name, source) {
        return json!({ "name": name, "source": "file", "reason": reason });
    }
    let kind = match source {
        Source::Base => "base",
        Source::Host(_) => "host",
        Source::Literal => "literal",
        Source::StandIn => "stand_in",
        _ => "sandbox",
    };
    json!({ "name": name, "source": kind, "reason": source.to_string() })
}

/// A path need not be UTF-8, and `json!` panics on one that is not.
fn path(path: &Path) -> Value {
    path.to_string_lossy().into()
}
