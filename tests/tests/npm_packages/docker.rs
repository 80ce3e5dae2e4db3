//! On Docker the same steps run in the server's image.

use mecha_tests::peers;
use serde_json::json;

use crate::published::{FILESYSTEM, with_machines_registry};
use crate::world::{World, assert_has, refusal};

/// Root gets no container that can write its workspace.
const DOCKER: &str = "--backend docker --image mecha-test-node --read-only";

fn world() -> Option<World> {
    let engine = mecha_tests::engine()?;
    let mut world = World::new()?;
    world.env.push(("DOCKER_HOST".into(), engine.host));
    Some(world)
}

#[test]
fn the_filesystem_server_works() {
    let Some(world) = world().and_then(with_machines_registry) else { return };
    assert_has(&world.run(&format!("tools {DOCKER} {FILESYSTEM}")), "read_text_file");
}

#[test]
fn the_version_that_was_prepared_natively_is_installed_and_its_script_finds_nothing() {
    let Some(world) = world() else { return };
    world.publish(
        json!({"name": "p", "scripts": {"postinstall": "node probe.js install.report"}}),
        &[],
    );
    world.run("-- npx p");
    world.publish(json!({"name": "p", "version": "2.0.0"}), &[]);
    assert_eq!(world.run(&format!("{DOCKER} -- npx p")), "p@1.0.0, install.report found []");
}

#[test]
fn an_image_without_git_is_told_so() {
    let Some(world) = peers::git().and_then(|()| world()) else { return };
    let spec = world.commit("g", json!({"name": "g"}), &[]);
    assert_has(&refusal(&mut world.mecha_run(&format!("{DOCKER} -- npx {spec}"))), "install git");
}
