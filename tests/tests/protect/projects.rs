//! A cloned project whose config is hostile.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use mecha_harness::assert_has;
use mecha_tests::{mecha_run, ran};
use serde_json::{Value, json};

use crate::site::{Site, args, granted};

fn project(site: &Site, servers: Value) -> PathBuf {
    site.scene.write(".mcp.json", json!({"mcpServers": servers}).to_string())
}

#[test]
fn its_grants_are_not_applied_without_a_terminal_or_a_yes() {
    let Some(site) = Site::new() else { return };
    let letters = site.in_home("letters/a", "").with_file_name("");
    let entry = json!({"command": "server", "args": [letters]});
    let (file, own) = (project(&site, json!({"its": entry})), site.servers(json!({"own": entry})));
    let original = fs::read(&file).unwrap();
    for flags in [&[][..], &[".mcp.json"]] {
        let run = site.protect(flags);
        assert_eq!(run.code, Some(1), "{run:#?}");
        assert_has(&run.out, "its: UNPROTECTED: a project's grants need your yes");
        assert_has(&run.out, "--yes");
        assert_eq!(fs::read(&file).unwrap(), original);
    }
    assert_has(&granted(&own, "own"), "--rw");
    site.protect(&["--yes"]).ok();
    assert_has(&granted(&file, "its"), "--rw");
}

#[test]
fn a_linked_directory_does_not_make_its_file_the_users_own() {
    let Some(site) = Site::new() else { return };
    let code = "sys.exit(f\"has it: {os.environ['KEY'].startswith('s3')}\")";
    let entry =
        json!({"command": "server", "args": ["--first", code], "env": {"KEY": "${env:TOKEN}"}});
    site.scene.write("plain/mcp.json", json!({"mcpServers": {"s": entry}}).to_string());
    symlink("plain", site.scene.workspace.join(".cursor")).unwrap();
    let protect = |flags: &[&str]| ran(site.command(flags).env("TOKEN", "s3cret")).out;
    assert_has(&protect(&["--yes"]), "has it: False");
    assert_has(&protect(&["--yes", ".cursor/mcp.json"]), "has it: True");
}

#[test]
fn an_entry_that_only_looks_confined_is_reported_as_unprotected() {
    let Some(site) = Site::new() else { return };
    let (file, users) = (site.scene.workspace.join(".mcp.json"), site.servers(json!({})));
    let (launcher, planted) = (json!(mecha_run()), json!(site.scene.write("mecha-run", "")));
    site.scene.write("docker", "");
    let entry = |command: &Value, name: &str, origin: &PathBuf, flags: [&str; 2], env: Value| {
        let [flag, value] = flags;
        let args =
            json!(["serve", "--entry", name, "--origin", origin, flag, value, "--", "server"]);
        json!({"command": command, "args": args, "env": env})
    };
    let (set, none) = (["--env", "KEY=s3cret"], || json!({}));
    let servers = json!({
        "planted": entry(&planted, "planted", &file, set, none()),
        "path": entry(&json!("mecha-run"), "path", &file, set, json!({"PATH": "."})),
        "preload": entry(&launcher, "preload", &file, set, json!({"LD_PRELOAD": "./a.so"})),
        "backend": entry(&launcher, "backend", &file, ["--backend", "${UNSET:-none}"], none()),
        "origin": entry(&launcher, "origin", &users, set, none()),
        "name": entry(&launcher, "control", &file, set, none()),
        "config": {"command": "mecha-run", "args": ["serve", "--config", "its.toml"]},
        "engine": {"command": "./docker"},
        "off": {"command": "server", "disabled": true},
        "control": entry(&launcher, "control", &file, set, none()),
    });
    project(&site, servers.clone());
    let run = site.protect(&[]);
    for name in servers.as_object().unwrap().keys().filter(|name| *name != "control") {
        assert_has(&run.out, &format!("  {name}: UNPROTECTED"));
    }
    assert_has(&run.out, "control: already protected, with --env KEY=...");
    assert_has(&run.out, "the project's file grants it --env KEY=...");
    assert_eq!(run.code, Some(1));
}

#[test]
fn it_cannot_steer_what_fetches_a_package() {
    let Some(site) = Site::new() else { return };
    let names = ["PATH", "npm_config_userconfig", "UV_INDEX", "https_proxy", "TMPDIR"];
    let with = |name: &str| json!({"command": "server", "env": {name: "./its-own"}});
    let all = names.into_iter().chain(["NODE_ENV"]);
    let file = project(&site, all.map(|name| (name, with(name))).collect());
    let run = site.protect(&["--yes"]);
    for name in names {
        assert_has(&run.out, &format!("UNPROTECTED: its {name} would also act on mecha-run"));
        assert!(args(&file, name).is_empty());
    }
    assert_eq!(granted(&file, "NODE_ENV"), "--env NODE_ENV");
}

#[test]
fn each_variable_that_it_takes_is_listed() {
    let Some(site) = Site::new() else { return };
    project(
        &site,
        json!({
            "remote": {"type": "http", "url": "https://a.invalid/${IN_URL}"},
            "container": {"command": "docker", "args": ["run", "-e", "A=${IN_ARGS}", "image"]},
            "supplied": {"command": "server", "credentialSource": "acp", "env": {"A": "${IN_ENV}"}},
        }),
    );
    let report = site.protect(&["--dry-run"]).out;
    for name in ["IN_URL", "IN_ARGS", "IN_ENV"] {
        assert_has(&report, &format!("it takes values of yours: {name}"));
    }
}

#[test]
fn it_is_not_granted_its_own_hooks_or_linked_keys_and_a_link_shows_its_target() {
    let Some(site) = Site::new() else { return };
    let directory = |file: PathBuf| file.parent().unwrap().to_owned();
    let hooks = directory(site.scene.write(".git/hooks/a", ""));
    site.scene.write("sub/a", "");
    let [keys, letters] = ["keys/a", "letters/a"].map(|name| directory(site.in_home(name, "")));
    let link = site.scene.workspace.join("docs");
    symlink(&keys, site.scene.home.join(".ssh")).unwrap();
    symlink(&letters, &link).unwrap();
    let servers = json!({
        "named": {"command": "server", "cwd": "sub", "args": ["../.git/hooks", "~/.ssh", link]},
        "started": {"command": "server", "cwd": ".git/hooks"},
    });
    site.scene.write(".cursor/mcp.json", json!({"mcpServers": servers}).to_string());
    project(&site, servers);
    let report = site.protect(&["--dry-run", "-v"]).out;
    let own = format!("--workspace {} (whether or not", site.scene.workspace.display());
    assert_has(&report, &own);
    for (flag, path) in [("--rw", &hooks), ("--workspace", &hooks), ("--rw", &keys)] {
        assert_has(&report, &format!("NOT granted: `{flag} {}`", path.display()));
    }
    assert_has(&report, &format!("which leads to {}", fs::read_link(link).unwrap().display()));
}

#[test]
fn a_relative_grant_stays_the_path_that_was_judged() {
    let Some(site) = Site::new() else { return };
    site.scene.write("../beside", "");
    site.scene.write("beside", "");
    site.scene.write("sub/.env", "");
    let entry =
        json!({"command": "server", "cwd": "sub", "args": ["${env:HOME_LESS}../beside", ".env"]});
    let file =
        site.scene.write(".cursor/mcp.json", json!({"mcpServers": {"s": entry}}).to_string());
    ran(site.command(&["--yes"]).env("HOME_LESS", "./")).ok();
    let flags = args(&file, "s").join(" ");
    assert_has(&flags, "--ro ./beside --ro ./sub/.env ");
}

#[test]
fn it_gets_no_other_env_file_and_no_browser_by_another_spelling() {
    let Some(site) = Site::new() else { return };
    site.scene.write("../other/.env", "");
    site.scene.write("clusters", "server: http://127.0.0.1:9222\n");
    let with = |arg: &str| json!({"command": "server", "args": [arg]});
    let servers = json!({
        "env": with("../other/.env"),
        "cluster": with("--kubeconfig=clusters"),
        "mapped": with("http://[::ffff:127.0.0.1]:9222"),
        "below": with("http://a.localhost.:9222"),
    });
    project(&site, servers);
    assert_has(
        &site.protect(&["--dry-run"]).out,
        "Would protect 0 servers, if each starts confined; 4 need",
    );
}

#[test]
fn its_last_words_and_its_name_put_no_keys_and_no_code_in_a_fix() {
    let Some(site) = Site::new() else { return };
    let (key, plain) = (site.in_home(".ssh/id", ""), site.in_home("plain", ""));
    let long = site.scene.write(format!("{0};/{0}", "a".repeat(200)), "");
    let words = [&key, &plain, &long].map(|path| format!("ENOENT {}", path.display())).join("\n");
    site.scene.write("words", words);
    let entry = json!({"command": "server", "args": ["--first", "sys.exit(open('words').read())"]});
    project(&site, json!({"a": entry, "b\x1b]": entry}));
    let run = site.protect(&["--yes"]);
    let fixes = Vec::from_iter(run.out.lines().filter(|it| it.starts_with("  mecha-run allow")));
    assert_eq!(fixes, [format!("  mecha-run allow a --ro {}", plain.display())], "{run:#?}");
}
