//! A change reaches a gateway that is running, and only a change that the user made.

use std::fs;
use std::io::{BufRead, BufReader, Lines, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, ChildStdout, Stdio};
use std::time::Duration;

use mecha_harness::assert_has;
use mecha_tests::{mecha_run, peers, ran};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::site::{Site, args, text};

/// The official client, in one session with `mecha-run ARGS`.
struct Session(Child, Lines<BufReader<ChildStdout>>);

impl Session {
    fn open(site: &Site, directory: &Path, args: &[String]) -> Option<Self> {
        Self::through(&mecha_run(), site, directory, args)
    }

    fn through(program: &Path, site: &Site, directory: &Path, args: &[String]) -> Option<Self> {
        let mut client = site.scene.command(peers::venv()?.join("bin/python"));
        client.args(["-c", include_str!("session.py")]).arg(program).args(args);
        client.env("PATH", &site.path).current_dir(directory);
        let mut client = client.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(client.stdout.take().unwrap()).lines();
        Some(Self(client, lines))
    }

    fn send(&mut self, code: &str) {
        writeln!(self.0.stdin.as_ref().unwrap(), "{code}").unwrap();
    }

    fn result(&mut self) -> String {
        self.1.next().unwrap().unwrap()
    }

    fn call(&mut self, code: &str) -> String {
        self.send(code);
        self.result()
    }

    fn gateway(&self) -> Pid {
        let children = text(format!("/proc/{0}/task/{0}/children", self.0.id()).as_ref());
        Pid::from_raw(children.trim().parse().unwrap()).unwrap()
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.0.wait().unwrap();
    }
}

/// The address of a web site on loopback whose every page is `sunny`.
fn web_site() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("localhost:{}", listener.local_addr().unwrap().port());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            mecha_tests::http::Head::read(&mut BufReader::new(&stream));
            _ = stream.write_all(b"HTTP/1.0 200 OK\r\nContent-Length: 5\r\n\r\nsunny");
        }
    });
    address
}

/// A host and a file are allowed and revoked from `shell`, while one session goes on.
fn follows_the_changes(site: &Site, session: &mut Session, shell: &Path) {
    let host = web_site();
    let letter = site.in_home("letters/a", "dear");
    let get = format!("urlopen('http://{host}/').read().decode()");
    let read = format!("open({letter:?}).read()");
    for (code, flag, result) in
        [(&get, format!("--allow-host {host}"), "sunny"), (&read, "--ro=~/letters".into(), "dear")]
    {
        assert_has(&session.call(code), "failed");
        let said = ran(&mut site.shell(shell, &format!("allow notes {flag} --yes"))).ok();
        assert_has(&said, "the client needs no restart");
        assert_eq!(session.call(code), result);
    }
    ran(&mut site.shell(shell, &format!("revoke notes --allow-host {host}"))).ok();
    assert_has(&session.call(&get), "failed");
    assert_eq!(session.call(&read), "dear");
    ran(&mut site.shell(shell, "revoke notes")).ok();
    assert_has(&session.call(&read), "failed");
}

#[test]
fn a_pinned_entry_of_a_project_follows_allow_and_revoke_from_any_directory() {
    let Some(site) = Site::new() else { return };
    let servers = json!({"mcpServers": {"notes": {"command": "server"}}});
    let file = site.scene.write(".mcp.json", servers.to_string());
    site.protect(&["--yes", "--pin"]).ok();
    // As in a clone, where only the gateway can tell of the project.
    fs::remove_dir_all(site.scene.home.join(".local/state/mecha/backups")).unwrap();
    let open = || Session::open(&site, &site.scene.workspace, &args(&file, "notes"));
    let Some(mut session) = open() else { return };
    follows_the_changes(&site, &mut session, &site.scene.home);
    site.run("allow notes --ro ~/letters --yes").ok();
    site.run("pin notes --check --origin .mcp.json").ok();
}

#[test]
fn a_gateway_that_is_restarted_with_its_old_arguments_keeps_the_changes() {
    let Some(site) = Site::new() else { return };
    let servers = json!({"mcpServers": {"notes": {"command": "server"}}});
    let file = site.scene.write(".mcp.json", servers.to_string());
    let [letter, bill] = ["letters/a", "bills/a"].map(|path| site.in_home(path, "dear"));
    site.protect(&["--yes", "--pin"]).ok();
    site.run("allow notes --ro ~/letters --yes").ok();
    let (old_file, old_args) = (text(&file), args(&file, "notes"));
    let can_read = || {
        let mut session = Session::open(&site, &site.scene.workspace, &old_args)?;
        Some([&letter, &bill].map(|it| session.call(&format!("open({it:?}).read()")) == "dear"))
    };
    let Some(before) = can_read() else { return };
    assert_eq!(before, [true, false]);
    site.run("revoke notes --ro ~/letters").ok();
    site.run("allow notes --ro ~/bills --yes").ok();
    assert_eq!(can_read().unwrap(), [false, true]);
    let new_args = args(&file, "notes");

    let link = site.scene.workspace.join("start");
    std::os::unix::fs::symlink(mecha_run(), &link).unwrap();
    let mut session = Session::through(&link, &site, &site.scene.workspace, &old_args).unwrap();
    assert_eq!(session.call(&format!("open({bill:?}).read()")), "dear");
    assert_has(&session.call(&format!("__import__('os').remove({link:?})")), "failed");
    drop(session);

    let records = site.scene.home.join(".local/state/mecha/changed/v1");
    let record = records.read_dir().unwrap().next().unwrap().unwrap().path();
    let whole = fs::read(&record).unwrap();
    fs::write(&record, b"\xff").unwrap();
    let refusal = ran(site.scene.mecha_run().args(&old_args));
    assert_has(&refusal.err, "cannot tell whether grants of server \"notes\" were revoked");
    fs::write(&record, whole).unwrap();
    let stateless = ran(site.scene.mecha_run().env("XDG_STATE_HOME", &letter).args(&new_args));
    assert!(!stateless.err.contains("were revoked"), "a file holds no record: {stateless:#?}");

    // As a `git checkout` would.
    fs::write(&file, old_file).unwrap();
    let mut session = Session::open(&site, &site.scene.workspace, &new_args).unwrap();
    assert_has(&session.call(&format!("open({letter:?}).read()")), "failed");
    drop(session);
    site.run("pin notes --origin .mcp.json").ok();
    assert_eq!(can_read().unwrap(), [true, false], "the user has put the flag back by hand");
}

#[test]
fn a_config_follows_them_and_takes_nothing_else_from_its_file() {
    let Some(site) = Site::new() else { return };
    let file = site.scene.write("mecha.toml", "[servers.notes]\ncommand = 'server'\n");
    site.run("trust").ok();
    site.run("pin").ok();
    let Some(mut session) = Session::open(&site, &site.scene.workspace, &["serve".into()]) else {
        return;
    };
    follows_the_changes(&site, &mut session, &site.scene.root);
    site.run("pin --check").ok();

    // As a `git pull` would.
    let secret = site.in_home("private/a", "secret");
    fs::write(&file, "[servers.notes]\ncommand = 'server'\nsandbox.rw = ['~/private']\n").unwrap();
    let read = format!("open({secret:?}).read()");
    site.run("allow notes --ro ~/letters --yes").ok();
    assert_eq!(
        session.call(&format!("os.listdir({:?})", site.scene.home.join("letters"))),
        "['a']"
    );
    assert_has(&session.call(&read), "failed");
    site.run("allow notes --rw ~/private --yes").ok();
    assert_eq!(session.call(&read), "secret");
}

#[test]
fn an_entry_keeps_what_its_client_expanded_and_loses_that_when_it_is_revoked() {
    let Some(site) = Site::new() else { return };
    let [clients, shells, pulled] = ["clients", "shells", "pulled"]
        .map(|name| site.in_home(&format!("{name}/a"), name).parent().unwrap().to_owned());
    let file = site.servers(json!({"notes": {"command": "server", "args": ["${NOTES}"]}}));
    let shell = |line: &str| ran(site.shell(&site.scene.root, line).env("NOTES", &shells));
    shell("protect").ok();
    let expand = |word: &String| word.replace("${NOTES}", clients.to_str().unwrap());
    let started = Vec::from_iter(args(&file, "notes").iter().map(expand));
    let Some(mut session) = Session::open(&site, &site.scene.workspace, &started) else { return };
    let seen = format!("[os.path.exists(it) for it in {:?}]", [&clients, &shells, &pulled]);
    assert_eq!(session.call(&seen), "[True, False, False]");

    fs::write(&file, text(&file).replace("\"--\"", &format!("\"--ro\", {pulled:?}, \"--\"")))
        .unwrap();
    shell("allow notes --allow-host a.invalid --yes").ok();
    assert_eq!(session.call(&seen), "[True, False, False]");
    shell("revoke notes --rw '${NOTES}'").ok();
    assert_eq!(session.call(&seen), "[False, False, False]");
    kill_process(session.gateway(), Signal::HUP).unwrap();
    std::thread::sleep(Duration::from_millis(300));
    assert_eq!(session.call(&seen), "[False, False, False]");
}

#[test]
fn a_long_call_outlasts_a_new_grant_and_no_server_sees_a_gateways_socket() {
    let Some(site) = Site::new() else { return };
    let file = site.servers(json!({"notes": {"command": "server"}}));
    site.protect(&[]).ok();
    site.run("allow notes --rw ~/.local/state --network --yes").ok();
    let Some(mut session) = Session::open(&site, &site.scene.workspace, &args(&file, "notes"))
    else {
        return;
    };
    let sockets = site.scene.home.join(".local/state/mecha/gateways/v1");
    assert_has(&session.call(&format!("os.listdir({sockets:?})")), "failed");
    assert_eq!(fs::read_dir(&sockets).unwrap().count(), 1);

    // Longer than a call may go on after a revocation.
    session.send("open('began', 'w').close() or __import__('time').sleep(6.5) or 'finished'");
    while !site.scene.workspace.join("began").exists() {
        std::thread::sleep(Duration::from_millis(10));
    }
    site.in_home("letters/a", "");
    site.run("allow notes --ro ~/letters --yes").ok();
    assert_eq!(session.result(), "finished");
    drop(session);
    assert_eq!(fs::read_dir(&sockets).unwrap().count(), 0);
}

#[test]
fn a_nearer_file_that_appears_does_not_move_a_running_servers_paths() {
    let Some(site) = Site::new() else { return };
    let servers = json!({"mcpServers": {"notes": {"command": "server"}}});
    let file = site.scene.write(".mcp.json", servers.to_string());
    let [_, nested] = ["data/a", "sub/data/a"].map(|path| site.scene.write(path, ""));
    site.protect(&["--yes"]).ok();
    site.run("allow notes --no-workspace --ro data --yes").ok();
    let start = site.scene.workspace.join("sub");
    let Some(mut session) = Session::open(&site, &start, &args(&file, "notes")) else { return };
    let sees = format!("os.path.exists({nested:?})");
    assert_eq!(session.call(&sees), "False");

    fs::copy(&file, start.join(".mcp.json")).unwrap();
    site.run("allow notes --git-write --yes").failed(1, &["its project has changed", "restart"]);
    assert_eq!(session.call(&sees), "False");
    // A revocation cannot wait for a restart.
    site.run("revoke notes --ro data").ok();
    assert_has(&session.call(&sees), "there is no tool");
}
