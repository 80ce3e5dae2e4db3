//! Ways in for the fuzz targets. Nothing here fetches or runs.

use mecha_config::McpServerConfig;
use mecha_state::SandboxError;

use super::{Ecosystem, Recipe, npm, python};

/// A package line, taken apart.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Line {
    /// Which package manager installs it.
    pub ecosystem: Ecosystem,
    /// The name that is shown.
    pub name: String,
    /// What to install.
    pub specs: Vec<String>,
    /// The flags that bear on what is installed.
    pub options: Vec<(String, String)>,
    /// The command, if the line names one.
    pub command: Option<String>,
    /// The server's own arguments.
    pub args: Vec<String>,
}

/// One thing to install.
#[derive(Debug)]
pub struct Spec {
    /// The name that is shown.
    pub name: String,
    /// What the package manager is given.
    pub plain: String,
    /// What it is given under a pin.
    pub pinned: String,
}

/// The line, if it is one that is prepared.
pub fn line(server: &McpServerConfig) -> Result<Option<Line>, SandboxError> {
    Ok(super::recognise(server)?.map(|(_, recipe)| {
        let Recipe { ecosystem, name, specs, options, command, args } = recipe;
        Line { ecosystem, name, specs, options, command, args }
    }))
}

/// A specifier, if it is well formed.
pub fn spec(ecosystem: Ecosystem, text: &str, pin: &str) -> Option<Spec> {
    match ecosystem {
        Ecosystem::Npm => npm::fuzzed(text, pin),
        Ecosystem::Python => python::fuzzed(text, pin),
    }
}
