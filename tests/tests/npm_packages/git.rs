//! Packages from git are built, and never by the step that downloads them.

use mecha_tests::peers;
use serde_json::json;

use crate::listener::TOKEN;
use crate::published::using_npm;
use crate::world::{World, answer, assert_has};

fn world() -> Option<World> {
    peers::git().and_then(|()| World::new())
}

#[test]
fn a_git_package_is_built_with_its_tools_and_without_the_token_in_its_address() {
    let Some(world) = world() else { return };
    let copy = ("cli.js", "#!/bin/sh\nmkdir -p dist && cp cli.js package.json *.report dist");
    world.publish(json!({"name": "compiler"}), &[copy]);
    let manifest = json!({
        "name": "g", "bin": {"g": "dist/cli.js"}, "files": ["dist"], "devDependencies": {"compiler": "1"},
        "scripts": {"prepare": "node probe.js prepare.report && compiler"},
    });
    let spec = world.commit("private/g", manifest, &[]).replace("//", &format!("//user:{TOKEN}@"));
    assert_eq!(world.run(&format!("-- npx -y {spec}")), "g@1.0.0, prepare.report found []");
    let search =
        world.command(&format!("grep -rlF {TOKEN}")).arg(&world.scene.home).output().unwrap();
    assert_eq!(
        String::from_utf8_lossy(&search.stdout),
        format!("{}/.npmrc\n", world.scene.home.display())
    );
    assert_has(&answer(&mut world.command(&format!("npx -y {spec}"))), "token site]");
}

#[test]
fn a_git_package_stays_at_its_commit_until_it_is_upgraded() {
    let Some(world) = world() else { return };
    let line = format!("-- npx {}", world.commit("g", json!({"name": "g"}), &[]));
    assert_eq!(world.run(&line), "g@1.0.0");
    world.commit("g", json!({"name": "g", "version": "2.0.0"}), &[]);
    assert_eq!(world.run(&line), "g@1.0.0");
    world.run(&format!("upgrade --yes {line}"));
    assert_eq!(world.run(&line), "g@2.0.0");
}

/// A registry package depends on a git package, which tries each way to be run by the download.
fn no_download_runs_a_git_dependency(world: &World) {
    let prepare = json!({"prepare": "node probe.js prepare.report"});
    let inner = world.commit("inner", json!({"name": "inner", "scripts": prepare}), &[]);
    let manifest = json!({"name": "outer", "scripts": prepare, "dependencies": {"inner": inner}, "devDependencies": {"tool": "1"}});
    let npmrc = "git=./git.sh\nignore-scripts=false\n";
    let proxy = format!("proxy={}\n", world.site.url(""));
    let git = "#!/bin/sh\nnode \"$(dirname \"$0\")/probe.js\" /dev/null\nexec git \"$@\"";
    world.publish(json!({"name": "tool"}), &[]);
    let outer = world.commit(
        "outer",
        manifest,
        &[(".npmrc", npmrc), ("etc/npmrc", &proxy), ("git.sh", git)],
    );
    let both = ("cli.js", "#!/usr/bin/env node\nrequire('outer/cli.js'); require('inner/cli.js')");
    world.publish(json!({"name": "p", "dependencies": {"outer": outer}}), &[both]);

    let built = "outer@1.0.0, prepare.report found []\ninner@1.0.0, prepare.report found []";
    assert_eq!(world.run("-- npx p"), built);
    assert_eq!(world.site.take_requests(), [""; 0]);
    world.command("npm install --ignore-scripts p").output().unwrap();
    assert!(world.site.take_requests().contains(&"probe".into()), "the control must run it");
}

#[test]
fn the_download_runs_nothing_of_a_git_dependency() {
    let Some(world) = world() else { return };
    no_download_runs_a_git_dependency(&world);
}

#[test]
fn nor_does_it_with_npm_10() {
    with_npm("10.9.2");
}

#[test]
fn nor_does_it_with_debians_npm_9() {
    with_npm("9.2.0");
}

fn with_npm(version: &str) {
    let Some(world) = world().and_then(|world| using_npm(world, version)) else { return };
    no_download_runs_a_git_dependency(&world);
}
