//! Packages that an index has wheels of.

use std::fs;
use std::path::Path;

use mecha_tests::Scene;
use serde_json::json;

use crate::user::{PASSWORD, User, assert_has, printed, report};

#[test]
fn a_package_is_read_only_and_compiled_and_a_second_start_asks_nothing() {
    let Some(user) = User::new() else { return };
    let first = user.start("uvx plain --from x");
    assert_eq!(first["args"], json!(["--from", "x"]));
    assert_eq!((&first["writable"], &first["compiled"]), (&json!(false), &json!(true)));
    let asked = user.requests();
    assert_has(&asked, "/files/plain-1.0");
    assert_eq!(user.start("uv tool run -q plain --from x"), first);
    assert_eq!(user.requests(), asked);
    assert_has(&printed(&mut user.mecha_run("explain --json -- uvx plain")), "sha256:");
}

#[test]
fn a_version_stays_until_it_is_upgraded() {
    let Some(mut user) = User::new() else { return };
    assert_eq!(user.start("uvx plain@latest")["version"], "1.0");
    user.publish("2.0");
    assert_eq!(user.start("uvx plain@latest")["version"], "1.0");
    printed(&mut user.mecha_run("upgrade --yes -- uvx plain@latest"));
    assert_eq!(user.start("uvx plain@latest")["version"], "2.0");
    assert_eq!(user.start("uvx plain@1.0")["version"], "1.0");
}

#[test]
fn from_with_and_extras_choose_what_is_installed_and_run() {
    let Some(user) = User::new() else { return };
    assert_eq!(user.start("uvx plain[more]")["installed"], json!(["extra", "plain"]));
    assert_eq!(user.start("uvx --with plain extra")["installed"], json!(["extra", "plain"]));
    assert_eq!(user.start("uvx --from plain[more]==1.0 other-name")["name"], "extra");
    assert_eq!(
        user.start("uvx --from plain python -c __import__('plain').main()")["name"],
        "plain"
    );
    assert_has(&user.refusal("uvx --from extra missing"), "name one of other-name");
}

#[test]
fn a_projects_settings_are_not_read() {
    let Some(user) = User::new() else { return };
    user.scene.write("uv.toml", format!("index-url = 'http://{}/planted'\n", user.host));
    user.start("uvx plain");
    assert!(!user.requests().contains("planted"));
}

#[test]
fn a_password_in_a_url_or_a_variable_is_used_and_left_nowhere() {
    let Some(user) = User::new() else { return };
    fs::remove_file(user.scene.home.join(".netrc")).unwrap();
    assert_has(&user.refusal("uvx plain"), "401");

    let mut named = user.mecha_run("-- uvx --default-index own=http://HOST/simple plain");
    report(named.env("UV_INDEX_OWN_USERNAME", "user").env("UV_INDEX_OWN_PASSWORD", PASSWORD));
    let url = format!("http://user:{PASSWORD}@HOST");
    user.start(&format!("uvx {url}/files/plain-1.0-py3-none-any.whl?token={PASSWORD}"));
    assert_eq!(user.leaks(), "");
    let error =
        user.refusal(&format!("uvx {url}/simple/absent-1-py3-none-any.whl?token={PASSWORD}"));
    assert!(error.contains("404") && !error.contains(PASSWORD), "{error}");
}

#[test]
fn pipx_run_needs_no_uv_and_uses_pips_index() {
    let Some(user) = User::new() else { return };
    if Scene::PATH.split(':').any(|dir| Path::new(dir).join("uv").exists()) {
        return mecha_harness::skip("this machine has uv on every PATH");
    }
    fs::remove_file(user.scene.home.join(".config/uv/uv.toml")).unwrap();
    user.write(
        ".config/pip/pip.conf",
        &format!("[global]\nindex-url = http://{}/simple\n", user.host),
    );
    let mut line = user.mecha_run("-- pipx run --spec plain==1.0 plain");
    assert_eq!(report(line.env("PATH", Scene::PATH))["name"], "plain");
    assert_has(&user.requests(), "/files/uv-99");
}
