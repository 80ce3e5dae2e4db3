//! What any command-line program owes its user.

use std::path::Path;

use mecha_tests::{Scene, peers, ran};

use crate::examples::{command_lines, parse};

/// Answers nothing, and says its secret on standard error.
const TELLTALE: [&str; 4] = ["--", "sh", "-c", "echo \"my key is $KEY\" >&2; read -r line"];

/// Each help page at and below `path`, with the words that lead to it.
pub(crate) fn help_pages(scene: &Scene, path: &str) -> Vec<(String, String)> {
    let help = ran(scene.mecha_run().args(path.split_whitespace()).arg("--help")).ok();
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let names = listed.map_while(|line| line.split_whitespace().next()).filter(|n| *n != "help");
    let mut pages: Vec<_> =
        names.flat_map(|name| help_pages(scene, format!("{path} {name}").trim())).collect();
    pages.push((path.to_owned(), help));
    pages
}

#[test]
fn every_help_page_has_examples_that_parse() {
    let scene = Scene::new();
    let pages = help_pages(&scene, "");
    assert!(pages.iter().any(|(path, _)| path == "store prune"));
    for (path, help) in pages {
        let examples = help.split_once("Examples:\n").map_or("", |(_, examples)| examples);
        assert!(examples.contains(&format!("mecha-run {path}")), "`{path}` has no example");
        for arguments in command_lines(examples) {
            parse(&scene, &arguments).ok();
        }
    }
}

#[test]
fn the_man_page_has_every_command_and_flag() {
    let scene = Scene::new();
    let man = ran(scene.mecha_run().arg("man")).ok().replace("\\-", "-").replace("\\fR", " ");
    assert!(man.contains(".TH MECHA-RUN 1"), "{man}");
    for (path, help) in help_pages(&scene, "") {
        assert!(man.contains(&format!("mecha-run {path}")), "{path}");
        let flags = help.lines().filter_map(|line| line.strip_prefix("      --"));
        for flag in flags.filter_map(|rest| rest.split(' ').next()) {
            assert!(man.contains(&format!("\\fB--{flag} ")), "--{flag} of `{path}`");
        }
    }
}

#[test]
fn bash_completes_commands_and_their_flags() {
    let scene = Scene::new();
    scene.write("script", ran(scene.mecha_run().args(["completions", "bash"])).ok());
    let complete = |words: &[&str]| {
        let script = r#". ./script; COMP_WORDS=(mecha-run "$@"); COMP_CWORD=$#
            spec=$(complete -p mecha-run); spec=${spec#*-F }
            "${spec%% *}" mecha-run "${COMP_WORDS[$#]}" "${COMP_WORDS[$#-1]}"; echo "${COMPREPLY[@]}""#;
        ran(scene.command("bash").args(["-c", script, "bash"]).args(words)).ok()
    };
    assert_eq!(complete(&["doc"]), "doctor");
    assert_eq!(complete(&["upgrade", "--dry"]), "--dry-run");
    assert_eq!(complete(&["store", "prune", "--unu"]), "--unused-for");
    ran(scene.mecha_run().args(["completions", "csh"])).failed(2, &["zsh", "fish"]);
}

#[test]
fn a_closed_pipe_is_no_failure_and_no_message() {
    let scene = Scene::new();
    let explain = "explain --backend none -- true";
    for line in
        ["--help", "man", "completions zsh", "schema", "store list --json", "token", explain]
    {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let ended = ran(scene.mecha_run().args(line.split(' ')).stdout(writer));
        assert_eq!((ended.code, ended.err.as_str()), (Some(0), ""), "{line}");
    }
}

#[test]
fn no_color_wins_over_forced_colour() {
    let scene = Scene::new();
    let is_styled = |argument, no_color| {
        let mut command = scene.mecha_run();
        let ended = ran(command.arg(argument).env("CLICOLOR_FORCE", "1").env("NO_COLOR", no_color));
        (ended.out + &ended.err).contains('\x1b')
    };
    for argument in ["--help", "--no-such-flag"] {
        assert!(is_styled(argument, ""), "the control must be styled");
        assert!(!is_styled(argument, "1"));
    }
}

#[test]
fn rust_log_picks_what_is_logged_and_no_level_shows_a_secret() {
    let scene = Scene::new();
    let logs_the_server = |filter: &str| {
        let mut command = scene.mecha_run();
        command.args(["tools", "--backend", "none", "--env", "KEY"]).args(TELLTALE);
        let err = ran(command.env("KEY", "canary-0123").env("RUST_LOG", filter)).err;
        assert!(!err.contains("canary"), "{filter}: {err}");
        err.lines().any(|line| line.starts_with("debug:") && line.ends_with("key is [REDACTED]"))
    };
    for filter in ["trace", "mecha_mcp=debug", "info, mecha=DEBUG,", "a[b]=c=d,mecha_mcp=debug"] {
        assert!(logs_the_server(filter), "{filter}");
    }
    for filter in ["", "info", "mecha_gateway=trace", "debug,mecha_mcp=off", "=="] {
        assert!(!logs_the_server(filter), "{filter}");
    }
}

#[test]
fn the_xdg_directories_are_used_unless_they_are_relative() {
    let Some(()) = peers::native() else { return };
    let scene = Scene::new();
    let is_empty = |dir: &Path| dir.read_dir().unwrap().next().is_none();
    let run_all = |base: &Path| {
        for line in ["token", "prepare", "-- true"] {
            let mut command = scene.mecha_run();
            for kind in ["CONFIG", "DATA", "STATE", "CACHE"] {
                command.env(format!("XDG_{kind}_HOME"), base.join(kind));
            }
            ran(command.args(line.split(' '))).ok();
        }
    };
    let config = "servers.a.command = 'true'";
    scene.write(scene.root.join("CONFIG/mecha/mecha.toml"), config);
    run_all(&scene.root);
    assert!(is_empty(&scene.home));
    assert!(
        !is_empty(&scene.root.join("STATE/mecha")) && !is_empty(&scene.root.join("DATA/mecha"))
    );

    scene.write(scene.home.join(".config/mecha/mecha.toml"), config);
    run_all("relative".as_ref());
    assert!(is_empty(&scene.workspace));
    for dir in [".local/state/mecha", ".local/share/mecha"] {
        assert!(!is_empty(&scene.home.join(dir)), "{dir}");
    }
}
