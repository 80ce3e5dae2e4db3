//! The axes of the matrix, and the command line of each SDK's programs.

use std::os::unix::fs::symlink;
use std::path::PathBuf;

use mecha_tests::{Scene, peers};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Sdk {
    Python,
    OldPython,
    TypeScript,
    Rmcp,
}

#[derive(Clone, Copy)]
pub(crate) struct Era {
    pub(crate) name: &'static str,
    pub(crate) revision: &'static str,
}

pub(crate) const LEGACY: Era = Era { name: "legacy", revision: "2025-11-25" };
pub(crate) const MODERN: Era = Era { name: "modern", revision: "2026-07-28" };

#[derive(Clone, Copy)]
pub(crate) struct Transport {
    pub(crate) name: &'static str,
    /// The path of its endpoint, if it has one.
    pub(crate) path: Option<&'static str>,
}

pub(crate) const STDIO: Transport = Transport { name: "stdio", path: None };
pub(crate) const HTTP: Transport = Transport { name: "http", path: Some("/mcp") };
pub(crate) const SSE: Transport = Transport { name: "sse", path: Some("/sse") };

const SCRIPTS: &[(&str, &str)] = &[
    ("client.mjs", include_str!("client.mjs")),
    ("client.py", include_str!("client.py")),
    ("listen.py", include_str!("listen.py")),
    ("old_server.py", include_str!("old_server.py")),
    ("server.mjs", include_str!("server.mjs")),
    ("server.py", include_str!("server.py")),
];

impl Sdk {
    /// Puts the program for `role` into the workspace, and returns its command line.
    pub(crate) fn line(
        self,
        scene: &Scene,
        role: &str,
        era: Era,
        transport: Transport,
    ) -> Option<Vec<String>> {
        let (program, first) = match self {
            Self::Python => (peers::venv()?.join("bin/python"), format!("{role}.py")),
            Self::OldPython => (peers::old_venv()?.join("bin/python"), format!("old_{role}.py")),
            Self::TypeScript => (peers::node()?, format!("{role}.mjs")),
            Self::Rmcp => (peers::rmcp()?, role.to_owned()),
        };
        for (name, text) in SCRIPTS {
            scene.write(name, text);
        }
        if let Some(modules) = self.libraries()?.first() {
            symlink(modules, scene.workspace.join("node_modules")).unwrap();
        }
        Some(vec![program.display().to_string(), first, era.name.into(), transport.name.into()])
    }

    /// What a confined server needs besides its runtime and the workspace.
    pub(crate) fn libraries(self) -> Option<Vec<PathBuf>> {
        Some(if self == Self::TypeScript { vec![peers::node_modules()?] } else { Vec::new() })
    }
}

impl Era {
    /// What `greet` answers in this era, once it has reached the user.
    pub(crate) fn greeting(self) -> String {
        format!("Grüß dich, Ada, in {}", self.revision)
    }
}
