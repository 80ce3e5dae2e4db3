//! A user who has moved the XDG directories, and a client that does not pass the variables on.

use std::fs;
use std::path::Path;
use std::process::Command;

use mecha_harness::assert_has;
use mecha_tests::{Ran, ran};
use serde_json::json;

use crate::site::{Site, evaluate};

const READ: &str = "open(os.path.expanduser('~/note')).read()";

fn with_xdg(base: &Path, mut command: Command) -> Command {
    for kind in ["CONFIG", "DATA", "STATE", "CACHE"] {
        command.env(format!("XDG_{kind}_HOME"), base.join(kind));
    }
    command
}

fn write(mut server: Command, text: &str) {
    evaluate(&mut server, &format!("open(os.path.expanduser('~/note'), 'w').write('{text}')"));
}

fn run(site: &Site, base: &Path, words: &[&str]) -> Ran {
    ran(with_xdg(base, site.scene.mecha_run()).args(words).env("PATH", &site.path))
}

#[test]
fn after_protect_the_home_and_the_state_are_the_same_without_the_variables() {
    let Some(site) = Site::new() else { return };
    let (file, base) =
        (site.servers(json!({"s": {"command": "server"}})), site.scene.root.join("x"));
    run(&site, &base, &["protect"]).ok();
    write(with_xdg(&base, site.start(&file, "s")), "remembered");
    assert_eq!(evaluate(&mut site.start(&file, "s"), READ), "remembered");
    assert_eq!(run(&site, &base, &["token"]).ok(), ran(site.scene.mecha_run().arg("token")).ok());

    fs::remove_dir_all(base.join("CACHE")).unwrap();
    let doctor = ran(site.scene.mecha_run().arg("doctor").env("PATH", &site.path));
    assert_has(&doctor.out, ".cache/mecha links to a directory that is gone");
}

#[test]
fn two_stores_are_merged_only_when_asked_and_nothing_is_lost() {
    // The second is another file system on most machines.
    for parent in [std::env::temp_dir(), "/dev/shm".into()] {
        let Some(site) = Site::new() else { return };
        let base = tempfile::tempdir_in(parent).unwrap();
        let (base, entry) = (base.path(), json!({"command": "server"}));
        let file = site.servers(json!({"without": entry, "with": entry, "both": entry}));
        site.protect(&[]).ok();
        let (without, with) =
            (|name| site.start(&file, name), |name| with_xdg(base, site.start(&file, name)));
        write(without("without"), "1");
        write(with("with"), "2");
        write(without("both"), "3");
        write(with("both"), "4");

        assert_has(&run(&site, base, &["protect"]).err, "mecha-run store merge");
        assert_eq!(evaluate(&mut without("both"), READ), "3");
        let doctor = run(&site, base, &["doctor"]);
        assert!(doctor.code == Some(1) && doctor.out.contains("PROBLEM  store"), "{doctor:#?}");

        assert_has(&run(&site, base, &["store", "merge"]).ok(), "share/mecha.unmerged-1");
        for (name, note) in [("without", "1"), ("with", "2"), ("both", "4")] {
            assert_eq!(
                [without(name), with(name)].map(|mut it| evaluate(&mut it, READ)),
                [note; 2]
            );
        }
        let aside = site.scene.home.join(".local/share/mecha.unmerged-1");
        let found = ran(site.scene.command("grep").args(["-rh", "--include=note", ""]).arg(aside));
        assert_eq!(found.ok(), "3");
        assert_has(&run(&site, base, &["store", "merge"]).ok(), "nothing to merge");
        assert_has(&run(&site, base, &["protect", "--undo"]).ok(), "its original bytes");
    }
}
