//! Parses enough of a shell script to find the commands that it executes. Nothing is evaluated.

use std::path::Path;

/// The ways in which wrappers say "my own directory", before links are resolved and after.
const OWN_DIRECTORY: &[&str] =
    &["$(dirname \"$0\")", "$(dirname -- \"$0\")", "$(dirname $0)", "${0%/*}", "$basedir"];
const REAL_DIRECTORY: &[&str] = &[
    "$(dirname -- \"$(realpath -- \"$0\")\")",
    "$(dirname \"$(realpath \"$0\")\")",
    "$(dirname \"$(readlink -f \"$0\")\")",
];

/// Placeholders for paths until the words are split, since a path may hold quotes or spaces.
const OWN: &str = "\u{1}";
const REAL: &str = "\u{2}";

const MAX_COMMANDS: usize = 16;

/// The commands of a wrapper that `exec` or pass `"$@"` on, and each `cd` among them.
pub(super) fn exec_commands(text: &str, invoked: &Path, real: &Path) -> Vec<Vec<String>> {
    let directory = |path: &Path| path.parent().unwrap_or(path).to_string_lossy().into_owned();
    let expand = |word: String| match word.as_str() {
        "$0" => invoked.to_string_lossy().into_owned(),
        _ => word.replace(OWN, &directory(invoked)).replace(REAL, &directory(real)),
    };
    let matters = |words: &Vec<String>| {
        words.first().is_some_and(|first| first == "exec" || first == "cd")
            || words.last().is_some_and(|last| last == "$@")
    };
    // What follows pip's and uv's `'''exec'` line is Python, so lines are read one at a time.
    let text = text.replace("\\\n", " ");
    let lines = text.lines().filter(|line| ["exec", "cd ", "$@"].iter().any(|s| line.contains(s)));
    let marked = lines.map(|line| {
        let line = REAL_DIRECTORY.iter().fold(line.to_owned(), |line, s| line.replace(s, REAL));
        OWN_DIRECTORY.iter().fold(line, |line, s| line.replace(s, OWN))
    });
    let found = marked.flat_map(|line| commands(&line)).filter(matters).take(MAX_COMMANDS);
    found.map(|words| words.into_iter().map(expand).collect()).collect()
}

/// Splits text into simple commands, and those into words without their quotes.
pub(super) fn commands(text: &str) -> Vec<Vec<String>> {
    let (mut commands, mut words) = (Vec::new(), Vec::new());
    let (mut word, mut quote) = (None::<String>, None);
    let mut chars = text.chars().chain(['\n']);
    while let Some(c) = chars.next() {
        match (quote, c) {
            (Some(open), _) if c == open => quote = None,
            (None | Some('"'), '\\') => word.get_or_insert_default().extend(chars.next()),
            (None, '\'' | '"') => {
                quote = Some(c);
                word.get_or_insert_default();
            }
            (None, ' ' | '\t') => words.extend(word.take()),
            (None, '#') if word.is_none() => {
                chars.find(|&c| c == '\n');
                commands.push(std::mem::take(&mut words));
            }
            (None, '\n' | ';' | '&' | '|') => {
                words.extend(word.take());
                commands.push(std::mem::take(&mut words));
            }
            _ => word.get_or_insert_default().push(c),
        }
    }
    commands.retain(|words| !words.is_empty());
    commands
}

/// A simple command without the `exec` and the assignments before its program.
pub(super) fn program_and_arguments(words: &[String]) -> Option<(&String, &[String])> {
    let is_assignment =
        |word: &str| word.split_once('=').is_some_and(|(name, _)| !name.contains('/'));
    let at = words.iter().position(|word| word != "exec" && !is_assignment(word))?;
    words[at..].split_first()
}
