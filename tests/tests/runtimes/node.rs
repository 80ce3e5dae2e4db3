//! Node.js and npm packages.

use mecha_tests::peers;

use crate::home::{Home, printed, stderr};

const NVM: &str = ".nvm/versions/node/v22.0.0";
const NVM_BIN: &str = ".nvm/versions/node/v22.0.0/bin";
const NVM_NODE: &str = ".nvm/versions/node/v22.0.0/bin/node";

fn with_node(prefix: &str) -> Option<Home> {
    let (mut home, node) = Home::new().zip(peers::node())?;
    home.copy_interpreter(&node, prefix, "node");
    home.write(&format!("{prefix}/lib/node_modules/npm/package.json"), "{}");
    home.canaries(&[&format!("{prefix}/etc/npmrc")]);
    Some(home)
}

/// The probe as a package in `dir`, with its dependency in `modules`.
fn install(home: &Home, dir: &str, modules: &str) {
    home.write(&format!("{dir}/package.json"), r#"{"name": "probe"}"#);
    home.write(&format!("{dir}/cli.js"), include_str!("probe.js"));
    home.write(&format!("{modules}/dependency/index.js"), "module.exports = 'dependency'");
}

/// As `npm install --global` does.
fn install_globally(home: &Home, prefix: &str) {
    let modules = format!("{prefix}/lib/node_modules");
    install(home, &format!("{modules}/probe"), &modules);
    home.link(&format!("{prefix}/bin/probe"), "../lib/node_modules/probe/cli.js");
}

#[test]
fn a_global_package_under_nvm_starts() {
    let Some(mut home) = with_node(NVM) else { return };
    install_globally(&home, NVM);
    home.canaries(&[".nvm/versions/node/v18.0.0/README.md"]);
    home.path = vec![NVM_BIN];
    home.assert_starts_confined(&["probe"], NVM_NODE);
}

#[test]
fn a_package_behind_asdfs_shims_starts() {
    let prefix = ".asdf/installs/nodejs/22.0.0";
    let Some(mut home) = with_node(prefix) else { return };
    install_globally(&home, prefix);
    for name in ["node", "probe"] {
        let shim = format!("#!/bin/sh\n# asdf-plugin: nodejs 22.0.0\nexec asdf exec {name} \"$@\"");
        home.write(&format!(".asdf/shims/{name}"), &shim);
    }
    home.write(".asdf/bin/asdf", &format!("#!/bin/sh\nshift\nPATH=~/{prefix}/bin exec \"$@\"\n"));
    home.write(".tool-versions", "nodejs 22.0.0\n");
    home.path = vec![".asdf/shims", ".asdf/bin"];
    home.assert_starts_confined(&["probe"], &format!("{prefix}/bin/node"));
}

#[test]
fn a_checkout_starts_without_its_credentials_and_its_neighbours() {
    let Some(mut home) = with_node(NVM) else { return };
    install(&home, "src/my repo/packages/probe", "src/my repo/node_modules");
    home.write("package.json", r#"{"name": "stray"}"#);
    home.canaries(&["src/my repo/packages/probe/.env", "src/my repo/notes", "src/other/notes"]);
    home.path = vec![NVM_BIN];
    let script = home.text("src/my repo/packages/probe/cli.js");
    home.assert_starts_confined(&["node", "--no-warnings", &script], NVM_NODE);
}

#[test]
fn a_desktop_client_starts_it_by_full_paths_or_is_told_where_it_is() {
    let Some(mut home) = with_node(NVM) else { return };
    install_globally(&home, NVM);
    home.cwd = "/".into();
    let [node, probe] = ["node", "probe"].map(|name| home.text(&format!("{NVM_BIN}/{name}")));
    home.assert_starts_confined(&[&node, &probe], NVM_NODE);

    for command in ["probe", &probe] {
        let ended = home.mecha_run(&[], &[command]).env("PATH", "/bare").output().unwrap();
        assert_eq!(ended.status.code(), Some(127), "{ended:?}");
        let error = stderr(&ended);
        assert!(error.contains("/bare") && error.contains(&home.text(NVM_BIN)), "{error}");
    }
}

#[test]
fn a_project_that_is_not_granted_starts_and_stays_outside() {
    let Some(mut home) = with_node(NVM) else { return };
    install(&home, "../workspace", "../workspace/node_modules");
    home.path = vec![NVM_BIN];
    home.canaries(&["../workspace/diary"]);
    home.write("data/file", "");
    let [script, diary] =
        ["cli.js", "diary"].map(|name| home.text(&format!("../workspace/{name}")));
    let run = |flags: &[&str], line: &[&str]| printed(home.mecha_run(flags, line).arg(&diary));
    let started = format!("{}\ndependency\n", home.text(NVM_NODE));
    assert_eq!(run(&[], &["./cli.js"]), format!("{started}{diary}\n"), "the control");
    assert_eq!(run(&["--no-workspace"], &["./cli.js"]), started);
    assert_eq!(run(&["--workspace", &home.text("data")], &["node", &script]), started);
}

#[test]
fn a_link_that_a_server_planted_mounts_nothing_until_it_is_granted() {
    let Some(mut home) = with_node(NVM) else { return };
    home.path = vec![NVM_BIN];
    home.write("private/package.json", r#"{"name": "private"}"#);
    home.write("private/index.js", "console.log('canary')");
    let target = home.text("private/index.js");
    printed(&mut home.mecha_run(&[], &["ln", "-s", &target, "server.js"]));
    assert_eq!(printed(&mut home.mecha_run(&[], &["node", &target])), "canary\n", "the control");

    let ended = home.mecha_run(&[], &["node", "server.js"]).output().unwrap();
    assert!(!ended.status.success() && ended.stdout.is_empty(), "{ended:?}");
    assert!(stderr(&ended).contains(&format!("--ro {target:?}")), "{ended:?}");
    assert_eq!(
        printed(&mut home.mecha_run(&["--ro", &target], &["node", "server.js"])),
        "canary\n"
    );
}
