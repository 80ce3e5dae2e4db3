//! The download has the user's registry settings, and nobody else's.

use serde_json::json;

use crate::listener::TOKEN;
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
