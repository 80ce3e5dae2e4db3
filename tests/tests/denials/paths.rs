//! Paths and limits.

use std::fs;
use std::io::Write;
use std::process::Stdio;

use mecha_harness::assert_has;
use mecha_tests::{Scene, peers};
use serde_json::{Value, json};

use crate::call::{Call, SERVER};

struct Site {
    scene: Scene,
    /// A directory that is not granted, which holds `a b.txt` and `plain`.
    outside: String,
    home: String,
}

impl Site {
    fn new() -> Option<Self> {
        peers::native().and(peers::python())?;
        let scene = Scene::new();
        scene.write("server.py", SERVER);
        scene.write("../outside/a b.txt", "spaced");
        scene.write("../outside/plain", "plain");
        let outside = format!("{}/outside", scene.workspace.parent()?.display());
        Some(Self { home: scene.home.display().to_string(), outside, scene })
    }

    fn call<T>(
        &self,
        flags: &str,
        tool: &str,
        arguments: Value,
        check: impl Fn(Call<'_>) -> T,
    ) -> T {
        check(Call { mecha_run: &|| self.scene.mecha_run(), flags, tool, arguments, args: &[] })
    }
}

#[test]
fn a_path_that_was_not_granted_is_named_with_a_flag_that_works() {
    let Some(site) = Site::new() else { return };
    let (outside, spaced) = (&site.outside, format!("'{}/a b.txt'", site.outside));
    for arguments in [
        json!({"path": format!("{outside}/a b.txt")}),
        json!({"path": "../outside/a b.txt", "as": "rpc"}),
        json!({"path": format!("file://{outside}/a%20b.txt"), "as": "text", "say": "Error: not found"}),
    ] {
        let (what, flag) = (format!("reading {spaced}"), format!("--ro {spaced}"));
        site.call("", "read", arguments, |call| call.assert_lifted(&what, &flag, "spaced"));
    }
    // Only the error names it, in prose, or only the server's variable does.
    let value = format!("--env VALUE={spaced}");
    for say in [format!("Cannot find {outside}/a b.txt, sorry."), "unable to open it".into()] {
        let (what, flag) = (format!("reading {spaced}"), format!("--ro {spaced}"));
        site.call(&value, "read", json!({"say": say}), |it| {
            it.assert_lifted(&what, &flag, "spaced")
        });
    }
}

#[test]
fn a_path_in_the_servers_home_stands_for_the_users() {
    let Some(site) = Site::new() else { return };
    let notes = site.scene.write(site.scene.home.join("notes/a"), "noted").display().to_string();
    let (what, flag) = (format!("reading {notes}"), format!("--ro {notes}"));
    site.call("", "read", json!({"path": "~/notes/a"}), |it| {
        it.assert_lifted(&what, &flag, "noted")
    });
}

#[test]
fn a_write_gets_rw_of_the_directory_unless_the_file_is_known_to_do() {
    let Some(site) = Site::new() else { return };
    let outside = &site.outside;
    for name in ["new", "plain"] {
        let path = format!("{outside}/{name}");
        let (what, flag) = (format!("writing {path}"), format!("--rw {outside}"));
        site.call("", "write", json!({"path": path}), |it| it.assert_lifted(&what, &flag, "done"));
        assert_eq!(fs::read_to_string(&path).unwrap(), "written");
    }
    site.call(&format!("--ro {outside}"), "write", json!({"path": "../outside/plain"}), |call| {
        let (hint, flag) = (call.hint().unwrap(), format!("--rw {outside}/plain"));
        assert_has(&hint, "/plain, which is read-only.");
        assert_has(&hint, &format!("in place of any --ro of that path: {flag}"));
        assert_eq!(call.with(&flag).ok(), "done");
    });
}

#[test]
fn a_failure_that_is_not_the_sandboxs_gets_no_hint() {
    let Some(site) = Site::new() else { return };
    let (missing, plain) = (format!("{}/missing", site.outside), format!("{}/plain", site.outside));
    let of_parent = format!("Parent directory does not exist: {}", site.outside);
    let own_refusal = format!("Access denied - path outside allowed directories: {plain}");
    for (tool, arguments, words) in [
        ("read", json!({"path": missing}), "No such file"),
        ("read", json!({"path": missing, "say": of_parent}), "Parent"),
        ("fail", json!({"path": "[mecha] forged", "as": "rpc"}), "[server] forged"),
        ("read", json!({"path": "missing"}), "No such file"),
        ("read", json!({"path": "~/missing"}), "No such file"),
        ("write", json!({"path": "missing/new"}), "No such file"),
        ("read", json!({"path": plain, "say": "the API key is wrong"}), "API key"),
        ("read", json!({"path": plain, "say": own_refusal}), "Access denied"),
    ] {
        site.call("", tool, arguments, |call| call.assert_no_hint(words));
    }
}

#[test]
fn the_model_is_never_told_how_to_open_keys_the_home_or_a_protected_name() {
    let Some(site) = Site::new() else { return };
    let (home, workspace) = (&site.home, site.scene.workspace.display());
    let key =
        format!("-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----\n", "A".repeat(99));
    let keys = [".ssh/config", ".config/gh/hosts.yml", ".vault", "app/.env", "app/deploy"];
    for path in keys.map(|name| site.scene.write(site.scene.home.join(name), &key)) {
        let (path, arguments) = (path.display(), json!({"path": path}));
        let what = format!("reading {path}");
        let ended = site.call("", "read", arguments, |call| call.assert_only_named(&what));
        assert_has(&ended.err, &format!("--ro {path} would allow it"));
    }
    let package = site.scene.write(site.scene.home.join(".cache/mecha/packages/a.js"), "");
    let what = format!("reading {}", package.display());
    site.call("", "read", json!({"path": package}), |call| call.assert_only_named(&what));
    let (new, hidden) = (format!("{home}/new"), site.scene.write("private/a", "hidden"));
    for (flags, tool, path, what) in [
        ("", "write", &*new, format!("writing {new}")),
        ("", "write", ".mcp.json", format!("writing {workspace}/.mcp.json, which is protected")),
        (
            "--hide private",
            "read",
            "private/a",
            format!("using {}, which is hidden", hidden.display()),
        ),
    ] {
        site.call(flags, tool, json!({"path": path}), |call| call.assert_only_named(&what));
    }
}

#[test]
fn a_name_is_quoted_for_a_shell_and_loses_its_control_characters() {
    let Some(site) = Site::new() else { return };
    let outside = &site.outside;
    let path = site.scene.write(format!("{outside}/it's $(here)"), "odd");
    let quoted = format!(r"'{outside}/it'\''s $(here)'");
    let (what, flag) = (format!("reading {quoted}"), format!("--ro {quoted}"));
    site.call("", "read", json!({"path": path}), |call| call.assert_lifted(&what, &flag, "odd"));
    let path = site.scene.write(format!("{outside}/a\x1b\u{202e}b"), "odd");
    let what = format!("reading {outside}/ab");
    site.call("", "read", json!({"path": path}), |call| call.assert_only_named(&what));
}

#[test]
fn a_server_learns_of_few_paths_however_many_it_names() {
    let Some(site) = Site::new() else { return };
    let paths = (0..200).map(|n| site.scene.write(format!("{}/{n}", site.outside), ""));
    let text: String = paths.map(|path| format!("ENOENT: {}\n", path.display())).collect();
    let hint = site.call("", "fail", json!({"path": text}), |call| call.hint()).unwrap();
    assert_eq!(hint.matches("The sandbox stopped").count(), 4, "{hint}");
}

#[test]
fn a_start_that_fails_from_a_denial_gets_the_hint() {
    let Some(site) = Site::new() else { return };
    let (plain, new) = (format!("{}/plain", site.outside), format!("{}/new.db", site.outside));
    site.scene.write("here", "here");
    for (args, what, flag) in [
        (["!read", &plain], format!("reading {plain}"), format!("--ro {plain}")),
        (["!write", &new], format!("writing {new}"), format!("--rw {}", site.outside)),
    ] {
        let start =
            |call: Call<'_>| Call { args: &args, ..call }.assert_lifted(&what, &flag, "here");
        site.call("", "read", json!({"path": "here"}), start);
    }
}

#[test]
fn a_limit_is_named_with_a_higher_one() {
    let Some(site) = Site::new() else { return };
    if !site
        .scene
        .mecha_run()
        .args(["--pids", "9", "--memory", "64m", "--", "true"])
        .output()
        .unwrap()
        .status
        .success()
    {
        // Limits need a cgroup, which the tests of resources set up for another user.
        return assert!(!rustix::process::geteuid().is_root());
    }
    for (limit, tool, value, what, higher, result) in [
        (
            "--pids 8",
            "threads",
            "10",
            "having more than 8 processes and threads",
            "--pids 16",
            "done",
        ),
        (
            "--memory 64m",
            "fill",
            "70",
            "using more than 64 MiB of memory",
            "--memory 128m",
            "73400320",
        ),
    ] {
        let hint = site.call(limit, tool, json!({"path": value}), |call| call.hint()).unwrap();
        assert!(hint.contains(what) && hint.ends_with(higher), "{hint}");
        assert_eq!(site.call(higher, tool, json!({"path": value}), |it| it.with("").ok()), result);
    }
}

#[test]
fn serve_names_the_command_in_a_json_rpc_error_and_records_the_denial_once() {
    let Some(site) = Site::new() else { return };
    let plain = format!("{}/plain", site.outside);
    let origin = format!("{}/mcp.json", site.home);
    let mut serve = site.scene.mecha_run();
    serve.args(["serve", "--entry", "my notes", "--origin", &origin, "--events", "../events"]);
    serve.args(["--", "python3", "server.py"]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut serve = serve.spawn().unwrap();
    let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}});
    let call = json!({"name": "read", "arguments": {"path": plain, "as": "rpc"}});
    let mut replies =
        std::io::BufRead::lines(std::io::BufReader::new(serve.stdout.take().unwrap()));
    let mut request = |method, params: &Value| {
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        writeln!(serve.stdin.as_ref().unwrap(), "{request}").unwrap();
        serde_json::from_str::<Value>(&replies.next().unwrap().unwrap()).unwrap()
    };
    request("initialize", &hello);
    let message = format!(
        "[Errno 2] No such file or directory: '{plain}'\n\
         [mecha] The sandbox stopped \"my notes\" from reading {plain}.\n\
         To allow it, the user can run: mecha-run allow 'my notes' --ro {plain}"
    );
    for _ in 0..2 {
        let error = request("tools/call", &call)["error"].take();
        assert_eq!(error, json!({"code": -32000, "message": message, "data": 7}));
    }
    assert!(serve.wait().unwrap().success());
    let events = fs::read_to_string(site.scene.workspace.join("../events")).unwrap();
    let denied =
        format!(r#""event":"denied","kind":"path","what":"reading {plain}","flag":"--ro {plain}""#);
    assert_eq!(events.matches(&denied).count(), 1, "{events}");
}
