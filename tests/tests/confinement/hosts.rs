//! Hosts that allow less. Each is made in a user namespace of the test's own.

use mecha_tests::{Passthrough, Scene, mecha_run};

use crate::backend::{Backend, Ran, eventually, ran};

/// Runs `mecha-run ARGUMENTS` after `set_up`.
fn on_host(scene: &Scene, set_up: &str, arguments: &[&str]) -> Ran {
    wrapped(scene, set_up, &[], arguments)
}

fn wrapped(scene: &Scene, set_up: &str, wrapper: &[&str], arguments: &[&str]) -> Ran {
    let script = format!("{set_up} && exec \"$@\"");
    ran(scene
        .command("unshare")
        .args(["-Urm", "sh", "-c", &script, "sh"])
        .args(wrapper)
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
    let script = "touch ready; until test -e saved && ! test -s notes; do sleep 0.02; done; \
                  mkdir -p a/b/.claude || exit 0; sleep 60";
    for backend in Backend::native().into_iter().chain(Backend::fallback()) {
        for limit in ["instances", "watches"] {
            let scene = Scene::new();
            scene.write("notes", "old");
            let set_up = format!("echo 0 > /proc/sys/user/max_inotify_{limit}");
            let arguments = ["--hide=notes", "--", "timeout", "30", "sh", "-c", script];
            let ran = std::thread::scope(|scope| {
                let server = scope.spawn(|| wrapped(&scene, &set_up, &backend.wrapper, &arguments));
                eventually("the server starts", || scene.workspace.join("ready").exists());
                let saving = scene.write("saving", "new");
                std::fs::rename(saving, scene.workspace.join("notes")).unwrap();
                scene.write("saved", "");
                server.join().unwrap()
            });
            assert_eq!(ran.code, Some(if backend.is_watched() { 137 } else { 0 }), "{ran:#?}");
            assert!(ran.err.contains("a/b/.claude"), "{ran:#?}");
        }
    }
}

#[test]
fn a_mount_below_a_read_only_grant_is_read_only() {
    let Some(_) = Backend::native() else { return };
    let scene = Scene::new();
    let set_up = "mkdir -p volume && mount -t tmpfs none volume";
    on_host(&scene, set_up, &["--", "touch", "volume/file"]).ok();
    on_host(&scene, set_up, &["--read-only", "--", "touch", "volume/file"]).denied();
}

/// `/mnt` stands for `/nix/store`.
const NIXOS: &str = "mount -t tmpfs none /etc && mount -t tmpfs none /mnt && (
    mkdir -p /etc/ssl/certs /mnt/etc/ssl/certs /mnt/etc/ssl/private /mnt/cacert && cd /mnt &&
    echo roots > cacert/bundle && echo key | tee cacert/key etc/ssl/private/key > /dev/null &&
    ln -s /mnt/etc /etc/static && ln -s /etc/static/ssl/private/key /etc/ssl/certs/key &&
    for name in ca-certificates.crt ca-bundle.crt; do
        ln -s /mnt/cacert/bundle etc/ssl/certs/$name &&
        ln -s /etc/static/ssl/certs/$name /etc/ssl/certs/$name
    done)";

const FEDORA: &str = "mount -t tmpfs none /etc && (
    cd /etc && mkdir -p java/jdk/security pki/java pki/ca-trust/extracted/java &&
    echo roots > pki/ca-trust/extracted/java/cacerts && echo key > pki/java/keystore &&
    ln -s /etc/pki/ca-trust/extracted/java/cacerts pki/java/cacerts &&
    ln -s /etc/pki/java/cacerts java/jdk/security/cacerts)";

#[test]
fn tls_roots_behind_links_are_there_and_no_key_beside_them_is() {
    let Some(_) = Backend::native() else { return };
    let files = [
        (NIXOS, "/etc/ssl/certs/ca-certificates.crt", "roots"),
        (NIXOS, "/etc/ssl/certs/ca-bundle.crt", "roots"),
        (NIXOS, "/etc/ssl/certs/key", "key"),
        (NIXOS, "/etc/static/ssl/private/key", "key"),
        (NIXOS, "/mnt/cacert/key", "key"),
        (FEDORA, "/etc/java/jdk/security/cacerts", "roots"),
        (FEDORA, "/etc/pki/java/keystore", "key"),
    ];
    for (layout, path, content) in files {
        let script = format!("cat {path} || echo absent");
        let read =
            |backend| on_host(&Scene::new(), layout, &[backend, "--", "sh", "-c", &script]).ok();
        assert_eq!(read("--backend=none"), content, "the control");
        assert_eq!(read("--backend=native"), content.replace("key", "absent"), "{path}");
    }
}
