//! Running a command to its end, and saying what must have come of it.
#![allow(clippy::expect_used, clippy::panic, reason = "this is how a test fails")]

use std::process::{Command, Output};

/// How a command ended, and what it printed, without the last line ends.
#[derive(Debug)]
pub struct Ran {
    /// Its exit code, unless a signal ended it.
    pub code: Option<i32>,
    /// Its standard output.
    pub out: String,
    /// Its standard error.
    pub err: String,
}

/// Runs `command` to its end.
///
/// ```
/// use mecha_harness::{Scene, ran};
///
/// ran(Scene::new().command("sh").args(["-c", "echo no key >&2; exit 3"])).failed(3, &["no key"]);
/// ```
#[track_caller]
pub fn ran(command: &mut Command) -> Ran {
    let Output { status, stdout, stderr } = output(command);
    let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).trim_end().to_owned();
    Ran { code: status.code(), out: text(stdout), err: text(stderr) }
}

/// Exactly what `command`, which must succeed, writes to standard output.
///
/// ```
/// use mecha_harness::{Scene, printed};
///
/// assert_eq!(printed(Scene::new().command("echo").arg("rain")), "rain\n");
/// ```
#[track_caller]
pub fn printed(command: &mut Command) -> String {
    let ended = output(command);
    // Its variables and arguments may be secrets.
    assert!(ended.status.success(), "{:?} failed: {ended:?}", command.get_program());
    String::from_utf8(ended.stdout).expect("the output is UTF-8")
}

/// Asserts that `text` holds `words`, and shows both if not.
///
/// ```
/// mecha_harness::assert_has("error: no such tool", "no such tool");
/// ```
#[track_caller]
pub fn assert_has(text: &str, words: &str) {
    assert!(text.contains(words), "{words:?} is not in {text:?}");
}

#[track_caller]
fn output(command: &mut Command) -> Output {
    match command.output() {
        Ok(output) => output,
        Err(error) => panic!("{:?} did not start: {error}", command.get_program()),
    }
}

impl Ran {
    /// The output of a command that must have succeeded.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{self:#?}");
        self.out
    }

    /// It exited with `code`, and its standard error has all of these words.
    #[track_caller]
    pub fn failed(self, code: i32, words: &[&str]) {
        let says = words.iter().all(|words| self.err.contains(words));
        assert!(self.code == Some(code) && says, "not {code} with {words:?}: {self:#?}");
    }
}
