//! What the sandbox's helpers hold, seen from outside. They are forks of the launcher.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::FileExt;
use std::process::Stdio;

use mecha_tests::{Scene, ran};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::client::Client;
use crate::site::Site;

const HOSTS: &str = "a-value-of-the-hosts";

fn children(scene: &Scene, parent: u32) -> Vec<u32> {
    let found = ran(scene.command("pgrep").args(["-P", &parent.to_string()])).out;
    found.lines().map(|id| id.parse().unwrap()).collect()
}

/// Whether `text` is anywhere in the writable memory of a process that this one started.
fn holds(process: u32, text: &str) -> bool {
    let memory = File::open(format!("/proc/{process}/mem")).unwrap();
    let maps = fs::read_to_string(format!("/proc/{process}/maps")).unwrap();
    maps.lines().filter(|map| map.contains(" rw")).any(|map| {
        let mut ends = map.split([' ', '-']).map(|end| u64::from_str_radix(end, 16).unwrap());
        let (start, end) = (ends.next().unwrap(), ends.next().unwrap());
        let mut bytes = vec![0; (end - start) as usize];
        memory.read_exact_at(&mut bytes, start).is_ok()
            && String::from_utf8_lossy(&bytes).contains(text)
    })
}

/// Serves two confined servers, each with a variable of its own.
fn serve_two() -> (Site, Client) {
    let site = Site::of(&["a", "b"]);
    let entry = |name| {
        format!(
            "[servers.{name}]\ncommand = 'python3'\nargs = ['server.py', '{name}']\n\
             env.KEY = 'the-key-of-{name}'\nsandbox.backend = 'native'\n"
        )
    };
    site.configure(&(entry("a") + &entry("b")));
    let mut command = site.command("");
    command.env("UNGRANTED", HOSTS);
    let mut client = Client::start(command);
    client.result("initialize", json!({"capabilities": {}}));
    client.list("tools");
    (site, client)
}

#[test]
fn the_helper_of_a_command_holds_no_host_variable_and_shows_no_flag() {
    let Some(()) = mecha_tests::peers::native() else { return };
    let scene = Scene::new();
    for flag in ["--ephemeral", "--network"] {
        let mut command = scene.mecha_run();
        command.args([flag, "--", "sh", "-c", "cat /proc/1/cmdline; echo; exec cat"]);
        command.env("UNGRANTED", HOSTS).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut launcher = command.spawn().unwrap();
        let shown = BufReader::new(launcher.stdout.take().unwrap()).lines().next().unwrap();
        assert_eq!(shown.unwrap(), "mecha-helper\0");
        let [monitor] = children(&scene, launcher.id())[..] else { panic!("one child is wanted") };
        assert!(holds(launcher.id(), HOSTS), "the control must hold it");
        assert!(!holds(monitor, HOSTS));
        assert!(launcher.wait().unwrap().success());
    }
}

#[test]
fn no_helper_holds_a_host_variable_or_another_servers() {
    let Some(()) = mecha_tests::peers::native() else { return };
    let (site, client) = serve_two();
    let held = |process| [HOSTS, "the-key-of-a", "the-key-of-b"].map(|text| holds(process, text));
    assert_eq!(held(client.id()), [true; 3], "the control must hold them");
    let mut helpers: Vec<_> = children(&site.0, client.id()).into_iter().map(held).collect();
    helpers.sort_unstable();
    assert_eq!(helpers, [[false; 3], [false, false, true], [false, true, false]]);
}

#[test]
fn servers_still_start_when_the_fork_server_is_stopped_or_killed() {
    let Some(()) = mecha_tests::peers::native() else { return };
    let (site, mut client) = serve_two();
    let mut helpers = children(&site.0, client.id()).into_iter();
    let fork_server = helpers.find(|helper| children(&site.0, *helper).is_empty()).unwrap();
    for (signal, name) in [(Signal::STOP, "a"), (Signal::KILL, "b")] {
        kill_process(Pid::from_raw(fork_server.cast_signed()).unwrap(), signal).unwrap();
        let tool = format!("{name}__do");
        assert!(client.call(&tool, json!({"exit": 1})).get("error").is_some());
        crate::site::eventually(|| client.call(&tool, json!({})).get("result").map(drop));
        assert_eq!(site.received(name, "(start)").len(), 2);
    }
}
