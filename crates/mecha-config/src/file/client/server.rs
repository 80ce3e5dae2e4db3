//! One entry as a server. Whatever it says, the policy stays the default one.

use super::expand::Expander;
use super::shape::{self, Local, Shape};
use super::{Context, remote, timeouts, tools};
use crate::file::location::server_name;
use crate::file::tree::Node;
use crate::file::{Credentials, Definition, Result};
use crate::{ConfigError, McpServerConfig};

/// The keys whose misspelling changes what a server is given or may do.
const KEYS: &[&str] = &[
    "args",
    "env",
    "envFile",
    "headers",
    "enabled",
    "disabled",
    "credentialSource",
    "enabledTools",
    "enabled_tools",
    "includeTools",
    "disabledTools",
    "disabled_tools",
    "excludeTools",
];

pub(super) fn read(
    entry: &Node,
    shared_timeout: Option<&Node>,
    rules: &Result<tools::Rules<'_>>,
    context: &Context,
) -> Result<Definition> {
    let mut definition = context.location.defaults();
    definition.credentials = credentials(entry)?;
    let mut expander = Expander::new(context, definition.credentials == Credentials::Supplied);
    let server = &mut definition.server;
    server.name = server_name(entry)?;
    let transport = shape::transport_table(entry, context.dialect).unwrap_or(entry);
    match shape::of(entry, context.dialect)? {
        Shape::Local(parts) => local(transport, &parts, server, &mut expander)?,
        Shape::Remote(url) => server.remote = Some(remote::read(transport, url, &mut expander)?),
        Shape::Extension => {
            return Err(ConfigError::unsupported(entry.line, "a server of a Zed extension")
                .with_help("give it a `command` or a `url`"));
        }
    }
    tools::filter(entry, rules, context.dialect, server)?;
    timeouts::read(entry, shared_timeout, server, &mut expander)?;
    for field in ["sandbox", "capabilities"].into_iter().filter_map(|key| entry.get(key)) {
        expander.no_effect(field, "only mecha.toml and flags set a policy");
    }
    note_misspellings(entry, &mut expander);
    expander.finish(&mut definition);
    Ok(definition)
}

/// An unknown key is ignored, so a filter in the wrong case would otherwise be silently lost.
fn note_misspellings(entry: &Node, expander: &mut Expander<'_>) {
    let letters = |key: &str| key.replace(|c: char| !c.is_ascii_alphabetic(), "").to_lowercase();
    for field in entry.children().iter().filter(|field| !KEYS.contains(&field.key.as_str())) {
        if let Some(meant) = KEYS.iter().find(|known| letters(known) == letters(&field.key)) {
            expander.no_effect(field, &format!("the key that is read is `{meant}`"));
        }
    }
}

pub(super) fn credentials(entry: &Node) -> Result<Credentials> {
    let Some(source) = entry.get("credentialSource") else { return Ok(Credentials::Host) };
    Ok(match source.one_of(&["host", "acp"])? {
        "acp" => Credentials::Supplied,
        _ => Credentials::Host,
    })
}

/// Started as it stands, an entry that `protect` rewrote would be a sandbox inside a sandbox. Nor are
/// its flags taken as the policy: the file may be a stranger's, and they could grant anything.
fn refuse_rewritten(entry: &Node, server: &McpServerConfig) -> Result<()> {
    let program = server.command.rsplit('/').next().unwrap_or_default();
    let mut flags = server.args.iter().take_while(|arg| *arg != "--");
    if program.starts_with("mecha-run")
        && flags.next().is_some_and(|first| first == "serve")
        && flags.any(|flag| flag.split('=').next() == Some("--entry"))
    {
        let cause = "`mecha-run protect` has rewritten it, so it starts `mecha-run` itself";
        return Err(ConfigError::invalid(entry.line, cause).with_help(
            "put the command after its `--` and its grants into a mecha.toml, \
             or run `mecha-run protect --undo` on this file",
        ));
    }
    Ok(())
}

fn local(
    entry: &Node,
    parts: &Local<'_>,
    server: &mut McpServerConfig,
    expander: &mut Expander<'_>,
) -> Result<()> {
    let Context { dialect, location, .. } = expander.context;
    remote::refuse_beside_command(entry)?;
    server.cwd = parts.cwd.map(|cwd| expander.path(cwd)).transpose()?;
    if let (None, Some(cwd)) = (parts.cwd, entry.get("cwd")) {
        expander.no_effect(cwd, &format!("{dialect} ignores it"));
    }
    // Clients change directory first, and look for the command from there.
    let command = expander.text(&parts.command)?;
    server.command = location.command(&parts.command, &command, server.cwd.as_deref())?;
    server.args = parts.args.iter().map(|item| expander.scalar(item)).collect::<Result<_>>()?;
    refuse_rewritten(entry, server)?;
    server.env_passthrough = shape::passed_variables(entry, *dialect)?;
    if let Some(list) = entry.get("env_vars").filter(|_| !server.env_passthrough.is_empty()) {
        expander.require_host_access(list, "names a host variable")?;
    }
    match (shape::env_file(entry, *dialect), entry.get("envFile")) {
        (Some(file), _) => server.env.extend(expander.env_file(file, parts.env)?),
        (None, Some(file)) => expander.no_effect(file, &format!("{dialect} reads no such file")),
        (None, None) => {}
    }
    for field in parts.env.iter().filter(|field| !field.is_null()) {
        let name = field.key_as_variable()?;
        match expander.host_reference(field)? {
            Some(host) => server.env_from.insert(name, host),
            None => server.env.insert(name, expander.scalar(field)?),
        };
    }
    Ok(())
}
