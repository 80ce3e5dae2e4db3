//! A cached tool list saves a start, and does not outlive what it was made from.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use serde_json::json;

use crate::site::{Site, each, entry};

/// Server `a` has `tool` from now on, with no change that a command line shows.
fn rename(site: &Site, tool: &str) {
    site.set("a", json!({"tools/list": {"tools": [{"name": tool}]}}));
}

fn first_tool(site: &Site) -> String {
    each(&site.serve("").list("tools")["tools"], "name")[0].to_owned()
}

#[test]
fn a_cached_list_is_checked_once_its_server_runs_and_the_client_is_told() {
    let site = Site::of(&["a", "b"]);
    first_tool(&site);
    rename(&site, "new");
    let mut client = site.serve("");
    assert_eq!(each(&client.list("tools")["tools"], "name"), ["a__do", "b__do"]);
    client.list("prompts");
    client.hears("notifications/tools/list_changed");
    assert_eq!(each(&client.list("tools")["tools"], "name"), ["a__new", "b__do"]);
    assert_eq!(first_tool(&site), "a__new");
    assert_eq!(site.received("a", "(start)").len(), 2);
}

#[test]
fn a_change_to_a_script_to_one_below_it_or_to_a_named_file_ends_the_cached_list() {
    let site = Site::of(&["a", "b"]);
    let config = fs::read_to_string(site.0.workspace.join("servers.toml")).unwrap();
    site.configure(&config.replace("'a']", "'a', '--tools=tools.yaml']"));
    site.0.write("tools.yaml", "");
    assert_eq!(first_tool(&site), "a__do");
    for file in ["server.py", "lib/helper.py", "tools.yaml"] {
        let (before, tool) = (first_tool(&site), file.replace(['.', '/'], "_"));
        rename(&site, &tool);
        site.0.write("notes.txt", &tool);
        assert_eq!(first_tool(&site), before, "the control: other files do not count");
        let text = fs::read_to_string(site.0.workspace.join(file)).unwrap_or_default();
        site.0.write(file, text + "\n");
        assert_eq!(first_tool(&site), format!("a__{tool}"));
    }
}

#[test]
fn a_confined_servers_list_is_cached_until_its_script_changes() {
    let Some(()) = mecha_tests::peers::native() else { return };
    let site = Site::of(&["a", "b"]);
    site.configure(&(entry("a").replace("'none'", "'native'") + &entry("b")));
    first_tool(&site);
    rename(&site, "new");
    assert_eq!(first_tool(&site), "a__do");
    site.0.write("server.py", include_str!("server.py"));
    assert_eq!(first_tool(&site), "a__new");
}

#[test]
fn the_list_of_a_server_that_is_older_than_its_script_is_not_cached() {
    let site = Site::of(&["a", "b"]);
    let mut client = site.serve("");
    client.list("tools");
    site.0.write("server.py", include_str!("server.py"));
    client.make_say("a", json!([{"method": "notifications/tools/list_changed"}]));
    client.text("a__do", json!({}));
    assert_eq!(site.received("a", "tools/list").len(), 2);
    drop(client);
    rename(&site, "new");
    assert_eq!(first_tool(&site), "a__new");
}

#[test]
fn a_server_that_is_never_called_is_asked_again_after_a_day() {
    let site = Site::of(&["a", "b"]);
    first_tool(&site);
    rename(&site, "new");
    for (hours, tool) in [(23, "a__do"), (25, "a__new")] {
        let then = SystemTime::now() - Duration::from_secs(hours * 3_600);
        for list in fs::read_dir(site.0.home.join(".cache/mecha/lists/v1")).unwrap() {
            File::open(list.unwrap().path()).unwrap().set_modified(then).unwrap();
        }
        assert_eq!(first_tool(&site), tool);
    }
}
