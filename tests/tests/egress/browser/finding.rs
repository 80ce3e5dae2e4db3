//! Which browser a server gets, and how it is started. Each "browser" here prints its arguments.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use mecha_harness::{Ran, assert_has, ran};
use mecha_tests::{Scene, mecha_run, peers};

const CACHE: &str = "../home/.cache/ms-playwright";

fn install(scene: &Scene, path: &str, name: &str) {
    let path = scene.write(path, format!("#!/bin/sh\necho {name} \"$@\"\n"));
    fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
}

/// Runs `script` under `--browser`, on a machine whose only packaged browser is in the scene's `opt`,
/// and whose `/var/lib` is the scene's `lib`.
fn run(scene: &Scene, script: &str) -> Ran {
    const SET_UP: &str = r#"mkdir -p ../opt ../lib; mount --bind ../opt /opt; mount --bind ../lib /var/lib
        for dir in /usr/lib*/chromium*/; do [ ! -d "$dir" ] || mount -t tmpfs none "$dir"; done
        exec "$@""#;
    let mut command = scene.command("unshare");
    command.args(["-Urm", "sh", "-ec", SET_UP, "sh"]).arg(mecha_run());
    command.envs([("DISPLAY", ":0"), ("WAYLAND_DISPLAY", "wayland-0")]);
    ran(command.args(["--browser", "--", "sh", "-ec", script]))
}

fn first_words(ran: Ran) -> Vec<String> {
    ran.ok().lines().map(|line| line.split(' ').next().unwrap().to_owned()).collect()
}

#[test]
fn every_path_leads_to_chrome_or_else_to_playwrights_newest_build() {
    const PATHS: &str = "/opt/google/chrome/chrome; $PUPPETEER_EXECUTABLE_PATH
        $PLAYWRIGHT_BROWSERS_PATH/chromium-999/chrome-linux/chrome";
    let Some(()) = peers::native() else { return };
    let scene = Scene::new();
    run(&scene, "true").failed(125, &["--browser needs", "npx playwright install chromium"]);
    install(&scene, "../lib/snapd/snap/bin/chromium", "snap");
    run(&scene, "true").failed(125, &["is a snap", "npx playwright install chromium"]);
    install(&scene, &format!("{CACHE}/chromium-999/chrome-linux/chrome"), "old");
    assert_eq!(first_words(run(&scene, PATHS)), ["old"; 3]);
    install(&scene, &format!("{CACHE}/chromium-1200/chrome-linux64/chrome"), "new");
    assert_eq!(first_words(run(&scene, PATHS)), ["new"; 3]);
    install(&scene, "../opt/google/chrome/chrome", "chrome");
    assert_eq!(first_words(run(&scene, PATHS)), ["chrome"; 3]);
}

#[test]
fn it_starts_headless_with_its_sandbox_and_a_profile_that_no_other_is_using() {
    let Some(()) = peers::native() else { return };
    let scene = Scene::new();
    install(&scene, "../opt/google/chrome/chrome", "chrome");
    let flags = "--no-sandbox -no-sandbox=1 --headless=false --disable-seccomp-filter-sandbox";
    let line = run(&scene, &format!("$CHROME_PATH {flags} --user-data-dir=$HOME/p 'a  b'")).ok();
    assert!(line.starts_with("chrome --headless ") && !line.contains("sandbox"), "{line}");
    assert!(line.ends_with(" --user-data-dir=/mecha/home/p a  b") && !line.contains("false"));
    let second = "cd; mkdir -p p; flock p/mecha-profile.lock $CHROME_PATH --user-data-dir=p url";
    let line = run(&scene, second).ok();
    assert!(line.ends_with(" url") && !line.contains("user-data-dir"), "{line}");
    assert_eq!(run(&scene, "echo \"[$DISPLAY$WAYLAND_DISPLAY]\"").ok(), "[]");
}

#[test]
fn a_link_that_a_server_planted_gets_no_directory_mounted() {
    let Some(()) = peers::native() else { return };
    let scene = Scene::new();
    install(&scene, "../home/private/chrome", "private");
    fs::create_dir_all(scene.workspace.join("cache/chromium-1")).unwrap();
    fs::create_dir(scene.home.join(".cache")).unwrap();
    symlink(scene.workspace.join("cache"), scene.workspace.join(CACHE)).unwrap();
    let link = scene.workspace.join("cache/chromium-1/chrome-linux");
    symlink(scene.home.join("private"), &link).unwrap();
    run(&scene, "true").failed(125, &[link.to_str().unwrap(), "a server could have made"]);

    // The same link is followed where only the user could have made it.
    fs::remove_file(scene.workspace.join(CACHE)).unwrap();
    fs::rename(scene.workspace.join("cache"), scene.workspace.join(CACHE)).unwrap();
    assert_eq!(first_words(run(&scene, "$CHROME_PATH")), ["private"], "the control");
}

#[test]
fn a_backend_that_cannot_confine_a_browser_refuses() {
    let scene = Scene::new();
    for backend in ["none", "docker"] {
        let ended = ran(scene.mecha_run().args(["--backend", backend, "--browser", "--", "true"]));
        ended.failed(125, &["cannot enforce --browser", "--backend native"]);
    }
}

#[test]
fn without_a_writable_workspace_playwrights_output_is_saved() {
    let Some(()) = peers::native().and(peers::chromium()) else { return };
    let scene = Scene::new();
    let save = "dir=${PLAYWRIGHT_MCP_OUTPUT_DIR:-.}; mkdir -p $dir; echo image > $dir/page.png";
    let run = |flag| ran(scene.mecha_run().args(["--browser", flag, "--", "sh", "-ec", save]));
    for flag in ["--no-workspace", "--read-only"] {
        let notes = run(flag).err;
        let kept = notes.lines().find(|line| line.ends_with("page.png")).expect(&notes);
        assert_eq!(fs::read_to_string(kept.trim()).unwrap(), "image\n");
    }
    run("--workspace=.").ok();
    assert!(scene.workspace.join("page.png").is_file());
}

#[test]
fn explain_names_the_browser_and_what_the_flag_opens() {
    let Some(()) = peers::native().and(peers::chromium()) else { return };
    let scene = Scene::new();
    let config =
        scene.write("../mecha.toml", "[servers.a]\ncommand = 'true'\nsandbox.browser = true");
    let text = ran(scene.mecha_run().args(["explain", "--config"]).arg(config)).ok();
    let program = text.lines().find_map(|line| line.strip_suffix(", headless")).unwrap();
    assert!(Path::new(program.rsplit(' ').next().unwrap()).is_file(), "{program}");
    assert_has(&text, "it can make user, PID and network namespaces");
}
