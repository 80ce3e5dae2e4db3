//! A server of `mecha.toml` in terms of flags: `--allow-host` is `allow_hosts`, and so on.

use std::path::Path;

use mecha_config::{Loader, Node, SANDBOX_KEYS, Snapshot, Value};

use super::{Change, Flag, Paths};
use crate::AdoptError;
use crate::text::{Document, quote};

/// The list to which a server's table adds. Its other lists replace those of the file's `[sandbox]`.
const ADDED_TO: &str = "hide";

/// A flag, and where the file says it.
pub(super) struct Setting {
    pub(super) flag: Flag,
    /// The keys of its field.
    keys: Vec<String>,
    /// Its place in that field's list.
    item: Option<usize>,
}

/// A file after a change. The lists are those of an [`Amendment`](super::Amendment).
pub(super) struct Edited {
    pub(super) file: Snapshot,
    pub(super) added: Vec<Flag>,
    pub(super) removed: Vec<Flag>,
    pub(super) idle: Vec<Flag>,
    pub(super) defaults: Vec<Flag>,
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
    all.extend(own);
    all.extend(
        fields(&["servers", server]).into_iter().filter(|(_, it)| it.key == "env_passthrough"),
    );
    let mut settings = Vec::new();
    for (keys, field) in all {
        let is_list = matches!(field.value, Value::List(_));
        for (at, flag) in flags(field).into_iter().enumerate() {
            settings.push(Setting { flag, keys: keys.clone(), item: is_list.then_some(at) });
        }
    }
    for (keys, field) in fields(&["servers", server, "env"]) {
        let value = text(field).map(|value| format!("={value}")).unwrap_or_default();
        let flag = Flag::new("env", &(field.key.clone() + &value));
        settings.push(Setting { flag, keys, item: None });
    }
    settings
}

/// Makes a change in the server's own table. The file's `[sandbox]` is all servers', and stays.
pub(super) fn edit(
    loader: &Loader,
    file: &Snapshot,
    server: &str,
    change: &Change,
) -> Result<Edited, AdoptError> {
    let not_editable = || AdoptError::not_editable(file.origin());
    let mut document = Document::parse(file.config()).ok_or_else(not_editable)?;
    if document.node(&["servers", server, "url"]).is_some() {
        let why = format!(
            "server {server:?} has no grants: it is remote, so there is no process to confine"
        );
        return Err(AdoptError::Unmanaged(why));
    }
    let before = settings(&document, server);
    let paths = Paths {
        base: file.origin().parent().map(Path::to_owned).unwrap_or_default(),
        home: loader.home().map(Path::to_owned),
        is_portable: true,
    };
    let present = Vec::from_iter(before.iter().map(|it| (it.flag.clone(), it.flag.clone())));
    let outcome = change.outcome(&present, &paths);
    let (mut own, mut defaults) = (Vec::new(), Vec::new());
    for setting in outcome.removed.iter().map(|at| &before[*at]) {
        if setting.keys[0] == "servers" { own.push(setting) } else { defaults.push(setting) }
    }
    for Setting { keys, item, .. } in own.iter().rev() {
        document = document.without(keys, *item).ok_or_else(not_editable)?;
    }
    for (flag, repeats) in &outcome.added {
        document = add(document, server, flag, *repeats).ok_or_else(not_editable)?;
    }
    // A value of the server's own has replaced its default, or one that went has uncovered that.
    let after = settings(&document, server);
    let has = |flag: &Flag| after.iter().any(|setting| setting.flag == *flag);
    let (defaults, removed) =
        own.into_iter().chain(defaults).map(|it| it.flag.clone()).partition(has);
    let file = file.with_config(document.bytes());
    loader.parse(&file)?;
    let added = outcome.added.into_iter().map(|(flag, _)| flag).collect();
    Ok(Edited { file, added, removed, idle: outcome.idle, defaults })
}

fn add(document: Document, server: &str, flag: &Flag, repeats: bool) -> Option<Document> {
    let value = flag.value.as_deref();
    if flag.name == "env" {
        return match value?.split_once('=') {
            Some((name, value)) => {
                document.set(&keys(&["servers", server, "env"], name), &quote(value))
            }
            None => document.append(&keys(&["servers", server], "env_passthrough"), &quote(value?)),
        };
    }
    let name = flag.name.trim_start_matches("no-").replace('-', "_");
    let key = [name.clone(), name + "s"].into_iter().find(|key| SANDBOX_KEYS.contains(&&**key))?;
    let own = keys(&["servers", server, "sandbox"], &key);
    if !repeats {
        let switch = (!flag.name.starts_with("no-")).to_string();
        return document.set(&own, &value.map_or(switch, quote));
    }
    let inherited = document
        .node(&["sandbox", &key])
        .filter(|_| key != ADDED_TO && document.node(&own).is_none());
    let items = inherited.into_iter().flat_map(Node::children).map(|it| document.source(it).into());
    let items: Vec<String> = items.chain(value.map(quote)).collect();
    items.iter().try_fold(document, |document, item| document.append(&own, item))
}

fn keys(table: &[&str], key: &str) -> Vec<String> {
    table.iter().copied().chain([key]).map(str::to_owned).collect()
}

/// A list's key is the plural of its flag.
fn flags(field: &Node) -> Vec<Flag> {
    let name = field.key.trim_end_matches("_passthrough").replace('_', "-");
    match &field.value {
        Value::Bool(is_on) if name == "workspace" => {
            Vec::from_iter((!is_on).then(|| Flag { name: "no-workspace".to_owned(), value: None }))
        }
        Value::Bool(is_on) => Vec::from_iter(is_on.then_some(Flag { name, value: None })),
        Value::List(items) => {
            let name = name.strip_suffix('s').unwrap_or(&name);
            items.iter().map(|item| Flag::new(name, &item_text(item))).collect()
        }
        _ => Vec::from_iter(text(field).map(|value| Flag::new(&name, value))),
    }
}

/// A secret may be a table.
fn item_text(item: &Node) -> String {
    let field = |key| item.only(key).ok().flatten().and_then(text).unwrap_or_default();
    text(item).map_or_else(|| format!("{}@{}", field("name"), field("host")), str::to_owned)
}

fn text(node: &Node) -> Option<&str> {
    match &node.value {
        Value::Text(text) | Value::Number(text) => Some(text),
        _ => None,
    }
}
