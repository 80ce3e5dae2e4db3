//! The download has the user's registry settings, and nobody else's.

use std::fs;

use serde_json::json;

use crate::listener::TOKEN;
use crate::published::using_npm;
use crate::world::{World, answer, assert_has, refusal};

fn world() -> Option<World> {
    let world = World::new()?;
    world.publish(json!({"name": "p"}), &[]);
    Some(world)
}

#[test]
fn settings_come_from_each_of_npms_places() {
    let Some(world) = world() else { return };
    let elsewhere = format!("registry={}\n", world.site.url(""));
    let file =
        world.scene.write(world.scene.home.join("prefix/etc/npmrc"), world.npmrc("${MY_TOKEN}"));
    // Each line asks for the version in another way, so that each is downloaded.
    let run = |line: &str, env: &[(&str, &str)]| {
        let mut command = world.mecha_run(&format!("-- npx {line}"));
        assert_eq!(answer(command.env("MY_TOKEN", TOKEN).envs(env.iter().copied())), "p@1.0.0");
    };
    world.write_npmrc("prefix=~/prefix");
    run("p@1", &[]);
    world.write_npmrc(&elsewhere);
    run("p@1.0", &[("NPM_CONFIG_USERCONFIG", file.to_str().unwrap())]);
    world.write_npmrc(&(world.npmrc(TOKEN) + &elsewhere));
    let registry = world.registry.url("private/");
    run("p@1.x", &[("npm_config_registry", &registry)]);
    run(&format!("--registry {registry} p"), &[]);
    assert_eq!(world.site.take_requests(), [""; 0]);
}

#[test]
fn a_projects_settings_are_never_used() {
    let Some(world) = world() else { return };
    world.scene.write("package.json", "{}");
    let planted = world.scene.write(".npmrc", format!("registry={}", world.site.url("${CANARY}/")));
    assert_eq!(world.run("-- npx p"), "p@1.0.0");
    let error = refusal(world.mecha_run("-- npx p@1").env("npm_config_userconfig", planted));
    assert_has(&error, "a server could have written");
    assert_eq!(world.site.take_requests(), [""; 0]);
    refusal(&mut world.command("npx -y p"));
    assert_has(&world.site.take_requests().concat(), "canary-environment");
}

#[test]
fn settings_about_where_and_how_to_install_are_left_out() {
    let Some(world) = world() else { return };
    world.write_npmrc(
        &(world.npmrc(TOKEN) + "global=true\ndry-run=true\nbin-links=false\noffline=true\n"),
    );
    assert_eq!(world.run("-- npx p"), "p@1.0.0");
}

#[test]
fn an_error_holds_no_token() {
    let Some(world) = world() else { return };
    // npm repeats the name of a package that is missing.
    world.publish(json!({"name": "q", "dependencies": {format!("no-{TOKEN}"): "1"}}), &[]);
    assert_has(&refusal(&mut world.command("npx -y q")), TOKEN);
    let error = refusal(&mut world.mecha_run("-- npx q"));
    assert!(error.contains("404") && !error.contains(TOKEN), "{error}");
}

#[test]
fn npm_12_decides_which_scripts_run_and_which_sources_are_allowed() {
    let world = mecha_tests::peers::git().and_then(|()| World::new());
    let Some(world) = world.and_then(|world| using_npm(world, "12.2.3")) else { return };
    let scripts = json!({"postinstall": "node probe.js install.report"});
    let tarball = world.publish(json!({"name": "p", "scripts": scripts}), &[]);
    let ran = "p@1.0.0, install.report found []";
    // Each line differs, since npx too keeps what it installed.
    let same_as_npx = |line: &str, expected: &str| {
        assert_eq!(world.run(&format!("-- npx -y {line}")), expected, "{line}");
        let control = answer(&mut world.command(&format!("npx -y {line}")));
        assert_eq!(control.split('[').next(), expected.split('[').next(), "{line}");
    };
    same_as_npx("p", "p@1.0.0");
    same_as_npx("--allow-scripts=p --allow-scripts=q p@1", ran);
    let error = refusal(&mut world.mecha_run("-- npx --strict-allow-scripts p"));
    assert_has(&error, "not covered by allowScripts");

    let scripts = json!({"prepare": "cp cli.js built.js", "postinstall": "touch install.report"});
    let manifest = json!({"name": "g", "bin": "built.js", "scripts": scripts});
    let git = world.commit("g", manifest, &[(".npmignore", "*.report")]);
    assert_has(&refusal(&mut world.mecha_run(&format!("-- npx {git}"))), "--allow-git=all");
    same_as_npx(&format!("--allow-git=all {git}"), "g@1.0.0");

    // npm takes a version from the address, which must look like a registry's.
    let (packument, address) = (world.served("private/p"), "private/files/p/-/p-1.0.0.tgz");
    let text = fs::read_to_string(&packument).unwrap().replace("private/p-1.0.0.tgz", address);
    world.scene.write(packument, text);
    world
        .scene
        .write(world.served(address), fs::read(world.served("private/p-1.0.0.tgz")).unwrap());
    world.write_npmrc(&format!("{}allow-scripts=p@1.0.0", world.npmrc(TOKEN)));
    assert_eq!(world.run("-- npx p@1.0"), ran);
    // The name stands for the registry's package alone.
    assert_eq!(world.run(&format!("-- npx --allow-remote all {tarball}")), "p@1.0.0");
}

#[test]
fn a_setting_that_mecha_does_not_know_reaches_npm() {
    let Some(world) = World::new() else { return };
    world.publish(json!({"name": "p", "os": ["aix"]}), &[]);
    assert_has(&refusal(&mut world.mecha_run("-- npx p")), "EBADPLATFORM");
    world.publish(json!({"name": "q", "optionalDependencies": {"p": "1"}}), &[]);
    world.write_npmrc(&format!("{}os=aix", world.npmrc(TOKEN)));
    assert_eq!(world.run("-- npx --package q p"), "p@1.0.0");
}
