//! `{ file = "PATH" }`: who gets the value, and who cannot reach the file.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use mecha_tests::Scene;
use serde_json::json;

use crate::client::work;
use crate::gateway::{Gateway, entry, scene};

pub(crate) fn confined(name: &str) -> String {
    entry(name).replace("'none'", "'native'")
}

/// Writes a version of a volume's files, and swaps it in as the kubelet does.
pub(crate) fn mount(volume: &Path, version: u32, files: &[(&str, &str)]) {
    let version = format!("..{version}");
    fs::create_dir_all(volume.join(&version)).unwrap();
    for (name, text) in files {
        fs::write(volume.join(&version).join(name), text).unwrap();
        let _may_exist = symlink(format!("..data/{name}"), volume.join(name));
    }
    let old = fs::read_link(volume.join("..data"));
    symlink(&version, volume.join("..data_tmp")).unwrap();
    fs::rename(volume.join("..data_tmp"), volume.join("..data")).unwrap();
    if let Ok(old) = old {
        fs::remove_dir_all(volume.join(old)).unwrap();
    }
}

fn output(scene: &Scene, command: &str) -> String {
    let output = scene.mecha_run().args(command.split(' ')).output().unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

#[test]
fn a_server_gets_a_files_value_and_no_confined_server_reaches_the_file() {
    let values = "env = { A = { file = 'plain' }, B = { file = 'volume/value' } }\n";
    let scene = scene(&[confined("a"), values.into(), confined("b"), entry("control")].concat());
    scene.write("plain", "\u{feff}canary-one\r\n");
    mount(&scene.workspace.join("volume"), 1, &[("value", "canary-two\n")]);
    let gateway = Gateway::in_scene(&scene, "--token-env ONE");
    let session = gateway.session();
    let values = ["A", "B"].map(|name| session.call(json!({"env": name})).send().said());
    assert_eq!(values, ["canary-one", "canary-two"]);

    let run = |server, line| session.post(work(server, json!({"shell": line}))).send().said();
    assert_eq!(run("b", "echo started"), "started");
    mount(&scene.workspace.join("volume"), 2, &[("value", "canary-three")]);
    let read = "cat plain volume/value volume/..data/value volume/..2/value";
    assert_eq!(run("control", read).matches("canary").count(), 4);
    for server in ["a", "b"] {
        assert!(!run(server, read).contains("canary"), "{server}");
        run(server, "echo x >plain; rm -f plain; mv volume moved; echo x >volume/value");
    }
    assert_eq!(run("control", read).matches("canary").count(), 4);
}

#[test]
fn a_file_that_cannot_be_used_fails_only_its_server_and_says_why() {
    let cases = [
        ("missing", "No such file"),
        ("empty", "it is empty"),
        ("large", "larger than 64 KiB"),
        ("directory", "not a regular file"),
        ("link", "a link that a server could plant"),
    ];
    let table = |name| format!("{}env.A.file = '{name}'\n", entry(name));
    let remote = "[servers.far]\nurl = 'http://127.0.0.1:1'\nheaders.A.file = 'far-link'\n";
    let scene = scene(&(cases.map(|(name, _)| table(name)).concat() + remote + &entry("fine")));
    scene.write("empty", "\n");
    scene.write("large", "x".repeat((64 << 10) + 1));
    fs::create_dir(scene.workspace.join("directory")).unwrap();
    for link in ["link", "far-link"] {
        symlink("server.py", scene.workspace.join(link)).unwrap();
    }
    let said = output(&scene, "tools --config servers.toml");
    for (name, why) in cases.into_iter().chain([("far-link", "is a link beside the config")]) {
        let path = format!("/{name}\"");
        assert!(said.lines().any(|it| it.contains(&path) && it.contains(why)), "{name}: {said}");
    }
    assert!(said.contains("fine__work"), "{said}");
    assert_eq!(
        output(&scene, "prepare missing --config servers.toml"),
        "missing: nothing to fetch\n"
    );
}

#[test]
fn a_file_is_a_host_grant_that_is_named_and_never_shown() {
    let remote = "[servers.far]\nurl = 'http://127.0.0.1:1'\nheaders.X-Key.file = 'other'\n";
    let local = confined("a") + "env.NODE_OPTIONS.file = 'value'\n";
    let scene = scene(&local);
    scene.write("value", "canary-value");
    scene.write("other", "canary-other");
    scene.write("mecha.toml", &(local.clone() + remote));
    for command in ["explain --config mecha.toml", "trust"] {
        let said = output(&scene, command);
        assert!(said.contains("/value") && said.contains("/other"), "{said}");
        assert!(!said.contains("canary") && !said.contains("set in the config"), "{said}");
    }
    let said = output(&scene, "pin --config servers.toml");
    let lock = fs::read_to_string(scene.workspace.join("mecha.lock")).expect(&said);
    assert!(lock.contains("file ./value") && !lock.contains("canary"), "{lock}");

    let leaks =
        "[servers.a]\ncommand = 'sh'\nargs = ['-c', 'echo was $A >&2']\nenv.A.file = 'value'";
    scene.write("leaks.toml", leaks);
    let said = output(&scene, "tools --config leaks.toml");
    assert!(said.contains("was ") && !said.contains("canary"), "{said}");

    scene.write("servers.toml", &(local + "credentials = 'supplied'\n"));
    assert!(output(&scene, "explain --config servers.toml").contains("host variables or files"));
}
