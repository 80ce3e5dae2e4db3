//! The server's process, from the fork to the program's first instruction.

use std::convert::Infallible;
use std::ffi::CString;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;

use rustix::fs::FileType;
use rustix::io::Errno;
use rustix::process::Pid;
use rustix::stdio;

use super::failure::{Call, During, Sys};
use super::landlock::Rules;
use super::{mount, sys};
use crate::{SetupError, Spec, Step, wire};

/// Starts the program, and returns once it has been executed.
pub(super) fn start(
    spec: &Spec,
    streams: [OwnedFd; 3],
    rules: Option<Rules>,
) -> Result<Pid, SetupError> {
    let (ours, theirs) = UnixStream::pair().call("socketpair").during(Step::Fork)?;
    let Some(child) = sys::fork().during(Step::Fork)? else {
        let Err(error) = enter(spec, &streams, rules);
        let _gone = wire::send(theirs.as_fd(), &error, &[]);
        sys::exit(127)
    };
    drop((theirs, streams));
    // A successful `execve` closes the other end without a word.
    let error =
        wire::Receiver::default().receive(ours.as_fd()).call("recvmsg").during(Step::Fork)?;
    error.map_or(Ok(child), Err)
}

fn enter(
    spec: &Spec,
    streams: &[OwnedFd; 3],
    rules: Option<Rules>,
) -> Result<Infallible, SetupError> {
    // A session of its own leaves it without a controlling terminal.
    rustix::process::setsid().call("setsid").during(Step::Fork)?;
    connect(streams).during(Step::Streams)?;
    rustix::process::chdir(&spec.cwd).call("chdir").during_on(Step::Directory, &spec.cwd)?;
    // PID 1 stays outside the Landlock domain, which puts it further out of the server's reach.
    rules.map(Rules::enforce).transpose().during(Step::Landlock)?;
    sys::block_signals(false);
    exec(spec).during_on(Step::Exec, &spec.program)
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

fn exec(spec: &Spec) -> Sys<Infallible> {
    let text = |bytes: &[u8]| CString::new(bytes).call("execve");
    let words = [spec.program.as_bytes()].into_iter().chain(spec.args.iter().map(String::as_bytes));
    let argv = words.map(text).collect::<Sys<Vec<_>>>()?;
    let variable = |(name, value): &(String, std::ffi::OsString)| {
        text(&[name.as_bytes(), b"=", value.as_bytes()].concat())
    };
    let env = spec.env.iter().map(variable).collect::<Sys<Vec<_>>>()?;
    sys::execve(&argv[0], &argv, &env)
}
