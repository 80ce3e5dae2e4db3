//! A command without a config file.

use std::fs;

use crate::cli::{Ran, command};
use crate::project::{calls, describe, project, run};

const SERVER: &str = "--backend none -- python3 server.py a";

#[test]
fn its_pin_is_kept_in_the_state_directory_and_holds_it_under_any_name() {
    let scene = project();
    run(&scene, &format!("pin {SERVER}")).exits(0);
    assert!(!scene.workspace.join("mecha.lock").exists());
    assert_eq!(fs::read_dir(scene.home.join(".local/state/mecha/pins/v1")).unwrap().count(), 1);
    run(&scene, &format!("call read {SERVER}")).exits(0);

    describe(&scene, "Changed.");
    run(&scene, &format!("pin --check --name n {SERVER}")).exits(15).says("differs");
    run(&scene, &format!("call read {SERVER}")).fails(15, "block");
    assert_eq!(calls(&scene, "a"), 1);
    run(&scene, &format!("pin --check {SERVER} more")).exits(15).says("is not pinned");
    let mut elsewhere = command(&scene, &format!("pin --check {SERVER}"));
    Ran::of(elsewhere.env("XDG_STATE_HOME", scene.root.join("state"))).says("is not pinned");
}

#[test]
fn serve_pins_it_on_first_use_and_never_again() {
    let scene = project();
    run(&scene, &format!("serve --pin {SERVER}")).exits(0);
    run(&scene, &format!("pin --check {SERVER}")).exits(0);
    describe(&scene, "Changed.");
    run(&scene, &format!("serve --pin {SERVER}"));
    run(&scene, &format!("pin --check {SERVER}")).exits(15).says("differs");
}
