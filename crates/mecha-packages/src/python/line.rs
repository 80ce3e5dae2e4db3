//! Parses the command lines of `uvx`, `uv tool run` and `pipx run`.

use mecha_state::SandboxError;

use super::spec::{self, Spec, SpecError};
use crate::{Ecosystem, Recipe, Result};

/// The option that marks a line whose user keeps their index in pip's settings.
pub(super) const PIPX: &str = "pipx";

const INSTALL_HELP: &str = "install the server into a venv yourself (`uv tool install`, `pipx install`), \
                       and give its command in place of this line";

/// What a flag means. The first of its spellings is the canonical one.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    From,
    With,
    PipArgs,
    /// Affects what is installed, and has a value.
    Setting,
    /// The same, with a URL for its value.
    Index,
    /// The same, with no value.
    Switch,
    Ignored,
    IgnoredWithValue,
    /// Reads the user's files, which no installation sees.
    Local,
}

type Flags = &'static [(Kind, &'static str)];

const UV: Flags = &[
    (Kind::From, "--from"),
    (Kind::With, "--with -w"),
    (Kind::Setting, "--python -p"),
    (Kind::Setting, "--prerelease"),
    (Kind::Setting, "--resolution"),
    (Kind::Setting, "--exclude-newer"),
    (Kind::Setting, "--index-strategy"),
    (Kind::Setting, "--fork-strategy"),
    (Kind::Setting, "--tls-ca-store"),
    (Kind::Setting, "--torch-backend"),
    (Kind::Setting, "--python-preference"),
    (Kind::Setting, "--allow-insecure-host --trusted-host"),
    (Kind::Setting, "--no-binary-package"),
    (Kind::Setting, "--no-build-package"),
    (Kind::Index, "--index"),
    (Kind::Index, "--default-index --index-url -i"),
    (Kind::Index, "--extra-index-url"),
    (Kind::Index, "--find-links -f"),
    (Kind::Switch, "--pre"),
    (Kind::Switch, "--no-index"),
    (Kind::Switch, "--no-build"),
    (Kind::Switch, "--no-sources"),
    (Kind::Switch, "--no-config"),
    (Kind::Switch, "--offline"),
    (Kind::Switch, "--system-certs --native-tls"),
    (Kind::Switch, "--managed-python"),
    (Kind::Switch, "--no-managed-python"),
    (Kind::Switch, "--no-python-downloads"),
    (Kind::Ignored, "--quiet -q -qq --verbose -v -vv -vvv --no-progress --isolated --no-env-file"),
    (Kind::Ignored, "--refresh --reinstall --force-reinstall --upgrade -U --no-cache -n"),
    (Kind::Ignored, "--no-cache-dir --compile-bytecode --preview"),
    (Kind::IgnoredWithValue, "--color --cache-dir --link-mode"),
    (Kind::IgnoredWithValue, "--refresh-package --reinstall-package --upgrade-package -P"),
    (Kind::Local, "--with-requirements --with-editable --constraints --constraint -c --overrides"),
    (Kind::Local, "--build-constraints -b --env-file --directory --project --config-file"),
];

const PIPX_RUN: Flags = &[
    (Kind::From, "--spec"),
    (Kind::With, "--with"),
    (Kind::PipArgs, "--pip-args"),
    (Kind::Setting, "--python"),
    (Kind::Index, "--default-index --index-url -i"),
    (Kind::Ignored, "--quiet -q -qq --verbose -v -vv --no-cache --fetch-missing-python"),
    (Kind::IgnoredWithValue, "--backend"),
    (Kind::Local, "--path --editable -e --pypackages --system-site-packages"),
];

const PIP: Flags = &[
    (Kind::Setting, "--allow-insecure-host --trusted-host"),
    (Kind::Index, "--default-index --index-url -i"),
    (Kind::Index, "--extra-index-url"),
    (Kind::Index, "--find-links -f"),
    (Kind::Switch, "--pre"),
    (Kind::Switch, "--no-index"),
    (Kind::Ignored, "--quiet -q --no-cache-dir --upgrade -U --force-reinstall --prefer-binary"),
];

/// The flags that have been parsed so far.
#[derive(Default)]
struct ParsedFlags {
    from: Option<String>,
    with: Vec<String>,
    options: Options,
}

type Options = Vec<(String, String)>;

pub(super) fn recognise(program: &str, args: &[String]) -> Result<Option<Recipe>> {
    let (flags, subcommand): (_, &[&str]) = match program {
        "uvx" => (UV, &[]),
        "uv" => (UV, &["tool", "run"]),
        "pipx" => (PIPX_RUN, &["run"]),
        _ => return Ok(None),
    };
    let (mut parsed, mut rest) = (ParsedFlags::default(), args);
    for word in subcommand {
        match parsed.read(flags, rest) {
            Ok([first, others @ ..]) if first == word => rest = others,
            Err(error) if args.windows(subcommand.len()).any(|words| words == subcommand) => {
                return Err(error);
            }
            _ => return Ok(None),
        }
    }
    if program == "pipx" {
        parsed.options.push((PIPX.into(), String::new()));
    }
    let Some((target, args)) = parsed.read(flags, rest)?.split_first() else {
        return Err(refusal("the line names no package"));
    };
    // pipx removes this `--` even after the package.
    let skipped = usize::from(program == "pipx" && args.first().is_some_and(|arg| arg == "--"));
    parsed.into_recipe(target, &args[skipped..]).map(Some)
}

/// The packages and the options among the flags of `uv run`. Its other flags are about the project.
pub(super) fn of_uv_run(flags: &[(String, String)]) -> Result<(Vec<String>, Options)> {
    let mut parsed = ParsedFlags::default();
    for (flag, value) in flags {
        if let Ok((kind, canonical, _, None)) = look_up(UV, flag) {
            parsed.record(kind, canonical, value)?;
        }
    }
    parsed.with.iter().try_for_each(|with| parse(with).map(drop))?;
    Ok((parsed.with, parsed.options))
}

impl ParsedFlags {
    /// Reads the flags at the start of `words`, and returns what follows them.
    fn read<'w>(&mut self, flags: Flags, mut words: &'w [String]) -> Result<&'w [String]> {
        while let [word, rest @ ..] = words
            && word.starts_with('-')
        {
            words = rest;
            if word == "--" {
                break;
            }
            let (kind, canonical, flag, attached) = look_up(flags, word)?;
            let value = match (kind, attached, words) {
                (Kind::Local, ..) => {
                    return Err(refusal(&format!(
                        "{flag} needs your files, which an installation cannot see"
                    )));
                }
                (Kind::Switch | Kind::Ignored, None, _) => "",
                (Kind::Switch | Kind::Ignored, Some(_), _) => {
                    return Err(refusal(&format!("{flag} takes no value")));
                }
                (_, Some(value), _) => value,
                (_, None, [value, rest @ ..]) => {
                    words = rest;
                    value
                }
                (_, None, []) => return Err(refusal(&format!("{flag} needs a value"))),
            };
            self.record(kind, canonical, value)?;
        }
        Ok(words)
    }

    fn record(&mut self, kind: Kind, flag: &str, value: &str) -> Result<()> {
        match kind {
            Kind::From => self.from = Some(value.into()),
            Kind::With => self.with.extend(split_at_commas(value)),
            Kind::PipArgs => {
                let words =
                    value.split_whitespace().map(|word| word.trim_matches(['"', '\'']).into());
                if !self.read(PIP, &words.collect::<Vec<_>>())?.is_empty() {
                    return Err(refusal("--pip-args holds more than flags"));
                }
            }
            Kind::Index if !value.contains("http://") && !value.contains("https://") => {
                return Err(refusal(&format!("{flag} names something other than an HTTP URL")));
            }
            Kind::Setting
                if flag == "--python" && value.contains('/') && !value.starts_with('/') =>
            {
                return Err(SandboxError::policy("--python names a relative path")
                    .with_help("give a version, or the interpreter's full path"));
            }
            Kind::Setting | Kind::Index | Kind::Switch => {
                self.options.push((flag.into(), value.into()))
            }
            Kind::Ignored | Kind::IgnoredWithValue | Kind::Local => {}
        }
        Ok(())
    }

    fn into_recipe(mut self, target: &str, args: &[String]) -> Result<Recipe> {
        let (word, version) = target.split_once('@').unwrap_or((target, ""));
        let is_python = word
            .strip_prefix("python")
            .is_some_and(|version| version.chars().all(|c| c.is_ascii_digit() || c == '.'));
        let (main, command) = match self.from {
            Some(_) if !spec::is_name(word) || !matches!(version, "" | "latest") => {
                return Err(SandboxError::policy(
                    "what follows the package is not a command's name",
                )
                .with_help("put versions and extras in --from or --spec"));
            }
            Some(from) => (from, Some(word.to_owned())),
            None if is_python && self.with.is_empty() => {
                return Err(SandboxError::policy("the line runs Python with no package")
                    .with_help("give `python3` itself as the command"));
            }
            None if is_python => {
                let version =
                    [version, &word["python".len()..]].into_iter().find(|v| spec::is_version(v));
                self.options.extend(version.map(|version| ("--python".into(), version.into())));
                (self.with.remove(0), Some("python".into()))
            }
            None if target.ends_with(".py") => {
                return Err(refusal("the line runs a script, not a package"));
            }
            None => (target.to_owned(), None),
        };
        let name = parse(&main)?.identity();
        self.with.iter().try_for_each(|with| parse(with).map(drop))?;
        Ok(Recipe {
            ecosystem: Ecosystem::Python,
            name,
            specs: [main].into_iter().chain(self.with).collect(),
            options: self.options,
            command,
            args: args.to_vec(),
        })
    }
}

/// A flag's kind, its canonical and given spellings, and the value that is attached to it.
fn look_up(flags: Flags, word: &str) -> Result<(Kind, &'static str, &str, Option<&str>)> {
    let long = word.split_once('=').map_or((word, None), |(flag, value)| (flag, Some(value)));
    let short = word.split_at_checked(2).map(|(flag, value)| (flag, Some(value)));
    let known = [long].into_iter().chain(short).find_map(|(flag, value)| {
        let (kind, names) =
            flags.iter().find(|(_, names)| names.split(' ').any(|name| name == flag))?;
        Some((*kind, names.split(' ').next()?, flag, value))
    });
    known.ok_or_else(|| {
        // What follows a short flag, or is no flag's name, may be a value.
        let is_plain =
            long.0.starts_with("--") && long.0.chars().all(|c| c.is_ascii_lowercase() || c == '-');
        let flag: String = long.0.chars().take(if is_plain { 40 } else { 2 }).collect();
        refusal(&format!("the flag {flag:?} is not one that can be prepared"))
    })
}

/// `a,b[x,y]>=1,<2` is two packages.
fn split_at_commas(list: &str) -> Vec<String> {
    let mut specs: Vec<String> = Vec::new();
    for part in list.split(',') {
        let is_version = part.trim_start().starts_with(['<', '>', '=', '!', '~']);
        match specs.last_mut() {
            Some(last) if is_version || last.rfind('[') > last.rfind(']') => {
                last.extend([",", part])
            }
            _ => specs.push(part.trim().into()),
        }
    }
    specs
}

pub(super) fn parse(text: &str) -> Result<Spec> {
    Spec::parse(text).map_err(|unusable| match unusable {
        SpecError::Local => refusal("a package is a local path, which an installation cannot see"),
        SpecError::Scheme => {
            SandboxError::policy("a package's URL is not HTTP, and an installation has no SSH keys")
                .with_help(format!("use git+https://, with a token in ~/.netrc; or {INSTALL_HELP}"))
        }
        SpecError::Malformed => SandboxError::policy("a package is not written as a requirement")
            .with_help(
                "write NAME, NAME@VERSION, NAME[EXTRA]==VERSION or git+https://HOST/PATH@REVISION",
            ),
    })
}

fn refusal(cause: &str) -> SandboxError {
    SandboxError::policy(cause).with_help(INSTALL_HELP)
}
