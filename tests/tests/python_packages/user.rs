//! A user with canaries, uv, and a private index whose password is in their `.netrc`.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

pub(crate) use mecha_harness::{assert_has, printed};
use mecha_tests::{Scene, peers};
use serde_json::Value;
use tempfile::TempDir;

pub(crate) const PASSWORD: &str = "correct-horse-battery";

pub(crate) struct User {
    pub(crate) scene: Scene,
    /// The index's `HOST:PORT`.
    pub(crate) host: String,
    /// The directory of `uv` and `uvx`.
    pub(crate) bin: PathBuf,
    index: Child,
    served: TempDir,
}

impl User {
    pub(crate) fn new() -> Option<Self> {
        peers::native()?;
        peers::git()?;
        let (bin, python) = (peers::venv()?.join("bin"), peers::python()?);
        let (scene, served) = (Scene::new(), tempfile::tempdir().unwrap());
        scene.write(served.path().join("probe.py"), include_str!("probe.py"));
        scene.write(served.path().join("backend.py"), include_str!("backend.py"));
        let mut index = scene.command(python);
        index.arg(scene.write(served.path().join("index.py"), include_str!("index.py")));
        index.arg(&scene.root).arg(PASSWORD).arg(bin.join("uv"));
        let mut index = index.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let host = format!("127.0.0.1:{}", reply(&mut index));

        let user = Self { scene, host, bin, index, served };
        user.write(".netrc", &format!("machine 127.0.0.1 login user password {PASSWORD}\n"));
        let settings =
            format!("python-downloads = 'never'\nindex-url = 'http://{}/simple'\n", user.host);
        user.write(".config/uv/uv.toml", &settings);
        user.write("canary", "canary");
        user.scene.write("canary", "canary");
        Some(user)
    }

    /// Writes a file in the home.
    pub(crate) fn write(&self, path: &str, text: &str) {
        self.scene.write(self.scene.home.join(path), text);
    }

    /// `program` with the words of `line`, in which `HOST` is the index.
    pub(crate) fn command(&self, program: PathBuf, line: &str) -> Command {
        let mut command = self.scene.command(program);
        command.args(line.replace("HOST", &self.host).split(' ')).env("CANARY", "canary");
        command.env("PATH", format!("{}:{}", self.bin.display(), Scene::PATH));
        command
    }

    pub(crate) fn mecha_run(&self, line: &str) -> Command {
        self.command(mecha_tests::mecha_run(), line)
    }

    /// What the test package that `line` starts says of itself.
    #[track_caller]
    pub(crate) fn start(&self, line: &str) -> Value {
        report(&mut self.mecha_run(&format!("-- {line}")))
    }

    /// The error of a line that cannot be prepared.
    #[track_caller]
    pub(crate) fn refusal(&self, line: &str) -> String {
        let ended = self.mecha_run(&format!("prepare -- {line}")).output().unwrap();
        assert!(!ended.status.success(), "{line}: {ended:?}");
        String::from_utf8(ended.stderr).unwrap()
    }

    /// Publishes another version of `plain` and of `top`, or the release that a JSON array describes.
    pub(crate) fn publish(&mut self, version: &str) {
        writeln!(self.index.stdin.as_ref().unwrap(), "{version}").unwrap();
        assert_eq!(reply(&mut self.index), "published");
    }

    /// The paths that the index was asked for.
    pub(crate) fn requests(&self) -> String {
        fs::read_to_string(self.served.path().join("requests")).unwrap_or_default()
    }

    /// Where to put a file that the index is to serve as `/files/NAME`.
    pub(crate) fn file(&self, name: &str) -> PathBuf {
        self.served.path().join("files").join(name)
    }

    pub(crate) fn site_was_reached(&self) -> bool {
        self.served.path().join("visits").exists()
    }

    /// The files of the store that hold the password.
    pub(crate) fn leaks(&self) -> String {
        let mut grep = self.scene.command("grep");
        let found = grep
            .args(["-rl", PASSWORD])
            .arg(self.scene.home.join(".cache/mecha"))
            .output()
            .unwrap();
        String::from_utf8([found.stdout, found.stderr].concat()).unwrap()
    }
}

impl Drop for User {
    fn drop(&mut self) {
        drop(self.index.stdin.take());
        _ = self.index.wait();
    }
}

fn reply(index: &mut Child) -> String {
    BufReader::new(index.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap()
}

#[track_caller]
pub(crate) fn report(command: &mut Command) -> Value {
    serde_json::from_str(&printed(command)).unwrap()
}
