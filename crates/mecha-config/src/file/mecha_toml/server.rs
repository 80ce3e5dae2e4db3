//! One `[servers.NAME]` table.

use super::value::{self, Source};
use crate::file::location::{Location, server_name};
use crate::file::tree::Node;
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
    "ask_hosts",
];

pub(super) const CAPABILITY_KEYS: &[&str] =
    &["private_data", "untrusted_input", "external_send", "destructive"];

pub(super) fn read(table: &Node, location: &Location, mut definition: Definition) -> Result<Entry> {
    let Definition {
        server,
        sandbox,
        credentials,
        share,
        share_across_credentials,
        expected_tools,
        on_drift,
        idle_timeout,
        ..
    } = &mut definition;
    server.name = server_name(table)?;
    let mut enabled = true;
    for field in table.fields()? {
        match field.key.as_str() {
            "command" => server.command = location.command(field, field.text()?, None)?,
            "args" => server.args = field.list(Node::string)?,
            "cwd" => server.cwd = Some(location.path(field)?),
            "env" => env(field, location, server)?,
            "env_passthrough" => server.env_passthrough = field.list(Node::variable)?,
            "credentials" => *credentials = credential_source(field)?,
            "enabled" => enabled = field.boolean()?,
            "sandbox" => super::sandbox::apply(field, location, sandbox)?,
            "limits" => super::limits(field, &mut server.limits)?,
            "capabilities" => server.capabilities = capabilities(field)?,
            "annotations" => server.annotations = annotations(field)?,
            "enabled_tools" => server.enabled_tools = Some(field.list(Node::string)?),
            "disabled_tools" => server.disabled_tools = field.list(Node::string)?,
            "startup_timeout" => server.startup_timeout = field.parse(parse_duration)?,
            "call_timeout" => server.call_timeout = field.parse(parse_duration)?,
            "call_ceiling" => server.call_ceiling = Some(field.parse(parse_duration)?),
            "expected_tools" => *expected_tools = Some(field.list(Node::string)?),
            "ask_hosts" => server.ask_hosts = field.boolean()?,
            "on_drift" => *on_drift = field.parse(str::parse)?,
            "idle_timeout" => *idle_timeout = Some(field.parse(parse_duration)?),
            "protocol" => server.protocol = field.parse(str::parse)?,
            "share" => [*share, *share_across_credentials] = [field.boolean()?; 2],
            "url" | "transport" | "headers" | "oauth" => {}
            _ => return Err(super::unknown(field, KEYS)),
        }
    }
    match (table.get("command"), table.get("url")) {
        (None, None) => {
            return Err(ConfigError::invalid(table.line, "it needs a `command` or a `url`"));
        }
        (Some(_), Some(url)) => return Err(url.invalid("and `command` exclude each other")),
        _ => server.remote = super::remote::read(table, location, &mut server.host_files)?,
    }
    if server.remote.is_some() {
        // So that a change to the file's `[sandbox]` is no change to this server.
        *sandbox = location.defaults().sandbox;
    }
    check_credentials(table, &definition)?;
    Ok(location.entry(&table.key, enabled, Ok(definition)))
}

fn check_credentials(table: &Node, definition: &Definition) -> Result<()> {
    let Definition { server, credentials, .. } = definition;
    let Some(field) = table.get("credentials").filter(|_| *credentials == Credentials::Supplied)
    else {
        return Ok(());
    };
    let remote = server.remote.as_ref();
    if remote.is_some_and(|remote| remote.oauth.is_some()) {
        return Err(field
            .invalid("is \"supplied\", so the server may not use the stored login of `oauth`")
            .with_help("give the token in `headers` as a string, or remove `credentials`"));
    }
    let in_headers = remote.is_some_and(|remote| !remote.headers_from.is_empty());
    let in_env = !server.env_from.is_empty() || !server.env_passthrough.is_empty();
    if in_headers || in_env || !server.host_files.is_empty() {
        return Err(field
            .invalid("is \"supplied\", so the server may not name host variables or files")
            .with_help("give each value as a string, or remove `credentials`"));
    }
    Ok(())
}

fn env(table: &Node, location: &Location, server: &mut McpServerConfig) -> Result<()> {
    for field in table.fields()? {
        let name = field.key_as_variable()?;
        match value::read(field, location)? {
            Source::Literal(text) => server.env.insert(name, text),
            Source::Variable(host) => server.env_from.insert(name, host),
            Source::File(mut file) => {
                let value = file.values.concat();
                // Once more with no name, which has it redacted whatever the variable is called.
                file.values.push(value.clone());
                file.variables.push(name.clone());
                server.host_files.push(file);
                server.env.insert(name, value)
            }
        };
    }
    Ok(())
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
    let mut forced = CapabilityOverride::default();
    for field in table.fields()? {
        match field.key.as_str() {
            "private_data" => forced.private_data = field.boolean()?,
            "untrusted_input" => forced.untrusted_input = field.boolean()?,
            "external_send" => forced.external_send = field.boolean()?,
            "destructive" => forced.destructive = field.boolean()?,
            _ => return Err(super::unknown(field, CAPABILITY_KEYS)),
        }
    }
    Ok(forced)
}
