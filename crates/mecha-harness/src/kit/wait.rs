//! Waiting for a condition, in place of sleeping. These block the thread.
//!
//! ```
//! use mecha_harness::{Scene, wait};
//!
//! let scene = Scene::new();
//! let mut child = scene.command("sh").args(["-c", "echo 7 > new; mv new port"]).spawn()?;
//! let port = wait::eventually(|| std::fs::read_to_string(scene.workspace.join("port")).ok());
//! assert_eq!(port, "7\n");
//! wait::until("it ends", || child.try_wait().is_ok_and(|status| status.is_some()));
//! # Ok::<(), std::io::Error>(())
//! ```
#![allow(clippy::expect_used, reason = "this is how a test fails")]

use std::time::{Duration, Instant};

/// Long enough for a loaded machine. It only keeps a failure from hanging.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// The first thing that `look` finds in `time`. It gives up only on a look that began after the
/// time was up, so a test that was itself held up does not fail for that.
pub fn poll<T>(time: Duration, mut look: impl FnMut() -> Option<T>) -> Option<T> {
    let began = Instant::now();
    loop {
        let is_late = began.elapsed() > time;
        match look() {
            None if !is_late => std::thread::sleep(Duration::from_millis(10)),
            found => return found,
        }
    }
}

/// The first thing that `look` finds. Panics after [`PATIENCE`].
#[track_caller]
pub fn eventually<T>(look: impl FnMut() -> Option<T>) -> T {
    poll(PATIENCE, look).expect("it never happened")
}

/// Returns once `condition` holds. Panics with `what` after [`PATIENCE`].
#[track_caller]
pub fn until(what: &str, condition: impl FnMut() -> bool) {
    within(PATIENCE, what, condition);
}

/// The same, where the `time` is part of the promise.
#[track_caller]
pub fn within(time: Duration, what: &str, mut condition: impl FnMut() -> bool) {
    assert!(poll(time, || condition().then_some(())).is_some(), "not within {time:?}: {what}");
}
