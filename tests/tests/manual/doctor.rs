//! `doctor` names each cause and its fix. A poorer host is made in a namespace of the test's own.

use std::process::Command;

use mecha_tests::{Ran, Scene, mecha_run, peers, ran};
use serde_json::{Value, json};

/// In a chroot the kernel refuses user namespaces, as each of the causes does.
const CHROOT: &str = r#"mkdir -p ../root && mount -t tmpfs none ../root && for top in /*; do
    if [ -L "$top" ]; then cp -P "$top" ../root
    elif [ -d "$top" ]; then mkdir "../root$top" && mount --rbind "$top" "../root$top"; fi
done 2>/dev/null; mount -t tmpfs none ../root/proc/sys/kernel"#;

/// The exit code, and each finding as `STATUS TOPIC: DETAIL; fix: FIX`.
struct Findings(Option<i32>, Vec<String>);

impl Findings {
    fn of(command: &mut Command) -> Self {
        let ended = ran(command.args(["doctor", "--json"]));
        let json: Value = serde_json::from_str(&ended.out).unwrap_or_else(|_| panic!("{ended:#?}"));
        let line = |finding: &Value| {
            let [status, topic, detail, fix] =
                ["status", "topic", "detail", "fix"].map(|key| finding[key].as_str().unwrap_or(""));
            format!("{status} {topic}: {detail}; fix: {fix}")
        };
        Self(ended.code, json["findings"].as_array().unwrap().iter().map(line).collect())
    }

    fn on_host(scene: &Scene, script: &str) -> Self {
        Self::of(scene.command("unshare").args(["-Urm", "sh", "-c", script, "sh"]).arg(mecha_run()))
    }

    #[track_caller]
    fn has(&self, start: &str, words: &[&str]) -> &Self {
        let fits =
            |line: &String| line.starts_with(start) && words.iter().all(|w| line.contains(w));
        assert!(self.1.iter().any(fits), "no {start:?} with {words:?} in {:#?}", self.1);
        self
    }
}

#[test]
fn a_clean_home_has_no_problem() {
    let Some(()) = peers::native() else { return };
    let scene = Scene::new();
    let found = Findings::of(&mut scene.mecha_run());
    found.has("ok namespaces", &[]).has("note engine", &["no-engine"]).has("ok clients", &[]);
    assert!(found.1.iter().any(|line| line.contains(" landlock: ")), "{:#?}", found.1);
    assert!(!found.1.iter().any(|line| line.starts_with("problem")), "{:#?}", found.1);
}

#[test]
fn each_reason_for_refused_namespaces_has_its_own_fix() {
    let Some(()) = peers::native() else { return };
    let scene = Scene::new();
    let refused = |cause: &str| {
        let script = format!("{CHROOT} && {cause} && exec /usr/sbin/chroot ../root \"$@\"");
        let found = Findings::on_host(&scene, &script);
        assert_eq!(found.0, Some(8));
        found
    };
    refused("echo 1 > ../root/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
        .has("problem apparmor", &["apparmor_parser", "userns,", "/mecha-run\" flags="]);
    refused("echo 0 > ../root/proc/sys/kernel/unprivileged_userns_clone")
        .has("problem namespaces", &["unprivileged_userns_clone=1"]);
    refused("touch ../root/.dockerenv")
        .has("problem namespaces", &["this container's"])
        .has("problem engine", &[]);
}

#[test]
fn limits_that_cannot_be_enforced_are_named() {
    let Some(()) = peers::native() else { return };
    let script = "mount -t tmpfs -o ro none /sys/fs/cgroup && exec \"$@\"";
    let found = Findings::on_host(&Scene::new(), script);
    for flag in ["--memory", "--cpus", "--pids"] {
        found.has("note cgroups", &[&format!("{flag} cannot be enforced"), "--backend docker"]);
    }
    assert_eq!(found.0, Some(0));
}

#[test]
fn mistakes_and_missing_runtimes_are_named_and_no_server_is_started() {
    let Some(()) = peers::native() else { return };
    let scene = Scene::new();
    let config = r#"
        servers.marks = { command = "/bin/sh", args = ["-c", ": > started"] }
        servers.gone.command = "no-such-server"
        servers.notes = { command = "npx", args = ["-y", "notes"] }
        servers.time = { command = "uvx", args = ["time"] }"#;
    scene.write(scene.home.join(".config/mecha/mecha.toml"), config);
    scene.write("mecha.toml", "not even TOML");
    let found = Findings::of(scene.mecha_run().env("PATH", &scene.home));
    found
        .has("problem config", &["\"no-such-server\" was not found", "fix: install it"])
        .has("problem runtime", &["\"node\" was not found", "needed by \"notes\""])
        .has("problem runtime", &["\"uv\" was not found", "needed by \"time\""])
        .has("note config", &["fix: read it, and then run `mecha-run trust`"]);
    assert_eq!(found.0, Some(1));
    assert!(!scene.workspace.join("started").exists());

    scene.write(scene.home.join(".config/mecha/mecha.toml"), "[sandbox]\nallow_host = []");
    Findings::of(&mut scene.mecha_run())
        .has("problem config", &["mecha.toml:2", "fix: did you mean `allow_hosts`"]);
}

#[test]
fn a_clients_unprotected_and_broken_servers_are_named_without_their_secrets() {
    let Some(()) = peers::native() else { return };
    let scene = Scene::new();
    let servers = json!({"mcpServers": {
        "bare": {"command": "true", "args": ["--token", "canary"], "env": {"KEY": "canary"}},
        "wrapped": {"command": mecha_run(), "args": ["serve", "--", "no-such-server"]},
    }});
    scene.write(scene.home.join(".cursor/mcp.json"), servers.to_string());
    scene.write(".vscode/mcp.json", "{\n\"servers\": nonsense");
    Findings::of(&mut scene.mecha_run())
        .has("problem clients", &[".cursor/mcp.json: unprotected: \"bare\";", "mecha-run protect"])
        .has("problem runtime", &["\"wrapped\"", "\"no-such-server\" was not found"])
        .has("problem config", &[".vscode/mcp.json:2"]);
    let Ran { code, out: text, .. } = ran(scene.mecha_run().arg("doctor"));
    assert_eq!(code, Some(1));
    assert!(text.contains("PROBLEM  clients: ") && text.contains("fix: run `mecha-run protect`"));
    assert!(!text.contains("canary"), "{text}");
}

#[test]
fn a_protected_entry_that_cannot_start_is_a_problem() {
    let Some(()) = peers::native() else { return };
    let scene = Scene::new();
    let (launcher, notes) =
        (scene.root.join("mecha-run"), scene.write(scene.home.join("notes"), ""));
    std::os::unix::fs::symlink(mecha_run(), &launcher).unwrap();
    let examine = |flag: &str| {
        // The client sets its value, so it is no problem that `doctor` has none.
        let secret = "--secret=TOKEN@a.test";
        let args = json!([
            "serve",
            "--entry=s",
            "--origin=/a",
            secret,
            flag,
            notes,
            "--",
            "true",
            "canary"
        ]);
        let servers = json!({"mcpServers": {"s": {"command": launcher, "args": args}}});
        scene.write(scene.home.join(".cursor/mcp.json"), servers.to_string());
        Findings::of(&mut scene.mecha_run())
    };
    let fails = |flag: &str, words: &str| {
        let found = examine(flag);
        found.has("problem ", &["server \"s\": it cannot start", words]);
        assert!(found.0 == Some(1) && !found.1.concat().contains("canary"), "{:#?}", found.1);
    };
    assert_eq!(examine("--ro").has("ok clients", &[]).0, Some(0));
    fails("--no-such-flag", "refuses its arguments");
    std::fs::remove_file(&notes).unwrap();
    fails("--ro", "/notes");
    std::fs::remove_file(&launcher).unwrap();
    fails("--ro", "mecha-run is gone; fix: run `mecha-run protect --undo`");
}
