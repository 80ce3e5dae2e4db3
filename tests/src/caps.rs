//! Little memory and processor time, so that a limit that does not hold ends the program.

use std::process::{Child, Command};

/// As `prlimit` takes them: 384 MiB of data and 30 seconds. Time on the clock is not capped, since
/// that depends on the machine's load.
pub const CAPS: [&str; 3] = ["--data=402653184", "--cpu=30", "--core=0"];

/// Puts a running process under [`CAPS`].
#[track_caller]
pub fn cap(child: &Child) {
    mecha_harness::ran(Command::new("prlimit").args(CAPS).arg(format!("--pid={}", child.id())))
        .ok();
}
