//! The line behind `env`, `sh -c` and `bash -c`.
//!
//! The wrapper still runs, inside the sandbox, so its variables, `cd` and redirections mean what
//! they always do. Only the start of the line behind it is ever replaced.

use std::path::{Path, PathBuf};

use crate::interpreter::{Code, Language};
use crate::read;
use crate::shell::{self, Word, quote};

/// The programs that fetch a package and run it.
const RUNNERS: [&str; 4] = ["npx", "uvx", "bunx", "pnpx"];
/// Those that do so with one of `SUBCOMMANDS`.
const MANAGERS: [&str; 6] = ["npm", "pnpm", "yarn", "bun", "uv", "pipx"];
const SUBCOMMANDS: [&str; 4] = ["exec", "x", "dlx", "tool"];
/// A variable of npm's, uv's or pip's with one of these in its name says where packages come from.
const SOURCES: [&str; 5] = ["REGISTRY", "INDEX", "FIND_LINKS", "USERCONFIG", "CONFIG_FILE"];

/// A command line that is behind a wrapper.
pub struct Wrapped {
    /// The program and its arguments. What a shell would expand, such as `$X`, is as it was written.
    pub words: Vec<String>,
    /// Where the wrapper changes to, perhaps relatively, unless only the shell can tell.
    pub directory: Option<PathBuf>,
    /// The `PATH` that the wrapper sets, as it was written.
    pub path: Option<String>,
    /// The wrapper sets a registry or an index, without which a name may be a stranger's package.
    pub sets_source: bool,
    /// The wrapper may drop the `PATH` that it is given, as a login shell does.
    resets_path: bool,
    outer: Vec<String>,
    /// The word of `outer` that is the program, or the shell's text.
    at: usize,
    /// `words` as they are in that text.
    in_text: Vec<Word>,
}

/// The line behind the wrappers that `line` starts with, if there are any. Of several commands in
/// a shell's text, it is the last that runs a package manager, or else the last.
pub fn behind_wrappers(line: &[impl AsRef<str>]) -> Option<Wrapped> {
    let name = read::name(line.first()?.as_ref().as_ref());
    if name != "env" && Language::of(name) != Some(Language::Shell) {
        return None;
    }
    let outer: Vec<String> = line.iter().map(|word| word.as_ref().to_owned()).collect();
    let (words, in_text, directory) = (Vec::new(), Vec::new(), Some(PathBuf::new()));
    let (path, sets_source, resets_path) = (None, false, false);
    let mut this =
        Wrapped { words, directory, path, sets_source, resets_path, outer, at: 0, in_text };
    let outer = this.outer.clone();
    this.at = this.skip_env(&outer, 0)?;
    let (program, args) = outer[this.at..].split_first()?;
    let shell = Language::of(read::name(program.as_ref())).filter(|it| *it == Language::Shell);
    match shell.and_then(|shell| shell.code(args).pop()) {
        Some(Code::Commands(text)) => {
            let flags = args.iter().position(|arg| std::ptr::eq(arg.as_str(), text))?;
            this.resets_path |= args[..flags].iter().any(|flag| flag.contains('l'));
            this.at += 1 + flags;
            this.read_text(text)?;
        }
        _ if this.at == 0 => return None,
        _ => this.words = outer[this.at..].to_vec(),
    }
    Some(this)
}

impl Wrapped {
    /// Where the program is, after any `env` at `at` with its options.
    fn skip_env(&mut self, words: &[String], mut at: usize) -> Option<usize> {
        while read::name(words.get(at)?.as_ref()) == "env" {
            loop {
                at += 1;
                match words.get(at)?.as_str() {
                    "--" => {}
                    "-" | "-i" | "--ignore-environment" => self.resets_path = true,
                    "-u" | "--unset" => at += 1,
                    "-C" | "--chdir" => {
                        at += 1;
                        self.change_to(words.get(at));
                    }
                    word if word.starts_with("--unset=") || word.starts_with("-u") => {}
                    word if word.starts_with('-') => return None,
                    word if word.contains('=') => self.assign(word),
                    _ => break,
                }
            }
        }
        Some(at)
    }

    fn read_text(&mut self, text: &str) -> Option<()> {
        let texts = |words: &[Word]| words.iter().map(|it| it.text.clone()).collect::<Vec<_>>();
        let start =
            |words: &[Word]| words.iter().position(|word| !shell::comes_before_program(&word.text));
        let has_manager = |words: &Vec<Word>| {
            let mut names = words.iter().map(|word| read::name(word.text.as_ref()));
            let is_manager = |name: &str| RUNNERS.contains(&name) || MANAGERS.contains(&name);
            match names.nth(start(words).unwrap_or_default()) {
                Some("env") => names.any(is_manager),
                name => name.is_some_and(is_manager),
            }
        };
        let commands = shell::parse(text);
        let last = commands.iter().rposition(has_manager).or(commands.len().checked_sub(1))?;
        for words in &commands[..=last] {
            let at = start(words).unwrap_or(words.len());
            let mut assignments = &words[..at];
            match words[at..].split_first().map(|(name, args)| (name.text.as_str(), args)) {
                Some(("cd", args)) => {
                    self.change_to(args.last().filter(|dir| !dir.needs_shell).map(|dir| &dir.text));
                }
                Some(("export", args)) => assignments = args,
                Some(("source" | ".", _)) => self.resets_path = true,
                _ => {}
            }
            for word in assignments {
                self.assign(&word.text);
            }
        }
        let words = &commands[last];
        let at = self.skip_env(&texts(words), start(words)?)?;
        (self.words, self.in_text) = (texts(&words[at..]), words[at..].to_vec());
        Some(())
    }

    fn change_to(&mut self, dir: Option<&String>) {
        let dir = dir.filter(|dir| !dir.contains('$'));
        self.directory = self.directory.take().zip(dir).map(|(before, dir)| before.join(dir));
    }

    fn assign(&mut self, word: &str) {
        if let Some(path) = word.strip_prefix("PATH=") {
            (self.path, self.resets_path) = (Some(path.into()), true);
        }
        let name = word.split('=').next().unwrap_or(word).to_ascii_uppercase();
        self.sets_source |= ["NPM_CONFIG_", "UV_", "PIP_"].iter().any(|it| name.starts_with(it))
            && SOURCES.iter().any(|it| name.contains(it));
    }

    /// Whether all but the last `kept` words are known without running the shell.
    pub fn is_literal(&self, kept: usize) -> bool {
        self.in_text.iter().rev().skip(kept).all(|word| !word.needs_shell)
    }

    /// The whole line, with `start` in place of all but the last `kept` words. `path` is put first
    /// on `PATH` again, if the wrapper may have dropped it.
    pub fn starting_with(&self, start: &[String], kept: usize, path: Option<&str>) -> Vec<String> {
        let (mut line, path) = (self.outer.clone(), path.filter(|_| self.resets_path));
        let replaced = self.words.len().saturating_sub(kept).max(1);
        if let Some((first, last)) = self.in_text.first().zip(self.in_text.get(replaced - 1)) {
            let path = path.map(|path| format!("/usr/bin/env PATH={}:\"$PATH\"", quote(path)));
            let words: Vec<_> = path.into_iter().chain(start.iter().map(|it| quote(it))).collect();
            line[self.at].replace_range(first.span.start..last.span.end, &words.join(" "));
        } else {
            let own = self.path.as_ref().map(|own| format!(":{own}")).unwrap_or_default();
            let path = path.map(|path| format!("PATH={path}{own}"));
            line.splice(self.at..self.at + replaced, path.into_iter().chain(start.to_vec()));
        }
        line
    }
}

/// The first program that shell text names and that would fetch a package, such as `npx`.
pub(super) fn runner_in_commands(text: &str) -> Option<&'static str> {
    let mut names = RUNNERS.iter().chain(&MANAGERS);
    if !names.any(|name| text.contains(name)) {
        return None;
    }
    shell::commands(text).iter().find_map(|words| {
        words.iter().enumerate().find_map(|(at, word)| {
            let fetches = words.get(at + 1).is_some_and(|next| SUBCOMMANDS.contains(&&**next));
            let mut names = RUNNERS.iter().chain(MANAGERS.iter().filter(|_| fetches));
            names.find(|name| Path::new(word).ends_with(name)).copied()
        })
    })
}

/// The same for another language, where that is how a string starts.
pub(super) fn runner_in_strings(text: &str) -> Option<&'static str> {
    let starts_string = |(at, _)| text[..at].ends_with(['"', '\'']);
    RUNNERS.into_iter().find(|name| text.match_indices(name).any(starts_string))
}
