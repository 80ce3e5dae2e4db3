//! The flags of `protect`, and those that it writes into a client's entry.

use std::path::{Path, PathBuf};

use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use mecha::config::{Dialect, McpServerConfig};

use crate::failure::Failure;

#[derive(Args, Default)]
pub(crate) struct ProtectFlags {
    /// Clients' config files [default: those of the installed clients, and of this project]
    #[arg(value_name = "FILE")]
    pub(crate) files: Vec<PathBuf>,
    /// Print the grants and the diff; start nothing and write nothing
    #[arg(long)]
    pub(crate) dry_run: bool,
    /// Put the entries back as they were, and keep other edits
    #[arg(long)]
    pub(crate) undo: bool,
    /// Pin each server at its first use
    #[arg(long, conflicts_with = "undo")]
    pub(crate) pin: bool,
    /// Do not ask, even for the grants that a project's file wants
    #[arg(long, short)]
    pub(crate) yes: bool,
    /// Give the reason for each grant
    #[arg(long, short)]
    pub(crate) verbose: bool,
    /// The format of the files [default: detected]
    #[arg(long, value_name = "CLIENT", requires = "files")]
    pub(crate) dialect: Option<Dialect>,
}

// Which entry of which client's file a command stands for.
#[derive(Args)]
pub(crate) struct EntryFlags {
    /// Written by `protect`: CMD is this entry of the `--origin` file, and gets its private home
    #[arg(long, value_name = "NAME", requires_all = ["origin", "command"], conflicts_with_all = ["name", "config", "url"],
        value_parser = NonEmptyStringValueParser::new())]
    entry: Option<String>,
    /// The config file of NAME, if several servers have that name. With `--entry`, a relative FILE
    /// is looked for in and above the working directory, and relative paths start there
    #[arg(long, value_name = "FILE")]
    origin: Option<PathBuf>,
    /// With `--entry`, look for the `--origin` file from this directory
    #[arg(long, value_name = "DIR", requires = "entry")]
    project: Option<PathBuf>,
}

impl EntryFlags {
    pub(crate) fn is_given(&self) -> bool {
        self.entry.is_some()
    }

    pub(crate) fn origin(&self) -> Option<&Path> {
        self.origin.as_deref()
    }

    /// Where relative paths start: in the entry's project if its `--origin` is one, and else `here`.
    pub(crate) fn base(&self, here: &Path) -> Result<PathBuf, Failure> {
        let (name, origin) = match (&self.entry, &self.origin) {
            (Some(name), Some(origin)) if origin.is_relative() => (name, origin),
            (None, Some(_)) => {
                return Err(Failure::usage(
                    "`--origin` needs `--entry`, or a NAME with no other TARGET",
                ));
            }
            _ => return Ok(here.to_owned()),
        };
        let given =
            self.project.as_ref().and_then(|project| here.join(project).canonicalize().ok());
        let start = given.as_deref().unwrap_or(here);
        let beside = || start.join(origin).exists().then(|| start.to_owned());
        mecha_adopt::project_of_entry(name, origin, start).or_else(beside).ok_or_else(|| {
            let (origin, start) = (origin.display(), start.display());
            Failure::usage(format!("no {origin} in or above {start} has the entry {name:?}"))
                .with_help("start the client in its project, or give `--origin` an absolute path")
        })
    }

    /// Gives a bare command the entry's name and file.
    pub(crate) fn identify(&self, server: &mut McpServerConfig, base: &Path) {
        let (Some(name), Some(origin)) = (&self.entry, &self.origin) else { return };
        name.clone_into(&mut server.name);
        server.name_is_prefix_only = false;
        server.origin = Some(base.join(origin));
    }

    /// An entry's `~` was written for the user's home, and inside it would mean the private one.
    pub(crate) fn expand_home(&self, server: &mut McpServerConfig) {
        if self.entry.is_none() {
            return;
        }
        for arg in &mut server.args {
            let start = arg.find('=').filter(|_| arg.starts_with('-')).map_or(0, |at| at + 1);
            if let Some(path) = in_home(&arg[start..]) {
                arg.replace_range(start.., &path);
            }
        }
        for name in &server.env_passthrough {
            let path = std::env::var(name).ok().and_then(|value| in_home(&value));
            server.env.extend(path.map(|path| (name.clone(), path)));
        }
    }
}

fn in_home(word: &str) -> Option<String> {
    let rest = word.strip_prefix('~').filter(|rest| rest.is_empty() || rest.starts_with('/'))?;
    Some(std::env::var("HOME").ok()? + rest)
}
