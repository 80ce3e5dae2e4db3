//! A call or a start that has failed, and whether a result without `isError` is one.

use serde_json::Value;

use crate::signs::{self, Signs};

/// Bounds on the work that one failure can cause.
const MAX_JSON_BYTES: usize = 1 << 20;
const MAX_TEXT_BYTES: usize = 32 << 10;
const MAX_STRINGS: usize = 256;
const MAX_ARGUMENT_BYTES: usize = 1 << 10;
/// A result that has no `isError` reports a failure only if it is short, and says so at its start.
const MAX_REPORT_BYTES: usize = 16 << 10;
const MAX_OPENING_BYTES: usize = 240;

/// What is known of a failure. All of it is the server's or the model's, and so untrusted.
#[derive(Default)]
pub struct Failure {
    pub(crate) text: String,
    /// `text` in lower case.
    pub(crate) lower: String,
    /// The strings among the call's arguments, each with its name in lower case.
    pub(crate) arguments: Vec<(String, String)>,
    /// The tool's name says that it writes.
    pub(crate) writes: bool,
    pub(crate) is_start: bool,
}

impl Failure {
    /// An error, by its message.
    pub fn of_error(message: &str) -> Self {
        let text = message[..message.floor_char_boundary(MAX_TEXT_BYTES)].to_owned();
        Self { lower: text.to_ascii_lowercase(), text, ..Self::default() }
    }

    /// The error of a server that did not start.
    pub fn of_start(message: &str) -> Self {
        Self { is_start: true, ..Self::of_error(message) }
    }

    /// A result or a JSON-RPC error, by its JSON.
    pub fn of_json(json: &str) -> Self {
        let lines: Vec<_> = strings(json).into_iter().map(|(_, text)| text).collect();
        match lines.is_empty() {
            true => Self::of_error(json),
            false => Self::of_error(&lines.join("\n")),
        }
    }

    /// Whether a result that has no `isError` reads as a failure all the same. It allocates nothing.
    pub fn is_reported_in(json: &str) -> bool {
        if json.len() > MAX_REPORT_BYTES {
            return false;
        }
        let (mut buffer, length) = ([0; MAX_OPENING_BYTES], json.len().min(MAX_OPENING_BYTES));
        let mut is_escaped = false;
        for (folded, byte) in buffer.iter_mut().zip(json.bytes()) {
            let is_kept = byte.is_ascii_alphanumeric() && !is_escaped;
            *folded = if is_kept { byte.to_ascii_lowercase() } else { b' ' };
            is_escaped = byte == b'\\' && !is_escaped;
        }
        let words = buffer[..length].split(|byte| *byte == b' ').filter(|word| !word.is_empty());
        let mut last: &[u8] = b"";
        words.chain([&b""[..]]).any(|word| says_failure(std::mem::replace(&mut last, word), word))
    }

    /// Adds the call that failed, with its arguments as JSON.
    #[must_use]
    pub fn in_call(self, tool: &str, is_read_only: bool, arguments: &str) -> Self {
        let mut arguments = strings(arguments);
        arguments.retain(|(_, text)| text.len() <= MAX_ARGUMENT_BYTES);
        let writes = !is_read_only && signs::has(&tool.to_ascii_lowercase(), &[signs::WRITES]);
        Self { arguments, writes, ..self }
    }

    pub(crate) fn says(&self, signs: &[Signs]) -> bool {
        signs::has(&self.lower, signs)
    }
}

fn says_failure(word: &[u8], next: &[u8]) -> bool {
    match (word, next) {
        (b"success" | b"ok", b"false") => true,
        (b"iserror", _) | (_, b"null" | b"false" | b"0") => false,
        (
            b"failed" | b"failure" | b"cannot" | b"unable" | b"couldn" | b"denied" | b"refused",
            _,
        )
        | (b"unavailable" | b"unreachable" | b"enoent" | b"erofs" | b"eacces", _)
        | (b"econnrefused" | b"econnreset" | b"enotfound" | b"errno", _)
        | (b"not", b"found" | b"exist" | b"connected" | b"running" | b"reachable")
        | (b"could", b"not")
        | (b"no", b"such" | b"running")
        | (b"text" | b"message", b"no")
        | (b"timed", b"out") => true,
        _ => word.ends_with(b"error") || word.ends_with(b"exception"),
    }
}

/// The first strings of a JSON value, each with the name of the member that holds it.
fn strings(json: &str) -> Vec<(String, String)> {
    fn collect(name: &str, value: Value, found: &mut Vec<(String, String)>) {
        match value {
            _ if found.len() == MAX_STRINGS => {}
            Value::String(text) => found.push((name.to_ascii_lowercase(), text)),
            Value::Array(items) => items.into_iter().for_each(|item| collect(name, item, found)),
            Value::Object(members) => {
                for (name, value) in members {
                    collect(&name[..name.floor_char_boundary(64)], value, found);
                }
            }
            _ => {}
        }
    }
    let mut found = Vec::new();
    if json.len() <= MAX_JSON_BYTES {
        collect("", serde_json::from_str(json).unwrap_or_default(), &mut found);
    }
    found
}
