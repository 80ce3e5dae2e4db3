//! The official servers, from the registry that this machine's npm uses.

use std::process::Command;

use mecha_tests::registries;
use serde_json::json;

use crate::world::{World, answer, assert_has, refusal};

pub(crate) const FILESYSTEM: &str = "-- npx -y @modelcontextprotocol/server-filesystem@2026.8.31 .";

/// Gives the user this machine's registry in place of the test's.
pub(crate) fn with_machines_registry(mut world: World) -> Option<World> {
    world.write_npmrc(&registries::npmrc());
    world.env.extend(registries::variables());
    let answers = world
        .command("npm view --fetch-retries=0 npm@10.9.2 version")
        .output()
        .unwrap()
        .status
        .success();
    if !answers {
        mecha_harness::skip("the npm registry cannot be reached");
    }
    answers.then_some(world)
}

/// Puts that version of npm first on the user's `PATH`.
pub(crate) fn using_npm(mut world: World, version: &str) -> Option<World> {
    let other = World::new().and_then(with_machines_registry)?;
    let prefix = world.scene.root.join("other-npm");
    let install = format!("npm install --global --ignore-scripts npm@{version} --prefix");
    answer(other.command(&install).arg(&prefix));
    world.path = format!("{}/bin:{}", prefix.display(), world.path);
    assert_eq!(answer(&mut world.command("npm --version")), version);
    Some(world)
}

/// The same command in a network namespace that has no network.
fn without_network(world: &World, line: &str) -> Command {
    let mut command = world.command("unshare -Urn");
    command.arg(mecha_tests::mecha_run()).args(line.split(' '));
    command
}

#[test]
fn the_filesystem_server_works_on_a_clean_home_and_again_with_no_network() {
    let Some(world) = World::new().and_then(with_machines_registry) else { return };
    let line = format!("tools {FILESYSTEM}");
    assert_has(&refusal(&mut without_network(&world, &line)), "downloading failed");
    assert_has(&world.run(&line), "read_text_file");
    assert_has(&answer(&mut without_network(&world, &line)), "read_text_file");
}

#[test]
fn the_memory_server_remembers_across_a_restart_and_a_change_of_version() {
    let Some(world) = World::new().and_then(with_machines_registry) else { return };
    let [old, new] = ["2025.11.25", "2026.8.31"]
        .map(|version| format!("-- npx -y @modelcontextprotocol/server-memory@{version}"));
    let entity =
        json!({"entities": [{"name": "a-fact", "entityType": "note", "observations": []}]});
    world.run(&format!("call create_entities {entity} {old}"));
    for server in [old, new] {
        assert_has(&world.run(&format!("call read_graph {{}} {server}")), "a-fact");
    }
}
