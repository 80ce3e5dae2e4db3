//! `cargo xtask package`: every published crate packs, with its metadata and all that it embeds.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Component, Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::{Result, cargo, process};

const FIELDS: [&str; 6] =
    ["description", "license", "readme", "keywords", "categories", "rust_version"];
const FILES: [&str; 3] = ["LICENSE-APACHE", "LICENSE-MIT", "README.md"];

pub(crate) fn run(verify: bool) -> Result<()> {
    let metadata = cargo::metadata(&["--no-deps"])?;
    let packages = metadata["packages"].as_array().into_iter().flatten();
    let published: Vec<_> = packages.filter(|package| package["publish"].is_null()).collect();

    let target = tempfile::tempdir()?;
    let mut pack = cargo::command();
    pack.args(["package", "--locked", "--allow-dirty", "--target-dir"]).arg(target.path());
    pack.args(published.iter().flat_map(|package| ["--package", text(package, "name")]));
    process::run(pack.args((!verify).then_some("--no-verify")))?;

    let mut faults = Vec::new();
    for package in &published {
        let name = format!("{}-{}", text(package, "name"), text(package, "version"));
        let archive = target.path().join(format!("package/{name}.crate"));
        let listing = process::output(Command::new("tar").arg("-tzf").arg(archive))?;
        let packed = listing.lines().filter_map(|line| Some(line.split_once('/')?.1.into()));
        let missing = missing(package, &packed.collect())?;
        faults.extend(missing.iter().map(|what| format!("{name} lacks {what}")));
    }
    if !faults.is_empty() {
        return Err(faults.join("\n       ").into());
    }
    println!("{} crates are complete.", published.len());
    Ok(())
}

fn text<'a>(object: &'a Value, key: &str) -> &'a str {
    object[key].as_str().unwrap_or_default()
}

/// What the package needs, and its archive or manifest does not have.
fn missing(package: &Value, packed: &BTreeSet<PathBuf>) -> Result<Vec<String>> {
    let root = Path::new(text(package, "manifest_path")).with_file_name("");
    let mut needed = Vec::from(FILES.map(PathBuf::from));
    for target in package["targets"].as_array().into_iter().flatten() {
        let source = Path::new(text(target, "src_path"));
        needed.push(source.strip_prefix(&root).unwrap_or(source).into());
    }
    for source in packed.iter().filter(|path| path.extension().is_some_and(|end| end == "rs")) {
        let code = fs::read_to_string(root.join(source))?;
        needed.extend(embedded(&code).map(|path| source.with_file_name("").join(path)));
    }
    let files = needed.iter().filter(|path| !packed.contains(&without_dots(path)));
    let is_unset = |key: &&str| package[key].is_null() || package[key] == Value::Array(Vec::new());
    let fields = FIELDS.into_iter().filter(is_unset).map(|key| format!("the key `{key}`"));
    Ok(fields.chain(files.map(|path| path.display().to_string())).collect())
}

/// The literal paths that `code` embeds.
fn embedded(code: &str) -> impl Iterator<Item = &str> {
    let calls = ["include_str!(", "include_bytes!(", "include!("].into_iter();
    let arguments = calls.flat_map(|call| code.split(call).skip(1));
    arguments.filter_map(|rest| rest.trim_start().strip_prefix('"')?.split('"').next())
}

/// A path that climbs out of the package keeps a `..`, and so is in no archive.
fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir && plain.file_name().is_some() {
            plain.pop();
        } else if part != Component::CurDir {
            plain.push(part);
        }
    }
    plain
}

#[cfg(test)]
#[test]
fn a_file_outside_the_package_and_an_unset_key_are_missing() {
    let root = tempfile::tempdir().unwrap();
    fs::create_dir(root.path().join("src")).unwrap();
    let code = r#"include_str!("../README.md"); include_bytes!( "../../README.md");"#;
    fs::write(root.path().join("src/lib.rs"), code).unwrap();
    let package = serde_json::json!({
        "manifest_path": root.path().join("Cargo.toml"), "description": "d", "license": "MIT",
        "readme": "README.md", "keywords": [], "categories": ["os"], "rust_version": "1.95",
    });
    let packed = FILES.into_iter().chain(["src/lib.rs"]).map(PathBuf::from).collect();
    assert_eq!(missing(&package, &packed).unwrap(), ["the key `keywords`", "src/../../README.md"]);
}
