//! A server on the Python SDK behind a guard, and our own gateway.

use std::fs;

use mecha_tests::{Ran, Scene, peers, ran};

use crate::listener::Listener;
use crate::{assert_failed, assert_passed, check, notes};

const TOKEN: &str = "t0ken-of-the-rightful-caller-0123456789";
const KEY: &str = "k3y-in-the-path";
const GUARDED: &str = "--require-auth --header-env Authorization=AUTH";

struct Site {
    scene: Scene,
    server: Listener,
}

impl Site {
    fn new(transport: &str, prefix: &str) -> Option<Self> {
        let (python, scene) = (peers::venv()?.join("bin/python"), Scene::new());
        let script = scene.write("guarded.py", include_str!("guarded.py"));
        let args = [transport, &format!("Bearer {TOKEN}"), prefix];
        let server = Listener::start(scene.command(python).arg(script).args(args));
        Some(Self { scene, server })
    }

    fn check(&self, path: &str, flags: &str) -> Ran {
        let mut command = check(&self.scene, &format!("{flags} --url {}", self.server.url(path)));
        command.env("AUTH", format!("Bearer {TOKEN}")).env("KEY", KEY);
        ran(command.env("STALE", format!("Bearer {TOKEN}-of-old")))
    }

    /// Whether the server has left this mark since the last look.
    fn marked(&self, name: &str) -> bool {
        fs::remove_file(self.scene.workspace.join(name)).is_ok()
    }
}

fn passes_until_its_guard_is_off(transport: &str, path: &str, choices: &[&str], gift: &str) {
    let Some(site) = Site::new(transport, "") else { return };
    let flags = |choice| format!("{GUARDED} --expect-server guarded --read-tool read {choice}");
    for choice in choices {
        assert_passed(site.check(path, &flags(choice)), "guarded");
        assert!(site.marked("refused") && !site.marked("admitted"));
    }
    assert_failed(site.check(path, "--require-auth"), 17, "has no credential");
    assert_failed(site.check(path, "--header-env Authorization=STALE"), 17, "refused auth");

    site.scene.write("off", "");
    for choice in choices {
        assert_failed(site.check(path, &flags(choice)), 17, gift);
        assert!(site.marked("admitted"));
    }
    assert_failed(site.check(path, "--require-auth"), 17, "does not enforce authentication");
    assert_passed(site.check(path, ""), "guarded");
}

#[test]
fn over_streamable_http_it_passes_in_both_eras_until_its_guard_is_off() {
    let choices = ["", "--transport http --protocol legacy", "--protocol modern"];
    passes_until_its_guard_is_off("http", "/mcp", &choices, "'initialize' got a result");
}

#[test]
fn over_sse_it_passes_until_its_guard_is_off() {
    passes_until_its_guard_is_off("sse", "/sse", &["", "--transport sse"], "got an endpoint");
}

#[test]
fn a_key_in_the_path_is_checked_and_no_credential_is_in_any_output() {
    let Some(site) = Site::new("http", &format!("/{KEY}/")) else { return };
    let flags = "--path-key-env KEY --require-auth";
    let rightful = format!("{flags} --header-env Authorization=AUTH");
    assert_passed(site.check("/{key}/mcp", &rightful), "guarded");

    // The server repeats both in its refusal.
    let stale = format!("{flags} --header-env Authorization=STALE --json --junit report.xml");
    let refused = site.check(&format!("/{KEY}/mcp"), &stale);
    let report = fs::read_to_string(site.scene.workspace.join("report.xml")).unwrap();
    assert_eq!(refused.code, Some(17));
    for output in [&refused.out, &refused.err, &report] {
        assert!(output.contains("[REDACTED] at /[REDACTED]/mcp"), "{output}");
        assert!(!output.contains(KEY) && !output.contains(&format!("{TOKEN}-of-old")), "{output}");
    }

    site.scene.write("down", "");
    assert_failed(site.check("/{key}/mcp", &rightful), 75, "HTTP 503");
    site.scene.write("down", "");
    assert_passed(site.check("/{key}/mcp", &format!("{rightful} --wait 120")), "guarded");
    assert!(!site.marked("down"), "the 503 was sent");

    site.scene.write("off", "");
    assert_failed(site.check("/{key}/mcp", &rightful), 17, "does not enforce authentication");
}

#[test]
fn our_own_gateway_passes_with_a_token_and_not_without() {
    let Some(()) = peers::native() else { return };
    let gateway = |access: &str| {
        let scene = Scene::new();
        let mut command = scene.mecha_run();
        command.args(
            format!("serve --http 127.0.0.1:0 --accept-host mcp.test {access} --").split(' '),
        );
        command.args(notes().install(&scene.workspace).command_line()).env("TOKEN", TOKEN);
        Site { server: Listener::start(&mut command), scene }
    };
    let (guarded, open) = (gateway("--token-env TOKEN"), gateway("--no-auth"));
    let flags = format!("{GUARDED} --exact-tools read,write --read-tool read");
    for (path, more) in [("/mcp", ""), ("/mcp", "--host-header mcp.test"), ("/sse", "")] {
        assert_passed(guarded.check(path, &format!("{flags} {more}")), "");
        assert_failed(open.check(path, &format!("{flags} {more}")), 17, "does not enforce");
    }
    // Were the header sent in the tries alone, their refusal would pass for a guard.
    open.check("/mcp", &format!("{flags} --host-header other.test")).failed(17, &["refused auth"]);
}
