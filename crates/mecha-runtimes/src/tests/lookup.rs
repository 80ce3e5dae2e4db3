//! Finding the command, and the errors when that fails.

use std::path::Path;

use mecha_state::SandboxErrorKind::{NotExecutable, NotFound};

use super::*;
use crate::locate;

fn locate_in(cwd: &Path, path: Option<&str>, command: &str) -> Result<PathBuf, SandboxError> {
    let (host, tainted) = (&HostEnv::default(), &Tainted::default());
    let path = path.map(AsRef::as_ref);
    let (home, granted, private_homes) = (None, Vec::new(), None);
    let (args, env) = (&[], &Default::default());
    let query = Query {
        command,
        args,
        untrusted_args: false,
        path,
        cwd,
        home,
        host,
        env,
        tainted,
        granted,
        private_homes,
        uv_environment: None,
    };
    locate(&query).map(|found| found.program)
}

#[test]
fn relative_and_empty_path_entries_never_find_a_program_in_the_workspace() {
    let tree = Tree::new(&[]);
    tree.program("ws/serve", ELF);
    let ws = tree.home.join("ws");
    assert_eq!(locate_in(&ws, ws.to_str(), "serve").unwrap(), ws.join("serve"), "the control");
    assert_eq!(locate_in(&ws, Some(""), "./serve").unwrap(), ws.join("serve"));
    let from_anywhere = format!("{}{}", "../".repeat(32), ws.display());
    for path in ["", ".", ":/nowhere", &from_anywhere] {
        assert_eq!(locate_in(&ws, Some(path), "serve").unwrap_err().kind(), NotFound, "{path}");
    }
}

#[test]
fn without_a_path_the_system_is_searched() {
    assert!(locate_in(Path::new("/"), None, "sh").unwrap().ends_with("bin/sh"));
}

#[test]
fn a_file_that_cannot_be_executed_loses_to_a_later_one_and_is_otherwise_named() {
    let tree = Tree::new(&["a", "b"]);
    tree.file("a/serve", ELF).file("a/dir/x", "");
    let error = tree.try_discover(&["serve"]).unwrap_err();
    assert_eq!(error.kind(), NotExecutable);
    assert!(error.cause().contains("a/serve"), "{error}");
    assert_eq!(tree.try_discover(&["dir"]).unwrap_err().kind(), NotFound);
    assert_eq!(tree.try_discover(&["~/a/dir"]).unwrap_err().kind(), NotExecutable);
    assert_eq!(tree.program("b/serve", ELF).discover(&["serve"]).program, "b/serve");
}

#[test]
fn a_missing_command_names_the_directories_searched_and_where_it_is() {
    let tree = Tree::new(&["first", "second"]);
    tree.node(".nvm/versions/node/v9.1.0").node(".nvm/versions/node/v22.3.0");
    let error = tree.try_discover(&["node"]).unwrap_err();
    assert_eq!(error.kind(), NotFound);
    assert!(error.cause().contains("/first") && error.cause().contains("/second"), "{error}");
    assert!(error.help().unwrap().contains(".nvm/versions/node/v22.3.0/bin"), "{error}");
}

#[test]
fn a_missing_interpreter_is_named_with_its_script() {
    let tree = Tree::new(&["bin"]);
    tree.node(".nvm/versions/node/v22.3.0").program("bin/serve", NODE_SCRIPT);
    let error = tree.try_discover(&["serve"]).unwrap_err().to_string();
    assert!(error.contains(r#"bin/serve" needs an interpreter: "node" was not"#), "{error}");
    assert!(error.contains("v22.3.0/bin"), "{error}");

    let error = tree.venv("v", "gone").try_discover(&["~/v/bin/serve"]).unwrap_err();
    assert!(error.cause().contains("is broken"), "{error}");
    let error = tree.program("bin/dos", "#!/bin/sh\r\n").try_discover(&["dos"]).unwrap_err();
    assert!(error.help().unwrap().contains("CRLF"), "{error}");
}

#[test]
fn a_whole_command_line_gets_a_hint_and_its_arguments_are_not_echoed() {
    let tree = Tree::new(&["bin"]);
    for line in ["npx -y server --key hunter2", "node /srv/hunter2.js", "KEY=hunter2 serve"] {
        let error = tree.try_discover(&[line]).unwrap_err().to_string();
        assert!(error.contains("no shell reads") && !error.contains("hunter2"), "{error}");
    }
    assert_eq!(tree.program("bin/my server", ELF).mounts(&["my server"]), ["bin/my server"]);
}

#[test]
fn links_among_the_parents_and_in_a_chain_are_all_made() {
    let tree = Tree::new(&["via"]);
    tree.link("via", "real").link("real/serve", "../next").link("next", "~/far/serve");
    let found = tree.program("far/serve", ELF).discover(&["serve"]);
    assert_eq!(found.program, "via/serve");
    assert_eq!(found.mounts, ["far/serve"]);
    assert_eq!(found.links, ["next -> far/serve", "real/serve -> ../next", "via -> real"]);
}
