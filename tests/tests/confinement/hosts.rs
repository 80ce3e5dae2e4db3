//! Hosts that allow less. Each is made in a user namespace of the test's own.

use mecha_tests::{Scene, mecha_run};

use crate::backend::{Backend, Ran, eventually, ran};

/// Runs `mecha-run ARGUMENTS` after `set_up`.
fn on_host(scene: &Scene, set_up: &str, arguments: &[&str]) -> Ran {
    let script = format!("{set_up} && exec \"$@\"");
    ran(scene
        .command("unshare")
        .args(["-Urm", "sh", "-c", &script, "sh"])
        .arg(mecha_run())
        .args(arguments)
        .env("DOCKER_HOST", "unix:///nonexistent"))
}

#[test]
fn without_user_namespaces_nothing_is_started() {
    let Some(_) = Backend::native() else { return };
    let scene = Scene::new();
    let forbid = "echo 0 > /proc/sys/user/max_user_namespaces";
    assert_eq!(on_host(&scene, "true", &["--", "echo", "started"]).ok(), "started");
    for backend in ["--backend=auto", "--backend=native"] {
        on_host(&scene, forbid, &[backend, "--", "echo", "started"])
            .refused("user.max_*_namespaces");
    }
    let doctor = on_host(&scene, forbid, &["doctor"]);
    assert!(doctor.code == Some(8) && doctor.out.contains("native: unavailable"), "{doctor:#?}");
}

#[test]
fn where_a_fresh_proc_is_refused_there_is_none() {
    let Some(_) = Backend::native() else { return };
    let scene = Scene::new();
    let list = ["--", "sh", "-c", "echo /proc/sel?"];
    assert_eq!(on_host(&scene, "true", &list).ok(), "/proc/self");
    let covered = on_host(&scene, "mount -t tmpfs none /proc/tty", &list);
    assert!(covered.err.contains("no /proc"), "{covered:#?}");
    assert_eq!(covered.ok(), "/proc/sel?");
}

#[test]
fn guards_are_kept_without_inotify() {
    let Some(_) = Backend::native() else { return };
    let scene = Scene::new();
    scene.write(".mcp.json", "old");
    let script = "touch ready; until grep -q new .mcp.json && ! test -w .mcp.json; do test -e ready || exit 1; sleep 0.02; done";
    std::thread::scope(|scope| {
        let set_up = "echo 0 > /proc/sys/user/max_inotify_instances";
        let server =
            scope.spawn(|| on_host(&scene, set_up, &["--", "timeout", "30", "sh", "-c", script]));
        eventually("the server starts", || scene.workspace.join("ready").exists());
        std::fs::rename(scene.write("saving", "new"), scene.workspace.join(".mcp.json")).unwrap();
        server.join().unwrap().ok();
    });
}

#[test]
fn a_mount_below_a_read_only_grant_is_read_only() {
    let Some(_) = Backend::native() else { return };
    let scene = Scene::new();
    let set_up = "mkdir -p volume && mount -t tmpfs none volume";
    on_host(&scene, set_up, &["--", "touch", "volume/file"]).ok();
    on_host(&scene, set_up, &["--read-only", "--", "touch", "volume/file"]).denied();
}
