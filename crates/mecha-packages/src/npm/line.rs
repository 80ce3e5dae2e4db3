//! Parses the command lines of `npx`, `npm exec`, `pnpm dlx`, `yarn dlx` and `bunx`.

use std::collections::BTreeMap;

use mecha_state::SandboxError;

use super::spec::{Source, Spec};
use crate::{Ecosystem, Recipe, Result};

/// The option of a line that may only use the project's own copy.
pub(super) const NO_INSTALL: &str = "no-install";

/// Flags about prompts, output and caches, which do not affect what is installed.
const IGNORED: [&str; 17] = [
    "-y",
    "--yes",
    "-q",
    "--quiet",
    "-s",
    "--silent",
    "--verbose",
    "--offline",
    "--prefer-offline",
    "--prefer-online",
    "--ignore-existing",
    "--no-audit",
    "--no-fund",
    "--no-progress",
    "--no-color",
    "--no-update-notifier",
    "--no-cache",
];
const IGNORED_WITH_VALUE: [&str; 3] = ["--loglevel", "--reporter", "--cache"];
/// Flags that are npm's settings of the same name. A line may come from a project's config, so
/// none of them names a file, a proxy or a certificate.
const SWITCHES: [&str; 4] = [
    "--ignore-scripts",
    "--legacy-peer-deps",
    "--strict-allow-scripts",
    "--dangerously-allow-all-scripts",
];
const SETTINGS: [&str; 7] = [
    "--registry",
    "--before",
    "--min-release-age",
    "--allow-git",
    "--allow-remote",
    "--allow-file",
    "--allow-directory",
];
/// npm's flag and pnpm's. Each adds to the packages whose install scripts may run.
const ALLOW_SCRIPTS: [&str; 2] = ["--allow-scripts", "--allow-build"];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Runner {
    /// `npx` and `bunx`.
    Npx,
    /// It reads flags as far as `--`, even after the package, and its `-p` is another flag.
    NpmExec,
    /// It never uses the project's own copy.
    Dlx,
}

/// The recipe of a line, or `None` if it is not one of ours. `program` is the command's file name.
pub(crate) fn recognise(program: &str, args: &[String]) -> Result<Option<Recipe>> {
    let (runner, subcommands): (_, &[&str]) = match program {
        "npx" | "bunx" => (Runner::Npx, &[]),
        "pnpx" => (Runner::Dlx, &[]),
        "npm" => (Runner::NpmExec, &["exec", "x"]),
        "pnpm" | "yarn" => (Runner::Dlx, &["dlx"]),
        "bun" => (Runner::Npx, &["x"]),
        _ => return Ok(None),
    };
    let mut words: Vec<&str> = args.iter().map(String::as_str).collect();
    if !subcommands.is_empty() {
        match first_operand(&words).filter(|&at| subcommands.contains(&words[at])) {
            Some(at) => words.remove(at),
            None => return Ok(None),
        };
    }
    Line::read(runner, &words)?.recipe().map(Some)
}

fn first_operand(words: &[&str]) -> Option<usize> {
    let mut at = 0;
    while words.get(at)?.starts_with('-') {
        at += 1 + usize::from(takes_value(words[at]));
    }
    Some(at)
}

fn takes_value(flag: &str) -> bool {
    let lists = [&["-p", "--package"][..], &IGNORED_WITH_VALUE, &ALLOW_SCRIPTS];
    lists.iter().any(|list| list.contains(&flag)) || is_setting(flag)
}

fn is_setting(flag: &str) -> bool {
    let is_scope =
        |scope: &str| scope.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
    let scope = flag.strip_prefix("--@").and_then(|rest| rest.strip_suffix(":registry"));
    SETTINGS.contains(&flag) || scope.is_some_and(is_scope)
}

struct Line<'a> {
    runner: Runner,
    packages: Vec<&'a str>,
    options: BTreeMap<&'a str, String>,
    /// The package or command, and then its arguments.
    operands: Vec<&'a str>,
}

impl<'a> Line<'a> {
    fn read(runner: Runner, words: &[&'a str]) -> Result<Self> {
        let mut line =
            Self { runner, packages: Vec::new(), options: BTreeMap::new(), operands: Vec::new() };
        let mut words = words.iter().copied();
        while let Some(word) = words.next().filter(|&word| word != "--") {
            if word.starts_with('-') {
                line.flag(word, &mut words)?;
            } else {
                line.operands.push(word);
                if runner != Runner::NpmExec {
                    break;
                }
            }
        }
        line.operands.extend(words);
        Ok(line)
    }

    fn flag(&mut self, word: &'a str, rest: &mut impl Iterator<Item = &'a str>) -> Result<()> {
        let (flag, attached) = word.split_once('=').map_or((word, None), |(a, b)| (a, Some(b)));
        let mut value = || {
            attached.or_else(|| rest.next()).filter(|value| !value.is_empty()).ok_or_else(|| {
                SandboxError::policy(format!("{flag} has no value"))
                    .with_help("give it one, or leave it out")
            })
        };
        match (flag, attached) {
            ("--package", _) => self.packages.push(value()?),
            ("-p", _) if self.runner != Runner::NpmExec => self.packages.push(value()?),
            ("--no" | "--no-install" | "--no-yes", None) | ("-y" | "--yes", Some("false")) => {
                self.options.insert(NO_INSTALL, "true".into());
            }
            (_, None | Some("true" | "false")) if IGNORED.contains(&flag) => {}
            (_, None | Some("true" | "false")) if SWITCHES.contains(&flag) => {
                self.options.insert(&flag[2..], attached.unwrap_or("true").into());
            }
            _ if IGNORED_WITH_VALUE.contains(&flag) => drop(value()?),
            _ if is_setting(flag) => drop(self.options.insert(&flag[2..], value()?.into())),
            _ if ALLOW_SCRIPTS.contains(&flag) => {
                let list = self.options.entry("allow-scripts").or_default();
                list.extend([if list.is_empty() { "" } else { "," }, value()?]);
            }
            _ => return Err(self.refusal(flag)),
        }
        Ok(())
    }

    fn refusal(&self, flag: &str) -> SandboxError {
        // Anything but a plain long flag or one letter may have a value attached, perhaps a secret.
        let is_plain = flag.chars().all(|c| c.is_ascii_lowercase() || c == '-');
        let is_name = is_plain && (flag.len() == 2 || flag.starts_with("--"));
        let shown = if is_name { flag } else { "one of its flags" };
        SandboxError::policy(format!("the line cannot be prepared with {shown}")).with_help(match flag {
            "-c" | "--call" | "--shell-mode" => "name the command itself: `npx --package PACKAGE COMMAND ARGS`",
            "--node-options" | "--node-arg" => "set NODE_OPTIONS in the server's environment",
            "--bun" | "-b" => "install the package, and give `bun` its entry point",
            _ if self.runner == Runner::NpmExec => {
                "put `--` before the server's own flags, or install the package and name its entry point"
            }
            _ => "leave it out, or install the package and name its entry point",
        })
    }

    fn recipe(self) -> Result<Recipe> {
        let Some((&first, args)) = self.operands.split_first() else {
            return Err(SandboxError::policy("the line names nothing to run").with_help(
                "name a package, as in `npx -y PACKAGE`, or a command after `--package PACKAGE`",
            ));
        };
        let command = (!self.packages.is_empty()).then_some(first);
        let is_bare = |command: &str| {
            !command.contains('/')
                && !command.starts_with('-')
                && !matches!(command, "" | "." | "..")
        };
        if !command.is_none_or(is_bare) {
            return Err(SandboxError::policy("the command after --package is not a bare name")
                .with_help(
                    "name one of the package's commands, or an interpreter such as `node`",
                ));
        }
        let packages = if command.is_some() { self.packages } else { vec![first] };
        let (mut name, mut specs) = (None, Vec::new());
        for text in packages {
            let spec = Spec::parse(text)?;
            name.get_or_insert_with(|| spec.name());
            let is_bare = matches!(spec.source, Source::Registry { wanted: "", .. });
            // With a tag, the project's own copy is not used, as for npx.
            specs.push(if is_bare && self.runner == Runner::Dlx {
                spec.pinned("latest")
            } else {
                text.to_owned()
            });
        }
        let options = self.options.into_iter().map(|(key, value)| (key.into(), value));
        Ok(Recipe {
            ecosystem: Ecosystem::Npm,
            name: name.unwrap_or_default(),
            specs,
            options: options.collect(),
            command: command.map(str::to_owned),
            args: args.iter().map(|&arg| arg.to_owned()).collect(),
        })
    }
}
