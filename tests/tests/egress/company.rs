//! The user's own CA certificates and proxy variables.

use std::fs;
use std::os::unix::fs::symlink;

use mecha_harness::ran;

use crate::lab::{Lab, NATIVE};
use crate::site::{assert_has, printed};

const GET: &str =
    "import urllib.request as it; print(it.urlopen('https://site.test').read().decode())";

#[test]
fn a_server_with_a_network_trusts_the_users_certificates_and_gets_no_key() {
    let Some(lab) = Lab::new() else { return };
    let scene = &lab.world.scene;
    let [certificate, key] =
        ["site.pem", "../site.key"].map(|it| fs::read(scene.workspace.join(it)).unwrap());
    let bundle = scene.write(scene.home.join("certs/both.pem"), [key, certificate].concat());
    let hash =
        printed(scene.command("openssl").args(["x509", "-hash", "-noout", "-in", "site.pem"]));
    symlink(&bundle, scene.home.join(format!("certs/{}.0", hash.trim()))).unwrap();
    let script = format!(r#"python3 -c "{GET}" && ! grep -r PRIVATE $SSL_CERT_FILE $SSL_CERT_DIR"#);
    let directory = bundle.parent().unwrap();
    for backend in &lab.backends {
        for (variable, path, flags) in
            [("SSL_CERT_FILE", &*bundle, " --env SSL_CERT_FILE"), ("SSL_CERT_DIR", directory, "")]
        {
            let mut run = lab.mecha_run(&format!("{backend}{flags}"), "site.test");
            assert_eq!(ran(run.env(variable, path).args(["sh", "-c", &script])).ok(), "page");
        }
    }
    let untrusting = ran(lab.mecha_run(NATIVE, "site.test").args(["python3", "-c", GET]));
    untrusting.failed(1, &["CERTIFICATE_VERIFY_FAILED"]);

    let inside = |flags: &str, path: &str| {
        ran(lab.mecha_run(flags, "").env("CURL_CA_BUNDLE", scene.root.join(path)).arg("env"))
    };
    assert_has(&inside("--network", "home/certs/both.pem").ok(), "CURL_CA_BUNDLE=");
    assert!(!inside(NATIVE, "home/certs/both.pem").ok().contains("CURL_CA_BUNDLE"));
    inside("--network", "site.key").failed(0, &["CURL_CA_BUNDLE names no PEM certificates"]);
}

#[test]
fn the_whole_network_comes_with_the_users_proxy_but_not_its_password() {
    let Some(lab) = Lab::new() else { return };
    let inside = |flags: &str| {
        let mut run = lab.mecha_run(flags, "");
        run.env("http_proxy", "http://127.0.0.1:8080").env("NO_PROXY", "corp.test");
        ran(run.env("HTTPS_PROXY", "http://me:hunter2@127.0.0.1:8080").arg("env"))
    };
    let ended = inside("--network");
    assert_has(&ended.out, "http_proxy=http://127.0.0.1:8080");
    assert_has(&ended.out, "NO_PROXY=corp.test");
    assert!(!format!("{ended:?}").contains("hunter2"), "{ended:?}");
    assert_has(&ended.err, "--env HTTPS_PROXY");
    let named = inside("--network --env HTTPS_PROXY");
    assert!(named.out.contains("hunter2") && named.err.is_empty(), "{named:?}");
    assert!(!inside(NATIVE).ok().to_lowercase().contains("proxy"));
}
