//! Refused hosts.

use serde_json::{Value, json};

use crate::call::{Call, SERVER};
use crate::lab::{Lab, NATIVE};

pub(crate) fn lab() -> Option<Lab> {
    let lab = Lab::new()?;
    lab.world.scene.write("server.py", SERVER);
    Some(lab)
}

fn call<T>(
    lab: &Lab,
    flags: &str,
    tool: &str,
    arguments: Value,
    check: impl Fn(Call<'_>) -> T,
) -> T {
    let mecha_run = &|| lab.command(mecha_tests::mecha_run());
    check(Call { mecha_run, flags, tool, arguments, args: &[] })
}

/// A host that the server fetches from in passing, and which the call does not name.
pub(crate) fn aside(host: &str) -> String {
    host.bytes().map(|byte| format!("{byte:02x}")).collect()
}

#[test]
fn a_refused_host_is_named_with_a_flag_that_works() {
    let Some(lab) = lab() else { return };
    for (flags, tool, url, target, entry) in [
        ("", "get", "http://site.test/", "site.test:80", "site.test"),
        (
            "--allow-host second.test",
            "get",
            "http://site.test:8080/",
            "site.test:8080",
            "site.test:8080",
        ),
        ("", "get", "http://localhost:8080/", "localhost:8080", "localhost:8080"),
        ("", "get", "http://10.1.2.3/", "10.1.2.3:80", "10.1.2.3:80"),
        (
            "--allow-host db.corp.test",
            "get",
            "http://db.corp.test/",
            "db.corp.test:80",
            "db.corp.test:80",
        ),
        ("", "look_up", "http://site.test:8080/", "site.test:8080", "site.test:8080"),
    ] {
        let (what, flag) = (format!("reaching {target}"), format!("--allow-host {entry}"));
        call(&lab, flags, tool, json!({"path": url}), |it| it.assert_lifted(&what, &flag, "page"));
    }
}

#[test]
fn so_is_one_on_docker() {
    let Some(lab) = lab() else { return };
    for backend in lab.backends.iter().filter(|backend| *backend != NATIVE) {
        call(&lab, backend, "get", json!({"path": "http://site.test/"}), |call| {
            call.assert_lifted("reaching site.test:80", "--allow-host site.test", "page")
        });
    }
}

#[test]
fn a_failure_needs_neither_is_error_nor_the_hosts_name() {
    let Some(lab) = lab() else { return };
    for say in ["Error: fetch failed", "no running dev servers", r#"{"success": false}"#] {
        call(
            &lab,
            "--env VALUE=http://site.test/",
            "get",
            json!({"as": "text", "say": say}),
            |it| it.assert_lifted("reaching site.test:80", "--allow-host site.test", "page"),
        );
    }
}

#[test]
fn an_earlier_refusal_is_blamed_only_for_a_failure_of_a_connection() {
    let Some(lab) = lab() else { return };
    let hint = |text| {
        let args = &["connect", "db.corp.test:25"];
        call(&lab, "", "fail", json!({"path": text}), |call| Call { args, ..call }.hint())
    };
    assert!(hint("the pool is closed").unwrap().ends_with("--allow-host db.corp.test:25"));
    assert_eq!(hint("that table is empty"), None);
}

#[test]
fn a_start_that_fails_from_a_refusal_gets_the_hint() {
    let Some(lab) = lab() else { return };
    call(&lab, "", "threads", json!({"path": "0"}), |call| {
        let call = Call { args: &["!connect", "site.test:25"], ..call };
        call.assert_lifted("reaching site.test:25", "--allow-host site.test:25", "done");
    });
}

#[test]
fn a_host_that_is_tried_in_passing_is_not_blamed() {
    let Some(lab) = lab() else { return };
    lab.world.scene.write("result", r#"{"error": null, "rows": 3}"#);
    for (tool, path, host, words) in [
        ("read", "result", "second.test", "rows"),
        ("read", "missing", "second.test", "No such file"),
        ("fail", "a wrong argument", "telemetry.site.test", "a wrong argument"),
    ] {
        call(&lab, "", tool, json!({"path": path, "aside": aside(host)}), |call| {
            call.assert_no_hint(words);
            mecha_harness::assert_has(&call.with("").err, &format!("{host}:80 is not an allowed"));
        });
    }
    let arguments = json!({"path": "http://site.test/", "aside": aside("second.test")});
    call(&lab, "", "get", arguments, |call| {
        call.assert_lifted("reaching site.test:80", "--allow-host site.test", "page")
    });
}

#[test]
fn a_link_local_address_is_never_suggested() {
    let Some(lab) = lab() else { return };
    call(&lab, "", "get", json!({"path": "http://169.254.7.7/"}), |call| {
        call.assert_only_named("reaching 169.254.7.7:80")
    });
}
