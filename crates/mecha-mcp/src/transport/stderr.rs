//! A server's standard error: always drained, logged line by line, and its end kept for an error.

use mecha_config::Limits;
use mecha_env::Tail;
use tracing::Level;

use crate::error::ErrorFormatter;

/// The `tracing` target for a program that relays servers' logs. Each line is an event at trace
/// level, redacted and inert, with the field `server`. Where that is off, it is logged at debug level.
pub const SERVER_LOG: &str = "mecha_server_log";

/// A line is logged in pieces once it is this long.
const MAX_LINE_BYTES: usize = 4 << 10;

pub(super) struct StderrSink {
    formatter: ErrorFormatter,
    tail: Tail,
    line: String,
    has_started: bool,
}

impl StderrSink {
    pub(super) fn new(formatter: ErrorFormatter, limits: &Limits) -> Self {
        let tail = Tail::new(formatter.redactor(), limits.stderr_bytes, limits.stderr_lines);
        Self { formatter, tail, line: String::new(), has_started: false }
    }

    pub(super) fn push(&mut self, bytes: &[u8]) {
        let text = self.tail.push(bytes);
        self.log_lines(&text);
    }

    pub(super) fn started(&mut self) {
        self.has_started = true;
    }

    /// The server has ended by itself. A failed start has its own way to the tail.
    pub(super) fn ended(&mut self) {
        if self.has_started {
            let tail = self.finish();
            self.formatter.set_last_words(tail);
        }
    }

    /// Logs what is left, and gives the tail.
    pub(super) fn finish(&mut self) -> String {
        let rest = self.tail.finish();
        self.log_lines(&(rest + "\n"));
        self.tail.last_lines()
    }

    fn log_lines(&mut self, text: &str) {
        let is_relayed = tracing::enabled!(target: SERVER_LOG, Level::TRACE);
        if !is_relayed && !tracing::enabled!(Level::DEBUG) {
            return;
        }
        for c in text.chars() {
            if c != '\n' {
                self.line.push(c);
            }
            if (c == '\n' && !self.line.is_empty()) || self.line.len() >= MAX_LINE_BYTES {
                let Self { formatter, line, .. } = self;
                match is_relayed {
                    true => {
                        tracing::trace!(target: SERVER_LOG, server = formatter.label(), "{line}")
                    }
                    false => tracing::debug!("{formatter} stderr: {line}"),
                }
                line.clear();
            }
        }
    }
}
