//! The parts of the reference that are made from `--help` and from the schema of `mecha.toml`.
//! `cargo xtask docs` runs these tests with `MECHA_UPDATE_DOCS=1`, which rewrites those parts.

use std::fmt::Write;

use mecha::config::{Loader, MECHA_TOML_SCHEMA};
use mecha_tests::Scene;
use serde_json::Value;

use crate::conventions::help_pages;
use crate::pages::{Page, checkout};

const BEGIN: &str = "by `cargo xtask docs`. -->\n";
const END: &str = "<!-- End of the generated part. -->";

fn compare_or_rewrite(path: &str, generated: &str) {
    let (before, rest) = Page::at(path).unwrap().text.split_once(BEGIN).unwrap();
    let (written, after) = rest.split_once(END).unwrap();
    if std::env::var_os("MECHA_UPDATE_DOCS").is_some_and(|value| value == "1") {
        let page = [before, BEGIN, generated, END, after].concat();
        return std::fs::write(checkout().unwrap().join(path), page).unwrap();
    }
    let first = written.lines().zip(generated.lines()).find(|(old, new)| old != new);
    assert!(written == generated, "{path} is stale, so run `cargo xtask docs`: {first:#?}");
}

/// A flag or an argument in a help page.
#[derive(PartialEq)]
struct Flag {
    is_policy: bool,
    name: String,
    help: String,
}

fn flags(help: &str) -> Vec<Flag> {
    let (mut is_policy, mut flags) = (false, Vec::<Flag>::new());
    let lines = help.lines().skip_while(|line| !["Arguments:", "Options:"].contains(line));
    for line in lines.take_while(|line| *line != "Examples:") {
        let text = line.trim();
        if !line.starts_with(' ') {
            is_policy = if text.is_empty() { is_policy } else { line == "Policy:" };
        } else if line.starts_with(&" ".repeat(10)) {
            // Where one flag has several paragraphs, clap puts every description below its flag.
            let flag = flags.last_mut().unwrap();
            flag.help = format!("{} {text}", flag.help).trim().into();
        } else {
            let (name, help) = text.split_once("  ").unwrap_or((text, ""));
            let name = name.replace(['<', '>'], "");
            flags.push(Flag { is_policy, name, help: help.trim().into() });
        }
    }
    flags.retain(|flag| flag.name != "-h, --help");
    flags
}

#[test]
fn the_command_line_page_is_current() {
    let pages = help_pages(&Scene::new(), "");
    let flags_of = |command: &str| flags(&pages.iter().find(|page| page.0 == command).unwrap().1);
    // These two commands have nothing in common but NAME and TARGET.
    let (mut shared, other) = (flags_of("tools"), flags_of("pin"));
    shared.retain(|flag| other.contains(flag));

    let mut text = String::new();
    for (title, is_policy) in [("Policy flags", true), ("Target flags", false)] {
        writeln!(text, "\n## {title}\n\n| flag | effect |\n|---|---|").unwrap();
        for flag in shared.iter().filter(|flag| flag.is_policy == is_policy) {
            writeln!(text, "| `{}` | {} |", flag.name, flag.help.replace('|', "\\|")).unwrap();
        }
    }
    text += "\n## Commands\n";
    for (path, help) in pages.iter().filter(|(_, help)| !help.contains("\nCommands:\n")) {
        let usage = help.lines().find_map(|line| line.strip_prefix("Usage: mecha-run ")).unwrap();
        let (usage, about) = (usage.replace(['<', '>'], ""), help.lines().next().unwrap());
        writeln!(text, "\n### {path}\n").unwrap();
        let usage = if usage == *path { String::new() } else { format!("`{usage}`\n\n") };
        writeln!(text, "{usage}{about}.").unwrap();
        let own = flags(help).into_iter().filter(|flag| !shared.contains(flag));
        let own: String = own.map(|flag| format!("- `{}`: {}\n", flag.name, flag.help)).collect();
        if !own.is_empty() {
            write!(text, "\n{own}").unwrap();
        }
    }
    compare_or_rewrite("docs/reference/cli.md", &(text + "\n"));
}

struct Schema(Value);

impl Schema {
    fn new() -> Self {
        Self(serde_json::from_str(MECHA_TOML_SCHEMA).unwrap())
    }

    /// The definition that `node` refers to, and its name.
    fn definition<'a>(&'a self, node: &'a Value) -> Option<(&'a str, &'a Value)> {
        let reference = node["$ref"].as_str().or(node["allOf"][0]["$ref"].as_str())?;
        let name = reference.rsplit('/').next()?;
        Some((name, &self.0["definitions"][name]))
    }

    /// The type of the key `path`, in words. The tables in it are added to `tables`.
    fn kind<'a>(&'a self, node: &'a Value, path: &str, tables: &mut Tables<'a>) -> String {
        let list = |key: &str| node[key].as_array().into_iter().flatten();
        let or = |kinds: Vec<String>| kinds.join(" or ");
        if let Some((name, definition)) = self.definition(node) {
            let is_value = definition["properties"].is_null();
            return if is_value { name.into() } else { self.kind(definition, path, tables) };
        }
        if node["properties"].is_object() {
            let known = tables.iter().find(|table| table.1 == node).map(|table| table.0.clone());
            if known.is_none() {
                tables.push((path.into(), node));
            }
            let anchor = known.unwrap_or(path.into()).replace('.', "").to_lowercase();
            return format!("[table](#{anchor})");
        }
        match node["type"].as_str() {
            _ if node["enum"].is_array() => {
                Vec::from_iter(list("enum").map(|it| format!("`{}`", words(it)))).join(", ")
            }
            // A table in a list is described by its key.
            Some("array") if node["items"]["oneOf"].is_array() => "list".into(),
            Some("array") => format!("{} list", self.kind(&node["items"], path, tables)),
            Some("object") => {
                let each = &node["additionalProperties"];
                format!("{} by name", self.kind(each, &format!("{path}.NAME"), tables))
            }
            Some(name) => name.into(),
            None if node["type"].is_array() => or(list("type").map(words).collect()),
            None => {
                let forms = list("anyOf").chain(list("oneOf"));
                or(forms.map(|form| self.kind(form, path, tables)).collect())
            }
        }
    }
}

type Tables<'a> = Vec<(String, &'a Value)>;

fn words(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

#[test]
fn the_config_page_is_current() {
    let schema = Schema::new();
    let (mut text, mut tables) = (String::new(), Tables::from([(String::new(), &schema.0)]));
    let mut next = 0;
    while let Some((path, table)) = tables.get(next).cloned() {
        next += 1;
        let title = if path.is_empty() { "Top level".into() } else { format!("`[{path}]`") };
        writeln!(text, "\n## {title}\n\n{}\n", words(&table["description"])).unwrap();
        text += "| key | type | meaning |\n|---|---|---|\n";
        for (key, node) in table["properties"].as_object().unwrap() {
            let inner = format!("{path}.{key}");
            let kind = schema.kind(node, inner.trim_start_matches('.'), &mut tables);
            let of_table = || {
                let description = schema.definition(node)?.1["description"].as_str()?;
                description.split_inclusive(". ").next().map(str::trim_end)
            };
            let meaning = node["description"].as_str().or_else(of_table);
            let mut meaning = meaning.expect("every key is described").to_owned();
            if let Some(default) = node.get("default") {
                write!(meaning, " Default: `{}`.", words(default)).unwrap();
            }
            writeln!(text, "| `{key}` | {kind} | {meaning} |").unwrap();
        }
    }
    text += "\n## Types\n\n";
    for (name, definition) in schema.0["definitions"].as_object().unwrap() {
        if definition["properties"].is_null() {
            writeln!(text, "- **{name}**: {}", words(&definition["description"])).unwrap();
        }
    }
    compare_or_rewrite("docs/reference/config.md", &(text + "\n"));
}

#[test]
fn the_schemas_defaults_are_the_loaders() {
    let (schema, scene, mut count) = (Schema::new(), Scene::new(), 0);
    let load = |text: &str| {
        let mut file = Loader::from_env().load(scene.write("mecha.toml", text)).unwrap();
        (file.interlock, file.entries.remove(0).definition.unwrap())
    };
    let (local, remote) = ("servers.a.command = 'a'", "servers.a.url = 'http://a'");
    let definitions = &schema.0["definitions"];
    for (prefix, table, server) in [
        ("", &schema.0, local),
        ("servers.a.", &definitions["server"], remote),
        ("sandbox.", &definitions["sandbox"], local),
        ("limits.", &definitions["limits"], local),
    ] {
        for (key, node) in table["properties"].as_object().unwrap() {
            let Some(default) = node.get("default") else { continue };
            let set = load(&format!("{server}\n{prefix}{key} = {default}"));
            assert_eq!(set, load(server), "{prefix}{key}");
            count += 1;
        }
    }
    assert!(count > 10, "only {count} defaults were found");
    assert_ne!(load(&format!("{local}\nlimits.pages = 1")), load(local), "the control must differ");
}
