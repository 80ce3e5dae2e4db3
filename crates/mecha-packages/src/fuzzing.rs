//! Entry points for the fuzz targets. Nothing here fetches or runs.

use mecha_config::McpServerConfig;
use mecha_state::SandboxError;

pub use crate::recipe::Recipe as Line;
use crate::{Ecosystem, npm, python};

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
    Ok(super::recognise(server)?.map(|(_, recipe)| recipe))
}

/// A specifier, if it is well formed.
pub fn spec(ecosystem: Ecosystem, text: &str, pin: &str) -> Option<Spec> {
    match ecosystem {
        Ecosystem::Npm => npm::fuzzed(text, pin),
        Ecosystem::Python => python::fuzzed(text, pin),
    }
}
