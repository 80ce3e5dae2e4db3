//! One `[servers.NAME]` table.

use crate::file::place::{Place, server_name};
use crate::file::tree::{Node, Value};
use crate::file::{Credentials, Definition, Entry, Result};
use crate::{Annotations, CapabilityOverride, ConfigError, McpServerConfig, parse_duration};

pub(super) const KEYS: &[&str] = &[
    "command",
    "args",
    "cwd",
    "env",
    "env_passthrough",
    "credentials",
    "enabled",
    "sandbox",
    "limits",
    "capabilities",
    "annotations",
    "enabled_tools",
    "disabled_tools",
    "startup_timeout",
    "call_timeout",
    "call_ceiling",
    "url",
    "headers",
    "oauth",
    "transport",
    "protocol",
    "expected_tools",
    "on_drift",
    "idle_timeout",
    "share",
];

/// What a well-formed key whose feature is missing does to its server.
enum Missing {
    /// Its value asks for what this version does anyway.
    Nothing,
    /// The server is as safe and as usable without it, for this reason.
    Harmless(&'static str),
    /// The server would be unusable, or less guarded than asked, without this.
    Needed(&'static str),
}

pub(super) fn read(table: &Node, place: &Place<'_>, mut definition: Definition) -> Result<Entry> {
    let Definition {
        server,
        sandbox,
        credentials,
        notes,
        expected_tools,
        on_drift,
        idle_timeout,
        ..
    } = &mut definition;
    server.name = server_name(table)?;
    let (mut enabled, mut refusal) = (true, None);
    for field in table.fields()? {
        match field.key.as_str() {
            "command" => server.command = place.command(field, field.text()?, None)?,
            "args" => server.args = field.list(Node::string)?,
            "cwd" => server.cwd = Some(place.path(field)?),
            "env" => env(field, server)?,
            "env_passthrough" => server.env_passthrough = field.list(Node::variable)?,
            "credentials" => *credentials = credential_source(field)?,
            "enabled" => enabled = field.flag()?,
            "sandbox" => super::sandbox::apply(field, place, sandbox)?,
            "limits" => super::limits(field, &mut server.limits)?,
            "capabilities" => server.capabilities = capabilities(field)?,
            "annotations" => server.annotations = annotations(field)?,
            "enabled_tools" => server.enabled_tools = Some(field.list(Node::string)?),
            "disabled_tools" => server.disabled_tools = field.list(Node::string)?,
            "startup_timeout" => server.startup_timeout = field.parse(parse_duration)?,
            "call_timeout" => server.call_timeout = field.parse(parse_duration)?,
            "call_ceiling" => server.call_ceiling = Some(field.parse(parse_duration)?),
            "expected_tools" => *expected_tools = Some(field.list(Node::string)?),
            "on_drift" => *on_drift = field.parse(str::parse)?,
            "idle_timeout" => *idle_timeout = Some(field.parse(parse_duration)?),
            _ => match missing_feature(field)? {
                Missing::Nothing => {}
                Missing::Harmless(reason) => notes.push(place.no_effect(field, reason)),
                Missing::Needed(feature) => {
                    refusal.get_or_insert_with(|| ConfigError::unsupported(field.line, feature));
                }
            },
        }
    }
    check_together(table, &definition)?;
    Ok(place.entry(&table.key, enabled, refusal.map_or(Ok(definition), Err)))
}

fn missing_feature(field: &Node) -> Result<Missing> {
    let needed_if =
        |asked, feature| if asked { Missing::Needed(feature) } else { Missing::Nothing };
    Ok(match field.key.as_str() {
        "url" => field.non_empty().map(|_| Missing::Needed("a remote server (`url`)"))?,
        "headers" => {
            field.fields()?.iter().try_for_each(|header| match header.host_reference()? {
                Some(_) => Ok(()),
                None => literal(header).map(drop),
            })?;
            Missing::Needed("a remote server (`headers`)")
        }
        "oauth" => {
            let asked = matches!(field.value, Value::Table(_)) || field.flag()?;
            needed_if(asked, "a remote server (`oauth`)")
        }
        "transport" => {
            let remote = field.one_of(&["stdio", "http", "sse"])? != "stdio";
            needed_if(remote, "a remote server (`transport`)")
        }
        "protocol" => {
            let modern = field.one_of(&["auto", "legacy", "modern"])? == "modern";
            needed_if(modern, "the stateless protocol (`protocol = \"modern\"`)")
        }
        "share" if field.flag()? => Missing::Harmless("this version shares no server"),
        "share" => Missing::Nothing,
        _ => return Err(super::unknown(field, KEYS)),
    })
}

fn check_together(table: &Node, definition: &Definition) -> Result<()> {
    let Definition { server, credentials, .. } = definition;
    match (table.get("command"), table.get("url")) {
        (None, None) => return Err(ConfigError::invalid(table.line, "it needs a `command`")),
        (Some(_), Some(url)) => return Err(url.invalid("and `command` exclude each other")),
        _ => {}
    }
    let from_host = !server.env_from.is_empty() || !server.env_passthrough.is_empty();
    match table.get("credentials") {
        Some(field) if from_host && *credentials == Credentials::Supplied => Err(field
            .invalid("is \"supplied\", so the server may not name host variables")
            .with_help("give each value in `env` as a string, or remove `credentials`")),
        _ => Ok(()),
    }
}

fn env(table: &Node, server: &mut McpServerConfig) -> Result<()> {
    for field in table.fields()? {
        let name = field.key_as_variable()?;
        match field.host_reference()? {
            Some(host) => server.env_from.insert(name, host),
            None => server.env.insert(name, literal(field)?),
        };
    }
    Ok(())
}

fn literal(field: &Node) -> Result<String> {
    match field.value {
        Value::Text(_) => field.string(),
        _ => Err(field.mistyped("a string in quotes or `{ env = \"NAME\" }`")),
    }
}

fn credential_source(field: &Node) -> Result<Credentials> {
    Ok(match field.one_of(&["host", "supplied"])? {
        "supplied" => Credentials::Supplied,
        _ => Credentials::Host,
    })
}

fn annotations(field: &Node) -> Result<Annotations> {
    Ok(match field.one_of(&["declared", "strict"])? {
        "strict" => Annotations::Strict,
        _ => Annotations::Declared,
    })
}

fn capabilities(table: &Node) -> Result<CapabilityOverride> {
    const KEYS: &[&str] = &["private_data", "untrusted_input", "external_send", "destructive"];
    let mut forced = CapabilityOverride::default();
    for field in table.fields()? {
        match field.key.as_str() {
            "private_data" => forced.private_data = field.flag()?,
            "untrusted_input" => forced.untrusted_input = field.flag()?,
            "external_send" => forced.external_send = field.flag()?,
            "destructive" => forced.destructive = field.flag()?,
            _ => return Err(super::unknown(field, KEYS)),
        }
    }
    Ok(forced)
}
