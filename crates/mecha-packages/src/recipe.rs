//! What a package line asks for, and what comes of installing it.

use std::path::PathBuf;

use mecha_sandbox::Ecosystem;
use serde::{Deserialize, Serialize};

/// A parsed line such as `npx -y NAME@1 ARG`. It may hold secrets, so only fuzzing gets `Debug`.
#[derive(Clone, PartialEq, Eq)]
#[cfg_attr(fuzzing, derive(Debug))]
#[cfg_attr(not(fuzzing), allow(unreachable_pub))]
pub struct Recipe {
    /// Which package manager installs it.
    pub ecosystem: Ecosystem,
    /// The main package's name, with no version, extras or credentials. For a git or URL source,
    /// that source without its revision. It is shown to people, and keys the private home.
    pub name: String,
    /// What to install, as the user wrote each, the main package first.
    pub specs: Vec<String>,
    /// The flags that affect what is installed, such as `--python` or a registry, each in one
    /// canonical spelling with its value.
    pub options: Vec<(String, String)>,
    /// The command to run, if the line names one apart from the package.
    pub command: Option<String>,
    /// The server's own arguments.
    pub args: Vec<String>,
}

/// An installed package. Its paths are relative to the directory that it was installed in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Installed {
    /// The main package's version.
    pub(crate) version: String,
    /// The version, commit or hash that installs this same package again.
    #[serde(rename = "pin")]
    pub(crate) revision: String,
    /// The main package's hash or commit as its source gave it, where it gave one.
    pub(crate) integrity: Option<String>,
    /// The entry point, or the bare name of a command on `PATH` where the line asks for one.
    pub(crate) program: PathBuf,
    /// The directory of the installation's commands, which goes first on `PATH`.
    pub(crate) bin: PathBuf,
    /// The hash of its tree. An earlier mecha recorded none.
    pub(crate) tree: Option<String>,
}
