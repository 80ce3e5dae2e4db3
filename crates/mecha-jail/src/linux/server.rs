//! The server's process, from its birth to the program's first instruction.

use std::convert::Infallible;
use std::ffi::CString;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;

use rustix::fs::FileType;
use rustix::io::Errno;
use rustix::process::Pid;
use rustix::stdio;

use super::failure::{Call, During, Sys};
use super::{mount, sys};
use crate::{SetupError, Spec, Step};

/// Starts the program under the Landlock `ruleset`, and returns once it has been executed.
pub(super) fn start(
    spec: &Spec,
    streams: [OwnedFd; 3],
    ruleset: Option<OwnedFd>,
) -> Result<Pid, SetupError> {
    let command = Command::of(spec).during_on(Step::Exec, &spec.program)?;
    let mut failure = None;
    let child =
        sys::vfork(&mut || failure = enter(spec, &command, &streams, ruleset.as_ref()).err());
    failure.map_or(child.during(Step::Fork), Err)
}

fn enter(
    spec: &Spec,
    command: &Command,
    streams: &[OwnedFd; 3],
    ruleset: Option<&OwnedFd>,
) -> Result<Infallible, SetupError> {
    // A session of its own leaves it without a controlling terminal.
    rustix::process::setsid().call("setsid").during(Step::Fork)?;
    connect(streams).during(Step::Streams)?;
    rustix::process::chdir(&spec.cwd).call("chdir").during_on(Step::Directory, &spec.cwd)?;
    // PID 1 stays outside the Landlock domain, which puts it further out of the server's reach.
    ruleset.map(|set| sys::landlock_restrict(set.as_fd())).transpose().during(Step::Landlock)?;
    sys::block_signals(false);
    sys::execve(&command.argv[0], &command.argv, &command.env).during_on(Step::Exec, &spec.program)
}

/// Replaces the control socket too. Every other descriptor is closed by `execve`.
fn connect(streams: &[OwnedFd; 3]) -> Sys {
    for stream in streams {
        // Paths could be opened from a directory of the host's.
        if mount::file_type(stream)? == FileType::Directory {
            return Err(Errno::ISDIR).call("fstat");
        }
    }
    let [input, output, error] = streams;
    stdio::dup2_stdin(input)
        .and(stdio::dup2_stdout(output))
        .and(stdio::dup2_stderr(error))
        .call("dup2")
}

struct Command {
    argv: Vec<CString>,
    env: Vec<CString>,
}

impl Command {
    fn of(spec: &Spec) -> Sys<Self> {
        let text = |bytes: &[u8]| CString::new(bytes).call("execve");
        let args = spec.args.iter().map(String::as_bytes);
        let argv = [spec.program.as_bytes()].into_iter().chain(args).map(text);
        let variable = |(name, value): &(String, std::ffi::OsString)| {
            text(&[name.as_bytes(), b"=", value.as_bytes()].concat())
        };
        let env = spec.env.iter().map(variable);
        Ok(Self { argv: argv.collect::<Sys<_>>()?, env: env.collect::<Sys<_>>()? })
    }
}
