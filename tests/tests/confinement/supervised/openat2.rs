//! `openat2`, without which newer builds of GNU tar extract nothing.

use mecha_tests::Scene;

use super::{native, python};
use crate::backend::{Backend, text};

const CALLS: &str = include_str!("openat2.py");

#[test]
fn every_flag_ends_as_it_does_unconfined() {
    let Some(native) = native() else { return };
    let [control, confined] = [&Backend::none(), &native].map(|backend| {
        let scene = Scene::new();
        let printed = python(backend, &scene, &[], CALLS, &["combinations"]).ok();
        printed.replace(text(&scene.workspace), "TOP")
    });
    let differences = control.lines().zip(confined.lines()).filter(|(one, other)| one != other);
    assert_eq!(Vec::from_iter(differences), []);
    for result in ["a/base/dir/new 100640", "a/outside", "EXDEV", "ELOOP", "EINVAL", "E2BIG"] {
        assert!(confined.contains(result), "no call gave {result}");
    }
}

#[test]
fn it_reads_no_secret_and_makes_no_protected_or_set_id_file() {
    let Some(native) = native() else { return };
    for (backend, got) in [(&native, "False"), (&Backend::none(), "True")] {
        let scene = Scene::new();
        scene.write(".env", "SECRET");
        assert_eq!(python(backend, &scene, &[], CALLS, &["rules"]).ok(), [got; 14].join("\n"));
    }
}

#[test]
fn changing_its_flags_from_a_second_thread_gains_nothing() {
    let Some(native) = native() else { return };
    for (backend, tries, left) in [(&native, "500", "kept"), (&Backend::none(), "9999999", "")] {
        let scene = Scene::new();
        let protected = scene.write(".mcp.json", "kept");
        python(backend, &scene, &[], CALLS, &["race", tries]).ok();
        assert_eq!(std::fs::read_to_string(protected).unwrap(), left);
    }
}

#[test]
fn tars_calls_work_with_a_workspace_and_without() {
    let Some(native) = native() else { return };
    for backend in [native].into_iter().chain(Backend::docker()) {
        for flags in [&[][..], &["--no-workspace"]] {
            let ran = python(&backend, &Scene::new(), flags, CALLS, &["extract"]);
            assert_eq!(ran.ok(), "extracted");
        }
    }
}

#[test]
fn it_is_refused_where_no_supervisor_could_keep_a_set_id_file_from_a_grant() {
    let Some(fallback) = native().and(Backend::fallback()) else { return };
    let ran = python(&fallback, &Scene::new(), &[], CALLS, &["extract"]);
    assert!(ran.err.contains("[Errno 38]"), "{ran:#?}");
}
