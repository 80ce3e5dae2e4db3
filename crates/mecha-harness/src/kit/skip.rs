//! The skip-or-require switch.

use std::io::Write;

/// Says that the calling test cannot run here, and why. The test should return after it.
///
/// The reason is added to the file that `MECHA_TEST_SKIP_LOG` names, or else written to standard error.
///
/// ```
/// if !std::path::Path::new("/bin/sh").exists() {
///     return mecha_harness::skip("this machine has no shell");
/// }
/// ```
///
/// # Panics
///
/// With `MECHA_TEST_REQUIRE_BACKENDS=1`, where a skip is a failure.
#[track_caller]
pub fn skip(reason: &str) {
    let required =
        std::env::var_os("MECHA_TEST_REQUIRE_BACKENDS").is_some_and(|value| value == "1");
    assert!(!required, "MECHA_TEST_REQUIRE_BACKENDS=1, and this test cannot run: {reason}");
    let thread = std::thread::current();
    let line = format!("{}: {}\n", thread.name().unwrap_or("a test"), reason.replace('\n', " "));
    let open = |log| std::fs::File::options().append(true).create(true).open(log).ok();
    let _nowhere_to_say_so = match std::env::var_os("MECHA_TEST_SKIP_LOG").and_then(open) {
        Some(mut log) => log.write_all(line.as_bytes()),
        None => std::io::stderr().write_all(format!("skipped {line}").as_bytes()),
    };
}

/// Passes on what a test needs, and [skips](skip) the test if that was not found.
///
/// ```
/// let shell = std::fs::canonicalize("/bin/sh").ok();
/// let Some(shell) = mecha_harness::or_skip(shell, "this machine has no shell") else { return };
/// assert!(shell.is_file());
/// ```
#[track_caller]
pub fn or_skip<T>(found: Option<T>, reason: &str) -> Option<T> {
    if found.is_none() {
        skip(reason);
    }
    found
}
