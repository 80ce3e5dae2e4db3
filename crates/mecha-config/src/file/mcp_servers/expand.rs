//! `${VAR}`, `${VAR:-default}` and `${env:VAR}`. A bare `$VAR` is text.

use std::collections::{BTreeMap, BTreeSet};

use super::dialect;
use crate::ConfigError;
use crate::file::Result;
use crate::file::tree::{Node, Value};

/// Bounds one value, which a file could otherwise multiply by naming a long variable many times.
/// No system passes a longer argument or variable to a program.
const LONGEST_EXPANSION: usize = 2 << 20;

/// Expands one entry's values, and remembers the host variables that went into them.
pub(super) struct Expander<'a> {
    /// `None` where values are to be taken literally.
    variables: Option<&'a BTreeMap<String, String>>,
    used: BTreeSet<String>,
}

impl<'a> Expander<'a> {
    pub(super) fn new(variables: Option<&'a BTreeMap<String, String>>) -> Self {
        Self { variables, used: BTreeSet::new() }
    }

    pub(super) fn into_used(self) -> Vec<String> {
        self.used.into_iter().collect()
    }

    pub(super) fn is_literal(&self) -> bool {
        self.variables.is_none()
    }

    /// The `NAME` of `{"env": "NAME"}`, which must be set and allowed, or `None` if this is no object.
    pub(super) fn host_reference(&self, node: &Node) -> Result<Option<String>> {
        match (node.host_reference()?, self.variables) {
            (Some(name), Some(set)) if !set.contains_key(&name) => Err(unset(node, &name)),
            (Some(_), None) => {
                Err(node.invalid("names a host variable, which `credentialSource` forbids"))
            }
            (name, _) => Ok(name),
        }
    }

    /// A string, expanded; or a number or boolean, as it was written.
    pub(super) fn scalar(&mut self, node: &Node) -> Result<String> {
        match &node.value {
            Value::Number(number) => Ok(number.clone()),
            Value::Flag(flag) => Ok(flag.to_string()),
            _ => self.text(node),
        }
    }

    /// A string, expanded once: what a variable holds is not expanded again.
    pub(super) fn text(&mut self, node: &Node) -> Result<String> {
        let mut rest = node.text()?;
        let Some(variables) = self.variables else { return Ok(rest.to_owned()) };
        let mut expanded = String::new();
        while let Some((before, after)) = rest.split_once("${")
            && let Some((inside, after)) = after.split_once('}')
        {
            expanded.push_str(before);
            match self.reference(inside, variables, node)? {
                Some(value) => expanded.push_str(value),
                None => expanded.extend(["${", inside, "}"]),
            }
            if expanded.len() > LONGEST_EXPANSION {
                return Err(node.invalid("expands to more than a program can be given"));
            }
            rest = after;
        }
        Ok(expanded + rest)
    }

    /// What `${inside}` stands for, or `None` if it is no reference, as a shell script's `${1}`.
    fn reference<'v>(
        &mut self,
        inside: &'v str,
        variables: &'v BTreeMap<String, String>,
        node: &Node,
    ) -> Result<Option<&'v str>> {
        if let Some(name) = dialect::editor_placeholder(inside) {
            let more = if name.ends_with(':') { "..." } else { "" };
            let feature = format!("an editor's `${{{name}{more}}}`, in {},", node.name());
            return Err(ConfigError::unsupported(node.line, feature)
                .with_help("write the value itself, or name a host variable as `${VAR}`"));
        }
        if inside.contains("${") {
            return Err(node.invalid("has one `${...}` inside another"));
        }
        let (name, default) = match inside.split_once(":-") {
            Some((name, default)) => (name, Some(default)),
            None => (inside, None),
        };
        let name = name.strip_prefix("env:").unwrap_or(name);
        if !is_identifier(name) {
            return Ok(None);
        }
        match (variables.get(name), default) {
            (Some(value), default) if default.is_none() || !value.is_empty() => {
                self.used.insert(name.to_owned());
                Ok(Some(value))
            }
            (_, Some(default)) => Ok(Some(default)),
            (_, None) => Err(unset(node, name)
                .with_help(format!("set it, or give a default as in `${{{name}:-default}}`"))),
        }
    }
}

fn unset(node: &Node, variable: &str) -> ConfigError {
    node.invalid(format_args!("needs the variable {}, which is not set", variable.escape_debug()))
}

fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}
