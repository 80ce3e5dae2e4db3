//! Running the program in a scene that holds the fixture server, and judging what came out.

use std::io::Write;
use std::path::Path;
use std::process::{Child, Command, Output, Stdio};

use mecha_tests::Scene;
use rustix::process::{Pid, Signal, kill_process};

/// A value that nothing printed may hold. Every command has it as `TOKEN`.
pub(crate) const SECRET: &str = "hunter2-hunter2";

/// The end of a command line: the fixture, unconfined, under the name `one`.
pub(crate) const SERVER: &str = "--backend none -- python3 server.py one";

pub(crate) fn scene() -> Scene {
    let scene = Scene::new();
    scene.write("server.py", include_str!("server.py"));
    scene
}

/// A table of `mecha.toml` that starts the fixture, unconfined.
pub(crate) fn entry(name: &str) -> String {
    format!(
        "[servers.'{name}']\ncommand = 'python3'\nargs = ['server.py', '{name}']\nsandbox.backend = 'none'\n"
    )
}

/// `mecha-run` with these space-separated arguments and piped streams.
pub(crate) fn command(scene: &Scene, line: &str) -> Command {
    let mut command = scene.mecha_run();
    command.args(line.split_whitespace()).env("TOKEN", SECRET);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

pub(crate) fn run(scene: &Scene, line: &str) -> Ran {
    Ran::of(&mut command(scene, line))
}

#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Ran {
    pub(crate) fn of(command: &mut Command) -> Self {
        Self::fed(command, "")
    }

    pub(crate) fn fed(command: &mut Command, input: &str) -> Self {
        let mut child = command.spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        Self::end_of(child)
    }

    pub(crate) fn end_of(child: Child) -> Self {
        let Output { status, stdout, stderr } = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: status.code(), stdout: text(stdout), stderr: text(stderr) }
    }

    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self:#?}");
        self
    }

    /// Standard error holds these words, and not the secret.
    #[track_caller]
    pub(crate) fn says(self, words: &str) -> Self {
        assert!(self.stderr.contains(words), "{words:?} is not in {self:#?}");
        assert!(!self.stderr.contains(SECRET), "{self:#?}");
        self
    }

    /// It exited with `code` and an error that holds `words`, and printed no result.
    #[track_caller]
    pub(crate) fn fails(self, code: i32, words: &str) -> Self {
        assert_eq!(self.stdout, "", "{self:#?}");
        self.exits(code).says("error: ").says(words)
    }

    #[track_caller]
    pub(crate) fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }
}

pub(crate) fn signal(child: &Child, signal: Signal) {
    kill_process(Pid::from_child(child), signal).unwrap();
}

#[track_caller]
pub(crate) fn wait_for(path: &Path) {
    mecha_harness::wait::until(&format!("{} appears", path.display()), || path.exists());
}

/// Whether the fixture left this mark, such as `one.started`.
pub(crate) fn marked(scene: &Scene, mark: &str) -> bool {
    scene.workspace.join(mark).exists()
}

#[track_caller]
pub(crate) fn assert_inert(text: &str) {
    assert!(!text.contains(['\x1b', '\x07', '\u{9b}', '\u{202e}']), "{text:?}");
}
