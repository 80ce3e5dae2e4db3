//! The files of the store.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Stdio;

use mecha_tests::{peers, ran};
use serde_json::Value;

use crate::site::SECRET;
use crate::user::User;

#[test]
fn a_login_is_for_its_user_alone() {
    let user = User::logged_in();
    let mode = |path: PathBuf| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(user.store()), mode(user.file())), (0o700, 0o600));
    fs::set_permissions(user.file(), Permissions::from_mode(0o644)).unwrap();
    user.call("read").failed(1, &["mode is not 0600", "mecha-run logout"]);
}

#[test]
fn a_token_goes_to_its_exact_url_only() {
    let user = User::logged_in();
    let tools = |url: &str| user.run(&["tools", "--oauth", "--url", url]);
    tools(&user.site.url).ok();
    tools(&format!("{}/", user.site.url)).failed(17, &["`mecha-run login --url URL`"]);
    let slashed = user.site.seen("/mcp/");
    assert!(!slashed.is_empty());
    assert!(slashed.iter().all(|request| !request.headers.contains_key("authorization")));
}

#[test]
fn a_record_without_this_url_needs_a_new_login() {
    let edits: [fn(&mut Value); 3] = [
        |stored| _ = stored["login"].as_object_mut().unwrap().remove("url"),
        |stored| stored["login"]["url"] = "another".into(),
        |stored| *stored = Value::Null,
    ];
    let user = User::logged_in();
    for edit in edits {
        user.edit_file(edit);
        user.call("read").failed(17, &["needs a login"]);
        user.login().ok();
        user.call("read").ok();
    }
}

#[test]
fn a_later_versions_record_is_not_overwritten() {
    let user = User::logged_in();
    user.edit_file(|stored| stored["version"] = 2.into());
    user.login().failed(1, &["needs a newer mecha"]);
    user.run(&["logout", "docs"]).ok();
    user.login().ok();
}

#[test]
fn a_confined_server_cannot_read_a_login_that_is_made_while_it_runs() {
    let Some(()) = peers::native() else { return };
    for grant in ["--ro", "--rw"] {
        let user = User::new();
        let home = user.scene.home.to_str().unwrap();
        user.scene.write(format!("{home}/control"), "in the grant");
        let script = format!("echo up; read _; cat {home}/control {}/*", user.store().display());
        let mut server = user.command(&["--backend", "native", grant, home, "--", "sh", "-c"]);
        let mut server = server.arg(&script).stdin(Stdio::piped()).spawn().unwrap();
        BufReader::new(server.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
        user.login().ok();
        writeln!(server.stdin.take().unwrap()).unwrap();
        assert_eq!(user.finish(server).out, "in the grant");
        let mut unconfined = user.command(&["--backend", "none", "--", "sh", "-c", &script]);
        assert!(ran(&mut unconfined).ok().contains(SECRET));
    }
}

#[test]
fn a_token_that_the_server_repeats_stays_out_of_the_lock() {
    let user = User::logged_in();
    user.site.state().repeats_token = true;
    user.scene.write(
        "mecha.toml",
        format!("servers.docs = {{ url = {:?}, oauth = true }}", user.site.url),
    );
    user.run(&["pin", "--config", "mecha.toml"]).ok();
    let lock = fs::read_to_string(user.scene.workspace.join("mecha.lock")).unwrap();
    assert!(lock.contains("[REDACTED]") && !lock.contains(SECRET), "{lock}");
    user.run(&["call", "docs__read", "--config", "mecha.toml"]).ok();
}
