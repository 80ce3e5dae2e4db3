//! Releases of a server and of its dependencies, with hashes and dates, as a real registry has them.

use std::fs;

use serde_json::{Value, json};

use crate::world::{World, answer};

/// Answers every call with its version and its dependencies' own, as they are on disk just then.
const SERVER: &str = "#!/usr/bin/env node
const read = (name) => JSON.parse(require('node:fs').readFileSync(`${__dirname}/../${name}/package.json`))
const { version, dependencies = {}, description, instructions, first } = read('p')
const all = () => [read('p').version, ...Object.keys(dependencies).map((name) => `${name} ${read(name).version}`)]
const results = {
  initialize: () => ({ protocolVersion: '2025-06-18', capabilities: { tools: {} }, instructions }),
  'tools/list': () => ({ tools: [{ name: 'version', description }] }),
  'tools/call': () => ({ content: [{ type: 'text', text: all().join(', ') }] }),
}
Promise.resolve(eval(first)).then(() => require('node:readline').createInterface({ input: process.stdin }).on('line', (line) => {
  const { id, method } = JSON.parse(line)
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: '2.0', id, result: results[method]?.() }))
}))
";
const FACTS: &str = "JSON.stringify([crypto.createHash('sha512').update(fs.readFileSync(process.argv[1]))\
    .digest('base64'), new Date(Date.now() - process.argv[2] * 36e5)])";

pub(crate) const PIN: &str = "pin --config mecha.toml";
pub(crate) const CALL: &str = "call p__version --config mecha.toml";
/// An age in hours that is old enough.
pub(crate) const OLD: u32 = 1000;

/// Publishes a package as of so many `hours` ago. As `p`, it runs the manifest's `first`, and serves.
pub(crate) fn release(world: &World, manifest: Value, hours: u32) {
    let name = manifest["name"].as_str().unwrap().to_owned();
    let version = manifest["version"].as_str().unwrap_or("1.0.0").to_owned();
    world.publish(manifest, &[("cli.js", SERVER)]);
    let tarball = world.served(&format!("private/{name}-{version}.tgz"));
    let facts = answer(world.command("node -p").arg(FACTS).arg(tarball).arg(hours.to_string()));
    let [hash, date]: [String; 2] = serde_json::from_str(&facts).unwrap();
    let path = world.served(&format!("private/{name}"));
    let mut index: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    index["versions"][&version]["dist"]["integrity"] = json!(format!("sha512-{hash}"));
    index["time"][&version] = json!(date);
    world.scene.write(path, index.to_string());
}

pub(crate) fn configure(world: &World, spec: &str) {
    world.scene.write("mecha.toml", format!("[servers.p]\ncommand = 'npx'\nargs = ['{spec}']\n"));
}

pub(crate) fn downloads(world: &World) -> usize {
    world.registry.take_requests().iter().filter(|path| path.ends_with(".tgz")).count()
}

pub(crate) fn empty_the_store(world: &World) {
    fs::remove_dir_all(world.scene.home.join(".cache")).unwrap();
}
