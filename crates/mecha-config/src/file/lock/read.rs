//! A lock's text as pins. An unknown key is an error, since it may be a check that would be lost.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{FORMAT, Lock};
use crate::file::tree::Node;
use crate::file::{Result, syntax};
use crate::{
    ConfigError, Json, Pin, PinnedCode, PinnedDependency, PinnedImage, PinnedPackage, PinnedTool,
    PinnedTree, ToolForm, parse_count,
};

/// Room for the lock's own levels around a tool's definition.
const WRAPPER_DEPTH: usize = 16;

pub(super) fn lock(text: &str) -> Result<Lock> {
    let root = syntax::json(text, Json::MAX_DEPTH + WRAPPER_DEPTH)?;
    let format = required(&root, "format")?;
    let number = format.parse(parse_count)?;
    if number > FORMAT {
        return Err(ConfigError::unsupported(format.line, format!("a lock of format {number}"))
            .with_help("a newer mecha wrote it; upgrade this one"));
    }
    check_keys(&root, &["format", "pins"])?;
    Ok(Lock { configs: map(required(&root, "pins")?, |config| map(config, pin))? })
}

fn pin(node: &Node) -> Result<Pin> {
    check_keys(node, &["package", "image", "grants", "tools", "context"])?;
    Ok(Pin {
        code: PinnedCode {
            package: node.get("package").map(package).transpose()?,
            image: node.get("image").map(image).transpose()?,
        },
        grants: required(node, "grants")?.list(Node::string)?.into_iter().collect(),
        tools: map(required(node, "tools")?, tool)?,
        context: node.get("context").map(|context| map(context, tool)).transpose()?,
    })
}

fn package(node: &Node) -> Result<PinnedPackage> {
    check_keys(node, &["name", "request", "version", "revision", "integrity", "tree"])?;
    let version = optional(node, "version")?;
    Ok(PinnedPackage {
        name: required(node, "name")?.string()?,
        request: required(node, "request")?.string()?,
        revision: optional(node, "revision")?.or_else(|| version.clone()),
        version,
        integrity: optional(node, "integrity")?,
        tree: node.get("tree").map(tree).transpose()?.map(Arc::new),
    })
}

impl PinnedTree {
    /// Reads what it displays.
    pub fn parse(text: &str) -> Option<Self> {
        tree(&syntax::json(text, WRAPPER_DEPTH).ok()?).ok()
    }
}

fn tree(node: &Node) -> Result<PinnedTree> {
    check_keys(node, &["packages", "python"])?;
    let packages = map(required(node, "packages")?, dependency)?;
    Ok(PinnedTree { packages, python: optional(node, "python")? })
}

fn dependency(node: &Node) -> Result<PinnedDependency> {
    check_keys(node, &["name", "version", "hashes", "source", "scripts", "marker", "npm"])?;
    let npm = node.get("npm").map(|npm| map(npm, |field| Ok(field.to_json()))).transpose()?;
    Ok(PinnedDependency {
        name: required(node, "name")?.string()?,
        version: required(node, "version")?.string()?,
        hashes: required(node, "hashes")?.list(Node::string)?,
        source: optional(node, "source")?,
        scripts: node.get("scripts").map(Node::boolean).transpose()?.unwrap_or(false),
        marker: optional(node, "marker")?,
        npm: npm.into_iter().flatten().collect(),
    })
}

fn image(node: &Node) -> Result<PinnedImage> {
    check_keys(node, &["name", "id", "digest"])?;
    Ok(PinnedImage {
        name: required(node, "name")?.string()?,
        id: required(node, "id")?.string()?,
        digest: optional(node, "digest")?,
    })
}

fn tool(node: &Node) -> Result<PinnedTool> {
    check_keys(node, &["definition", "sha256", "optional", "or"])?;
    let other =
        |other: &Node| check_keys(other, &["definition", "sha256"]).and_then(|()| form(other));
    let mut forms = vec![form(node)?];
    forms.extend(node.get("or").map(|others| others.list(other)).transpose()?.unwrap_or_default());
    let optional = node.get("optional").map(Node::boolean).transpose()?.unwrap_or(false);
    Ok(PinnedTool { optional, forms })
}

fn form(node: &Node) -> Result<ToolForm> {
    let definition = required(node, "definition")?;
    definition.fields_with_repeats()?;
    Ok(ToolForm { definition: definition.to_json(), sha256: optional(node, "sha256")? })
}

fn map<T>(node: &Node, read: impl Fn(&Node) -> Result<T>) -> Result<BTreeMap<String, T>> {
    node.fields()?.iter().map(|field| Ok((field.key.clone(), read(field)?))).collect()
}

fn check_keys(node: &Node, keys: &[&str]) -> Result<()> {
    let other = node.fields()?.iter().find(|field| !keys.contains(&field.key.as_str()));
    other.map_or(Ok(()), |other| Err(other.unknown(keys)))
}

fn required<'a>(node: &'a Node, key: &str) -> Result<&'a Node> {
    node.get(key).ok_or_else(|| ConfigError::invalid(node.line, format!("`{key}` is missing")))
}

fn optional(node: &Node, key: &str) -> Result<Option<String>> {
    node.get(key).map(Node::string).transpose()
}
