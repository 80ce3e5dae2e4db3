//! The switches in the environment, tried on runs of this program that have only those variables.

use std::fs;

use mecha_harness::{Ran, Scene, TestServer, assert_has, backends, ran};

use crate::servers::SHELL_SERVER;

fn run(scene: &Scene, test: &str, variables: &[(&str, &str)]) -> Ran {
    let mut command = scene.command(std::env::current_exe().unwrap());
    command.args(["--ignored", "--exact", "--nocapture", &format!("switches::{test}")]);
    let ran = ran(command.envs(variables.iter().copied()));
    assert_has(&ran.out, "running 1 test");
    ran
}

#[tokio::test]
#[ignore = "another test runs it"]
async fn takes_a_snapshot() {
    // Only a scene has this file, so `--include-ignored` writes nothing in the checkout.
    let Ok(name) = fs::read_to_string("tool") else { return };
    let line = SHELL_SERVER.map(|word| word.replace(r#""save""#, &format!("{name:?}")));
    TestServer::command(line).on(&backends::none()).assert_snapshot("tools.json").await;
}

#[test]
#[ignore = "another test runs it"]
fn asks_for_docker() {
    println!("found: {:?}", backends::docker().map(|docker| docker.policy.image));
}

#[test]
fn a_snapshot_holds_across_workspaces_and_changes_only_when_told() {
    let scene = Scene::new();
    let snapshot = |variables| run(&scene, "takes_a_snapshot", variables);
    let (ci, update) = (("CI", "true"), ("MECHA_UPDATE_SNAPSHOTS", "1"));
    let (under_ci, updating, both) = ([ci], [update], [ci, update]);
    scene.write("tool", "save");
    snapshot(&under_ci).failed(101, &["there is no snapshot in tools.json"]);
    snapshot(&[]).ok();
    assert_has(&fs::read_to_string(scene.workspace.join("tools.json")).unwrap(), "Saves in ");
    snapshot(&under_ci).ok();

    scene.write("tool", "store");
    snapshot(&[]).failed(101, &["tool \"save\" @@\n-{", "tool \"store\" @@\n+{"]);
    snapshot(&both).failed(101, &["differ from the snapshot"]);
    snapshot(&updating).ok();
    snapshot(&under_ci).ok();
}

#[test]
fn a_missing_backend_is_a_skip_unless_it_is_required() {
    let scene = Scene::new();
    let skipped = run(&scene, "asks_for_docker", &[]);
    assert_has(&skipped.err, "skipped ");
    assert_has(&skipped.ok(), "found: None");

    let required = ("MECHA_TEST_REQUIRE_BACKENDS", "1");
    run(&scene, "asks_for_docker", &[required]).failed(101, &["this test cannot run"]);
    let named =
        [required, ("MECHA_TEST_DOCKER_HOST", "unix://unused"), ("MECHA_TEST_IMAGE", "base")];
    assert_has(&run(&scene, "asks_for_docker", &named).ok(), r#"found: Some("base")"#);
}
