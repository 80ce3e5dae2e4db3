//! The fenced examples. A block marked `sh run` is run, and a `text` block after it holds lines of
//! what it prints. Rust blocks are doc tests, by way of `tests/src/manual.rs`.

use std::ffi::OsString;
use std::path::Path;
use std::process::Stdio;

use mecha::config::Loader;
use mecha_tests::{Ran, Scene, mecha_run, peers, ran, registries};

use crate::pages::{Block, PAGES, Page};

const RUNNABLE: &str = "sh run";

fn blocks() -> impl Iterator<Item = Block> {
    PAGES.iter().flat_map(Page::blocks)
}

/// A new user, with Node.js, uv, and this machine's way to the registries.
fn new_user(scene: &Scene) -> Option<Vec<(OsString, OsString)>> {
    let (node, venv) = peers::native().and(peers::node()).zip(peers::venv())?;
    scene.write(scene.home.join(".npmrc"), registries::npmrc());
    let program = mecha_run();
    let dirs = [program.parent()?, node.parent()?, &venv.join("bin")].map(Path::to_owned);
    let path = std::env::join_paths(dirs.into_iter().chain(std::env::split_paths(Scene::PATH)));
    let passed = registries::variables().map(|(name, value)| (name.into(), value.into()));
    Some(passed.chain([("PATH".into(), path.unwrap())]).collect())
}

/// Runs a page's runnable blocks in order, as one user in one directory.
fn run_page(page: &Page) {
    let scene = Scene::new();
    let Some(env) = new_user(&scene) else { return };
    let blocks = page.blocks();
    let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    for (index, block) in blocks.iter().enumerate().filter(|(_, block)| block.info == RUNNABLE) {
        assert!(!block.code.contains("example."), "{} names a stranger's host", block.place);
        let mut shell = scene.command("sh");
        let ended = ran(shell.args(["-euc", &block.code]).envs(env.clone()).stdin(Stdio::null()));
        assert_eq!(ended.code, Some(0), "{}: {ended:#?}", block.place);
        let shown = blocks.get(index + 1).filter(|next| next.info == "text");
        let printed = words(&format!("{} {}", ended.out, ended.err));
        for part in shown.iter().flat_map(|shown| shown.code.lines()).flat_map(|l| l.split("...")) {
            assert!(printed.contains(&words(part)), "{}: no {part:?} in {ended:#?}", block.place);
        }
    }
}

#[test]
fn the_runnable_examples_run() {
    let is_runnable = |page: &Page| page.blocks().iter().any(|block| block.info == RUNNABLE);
    for path in ["README.md", "docs/getting-started.md"] {
        assert!(is_runnable(Page::at(path).unwrap()), "{path} has nothing to run");
    }
    std::thread::scope(|scope| {
        for page in PAGES.iter().filter(|page| is_runnable(page)) {
            scope.spawn(|| run_page(page));
        }
    });
}

/// The arguments of each `mecha-run` in some shell code.
pub(crate) fn command_lines(code: &str) -> Vec<Vec<String>> {
    let code = code.replace("\\\n", " ");
    let is_operator = |word: &String| ["|", "<", ">", "2>", "&", "&&", "||"].contains(&&**word);
    let mut found = Vec::new();
    for line in code.lines().filter(|line| line.contains("mecha-run")) {
        let words = shlex::split(line.trim_start_matches("$ ")).unwrap_or_else(|| panic!("{line}"));
        for command in words.split(is_operator) {
            let mut command = command.iter().skip_while(|word| word.contains('='));
            if command.next().is_some_and(|program| program == "mecha-run") {
                found.push(command.cloned().collect());
            }
        }
    }
    found
}

/// Has `arguments` read, and nothing done: the `--help` after the last flag ends the program. So
/// this finds an unknown flag or a bad value, but not two flags that conflict.
pub(crate) fn parse(scene: &Scene, arguments: &[String]) -> Ran {
    let flags = arguments.iter().take_while(|word| *word != "--");
    ran(scene.mecha_run().args(flags).arg("--help"))
}

#[test]
fn every_command_line_parses() {
    let (scene, mut count) = (Scene::new(), 0);
    for block in blocks() {
        let code = match block.language() {
            "sh" => block.code.clone(),
            "console" => {
                let typed = block.code.replace("\\\n", " ");
                Vec::from_iter(typed.lines().filter(|line| line.starts_with("$ "))).join("\n")
            }
            _ => continue,
        };
        for arguments in command_lines(&code) {
            let parsed = parse(&scene, &arguments);
            assert_eq!(parsed.code, Some(0), "{}: {}", block.place, parsed.err);
            count += 1;
        }
    }
    assert!(count > 30, "only {count} lines were found");
    for wrong in ["mecha-run tools --no-such-flag -- x", "mecha-run --memory lots -- x"] {
        assert_eq!(parse(&scene, &command_lines(wrong)[0]).code, Some(2), "{wrong}");
    }
}

#[test]
fn every_config_loads() {
    let (scene, mut count) = (Scene::new(), 0);
    for block in blocks() {
        // The reader has set whichever variables the example names.
        let words = block.code.split(|c: char| !c.is_ascii_uppercase() && c != '_');
        let variables = words.chain(["HOME"]).map(|name| (name, scene.home.to_str().unwrap()));
        let loader = Loader::new(variables);
        let name = match block.language() {
            "toml" if block.code.contains("dependencies]") => continue,
            "toml" if block.code.contains("[mcp_servers") => "config.toml",
            "toml" => "mecha.toml",
            "json" | "jsonc" if block.code.contains("\"mcpServers\"") => "servers.json",
            _ => continue,
        };
        let loaded = loader.load(scene.write(name, &block.code));
        let entries = loaded.unwrap_or_else(|error| panic!("{}: {error}", block.place)).entries;
        for entry in entries {
            entry.definition.unwrap_or_else(|error| panic!("{}: {error}", block.place));
            count += 1;
        }
    }
    assert!(count > 5, "only {count} servers were found");
}

#[test]
fn every_page_with_rust_is_a_doc_test() {
    let compiled = include_str!("../../src/manual.rs");
    for page in PAGES.iter().filter(|page| page.blocks().iter().any(|b| b.language() == "rust")) {
        assert!(compiled.contains(page.path), "add {} to tests/src/manual.rs", page.path);
    }
}
