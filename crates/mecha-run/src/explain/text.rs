//! `explain`, for a person.

use std::path::Path;

use mecha::config::Protocol;
use mecha::env::inert;
use mecha::sandbox::{Mount, MountKind, Plan, Protection, SandboxConfig};

use super::{Explained, Place, pulled, remote};

pub(super) fn page(servers: &[Explained], disabled: &[String]) -> String {
    let disabled = disabled.iter().map(|name| format!("server {name:?}: disabled\n"));
    servers.iter().map(server).chain(disabled).collect::<Vec<_>>().join("\n")
}

type Rows = Vec<(&'static str, Option<String>)>;

fn server(explained: &Explained) -> String {
    let (title, rows, headers) = match &explained.place {
        Place::Local(plan) => {
            let state = if plan.confined() { "confined" } else { "unconfined" };
            let rows = launch(plan, &explained.definition.sandbox);
            (format!("{state} (backend {})", plan.backend), rows, Vec::new())
        }
        Place::Remote(server) => {
            let mut rows = remote::summary(server);
            rows.push(("every tool", list(&explained.capabilities())));
            let origin = server.origin().unwrap_or_default();
            let headers = remote::headers(server, &explained.definition.server.host_files);
            (format!("remote ({origin})"), rows, headers)
        }
    };
    let rows = rows.into_iter().chain(settings(explained));
    let rows = rows.filter_map(|(name, value)| Some((name, value?))).collect();
    let mut lines = vec![format!("server {:?}: {title}", explained.definition.server.label())];
    lines.extend(columns(rows).map(|line| format!("  {line}")));
    let gaps = explained.plan().into_iter().flat_map(|plan| &plan.gaps);
    let sections = [
        ("files", explained.plan().map(|plan| files(&plan.mounts)).unwrap_or_default()),
        ("protected and secret names", explained.plan().map(names).unwrap_or_default()),
        ("headers", columns(headers).collect()),
        ("variables", columns(variables(explained)).collect()),
        ("values read from", pulled::file_lines(&explained.definition.server)),
        ("notes", explained.notes().map(|note| format!("- {note}")).collect()),
        ("not stopped", gaps.map(|gap| format!("- {gap}")).collect()),
    ];
    for (heading, body) in sections.into_iter().filter(|(_, body)| !body.is_empty()) {
        lines.push(format!("\n  {heading}"));
        // A file's name may hold a line end, and must not pass for another line of the plan.
        lines.extend(body.iter().map(|line| format!("    {}", line.replace('\n', " "))));
    }
    lines.iter().map(|line| inert(line) + "\n").collect()
}

fn launch(plan: &Plan, policy: &SandboxConfig) -> Rows {
    // No `..`: a new field does not compile until it is listed here.
    #[rustfmt::skip]
    let SandboxConfig {
        allow_hosts, secrets, memory, cpus, pids,
        // The plan shows what came of these, in its rows or as mounts with their reasons.
        kind: _, image: _, user: _, workspace: _, network: _, read_only: _, ro: _, rw: _, hide: _,
        git_write: _, browser: _, ephemeral: _, discard_writes: _, data_dir: _,
        // These are no grants.
        helper: _, max_landlock_abi: _, min_release_age: _,
    } = policy;
    let arguments = match plan.details.args.expose().len() {
        0 => String::new(),
        1 => " (and 1 argument)".to_owned(),
        count => format!(" (and {count} arguments)"),
    };
    let home = match &plan.home {
        _ if !plan.confined() => "the user's own".to_owned(),
        Some(home) => format!("private, kept in {}", shown(home)),
        None => "private, thrown away at exit".to_owned(),
    };
    let program = if plan.program.as_os_str().is_empty() {
        "the image's own".to_owned()
    } else {
        shown(&plan.program)
    };
    vec![
        ("image", plan.image.clone()),
        (
            "package",
            plan.details.package.as_ref().map(|package| {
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
        ("browser", plan.details.browser.as_deref().map(|it| format!("{}, headless", shown(it)))),
        ("network", Some(plan.network.to_string())),
        ("hosts", list(allow_hosts)),
        ("secrets", list(&Vec::from_iter(secrets.iter().map(ToString::to_string)))),
        ("memory", memory.map(|bytes| format!("{bytes} bytes"))),
        ("cpus", cpus.map(|cpus| cpus.to_string())),
        ("pids", pids.map(|pids| pids.to_string())),
    ]
}

/// What holds wherever the server runs.
fn settings(explained: &Explained) -> Rows {
    let (definition, server) = (&explained.definition, &explained.definition.server);
    let grants = explained.grants();
    let grants = [("private data", grants.private_data), ("network", grants.network)];
    let grants: Vec<_> =
        grants.iter().filter(|(_, granted)| *granted).map(|(name, _)| *name).collect();
    let timeouts =
        format!("{:?} to start, {:?} a call", server.startup_timeout, server.call_timeout);
    let guarded = definition.expected_tools.is_some() || definition.pin.is_some();
    vec![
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
        ("protocol", (server.protocol != Protocol::Auto).then(|| server.protocol.to_string())),
        ("shared", (!definition.share).then(|| "no: each session has its own".to_owned())),
        ("shared", definition.share_across_credentials.then(|| "by all HTTP credentials".into())),
    ]
}

/// The rules that hold in the grants, beside the mounts.
fn names(plan: &Plan) -> Vec<String> {
    if plan.protection == Protection::None {
        return Vec::new();
    }
    vec![
        "At any depth of a grant, names such as .git, .claude and node_modules are read-only,"
            .into(),
        "and secrets such as .env and private keys are hidden. --rw or --ro on one opens it."
            .into(),
        format!("Enforced by {}.", plan.protection),
    ]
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
    let server = &explained.definition.server;
    let expanded = server.env_expanded.iter();
    let expanded = expanded
        .map(|name| (name.as_str(), "the host's value is expanded into its config".to_owned()));
    explained
        .plan()
        .into_iter()
        .flat_map(|plan| plan.details.env.sources())
        .map(|(name, source)| {
            (name, pulled::from_file(server, name, source).unwrap_or_else(|| source.to_string()))
        })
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
