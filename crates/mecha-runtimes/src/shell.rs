//! Parses enough of a shell script to find the commands that it executes. Nothing is evaluated.

use std::ops::Range;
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

/// A word of a shell command.
#[derive(Clone, Default)]
pub(super) struct Word {
    /// Without its quotes. What the shell would expand is left as it is written.
    pub(super) text: String,
    /// Where it is written.
    pub(super) span: Range<usize>,
    /// The shell expands something in it, or a redirection comes just before it.
    pub(super) needs_shell: bool,
}

/// Splits text into simple commands, and those into words without their quotes.
pub(super) fn commands(text: &str) -> Vec<Vec<String>> {
    let texts = |words: Vec<Word>| words.into_iter().map(|word| word.text).collect();
    parse(text).into_iter().map(texts).collect()
}

/// The same with more about each word. Redirections are left out.
pub(super) fn parse(text: &str) -> Vec<Vec<Word>> {
    let (mut commands, mut words) = (Vec::new(), Vec::<Word>::new());
    let (mut at, mut is_target, mut follows_redirection) = (0, false, false);
    while let Some(c) = text[at..].chars().next() {
        let rest = &text[at..];
        match c {
            ' ' | '\t' => at += 1,
            '\\' if rest.starts_with("\\\n") => at += 2,
            '#' => at += rest.find('\n').unwrap_or(rest.len()),
            _ if rest.starts_with(['<', '>']) || rest.starts_with("&>") => {
                // The number in `2>`.
                words.pop_if(|word| word.span.end == at && word.text.parse::<u8>().is_ok());
                at += rest.find(|c| !"<>&".contains(c)).unwrap_or(rest.len());
                is_target = true;
            }
            '\n' | ';' | '&' | '|' | '(' | ')' => {
                commands.push(std::mem::take(&mut words));
                (at, is_target, follows_redirection) = (at + 1, false, false);
            }
            _ => {
                let mut word = word_at(text, at);
                at = word.span.end;
                word.needs_shell |= follows_redirection;
                follows_redirection = std::mem::take(&mut is_target);
                words.extend(Some(word).filter(|_| !follows_redirection));
            }
        }
    }
    commands.push(words);
    commands.retain(|words| !words.is_empty());
    commands
}

fn word_at(text: &str, start: usize) -> Word {
    let needs_shell = text[start..].starts_with('~');
    let mut word = Word { span: start..text.len(), needs_shell, ..Word::default() };
    let (mut chars, mut quote) = (text[start..].char_indices().peekable(), None);
    // What closes each `$(`, `${` and backtick that is open.
    let mut closers = Vec::new();
    while let Some((at, c)) = chars.next() {
        let is_expanded = quote != Some('\'') && (c == '$' || c == '`');
        word.needs_shell |= is_expanded;
        match (quote, c) {
            _ if closers.pop_if(|closer| *closer == c).is_some() => word.text.push(c),
            _ if is_expanded => {
                let opener = chars.next_if(|(_, next)| c == '$' && "({".contains(*next));
                word.text.extend([c].into_iter().chain(opener.map(|it| it.1)));
                closers.extend(match opener {
                    Some((_, opener)) => Some(if opener == '(' { ')' } else { '}' }),
                    None => (c == '`').then_some(c),
                });
            }
            _ if !closers.is_empty() => word.text.push(c),
            (Some(open), _) if c == open => quote = None,
            (None | Some('"'), '\\') => {
                let is_escaped = |next: char| quote.is_none() || "$`\"\\\n".contains(next);
                let next = chars.next_if(|(_, next)| is_escaped(*next)).map_or(c, |it| it.1);
                word.text.extend(Some(next).filter(|next| *next != '\n'));
            }
            (None, '\'' | '"') => quote = Some(c),
            (None, _) if " \t\n;&|()<>".contains(c) => {
                word.span.end = start + at;
                break;
            }
            _ => word.text.push(c),
        }
    }
    word
}

/// `text` as one word of a shell command.
pub fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// A simple command without the `exec`, keywords and assignments before its program.
pub(super) fn program_and_arguments(words: &[String]) -> Option<(&String, &[String])> {
    let at = words.iter().position(|word| !comes_before_program(word))?;
    words[at..].split_first()
}

pub(super) fn comes_before_program(word: &str) -> bool {
    matches!(word, "exec" | "then" | "else" | "do" | "{")
        || word.split_once('=').is_some_and(|(name, _)| !name.contains('/'))
}
