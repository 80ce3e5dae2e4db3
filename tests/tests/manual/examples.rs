//! The fenced examples. A block marked `sh run` is run, and a `text` block after it holds lines of
//! what it prints. In a block marked `console run`, each command is run, and must print the lines
//! that follow it, or else succeed. `...` stands for any text. Rust blocks are doc tests, by way of `tests/src/manual.rs`.

use std::ffi::OsString;
use std::path::Path;
use std::process::Stdio;

use mecha::config::Loader;
use mecha_tests::{Ran, Scene, mecha_run, peers, ran, registries};

use crate::pages::{Block, PAGES, Page};

const GUIDES: [&str; 4] =
    ["docs/protect.md", "docs/denials.md", "docs/embedding.md", "docs/test-server.md"];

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

/// Shell code, the lines that it must print, and whether it must succeed.
type Step = (String, String, bool);

fn steps(block: &Block, next: Option<&Block>) -> Vec<Step> {
    match block.info {
        "sh run" => {
            let shown = next.filter(|next| next.info == "text").map(|next| next.code.clone());
            vec![(block.code.clone(), shown.unwrap_or_default(), true)]
        }
        "console run" => {
            let session = format!("\n{}", block.code.replace("\\\n", " "));
            let commands = session.split("\n$ ").skip(1);
            let parts = commands.map(|it| it.split_once('\n').unwrap_or((it, "")));
            parts.map(|(code, shown)| (code.into(), shown.into(), shown.is_empty())).collect()
        }
        _ => Vec::new(),
    }
}

/// Runs a page's runnable blocks in order, as one user in one directory.
fn run_page(page: &Page) {
    let scene = Scene::new();
    let Some(env) = new_user(&scene) else { return };
    let blocks = page.blocks();
    let as_user = |text: &str| text.replace("/home/you", scene.home.to_str().unwrap());
    let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    for (index, block) in blocks.iter().enumerate() {
        for (code, shown, must_succeed) in steps(block, blocks.get(index + 1)) {
            assert!(!code.contains("example."), "{} names a stranger's host", block.place);
            let mut shell = scene.command("sh");
            shell.args(["-euc", &as_user(&code)]).envs(env.clone()).stdin(Stdio::null());
            let ended = ran(&mut shell);
            assert!(ended.code == Some(0) || !must_succeed, "{}: {ended:#?}", block.place);
            let printed = words(&format!("{} {}", ended.out, ended.err));
            for part in as_user(&shown).lines().flat_map(|line| line.split("...")) {
                let place = &block.place;
                assert!(printed.contains(&words(part)), "{place}: no {part:?} in {ended:#?}");
            }
        }
    }
}

#[test]
fn the_runnable_examples_run() {
    let is_runnable = |page: &Page| page.blocks().iter().any(|it| !steps(it, None).is_empty());
    assert!(is_runnable(Page::at("README.md").unwrap()));
    std::thread::scope(|scope| {
        for page in PAGES.iter().filter(|page| is_runnable(page)) {
            scope.spawn(|| run_page(page));
        }
    });
}

#[test]
fn a_guide_has_no_command_that_is_not_run() {
    for block in GUIDES.iter().flat_map(|path| Page::at(path).unwrap().blocks()) {
        let is_shell = ["sh", "console"].contains(&block.language());
        assert!(!is_shell || !steps(&block, None).is_empty(), "{}", block.place);
    }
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
