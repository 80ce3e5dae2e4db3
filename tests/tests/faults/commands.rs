//! A launch, `trust`, `pin` and `protect`.

use std::fs;
use std::process::Command;

use mecha_tests::ran;
use serde_json::json;

use crate::job::Job;
use crate::protect::Site;

fn mecha_run(site: &Site, args: &[&str]) -> Command {
    let mut command = site.scene.mecha_run();
    command.args(args).env("PATH", &site.path);
    command
}

/// A project whose one server describes its tool as `about`.
fn describe(site: &Site, about: &str) {
    let keys = format!("command = 'server'\nenv.ABOUT = '{about}'\nsandbox.backend = 'none'");
    site.scene.write("mecha.toml", format!("[servers.a]\n{keys}\n"));
}

/// A client's file of several blocks.
fn client(site: &Site) {
    site.servers(json!({"a": {"command": "server", "env": {"ABOUT": "x".repeat(6_000)}}}));
}

#[test]
fn a_first_launch_survives_faults() {
    let Some(site) = Site::new() else { return };
    let command = mecha_run(&site, &["--", "sh", "-c", "sleep 600 & cat"]);
    Job::new(&site.scene, command).survives_faults();
}

#[test]
fn a_first_launch_behind_the_gateway_survives_faults() {
    let Some(site) = Site::new() else { return };
    let request = |method| json!({"jsonrpc": "2.0", "id": method, "method": method, "params": {}});
    let input = format!("{}\n{}\n", request("initialize"), request("tools/list"));
    let command = mecha_run(&site, &["serve", "--", "server"]);
    Job { input: &input, has_cache: true, ..Job::new(&site.scene, command) }.survives_faults();
}

#[test]
fn trust_survives_faults() {
    let Some(site) = Site::new() else { return };
    describe(&site, "old");
    ran(&mut mecha_run(&site, &["trust"])).ok();
    describe(&site, "new");
    Job::new(&site.scene, mecha_run(&site, &["trust"])).survives_faults();
}

/// With no `--config`, the next run works only if the project is still trusted.
#[test]
fn pin_survives_faults_and_the_project_stays_trusted() {
    let Some(site) = Site::new() else { return };
    describe(&site, "old");
    ran(&mut mecha_run(&site, &["pin", "--config", "mecha.toml"])).ok();
    let old_lock = fs::read(site.scene.workspace.join("mecha.lock")).unwrap();
    describe(&site, &"new ".repeat(1_500));
    ran(&mut mecha_run(&site, &["trust"])).ok();
    let job = Job::new(&site.scene, mecha_run(&site, &["pin"]));
    Job { written_twice: Some("home/.local/state/mecha/trust"), ..job }.survives_faults();

    site.scene.write("mecha.lock", old_lock);
    ran(&mut mecha_run(&site, &["explain"])).failed(2, &["has a changed mecha.lock"]);
}

#[test]
fn protect_survives_faults() {
    let Some(site) = Site::new() else { return };
    client(&site);
    Job::new(&site.scene, site.command(&["--yes"])).survives_faults();
    mecha_harness::assert_has(&site.protect(&["--undo"]).ok(), "its original bytes");
}

#[test]
fn undoing_survives_faults() {
    let Some(site) = Site::new() else { return };
    client(&site);
    site.protect(&["--yes"]).ok();
    Job::new(&site.scene, site.command(&["--undo"])).survives_faults();
}
