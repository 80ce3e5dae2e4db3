//! Which values are secrets, and the spellings in which each is looked for.

use std::collections::BTreeSet;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use crate::inert::Filter;
use crate::search::Needle;
use crate::{ChildEnv, Scrubber, inert_line};

/// A shorter secret would be given away by the ordinary words that its redaction breaks.
pub(crate) const MIN_SECRET_BYTES: usize = 4;

/// What stands in for all of a child's output when a secret is too short.
pub(crate) const WITHHELD: &str =
    "(its words are left out: a granted value is under 4 bytes, too short to redact safely)";

const BOOLEANS: [&str; 6] = ["true", "false", "yes", "no", "on", "off"];
const LOG_LEVELS: [&str; 12] = [
    "trace", "debug", "verbose", "info", "notice", "warn", "warning", "error", "critical", "fatal",
    "silent", "none",
];
const CREDENTIAL_FLAGS: [&str; 4] = ["token", "key", "secret", "password"];

/// The secrets to keep out of a child's output.
///
/// ```
/// let mut redactor = mecha_env::Redactor::default();
/// redactor.add("hunter2");
/// assert_eq!(redactor.quote("bad key hun\x1b[1mter2", 80), "bad key [REDACTED]");
/// ```
#[derive(Clone, Default)]
pub struct Redactor {
    /// Looked for in the bytes as they arrive.
    pub(crate) exact: Vec<Arc<Needle>>,
    /// Looked for in what is left once escapes and white space are gone.
    pub(crate) visible: Vec<Arc<Needle>>,
    withholds: bool,
}

impl Redactor {
    /// A redactor for every value that was granted to a child.
    pub fn new(env: &ChildEnv) -> Self {
        let mut redactor = Self::default();
        env.granted().for_each(|value| redactor.add(value.as_bytes()));
        redactor
    }

    /// Adds a secret, unless it is empty, a boolean, a small number or a log level.
    pub fn add(&mut self, value: impl AsRef<[u8]>) {
        let value = value.as_ref().trim_ascii();
        if is_harmless(value) {
            return;
        }
        self.withholds |= value.len() < MIN_SECRET_BYTES;
        for spelling in spellings(value) {
            self.visible.extend(Needle::new(visible(&spelling)));
            self.exact.extend(Needle::new(spelling));
        }
    }

    /// Adds the values of flags such as `--api-key VALUE` and `--token=VALUE`, which a child may
    /// repeat in a usage error.
    pub fn add_credential_flags(&mut self, args: &[String]) {
        for (index, arg) in args.iter().enumerate().filter(|(_, arg)| arg.starts_with('-')) {
            let next = args.get(index + 1).filter(|next| !next.starts_with("--"));
            let (flag, value) = arg.split_once('=').unwrap_or((arg, next.map_or("", |next| next)));
            if CREDENTIAL_FLAGS.iter().any(|end| flag.to_ascii_lowercase().ends_with(end)) {
                self.add(value);
            }
        }
    }

    /// Whether a secret is too short to redact safely, so that none of the child's output is shown.
    pub fn withholds(&self) -> bool {
        self.withholds
    }

    /// A child's output for an error or a log: redacted, inert, on one line, and cut to `max_bytes`
    /// with `…` after a cut. If it is [withheld](Self::withholds), a sentence that says so.
    pub fn quote(&self, output: impl AsRef<[u8]>, max_bytes: usize) -> String {
        if self.withholds {
            return WITHHELD.to_owned();
        }
        let mut scrubber = Scrubber::new(self);
        let mut safe = String::new();
        let mut chunks = output.as_ref().chunks(256);
        while safe.len() <= max_bytes {
            let Some(chunk) = chunks.next() else {
                safe += &scrubber.finish();
                break;
            };
            safe += &scrubber.push(chunk);
        }
        let mark = if safe.len() > max_bytes { "…" } else { "" };
        inert_line(&safe[..safe.floor_char_boundary(max_bytes)]) + mark
    }
}

impl fmt::Debug for Redactor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Redactor").field("withholds", &self.withholds).finish_non_exhaustive()
    }
}

fn is_harmless(value: &[u8]) -> bool {
    let Ok(text) = str::from_utf8(value) else { return false };
    // Four digits may be a PIN.
    let small_number = text.len() < MIN_SECRET_BYTES
        && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'.' | b'-'));
    let mut words = BOOLEANS.iter().chain(&LOG_LEVELS);
    text.is_empty() || small_number || words.any(|word| text.eq_ignore_ascii_case(word))
}

/// The value, each of its lines (a logger prefixes them), the token of a header such as
/// `Bearer TOKEN`, and the value as JSON quotes it.
fn spellings(value: &[u8]) -> BTreeSet<Vec<u8>> {
    let lines = value.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
    let token = ["bearer ", "basic ", "token "].iter().filter_map(|scheme| {
        let (start, rest) = value.split_at_checked(scheme.len())?;
        start.eq_ignore_ascii_case(scheme.as_bytes()).then_some(rest.trim_ascii())
    });
    let quoted = value.iter().flat_map(|&byte| match byte {
        b'"' | b'\\' | b'\n' | b'\r' | b'\t' => byte.escape_ascii().collect(),
        _ => vec![byte],
    });
    let parts = lines.chain(token).filter(|part| part.len() >= MIN_SECRET_BYTES);
    parts.map(<[u8]>::to_vec).chain([value.to_vec(), quoted.collect()]).collect()
}

fn visible(value: &[u8]) -> Vec<u8> {
    let mut filter = Filter::default();
    let shown = value.iter().filter_map(|&byte| filter.byte(byte));
    shown.filter(|c| !c.is_whitespace()).collect::<String>().into_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn quote(secrets: &[&str], words: &str) -> String {
        let mut redactor = Redactor::default();
        secrets.iter().for_each(|secret| redactor.add(secret));
        redactor.quote(words, 200)
    }

    #[test]
    fn booleans_small_numbers_log_levels_and_nothing_are_no_secrets() {
        let words = "true 1 250 0.5 WARN off";
        assert_eq!(quote(&["true", "1", "250", "0.5", "WARN", "off", ""], words), words);
        assert_eq!(quote(&["4821"], "pin 4821"), "pin [REDACTED]");
    }

    #[test]
    fn a_secret_under_four_bytes_withholds_everything_and_says_so() {
        assert_eq!(quote(&["abc", "long-one"], "unrelated"), WITHHELD);
        assert_eq!(quote(&["abcd"], "unrelated abcd"), "unrelated [REDACTED]");
    }

    #[test]
    fn overlapping_secrets_leave_no_part() {
        assert_eq!(quote(&["abcdef", "defghi"], "<abcdefghi>"), "<[REDACTED]>");
        assert_eq!(quote(&["abcd", "xxabcdyy"], "<xxabcdyy>"), "<[REDACTED]>");
        assert_eq!(quote(&["abab"], "<ababab>"), "<[REDACTED]>");
        assert_eq!(quote(&["aabc"], "<aaabc>"), "<a[REDACTED]>");
    }

    #[test]
    fn escapes_neither_hide_a_secret_nor_eat_its_start() {
        assert_eq!(quote(&["hunter2"], "hun\x1b[0m\0t\u{200b}er2!"), "[REDACTED]!");
        assert_eq!(quote(&["hunter2"], "\x1b[hunter2!"), "[REDACTED]!");
        assert_eq!(quote(&["hunter2"], "hunt\r\n   er2!"), "[REDACTED]!");
    }

    #[test]
    fn other_spellings_of_a_secret_are_found() {
        let key = "first-line\nsecond\"line\nz";
        assert_eq!(quote(&[key], &format!("<{key}>")), "<[REDACTED]>");
        assert_eq!(quote(&[key], &format!("{key:?}")), "\"[REDACTED]\"");
        assert_eq!(quote(&[key], "E first-line\nE second\"line"), "E [REDACTED] E [REDACTED]");
        assert_eq!(quote(&["Bearer t0ken"], "bad t0ken"), "bad [REDACTED]");
    }

    #[test]
    fn a_quote_is_cut_after_it_is_redacted() {
        let words = format!("{}hunter2{}", "x".repeat(195), "y".repeat(9000));
        assert_eq!(quote(&["hunter2"], &words), format!("{}[REDA…", "x".repeat(195)));
    }

    #[test]
    fn the_values_of_credential_flags_are_secrets() {
        let mut redactor = Redactor::default();
        let args = ["--api-key", "first1", "--Token=second2", "--dir", "/srv"];
        redactor.add_credential_flags(&args.map(String::from));
        assert_eq!(redactor.quote("first1 second2 /srv", 80), "[REDACTED] [REDACTED] /srv");
    }
}
