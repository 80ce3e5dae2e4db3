//! npm's `package-lock.json` as the tree of a pin, and back.
//!
//! A pin keeps where each package goes, and not who requires it. In the lockfile that is made of
//! it, each package is required by the directory that holds it, so npm has nothing to resolve.

use std::collections::BTreeSet;
use std::path::Path;

use mecha_config::{Json, PinnedDependency, PinnedTree};
use serde_json::{Map, Value, json};

use super::spec::{self, Source, Spec};
use crate::context::failure;
use crate::{Result, files, unusable_pin};

/// What npm needs to know of a package in order to install it. None of these holds an address.
const FIELDS: [&str; 7] = ["bin", "os", "cpu", "libc", "optional", "inBundle", "link"];

/// The tree that npm resolved in `dir`, with the optional packages of every platform.
pub(super) fn read(dir: &Path) -> Result<PinnedTree> {
    let packages = &packages(dir)?;
    // Nothing requires those, which come of a package's own shrinkwrap.
    let is_used = |(location, entry): &(&String, &Value)| {
        !location.is_empty() && entry["extraneous"] != true && entry["dev"] != true
    };
    let kinds = ["dependencies", "optionalDependencies", "peerDependencies"];
    let required = packages.values().flat_map(|entry| kinds.map(|kind| entry[kind].as_object()));
    let required = required.flatten().flat_map(Map::values).filter_map(Value::as_str);
    let required: BTreeSet<_> = required.map(spec::without_credentials).collect();
    let used = packages.iter().filter(is_used);
    let packages = used.map(|(at, entry)| (at.clone(), pinned(at, entry, &required)));
    Ok(PinnedTree { packages: packages.collect(), python: None })
}

fn pinned(location: &str, entry: &Value, required: &BTreeSet<String>) -> PinnedDependency {
    // Any other address is a registry's, and another machine has its own.
    let is_source = |it: &&str| {
        it.starts_with("git")
            || entry["link"] == true
            || required.contains(&spec::without_credentials(it))
    };
    let address = entry["resolved"].as_str().filter(is_source);
    let fragment = address.filter(|it| it.starts_with("git")).and_then(|it| it.split_once('#'));
    let fragment = fragment.map(|(_, fragment)| fragment);
    let commit = fragment.and_then(|it| it.split("::").find(|part| spec::is_commit(part)));
    let source = address.map(|address| {
        let public = spec::without_credentials(address);
        fragment.map_or(public.clone(), |fragment| format!("{public}#{fragment}"))
    });
    let hashes = commit.or(entry["integrity"].as_str()).unwrap_or_default().split_whitespace();
    let field = |name| Some((name, Json::parse(&entry.get(name)?.to_string())?));
    PinnedDependency {
        name: entry["name"].as_str().unwrap_or(place(location).1).to_owned(),
        version: entry["version"].as_str().unwrap_or_default().to_owned(),
        hashes: hashes.map(str::to_owned).collect(),
        source,
        scripts: entry["hasInstallScript"] == true,
        npm: Json::object(FIELDS.into_iter().filter_map(field)).fields().to_vec(),
        marker: None,
    }
}

/// Writes the files from which `npm ci` installs `tree` in `dir`, and returns the main package's
/// folder. That package comes from where the `line` says, whatever the tree does.
pub(super) fn write(
    dir: &Path,
    tree: &PinnedTree,
    line: &[Spec<'_>],
    revision: &str,
) -> Result<String> {
    let main = line.first().ok_or_else(unusable_pin)?;
    let is_main = |(location, package): &(&String, &PinnedDependency)| {
        let (parent, folder) = place(location);
        parent == Some("")
            && main.folder.is_none_or(|named| named == folder)
            && match main.source {
                Source::Registry { name, .. } => package.name == name && package.source.is_none(),
                Source::Remote(_) => package.hashes.iter().any(|hash| hash == revision),
            }
    };
    let (main_location, _) = tree.packages.iter().find(is_main).ok_or_else(unusable_pin)?;

    let mut packages = json!({"": {}});
    for (location, package) in &tree.packages {
        let mut entry = entry(location, package, line).ok_or_else(unusable_pin)?;
        if let (true, Source::Remote(address)) = (location == main_location, main.source) {
            entry["resolved"] = Spec::parse(address)?.pinned(revision).into();
        }
        // The tree is sorted, so a package's parent is there already.
        if let (Some(parent), folder) = place(location) {
            let parent = packages.get_mut(parent).ok_or_else(unusable_pin)?;
            let kind =
                if entry["optional"] == true { "optionalDependencies" } else { "dependencies" };
            parent[kind][folder] = "*".into();
            if entry["inBundle"] == true {
                let mut bundled =
                    parent["bundleDependencies"].as_array().cloned().unwrap_or_default();
                bundled.push(folder.into());
                parent["bundleDependencies"] = bundled.into();
            }
        }
        packages[location] = entry;
    }
    files::write(&dir.join("package.json"), packages[""].to_string())?;
    store(dir, packages)?;
    Ok(place(main_location).1.to_owned())
}

/// npm's `allow-scripts` takes a package's version from its address. After the download, when
/// nothing is fetched any more, each package from a registry gets one.
pub(super) fn add_addresses(dir: &Path) -> Result<()> {
    let mut packages = packages(dir)?;
    for entry in packages.values_mut().filter(|entry| entry["resolved"].is_null()) {
        if let (Some(name), Some(version)) = (entry["name"].as_str(), entry["version"].as_str()) {
            let file = name.rsplit('/').next().unwrap_or(name);
            entry["resolved"] =
                format!("https://mecha.invalid/{name}/-/{file}-{version}.tgz").into();
        }
    }
    store(dir, packages.into())
}

fn packages(dir: &Path) -> Result<Map<String, Value>> {
    let lockfile = files::text(&dir.join("package-lock.json"));
    let lockfile = lockfile.and_then(|text| serde_json::from_str::<Value>(&text).ok());
    let packages = lockfile.and_then(|lockfile| lockfile["packages"].as_object().cloned());
    packages.ok_or_else(|| failure("npm's lockfile cannot be read"))
}

fn store(dir: &Path, packages: Value) -> Result<()> {
    let lockfile = json!({"lockfileVersion": 3, "requires": true, "packages": packages});
    files::write(&dir.join("package-lock.json"), lockfile.to_string())
}

/// `None` if the package would lie outside the installation, or be read from this machine.
fn entry(location: &str, package: &PinnedDependency, line: &[Spec<'_>]) -> Option<Value> {
    let PinnedDependency { name, version, hashes, source, scripts, npm, .. } = package;
    let fields = npm.iter().filter(|(name, _)| FIELDS.contains(&name.as_str()));
    let fields = fields.map(|(name, it)| Some((name.clone(), it.to_string().parse().ok()?)));
    let mut entry = Value::Object(fields.collect::<Option<Map<_, _>>>()?);
    if entry.get("link").is_some() {
        let target = source.as_deref().filter(|target| is_inside(target) && is_inside(location))?;
        entry["resolved"] = target.into();
        return Some(entry);
    }
    if let Some(source) = source {
        let Source::Remote(address) = Spec::parse(source).ok()?.source else { return None };
        entry["resolved"] = with_credentials(address, line).into();
    }
    if !hashes.is_empty() && !hashes.iter().any(|hash| spec::is_commit(hash)) {
        entry["integrity"] = hashes.join(" ").into();
    }
    (entry["name"], entry["version"]) = (name.as_str().into(), version.as_str().into());
    entry["hasInstallScript"] = (*scripts).into();
    // A package without either would be the registry's newest.
    let is_fetched = place(location).0.is_some() && source.is_none() && entry["inBundle"] != true;
    let is_exact = spec::is_name(name) && spec::is_exact(version);
    (is_inside(location) && (is_exact || !is_fetched)).then_some(entry)
}

/// A pin's address, with the credentials that the line has for it.
fn with_credentials(address: &str, line: &[Spec<'_>]) -> String {
    let (public, fragment) = address.split_at(address.find('#').unwrap_or(address.len()));
    let own = line.iter().find_map(|spec| match spec.source {
        Source::Remote(own) if spec.name() == public => own.split('#').next(),
        _ => None,
    });
    format!("{}{fragment}", own.unwrap_or(public))
}

/// The location of the package in whose `node_modules` this one is, if it is in one, and its folder.
fn place(location: &str) -> (Option<&str>, &str) {
    match location.rsplit_once("node_modules/") {
        Some((parent, folder)) if spec::is_name(folder) => {
            (Some(parent.trim_end_matches('/')), folder)
        }
        _ => (None, location),
    }
}

fn is_inside(location: &str) -> bool {
    location.starts_with("node_modules/")
        && location.split(['/', '\\']).all(|part| !matches!(part, "" | "." | ".."))
}
