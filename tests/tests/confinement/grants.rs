//! The workspace, `--ro`, `--rw` and `--hide`.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::os::unix::net::UnixListener;

use mecha_tests::{Passthrough, Scene};

use crate::backend::{Backend, ran, text};

#[test]
fn read_only_and_the_extra_mounts_do_what_they_say() {
    for backend in Backend::all() {
        let scene = Scene::new();
        let [docs, out] = ["../my docs/a", "../out/a"]
            .map(|name| scene.write(name, "x").parent().unwrap().canonicalize().unwrap());
        scene.write("build/a", "x");
        let flags = ["--read-only", "--ro", text(&docs), "--rw", text(&out), "--rw=build"];
        backend.sh(&scene, &flags, "cat '../my docs/a' && touch ../out/b build/b").ok();
        assert!(out.join("b").exists() && scene.workspace.join("build/b").exists());
        for write in ["touch b", "touch '../my docs/b'"] {
            backend.sh(&scene, &flags, write).denied();
            Backend::none().sh(&scene, &[], write).ok();
        }
    }
}

#[test]
fn a_read_only_part_of_the_workspace_cannot_be_moved_away() {
    for backend in Backend::all() {
        let scene = Scene::new();
        scene.write("a/b/kept", "x");
        for script in ["touch a/b/new", "mv a/b a/c", "mv a c"] {
            backend.sh(&scene, &["--ro=a/b"], script).denied();
        }
        backend.sh(&scene, &["--ro=a/b"], "touch a/new").ok();
        backend.sh(&scene, &[], "touch a/b/new && mv a/b a/c && mv a c").ok();
    }
}

#[test]
fn what_is_hidden_is_empty_and_takes_no_write() {
    for backend in Backend::all() {
        let scene = Scene::new();
        for name in [".env", "keys/private", "keys/public/key"] {
            scene.write(name, "secret");
        }
        let flags = ["--hide=.env", "--hide=keys", "--ro=keys/public"];
        assert_eq!(backend.sh(&scene, &flags, "grep -rl secret .").ok(), "./keys/public/key");
        backend.sh(&scene, &flags, "echo x > .env").denied();
        backend.sh(&scene, &flags, "touch keys/new").denied();
        assert_eq!(backend.sh(&scene, &[], "grep -rl secret . | wc -l").ok(), "3");
    }
}

#[test]
fn the_home_and_the_root_are_not_taken_as_a_workspace() {
    for backend in Backend::all() {
        let scene = Scene::new();
        let key = scene.write(scene.home.join("key"), "x");
        let script = format!("pwd; cat {}", key.display());
        for cwd in [&*scene.home, &scene.root, "/".as_ref()] {
            let ran =
                ran(backend.command(&scene, &[]).args(["sh", "-c", &script]).current_dir(cwd));
            assert!(
                ran.out == "/mecha/home" && ran.err.contains("not taken as a workspace"),
                "{ran:#?}"
            );
            backend
                .sh(&scene, &["--workspace", text(cwd)], "echo started")
                .refused("holds your whole home");
        }
        assert_eq!(
            backend.sh(&scene, &["--no-workspace", "--ro", text(&scene.home)], &script).ok(),
            "/mecha/home\nx"
        );
    }
}

#[test]
fn a_grant_of_the_root_still_hides_the_hosts_processes() {
    let Some(native) = Backend::native() else { return };
    let scene = Scene::new();
    native.sh(&scene, &["--ro=/"], "grep -q ^root: /etc/passwd && test -d /var").ok();
    let sees_us = format!("test -d /proc/{}", std::process::id());
    Backend::none().sh(&scene, &[], &sees_us).ok();
    native.sh(&scene, &["--ro=/"], &sees_us).denied();
    native.sh(&scene, &["--ro=/proc"], "echo started").refused("its own /proc");
}

#[test]
fn a_link_planted_for_the_next_launch_grants_nothing() {
    for backend in Backend::all() {
        let scene = Scene::new();
        scene.write(scene.home.join(".ssh/key"), "secret");
        scene.write("data/key", "public");
        assert_eq!(backend.sh(&scene, &["--ro=data"], "cat data/key").ok(), "public");
        backend.sh(&scene, &[], "rm -r data && ln -s ../home/.ssh data").ok();
        // Nor may one that stays inside the workspace open what is guarded there.
        scene.write(".vscode/tasks.json", "");
        symlink(".vscode", scene.workspace.join("out")).unwrap();
        backend.sh(&scene, &["--rw=out"], "touch out/new").refused("a link that a server could");
        for flag in ["--ro=data", "--rw=data", "--workspace=data", "--hide=data"] {
            backend.sh(&scene, &[flag], "cat data/key key").refused("a link that a server could");
        }
    }
}

#[test]
fn a_grant_named_through_the_users_own_link_works_by_that_name() {
    let Some(native) = Backend::native() else { return };
    let scene = Scene::new();
    scene.write("../volume/a", "x");
    let link = scene.home.join("data");
    symlink("../volume", &link).unwrap();
    assert_eq!(
        native.sh(&scene, &["--ro", text(&link)], &format!("cat {}/a", link.display())).ok(),
        "x"
    );
}

#[test]
fn a_socket_is_reachable_where_it_is_itself_granted() {
    let Some(native) = Backend::native() else { return };
    let scene = Scene::new();
    let _listener = UnixListener::bind(scene.workspace.join("db.sock")).unwrap();
    let connect = "perl -MSocket -e 'socket S, AF_UNIX, SOCK_STREAM, 0; connect S, pack_sockaddr_un q(db.sock) or exit 1'";
    native.sh(&scene, &["--rw=db.sock"], connect).ok();
    native.sh(&scene, &[], connect).denied();
}

#[test]
fn a_path_in_the_arguments_that_was_not_granted_gets_a_note() {
    for backend in Backend::all() {
        let scene = Scene::new();
        let notes = |flags: &[&str]| {
            ran(backend.command(&scene, flags).args(["true", ".", text(&scene.home)])).err
        };
        assert!(notes(&[]).contains(&format!("--ro {}", scene.home.display())), "{}", notes(&[]));
        assert_eq!(notes(&["--ro", text(&scene.home)]), "");
    }
}

#[test]
fn a_missing_grant_and_an_unenforceable_one_are_refused() {
    let scene = Scene::new();
    for backend in Backend::all() {
        backend.sh(&scene, &["--ro=absent"], "echo started").refused("absent: No such file");
    }
    for flag in [
        "--read-only",
        "--hide=.",
        "--ro=.",
        "--ephemeral",
        "--memory=1G",
        "--allow-host=example.com",
    ] {
        Backend::none().sh(&scene, &[flag], "echo started").refused("cannot enforce");
    }
}

#[test]
fn roots_server_can_use_another_users_workspace() {
    let Some(native) = Backend::native().filter(|_| rustix::process::geteuid().is_root()) else {
        return;
    };
    let scene = Scene::new();
    chown(&scene.workspace, Some(4242), Some(4242)).unwrap();
    for dir in [&scene.root, &scene.workspace] {
        fs::set_permissions(dir, PermissionsExt::from_mode(0o700)).unwrap();
    }
    assert_eq!(native.sh(&scene, &[], "touch new ~/new && id -u").ok(), "4242");
    assert_eq!(scene.workspace.join("new").metadata().unwrap().uid(), 4242);
}
