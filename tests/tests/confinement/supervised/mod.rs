//! What the supervisor stops, and that it changes nothing else.

mod dependencies;
mod equivalence;
mod names;
mod openat2;
mod secrets;
mod spellings;

use mecha_tests::Scene;

use crate::backend::{Backend, Ran, ran};

fn python(backend: &Backend, scene: &Scene, flags: &[&str], code: &str, args: &[&str]) -> Ran {
    ran(backend.command(scene, flags).args(["/usr/bin/python3", "-I", "-c", code]).args(args))
}

/// The native backend, on a machine with Python.
fn native() -> Option<Backend> {
    mecha_tests::peers::python().and_then(|_| Backend::native())
}

fn host(scene: &Scene, script: &str) -> String {
    scene.write(scene.home.join(".gitconfig"), "[user]\nname = Test\nemail = test@example.com\n");
    ran(scene.command("sh").args(["-c", script])).ok()
}

/// Each script fails confined, and then succeeds unconfined, in a scene that `set_up` has prepared.
#[track_caller]
fn stopped(native: &Backend, set_up: &str, flags: &[&str], scripts: &[&str]) {
    for script in scripts {
        let scene = Scene::new();
        host(&scene, set_up);
        let confined = native.sh(&scene, flags, &format!("({script}) || exit 1"));
        assert_eq!(confined.code, Some(1), "{script}: {confined:#?}");
        let scene = Scene::new();
        host(&scene, &format!("{set_up} && {script}"));
    }
}
