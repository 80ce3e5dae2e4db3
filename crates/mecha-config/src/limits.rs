//! Bounds on what a server may make its client hold.

use crate::{ValueError, parse_count, parse_size};

/// Bounds on one server's traffic. Passing one gives an error that names it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The size of one message.
    pub message_bytes: usize,
    /// How deeply JSON may nest, where it is parsed.
    pub json_depth: usize,
    /// Tools in one listing.
    pub tools: usize,
    /// Pages in one listing.
    pub pages: usize,
    /// Bytes of standard error kept for the error of a failed start or a crash.
    pub stderr_bytes: usize,
    /// Lines of standard error kept for the error of a failed start or a crash.
    pub stderr_lines: usize,
    /// Requests in flight; further ones wait.
    pub in_flight: usize,
}

/// The names that [`set_limit`] knows, which are those of the fields.
pub const LIMIT_NAMES: &[&str] =
    &["message_bytes", "json_depth", "tools", "pages", "stderr_bytes", "stderr_lines", "in_flight"];

/// Sets one limit from text: a size for those in bytes, else a count.
pub fn set_limit(limits: &mut Limits, name: &str, value: &str) -> Result<(), ValueError> {
    let size = || parse_size(value).map(saturate);
    let count = || parse_count(value).map(|count| saturate(count.into()));
    match name {
        "message_bytes" => limits.message_bytes = size()?,
        "json_depth" => limits.json_depth = count()?,
        "tools" => limits.tools = count()?,
        "pages" => limits.pages = count()?,
        "stderr_bytes" => limits.stderr_bytes = size()?,
        "stderr_lines" => limits.stderr_lines = count()?,
        "in_flight" => limits.in_flight = count()?,
        _ => return Err(ValueError("the name of a limit")),
    }
    Ok(())
}

fn saturate(amount: u64) -> usize {
    usize::try_from(amount).unwrap_or(usize::MAX)
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            message_bytes: 64 << 20,
            json_depth: 128,
            tools: 10_000,
            pages: 1_000,
            stderr_bytes: 8 << 10,
            stderr_lines: 40,
            in_flight: 1_024,
        }
    }
}
