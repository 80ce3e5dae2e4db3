//! A protected project that is committed, and cloned by somebody else.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use mecha_harness::assert_has;
use mecha_tests::{mecha_run, peers, ran};
use serde_json::json;

use crate::site::{Site, args, evaluate, read, text};

const HOME_MARK: &str = "open(os.environ['HOME'] + '/mark'";

/// A user who has `mecha-run` on their `PATH`.
fn user() -> Option<Site> {
    let site = Site::new()?;
    symlink(mecha_run(), site.scene.root.join("bin/mecha-run")).unwrap();
    Some(site)
}

fn git(site: &Site, line: &str) {
    let mut git = site.scene.command("git");
    ran(git.args(["-c", "user.name=a", "-c", "user.email=a@a.invalid"]).args(line.split(' '))).ok();
}

fn mark(site: &Site, file: &Path, directory: &Path) -> String {
    evaluate(site.start(file, "a").current_dir(directory), &format!("{HOME_MARK}).read()"))
}

#[test]
fn another_user_starts_it_at_another_path_from_any_directory_that_a_client_picks() {
    let Some(((ada, bob), ())) = user().zip(user()).zip(peers::git()) else { return };
    ada.scene.write("data/a", "shared");
    ada.scene.write("src/deep/a", "");
    for (site, name) in [(&ada, "ada"), (&bob, "bob")] {
        site.in_home("notes/a", name);
    }
    let servers = json!({"mcpServers": {"a": {"command": "server", "args": ["~/notes"]}}});
    let files = [".mcp.json", ".cursor/mcp.json"];
    for file in files {
        ada.scene.write(file, servers.to_string());
    }
    assert_has(&ada.protect(&["--yes"]).ok(), "you can commit it");
    for file in files {
        ada.run(&format!("allow a --origin {file} --ro data --yes")).ok();
        let written = text(&ada.scene.workspace.join(file));
        assert!(!written.contains("\"/") && written.contains("\"./data\""), "{written}");
    }
    for line in ["init -q", "add .", "commit -qm protect"] {
        git(&ada, line);
    }
    git(&bob, &format!("clone -q {} clone", ada.scene.workspace.display()));

    let clone = bob.scene.workspace.join("clone");
    let code = format!("open({:?}).read() + open(sys.argv[1] + '/a').read()", clone.join("data/a"));
    let claude = clone.join(".mcp.json");
    assert_eq!(
        evaluate(bob.start(&claude, "a").current_dir(clone.join("src/deep")), &code),
        "sharedbob"
    );
    let expand = |word: &String| word.replace("${workspaceFolder}", clone.to_str().unwrap());
    let mut cursor = bob.shell(&bob.scene.home, "");
    cursor.args(args(&clone.join(".cursor/mcp.json"), "a").iter().map(expand));
    assert_eq!(evaluate(&mut cursor, &code), "sharedbob");
    let report = ran(&mut bob.shell(&clone, "protect")).ok();
    assert_eq!(report.matches("already protected, with").count(), 2, "{report}");
    ran(bob.start(&claude, "a").current_dir(&bob.scene.home))
        .failed(2, &["no .mcp.json in or above"]);
}

#[test]
fn its_home_is_that_of_an_absolute_origin_and_of_no_other_clone() {
    let Some(site) = user() else { return };
    let project = &site.scene.workspace;
    let file = project.join(".mcp.json");
    // As the entries of 0.1.0 are.
    let old = json!({"command": mecha_run(), "args": ["serve", "--entry", "a", "--origin", file, "--", "server"]});
    site.scene.write(&file, json!({"mcpServers": {"a": old}}).to_string());
    evaluate(
        &mut site.start(&file, "a"),
        &format!("print('kept', end='', file={HOME_MARK}, 'w'), flush=True)"),
    );
    assert_has(&site.protect(&[]).ok(), "already protected");
    site.protect(&["--undo"]).ok();
    site.protect(&["--yes"]).ok();
    assert_eq!(args(&file, "a")[4], ".mcp.json");
    // A nearer file that lacks the entry is not its project.
    let nested = site.scene.write("sub/.mcp.json", "{}");
    assert_eq!(mark(&site, &file, nested.parent().unwrap()), "kept");

    let other = site.scene.root.join("other");
    let copy = site.scene.write(other.join(".mcp.json"), text(&file));
    assert_has(&mark(&site, &copy, &other), "failed");
    for (key, value) in [
        ("cwd", json!(project)),
        (
            "args",
            json!([
                "serve",
                "--entry",
                "a",
                "--origin",
                ".mcp.json",
                "--project",
                project,
                "--",
                "server"
            ]),
        ),
    ] {
        let mut aimed = read(&file);
        aimed["mcpServers"]["a"][key] = value;
        fs::write(&copy, aimed.to_string()).unwrap();
        assert_has(&ran(&mut site.shell(&other, "protect")).out, "a: UNPROTECTED");
    }
}

#[test]
fn where_path_does_not_find_it_the_entry_has_its_absolute_path_and_a_note() {
    let Some(site) = Site::new() else { return };
    let file = site.scene.write(".mcp.json", r#"{"mcpServers": {"a": {"command": "server"}}}"#);
    assert_has(&site.protect(&["--yes"]).ok(), "PATH does not find this mecha-run");
    assert_eq!(
        read(&file)["mcpServers"]["a"]["command"],
        json!(mecha_run().canonicalize().unwrap())
    );
}
