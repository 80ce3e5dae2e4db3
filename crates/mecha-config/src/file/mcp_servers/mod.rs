//! Plain `mcpServers` JSON. The file is another program's, so its keys are ignored where that is
//! safe, none of them touches the sandbox, and a bad entry fails alone.

mod dialect;
mod expand;
mod remote;
mod server;

use std::collections::BTreeMap;

use super::place::Place;
use super::tree::Node;
use super::{ConfigFile, Entry, Result};
use crate::ConfigError;

pub(super) fn read(
    root: &Node,
    place: &Place<'_>,
    variables: &BTreeMap<String, String>,
) -> Result<ConfigFile> {
    let mut entries: Vec<Entry> = Vec::new();
    let mut seen = BTreeMap::new();
    for node in servers(root)? {
        let &mut (index, first_line) = seen.entry(&node.key).or_insert((entries.len(), node.line));
        if let Some(first) = entries.get_mut(index) {
            *first = place.entry(&node.key, true, Err(node.repeated(first_line)));
            continue;
        }
        let enabled = server::enabled(node);
        let definition = enabled.clone().and_then(|_| server::read(node, place, variables));
        entries.push(place.entry(&node.key, enabled.unwrap_or(true), definition));
    }
    Ok(ConfigFile { entries, ..Default::default() })
}

fn servers(root: &Node) -> Result<&[Node]> {
    dialect::check_file(root)?;
    let fields = root.fields_with_repeats().unwrap_or_default();
    let mut found = fields.iter().filter(|field| field.key == "mcpServers");
    match (found.next(), found.next()) {
        (Some(servers), None) => servers.fields_with_repeats(),
        (Some(first), Some(second)) => Err(second.repeated(first.line)),
        (None, _) => {
            Err(ConfigError::invalid(1, "there is no `mcpServers` object at the top level")
                .with_help(
                    r#"the form is {"mcpServers": {"NAME": {"command": "...", "args": []}}}"#,
                ))
        }
    }
}
