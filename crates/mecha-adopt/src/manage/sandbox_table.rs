//! A server of `mecha.toml` in terms of flags: `--allow-host` is `allow_hosts`, and so on.

use mecha_config::{Node, Value};

use super::Flag;
use crate::text::Document;

/// The list to which a server's table adds. Its other lists replace those of the file's `[sandbox]`.
const ADDED_TO: &str = "hide";

/// A flag, and the keys that lead to the field which stands for it.
pub(super) struct Setting {
    pub(super) flag: Flag,
    #[expect(dead_code)]
    pub(super) keys: Vec<String>,
}

/// What the file says about one server, with the defaults that hold for it.
pub(super) fn settings(document: &Document, server: &str) -> Vec<Setting> {
    let fields = |table: &[&str]| {
        let fields = document.node(table).into_iter().flat_map(Node::children);
        Vec::from_iter(fields.map(|field| (keys(table, &field.key), field)))
    };
    let own = fields(&["servers", server, "sandbox"]);
    let mut all = fields(&["sandbox"]);
    all.retain(|(_, it)| it.key == ADDED_TO || own.iter().all(|(_, own)| own.key != it.key));
    let mut settings = Vec::new();
    for (keys, field) in all.into_iter().chain(own) {
        settings.extend(flags(field).into_iter().map(|flag| Setting { flag, keys: keys.clone() }));
    }
    let passed = document.node(&["servers", server, "env_passthrough"]);
    for name in passed.into_iter().flat_map(Node::children).filter_map(text) {
        let keys = keys(&["servers", server], "env_passthrough");
        settings.push(Setting { flag: Flag::new("env", name), keys });
    }
    for (keys, field) in fields(&["servers", server, "env"]) {
        let value = text(field).map(|value| format!("={value}")).unwrap_or_default();
        settings.push(Setting { flag: Flag::new("env", &(field.key.clone() + &value)), keys });
    }
    settings
}

fn keys(table: &[&str], key: &str) -> Vec<String> {
    table.iter().copied().chain([key]).map(str::to_owned).collect()
}

/// A list's key is the plural of its flag.
fn flags(field: &Node) -> Vec<Flag> {
    let name = field.key.replace('_', "-");
    match &field.value {
        Value::Bool(is_on) if name == "workspace" => {
            Vec::from_iter((!is_on).then(|| Flag { name: "no-workspace".to_owned(), value: None }))
        }
        Value::Bool(is_on) => Vec::from_iter(is_on.then_some(Flag { name, value: None })),
        Value::List(items) => {
            let name = name.strip_suffix('s').unwrap_or(&name);
            items.iter().filter_map(text).map(|value| Flag::new(name, value)).collect()
        }
        _ => Vec::from_iter(text(field).map(|value| Flag::new(&name, value))),
    }
}

fn text(node: &Node) -> Option<&str> {
    match &node.value {
        Value::Text(text) | Value::Number(text) => Some(text),
        _ => None,
    }
}
