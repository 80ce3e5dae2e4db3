//! Each client reaches the allowed site, and no other.

use mecha_tests::peers;
use serde_json::json;

use crate::site::{CURL, PROXIED, World, assert_has, failure, printed};

/// `client` takes a URL, prints the page, and fails without one.
#[track_caller]
fn assert_reaches_only_the_allowed_site(world: &World, client: &[&str]) {
    let (allowed, other) = (world.site(PROXIED), world.site(PROXIED));
    let grant = format!("--backend native --allow-host {}", allowed.at);
    let around = format!("{grant} --env no_proxy=* --env NO_PROXY=*");
    for scheme in ["http", "https"] {
        let page = format!("page over {scheme}");
        let get = |flags: &str, at: &str| {
            world.run(flags, &[client, &[&format!("{scheme}://{at}/")]].concat())
        };
        assert_eq!(printed(&mut get(&grant, &allowed.at)), page);

        let before = other.log();
        assert_has(&failure(&mut get(&grant, &other.at)), &format!("--allow-host {}", other.at));
        assert_has(&failure(&mut get(&around, &other.at)), &format!("--allow-host {}", other.at));
        assert_eq!(other.log(), before);

        assert_eq!(printed(&mut get("--backend none", &other.at)), page, "the control");
        assert_ne!(other.log(), before, "the control");
    }
}

#[test]
fn curl_reaches_only_the_allowed_site() {
    let Some(world) = World::new() else { return };
    assert_reaches_only_the_allowed_site(&world, &CURL);
}

#[test]
fn urllib_reaches_only_the_allowed_site() {
    let Some(world) = World::new() else { return };
    let python = world.python.to_str().unwrap();
    assert_reaches_only_the_allowed_site(&world, &[python, "get.py", "urllib"]);
}

#[test]
fn httpx_reaches_only_the_allowed_site() {
    let Some((world, venv)) = World::new().zip(peers::venv()) else { return };
    let python = venv.join("bin/python");
    assert_reaches_only_the_allowed_site(&world, &[python.to_str().unwrap(), "get.py", "httpx"]);
}

#[test]
fn node_reaches_only_the_allowed_site() {
    let Some((world, node)) = World::new().zip(peers::node()) else { return };
    let has_proxy_support = "process.allowedNodeEnvironmentFlags.has('--use-env-proxy')";
    if printed(world.scene.command(&node).args(["-p", has_proxy_support])).trim() != "true" {
        mecha_harness::skip("using a proxy needs Node.js 22.21, or 24.5 or later");
        return;
    }
    for api in ["fetch", "request"] {
        assert_reaches_only_the_allowed_site(&world, &[node.to_str().unwrap(), "get.js", api]);
    }
}

#[test]
fn the_fetch_server_reaches_only_the_allowed_site() {
    let Some((world, venv)) = World::new().zip(peers::venv()) else { return };
    let (allowed, other) = (world.site(PROXIED), world.site(PROXIED));
    let grant = format!("--backend native --allow-host {}", allowed.at);
    let server = venv.join("bin/mcp-server-fetch");
    let fetch = |flags: &str, scheme: &str, at: &str| {
        let call = format!("call fetch {}", json!({"url": format!("{scheme}://{at}/")}));
        let flags = format!("{call} {flags} --env SSL_CERT_FILE=site.pem");
        world.run(&flags, &[server.to_str().unwrap(), "--allow-private-ips"])
    };
    for scheme in ["http", "https"] {
        let page = printed(&mut fetch(&grant, scheme, &allowed.at));
        assert!(page.trim_end().ends_with(&format!("page over {scheme}")), "{page}");
        let refused = failure(&mut fetch(&grant, scheme, &other.at));
        assert_has(&refused, &format!("--allow-host {}", other.at));
    }
    assert_eq!(other.log(), "");
    assert_has(&printed(&mut fetch("--backend none", "https", &other.at)), "page over https");
}
