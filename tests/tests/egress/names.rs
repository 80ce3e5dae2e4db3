//! What a program that knows no proxy can reach, on each backend.

use mecha_harness::ran;

use crate::lab::{Lab, NATIVE};
use crate::site::assert_has;

#[test]
fn a_shared_address_leads_only_to_the_allowed_name() {
    let Some(lab) = Lab::new() else { return };
    let expected = [
        "resolve,site.test,80 93.184.216.34",
        "http,site.test,80 page",
        "tls,site.test,443 page",
        "http,second.test,80 failed",
        "http,site.test,80,second.test failed",
        "http,site.test,80,site.test,second.test failed",
        "tls,site.test,443,second.test failed",
        "tunnel-tls,site.test,443 page",
        "tunnel-tls,site.test,443,second.test failed",
        "http,site.test,8080 failed",
        "http,2606:2800:1::1,8080,six.test failed",
        "http,45.33.0.1,80,site.test failed",
    ];
    lab.assert_everywhere("site.test", &expected, |ended| {
        assert!(!lab.log().contains("second.test"), "{}", lab.log());
        let mut events = lab.events();
        events.sort();
        let (second, site) = ("second.test:80 false", "site.test:80 true");
        let (second_tls, site_tls) = ("second.test:443 false", "site.test:443 true");
        let literals = ["45.33.0.1:80 false", "[2606:2800:1::1]:8080 false"];
        let named =
            [second_tls, second_tls, second, second, second, site_tls, site_tls, site, site];
        assert_eq!(events, [&literals[..], &named, &["site.test:8080 false"]].concat());
        for flag in ["second.test ", "site.test:8080 ", "45.33.0.1 ", "'[2606:2800:1::1]:8080' "] {
            assert_has(&ended.err, &format!("--allow-host {flag}"));
        }
    });
    assert_has(&lab.log(), "query second.test");
    assert_has(&lab.log(), "hello second.test");
}

#[test]
fn any_tcp_protocol_works_on_any_of_a_names_addresses() {
    let Some(lab) = Lab::new() else { return };
    let expected = [
        "smtp,site.test,25 readyQUIT",
        "websocket,site.test,80 hi",
        "tunnel-websocket,site.test,80 hi",
        "http,six.test,80 page",
        "http,patchy.test,80 page",
        "http,a.wild.test,80 page",
        "smtp,45.33.0.1,25 readyQUIT",
        "smtp,six.test,25 failed",
    ];
    let hosts = "site.test site.test:25 six.test patchy.test *.wild.test 45.33.0.1:25";
    lab.assert_everywhere(hosts, &expected, drop);
}

#[test]
fn an_internal_host_needs_its_full_name_and_port() {
    let Some(lab) = Lab::new() else { return };
    let expected = [
        "http,db.corp.test,8080 page",
        "http,db.corp.test,80 failed",
        "tls,db.corp.test,443,site.test failed",
        "http,db.corp.test,8080,site.test failed",
        "http,metadata.test,8080 failed",
        "http,loopback.test,8080 failed",
    ];
    let hosts = "db.corp.test:8080 db.corp.test *.corp.test:443 metadata.test:8080 loopback.test:8080 *:8080";
    lab.assert_everywhere(hosts, &expected, |ended| {
        assert_has(&ended.err, "private address 10.1.2.3; adding --allow-host db.corp.test:80 ");
    });
}

#[test]
fn a_star_is_any_public_host_and_nothing_nearby() {
    let Some(lab) = Lab::new() else { return };
    let mut expected =
        vec!["tls,site.test,443 page".to_owned(), "http,93.184.216.34,80 page".into()];
    expected.extend(["http,six.test,80 page".into(), "http,site.test,8080 failed".into()]);
    let nearby = "db.corp.test 10.1.2.3 metadata.test 169.254.169.254 loopback.test localhost \
                  own.test neighbour.test 45.33.0.1";
    for how in ["http", "tunnel-http"] {
        expected.extend(nearby.split(' ').map(|host| format!("{how},{host},80 failed")));
    }
    lab.assert_everywhere("*", &Vec::from_iter(expected.iter().map(String::as_str)), drop);
}

#[test]
fn a_server_with_no_grant_is_refused_at_once_and_the_user_is_told() {
    let Some(lab) = Lab::new() else { return };
    let refused =
        ["smtp,site.test,25 failed", "http,10.1.2.3,80 failed", "http,127.0.0.1,8080 failed"];
    // Nothing listens on the first, inside or outside. A server that checks addresses stops at the second.
    let others = ["http,127.0.0.1,8081 failed", "resolve,second.test,80 198.18.0.2"];
    let ended =
        lab.assert_outcomes(lab.mecha_run(NATIVE, ""), &[&refused[..], &refused, &others].concat());
    let events = ["site.test:25 false", "10.1.2.3:80 false", "localhost:8080 false"];
    assert_eq!(lab.events(), [&events[..], &events, &["second.test:0 false"]].concat());
    let flags = ended.err.lines().map(|line| line.split("--allow-host ").nth(1)?.split(' ').next());
    assert_eq!(
        Vec::from_iter(flags),
        ["site.test:25", "10.1.2.3", "localhost:8080", "second.test"].map(Some)
    );
    assert_eq!(lab.log(), "started\n");

    let allowed =
        ["smtp,site.test,25 readyQUIT", "http,10.1.2.3,80 page", "http,127.0.0.1,8080 page"];
    lab.assert_outcomes(lab.mecha_run(NATIVE, "site.test:25 10.1.2.3 localhost:8080"), &allowed);
}

#[test]
fn a_service_record_is_looked_up_only_for_an_allowed_name() {
    const ASK: &str = r#"
import socket, sys
for domain in sys.argv[1:]:
    name = b"".join(bytes([len(it)]) + it.encode() for it in f"_db._tcp.{domain}".split("."))
    resolver = socket.socket(type=socket.SOCK_DGRAM)
    resolver.settimeout(60)
    resolver.sendto(b"id\1\0\0\1" + bytes(6) + name + b"\0\0\x21\0\1", ("127.0.0.1", 53))
    print((27017).to_bytes(2, "big") in resolver.recv(512))
"#;
    let Some(lab) = Lab::new() else { return };
    let mut run = lab.mecha_run(NATIVE, "*.wild.test:27017 *");
    assert_eq!(ran(run.args(["python3", "-c", ASK, "wild.test", "corp.test"])).ok(), "True\nFalse");
    assert_eq!(lab.log(), "started\nquery _db._tcp.wild.test\n");
}

#[test]
fn what_a_server_sent_just_before_it_exited_arrives() {
    const SEND: &str = "import os, socket
socket.create_connection(('site.test', 9)).sendall(bytes(3_000_000)); os._exit(0)";
    let Some(lab) = Lab::new() else { return };
    ran(lab.mecha_run(NATIVE, "site.test:9").args(["python3", "-c", SEND])).ok();
    mecha_harness::wait::until("the sink's count", || lab.log().contains("received"));
    assert_has(&lab.log(), "received 3000000\n");
}

#[test]
fn the_users_proxy_is_asked_for_the_name_that_the_server_means() {
    let Some(lab) = Lab::new() else { return };
    let expected = [
        "resolve,site.test,443 93.184.216.34",
        "resolve,second.test,443 93.184.216.34",
        "tls,93.184.216.34,443,site.test page",
        // Only the proxy knows it.
        "tls,site.invalid,443 page",
        "tls,other.invalid,443,site.invalid failed",
    ];
    let mut run = lab.mecha_run(NATIVE, "site.test second.test site.invalid");
    run.env("https_proxy", "http://127.0.0.1:8080");
    lab.assert_outcomes(run, &expected);
    let log = lab.log();
    let asked = Vec::from_iter(log.lines().filter(|line| line.starts_with("connect ")));
    assert_eq!(asked, ["connect site.test:443", "connect site.invalid:443"]);
}
