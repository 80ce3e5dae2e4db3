//! Pins as a lock's JSON.

use std::collections::BTreeMap;
use std::fmt;

use super::{FORMAT, Lock};
use crate::{
    Json, Pin, PinnedDependency, PinnedImage, PinnedPackage, PinnedTool, PinnedTree, ToolForm,
};

pub(super) fn lock(lock: &Lock) -> Json {
    let configs = lock.configs.iter().filter(|(_, pins)| !pins.is_empty()).map(|(config, pins)| {
        (config, Json::object(pins.iter().map(|(server, one)| (server, pin(one)))))
    });
    Json::object([("format", Json::Number(FORMAT.to_string())), ("pins", Json::object(configs))])
}

/// The pin as a lock holds it.
impl fmt::Display for Pin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        pin(self).fmt(f)
    }
}

/// The tool as a lock holds it.
impl fmt::Display for PinnedTool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        tool(self).fmt(f)
    }
}

/// The tree as a lock holds it.
impl fmt::Display for PinnedTree {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        tree(self).fmt(f)
    }
}

fn pin(Pin { code, grants, tools, context }: &Pin) -> Json {
    let entries = |all: &BTreeMap<String, PinnedTool>| {
        Json::object(all.iter().map(|(name, one)| (name, tool(one))))
    };
    present([
        ("package", code.package.as_ref().map(package)),
        ("image", code.image.as_ref().map(image)),
        ("grants", Some(Json::List(grants.iter().cloned().map(Json::Text).collect()))),
        ("tools", Some(entries(tools))),
        ("context", context.as_ref().map(entries)),
    ])
}

fn package(package: &PinnedPackage) -> Json {
    let PinnedPackage { name, request, version, revision, integrity, tree: all } = package;
    present([
        ("name", text(Some(name))),
        ("request", text(Some(request))),
        ("version", text(version.as_ref())),
        ("revision", text(revision.as_ref().filter(|_| revision != version))),
        ("integrity", text(integrity.as_ref())),
        ("tree", all.as_deref().map(tree)),
    ])
}

fn tree(PinnedTree { packages, python }: &PinnedTree) -> Json {
    let packages = Json::object(packages.iter().map(|(key, one)| (key, dependency(one))));
    present([("packages", Some(packages)), ("python", text(python.as_ref()))])
}

fn dependency(package: &PinnedDependency) -> Json {
    let PinnedDependency { name, version, hashes, source, scripts, marker, npm } = package;
    present([
        ("name", text(Some(name))),
        ("version", text(Some(version))),
        ("hashes", Some(Json::List(hashes.iter().cloned().map(Json::Text).collect()))),
        ("source", text(source.as_ref())),
        ("scripts", scripts.then_some(Json::Flag(true))),
        ("marker", text(marker.as_ref())),
        ("npm", (!npm.is_empty()).then(|| Json::Object(npm.clone()))),
    ])
}

fn image(PinnedImage { name, id, digest }: &PinnedImage) -> Json {
    present([("name", text(Some(name))), ("id", text(Some(id))), ("digest", text(digest.as_ref()))])
}

fn tool(PinnedTool { optional, forms }: &PinnedTool) -> Json {
    let others: Vec<_> = forms.iter().skip(1).map(|other| present(form(other))).collect();
    present(forms.first().into_iter().flat_map(form).chain([
        ("optional", optional.then_some(Json::Flag(true))),
        ("or", (!others.is_empty()).then_some(Json::List(others))),
    ]))
}

fn form(ToolForm { definition, sha256 }: &ToolForm) -> [(&'static str, Option<Json>); 2] {
    [("definition", Some(definition.clone())), ("sha256", text(sha256.as_ref()))]
}

fn text(text: Option<&String>) -> Option<Json> {
    text.cloned().map(Json::Text)
}

fn present(fields: impl IntoIterator<Item = (&'static str, Option<Json>)>) -> Json {
    Json::object(fields.into_iter().filter_map(|(key, value)| Some((key, value?))))
}
