//! The same steps in the server's image.

use serde_json::json;

use crate::user::{User, assert_has, report};

#[test]
fn a_source_is_built_and_run_in_an_image_with_uv() {
    let Some((engine, user)) = mecha_tests::engine().zip(User::new()) else { return };
    let mut line = user.mecha_run("--read-only --image mecha-test-python -- uvx sourced");
    let first = report(line.env("DOCKER_HOST", engine.host));
    assert_eq!((&first["build saw"], &first["pth saw"]), (&json!([]), &json!([])));
    assert_eq!((&first["writable"], &first["compiled"]), (&json!(false), &json!(true)));
    let asked = user.requests();
    assert_eq!(report(&mut line), first);
    assert_eq!(user.requests(), asked);
    assert!(!user.site_was_reached());
}

#[test]
fn an_image_without_uv_fetches_it_with_pip() {
    let Some((engine, user)) = mecha_tests::engine().zip(User::new()) else { return };
    let mut line = user.mecha_run("--read-only --image mecha-test-python-base -- uvx plain");
    assert_eq!(report(line.env("DOCKER_HOST", engine.host))["name"], "plain");
    assert_has(&user.requests(), "/files/uv-99");
}
