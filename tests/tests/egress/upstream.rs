//! Chaining through the user's own proxy. Only that proxy knows `site.invalid`.

use std::process::Command;

use crate::site::{CURL, FORWARDED, PROXIED, Site, World, assert_has, failure, printed};

/// `me:hunter2`.
const CREDENTIALS: &str = "Basic bWU6aHVudGVyMg==";

fn behind(world: &World, upstream: &Site, flags: &str, command: &[&str]) -> Command {
    let flags = format!("--backend native --allow-host site.invalid{flags}");
    let url = format!("http://me:hunter2@{}", upstream.at);
    let mut run = world.run(&flags, command);
    run.env("http_proxy", &url).env("HTTPS_PROXY", &url);
    run
}

#[test]
fn an_allowed_host_is_reached_through_the_upstream_with_its_credentials() {
    let Some(world) = World::new() else { return };
    let upstream = world.site(FORWARDED);
    for scheme in ["http", "https"] {
        let mut get = behind(&world, &upstream, "", &CURL);
        assert_eq!(
            printed(get.arg(format!("{scheme}://site.invalid/"))),
            format!("page over {scheme}")
        );
    }
    assert_has(&upstream.log(), &format!("GET http://site.invalid/ {CREDENTIALS}\n"));
    assert_has(&upstream.log(), &format!("CONNECT site.invalid:443 {CREDENTIALS}\nGET / None\n"));

    let inside = printed(&mut behind(&world, &upstream, "", &["env"]));
    assert!(inside.contains("HTTPS_PROXY=") && !inside.contains("hunter2"), "{inside}");
}

#[test]
fn refused_bypassed_and_loopback_hosts_do_not_go_upstream() {
    let Some(world) = World::new() else { return };
    let (upstream, local) = (world.site(FORWARDED), world.site(PROXIED));
    let get = || behind(&world, &upstream, &format!(" --allow-host {}", local.at), &CURL);
    assert_has(&failure(get().arg("https://other.invalid/")), "403");
    assert_has(&failure(get().arg("https://site.invalid/").env("no_proxy", ".invalid")), "502");
    assert_eq!(printed(get().arg(format!("http://{}/", local.at))), "page over http");
    assert_eq!(upstream.log(), "");
    assert_eq!(printed(get().arg("https://site.invalid/")), "page over https", "the control");
}

#[test]
fn an_upstream_that_cannot_be_used_stops_the_launch() {
    let Some(world) = World::new() else { return };
    let mut run = world.run("--backend native --allow-host site.invalid", &["true"]);
    let ended = run.env("ALL_PROXY", "socks5://me:hunter2@proxy.invalid").output().unwrap();
    let error = String::from_utf8(ended.stderr).unwrap();
    assert_eq!(ended.status.code(), Some(125), "{error}");
    assert!(error.contains("ALL_PROXY") && !error.contains("hunter2"), "{error}");
}
