//! A line behind `env` or a shell is fetched like a bare one, and the wrapper means what it did.

use serde_json::json;

use crate::world::{World, answer, assert_has, refusal};

const CLI: &str = "#!/usr/bin/env node
const { A = '' } = process.env, dir = require('node:path').basename(process.cwd())
console.log(JSON.stringify([A, dir, ...process.argv.slice(2)]))";

fn world() -> Option<World> {
    let mut world = World::new()?;
    world.publish(json!({"name": "p"}), &[("cli.js", CLI)]);
    world.scene.write("sub dir/settings", "export A=sourced\n");
    world.env.extend([("B", "b  b"), ("X", "x 'y'")].map(|(a, b)| (a.into(), b.into())));
    Some(world)
}

#[test]
fn each_wrapper_gives_the_server_what_it_gives_it_unconfined() {
    let Some(world) = world() else { return };
    world.run("prepare -- npx -y p");
    let path = format!("PATH={}", world.path);
    let lines: [&[&str]; 5] = [
        &["env", "A=1", "npx", "-y", "p", "$X", "--yes"],
        &["/usr/bin/env", "-C", "sub dir", "-u", "X", &path, "A=1", "npx", "-y", "p"],
        &["bash", "-c", r#"cd 'sub dir' && A=$B exec npx -y p "$X" $X 2>/dev/null"#],
        &["env", "A=1", "sh", "-ec", r#"exec npx -y "p" "$@" # npx q"#, "sh", "a b", "c"],
        &["sh", "-c", r#". './sub dir/settings'; C=$(echo a b) env npx -y p "$(echo "$A")" | cat"#],
    ];
    for line in lines {
        world.registry.take_requests();
        let confined = answer(world.mecha_run("--env B --env X --").args(line));
        assert_eq!(world.registry.take_requests(), [""; 0], "{line:?}");
        assert_eq!(confined, answer(world.command(line[0]).args(&line[1..])), "{line:?}");
    }
    // A login shell sets a `PATH` of its own, which lacks this Node.
    let login = answer(world.mecha_run("-- bash -lc").arg("npx -y p@1 a"));
    assert_eq!(login, r#"["","workspace","a"]"#);
}

#[test]
fn a_line_that_only_the_shell_can_tell_fails_without_retries_and_with_the_way_out() {
    let Some(world) = world() else { return };
    // It shows the setting that npx is about to obey.
    let text = "echo retries=$npm_config_fetch_retries >&2\nnpx -y --registry=$SITE p";
    let site = format!("--env SITE={} --", world.site.url(""));
    world.scene.write("start.sh", text);
    for line in [&["start.sh"][..], &["-c", text]] {
        let error = refusal(world.mecha_run(&format!("{site} sh")).args(line));
        for words in ["retries=0", "it calls `npx`", "server's own command", "ECONNREFUSED"] {
            assert_has(&error, words);
        }
    }
    assert_eq!(world.site.take_requests(), [""; 0]);
}

#[test]
fn a_wrapper_that_names_a_registry_gets_no_package_from_another() {
    let Some(world) = world() else { return };
    let registry = world.site.url("");
    let line = format!("-- env npm_config_registry={registry} npx -y p");
    assert_has(&refusal(&mut world.mecha_run(&line)), "it calls `npx`");
    assert_eq!(world.registry.take_requests(), [""; 0]);
}
