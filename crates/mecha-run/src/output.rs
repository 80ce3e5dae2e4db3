//! The two streams: a result goes to standard output, and all else to standard error.

use std::io::{self, Write};

use mecha::env::inert;
use mecha_terminal::style::Tone;
use mecha_terminal::{json_log, progress, stderr};
use serde::Serialize;

use crate::failure::Failure;

/// Writes a command's result. A reader that has gone away wanted no more, and is no failure.
pub(crate) async fn result(text: String) -> Result<(), Failure> {
    let _pause = progress::pause();
    // On another thread, so that a slow reader keeps neither signals nor servers waiting.
    let write = tokio::task::spawn_blocking(move || {
        let mut stdout = io::stdout().lock();
        stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush())
    });
    match write.await.unwrap_or_else(|error| Err(error.into())) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(write_failed(error)),
        _ => Ok(()),
    }
}

/// Writes a command's result as JSON.
pub(crate) async fn json(value: &impl Serialize) -> Result<(), Failure> {
    let text = serde_json::to_string_pretty(value).map_err(write_failed)?;
    result(escape_controls(&text) + "\n").await
}

/// The same JSON value, with whatever a terminal might obey written as `\u` escapes. In valid JSON
/// such characters are inside strings, or else are white space.
pub(crate) fn escape_controls(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        match c {
            '\r' => escaped.push(' '),
            '\0'..='~' => escaped.push(c),
            _ if !inert(c.encode_utf8(&mut [0; 4])).is_empty() => escaped.push(c),
            _ => escaped
                .extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}"))),
        }
    }
    escaped
}

/// How the user runs this program, as the first word of a command to paste.
pub(crate) fn own_command() -> String {
    mecha_rules::shell_word(&mecha_state::program::command())
}

/// Writes `label: text` to standard error, made inert.
pub(crate) fn message(label: &str, text: &str) {
    let tone = match label {
        "error" => Tone::Bad,
        "note" => Tone::Warning,
        _ => Tone::Plain,
    };
    verdict(tone, label, text);
}

/// The same, with the label in this tone.
pub(crate) fn verdict(tone: Tone, label: &str, text: &str) {
    if json_log::is_on() {
        return stderr::write(json_log::line(label, text.trim_end(), &[]));
    }
    let _pause = progress::pause();
    let (label, text) = (tone.paint_for_stderr(&format!("{label}:")), inert(&format!(" {text}")));
    let help = format!("\n {} ", Tone::Heading.paint_for_stderr("help:"));
    stderr::write(format!("{label}{}\n", text.trim_end().replace("\n help: ", &help)));
}

/// Writes a line to standard error, made inert.
pub(crate) fn line(text: &str) {
    if json_log::is_on() {
        return message("info", text);
    }
    let _pause = progress::pause();
    stderr::write(format!("{}\n", inert(text).trim_end()));
}

/// Writes a line of a server's log to standard error, made inert.
pub(crate) fn relayed(text: &str) {
    let _pause = progress::pause();
    stderr::relay(format!("{}\n", inert(text)));
}

fn write_failed(error: impl std::fmt::Display) -> Failure {
    Failure::other(format!("cannot write the result: {error}"))
}

/// Whether a command can be printed as it is. Stripping an escape sequence from one could take a
/// quote with it, and so let a name run as code.
pub(crate) fn can_be_pasted(command: &str) -> bool {
    !command.contains(['\n', '\t']) && mecha::env::inert(command) == command
}
