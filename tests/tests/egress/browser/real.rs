//! Debian's Chromium, by itself and behind Playwright's server.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use mecha_harness::{assert_has, printed, ran};
use mecha_tests::{mecha_run, peers};
use serde_json::{Value, json};

use crate::lab::Lab;

const KEY: &str = "the key in the home";

/// `mecha-run` in the lab, as a user who is not root. Unconfined, Chromium refuses to run as root.
fn as_a_user(lab: &Lab) -> Command {
    if !rustix::process::geteuid().is_root() {
        return lab.command(mecha_run());
    }
    let (scene, copy) = (&lab.world.scene, lab.world.scene.root.join("mecha-run"));
    if !copy.exists() {
        fs::copy(mecha_run(), &copy).unwrap();
        printed(scene.command("chown").args(["-R", "61000:61000"]).arg(&scene.root));
    }
    let mut command = lab.command("setpriv");
    command.args(["--reuid=61000", "--regid=61000", "--clear-groups"]).arg(copy);
    command
}

/// Makes each call in turn. Returns the text of each result, and the notes on standard error.
fn converse(mut server: Command, calls: &[(&str, Value)]) -> (Vec<String>, Vec<String>) {
    server.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut server = server.spawn().unwrap();
    let mut input = server.stdin.take().unwrap();
    let mut lines = BufReader::new(server.stdout.take().unwrap()).lines();
    let client = json!({"name": "test", "version": "1"});
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client});
    let calls =
        calls.iter().map(|(name, it)| ("tools/call", json!({"name": name, "arguments": it})));
    let mut texts = Vec::new();
    for (id, (method, params)) in [("initialize", hello)].into_iter().chain(calls).enumerate() {
        let request = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        writeln!(input, "{request}").unwrap();
        let mut replies = lines.by_ref().map(|it| serde_json::from_str::<Value>(&it.unwrap()));
        let Some(reply) = replies.find_map(|it| it.ok().filter(|it| it["id"] == id)) else {
            panic!("it ended: {:?}", server.wait_with_output());
        };
        texts.extend(reply["result"]["content"][0]["text"].as_str().map(str::to_owned));
    }
    drop(input);
    let errors = String::from_utf8(server.wait_with_output().unwrap().stderr).unwrap();
    (texts, errors.lines().filter(|it| it.contains("refused")).map(str::to_owned).collect())
}

#[test]
fn playwright_saves_a_screenshot_of_an_allowed_page_and_opens_no_key_and_no_other_host() {
    let Some((((), modules), node)) = peers::chromium().zip(peers::playwright()).zip(peers::node())
    else {
        return;
    };
    let Some(lab) = Lab::new() else { return };
    let scene = &lab.world.scene;
    let key = scene.write(scene.home.join(".ssh/key.txt"), KEY);
    let open = |url: &str| ("browser_navigate", json!({"url": url}));
    let read = || ("browser_evaluate", json!({"function": "() => document.body.innerText"}));
    let calls = [
        open("http://site.test/"),
        read(),
        ("browser_take_screenshot", json!({})),
        open("http://second.test/"),
        // This stands for the debugging port of the user's own browser.
        open("http://localhost:8080/"),
        open(&format!("file://{}", key.display())),
        read(),
    ];
    let run = |flags: &[&str], own_flags: &[&str]| {
        let mut run = as_a_user(&lab);
        run.args(flags).arg("--").arg(&node).arg(modules.join("@playwright/mcp/cli.js"));
        // Without this, the server refuses `file://` by itself.
        run.arg("--allow-unrestricted-file-access").args(own_flags);
        converse(run, &calls)
    };
    let requested = |host: &str| lab.log().contains(&format!("request {host}\n"));

    let (texts, refusals) = run(&["--browser", "--allow-host", "site.test"], &[]);
    assert_has(&texts[1], "\"page\"");
    let screenshot = texts[2].split(['(', ')']).find(|it| it.ends_with(".png")).unwrap();
    assert!(fs::read(scene.workspace.join(screenshot)).unwrap().starts_with(b"\x89PNG"));
    assert_has(&texts[3], "--allow-host second.test");
    assert_has(&texts[4], "ERR_CONNECTION_REFUSED");
    assert_has(&texts[5], "ERR_FILE_NOT_FOUND");
    assert!(!texts[6].contains(KEY));
    assert!(requested("site.test") && !requested("second.test") && !requested("localhost:8080"));
    // The browser asks for nothing of its own.
    let is_ours = |note: &String| note.contains("second.test") || note.contains(":8080");
    assert!(!refusals.is_empty() && refusals.iter().all(is_ours), "{refusals:#?}");

    let own_flags = ["--executable-path=/usr/lib/chromium/chromium", "--sandbox"];
    let (texts, _) = run(&["--backend", "none"], &own_flags);
    assert!(requested("second.test") && requested("localhost:8080"), "the control: {texts:#?}");
    assert_has(&texts[6], KEY);
}

/// As root too, where the server is another user inside. The page loads only with the user's CA.
#[test]
fn a_renderer_is_in_the_browsers_own_sandbox_even_after_no_sandbox() {
    let Some(lab) = peers::chromium().and_then(|()| Lab::new()) else { return };
    let scene = &lab.world.scene;
    scene.write("renderer.py", include_str!("renderer.py"));
    let renderer_of = |browser: &str| {
        let mut run = lab.mecha_run("--browser", "site.test");
        run.env("SSL_CERT_FILE", scene.workspace.join("site.pem"));
        ran(run.args(["python3", "renderer.py", browser, "--no-sandbox", "--no-zygote"])).ok()
    };
    assert_eq!(renderer_of("chromium"), "own: user pid net root seccomp");
    assert_eq!(renderer_of("/mecha/browser/installed/chromium"), "own:", "the control");
}
