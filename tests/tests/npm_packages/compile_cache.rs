//! An installation has a compile cache, which is filled with nothing of the user's and stays as it is.

use std::fs;
use std::path::PathBuf;

use mecha_harness::or_skip;
use serde_json::json;

use crate::world::{World, answer, assert_has};

/// Reports on its cache. With no argument, as when that is filled, it looks for the canaries.
const SERVER: &str = "#!/usr/bin/env node
const fs = require('node:fs'), cache = process.env.NODE_COMPILE_CACHE
const write = (file) => { try { fs.writeFileSync(file, ''); return 'written' } catch (e) { return e.code } }
if (process.argv[2]) {
  const found = cache && fs.readFileSync(`${cache}/found`)
  console.log(cache ? `${found}, ${write(`${cache}/found`)}` : 'no cache', fs.existsSync(`${__dirname}/planted`))
} else {
  write(`${__dirname}/planted`)
  process.argv[2] = `${cache}/found`
  require('./probe.js')
}";

fn with_server(code: &str) -> Option<World> {
    let world = World::new()?;
    let version = answer(&mut world.command("node -p +process.versions.node.match(/\\d+/)"));
    or_skip((version.parse::<u32>().unwrap() >= 22).then_some(()), "Node is before 22")?;
    world.publish(json!({"name": "p"}), &[("cli.js", code)]);
    Some(world)
}

fn cache(world: &World) -> PathBuf {
    let below = |dir: PathBuf| fs::read_dir(dir).into_iter().flatten().map(|it| it.unwrap().path());
    let installations = below(world.scene.home.join(".cache/mecha/packages/v1")).flat_map(below);
    installations.map(|dir| dir.join("compile-cache")).find(|cache| cache.exists()).unwrap()
}

#[test]
fn it_is_filled_with_no_grant_and_no_server_can_write_it() {
    let Some(world) = with_server(SERVER) else { return };
    assert_eq!(world.run("--network --env CANARY -- npx -y p report"), "found [], EROFS false");
    assert!(world.site.take_requests().is_empty());
    assert_eq!(world.run("--backend none -- npx -y p report"), "no cache false");

    // As in an installation that was made without one.
    fs::remove_dir_all(cache(&world)).unwrap();
    assert_eq!(world.run("-- npx -y p report"), "no cache false");

    let cache = world.scene.root.join("control");
    answer(world.command("npx -y p").env("NODE_COMPILE_CACHE", &cache));
    let control = answer(world.command("npx -y p report").env("NODE_COMPILE_CACHE", &cache));
    assert_eq!(control, "found [home workspace environment token site], written true");
}

#[test]
fn node_accepts_it_although_the_server_never_exits_by_itself() {
    let server = "#!/usr/bin/env node\nif (!process.argv[2]) setInterval(() => {}, 1000)";
    let Some(world) = with_server(server) else { return };
    let mut start = world.mecha_run("--env NODE_DEBUG_NATIVE=COMPILE_CACHE -- npx -y p once");
    assert_has(&String::from_utf8(start.output().unwrap().stderr).unwrap(), "cli.js was accepted");
}

#[test]
fn no_code_runs_for_it_unconfined_or_for_a_user_who_turned_scripts_off() {
    for line in ["-- npx --ignore-scripts p report", "--backend none -- npx p report"] {
        let Some(world) = with_server(SERVER) else { return };
        assert_eq!(world.run(line), "no cache false");
    }
}
