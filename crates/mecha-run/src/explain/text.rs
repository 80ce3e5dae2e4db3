//! `explain`, for a person.

use std::path::Path;

use mecha::env::inert;
use mecha::sandbox::{Backend, Mount, MountKind};

use super::Explained;

pub(super) fn page(servers: &[Explained], disabled: &[String]) -> String {
    let disabled = disabled.iter().map(|name| format!("server {name:?}: disabled\n"));
    servers.iter().map(server).chain(disabled).collect::<Vec<_>>().join("\n")
}

fn server(explained: &Explained) -> String {
    let plan = &explained.plan;
    let title = match plan.backend {
        Backend::None => format!("server {:?}: unconfined (backend none)", plan.server),
        backend => format!("server {:?}: confined (backend {backend})", plan.server),
    };
    let mut lines = vec![title];
    lines.extend(columns(summary(explained)).map(|line| format!("  {line}")));
    let sections = [
        ("files", files(&plan.mounts)),
        ("variables", columns(variables(explained)).collect()),
        ("notes", explained.notes().map(|note| format!("- {note}")).collect()),
        ("not stopped", plan.gaps.iter().map(|gap| format!("- {gap}")).collect()),
    ];
    for (heading, body) in sections.into_iter().filter(|(_, body)| !body.is_empty()) {
        lines.push(format!("\n  {heading}"));
        // A file's name may hold a line end, and must not pass for another line of the plan.
        lines.extend(body.iter().map(|line| format!("    {}", line.replace('\n', " "))));
    }
    lines.iter().map(|line| inert(line) + "\n").collect()
}

fn summary(explained: &Explained) -> Vec<(&str, String)> {
    let Explained { definition, plan } = explained;
    let (server, policy) = (&definition.server, &definition.sandbox);
    let arguments = match plan.args.expose().len() {
        0 => String::new(),
        1 => " (and 1 argument)".to_owned(),
        count => format!(" (and {count} arguments)"),
    };
    let home = match (&plan.home, plan.backend) {
        (_, Backend::None) => "the user's own".to_owned(),
        (Some(home), _) => format!("private, kept in {}", shown(home)),
        (None, _) => "private, thrown away at exit".to_owned(),
    };
    let grants = [("private data", plan.grants.private_data), ("network", plan.grants.network)];
    let grants: Vec<_> =
        grants.iter().filter(|(_, granted)| *granted).map(|(name, _)| *name).collect();
    let timeouts =
        format!("{:?} to start, {:?} a call", server.startup_timeout, server.call_timeout);
    let program = if plan.program.as_os_str().is_empty() {
        "the image's own".to_owned()
    } else {
        shown(&plan.program)
    };
    let guarded = definition.expected_tools.is_some() || definition.pin.is_some();
    let rows = [
        ("image", plan.image.clone()),
        (
            "package",
            plan.package.as_ref().map(|package| {
                format!(
                    "{} {}",
                    package.name,
                    package.version.as_deref().unwrap_or("(not from the store)")
                )
            }),
        ),
        ("program", Some(program + &arguments)),
        ("starts in", Some(shown(&plan.cwd))),
        ("workspace", Some(plan.workspace.as_deref().map_or_else(|| "none".to_owned(), shown))),
        ("home", Some(home)),
        ("user", plan.user.map(|user| user.to_string())),
        ("network", Some(plan.network.to_string())),
        ("hosts", list(&policy.allow_hosts)),
        ("memory", policy.memory.map(|bytes| format!("{bytes} bytes"))),
        ("cpus", policy.cpus.map(|cpus| cpus.to_string())),
        ("pids", policy.pids.map(|pids| pids.to_string())),
        ("grants", list(&grants).or_else(|| Some("none".to_owned()))),
        ("forced", list(&explained.forced())),
        (
            "only tools",
            server.enabled_tools.as_deref().map(|tools| list(tools).unwrap_or("none".to_owned())),
        ),
        ("never tools", list(&server.disabled_tools)),
        (
            "expected",
            definition
                .expected_tools
                .as_deref()
                .map(|tools| list(tools).unwrap_or("no tools".to_owned())),
        ),
        ("pinned", definition.pin.as_ref().map(|pin| format!("{} tools", pin.tools.len()))),
        ("on drift", guarded.then(|| definition.on_drift.to_string())),
        ("timeouts", Some(timeouts)),
        ("idle", definition.idle_timeout.map(|idle| format!("closed after {idle:?}"))),
    ];
    rows.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

/// The mounts under their reasons, in the order in which each reason first appears.
fn files(mounts: &[Mount]) -> Vec<String> {
    let mut groups: Vec<(&str, Vec<String>)> = Vec::new();
    for mount in mounts {
        let detail = match &mount.kind {
            MountKind::Bind { source, .. } if *source != mount.path => {
                format!(" (from {})", shown(source))
            }
            MountKind::Link(target) => format!(" -> {}", shown(target)),
            _ => String::new(),
        };
        let line = format!("  {:<9}  {}{detail}", mount.kind.name(), shown(&mount.path));
        match groups.iter_mut().find(|(reason, _)| *reason == mount.reason) {
            Some((_, lines)) => lines.push(line),
            None => groups.push((&mount.reason, vec![line])),
        }
    }
    groups
        .into_iter()
        .flat_map(|(reason, lines)| [format!("{reason}:")].into_iter().chain(lines))
        .collect()
}

fn variables(explained: &Explained) -> Vec<(&str, String)> {
    let expanded = explained.definition.server.env_expanded.iter();
    let expanded = expanded
        .map(|name| (name.as_str(), "the host's value is expanded into its config".to_owned()));
    explained
        .plan
        .env
        .sources()
        .map(|(name, source)| (name, source.to_string()))
        .chain(expanded)
        .collect()
}

fn columns(rows: Vec<(&str, String)>) -> impl Iterator<Item = String> {
    let width = rows.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0).min(32);
    rows.into_iter().map(move |(name, value)| format!("{name:<width$}  {value}").replace('\n', " "))
}

fn list<T: std::borrow::Borrow<str>>(items: &[T]) -> Option<String> {
    (!items.is_empty()).then(|| items.join(", "))
}

fn shown(path: &Path) -> String {
    inert(&path.to_string_lossy())
}
