//! What `pin` writes, and what becomes of a lock that is damaged.

use std::fs;

use crate::cli::SECRET;
use crate::project::{
    CALL, CHECK, PIN, describe, entry, lock, lock_text, project, run, was_started,
};

#[test]
fn the_lock_is_the_same_anywhere_whatever_order_the_server_uses() {
    let Some(_) = mecha_tests::peers::native() else { return };
    let write = |tools: &str| {
        let scene = project();
        scene.write(
            "mecha.toml",
            entry("a").replace("none", "native") + "sandbox.ro = ['docs', '~/notes']",
        );
        scene.write("docs/index", "");
        scene.write(scene.home.join("notes"), "");
        scene.write("tools.json", tools);
        run(&scene, PIN).exits(0);
        lock_text(&scene)
    };
    let big = "100000000000000000000000000001";
    let one = write(&format!(
        r#"[{{"name": "x", "inputSchema": {{"a": 1, "max": {big}}}}}, {{"name": "y"}}]"#
    ));
    let two = write(&format!(
        r#"[{{"name": "y"}}, {{"inputSchema": {{"max": {big}, "a": 1}}, "name": "x"}}]"#
    ));
    assert_eq!(one, two);
    for words in [big, "\"ro ./docs\"", "\"ro ~/notes\"", "\"workspace rw\"", "\"format\": 2"] {
        assert!(one.contains(words), "{words} is not in {one}");
    }
}

#[test]
fn a_secret_or_a_path_that_a_tool_repeats_is_withheld_and_still_pinned() {
    let scene = project();
    scene.write("mecha.toml", entry("a") + "env = { KEY = { env = 'TOKEN' } }");
    let said = |secret: &str| format!("Reads {} with {secret}.", scene.workspace.display());
    describe(&scene, &said(SECRET));
    let diff = run(&scene, PIN).exits(0).stdout;
    for text in [diff, lock_text(&scene)] {
        assert!(text.contains("Reads [REDACTED] with [REDACTED]."), "{text}");
        assert!(!text.contains(SECRET) && !text.contains(scene.root.to_str().unwrap()), "{text}");
    }
    run(&scene, CALL).exits(0);
    describe(&scene, &said("[REDACTED]"));
    run(&scene, CHECK).exits(15);
}

#[test]
fn config_files_of_one_directory_keep_their_own_pins() {
    let scene = project();
    scene.write("other.toml", entry("a"));
    run(&scene, PIN).exits(0);
    describe(&scene, "Reads another note.");
    run(&scene, "pin --config other.toml").exits(0);
    run(&scene, "pin --check --config other.toml").exits(0);
    run(&scene, CHECK).exits(15).says("differs from its pin");
}

#[test]
fn only_a_server_that_left_the_file_loses_its_pin() {
    let scene = project();
    let pinned = || -> Vec<String> {
        lock(&scene)["pins"]["mecha.toml"].as_object().unwrap().keys().cloned().collect()
    };
    scene.write("mecha.toml", ["a", "broken", "gone", "off"].map(entry).concat());
    run(&scene, PIN).exits(0);
    let broken = entry("broken").replace("python3", "no-such-program");
    scene.write("mecha.toml", entry("a") + &broken + &entry("off") + "enabled = false");
    run(&scene, "pin a --config mecha.toml").exits(0);
    run(&scene, CHECK).says("\"gone\" is pinned, and no longer in the config");
    assert_eq!(pinned(), ["a", "broken", "gone", "off"]);
    run(&scene, PIN).exits(8);
    assert_eq!(pinned(), ["a", "broken", "off"]);
}

#[test]
fn a_lock_that_cannot_be_used_starts_nothing_and_is_not_overwritten() {
    let scene = project();
    for (text, words) in
        [("", "no JSON"), ("<<<<<<< HEAD", "invalid JSON"), (r#"{"format": 3}"#, "newer")]
    {
        let path = scene.write("mecha.lock", text);
        for line in [CALL, PIN] {
            run(&scene, line).fails(2, "mecha.lock:1").says(words);
        }
        assert_eq!(fs::read_to_string(path).unwrap(), text);
    }
    assert!(!was_started(&scene, "a"));
}
