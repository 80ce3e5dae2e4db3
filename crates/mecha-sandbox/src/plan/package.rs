//! The package that a command line names. `mecha-packages` installs it.

use std::ffi::OsString;
use std::path::PathBuf;

use mecha_config::PinnedPackage;
use serde::{Deserialize, Serialize};

/// Which package manager installs a package.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Ecosystem {
    /// npm, for `npx` and its like.
    Npm,
    /// uv, for `uvx` and its like.
    Python,
}

impl Ecosystem {
    /// Its name, which is part of the key of a private home.
    pub fn name(self) -> &'static str {
        match self {
            Self::Npm => "npm",
            Self::Python => "python",
        }
    }
}

/// The package that a server's command line names.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Package {
    /// Which package manager installs it.
    pub ecosystem: Ecosystem,
    /// Its name, without a version.
    pub name: String,
    /// The version in the store. There is none before it is prepared, or for the project's own copy.
    pub version: Option<String>,
    /// Its hash or commit, as its source gave it.
    pub integrity: Option<String>,
    /// Where it is installed in the store.
    #[serde(skip)]
    pub dir: Option<PathBuf>,
    /// The command to run, if the line names one apart from the package.
    #[serde(skip)]
    pub command: Option<String>,
    /// A `PATH` on which its commands come first, unless the user gave one.
    #[serde(skip)]
    pub path: Option<OsString>,
    /// The same as a pin records it, unless it is yet to be fetched.
    #[serde(skip)]
    pub pin: Option<PinnedPackage>,
    /// The venv, if it holds what a `uv run` line was missing. No pin records that.
    #[serde(skip)]
    pub environment: Option<PathBuf>,
    /// Node's compile cache, which lies in `dir`.
    #[serde(skip)]
    pub compile_cache: Option<PathBuf>,
}
