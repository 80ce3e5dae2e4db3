//! Finding the program under test.

use std::path::PathBuf;

/// The `mecha-run` under test: `MECHA_TEST_BIN`, else the one that was built with this test.
///
/// # Panics
///
/// If there is none.
pub fn mecha_run() -> PathBuf {
    if let Some(path) = std::env::var_os("MECHA_TEST_BIN") {
        return std::path::absolute(path).expect("MECHA_TEST_BIN is empty");
    }
    let test = std::env::current_exe().expect("the test's own path");
    // Cargo puts tests in `PROFILE/deps` and programs in `PROFILE`.
    let mut beside = test.ancestors().skip(1).take(2).map(|dir| dir.join("mecha-run"));
    beside.find(|path| path.is_file()).expect("run `cargo build` first, or set MECHA_TEST_BIN")
}
