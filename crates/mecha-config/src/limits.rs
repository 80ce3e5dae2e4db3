//! Bounds on what a server may make its client hold.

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
    /// Bytes of standard error kept for a start-up error.
    pub stderr_bytes: usize,
    /// Lines of standard error kept for a start-up error.
    pub stderr_lines: usize,
    /// Requests in flight; further ones wait.
    pub in_flight: usize,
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
