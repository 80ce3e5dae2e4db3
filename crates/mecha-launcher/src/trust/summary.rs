//! What a file grants, for the person who is about to trust it.
//!
//! All that the file chose is quoted and escaped, so that none of it can hide or pass for a line
//! of this summary. The values of variables are left out.

use std::fmt::Debug;

use mecha_config::{
    Backend, ConfigError, Definition, Entry, Loader, NamedToken, Oidc, Permissions, Remote,
    Snapshot, TokenSource, Workspace,
};
use mecha_env::{inert, inert_line};

/// What the file runs and grants, as text that is safe to print to a terminal.
pub fn summary(loader: &Loader, snapshot: &Snapshot) -> Result<String, ConfigError> {
    let file = loader.parse(snapshot)?;
    let mut text = format!("{:?} grants, with interlock {}:\n", snapshot.origin(), file.interlock);
    for Entry { name, enabled, definition, .. } in &file.entries {
        text += &format!("\nserver {name:?}{}\n", if *enabled { "" } else { " (disabled)" });
        let rows = match definition {
            Ok(definition) => rows(definition),
            Err(error) => vec![("refused", inert_line(error.cause()))],
        };
        text.extend(rows.iter().map(|(label, value)| format!("  {label:<14}  {value}\n")));
    }
    for group in &file.groups {
        text += &format!("\ngroup {:?} of {:?}\n", group.name, group.members);
    }
    for NamedToken { name, token, permissions, .. } in &file.callers.credentials {
        let source = match token {
            TokenSource::Variable(variable) => format!("the variable {variable:?}"),
            TokenSource::File(file) => format!("{:?}", file.path),
        };
        text += &caller(&format!("credential {name:?}, with the token in {source}"), permissions);
    }
    if let Some(Oidc { issuer, groups, .. }) = &file.callers.oidc {
        for (name, permissions) in groups {
            text +=
                &caller(&format!("whomever {issuer:?} puts in the group {name:?}"), permissions);
        }
    }
    Ok(inert(&text))
}

fn caller(who: &str, Permissions { servers, tools, .. }: &Permissions) -> String {
    let tools = tools.iter().flat_map(|(of, all)| all.iter().map(move |it| format!("{of}__{it}")));
    let [servers, tools] = [list(servers), list(tools)].map(|it| it.unwrap_or("none".into()));
    format!(
        "\n`serve --http` lets in {who}\n  {:<14}  {servers}\n  {:<14}  {tools}\n",
        "servers", "tools"
    )
}

type Rows = Vec<(&'static str, Option<String>)>;

fn rows(definition: &Definition) -> Vec<(&'static str, String)> {
    let mut rows = definition.server.remote.as_ref().map_or_else(|| local(definition), remote);
    rows.extend([
        ("host files", list(definition.server.host_files.iter().map(|file| &file.path))),
        ("pinned tools", definition.pin.as_ref().map(|pin| pin.tools.len().to_string())),
        ("shared", definition.share_across_credentials.then(|| "by all HTTP credentials".into())),
        ("on drift", Some(definition.on_drift.to_string())),
    ]);
    rows.into_iter().filter_map(|(label, value)| Some((label, value?))).collect()
}

fn remote(remote: &Remote) -> Rows {
    let origin = remote.origin().unwrap_or_default();
    let login = remote.oauth.as_ref().map(|_| "your stored login for its URL is sent".to_owned());
    vec![
        ("remote", Some(format!("{origin:?}, which gets the arguments of every call"))),
        ("host variables", list(remote.host_variables()).map(|names| names + ", sent to it")),
        ("headers", list(remote.headers.keys().chain(remote.headers_from.keys()))),
        ("login", login),
    ]
}

fn local(definition: &Definition) -> Rows {
    let Definition { server, sandbox, .. } = definition;
    let access = if sandbox.read_only { "read-only" } else { "writable" };
    let workspace = match &sandbox.workspace {
        Workspace::None => "none".to_owned(),
        Workspace::Dir(dir) => format!("{dir:?}, {access}"),
        _ => format!("the working directory, {access}"),
    };
    let backend = match sandbox.kind {
        Backend::None => "none: UNCONFINED, with all of your files and your network".to_owned(),
        backend => backend.to_string(),
    };
    let is_read = |name| server.host_files.iter().any(|file| file.variables.contains(name));
    let settings =
        server.env.iter().map(|it| if is_read(it.0) { it.0.clone() } else { setting(it) });
    let (package, image) = (server.pinned.package.as_ref(), server.pinned.image.as_ref());
    vec![
        ("runs", list([&server.command].into_iter().chain(&server.args))),
        ("starts in", list(&server.cwd)),
        ("backend", Some(backend)),
        ("image", list(Some(&sandbox.image).filter(|image| !image.is_empty()))),
        ("user", sandbox.user.map(|user| user.to_string())),
        ("workspace", Some(workspace)),
        ("reads", list(&sandbox.ro)),
        ("writes", list(&sandbox.rw)),
        ("hidden", list(&sandbox.hide)),
        ("release age", sandbox.min_release_age.map(|age| format!("{} s", age.as_secs()))),
        ("git", sandbox.git_write.then(|| "the repository is writable".to_owned())),
        ("browser", sandbox.browser.then(|| "your Chrome or Chromium, headless".to_owned())),
        ("network", sandbox.network.then(|| "the host's whole network".to_owned())),
        ("hosts", list(&sandbox.allow_hosts)),
        ("secrets", list(sandbox.secrets.iter().map(ToString::to_string))),
        ("host variables", list(server.env_passthrough.iter().chain(server.env_from.values()))),
        ("sets", list(settings)),
        ("pinned package", list(package.and_then(|package| package.revision.as_ref()))),
        (
            "pinned image",
            list(image.into_iter().flat_map(|image| [&image.id].into_iter().chain(&image.digest))),
        ),
    ]
}

/// A value may be a secret, and is shown only where it decides what runs.
fn setting((name, value): (&String, &String)) -> String {
    let prefixes = ["LD_", "DYLD_", "NODE_", "PYTHON", "PERL5", "RUBY", "BASH_", "JAVA_TOOL"];
    let affects_code =
        name == "PATH" || name == "ENV" || prefixes.iter().any(|prefix| name.starts_with(prefix));
    let is_secret = ["TOKEN", "KEY", "SECRET", "PASS"].iter().any(|word| name.contains(word));
    if affects_code && !is_secret { format!("{name}={value}") } else { name.clone() }
}

fn list(items: impl IntoIterator<Item = impl Debug>) -> Option<String> {
    items.into_iter().map(|item| format!("{item:?}")).reduce(|all, item| all + " " + &item)
}
