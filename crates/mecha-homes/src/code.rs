//! The words of a command line that say which code runs.
//!
//! `python -u server.py --verbose` gives `python ./server.py`. A word that might choose the code is
//! kept: the user can merge two homes later, but cannot separate a shared one.
//!
//! An image's files are not read, so an argument that names a program only there is missed.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use mecha_env::{ChildEnv, Source};

use crate::runners::{
    CODE_VARIABLES, EXTENSIONS, OTHER_RUNNERS, Operand, RUNNERS, Runner, is_listed,
};

/// How many runners may be nested, as in `env uv run python`. Deeper, every word is kept.
const MAX_DEPTH: usize = 8;

/// What relative paths are relative to.
#[derive(Clone, Copy, Default)]
pub(super) struct Directories<'a> {
    pub(super) cwd: Option<&'a Path>,
    pub(super) workspace: Option<&'a Path>,
}

impl Directories<'_> {
    /// One spelling for a path, which stays the same when the workspace moves.
    pub(super) fn normalize(&self, path: &Path) -> String {
        let path: PathBuf = self.cwd.unwrap_or("".as_ref()).join(path).components().collect();
        match self.workspace.and_then(|dir| path.strip_prefix(dir).ok()) {
            Some(inside) => format!("./{}", inside.display()),
            None => path.display().to_string(),
        }
    }
}

/// What a command line runs.
pub(super) struct Identity {
    /// The program, after any `env`. The other words may be secrets, so only this may be shown.
    pub(super) program: String,
    pub(super) words: Vec<String>,
    /// Some words were kept only because they might choose the code, so another line may run the
    /// same.
    pub(super) is_uncertain: bool,
}

/// `executables` are those of the arguments that name a program.
pub(super) fn of(
    program: &str,
    args: &[String],
    directories: Directories<'_>,
    executables: &BTreeSet<String>,
) -> Identity {
    let mut code = Code {
        program: None,
        words: Vec::new(),
        is_uncertain: false,
        directories,
        executables,
        depth: 0,
    };
    code.command(program, args);
    let Code { words, is_uncertain, .. } = code;
    Identity { program: code.program.unwrap_or_else(|| program.to_owned()), words, is_uncertain }
}

/// The variables given to a server that say where code is found, as words.
pub(super) fn of_variables(env: &ChildEnv, workspace: Option<&Path>) -> Vec<String> {
    let is_own = |(name, source): &(&str, &Source)| match source {
        Source::Literal => true,
        // The caller's PATH differs from one terminal to the next.
        Source::Host(_) => *name != "PATH",
        _ => false,
    };
    let word = |(name, _): (&str, &Source)| {
        let value = env.get(name).filter(|_| is_listed(CODE_VARIABLES, name))?.to_string_lossy();
        // It stays the same when the workspace moves.
        let moved = workspace.map(|dir| value.replace(&*dir.to_string_lossy(), "\0"));
        Some(format!("{name}={}", moved.as_deref().unwrap_or(&value)))
    };
    env.sources().filter(is_own).filter_map(word).collect()
}

/// An image's name without its version, so that an upgrade keeps the home. Of a tag such as
/// `1.2-slack`, `slack` stays, since one repository may hold several servers.
pub(super) fn of_image(image: &str) -> String {
    let named = image.split('@').next().unwrap_or(image);
    let (name, tag) = match named.rsplit_once(':') {
        Some((name, tag)) if name != "sha256" && !tag.contains('/') => (name, tag),
        _ => (named, ""),
    };
    let is_version = |part: &&str| {
        let number = part.strip_prefix('v').unwrap_or(part);
        *part == "latest" || number.chars().all(|c| c.is_ascii_digit() || c == '.')
    };
    let name = name.trim_start_matches("docker.io/").trim_start_matches("library/");
    [name]
        .into_iter()
        .chain(tag.split('-').filter(|it| !is_version(it)))
        .collect::<Vec<_>>()
        .join(":")
}

struct Code<'a> {
    program: Option<String>,
    words: Vec<String>,
    is_uncertain: bool,
    directories: Directories<'a>,
    executables: &'a BTreeSet<String>,
    depth: usize,
}

impl Code<'_> {
    fn command(&mut self, program: &str, args: &[String]) {
        let runner = runner(program);
        // `env` adds no code of its own.
        if runner.is_none_or(|runner| runner.operand != Operand::Command) {
            self.program.get_or_insert_with(|| program.to_owned());
            match program.contains('/') {
                true => self.path(program),
                false => self.words.push(program.to_owned()),
            }
        }
        self.depth += 1;
        match runner {
            Some(runner) if self.depth < MAX_DEPTH => self.runner_arguments(runner, args),
            _ if runs_other_code(program) => self.unknown(args),
            _ => self.own_arguments(args),
        }
    }

    fn runner_arguments(&mut self, runner: &Runner, mut args: &[String]) {
        let (mut is_text, mut saw_run) = (false, false);
        while let Some((arg, rest)) = args.split_first() {
            let from_here = std::mem::replace(&mut args, rest);
            if !arg.starts_with(['-', '+', '@']) {
                match runner.operand {
                    Operand::ScriptOrRun | Operand::RunCommand if arg == "run" && !saw_run => {
                        saw_run = true;
                        continue;
                    }
                    Operand::Command if arg.contains('=') => {
                        let name = arg.split('=').next().unwrap_or_default();
                        if is_listed(CODE_VARIABLES, name) {
                            self.uncertain(arg);
                        }
                        continue;
                    }
                    Operand::ScriptOrRun if !is_code_file(arg) => self.unknown(from_here),
                    Operand::RunCommand if !saw_run => self.unknown(from_here),
                    Operand::RunCommand if is_code_file(arg) => self.script(arg, rest),
                    Operand::RunCommand | Operand::Command => self.command(arg, rest),
                    Operand::ShellScript if is_text => self.shell_text(arg, rest),
                    _ => self.script(arg, rest),
                }
                return;
            }
            if arg == "--" && rest.first().is_some_and(|next| !next.starts_with('-')) {
                continue;
            }
            let mut arg = arg.clone();
            if runner.operand == Operand::ShellScript && is_cluster(&arg) && arg.contains('c') {
                (is_text, arg) = (true, arg.replace('c', ""));
                if arg == "-" {
                    continue;
                }
            }
            let Some((option, attached)) = without_flags(runner, &arg) else { continue };
            let kinds = [runner.settings, runner.loads, runner.inline, runner.module];
            if !kinds.iter().any(|kind| is_listed(kind, &option)) {
                if attached.is_none() || !option.starts_with("--") {
                    // There is no telling whether the next word is its value or the script.
                    self.words.extend(is_text.then(|| "-c".to_owned()));
                    return self.unknown(from_here);
                }
                self.uncertain(&arg);
                continue;
            }
            let value = attached.or_else(|| args.split_off_first().cloned()).unwrap_or_default();
            if is_listed(runner.settings, &option) {
                continue;
            }
            self.words.push(option.clone());
            if is_listed(runner.module, &option) {
                return self.command(&value, args);
            }
            self.words.push(value);
            if is_listed(runner.inline, &option) {
                self.is_uncertain = true;
                return self.own_arguments(args);
            }
        }
    }

    fn script(&mut self, script: &str, args: &[String]) {
        self.path(script);
        if runs_other_code(script) {
            self.unknown(args);
        } else {
            self.own_arguments(args);
        }
    }

    /// The text after `sh -c`, which may execute its arguments, as `exec "$@"` does.
    fn shell_text(&mut self, text: &str, args: &[String]) {
        self.words.push("-c".to_owned());
        self.uncertain(text);
        let is_parameter = |after: &str| {
            after.trim_start_matches('{').starts_with(|c: char| "@*!0123456789".contains(c))
        };
        if text.split('$').skip(1).any(is_parameter) {
            self.unknown(args);
        }
    }

    /// A server's own arguments count only where they plainly name more code, as in
    /// `fastmcp run notes.py` or `./with-keys.sh ./notes`.
    fn own_arguments(&mut self, args: &[String]) {
        for (at, arg) in args.iter().enumerate() {
            let is_value = at > 0 && args[at - 1].starts_with('-') && args[at - 1] != "--";
            match arg.split_once(' ') {
                Some((program, _)) if runs_other_code(program) => self.uncertain(arg),
                _ if is_code_file(arg) => self.path(arg),
                None if !is_value && runner(arg).is_some() && self.depth < MAX_DEPTH => {
                    return self.command(arg, &args[at + 1..]);
                }
                None if is_listed("npx uvx", arg) || (at > 0 && args[at - 1] == "--") => {
                    return self.unknown(&args[at..]);
                }
                _ if !self.executables.contains(arg) => {}
                None if !arg.starts_with('-') && self.depth < MAX_DEPTH => {
                    self.is_uncertain = true;
                    return self.command(arg, &args[at + 1..]);
                }
                _ => self.uncertain(arg),
            }
        }
    }

    /// Any of these words could choose the code, apart from flags such as `--verbose` at the end.
    fn unknown(&mut self, args: &[String]) {
        let is_flag = |arg: &String| match arg.strip_prefix('-') {
            Some(name) => name.len() == 1 || (name.starts_with('-') && !name.contains('=')),
            None => false,
        };
        let end = args.iter().rposition(|arg| !is_flag(arg)).map_or(0, |last| last + 1);
        for arg in &args[..end] {
            self.uncertain(arg);
        }
    }

    fn uncertain(&mut self, word: &str) {
        self.is_uncertain = true;
        self.words.push(word.to_owned());
    }

    fn path(&mut self, path: &str) {
        self.words.push(self.directories.normalize(path.as_ref()));
    }
}

/// `python` for `/usr/bin/python3.13t`.
fn unversioned(program: &str) -> &str {
    let name = program.rsplit('/').next().unwrap_or(program);
    let name = name.strip_suffix('t').filter(|_| name.starts_with("python3")).unwrap_or(name);
    name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.')
}

fn runner(program: &str) -> Option<&'static Runner> {
    RUNNERS.iter().find(|runner| is_listed(runner.names, unversioned(program)))
}

fn runs_other_code(program: &str) -> bool {
    runner(program).is_some() || is_listed(OTHER_RUNNERS, unversioned(program))
}

/// Also in the form `notes.py:app`.
fn is_code_file(word: &str) -> bool {
    let ending = word.rsplit_once('.').and_then(|(_, ending)| ending.split(':').next());
    ending.is_some_and(|ending| is_listed(EXTENSIONS, ending))
}

fn is_cluster(arg: &str) -> bool {
    arg.starts_with('-') && arg.len() > 1 && !arg.starts_with("--")
}

/// The option in `arg` that is not one of the runner's flags, with any value attached to it.
fn without_flags(runner: &Runner, arg: &str) -> Option<(String, Option<String>)> {
    if runner.clusters && is_cluster(arg) {
        let is_flag = |letter: char| is_listed(runner.flags, &format!("-{letter}"));
        let mut rest = arg[1..].trim_start_matches(is_flag).chars();
        let option = format!("-{}", rest.next()?);
        return Some((option, Some(rest.as_str().to_owned()).filter(|value| !value.is_empty())));
    }
    let (option, value) = arg.split_once('=').map_or((arg, None), |(a, b)| (a, Some(b.to_owned())));
    (is_listed(runner.loads, option) || !is_listed(runner.flags, arg))
        .then(|| (option.to_owned(), value))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    /// Lines of one row run the same code, and no two rows do. `_` is a space within a word.
    const ROWS: &[&[&str]] = &[
        &["notes", "notes --verbose", "notes --db a.db /srv", "env DEBUG=1 notes", "env -i notes"],
        &["notes --lang python a.py", "notes a.py"],
        &["other", "env -u A -- other", "/usr/bin/env other -v"],
        &["./notes", "/w/notes", "/w/./notes -v"],
        &["sh a.sh", "sh ./a.sh --verbose", "sh -eu /w/a.sh 1", "sh -eo pipefail a.sh"],
        &["sh b.sh"],
        &["sh a.sh node a", "sh a.sh node --no-warnings a --port 1"],
        &["sh a.sh node b"],
        &["sh a.sh -- one", "sh a.sh -- one --verbose"],
        &["sh a.sh -- two"],
        &["sh -c one", "sh -ec one", "sh -ce one", "sh -c -e one", "sh -c one sh --port 1"],
        &["sh -c two", "sh -ce two"],
        &["sh one"],
        &["sh -c exec_$@ sh one", "sh -c exec_$@ sh one --verbose"],
        &["sh -c exec_$@ sh two"],
        &["python3 a.py", "python3 -u -X dev -Wignore a.py -m b", "python3 -OO a.py -c 1"],
        &["python3 b.py", "python3 -X a.py b.py"],
        &["python3 -m a", "python3 -um a --verbose", "python3 -ma --port 1"],
        &["python3 -m b"],
        &["python3 -c a", "python3 -uc a --verbose"],
        &["python3 -c b"],
        &["python3 -m uvicorn a:app"],
        &["python3 -m uvicorn b:app"],
        &["python3 -Z x a"],
        &["python3 -Z x b"],
        &["node a.js", "node --max-old-space-size=99 --title b.js a.js --port 1"],
        &["node -r hook a.js", "node -r hook a.js -v"],
        &["node --new hook.js a", "node --new hook.js a --verbose"],
        &["node --new hook.js b"],
        &["node -e a", "node -e a -- --verbose"],
        &["node -e b"],
        &["node --run a"],
        &["node --run b"],
        &["deno run -A a.ts", "deno a.ts --port 1"],
        &["deno task a"],
        &["deno task b"],
        &["java -jar a.jar", "java -Xmx1g -Dlevel=debug -jar ./a.jar --port 1"],
        &["java -jar b.jar"],
        &["java -Dloader.main=B -jar a.jar"],
        &["java -cp a.jar A", "java -cp a.jar A --verbose"],
        &["java -cp a.jar B"],
        &["java -cp b.jar A"],
        &["java @options.txt A"],
        &["java @options.txt B"],
        &["perl -e a -e b"],
        &["perl -e a -e c"],
        &["uv run a.py", "uv -q run --frozen ./a.py --port 1", "uv run --script a.py"],
        &["uv run b.py"],
        &["uv run notes", "uv run --no-sync notes --db a.db"],
        &["uv --directory b run notes", "uv run --directory=b notes"],
        &["uv run python -m a", "uv run python -u -m a -v"],
        &["uv run python -m b"],
        &["uv run fastmcp run a.py:app"],
        &["uv run fastmcp run b.py:app"],
        &["env PYTHONPATH=b python3 -m a"],
        &["env -S node_a.js"],
        &["env -S node_b.js"],
        &["npm run a", "npm run a -- --verbose"],
        &["npm run b"],
        &["cargo run --bin=a"],
        &["cargo run --bin=b"],
        &["wrap ./srv-a", "wrap -v /w/srv-a --port 1"],
        &["wrap ./srv-b"],
        &["wrap srv-a"],
        &["wrap --run=srv-a"],
        &["wrap --run=srv-b"],
        &["timeout 9 one"],
        &["timeout 9 two"],
        &["bridge --stdio npx_a"],
        &["bridge --stdio npx_b"],
    ];

    #[test]
    fn lines_have_one_key_exactly_if_they_run_the_same_code() {
        let directories = Directories { cwd: Some("/w".as_ref()), workspace: Some("/w".as_ref()) };
        let key = |line: &str| {
            let words: Vec<_> = line.split(' ').map(|word| word.replace('_', " ")).collect();
            let executables = words.iter().filter(|word| word.contains("srv-")).cloned().collect();
            of(&words[0], &words[1..], directories, &executables).words
        };
        let mut seen = BTreeMap::new();
        for row in ROWS {
            for line in *row {
                assert_eq!(key(line), key(row[0]), "{line}");
            }
            assert_eq!(seen.insert(key(row[0]), row[0]), None, "{}", row[0]);
        }
    }

    #[test]
    fn an_image_keeps_its_key_through_an_upgrade() {
        for same in ["a/b:latest", "a/b:v1.2", "docker.io/a/b:2", "a/b@sha256:12"] {
            assert_eq!(of_image(same), "a/b");
        }
        assert_eq!(of_image("host:5000/a"), "host:5000/a");
        assert_eq!(of_image("a:1.2-slack"), of_image("a:slack"));
        assert_ne!(of_image("a:slack"), of_image("a:github"));
        assert_ne!(of_image("sha256:12"), of_image("sha256:34"));
    }
}
