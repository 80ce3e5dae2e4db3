//! Cargo builds a package's program for tests only if the package has an integration test. The
//! end-to-end tests in `tests/` need it built.

use std::process::Command;

#[test]
fn the_program_tells_its_version() {
    let output = Command::new(env!("CARGO_BIN_EXE_mecha-run")).arg("--version").output().unwrap();
    assert!(output.status.success());
    assert_eq!(output.stdout, format!("mecha-run {}\n", env!("CARGO_PKG_VERSION")).as_bytes());
}
