//! `--watch`, and what a reload does to calls in flight.

use serde_json::json;

use crate::client::{Session, rpc, work};
use crate::gateway::{Gateway, entry, eventually, scene};
use crate::secret_files::{confined, mount};

fn pid(session: &Session, server: &str) -> String {
    session.post(work(server, json!({"pid": true}))).send().said()
}

impl Gateway {
    /// Waits for these words to be in the log for the `count`th time.
    #[track_caller]
    pub(crate) fn logs(&self, words: &str, count: usize) {
        eventually(|| (self.log().matches(words).count() >= count).then_some(()));
    }
}

#[test]
fn a_rotated_secret_replaces_its_server_after_every_tenants_calls_and_no_other() {
    let scene = scene("");
    let volume = scene.root.join("volume");
    mount(&volume, 1, &[("value", "old")]);
    let value = format!("env.A.file = {:?}\n", volume.join("value"));
    scene.write("servers.toml", [entry("a"), value, entry("b")].concat());
    let gateway = Gateway::in_scene(&scene, "--token-env ONE --token-env TWO --watch");
    let sessions = [gateway.session(), gateway.other_session()];
    let unchanged = pid(&sessions[0], "b");
    let held = sessions.each_ref().map(|it| it.call(json!({"until": "go", "env": "A"})).begin());
    gateway.receives("a", "tools/call", 2);

    mount(&volume, 2, &[("value", "new")]);
    gateway.logs("the config was reloaded", 1);
    let behind = gateway.stateless(work("a", json!({"env": "A"}))).begin();
    assert_eq!(pid(&gateway.session(), "b"), unchanged);
    // A list is answered once it has waited for as long as a revocation waits for calls.
    let listed = gateway.other_session().post(rpc("tools/list", json!({}))).send().reply();
    assert_eq!(listed["result"]["tools"].as_array().unwrap().len(), 2);
    assert!(gateway.received("a", "(end)").is_empty());
    gateway.release("go");
    assert_eq!(held.map(|call| call.response().said()), ["old", "old"]);
    assert_eq!(behind.response().said(), "new");
    assert_eq!(sessions[1].call(json!({"env": "A"})).send().said(), "new");
}

#[test]
fn a_bad_or_half_written_file_leaves_the_old_config_until_it_is_mended() {
    let config = entry("a") + "env.A.file = 'value'\n";
    let scene = scene(&config);
    scene.write("value", "old");
    let gateway = Gateway::in_scene(&scene, "--token-env ONE --watch");
    let session = gateway.session();
    let before = pid(&session, "a");
    let steps = [
        ("servers.toml", &config[..20], "invalid TOML"),
        ("servers.toml", "", "the config is empty"),
    ];
    for (count, (file, text, why)) in steps.into_iter().enumerate() {
        scene.write(file, text);
        gateway.logs("nothing was reloaded", count + 1);
        assert!(gateway.log().contains(why), "{why}");
        assert_eq!(pid(&session, "a"), before);
    }
    // A missing value holds up nothing else.
    scene.write("servers.toml", &(config.replace("'value'", "'later'") + &entry("b")));
    gateway.logs("the config was reloaded", 1);
    assert!(gateway.log().contains("stays as it was: the file"));
    assert_eq!(pid(&session, "a"), before);
    assert_ne!(pid(&session, "b"), before);

    scene.write("later", "new");
    gateway.logs("the config was reloaded", 2);
    assert_eq!(session.call(json!({"env": "A"})).send().said(), "new");

    // Nor does it hold up another change of its own server.
    scene.write("servers.toml", &(entry("a") + "env.B.file = 'never'\n"));
    gateway.logs("the config was reloaded", 3);
    session.call(json!({"env": "A"})).send().refuses(200, "No such file");
}

#[test]
fn a_new_secret_is_hidden_from_a_server_that_was_running() {
    let scene = scene(&confined("a"));
    scene.write("value", "canary");
    let gateway = Gateway::in_scene(&scene, "--token-env ONE --watch");
    let read = gateway.session().call(json!({"shell": "cat value"}));
    assert_eq!(read.send().said(), "canary");
    scene.write("servers.toml", &(confined("a") + &entry("b") + "env.A.file = 'value'"));
    gateway.logs("the config was reloaded", 1);
    assert_ne!(read.send().said(), "canary");
}

#[test]
fn no_confined_server_can_write_the_watched_config() {
    let granted = confined("granted") + "sandbox.rw = ['servers.toml']\n";
    let config = confined("a") + &granted;
    let write = json!({"shell": "echo '#' >>servers.toml && echo written"});
    let control = Gateway::of(&config, "");
    assert_eq!(control.session().post(work("granted", write.clone())).send().said(), "written");

    let gateway = Gateway::of(&config, "--watch");
    let session = gateway.session();
    session.post(work("granted", write.clone())).send().refuses(200, "`--watch` would then obey");
    assert_ne!(session.call(write.clone()).send().said(), "written");
    gateway.scene.write("next", &config);
    let at = |name| gateway.scene.workspace.join(name);
    std::fs::rename(at("next"), at("servers.toml")).unwrap();
    assert_ne!(session.call(write).send().said(), "written");
}
