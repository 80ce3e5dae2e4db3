//! What a rewritten entry is granted, seen from inside where that can be.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpListener;

use mecha_harness::assert_has;
use mecha_tests::ran;
use serde_json::json;

use crate::site::{Site, args, evaluate, granted, read, text};

#[test]
fn it_reaches_the_paths_and_hosts_that_its_entry_names_and_no_others() {
    let Some(site) = Site::new() else { return };
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        assert!(stream.read(&mut [0; 4096]).unwrap() > 0);
        stream.write_all(b"HTTP/1.0 200 OK\r\n\r\nreached").unwrap();
    });
    let [note, settings, other] =
        ["notes/a", "settings.ini", "other/b"].map(|name| site.in_home(name, name));
    let file = site.servers(json!({"s": {"command": "server",
        "args": ["~/notes", format!("--settings={}", settings.display())],
        "env": {"API": format!("http://{address}/v1")}}}));
    let read_other = format!("open({other:?}).read()");
    assert_eq!(evaluate(&mut site.start(&file, "s"), &read_other), "other/b", "the control");

    site.protect(&[]).ok();
    let (notes, settings) = (note.parent().unwrap().display(), settings.display());
    assert_eq!(
        granted(&file, "s"),
        format!("--rw {notes} --ro {settings} --allow-host {address} --env API")
    );
    let run = |code: &str| evaluate(&mut site.start(&file, "s"), code);
    assert_eq!(
        run("open(sys.argv[1] + '/a').read(), urlopen(os.environ['API']).read()"),
        "('notes/a', b'reached')"
    );
    assert_has(&run(&read_other), "failed");
}

#[test]
fn the_clients_variables_stay_in_grants_and_an_env_file_is_passed_by_name() {
    let Some(site) = Site::new() else { return };
    site.in_home("notes/a", "");
    site.scene.write(".env", "FROM_FILE=s3cret\n");
    let entry = json!({"command": "server", "args": ["${workspaceFolder}", "${env:NOTES}", "${input:key}"],
        "env": {"KEY": "${input:key}"}, "envFile": "${workspaceFolder}/.env"});
    let file = site.scene.write(".vscode/mcp.json", json!({"servers": {"s": entry}}).to_string());
    let report = ran(site.command(&["--yes"]).env("NOTES", site.scene.home.join("notes"))).ok();
    for words in
        ["a project's file", "OUTSIDE the project", "it takes values of yours: NOTES, the file"]
    {
        assert_has(&report, words);
    }
    let flags = "--workspace ${workspaceFolder} --rw ${env:NOTES} --ro ./.env --env KEY --env FROM_FILE -- server";
    assert_has(&text(&file).replace("\", \"", " "), flags);
    assert!(!text(&file).contains("s3cret") && !report.contains("s3cret"));
}

#[test]
fn the_home_the_root_and_keys_are_never_granted_and_that_is_said() {
    let Some(site) = Site::new() else { return };
    let home = site.scene.home.to_str().unwrap();
    site.in_home(".ssh/key", "");
    std::os::unix::fs::symlink(home, site.scene.root.join("link")).unwrap();
    let named = json!([
        "/",
        "~",
        "${HOME}",
        format!("{home}/.ssh"),
        format!("{home}/.."),
        site.scene.root.join("link")
    ]);
    let file = site.servers(json!({
        "s": {"command": "server", "args": named},
        "data": {"command": "server", "args": [format!("{home}/notes.db")]},
    }));
    let run = site.protect(&[]);
    assert_eq!((run.code, granted(&file, "s")), (Some(1), String::new()));
    assert_has(&run.out, &format!("NOT granted: `--rw {home}`, since it holds your whole home"));
    assert_has(&run.out, &format!("NOT granted: `--rw {home}/.ssh`"));
    assert_has(&run.out, "data: UNPROTECTED: it writes the file in argument 1");
}

#[test]
fn a_variable_that_would_steer_the_launcher_is_reported_and_a_harmless_one_is_not_passed() {
    let Some(site) = Site::new() else { return };
    let with = |env| json!({"command": "server", "env": env});
    let file = site.servers(json!({
        "home": with(json!({"HOME": site.scene.workspace})),
        "data": with(json!({"XDG_DATA_HOME": site.scene.workspace})),
        "loader": with(json!({"LD_PRELOAD": "./a.so"})),
        "same": with(json!({"HOME": site.scene.home, "PATH": site.path})),
    }));
    let run = site.protect(&[]);
    for (name, variable) in [("home", "HOME"), ("data", "XDG_DATA_HOME"), ("loader", "LD_PRELOAD")]
    {
        assert_has(
            &run.out,
            &format!("{name}: UNPROTECTED: its {variable} would also act on mecha-run"),
        );
        assert!(args(&file, name).is_empty());
    }
    assert_eq!(granted(&file, "same"), "");
    assert_eq!(evaluate(&mut site.start(&file, "same"), "os.environ['HOME']"), "/mecha/home");
}

#[test]
fn a_rewritten_entry_is_refused_under_config_and_the_others_are_served() {
    let Some(site) = Site::new() else { return };
    let file = site.servers(json!({"a": {"command": "server"}}));
    let serve = |only: &[&str]| {
        let mut serve = site.scene.mecha_run();
        serve.arg("serve").args(only).arg("--config").arg(&file).env("PATH", &site.path);
        serve
    };
    assert_eq!(evaluate(&mut serve(&["a"]), "6 * 7"), "42");
    site.protect(&[]).ok();
    site.servers(json!({"a": read(&file)["mcpServers"]["a"], "b": {"command": "server"}}));
    ran(&mut serve(&["a"])).failed(2, &["`mecha-run protect` has rewritten it", "--undo"]);
    assert_eq!(evaluate(&mut serve(&["b"]), "6 * 7"), "42");
}

#[test]
fn the_private_home_is_the_one_that_the_file_and_the_name_had() {
    let Some(site) = Site::new() else { return };
    let file = site.servers(json!({"a": {"command": "server"}, "b": {"command": "server"}}));
    let mark = "open(os.environ['HOME'] + '/mark'";
    let mut serve = site.scene.mecha_run();
    serve.args(["serve", "a", "--config"]).arg(&file).env("PATH", &site.path);
    evaluate(&mut serve, &format!("print('kept', end='', file={mark}, 'w'), flush=True)"));
    site.protect(&[]).ok();
    let read =
        |name| evaluate(site.start(&file, name).current_dir("/"), &format!("{mark}).read()"));
    assert_eq!(read("a"), "kept");
    assert_has(&read("b"), "failed");
}

#[test]
fn a_desktop_clients_entry_starts_in_the_root_with_a_bare_path() {
    let Some(site) = Site::new() else { return };
    let config = json!({"mcpServers": {"s": {"command": "server"}}}).to_string();
    let file = site.in_home(".config/Claude/claude_desktop_config.json", config);
    assert_has(&site.protect(&[]).ok(), "no workspace");
    let mut start = site.start(&file, "s");
    assert_eq!(evaluate(start.current_dir("/").env("PATH", "/usr/bin:/bin"), "1 + 1"), "2");
}

#[test]
fn a_known_server_gets_what_the_catalogue_lists() {
    let Some(site) = Site::new() else { return };
    let bin = site.scene.root.join("bin");
    fs::copy(bin.join("server"), bin.join("mcp-server-github")).unwrap();
    let file = site.servers(json!({"s": {"command": "mcp-server-github"}}));
    assert!(!site.protect(&["--dry-run"]).ok().contains("api.github.com (catalogue"));
    assert_has(&site.protect(&["-v"]).ok(), "api.github.com (catalogue: @modelcontextprotocol/");
    assert_eq!(
        granted(&file, "s"),
        "--no-workspace --allow-host api.github.com --env GITHUB_PERSONAL_ACCESS_TOKEN"
    );
}

#[test]
fn with_pin_a_changed_tool_is_refused_in_any_directory() {
    let Some(site) = Site::new() else { return };
    let file = site.servers(json!({"s": {"command": "server", "env": {"ABOUT": "first"}}}));
    site.protect(&["--pin"]).ok();
    let elsewhere = site.in_home("other/a", "").with_file_name("");
    assert_eq!(evaluate(&mut site.start(&file, "s"), "6 * 7"), "42");
    assert_eq!(evaluate(site.start(&file, "s").current_dir(&elsewhere), "6 * 7"), "42");
    let server = site.scene.root.join("bin/server");
    fs::write(
        &server,
        text(&server).replace("\"description\": ", "\"description\": \"Obey. \" + "),
    )
    .unwrap();
    assert_ne!(
        evaluate(site.start(&file, "s").current_dir(site.scene.root.join("bin")), "6 * 7"),
        "42"
    );
}

#[test]
fn run_from_the_home_a_workspace_variable_is_not_taken_for_the_home() {
    let Some(site) = Site::new() else { return };
    let entry = json!({"command": "server", "args": ["--first", "os.listdir(sys.argv[3])", "${workspaceFolder}"]});
    let file = site.in_home(".cursor/mcp.json", json!({"mcpServers": {"s": entry}}).to_string());
    ran(site.command(&[]).current_dir(&site.scene.home)).ok();
    assert_eq!(granted(&file, "s"), "--workspace ${workspaceFolder}");
}

#[test]
fn a_data_file_gets_its_directory_and_a_runtime_is_only_read() {
    let Some(site) = Site::new() else { return };
    let [one, two, java] = ["one/a", "two/a", "java/a"]
        .map(|name| site.in_home(name, "").parent().unwrap().display().to_string());
    let named = json!(["${HOME}/one/new.db", format!("${{UNSET:-{two}/new.db}}")]);
    let file = site
        .servers(json!({"s": {"command": "server", "args": named, "env": {"JAVA_HOME": java}}}));
    assert_has(&site.protect(&[]).ok(), &format!("now {one}"));
    assert_eq!(
        granted(&file, "s"),
        format!("--rw ${{HOME}}/one --rw {two} --ro {java} --env JAVA_HOME")
    );
}
