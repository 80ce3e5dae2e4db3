//! Running a command to its end, and saying what must have come of it.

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
pub fn ran(command: &mut Command) -> Ran {
    let Output { status, stdout, stderr } = command.output().expect("the command starts");
    let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).trim_end().to_owned();
    Ran { code: status.code(), out: text(stdout), err: text(stderr) }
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

    /// The confined command was started, and failed by itself.
    #[track_caller]
    pub fn denied(self) {
        assert!(matches!(self.code, Some(1..125)), "{self:#?}");
    }

    /// Nothing was started, and the error has these words.
    #[track_caller]
    pub fn refused(self, words: &str) {
        assert!(self.out.is_empty(), "{self:#?}");
        self.failed(125, &[words]);
    }
}
