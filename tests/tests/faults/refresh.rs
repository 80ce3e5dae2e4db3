//! Refreshing a token that rotates: the issuer ends the login if one is used twice.

use std::fs;

use crate::job::Job;
use crate::oauth::User;

#[test]
fn a_refresh_survives_faults_and_a_full_disk_does_not_cost_the_login() {
    let user = User::logged_in();
    user.age(1);
    // The call after a kill would otherwise leave one.
    user.scene.write(user.scene.home.join(".config/mecha/no-history"), "");
    let (old, valid) = (fs::read(user.file()).unwrap(), user.site.state().refresh.clone());
    let rewind = || user.site.state().refresh = valid.clone();
    let is_lost = || fs::read(user.file()).unwrap() == old && user.site.state().refresh != valid;
    // The issuer may still be reading the killed process's request, so only the next run can tell.
    // It may have rotated the token before the kill, which nothing on this side can prevent.
    let after_kill = || {
        let was_stored = fs::read(user.file()).unwrap() != old;
        let ran = user.call("read");
        if ran.code != Some(0) {
            assert!(!was_stored && user.site.state().refresh != valid, "{ran:#?}");
            ran.failed(17, &["needs a new login"]);
            user.login().ok();
        }
    };
    let after_full_disk =
        || assert!(!is_lost(), "the token was spent, and the next one not stored");
    let mut command = user.command(&["call", "docs__read"]);
    command.env("RUST_LOG", "warn");
    let job = Job::new(&user.scene, command);
    Job { rewind: &rewind, after_kill: &after_kill, after_full_disk: &after_full_disk, ..job }
        .survives_faults();
}
