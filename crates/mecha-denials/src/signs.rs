//! The words in which programs report each kind of failure, in lower case.

pub(crate) type Signs = &'static [&'static str];

/// A file is missing, beyond doubt.
pub(crate) const NO_FILE: Signs = &["enoent", "no such file", "filenotfound", "file not found"];

/// A file may be missing.
#[rustfmt::skip]
pub(crate) const NOT_FOUND: Signs = &[
    "no such", "nosuch", "not found", "notfound", "not exist", "n't exist", "not find", "n't find",
    "not open", "n't open", "to open", "cantopen", "not read", "n't read", "to read", "error reading",
    "not access", "error accessing", "inaccessible", "to load", "not load", "not a directory",
    "not a file", "not a valid", "not a git repo", "invalid path", "invalid directory", "no files",
];

/// A write was refused.
#[rustfmt::skip]
pub(crate) const READ_ONLY: Signs = &[
    "erofs", "read-only file", "read only file", "readonly database", "eacces", "permission denied",
    "ebusy", "resource busy", "not writable",
];

/// In a tool's name or an error: something was to be written.
#[rustfmt::skip]
pub(crate) const WRITES: Signs = &[
    "write", "writing", "create", "creating", "mkdir", "save", "saving", "edit", "append", "delete",
    "remove", "move", "rename", "export",
];

/// In an argument's name: it is a path, and it is one to write to.
pub(crate) const PATH_KEYS: Signs = &["path", "file", "dir", "folder", "source", "dest", "output"];
pub(crate) const OUTPUT_KEYS: Signs = &["output", "dest", "save"];

/// The server keeps the cause to itself.
pub(crate) const UNEXPLAINED: Signs = &["unexpected error", "internal error", "unknown error"];

/// Writing the file takes a journal or a temporary copy beside it.
pub(crate) const WRITES_BESIDE: Signs = &["database", "rename"];

/// The server has its own list of directories, which no grant changes.
pub(crate) const OWN_REFUSAL: Signs = &["outside allowed", "outside the allowed"];

/// A name could not be resolved, or an address not reached.
#[rustfmt::skip]
pub(crate) const NO_NETWORK: Signs = &[
    "enotfound", "eai_again", "getaddrinfo", "name resolution", "not resolve", "no such host",
    "service not known", "unreach", "econnrefused", "connection refused", "fetch failed",
    "connection attempts failed", "connecterror", "connection issue",
];

/// A connection may be to blame.
#[rustfmt::skip]
pub(crate) const CONNECTION: Signs = &[
    "connect", "econn", "socket", "network", "pool", "timed out", "timeout", "dial tcp", "proxy",
    "tunnel", "offline", "198.18.", "198.19.", "not an allowed host",
];

/// The server would not wait for an answer. Node's `fetch` does not say why it failed.
pub(crate) const GAVE_UP: Signs = &["timed out", "timeout", "abort", "fetch failed", "deadline"];

/// A process was killed, or got no memory.
pub(crate) const NO_MEMORY: Signs =
    &["out of memory", "enomem", "memoryerror", "allocate memory", "sigkill", "killed", "code 137"];

/// A process or thread could not be started.
#[rustfmt::skip]
pub(crate) const NO_PROCESS: Signs = &[
    "eagain", "resource temporarily unavailable", "start new thread", "not fork", "n't fork",
    "pthread_create", "uv_thread_create", "create new os thread",
];

/// In a host's name: it collects usage data or crash reports.
#[rustfmt::skip]
pub(crate) const TELEMETRY: Signs = &[
    "telemetry", "posthog.com", "ingest.sentry.io", "ingest.us.sentry.io", "ingest.de.sentry.io",
    "api.segment.io", "api.mixpanel.com", "api2.amplitude.com", "google-analytics.com", "scarf.sh",
    "play.googleapis.com", "applicationinsights.", "dc.services.visualstudio.com", "agnost.ai",
];

/// `text` is in lower case.
pub(crate) fn has(text: &str, signs: &[Signs]) -> bool {
    signs.iter().copied().flatten().any(|sign| text.contains(sign))
}
