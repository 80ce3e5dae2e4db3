//! The git and time servers.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use serde_json::json;

use crate::site::{Site, assert_has, printed, refusal};

const GIT: &str = "-- mcp-server-git";
const ZONE: &str = "Asia/Kathmandu";

#[test]
fn the_git_server_reads_status_log_and_diff() {
    let Some(site) = Site::with_pypi_servers() else { return };
    for dir in site.workspaces() {
        site.scene.write(dir.join("README.md"), "other words\n");
        let call = |tool| printed(&mut site.call(&dir, tool, &json!({"repo_path": dir}), GIT));
        assert_has(&call("git_status"), "modified:   README.md");
        assert_has(&call("git_log"), "The first commit");
        assert_has(&call("git_diff_unstaged"), "+other words");
    }
}

#[test]
fn with_git_write_it_commits_as_the_user_and_leaves_out_what_they_ignore() {
    let Some(site) = Site::with_pypi_servers() else { return };
    let scene = &site.scene;
    scene.write(scene.home.join(".config/git/ignore"), ".env\n");
    let writing = format!("--git-write {GIT}");
    for dir in site.workspaces() {
        scene.write(dir.join("new.txt"), "new");
        scene.write(dir.join(".env"), "KEY=1");
        let add = json!({"repo_path": dir, "files": ["."]});
        assert_has(&refusal(&mut site.call(&dir, "git_add", &add, GIT)), "Read-only");

        printed(&mut site.call(&dir, "git_add", &add, &writing));
        let commit = json!({"repo_path": dir, "message": "From inside"});
        printed(&mut site.call(&dir, "git_commit", &commit, &writing));
        let shown = site.git(&dir, &["show", "--name-only", "--format=%s by %an, %ae, %ce"]);
        assert_eq!(
            shown,
            "From inside by Ada Example, ada@example.com, ada@example.com\n\nnew.txt\n"
        );
    }
}

#[test]
fn the_time_server_converts_between_zones() {
    let Some(site) = Site::with_pypi_servers() else { return };
    let noon = json!({"source_timezone": "UTC", "time": "12:00", "target_timezone": ZONE});
    for dir in site.workspaces() {
        let converted = printed(&mut site.call(&dir, "convert_time", &noon, "-- mcp-server-time"));
        assert_has(&converted, "17:45:00+05:45");
    }
}

/// It names its local zone in its tools' descriptions.
const LIST_TIME_TOOLS: [&str; 4] = ["tools", "--json", "--", "mcp-server-time"];

#[test]
fn the_time_server_has_the_zone_of_the_hosts_variable() {
    let Some(site) = Site::with_pypi_servers() else { return };
    let mut list = site.scene.mecha_run();
    list.args(LIST_TIME_TOOLS).env("PATH", &site.path).env("TZ", ZONE);
    assert_has(&printed(&mut list), &format!("Use '{ZONE}'"));
}

/// Most test machines are in UTC, which is also what a lost zone looks like. So mecha is started in
/// a mount namespace whose `/etc` says otherwise.
#[test]
fn the_time_server_has_the_zone_of_the_hosts_localtime() {
    let Some(site) = Site::with_pypi_servers() else { return };
    let (etc, zone) = (site.scene.root.join("etc"), Path::new("/usr/share/zoneinfo").join(ZONE));
    let with_own_etc = || -> Command {
        let mut command = site.scene.command("unshare");
        command.args(["-Urm", "sh", "-c", r#"mount --bind "$0" /etc && exec "$@""#]).arg(&etc);
        command
    };
    fs::create_dir(&etc).unwrap();
    symlink(&zone, etc.join("localtime")).unwrap();
    if !zone.exists() || !with_own_etc().arg("true").output().is_ok_and(|end| end.status.success())
    {
        mecha_harness::skip("a host in another time zone needs tzdata and unshare");
        return;
    }
    let mut list = with_own_etc();
    list.arg(mecha_tests::mecha_run()).args(LIST_TIME_TOOLS).env("PATH", &site.path);
    assert_has(&printed(&mut list), &format!("Use '{ZONE}'"));
}
