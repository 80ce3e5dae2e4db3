//! The private home and the private `/tmp`.

use std::fs;

use mecha_tests::{Passthrough, Scene};

use crate::backend::{Backend, ran, text};

/// Prints how often this command line has been run with this home.
const COUNT: &str = "echo >> ~/runs; wc -l < ~/runs";

#[test]
fn a_home_lasts_and_is_one_servers_alone() {
    for backend in Backend::all() {
        let scene = Scene::new();
        let other = scene.write("../other/a", "").with_file_name("");
        assert_eq!(backend.sh(&scene, &[], COUNT).ok(), "1");
        assert_eq!(backend.sh(&scene, &["--name=renamed"], COUNT).ok(), "2");
        assert_eq!(backend.sh(&scene, &[], &format!("{COUNT} # another command")).ok(), "1");
        assert_eq!(backend.sh(&scene, &["--workspace", text(&other)], COUNT).ok(), "1");
    }
}

#[test]
fn an_ephemeral_home_and_tmp_are_gone_at_exit() {
    for backend in Backend::all() {
        let scene = Scene::new();
        for _ in 0..2 {
            assert_eq!(backend.sh(&scene, &["--ephemeral"], COUNT).ok(), "1");
        }
        assert!(!scene.home.join(".local/share/mecha/homes").exists());
        for _ in 0..2 {
            assert_eq!(backend.sh(&scene, &[], &COUNT.replace('~', "/tmp")).ok(), "1");
        }
    }
}

#[test]
fn other_servers_homes_stay_hidden_under_a_grant_of_the_home() {
    for backend in Backend::all() {
        let scene = Scene::new();
        backend.sh(&scene, &[], "echo private > ~/notes").ok();
        let search = format!("grep -r private {}", scene.home.display());
        Backend::none().sh(&scene, &[], &search).ok();
        for flag in ["--ro", "--rw"] {
            backend.sh(&scene, &[flag, text(&scene.home)], &search).denied();
        }
        backend
            .sh(&scene, &["--rw", text(&scene.home)], "mv ../home/.local ../home/moved")
            .denied();
    }
}

#[test]
fn a_link_planted_in_the_home_is_not_written_through() {
    for backend in Backend::all() {
        let scene = Scene::new();
        let target = scene.home.join("planted");
        let plant = format!("ln -sfn {} ~/.gitconfig", target.display());
        for _ in 0..2 {
            backend.sh(&scene, &[], &plant).ok();
        }
        assert!(!target.exists());
    }
}

#[test]
fn a_home_that_cannot_be_made_is_an_error_with_the_way_out() {
    for backend in Backend::all() {
        let scene = Scene::new();
        fs::write(scene.home.join(".local"), "a file").unwrap();
        backend.sh(&scene, &[], "echo started").refused("--ephemeral");
        ran(backend.command(&scene, &[]).arg("true").env("XDG_DATA_HOME", scene.root.join("data")))
            .ok();
    }
}

#[test]
fn a_server_with_the_home_cannot_be_the_one_to_make_mechas_directories() {
    for backend in Backend::all() {
        let scene = Scene::new();
        let flags = ["--ephemeral", "--rw", text(&scene.home)];
        let plant = |dir| {
            format!(
                "cd ../home && mkdir -p .new/inner && mkdir -p $(dirname {dir}) && mv -T .new {dir}"
            )
        };
        for dir in [".local/state/mecha", ".local/share/mecha", ".cache/mecha", ".config/mecha"] {
            backend.sh(&scene, &flags, &plant(dir)).denied();
        }
        backend.sh(&scene, &flags, &plant(".cache/other")).ok();
    }
}

#[test]
fn a_server_that_can_read_the_home_finds_the_place_of_future_logins_masked() {
    for backend in Backend::all() {
        let scene = Scene::new();
        let flags = ["--ephemeral", "--ro", text(&scene.home)];
        let is_masked = |dir| format!("grep -F '/home/{dir} ' /proc/self/mountinfo");
        backend.sh(&scene, &flags, &is_masked(".local/state/mecha")).ok();
        assert_ne!(backend.sh(&scene, &flags, &is_masked(".local/state")).code, Some(0));
    }
}
