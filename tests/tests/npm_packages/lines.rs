//! Each form of line starts the command that its own runner would.

use serde_json::json;

use crate::world::{World, answer, assert_has, refusal};

#[test]
fn versions_aliases_tarballs_and_other_runners_work() {
    let Some(world) = World::new() else { return };
    let tarball = world.publish(json!({"name": "@s/p"}), &[]);
    world.publish(json!({"name": "@s/p", "version": "2.0.0"}), &[]);
    world.publish(json!({"name": "q"}), &[]);
    for (line, expected) in [
        ("npx -y @s/p@^1 a --b", "@s/p@1.0.0, a, --b"),
        ("npm exec -- @s/p@^1", "@s/p@1.0.0"),
        ("bunx @s/p@^1", "@s/p@1.0.0"),
        ("pnpm dlx @s/p", "@s/p@2.0.0"),
        ("npx alias@npm:@s/p@1", "@s/p@1.0.0"),
        (&format!("npx -p {tarball} -p q p"), "@s/p@1.0.0"),
        ("npx -p @s/p -p q sh -c q;p", "q@1.0.0\n@s/p@2.0.0"),
    ] {
        assert_eq!(world.run(&format!("-- {line}")), expected, "{line}");
    }
}

#[test]
fn the_projects_own_copy_is_used_where_its_version_fits() {
    let Some(world) = World::new() else { return };
    world.publish(json!({"name": "p"}), &[]);
    assert_has(&refusal(&mut world.mecha_run("-- npx --no p")), "forbids installing");
    answer(&mut world.command("npm install p"));
    world.publish(json!({"name": "p", "version": "2.0.0"}), &[]);
    world.registry.take_requests();
    for line in ["-- npx p", "-- npx -y p@1", "-- npx --no p"] {
        assert_eq!(world.run(line), "p@1.0.0");
    }
    assert_eq!(world.registry.take_requests(), [""; 0]);
    assert_eq!(world.run("-- npx p@2"), "p@2.0.0");
}

#[test]
fn a_package_with_several_commands_asks_which() {
    let Some(world) = World::new() else { return };
    world.publish(json!({"name": "p", "bin": {"a": "cli.js", "b": "probe.js"}}), &[]);
    assert_has(&refusal(&mut world.mecha_run("-- npx p")), "--package PACKAGE COMMAND");
    assert_eq!(world.run("-- npx --package p a"), "p@1.0.0");
}
