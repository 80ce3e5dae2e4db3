//! Refreshing, against tokens that rotate.

use std::fs::File;

use crate::http::Response;
use crate::site::wait_until;
use crate::user::User;

#[test]
fn a_token_is_refreshed_before_it_expires() {
    let user = User::logged_in();
    user.call("read").ok();
    assert_eq!(user.site.refreshes(), 0);
    user.age(-59);
    user.call("read").ok();
    user.call("read").ok();
    assert_eq!(user.site.refreshes(), 1);
}

#[test]
fn processes_that_refresh_at_once_do_it_once_and_keep_the_login() {
    let user = User::logged_in();
    for round in 1..=2 {
        user.site.state().access.clear();
        user.site.state().stalls = true;
        let before = user.site.seen("/mcp").len();
        let calls = [(); 4].map(|()| user.command(&["call", "docs__read"]).spawn().unwrap());
        // Each has been refused with the old token, and none has a new one.
        wait_until(|| user.site.seen("/mcp").len() >= before + calls.len());
        user.site.state().stalls = false;
        for call in calls {
            assert_eq!(user.finish(call).ok(), "did read");
        }
        assert_eq!(user.site.refreshes(), round);
    }
}

#[test]
fn a_process_that_is_killed_in_a_refresh_leaves_the_login_whole_and_unlocked() {
    let user = User::logged_in();
    user.age(1);
    user.site.state().fixed.insert("/token", Response::empty(503));
    user.site.state().stalls = true;
    let mut call = user.command(&["call", "docs__read"]).spawn().unwrap();
    wait_until(|| user.site.refreshes() == 1);
    assert!(File::open(user.file().with_extension("lock")).unwrap().try_lock().is_err());
    call.kill().unwrap();
    call.wait().unwrap();
    user.site.state().fixed.clear();
    user.site.state().stalls = false;
    user.call("read").ok();
    assert_eq!(user.site.refreshes(), 2);
}

#[test]
fn an_outage_of_the_issuer_does_not_cost_the_login() {
    let user = User::logged_in();
    user.site.state().fixed.insert("/token", Response::empty(503));
    user.age(1);
    user.call("read").failed(75, &["refreshed", "status 503"]);
    user.site.state().fixed.clear();
    user.call("read").ok();
}

#[test]
fn a_dead_refresh_token_is_tried_once() {
    let user = User::logged_in();
    user.site.state().access.clear();
    user.site.state().refresh.clear();
    for _ in 0..2 {
        user.call("read").failed(17, &["needs a new login", "`mecha-run login docs`"]);
    }
    assert_eq!(user.site.refreshes(), 1);
}

#[test]
fn a_server_that_refuses_every_token_gets_one_refresh() {
    let user = User::logged_in();
    user.site.state().fixed.insert("/mcp", Response::empty(401));
    user.call("read").failed(17, &["refuses its refreshed login"]);
    assert_eq!(user.site.refreshes(), 1);
}
