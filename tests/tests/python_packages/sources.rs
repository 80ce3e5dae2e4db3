//! Packages that must be built, and what their code can get at meanwhile.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use mecha_tests::without_user_namespaces;
use serde_json::json;

use crate::user::{PASSWORD, User, assert_has, printed, report};

#[test]
fn a_build_and_a_pth_file_run_and_get_at_nothing() {
    let Some(user) = User::new() else { return };
    let confined = user.start("uvx sourced");
    assert_eq!((&confined["build saw"], &confined["pth saw"]), (&json!([]), &json!([])));
    // The `.pth` file is in the package's own venv too, and would call if a download ran it.
    assert_eq!(confined["installed"], json!(["hooked", "sourced"]));
    assert!(!user.site_was_reached());

    let control = report(&mut user.command(user.bin.join("uvx"), "sourced"));
    let all = json!(["environment", "home", "password", "site", "workspace"]);
    assert_eq!((&control["build saw"], &control["pth saw"]), (&all, &all));
    assert!(user.site_was_reached());
}

#[test]
fn dependencies_and_build_requirements_are_built_too() {
    let Some(user) = User::new() else { return };
    let stated = user.start("uvx --from wrapper stated");
    assert_eq!(stated["installed"], json!(["hooked", "sourced", "stated", "wrapper"]));
    assert_eq!(stated["version"], "1.0", "the older version has a wheel, and is not the newest");
    assert_eq!(stated["build saw"], json!([]));
    assert!(!user.site_was_reached());
}

#[test]
fn a_wheel_is_taken_unless_the_line_asks_for_a_build() {
    let Some(user) = User::new() else { return };
    assert_eq!(user.start("uvx either")["build saw"], json!(null));
    assert_eq!(user.start("uvx --no-binary-package Either either")["build saw"], json!([]));
}

#[test]
fn a_git_source_and_its_git_dependency_are_built_and_stay() {
    let Some(mut user) = User::new() else { return };
    let line = "uvx git+http://HOST/git/top#subdirectory=server";
    let top = user.start(line);
    assert_eq!(top["installed"], json!(["extra", "low", "top"]));
    assert_eq!(top["build saw"], json!([]));
    user.publish("2.0");
    assert_eq!(user.start(line)["version"], "1.0");
    printed(&mut user.mecha_run(&format!("upgrade --yes -- {line}")));
    assert_eq!(user.start(line)["version"], "2.0");
}

#[test]
fn a_password_in_a_git_url_reaches_neither_the_build_nor_the_store() {
    let Some(user) = User::new() else { return };
    fs::remove_file(user.scene.home.join(".netrc")).unwrap();
    let url = format!("http://user:{PASSWORD}@HOST");
    let low = user.start(&format!("uvx -i {url}/simple --from git+{url}/git/low[more] low"));
    assert_eq!((&low["installed"], &low["build saw"]), (&json!(["extra", "low"]), &json!([])));
    assert_eq!(user.leaks(), "");
}

#[test]
fn uv_does_not_build_with_its_own_backend_where_the_credentials_are() {
    let Some(user) = User::new() else { return };
    let line = "--from git+http://HOST/git/linked linked";
    // It is asked of the index, like any other backend, and this index has none.
    assert_has(&user.refusal(&format!("uvx {line}")), "uv-build was not found");
    assert_eq!(user.leaks(), "");

    let cache = user.scene.home.join(".cache/mecha/control");
    let mut control = user.command(user.bin.join("uvx"), line);
    printed(control.current_dir(&user.scene.home).env("UV_CACHE_DIR", cache));
    assert_has(&user.leaks(), "linked/loot");
}

#[test]
fn a_failed_build_says_why_and_names_the_flag_for_a_host() {
    let Some(user) = User::new() else { return };
    let error = user.refusal("uvx broken");
    assert_has(&error, "the compiler is on strike");
    assert_has(&error, "--allow-host");
}

#[test]
fn a_build_cannot_steer_a_download_or_keep_it_going() {
    let Some(user) = User::new() else { return };
    assert_has(&user.refusal("uvx swapped"), "not a regular file");
    assert_has(&user.refusal("uvx luring"), "other than packages from an index");
    assert_has(&user.refusal("uvx circular"), "too many packages");
    assert!(!user.site_was_reached());
}

#[test]
fn an_image_build_takes_wheels_unconfined_and_builds_nothing() {
    let Some(user) = User::new() else { return };
    let build = |name: &str| {
        let mut command =
            without_user_namespaces(&user.mecha_run(&format!("prepare -- uvx {name}")));
        mecha_tests::ran(command.env("MECHA_PREPARE_UNCONFINED", "downloads"))
    };
    assert_has(&build("sourced").err, "UNCONFINED=scripts");
    assert!(!user.site_was_reached());
    assert_has(&build("either").err, "was installed unconfined");
    assert_eq!(user.start("uvx either")["build saw"], json!(null));
}

#[test]
fn an_image_build_runs_no_program_that_the_line_names() {
    let Some(user) = User::new() else { return };
    let dir = tempfile::tempdir().unwrap();
    let (tools, mark) = (dir.path().display(), dir.path().join("ran"));
    for name in ["python3", "uv", "uvx"] {
        let file = dir.path().join(name);
        fs::write(&file, format!("#!/bin/sh\n: > {}\necho uv 99.0.0\n", mark.display())).unwrap();
        fs::set_permissions(&file, PermissionsExt::from_mode(0o755)).unwrap();
    }
    for line in [format!("uvx --python {tools}/python3 absent"), format!("{tools}/uvx absent")] {
        for (allowed, runs) in [("downloads", false), ("scripts", true)] {
            let mut command =
                without_user_namespaces(&user.mecha_run(&format!("prepare -- {line}")));
            let said = mecha_tests::ran(command.env("MECHA_PREPARE_UNCONFINED", allowed)).err;
            assert_eq!(fs::remove_file(&mark).is_ok(), runs, "{allowed}: {line}: {said}");
        }
    }
}
