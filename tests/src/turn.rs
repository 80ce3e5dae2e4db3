//! Making commands meet at a lock, so that a test decides how a race goes.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Command};

use mecha_harness::wait;

/// Takes the lock file at `path`, starts `commands`, and returns once each of them waits for it.
/// Dropping the file lets them go on.
pub fn queued_at<const N: usize>(path: &Path, commands: [Command; N]) -> (File, [Child; N]) {
    fs::create_dir_all(path.parent().expect("a file's path")).expect("the lock's directory");
    let turn = File::create(path).expect("the lock file");
    turn.lock().expect("the lock");
    let children = commands.map(|mut command| {
        let mut child = command.spawn().expect("the command starts");
        let pid = format!(" {} ", child.id());
        wait::until("it waits for its turn", || {
            assert_eq!(
                child.try_wait().expect("its status"),
                None,
                "it ended without waiting for its turn"
            );
            let locks = fs::read_to_string("/proc/locks").expect("the kernel's list of locks");
            locks.lines().any(|line| line.contains("-> FLOCK") && line.contains(&pid))
        });
        child
    });
    (turn, children)
}
