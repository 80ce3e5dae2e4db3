//! Having Python load `safe_path.py`, so that the working directory shadows no installed module.
//!
//! `PYTHONSAFEPATH` would not do: it is new in 3.11, and also shuts out the project's own modules.
//!
//! A server that is all installed code never loads from that directory, and a project's module with
//! the name of an installed one does not load. These cases are not covered:
//!
//! - The directory of a script, as in `python server.py`, still comes first. It is source too.
//! - A Python in a wrapper or a child process that has `-S`, `-E` or a `PYTHONPATH` of its own.
//! - Any child process under `uv run --env-file`, and a wrapper that mecha cannot follow.
//! - On Python 2 the directory comes last, but is searched for every import.
//! - Other tools' settings in the workspace that name code to load, such as `deno.json`.

use std::path::Path;

use crate::interpreter::{Code, Language, PythonMain};
use crate::{Start, read};

const DIRECTORY: &str = "/mecha/python";
const FILE: &str = "/mecha/python/sitecustomize.py";
const REASON: &str = "Python searches the working directory last";

/// Turns `python -m X` into `python FILE -m X`, and likewise for `-c`. Unlike `PYTHONPATH`, this
/// works under `-S` and `-E` too.
pub(super) fn run_first(start: &mut Start) {
    if Language::of(read::name(start.command.as_ref())) != Some(Language::Python) {
        return;
    }
    let Some(PythonMain { at, flags, letter, value, rest }) = PythonMain::of(&start.args) else {
        return;
    };
    let flags = Some(format!("-{flags}")).filter(|flags| flags != "-");
    let main = [FILE.to_owned(), format!("-{letter}"), value.to_owned()];
    let before = start.args[..at].iter().cloned().chain(flags);
    start.args = before.chain(main).chain(rest.iter().cloned()).collect();
    add_file(start);
}

/// Has every Python that the server starts import the file.
pub(super) fn import_at_start_up(start: &mut Start) {
    start.search_first.push(("PYTHONPATH", DIRECTORY.into(), REASON));
    add_file(start);
}

fn add_file(start: &mut Start) {
    start.file = Some((FILE, include_bytes!("safe_path.py"), REASON));
}

/// Whether Python with `args` runs installed code, which may start more Pythons with `-m` or `-c`,
/// as `multiprocessing` does; or is given `-c` where [`run_first`] cannot reach.
pub(super) fn is_needed(args: &[String], is_wrapped: bool) -> bool {
    match Language::Python.code(args).first() {
        Some(Code::Module(_)) => true,
        Some(Code::Script(path)) => {
            Path::new(path).parent().is_some_and(|dir| dir.ends_with("bin"))
        }
        _ => is_wrapped && PythonMain::of(args).is_some(),
    }
}

/// The same for a command in an image. Its files cannot be read, so only its words are checked.
pub(super) fn is_needed_in_image(line: &[String]) -> bool {
    let commands = line.iter().flat_map(|word| super::shell::commands(word));
    let words: Vec<String> = commands.flatten().collect();
    words.iter().enumerate().any(|(at, word)| match read::name(word.as_ref()) {
        "uv" => words[at..].iter().any(|word| word == "-m" || word == "--module"),
        name => Language::of(name) == Some(Language::Python) && is_needed(&words[at + 1..], at > 0),
    })
}
