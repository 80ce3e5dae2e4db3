//! A server's standard error: always drained, logged at debug level, and kept while it starts.

use mecha_config::Limits;
use mecha_env::{Scrubber, Tail};
use tracing::Level;

use crate::error::ErrorFormatter;

/// A line is logged in pieces once it is this long.
const MAX_LINE_BYTES: usize = 4 << 10;

pub(super) struct StderrSink {
    formatter: ErrorFormatter,
    tail: Option<Tail>,
    /// Decided once: a scrubber that joined the stream part-way could miss a secret's start.
    log: Option<Scrubber>,
    line: String,
}

impl StderrSink {
    pub(super) fn new(formatter: ErrorFormatter, limits: &Limits) -> Self {
        let redactor = formatter.redactor();
        let tail = Some(Tail::new(redactor, limits.stderr_bytes, limits.stderr_lines));
        let log = tracing::enabled!(Level::DEBUG).then(|| Scrubber::new(redactor));
        if redactor.withholds() {
            tracing::debug!("{formatter} stderr: {}", formatter.quote(""));
        }
        Self { formatter, tail, log, line: String::new() }
    }

    pub(super) fn push(&mut self, bytes: &[u8]) {
        if let Some(tail) = &mut self.tail {
            tail.push(bytes);
        }
        if let Some(text) = self.log.as_mut().map(|log| log.push(bytes)) {
            self.log_lines(&text);
        }
    }

    pub(super) fn forget_tail(&mut self) {
        self.tail = None;
    }

    /// Logs what is left, and gives the tail if it is still kept.
    pub(super) fn finish(mut self) -> String {
        if let Some(mut log) = self.log.take() {
            self.log_lines(&(log.finish() + "\n"));
        }
        self.tail.map(Tail::finish).unwrap_or_default()
    }

    fn log_lines(&mut self, text: &str) {
        for c in text.chars() {
            if c != '\n' {
                self.line.push(c);
            }
            if (c == '\n' && !self.line.is_empty()) || self.line.len() >= MAX_LINE_BYTES {
                tracing::debug!("{} stderr: {}", self.formatter, self.line);
                self.line.clear();
            }
        }
    }
}
