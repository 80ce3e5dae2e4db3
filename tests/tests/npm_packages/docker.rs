//! On Docker the same steps run in the server's image.

use serde_json::json;

use crate::published::{FILESYSTEM, with_machines_registry};
use crate::world::{World, assert_has};

fn on_docker(mut world: World) -> Option<World> {
    world.env.push(("DOCKER_HOST".into(), mecha_tests::engine()?.host));
    Some(world)
}

#[test]
fn the_filesystem_server_works_on_docker() {
    let Some(world) = World::new().and_then(on_docker).and_then(with_machines_registry) else {
        return;
    };
    let call = format!(
        "call read_text_file {} --backend docker --image mecha-test-node",
        json!({"path": "notes"})
    );
    assert_has(&world.run(&format!("{call} {FILESYSTEM}")), "canary-workspace");
}

#[test]
fn on_docker_the_pinned_version_is_installed_and_its_script_finds_nothing() {
    let Some(world) = World::new().and_then(on_docker) else { return };
    world.publish(
        json!({"name": "p", "scripts": {"postinstall": "node probe.js install.report"}}),
        &[],
    );
    world.run("-- npx p");
    world.publish(json!({"name": "p", "version": "2.0.0"}), &[]);
    assert_eq!(
        world.run("--backend docker --image mecha-test-node -- npx p"),
        "p@1.0.0, install.report found []"
    );
}
