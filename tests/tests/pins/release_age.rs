//! An npm release that is too new is not chosen.

use mecha_harness::ran;
use serde_json::json;

use crate::listener::TOKEN;
use crate::releases::{OLD, release};
use crate::world::{World, assert_has, refusal};

#[test]
fn a_release_that_is_an_hour_old_waits_unless_an_exact_version_needs_it() {
    let Some(world) = World::new() else { return };
    for (version, hours) in [("1.0.0", OLD), ("1.1.0", 48), ("1.2.0", 1)] {
        release(&world, json!({"name": "q", "version": version}), hours);
    }
    release(&world, json!({"name": "new"}), 1);
    release(&world, json!({"name": "p", "dependencies": {"q": "1"}}), OLD);
    release(
        &world,
        json!({"name": "p", "version": "2.0.0", "dependencies": {"q": "1", "new": "1"}}),
        1,
    );

    let chosen = ran(&mut world.mecha_run("call version -- npx p@latest"));
    assert_eq!((chosen.out.trim(), chosen.err.contains("dates")), ("1.0.0, q 1.1.0", false));
    assert_eq!(world.run("call version -- npx p@2.0.0"), "2.0.0, new 1.0.0, q 1.1.0");
    assert_has(&refusal(&mut world.mecha_run("prepare -- npx p@2")), "--min-release-age 0");
    assert_eq!(
        world.run("call version --min-release-age 0 -- npx p@2"),
        "2.0.0, new 1.0.0, q 1.2.0"
    );
    world.write_npmrc(&(world.npmrc(TOKEN) + "min-release-age=7"));
    assert_eq!(world.run("call version -- npx p"), "1.0.0, q 1.0.0");
}

#[test]
fn a_registry_without_dates_is_used_and_that_is_said_once() {
    let Some(world) = World::new() else { return };
    world.publish(json!({"name": "q"}), &[]);
    world.publish(json!({"name": "p", "dependencies": {"q": "1"}}), &[]);
    for times in [1, 0] {
        let ended = ran(&mut world.mecha_run("-- npx p"));
        assert_eq!(
            (ended.out.trim(), ended.err.matches("no release dates").count()),
            ("p@1.0.0", times)
        );
    }
}
