//! `protect`, run from the cache of `npx`, `uvx` or their like. `tests/install` runs the real ones.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use mecha_harness::assert_has;
use mecha_tests::{mecha_run, ran};
use serde_json::json;

use crate::site::{Site, evaluate, read};

const NPX: &str = ".npm/_npx/1f2e/node_modules/mecha-run-linux-x64/bin/mecha-run";
const COPY: &str = ".local/state/mecha/bin/mecha-run";

/// `cp` does the writing: a descriptor of ours could reach another test's child, and keep it busy.
fn install(site: &Site, path: &str) -> PathBuf {
    let program = site.scene.home.join(path);
    fs::create_dir_all(program.parent().unwrap()).unwrap();
    ran(Command::new("cp").arg(mecha_run()).arg(&program)).ok();
    program
}

/// As those tools do, it puts the program's directory first on `PATH`.
fn protect(site: &Site, program: &Path, flags: &[&str]) -> String {
    let path = format!("{}:{}", program.parent().unwrap().display(), site.path);
    ran(site.scene.command(program).arg("protect").args(flags).env("PATH", path)).ok()
}

#[test]
fn only_a_program_in_a_cache_is_replaced_by_a_copy() {
    let Some(site) = Site::new() else { return };
    site.servers(json!({"notes": {"command": "server"}}));
    let venvs = [".cache/uv/archive-v0/x", "pipx-cache/1f2e", ".local/share/uv/tools/mecha-run"];
    for venv in venvs {
        site.in_home(&format!("{venv}/pyvenv.cfg"), "");
        site.in_home(&format!("{venv}/CACHEDIR.TAG"), "");
    }
    site.in_home("pipx-cache/CACHEDIR.TAG", "");
    let mut program = install(&site, NPX);
    for (prefix, is_cache) in [
        (".npm/_npx/3d4c/node_modules/mecha-run-linux-x64", true),
        (".cache/pnpm/dlx/1f2e/node_modules/mecha-run-linux-x64", true),
        ("tmp/xfs-1f2e/dlx-7/node_modules/mecha-run-linux-x64", true),
        ("tmp/bunx-1000-mecha-run@latest/node_modules/mecha-run-linux-x64", true),
        (".bun/install/cache/.bunx-1000/mecha-run@latest/node_modules/mecha-run-linux-x64", true),
        (venvs[0], true),
        (venvs[1], true),
        (venvs[2], false),
        (".local/lib/node_modules/mecha-run-linux-x64", false),
    ] {
        let moved = site.in_home(&format!("{prefix}/bin/mecha-run"), "");
        fs::rename(&program, &moved).unwrap();
        program = moved;
        let named = if is_cache { site.scene.home.join(COPY) } else { program.clone() };
        let printed = protect(&site, &program, &["--dry-run"]);
        assert_has(&printed, named.to_str().unwrap());
        assert_has(&printed, "Would protect 1 server");
    }
    assert!(!site.scene.home.join(COPY).exists(), "a dry run writes nothing");
}

#[test]
fn the_copy_outlasts_the_cache_is_kept_current_and_no_server_can_write_it() {
    let Some(site) = Site::new() else { return };
    let file = site.servers(json!({"notes": {"command": "server"}}));
    let copy = site.scene.home.join(COPY);
    let printed = protect(&site, &install(&site, NPX), &[]);
    assert_has(&printed, &format!("`{} protect --undo`", copy.display()));
    assert_eq!(read(&file)["mcpServers"]["notes"]["command"], copy.to_str().unwrap());
    fs::remove_dir_all(site.scene.home.join(".npm")).unwrap();
    assert_eq!(evaluate(&mut site.start(&file, "notes"), "6 * 7"), "42");

    let beside = copy.with_file_name("other");
    let touch = |flags: &[&str]| {
        ran(site.scene.mecha_run().args(flags).args(["--", "touch"]).arg(&beside));
        beside.exists()
    };
    assert!(!touch(&["--rw", site.scene.home.to_str().unwrap()]));
    assert!(!touch(&["--rw", copy.parent().unwrap().to_str().unwrap()]));
    assert!(touch(&["--backend", "none"]), "the control");

    fs::write(&copy, "an older version").unwrap();
    site.protect(&[]).ok();
    assert_eq!(evaluate(&mut site.start(&file, "notes"), "6 * 7"), "42");
    let inode = copy.metadata().unwrap().ino();
    site.protect(&[]).ok();
    assert_eq!(copy.metadata().unwrap().ino(), inode, "a current copy is left alone");
}

#[test]
fn no_entry_names_a_link_that_a_project_could_change() {
    let Some(site) = Site::new() else { return };
    site.servers(json!({"notes": {"command": "server"}}));
    let is_named = |program: &Path, target: &Path, directory: PathBuf| {
        let link = directory.join("mecha-run");
        fs::create_dir_all(&directory).unwrap();
        std::os::unix::fs::symlink(target, &link).unwrap();
        let path = format!("{}:{}", directory.display(), site.path);
        let mut protect = site.scene.command(program);
        protect.args(["protect", "--dry-run"]).env("PATH", path);
        ran(protect.current_dir(&site.scene.workspace)).ok().contains(link.to_str().unwrap())
    };
    let (cached, copy) = (install(&site, NPX), install(&site, COPY));
    assert!(!is_named(&cached, &copy, site.scene.root.join("node_modules/.bin")));
    assert!(!is_named(&copy, &copy, site.scene.workspace.join("tools")));
    assert!(is_named(&copy, &copy, site.scene.home.join("links")), "the control");
}
