//! A pinned package and its dependencies, from a registry that moves on.

use mecha_harness::ran;
use serde_json::json;

use crate::project::{lock, lock_text};
use crate::releases::{CALL, OLD, PIN, configure, downloads, empty_the_store, release};
use crate::world::{World, assert_has, refusal};

/// Version 1 is pinned, and version 2 has come out since.
fn pinned() -> Option<World> {
    let world = World::new()?;
    configure(&world, "p");
    release(&world, json!({"name": "p"}), OLD);
    world.run(PIN);
    release(&world, json!({"name": "p", "version": "2.0.0"}), OLD);
    assert_eq!(downloads(&world), 1);
    Some(world)
}

#[test]
fn another_machine_gets_exactly_the_pinned_tree_or_refuses() {
    let Some(world) = World::new() else { return };
    configure(&world, "p");
    let optional = json!({"here": "1", "elsewhere": "1"});
    let needs = json!({"q": "1", "alias": "npm:q@2"});
    release(
        &world,
        json!({"name": "p", "dependencies": needs, "optionalDependencies": optional}),
        OLD,
    );
    for manifest in [
        json!({"name": "q", "version": "2.0.0"}),
        json!({"name": "q"}),
        json!({"name": "here", "os": ["linux"], "dependencies": {"q": "2"}}),
        json!({"name": "elsewhere", "os": ["win32"]}),
    ] {
        release(&world, manifest, OLD);
    }
    assert_has(&world.run(PIN), "\n+elsewhere 1.0.0 #");
    let tree = &lock(&world.scene)["pins"]["mecha.toml"]["p"]["package"]["tree"]["packages"];
    assert_eq!(tree["node_modules/here/node_modules/q"]["version"], "2.0.0");
    assert_has(&tree["node_modules/elsewhere"]["hashes"].to_string(), "sha512-");
    assert!(!lock_text(&world.scene).contains("127.0.0.1"));

    // The store has the same version of `p`, with another tree.
    empty_the_store(&world);
    release(&world, json!({"name": "q", "version": "1.1.0"}), OLD);
    let (unpinned, pinned) = ("1.0.0, alias 2.0.0, q 1.1.0", "1.0.0, alias 2.0.0, q 1.0.0");
    assert_eq!(world.run("call version -- npx p"), unpinned);
    assert_eq!(world.run(CALL), pinned);
    downloads(&world);
    assert_eq!(world.run("call version -- npx p"), unpinned);
    assert_eq!((world.run(PIN), world.run(CALL), downloads(&world)), ("".into(), pinned.into(), 0));

    empty_the_store(&world);
    for name in ["here", "q"] {
        let [index, tarball] =
            ["", "-1.0.0.tgz"].map(|end| world.served(&format!("private/{name}{end}")));
        let approved = [index, tarball].map(|path| (std::fs::read(&path).unwrap(), path));
        release(&world, json!({"name": name, "description": "Other bytes."}), OLD);
        let refused = ran(&mut world.mecha_run(CALL));
        assert_eq!(refused.code, Some(15), "{}", refused.err);
        assert_has(&refused.err, "(package)");
        approved.into_iter().try_for_each(|(bytes, path)| std::fs::write(path, bytes)).unwrap();
    }

    // The lock has the kind of hash that an older registry gives, and this one has a stronger kind.
    let hash = tree["node_modules/q"]["hashes"][0].as_str().unwrap();
    let weaker = lock_text(&world.scene).replace(hash, "sha1-2jmj7l5rSw0yVb/vlWAYkK/YBwk=");
    world.scene.write("mecha.lock", weaker);
    assert_eq!(ran(&mut world.mecha_run(CALL)).code, Some(15));
}

#[test]
fn another_request_is_drift_and_a_lock_cannot_name_another_source() {
    let Some(world) = pinned() else { return };
    configure(&world, "p@1");
    assert_has(&refusal(&mut world.mecha_run(CALL)), "(package)");

    configure(&world, "p");
    downloads(&world);
    let (text, elsewhere) = (lock_text(&world.scene), world.registry.url("private/p-2.0.0.tgz"));
    let extra = |key: &str, source: &str| {
        let entry = json!({"name": "x", "version": "1.0.0", "hashes": [], "source": source});
        text.replace("\"packages\": {", &format!("\"packages\": {{{key:?}: {entry},"))
    };
    for edited in [
        text.replace("1.0.0", &elsewhere),
        text.replace("\"hashes\"", &format!("\"source\": {elsewhere:?}, \"hashes\"")),
        extra("node_modules/../../x", &elsewhere),
        extra("node_modules/x", "file:../settings"),
    ] {
        world.scene.write("mecha.lock", edited);
        assert_has(&refusal(&mut world.mecha_run(CALL)), "its pin names no version");
    }
    assert_eq!(downloads(&world), 0);
}
