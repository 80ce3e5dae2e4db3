//! One thing that the sandbox stopped, and the words for it.

use mecha_env::{inert_line, is_invisible};
use mecha_rules::shell_word;
use mecha_state::program;

/// A longer name is cut, and gets no flag.
const MAX_NAME_BYTES: usize = 512;

pub(crate) const READ_ONLY: &str = ", which is read-only";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Denial {
    /// `host`, `path` or `limit`.
    pub(crate) kind: &'static str,
    /// As in "stopped it from reaching example.com:443".
    pub(crate) what: String,
    /// What would allow it, quoted for a shell.
    pub(crate) flag: Option<String>,
    /// Whether a model may be told of `flag`.
    pub(crate) is_suggested: bool,
}

/// A name that a server chose, as one word of a shell without control characters.
pub(crate) fn quoted(name: &str) -> String {
    let shown = name[..name.floor_char_boundary(MAX_NAME_BYTES)].chars();
    shell_word(&shown.filter(|c| is_printable(*c)).collect::<String>())
}

/// `flag` with its value, unless that would not survive being shown and pasted.
pub(crate) fn flag(flag: &str, value: &str) -> Option<String> {
    let survives = value.len() <= MAX_NAME_BYTES && value.chars().all(is_printable);
    (survives && !value.starts_with('-')).then(|| format!("{flag} {}", shell_word(value)))
}

fn is_printable(c: char) -> bool {
    !c.is_control() && !is_invisible(c) && !matches!(c, '\u{2028}' | '\u{2029}' | '\u{fffd}')
}

/// The block for the model: a line for each denial, and one command for those that it may suggest.
pub(crate) fn hint(server: &str, is_configured: bool, denials: &[Denial]) -> String {
    let name = inert_line(server);
    let stopped = |it: &Denial| format!("The sandbox stopped {name:?} from {}.", it.what);
    let mut lines: Vec<_> = denials.iter().map(stopped).collect();
    let mut flags = Vec::new();
    for flag in denials.iter().filter(|it| it.is_suggested).filter_map(|it| it.flag.as_deref()) {
        if !flags.contains(&flag) {
            flags.push(flag);
        }
    }
    if !flags.is_empty() {
        let flags = flags.join(" ");
        // At one path, `--ro` wins. `allow` takes it away by itself.
        let is_read_only = denials.iter().any(|it| it.is_suggested && it.what.ends_with(READ_ONLY));
        let instead = if is_read_only { ", in place of any --ro of that path" } else { "" };
        let how = match is_configured {
            true => format!("run: {} allow {}", shell_word(&program::command()), quoted(server)),
            false => format!("add this to the server's mecha-run command{instead}:"),
        };
        lines.push(format!("To allow it, the user can {how} {flags}"));
    }
    lines.join("\n")
}
