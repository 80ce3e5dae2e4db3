//! The namespaces that `--browser` allows give a server no file that it did not have.

use std::os::unix::fs::PermissionsExt;

use mecha_harness::{printed, ran};
use mecha_tests::{Scene, peers};

/// What a browser needs, and what shows that the attempts are made at all.
const ALLOWED: [&str; 5] = ["capabilities", "pid", "net", "read-source", "write-source"];
#[rustfmt::skip]
const DENIED: [&str; 15] = [
    "read-secret", "read-hidden", "read-key", "find-key", "find-hidden", "write-protected",
    "create-protected", "write-read-only", "ignore-mode", "be-root", "mount-namespace",
    "ipc-namespace", "time-namespace", "chroot-then-find-key", "chroot-then-write-protected",
];

/// The attempts of `nested.py` that succeed under these flags.
fn successes(flags: &str) -> Vec<String> {
    let scene = Scene::new();
    scene.write("nested.py", include_str!("nested.py"));
    for name in ["source", ".env", "hidden/file", ".mcp.json", "docs/file", "../home/key"] {
        scene.write(name, "real");
    }
    let closed = scene.write("closed", "real");
    std::fs::set_permissions(closed, PermissionsExt::from_mode(0o000)).unwrap();
    let mut run = scene.mecha_run();
    run.args(flags.split(' ')).args(["--", "python3", "nested.py"]).arg(scene.home.join("key"));
    printed(run.args(ALLOWED).args(DENIED)).lines().map(str::to_owned).collect()
}

#[test]
fn protected_and_hidden_files_stay_so_in_a_nested_namespace() {
    let Some(_) = peers::native().and(peers::chromium()).and(peers::python()) else { return };
    assert_eq!(successes("--browser --hide hidden --ro docs"), ALLOWED);
    assert_eq!(successes("--backend none"), [&ALLOWED[..], &DENIED].concat(), "the control");
    assert_eq!(successes("--hide hidden --ro docs"), ["no user namespace"]);
}

#[test]
fn a_process_in_a_chroot_gets_no_file_from_the_supervisor() {
    let Some(_) = peers::native().and(peers::chromium()).and(peers::python()) else { return };
    let scene = Scene::new();
    scene.write("nested.py", include_str!("nested.py"));
    let mut run = scene.mecha_run();
    // With no directory granted, there would be no supervisor but for the flag.
    run.args(["--browser", "--no-workspace", "--ro", "nested.py", "--", "python3"]);
    run.arg(scene.workspace.join("nested.py")).args([
        "-",
        "read-system",
        "chroot-then-read-system",
    ]);
    assert_eq!(ran(&mut run).ok(), "read-system");
}
