//! The licence texts of the crates that are linked into the program, which must travel with it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::{Result, cargo, process};

pub(super) fn of(metadata: &Value) -> Result<String> {
    let tree = "tree --locked --package mecha-run --edges normal,no-proc-macro --prefix none";
    let tree = process::output(cargo::command().args(tree.split(' ')))?;
    let linked: BTreeSet<_> =
        tree.lines().map(|line| line.split(' ').take(2).collect::<Vec<_>>().join(" ")).collect();

    let mut list =
        "mecha-run holds code from these crates. Their licence files follow.\n\n".to_owned();
    let mut holders = BTreeMap::<String, Vec<String>>::new();
    for package in metadata["packages"].as_array().into_iter().flatten() {
        let field = |key| package[key].as_str().unwrap_or_default();
        let name = format!("{} v{}", field("name"), field("version"));
        if package["source"].is_null() || !linked.contains(&name) {
            continue;
        }
        list += &format!("{name}: {}\n", field("license"));
        for text in texts(&Path::new(field("manifest_path")).with_file_name(""))? {
            holders.entry(text).or_default().push(name.clone());
        }
    }
    let sections =
        holders.iter().map(|(text, names)| format!("\n==> {} <==\n\n{text}\n", names.join(", ")));
    Ok(list + &sections.collect::<String>())
}

fn texts(package: &Path) -> Result<Vec<String>> {
    let mut texts = Vec::new();
    for entry in fs::read_dir(package)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().to_uppercase();
        let is_notice =
            ["LICEN", "COPYING", "COPYRIGHT", "NOTICE"].iter().any(|s| name.starts_with(s));
        if is_notice && entry.path().is_file() {
            texts.push(String::from_utf8_lossy(&fs::read(entry.path())?).trim().to_owned());
        }
    }
    Ok(texts)
}
