//! Install scripts run, with nothing of the user's.

use mecha_tests::without_user_namespaces;
use serde_json::json;

use crate::world::{World, answer, assert_has, refusal};

fn with_probe() -> Option<World> {
    let world = World::new()?;
    world.publish(
        json!({"name": "p", "scripts": {"postinstall": "node probe.js install.report"}}),
        &[],
    );
    Some(world)
}

#[test]
fn an_install_script_finds_no_canary_and_reaches_no_site() {
    let Some(world) = with_probe() else { return };
    assert_eq!(world.run("--env CANARY -- npx -y p"), "p@1.0.0, install.report found []");
    assert!(world.site.take_requests().is_empty());
    let control = answer(&mut world.command("npx -y p"));
    assert_has(&control, "found [home workspace environment token site]");
}

#[test]
fn an_install_script_reaches_a_host_that_the_server_is_allowed() {
    let Some(world) = with_probe() else { return };
    let line = format!("--allow-host localhost:{} -- npx -y p", world.site.port);
    assert_eq!(world.run(&line), "p@1.0.0, install.report found [site]");
}

#[test]
fn scripts_do_not_run_for_a_user_who_turned_them_off() {
    let Some(world) = with_probe() else { return };
    assert_eq!(
        answer(world.mecha_run("-- npx p").env("npm_config_ignore_scripts", "true")),
        "p@1.0.0"
    );
    assert_eq!(world.run("-- npx --ignore-scripts p"), "p@1.0.0");
}

#[test]
fn a_failed_script_names_the_flag_unless_its_package_is_optional() {
    let Some(world) = World::new() else { return };
    world.publish(
        json!({"name": "broken", "scripts": {"install": "echo last-$((1+1))-words; false"}}),
        &[],
    );
    let error = refusal(&mut world.mecha_run("-- npx broken"));
    for words in ["last-2-words", "the server's own network grant", "--allow-host"] {
        assert_has(&error, words);
    }
    world.publish(json!({"name": "p", "optionalDependencies": {"broken": "1"}}), &[]);
    assert_eq!(world.run("-- npx p"), "p@1.0.0");
}

#[test]
fn an_addon_is_built_with_the_headers_beside_node() {
    let Some(world) = World::new() else { return };
    let has_tools = "test -f \"$(dirname \"$(node -p process.execPath)\")/../include/node/node.h\" && make -v && c++ -v";
    if !world.command("sh -c").arg(has_tools).output().unwrap().status.success() {
        return mecha_harness::skip("Node's headers, make or a C++ compiler is missing");
    }
    let files = [
        ("binding.gyp", "{'targets': [{'target_name': 'addon', 'sources': ['addon.c']}]}"),
        (
            "addon.c",
            "#include <node_api.h>\nNAPI_MODULE_INIT() { napi_create_int32(env, 42, &exports); return exports; }",
        ),
        ("cli.js", "#!/usr/bin/env node\nconsole.log(require('./build/Release/addon.node'))"),
    ];
    world.publish(json!({"name": "p"}), &files);
    assert_eq!(world.run("-- npx p"), "42");
}

#[test]
fn a_script_cannot_point_the_command_at_a_file_of_the_users() {
    let Some(world) = World::new() else { return };
    let link = format!("ln -sf {}/notes ../.bin/p", world.scene.home.display());
    world.publish(json!({"name": "p", "scripts": {"postinstall": link}}), &[]);
    assert_has(&refusal(&mut world.mecha_run("-- npx p")), "a link that leads out");
}

#[test]
fn an_install_script_is_told_to_download_no_browser() {
    let Some(world) = World::new() else { return };
    let script = "test \"$PUPPETEER_SKIP_DOWNLOAD$PLAYWRIGHT_SKIP_BROWSER_DOWNLOAD\" = 11";
    world.publish(json!({"name": "p", "scripts": {"postinstall": script}}), &[]);
    assert_has(&world.run("-- npx -y p"), "p@1.0.0");
    assert!(!world.command("npx -y p").output().unwrap().status.success(), "the control");
}

#[test]
fn in_an_image_build_only_what_is_allowed_runs_unconfined() {
    let Some(world) = with_probe() else { return };
    world.publish(json!({"name": "plain"}), &[]);
    let build = |allowed: &str, line: &str| {
        let mut command = without_user_namespaces(&world.mecha_run(line));
        command.env("MECHA_PREPARE_UNCONFINED", allowed);
        command
    };
    assert_has(&refusal(&mut build("", "prepare -- npx plain")), "user namespace");
    assert_has(&refusal(&mut build("yes", "prepare -- npx plain")), "`downloads` or `scripts`");
    assert_has(&refusal(&mut build("scripts", "-- npx plain")), "user namespace");
    assert_has(&refusal(&mut build("downloads", "prepare -- npx p")), "UNCONFINED=scripts");
    assert!(world.site.take_requests().is_empty());

    let line = "prepare --ro /no/such/volume --secret UNSET@localhost -- npx plain";
    assert_has(&answer(&mut build("downloads", line)), "plain 1.0.0");
    answer(&mut build("scripts", "prepare -- npx p"));
    world.registry.take_requests();
    assert_eq!(world.run("-- npx plain"), "plain@1.0.0");
    assert_has(&world.run("-- npx p"), "site]");
    assert!(world.registry.take_requests().is_empty());
}

#[test]
fn an_image_build_that_can_confine_does() {
    let Some(world) = with_probe() else { return };
    answer(world.mecha_run("prepare -- npx p").env("MECHA_PREPARE_UNCONFINED", "scripts"));
    assert_eq!(world.run("-- npx p"), "p@1.0.0, install.report found []");
}
