//! Which of an interpreter's arguments name the code that it runs.

/// The interpreters whose command lines are understood.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Language {
    JavaScript,
    Python,
    Shell,
    Java,
    /// Ruby, Perl and PHP: options, then a file.
    Other,
}

/// Code that a command line names.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Code<'a> {
    /// The file that is run.
    Script(&'a str),
    /// A further file that is loaded first.
    Preload(&'a str),
    /// The module after `python -m`.
    Module(&'a str),
    /// The text after `sh -c`.
    Commands(&'a str),
}

/// Options of Node, Bun and Deno whose value is a file to load.
const JS_PRELOADS: &[&str] = &[
    "-r",
    "--require",
    "--import",
    "--loader",
    "--experimental-loader",
    "--preload",
    "--config",
    "--import-map",
    "--tsconfig",
];

/// Their other options that take the next argument as a value.
const JS_VALUED: &[&str] = &[
    "-C",
    "--conditions",
    "--cert",
    "--cwd",
    "--disable-warning",
    "--dns-result-order",
    "--env-file",
    "--env-file-if-exists",
    "--icu-data-dir",
    "--input-type",
    "--inspect-port",
    "--location",
    "--max-http-header-size",
    "--openssl-config",
    "--redirect-warnings",
    "--title",
    "--unhandled-rejections",
    "--watch-path",
];

impl Language {
    /// By the program's name, with any version at its end.
    pub(super) fn of(name: &str) -> Option<Self> {
        let versioned = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        let free_threaded = name.starts_with("python3.") && name.ends_with('t');
        match versioned {
            "node" | "nodejs" | "bun" | "deno" | "tsx" | "ts-node" => Some(Self::JavaScript),
            "python" | "pypy" => Some(Self::Python),
            "sh" | "bash" | "dash" | "ksh" | "zsh" => Some(Self::Shell),
            "java" => Some(Self::Java),
            "ruby" | "perl" | "php" => Some(Self::Other),
            _ => free_threaded.then_some(Self::Python),
        }
    }

    /// The code in `args`. What follows the script belongs to the script, and is never looked at.
    pub(super) fn code(self, args: &[String]) -> Vec<Code<'_>> {
        let (all, args) = (args, args.iter().map(String::as_str));
        match self {
            Self::JavaScript => javascript(args),
            Self::Python => python(all).into_iter().collect(),
            Self::Shell => shell(args).into_iter().collect(),
            Self::Java => {
                args.skip_while(|arg| *arg != "-jar").skip(1).take(1).map(Code::Script).collect()
            }
            Self::Other => other(args).into_iter().collect(),
        }
    }
}

fn javascript<'a>(mut args: impl Iterator<Item = &'a str>) -> Vec<Code<'a>> {
    let path = |arg: &'a str| arg.strip_prefix("file://").unwrap_or(arg);
    let (mut code, mut subcommand) = (Vec::new(), false);
    while let Some(arg) = args.next() {
        let (option, value) = arg.split_once('=').map_or((arg, None), |(o, v)| (o, Some(v)));
        match option {
            "-e" | "--eval" | "-p" | "--print" | "-" => break,
            "run" if !subcommand => subcommand = true,
            _ if JS_PRELOADS.contains(&option) => {
                code.extend(value.or_else(|| args.next()).map(path).map(Code::Preload));
            }
            _ if JS_VALUED.contains(&arg) => _ = args.next(),
            _ if arg.starts_with('-') => {}
            _ => {
                code.push(Code::Script(path(arg)));
                break;
            }
        }
    }
    code
}

/// Python's `-m MODULE` or `-c CODE`.
pub(super) struct PythonMain<'a> {
    /// The argument that holds the option.
    pub(super) at: usize,
    /// The letters before it in a cluster such as `-um`.
    pub(super) flags: &'a str,
    pub(super) letter: &'a str,
    pub(super) value: &'a str,
    /// The arguments after the value.
    pub(super) rest: &'a [String],
}

impl<'a> PythonMain<'a> {
    pub(super) fn of(args: &'a [String]) -> Option<Self> {
        python_start(args)?.ok()
    }
}

fn python(args: &[String]) -> Option<Code<'_>> {
    match python_start(args)? {
        Ok(PythonMain { letter: "m", value, .. }) => Some(Code::Module(value)),
        Ok(_) => None,
        Err(script) => Some(Code::Script(script)),
    }
}

/// The option that ends Python's own arguments, or else the script that does.
fn python_start(args: &[String]) -> Option<Result<PythonMain<'_>, &str>> {
    let mut rest = args;
    loop {
        let at = args.len() - rest.len();
        let arg = rest.split_off_first()?;
        let letters = match arg.strip_prefix('-') {
            None => return Some(Err(arg)),
            Some("") => return None,
            Some("-") => return rest.first().map(|script| Err(script.as_str())),
            Some("-check-hash-based-pycs") => "X",
            Some(long) if long.starts_with('-') => continue,
            Some(letters) => letters,
        };
        // In a cluster such as `-um`, the first letter that takes a value ends it.
        let Some(valued) = letters.find(['c', 'm', 'W', 'X']) else { continue };
        let (flags, option) = letters.split_at(valued);
        let (letter, attached) = option.split_at(1);
        let value = if attached.is_empty() { rest.split_off_first()? } else { attached };
        if matches!(letter, "c" | "m") {
            return Some(Ok(PythonMain { at, flags, letter, value, rest }));
        }
    }
}

fn shell<'a>(mut args: impl Iterator<Item = &'a str>) -> Option<Code<'a>> {
    let mut is_inline = false;
    loop {
        let arg = args.next()?;
        match arg.strip_prefix(['-', '+']) {
            None if is_inline => return Some(Code::Commands(arg)),
            None => return Some(Code::Script(arg)),
            Some("-rcfile" | "-init-file") => _ = args.next(),
            Some(long) if long.starts_with('-') => {}
            Some(letters) if letters.contains('s') => return None,
            Some(letters) => {
                is_inline |= letters.contains('c');
                if letters.ends_with(['o', 'O']) {
                    args.next();
                }
            }
        }
    }
}

fn other<'a>(mut args: impl Iterator<Item = &'a str>) -> Option<Code<'a>> {
    loop {
        match args.next()? {
            "-I" | "-d" | "-r" | "-C" | "-c" => _ = args.next(),
            arg if !arg.starts_with('-') => return Some(Code::Script(arg)),
            inline if inline.ends_with(['e', 'E']) && !inline.starts_with("--") => return None,
            _ => {}
        }
    }
}

/// How many `-S` of one `env` line are expanded. Each reads the rest of the line again.
const MAX_SPLITS: usize = 8;

/// The command that `env` would run, with its arguments.
pub(super) fn behind_env(args: &[String]) -> Vec<String> {
    let mut rest: std::collections::VecDeque<String> = args.iter().cloned().collect();
    let mut splits = 0..MAX_SPLITS;
    while let Some(arg) = rest.pop_front() {
        if let Some(text) = arg.strip_prefix("-S").or(arg.strip_prefix("--split-string="))
            && splits.next().is_some()
        {
            let text =
                if text.is_empty() { rest.pop_front().unwrap_or_default() } else { text.into() };
            let words = super::shell::commands(&text).into_iter().flatten();
            rest = words.chain(rest).collect();
        } else if matches!(arg.as_str(), "-u" | "--unset" | "-C" | "--chdir") {
            rest.pop_front();
        } else if !arg.starts_with('-') && !arg.contains('=') {
            return [arg].into_iter().chain(rest).collect();
        }
    }
    Vec::new()
}
