//! `[credentials.NAME]` and `[oidc]`.

use super::unknown;
use super::value::{self, Source};
use crate::file::location::Location;
use crate::file::tree::Node;
use crate::file::{ConfigFile, Result, remote};
use crate::{Callers, NamedToken, Oidc, Permissions, TokenSource, parse_secure_url};

pub(super) const CREDENTIAL_KEYS: &[&str] = &["token", "servers", "tools"];
pub(super) const OIDC_KEYS: &[&str] = &["issuer", "audience", "groups_claim", "scopes", "groups"];
pub(super) const OIDC_GROUP_KEYS: &[&str] = &["servers", "tools"];

/// `file` has the servers and groups that permissions may name.
pub(super) fn read(root: &Node, location: &Location, file: &ConfigFile) -> Result<Callers> {
    let credentials = root.fields_of("credentials")?.iter();
    Ok(Callers {
        credentials: credentials.map(|it| credential(it, location, file)).collect::<Result<_>>()?,
        oidc: root.get("oidc").map(|table| oidc(table, file)).transpose()?,
    })
}

fn check_keys(table: &Node, known: &[&str]) -> Result<()> {
    let other = table.fields()?.iter().find(|field| !known.contains(&field.key.as_str()));
    other.map_or(Ok(()), |other| Err(unknown(other, known)))
}

fn credential(table: &Node, location: &Location, file: &ConfigFile) -> Result<NamedToken> {
    check_keys(table, CREDENTIAL_KEYS)?;
    // With no colon, it cannot pass for a person of OIDC in a log.
    let is_legal = |c: char| c.is_alphanumeric() || "-_.@+".contains(c);
    if !(1..=128).contains(&table.key.len()) || !table.key.chars().all(is_legal) {
        return Err(table.invalid("cannot name a credential: use letters, digits and `-_.@+`"));
    }
    let help = "write `token = { file = \"PATH\" }` or `token = { env = \"VAR\" }`";
    let field =
        table.get("token").ok_or_else(|| table.invalid("needs a `token`").with_help(help))?;
    let token = match value::read(field, location)? {
        Source::Variable(name) => TokenSource::Variable(name),
        Source::File(file) => TokenSource::File(file),
        Source::Literal(_) => {
            return Err(field
                .invalid("cannot be in the config, which servers may read")
                .with_help(help));
        }
    };
    Ok(NamedToken { name: table.key.clone(), token, permissions: permissions(table, file)? })
}

fn oidc(table: &Node, file: &ConfigFile) -> Result<Oidc> {
    check_keys(table, OIDC_KEYS)?;
    let required = |key| table.get(key).ok_or_else(|| table.invalid(format!("needs an `{key}`")));
    let group = |table: &Node| {
        check_keys(table, OIDC_GROUP_KEYS)?;
        Ok((table.key.clone(), permissions(table, file)?))
    };
    let groups = table.fields_of("groups")?.iter().map(group).collect::<Result<_>>()?;
    let issuer = required("issuer")?;
    if issuer.text()?.contains(['@', '?', '#']) {
        return Err(issuer.invalid("takes a URL with no user, query or fragment"));
    }
    Ok(Oidc {
        issuer: issuer.parse(parse_secure_url)?,
        audience: required("audience")?.non_empty()?.to_owned(),
        groups_claim: table.get("groups_claim").map_or(Ok("groups"), Node::non_empty)?.to_owned(),
        scopes: table.get("scopes").map_or(Ok(Vec::new()), |list| list.list(remote::scope))?,
        groups,
    })
}

fn permissions(table: &Node, file: &ConfigFile) -> Result<Permissions> {
    let names =
        || file.entries.iter().map(|it| &it.name).chain(file.groups.iter().map(|it| &it.name));
    // Clients reach a group's members only through the group.
    let served = |item: &Node, name: &String| match file
        .groups
        .iter()
        .find(|group| group.members.contains(name))
    {
        Some(group) => {
            Err(item.invalid(format!("names a member of {:?}; name that group", group.name)))
        }
        None => Ok(name.clone()),
    };
    let server = |item: &Node| match item.string()? {
        name if name == "*" => Ok(name),
        name if names().any(|known| *known == name) => served(item, &name),
        _ => Err(item.invalid("is not a server or group of this file")),
    };
    let tool = |item: &Node| {
        let text = item.text()?;
        let split =
            |name: &String| Some(text.strip_prefix(name.as_str())?.strip_prefix("__")?.to_owned());
        // Of `a` and `a__b`, the longer: or `a` could name a tool so that it fits `a__b__*`.
        let found =
            names().filter_map(|name| Some((name, split(name)?))).max_by_key(|it| it.0.len());
        match found.filter(|(_, tool)| !tool.is_empty()) {
            Some((name, tool)) => Ok((served(item, name)?, tool)),
            None => Err(item
                .invalid("is not SERVER__TOOL for a server or group of this file")
                .with_help("write a name such as \"git__git_log\", or \"git__git_*\" for several")),
        }
    };
    let mut permissions = Permissions::default();
    permissions.servers.extend(table.get("servers").map_or(Ok(Vec::new()), |it| it.list(server))?);
    for (server, tool) in table.get("tools").map_or(Ok(Vec::new()), |list| list.list(tool))? {
        permissions.tools.entry(server).or_default().insert(tool);
    }
    Ok(permissions)
}
