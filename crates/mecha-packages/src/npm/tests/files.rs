use std::fs;

use mecha_env::HostEnv;
use serde_json::json;

use super::recipe;
use crate::npm::manifest::Manifest;
use crate::npm::{local::local_copy, npmrc, range};

#[test]
fn ranges_are_read_as_npm_reads_them() {
    for range in [
        "", "*", "1.2.3", "v1.2.3", "1", "1.2.x", "^1.0.5", "~1.2", "~1", ">=1 <2", "> 1.1",
        "<=1.2", "1 - 1.2", "3 || ^1",
    ] {
        assert!(range::fits("1.2.3", range), "{range}");
    }
    for range in [
        "latest", "1.2.4", "2", "^1.3", "^0", "~1.1", ">1.2", "<1.2", ">=1 <1.2", "0 - 1.1",
        "1.2.3.4", ">=",
    ] {
        assert!(!range::fits("1.2.3", range), "{range}");
    }
    assert!(
        range::fits("0.2.5", "^0.2.3")
            && !range::fits("0.3.0", "^0.2.3")
            && !range::fits("0.0.4", "^0.0.3")
    );
    assert!(range::fits("2.0.0-rc.1", "2.0.0-rc.1") && !range::fits("2.0.0-rc.1", ">=1"));
}

#[test]
fn the_command_is_the_only_one_or_the_one_named_as_the_package() {
    for (bin, expected) in [
        (json!("cli.js"), Some("p")),
        (json!({"other": "a.js"}), Some("other")),
        (json!({"a": "./a.js", "b": "a.js"}), Some("a")),
        (json!({"a": "a.js", "p": "p.js"}), Some("p")),
        (json!({"../../a": "a.js"}), Some("a")),
        (json!({"a": "a.js", "b": "b.js"}), None),
        (json!({"..": "a.js"}), None),
        (json!(null), None),
    ] {
        let text = json!({"name": "@s/p", "bin": bin}).to_string();
        assert_eq!(Manifest::parse(text.as_bytes()).unwrap().command(), expected, "{text}");
    }
}

#[test]
fn the_projects_copy_is_used_only_where_it_fits() {
    let dir = tempfile::tempdir().unwrap();
    let [modules, below] = ["node_modules", "src/deep"].map(|name| dir.path().join(name));
    for made in [&modules.join("@s/p"), &modules.join(".bin"), &below] {
        fs::create_dir_all(made).unwrap();
    }
    let manifest = json!({"name": "@s/p", "version": "1.2.3", "bin": {"run": "a.js"}});
    fs::write(modules.join("@s/p/package.json"), manifest.to_string()).unwrap();
    fs::write(modules.join(".bin/run"), "").unwrap();
    for line in ["npx run", "npx @s/p", "npx @s/p@^1", "npx -p @s/p@1.2.3 run", "npx --no run"] {
        assert_eq!(local_copy(&recipe(line), &below), Some(modules.join(".bin/run")), "{line}");
    }
    for line in [
        "npx @s/p@2",
        "npx @s/p@latest",
        "npx run@1",
        "npx -p @s/p -p q run",
        "pnpm dlx @s/p",
        "npx s/p",
    ] {
        assert_eq!(local_copy(&recipe(line), &below), None, "{line}");
    }
}

#[test]
fn settings_are_read_as_npm_reads_them() {
    let env = [
        ("T", "token"),
        ("NPM_CONFIG_STRICT_SSL", "false"),
        ("npm_config_//H/:_authToken", "${T}"),
        ("npm_config_tag", ""),
    ];
    let env: HostEnv = env.into_iter().collect();
    let text = "\u{feff}; a=1\r\n# b=2\n//h/:_authToken = ${T} ; why\nc=\"x;\\ny\"\nd[]=1\nd[]='2'\ne\nf=${U}${U?}\\#\n[s]\ng=1";
    assert_eq!(
        json!(npmrc::parse(text, &env)),
        json!({"//h/:_authToken": ["token"], "c": ["x;\ny"], "d": ["1", "2"], "e": ["true"], "f": ["${U}#"]})
    );
    assert_eq!(
        json!(npmrc::variables(&env)),
        json!({"//H/:_authToken": ["token"], "strict-ssl": ["false"]})
    );
}
