//! One `mecha-run call` of `server.py`, and following its hint.

use std::process::Command;

use mecha_harness::{Ran, assert_has, ran};
use serde_json::Value;

pub(crate) const SERVER: &str = include_str!("server.py");
const ADD: &str = "To allow it, the user can add this to the server's mecha-run command: ";

pub(crate) struct Call<'a> {
    /// Gives `mecha-run`, in a workspace that holds `server.py`.
    pub(crate) mecha_run: &'a dyn Fn() -> Command,
    /// As in a shell.
    pub(crate) flags: &'a str,
    pub(crate) tool: &'a str,
    pub(crate) arguments: Value,
    /// The server's own.
    pub(crate) args: &'a [&'a str],
}

impl Call<'_> {
    pub(crate) fn with(&self, more: &str) -> Ran {
        let mut run = (self.mecha_run)();
        run.args(["call", self.tool, &self.arguments.to_string()]);
        run.args(shlex::split(&format!("{} {more}", self.flags)).unwrap());
        ran(run.args(["--", "python3", "server.py"]).args(self.args))
    }

    /// All from `[mecha]` on, in the result or the error.
    pub(crate) fn hint(&self) -> Option<String> {
        hint(&self.with(""))
    }

    /// The hint must name `what` and `flag`, and with that flag the call must give `result`.
    #[track_caller]
    pub(crate) fn assert_lifted(&self, what: &str, flag: &str, result: &str) {
        let first = self.with("");
        let expected = format!("The sandbox stopped \"python3\" from {what}.\n{ADD}{flag}");
        assert_eq!(hint(&first), Some(expected), "{}: {}{}", self.arguments, first.out, first.err);
        assert_eq!(self.with(flag).ok(), result, "{}", self.arguments);
    }

    /// The hint must name `what`, and nothing to do about it.
    #[track_caller]
    pub(crate) fn assert_only_named(&self, what: &str) -> Ran {
        let first = self.with("");
        let expected = format!("The sandbox stopped \"python3\" from {what}.");
        assert_eq!(hint(&first), Some(expected), "{}: {}{}", self.arguments, first.out, first.err);
        first
    }

    /// The server must have said `words`, with no hint after them.
    #[track_caller]
    pub(crate) fn assert_no_hint(&self, words: &str) {
        let ended = self.with("");
        assert_has(&format!("{}{}", ended.out, ended.err), words);
        assert_eq!(hint(&ended), None, "{}", self.arguments);
    }
}

fn hint(ended: &Ran) -> Option<String> {
    let (_, hint) = ended.out.split_once("[mecha] ").or(ended.err.split_once("[mecha] "))?;
    Some(hint.trim_end().to_owned())
}
