//! A pinned package, from a registry that moves on.

use std::fs;

use serde_json::{Value, json};

use crate::project::lock_text;
use crate::world::{World, answer, assert_has, refusal};

/// Answers every call with its version.
const SERVER: &str = "#!/usr/bin/env node
const results = {
  initialize: { protocolVersion: '2025-06-18', capabilities: { tools: {} } },
  'tools/list': { tools: [{ name: 'version' }] },
  'tools/call': { content: [{ type: 'text', text: require('./package.json').version }] },
}
require('node:readline').createInterface({ input: process.stdin }).on('line', (line) => {
  const { id, method } = JSON.parse(line)
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: '2.0', id, result: results[method] }))
})
";
const PIN: &str = "pin --config mecha.toml";
const CALL: &str = "call p__version --config mecha.toml";

/// Version 1 is pinned, and version 2 has come out since.
fn pinned() -> Option<World> {
    let world = World::new()?;
    configure(&world, "p");
    publish(&world, "1.0.0", "");
    world.run(PIN);
    publish(&world, "2.0.0", "");
    assert_eq!(downloads(&world), 1);
    Some(world)
}

/// Publishes the server with its hash, as a real registry does.
fn publish(world: &World, version: &str, extra: &str) {
    world
        .publish(json!({"name": "p", "version": version}), &[("cli.js", SERVER), ("extra", extra)]);
    let hash =
        "crypto.createHash('sha512').update(fs.readFileSync(process.argv[1])).digest('base64')";
    let tarball = world.served(&format!("private/p-{version}.tgz"));
    let hash = answer(world.command("node -p").arg(hash).arg(tarball));
    let path = world.served("private/p");
    let mut index: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    index["versions"][version]["dist"]["integrity"] = json!(format!("sha512-{hash}"));
    world.scene.write(path, index.to_string());
}

fn configure(world: &World, spec: &str) {
    world.scene.write("mecha.toml", format!("[servers.p]\ncommand = 'npx'\nargs = ['{spec}']"));
}

fn downloads(world: &World) -> usize {
    world.registry.take_requests().iter().filter(|path| path.ends_with(".tgz")).count()
}

fn empty_the_store(world: &World) {
    fs::remove_dir_all(world.scene.home.join(".cache")).unwrap();
}

#[test]
fn another_machine_gets_the_pinned_version_and_none_downloads_it_twice() {
    let Some(world) = pinned() else { return };
    assert_has(&lock_text(&world.scene), "\"integrity\": \"sha512-");
    assert_eq!((world.run(CALL), downloads(&world)), ("1.0.0".into(), 0));

    empty_the_store(&world);
    assert_eq!(world.run("prepare --config mecha.toml"), "p: p 1.0.0");
    assert_eq!((world.run(CALL), downloads(&world)), ("1.0.0".into(), 1));
    empty_the_store(&world);
    assert_eq!(world.run("pin --check --config mecha.toml"), "");
}

#[test]
fn an_upgrade_is_not_used_until_it_is_pinned_and_the_pin_holds_no_other_user_back() {
    let Some(world) = pinned() else { return };
    assert_eq!(world.run("prepare --upgrade --config mecha.toml"), "p: p 2.0.0");
    assert_eq!(world.run(CALL), "1.0.0");
    assert_eq!(world.run("call version -- npx p"), "2.0.0");
    downloads(&world);
    assert_has(&world.run(PIN), "+    \"version\": \"2.0.0\"");
    assert_eq!((world.run(CALL), downloads(&world)), ("2.0.0".into(), 0));
}

#[test]
fn another_request_or_other_bytes_under_the_same_version_are_drift() {
    let Some(world) = pinned() else { return };
    configure(&world, "p@2");
    assert_has(&refusal(&mut world.mecha_run(CALL)), "(package)");

    configure(&world, "p");
    empty_the_store(&world);
    publish(&world, "1.0.0", "other bytes");
    for line in ["prepare --config mecha.toml", CALL] {
        assert_has(&refusal(&mut world.mecha_run(line)), "(package)");
    }
}

#[test]
fn a_lock_cannot_name_another_source() {
    let Some(world) = pinned() else { return };
    let elsewhere = world.registry.url("private/p-2.0.0.tgz");
    world.scene.write("mecha.lock", lock_text(&world.scene).replace("1.0.0", &elsewhere));
    assert_has(&refusal(&mut world.mecha_run(CALL)), "its pin names no version");
    assert_eq!(downloads(&world), 0);
}
