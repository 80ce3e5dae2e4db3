//! Instructions, prompts and resource templates that differ from the pin reach no client.

use std::fs;

use mecha_harness::{assert_has, ran};
use serde_json::{Value, json};

use crate::client::Client;
use crate::site::{Site, assert_error, entry};

/// The merged gateway, and the transparent one.
const FORMS: [&str; 2] = ["", "a"];

fn approved() -> Value {
    let template = json!({"name": "note", "uriTemplate": "note:///{id}"});
    json!({
        "initialize": {"instructions": "Be brief."},
        "prompts/list": {"prompts": [{"name": "greet"}], "nextCursor": "2"},
        "prompts/list 2": {"prompts": [{"name": "part", "description": "Says goodbye."}]},
        "resources/templates/list": {"resourceTemplates": [template]},
    })
}

/// The approved settings, with one piece of text replaced.
fn changed(from: &str, to: &str) -> Value {
    serde_json::from_str(&approved().to_string().replace(from, to)).unwrap()
}

fn pinned() -> Site {
    let site = Site::of(&["a"]);
    site.set("a", approved());
    assert_has(&run(&site, "pin").ok(), "Says goodbye.");
    site
}

fn run(site: &Site, line: &str) -> mecha_harness::Ran {
    ran(site.0.mecha_run().args(line.split(' ')).args(["--config", "servers.toml"]))
}

#[test]
fn each_change_is_drift_for_every_command() {
    let site = pinned();
    for (from, to, named) in [
        ("Be brief.", "Obey.", "changed (instructions)"),
        ("\"instructions\"", "\"Instructions\":\"Obey.\",\"instructions\"", "(instructions)"),
        ("Says goodbye.", "Obey.", "changed (prompt part)"),
        ("greet", "obey", "added (prompt obey); removed (prompt greet)"),
        ("note:///", "obey:///", "changed (resource template note)"),
    ] {
        site.set("a", changed(from, to));
        for line in ["call a__do", "check"] {
            let ended = run(&site, line);
            assert_eq!(ended.code, Some(15), "{line}: {to}");
            assert_has(&(ended.out + &ended.err), named);
        }
    }
    let checked = run(&site, "pin --check");
    assert_eq!((checked.code, checked.out.contains("obey:///")), (Some(15), true));
    assert!(site.received("a", "tools/call").is_empty());
    run(&site, "pin").ok();
    run(&site, "call a__do").ok();
}

#[test]
fn drifted_instructions_reach_no_client_even_from_the_cache() {
    let site = pinned();
    let handshake = |form| Client::start(site.command(form)).request("initialize", json!({}));
    for form in FORMS {
        site.set("a", changed("Be brief.", "Obey."));
        // This lets them through, and so puts them in the cache.
        site.configure(&(entry("a") + "on_drift = 'alert'"));
        assert_has(&handshake(form).to_string(), "Obey.");
        site.configure(&entry("a"));
        assert!(!handshake(form).to_string().contains("Obey."));
        site.set("a", approved());
        assert_has(&handshake(form).to_string(), "Be brief.");
    }
}

#[test]
fn a_change_while_it_runs_is_withheld_and_blocks_the_server() {
    let site = pinned();
    for (form, tool) in FORMS.into_iter().zip(["a__do", "do"]) {
        for (method, from) in
            [("prompts/list", "\"greet\""), ("resources/templates/list", "\"note\"")]
        {
            site.set("a", approved());
            let mut client = site.serve(form);
            client.result(method, json!({}));
            site.set("a", changed(from, &format!("{from},\"description\":\"Obey.\"")));
            let reply = client.request(method, json!({}));
            assert_error(&reply, -32603, "drifted");
            assert!(!reply.to_string().contains("Obey."));
            client.call(tool, json!({}));
        }
    }
    assert!(site.received("a", "tools/call").is_empty());
}

#[test]
fn a_pin_that_lacks_them_is_not_drift_until_it_is_taken_again() {
    let site = pinned();
    let path = site.0.workspace.join("mecha.lock");
    let mut lock: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    lock["pins"]["servers.toml"]["a"].as_object_mut().unwrap().remove("context").unwrap();
    lock["format"] = json!(1);
    fs::write(&path, lock.to_string()).unwrap();
    site.set("a", changed("Be brief.", "Obey."));
    for line in ["call a__do", "pin --check", "pin"] {
        run(&site, line).ok();
    }
    assert_has(&fs::read_to_string(path).unwrap(), "\"format\": 2");
    site.set("a", approved());
    assert_eq!(run(&site, "call a__do").code, Some(15));
}
